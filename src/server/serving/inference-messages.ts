/** The messages of the Open Inference Protocol over HTTP, with its binary tensor extension. */

import type { DType } from "../../core/dtype.ts";
import type { HostTensor } from "../../core/host-tensor.ts";
import { byteSize, formatSpec, type TensorSpec } from "../../core/spec.ts";
import { attributed, invalid, quote, StatusError } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import {
  decodeFields,
  decodeList,
  decodeShape,
  decodeTensor,
  type Fields,
} from "../wire/tensors.ts";

const datatypes: Partial<Record<DType, string>> = {
  bool: "BOOL",
  int8: "INT8",
  int16: "INT16",
  int32: "INT32",
  int64: "INT64",
  uint8: "UINT8",
  uint16: "UINT16",
  uint32: "UINT32",
  uint64: "UINT64",
  float16: "FP16",
  bfloat16: "BF16",
  float32: "FP32",
  float64: "FP64",
};

function datatypeOf(dtype: DType): string {
  const datatype = datatypes[dtype];
  if (datatype) return datatype;
  throw new StatusError(
    "FAILED_PRECONDITION",
    `this protocol has no ${dtype}; call the function under /v1/functions`,
  );
}

function dtypeOf(datatype: unknown): DType {
  const [dtype] = Object.entries(datatypes).find(([, name]) => name === datatype) ?? [];
  if (dtype) return dtype as DType;
  throw invalid(
    `datatype must be one of ${Object.values(datatypes).join(", ")}, got ${quote(datatype)}`,
  );
}

/** The protocol has no unknown rank, so that is one unknown size. */
export function describeTensor(name: string, { dtype, shape }: TensorSpec): object {
  return { name, datatype: datatypeOf(dtype), shape: (shape ?? [null]).map((size) => size ?? -1) };
}

const parametersOf = ({ parameters }: Fields): Fields =>
  decodeFields(parameters ?? {}, "parameters");

const nameOf = ({ name }: Fields): string => attributed("name", () => attr.string().parse(name));

/** Inputs that give a `binary_data_size` take their bytes from `binary`, in order. */
export function decodeInputs(request: Fields, binary: Uint8Array): Fields {
  const tensors = new Map<string, HostTensor>();
  let used = 0;
  const take = (size: unknown): Uint8Array => {
    const end = used + attributed("binary_data_size", () => attr.size().parse(size));
    if (end > binary.length)
      throw invalid(`the body has only ${binary.length} bytes after its JSON`);
    const bytes = binary.subarray(used, end);
    used = end;
    return bytes;
  };
  for (const entry of decodeList(request.inputs, "inputs")) {
    const input = decodeFields(entry, "an input");
    const name = nameOf(input);
    if (tensors.has(name)) throw invalid(`the input ${quote(name)} is given twice`);
    attributed(quote(name), () => {
      const { binary_data_size: size } = parametersOf(input);
      const data = size === undefined ? decodeList(input.data, "data") : take(size);
      tensors.set(
        name,
        decodeTensor({ dtype: dtypeOf(input.datatype), shape: decodeShape(input.shape), data }),
      );
    });
  }
  if (used < binary.length)
    throw invalid(`the body has ${binary.length - used} bytes that no input takes`);
  return Object.fromEntries(tensors);
}

/** A raw binary request has no JSON, only one input's bytes. This is the request that it stands for. */
export function rawRequest(
  inputs: readonly (TensorSpec & { readonly name: string })[],
  { length }: Uint8Array,
): Fields {
  if (inputs.length !== 1)
    throw invalid(`a raw binary request needs a model of one input, and this has ${inputs.length}`);
  const [{ name, dtype, shape: given }] = inputs;
  const [sizes, spec] = [given ?? [null], formatSpec(inputs[0])];
  if (sizes.filter((size) => size === null).length > 1)
    throw invalid(`a raw binary request can leave one size unknown, but the input is ${spec}`);
  const unknown = Math.floor(length / byteSize({ dtype, shape: sizes.map((size) => size ?? 1) }));
  const shape = sizes.map((size) => size ?? (Number.isFinite(unknown) ? unknown : 0));
  if (byteSize({ dtype, shape }) !== length) throw invalid(`${length} bytes do not make a ${spec}`);
  return {
    inputs: [
      { name, datatype: datatypeOf(dtype), shape, parameters: { binary_data_size: length } },
    ],
    parameters: { binary_data_output: true },
  };
}

export interface WantedOutput {
  readonly name: string;
  readonly at: number;
  readonly isBinary: boolean;
}

export function wantedOutputs(request: Fields, names: readonly string[]): WantedOutput[] {
  const { binary_data_output: allBinary = false } = parametersOf(request);
  const listed = decodeList(request.outputs ?? [], "outputs");
  const unasked = new Map(names.map((name, at) => [name, at]));
  return (listed.length > 0 ? listed : names.map((name) => ({ name }))).map((entry) => {
    const output = decodeFields(entry, "an output");
    const [name, { binary_data = allBinary, classification }] = [
      nameOf(output),
      parametersOf(output),
    ];
    const at = unasked.get(name);
    // The limit on a reply counts each result once.
    if (at === undefined && names.includes(name))
      throw invalid(`the output ${quote(name)} is asked for twice`);
    if (at === undefined)
      throw invalid(`there is no output ${quote(name)}; they are ${names.join(", ")}`);
    unasked.delete(name);
    if (classification) throw invalid("the classification extension is not offered");
    return { name, at, isBinary: binary_data === true };
  });
}

export function encodeOutput({ name, isBinary }: WantedOutput, tensor: HostTensor): object {
  const described = describeTensor(name, tensor);
  if (isBinary) return { ...described, parameters: { binary_data_size: tensor.bytes.length } };
  return { ...described, data: tensor.values() };
}
