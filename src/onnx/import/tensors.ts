/** Reads the tensors and the types that a model's file holds. */

import { bytesOf, type DType, realOf } from "../../core/dtype.ts";
import { dataView, HostTensor, writeElement } from "../../core/host-tensor.ts";
import { elementCount, formatShape, maxRank } from "../../core/shape.ts";
import { byteSize, type KnownSpec, type TensorSpec } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import { isSizeName } from "../../ops/attrs.ts";
import { damaged } from "../../storage/damage.ts";
import {
  dataTypeName,
  dataTypeOf,
  dtypeOf,
  type TensorProto,
  type TypeProto,
  type Written,
} from "../messages.ts";

export function requireDTypeOf(type: number): DType {
  const dtype = dtypeOf(type);
  if (dtype) return dtype;
  throw new StatusError("UNIMPLEMENTED", `the dtype ${dataTypeName(type)} is not supported`);
}

/** Weights of 4 bits, which load as bytes. */
const nibbles: Readonly<Record<string, DType>> = { int4: "int8", uint4: "uint8" };

export const hasNibbles = ({ data_type }: TensorProto): boolean =>
  dataTypeName(data_type) in nibbles;

export const isExternal = ({ data_location }: TensorProto): boolean => data_location === 1;

export function specOf({ data_type, dims }: TensorProto): KnownSpec {
  const dtype = nibbles[dataTypeName(data_type)] ?? requireDTypeOf(data_type);
  const shape = dims.map(Number);
  if (
    shape.length <= maxRank &&
    shape.every((size) => size >= 0) &&
    Number.isSafeInteger(elementCount(shape))
  )
    return { dtype, shape };
  throw damaged(`it claims the shape ${formatShape(shape.slice(0, maxRank))}`);
}

/** How many bytes a file has for it. */
export function storedBytes(tensor: TensorProto): number {
  const bytes = byteSize(specOf(tensor));
  return hasNibbles(tensor) ? Math.ceil(bytes / 2) : bytes;
}

export function requireLength(tensor: TensorProto, bytes: number): void {
  if (bytes === storedBytes(tensor)) return;
  const claim = `${dataTypeName(tensor.data_type)}${formatShape(specOf(tensor).shape)}`;
  throw damaged(`${claim} needs ${storedBytes(tensor)} bytes, but it has ${bytes}`);
}

/** The bytes of a tensor that is not external, from whichever field has them. */
export function inlineBytes(tensor: TensorProto): Uint8Array {
  const raw = [tensor.raw_data, tensor.float_data, tensor.double_data].find(
    ({ length }) => length > 0,
  );
  const bytes = raw ?? listedBytes(tensor);
  requireLength(tensor, bytes.length);
  return bytes;
}

/** A list of integers holds the bits of any narrower type. */
function listedBytes(tensor: TensorProto): Uint8Array {
  const list =
    [tensor.int32_data, tensor.int64_data, tensor.uint64_data].find(({ length }) => length > 0) ??
    [];
  const size = bytesOf(realOf(specOf(tensor).dtype));
  const bytes = new Uint8Array(size * list.length);
  const view = dataView(bytes);
  for (let at = 0; at < list.length; at++)
    writeElement(view, at * size, `int${8 * size}` as DType, list[at]);
  return bytes;
}

/** Turns stored bytes into ours. `into` has two bytes for each byte of nibbles, but for a last odd one. */
export function decodeInto(into: Uint8Array, stored: Uint8Array, tensor: TensorProto): void {
  const { dtype } = specOf(tensor);
  const sign = dtype === "int8" ? 8 : 0;
  if (hasNibbles(tensor))
    for (let at = 0; at < into.length; at++)
      into[at] = (((stored[at >> 1] >> (4 * (at & 1))) & 15) ^ sign) - sign;
  // Kernels count on a bool being 0 or 1.
  else if (dtype === "bool")
    for (let at = 0; at < into.length; at++) into[at] = Math.min(stored[at], 1);
  else into.set(stored);
}

export function hostTensorOf(tensor: TensorProto, stored = inlineBytes(tensor)): HostTensor {
  const spec = specOf(tensor);
  const bytes = Buffer.alloc(byteSize(spec));
  decodeInto(bytes, stored, tensor);
  return new HostTensor(spec.dtype, spec.shape, bytes);
}

export const tensorProtoOf = (
  name: string,
  { dtype, shape, bytes }: HostTensor,
): Written<TensorProto> => ({
  name,
  dims: shape.map(BigInt),
  data_type: dataTypeOf(dtype),
  raw_data: bytes,
});

/** Null for a sequence, or for a value with no type. An optional tensor counts as one that is there. */
export function declaredSpec(type: TypeProto | null): TensorSpec | null {
  const tensor = (type?.optional_type?.elem_type ?? type)?.tensor_type;
  if (!tensor) return null;
  const [dtype, dims] = [requireDTypeOf(tensor.elem_type), tensor.shape?.dim];
  if (!dims) return { dtype, shape: null };
  if (dims.length > maxRank) throw damaged(`it claims ${dims.length} axes`);
  const shape = dims.map(({ dim_value = -1n }) => (dim_value < 0 ? null : Number(dim_value)));
  return {
    dtype,
    shape,
    names: dims.map(({ dim_param = "" }) =>
      isSizeName(dim_param) && !/[<≤]/.test(dim_param) ? dim_param : null,
    ),
  };
}

export const typeProtoOf = ({ dtype, shape }: TensorSpec): Written<TypeProto> => ({
  tensor_type: {
    elem_type: dataTypeOf(dtype),
    shape: shape && {
      dim: shape.map((size) => (size === null ? {} : { dim_value: BigInt(size) })),
    },
  },
});
