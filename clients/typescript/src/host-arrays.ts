/** JavaScript's arrays, in the form that the wire has them. */

import { invalid } from "./errors.ts";
import {
  arrayTypes,
  type DType,
  elementCount,
  isComplex,
  isComplexNumber,
  isScalar,
  isSize,
  type NestedArray,
  type Scalar,
  type TypedArray,
} from "./spec.ts";
import type { Bytes } from "./wire/link.ts";

export interface ArrayOptions {
  /** By default a typed array keeps its type, numbers are floats, and bigints are int64. */
  readonly dtype?: DType;
  /** The shape of flat data. */
  readonly shape?: readonly number[];
}

const mostRank = 32;
const mostListed = 2 << 20;

/** msgpack has no integers past 64 bits, and its writer takes -0 for the integer 0. */
export function spell(value: Scalar): unknown {
  if (isComplexNumber(value)) return [spell(value.re), spell(value.im)];
  if (Object.is(value, -0)) return "-0.0";
  return typeof value === "bigint" ? `${value}` : value;
}

export function flatten(data: unknown): { shape: number[]; values: Scalar[] } {
  const shape: number[] = [];
  let values = [data];
  while (Array.isArray(values[0]) && shape.length < mostRank) {
    const { length } = values[0];
    if (!values.every((row) => Array.isArray(row) && row.length === length))
      throw invalid(`asarray: rows at depth ${shape.length} must all have ${length} entries`);
    shape.push(length);
    values = values.flat();
  }
  const odd = values.findIndex((value) => !isScalar(value));
  if (odd < 0) return { shape, values: values as Scalar[] };
  if (Symbol.dispose in Object(values[odd])) throw invalid("asarray: use stack to join tensors");
  const got = Object.prototype.toString.call(values[odd]).slice(8, -1);
  throw invalid(`asarray: needs numbers, bigints, booleans or { re, im } in even rows, got ${got}`);
}

function dtypeOf(values: TypedArray | Scalar[], defaultFloat: DType): DType {
  if (!Array.isArray(values)) {
    const dtypes = Object.keys(arrayTypes) as DType[];
    const found = dtypes.find((dtype) => values instanceof arrayTypes[dtype]);
    if (found || values instanceof Uint8ClampedArray) return found ?? "uint8";
    throw invalid(`asarray: takes no ${values.constructor.name}; copy it to a Float32Array`);
  }
  if (values.some(isComplexNumber)) return defaultFloat === "float32" ? "complex64" : "complex128";
  if (values.length === 0 || values.some((value) => typeof value === "number")) return defaultFloat;
  return values.some((value) => typeof value === "bigint") ? "int64" : "bool";
}

/** A copy, since it is sent later. Values that must be checked or rounded go as a list. */
function encode(values: TypedArray | Scalar[], from: DType, dtype: DType): Bytes | unknown[] {
  if (!Array.isArray(values) && from === dtype)
    return new Uint8Array(values.buffer, values.byteOffset, values.byteLength).slice();
  if (isComplex(dtype)) {
    const parts = Array.from<Scalar, number[]>(values, (x) =>
      isComplexNumber(x) ? [x.re, x.im] : [Number(x), 0],
    );
    return new Uint8Array(
      (dtype === "complex64" ? Float32Array : Float64Array).from(parts.flat()).buffer,
    );
  }
  if (isComplex(from))
    throw invalid(`asarray: complex numbers do not fit ${dtype}; use real or abs`);
  if (dtype === "float32" || dtype === "float64")
    return new Uint8Array(new arrayTypes[dtype](Array.from<Scalar, number>(values, Number)).buffer);
  if (values.length > mostListed) {
    throw invalid(
      `asarray: converts at most ${mostListed} values to ${dtype}; give a typed array, then use astype`,
    );
  }
  return Array.from<Scalar, unknown>(values, spell);
}

/** A tensor as the wire has it. */
export function hostFields(
  given: NestedArray | TypedArray,
  options: ArrayOptions,
  defaultFloat: DType,
) {
  const flat = ArrayBuffer.isView(given)
    ? { shape: [given.length], values: given }
    : flatten(given);
  const own = dtypeOf(flat.values, defaultFloat);
  const { dtype = own } = options;
  const shape = [...(options.shape ?? flat.shape)];
  if (!Object.hasOwn(arrayTypes, dtype))
    throw invalid(`asarray: dtype must be one of ${Object.keys(arrayTypes).join(", ")}`);
  if (!shape.every(isSize) || elementCount(shape) !== flat.values.length)
    throw invalid(`asarray: ${flat.values.length} values do not fill the shape [${shape}]`);
  return { dtype, shape, data: encode(flat.values, own, dtype) };
}
