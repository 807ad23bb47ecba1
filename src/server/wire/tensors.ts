/** Tensors and specs as they travel. Decoders take untrusted values from JSON or msgpack. */

import { type DType, isComplex, isFloat, isInteger } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import {
  Complex,
  requireInRange,
  type Scalar,
  type ScalarKind,
  scalarKind,
  scalarKinds,
} from "../../core/scalar.ts";
import { formatShape, maxRank, type Shape } from "../../core/shape.ts";
import type { TensorSpec } from "../../core/spec.ts";
import { attributed, invalid, quote } from "../../core/status.ts";
import * as attr from "../../ops/attrs.ts";
import { requireAddressable, resultDType } from "../../ops/signature.ts";

export type Fields = Readonly<Record<string, unknown>>;

export function isFields(value: unknown): value is Fields {
  return (
    typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype
  );
}

export function decodeFields(value: unknown, subject: string): Fields {
  if (isFields(value)) return value;
  throw invalid(`${subject} must be an object, got ${quote(value)}`);
}

export function decodeList(value: unknown, subject: string): unknown[] {
  if (Array.isArray(value)) return value;
  throw invalid(`${subject} must be a list, got ${quote(value)}`);
}

const [dtypeField, shapeField] = [attr.dtype(), attr.shape()];

export const decodeDType = (value: unknown): DType =>
  attributed("dtype", () => dtypeField.parse(value));
export const decodeShape = (value: unknown): Shape =>
  attributed("shape", () => shapeField.parse(value));

export function decodeSpec(value: unknown): TensorSpec {
  const { dtype, shape } = decodeFields(value, "a spec");
  const spec = {
    dtype: decodeDType(dtype),
    ...attributed("shape", () => attr.parseNamedShape(shape)),
  };
  requireAddressable(spec);
  return spec;
}

const spelledFloats: unknown[] = ["NaN", "Infinity", "-Infinity", "-0.0"];
const isSpelledInteger = (value: unknown): value is string =>
  typeof value === "string" && /^-?\d{1,400}$/.test(value);

/** JSON cannot tell 2.0 from 2, so a whole number counts as an integer. */
export function decodeScalar(value: unknown): Exclude<Scalar, Complex> {
  if (typeof value === "boolean" || typeof value === "bigint") return value;
  if (typeof value === "number")
    return Number.isSafeInteger(value) && !Object.is(value, -0) ? BigInt(value) : value;
  if (spelledFloats.includes(value)) return Number(value);
  if (isSpelledInteger(value)) return BigInt(value);
  throw invalid(`needs a number or a bool, got ${quote(value)}`);
}

function decodeComplex(value: unknown): Complex {
  if (!Array.isArray(value) || value.length !== 2) {
    throw invalid(`a complex number must be [re, im], got ${quote(value)}`, "dtype");
  }
  return new Complex(Number(decodeScalar(value[0])), Number(decodeScalar(value[1])));
}

export function decodeScalarOfKind(value: unknown, kind: ScalarKind): Scalar {
  if (kind === "complex") return decodeComplex(value);
  if (kind === "float" && typeof value === "number") return value;
  const scalar = decodeScalar(value);
  if (scalarKinds.indexOf(scalarKind(scalar)) > scalarKinds.indexOf(kind)) {
    throw invalid(`needs a scalar of kind ${kind}, got ${quote(value)}`, "dtype");
  }
  return kind === "float" ? Number(scalar) : scalar;
}

const isNumber = (value: unknown): value is number => typeof value === "number";

function decodeElements(values: readonly unknown[], dtype: DType): readonly Scalar[] {
  if (isComplex(dtype)) return values.map(decodeComplex);
  if (!isFloat(dtype)) return values.map((each) => decodeExact(each, dtype));
  if (values.every(isNumber)) return values;
  return values.map((each) => (isNumber(each) ? each : decodeScalar(each)));
}

function decodeExact(value: unknown, dtype: DType): Scalar {
  const scalar = Object.is(value, -0) ? 0n : decodeScalar(value);
  if (typeof scalar === "number" && Number.isInteger(scalar) && isInteger(dtype)) {
    throw invalid(
      `write integers past 2^53 as strings, since ${scalar} may already have been rounded`,
    );
  }
  if (
    typeof scalar === "number" ||
    (dtype === "bool" && Number(scalar) !== 0 && Number(scalar) !== 1)
  ) {
    throw invalid(`needs values of dtype ${dtype}, got ${quote(value)}`, "dtype");
  }
  requireInRange(scalar, dtype);
  return scalar;
}

/** `Array.prototype.flat` takes longer than parsing the text did. */
function joined(rows: readonly unknown[][]): unknown[] {
  if (rows.length === 1) return rows[0];
  const items: unknown[] = [];
  for (const row of rows) for (const item of row) items.push(item);
  return items;
}

/** With `pairs`, the innermost arrays are elements. */
function flatten(nested: unknown, pairs: boolean): { shape: Shape; values: unknown[] } {
  const shape: number[] = [];
  let values = [nested];
  const isRow = (item: unknown): boolean =>
    Array.isArray(item) && (!pairs || item.length === 0 || Array.isArray(item[0]));
  while (values.some(isRow)) {
    if (shape.length === maxRank) throw invalid(`arrays can nest at most ${maxRank} deep`);
    const { length } = values.find(isRow) as unknown[];
    const odd = values.findIndex((row) => !Array.isArray(row) || row.length !== length);
    if (odd >= 0) {
      throw invalid(
        `rows at depth ${shape.length} must all have ${length} entries, got ${quote(values[odd])}`,
      );
    }
    shape.push(length);
    values = joined(values as unknown[][]);
  }
  return { shape, values };
}

/** Takes `{dtype, shape, data}`, or a plain number or nested array, whose dtype is inferred. */
export function decodeTensor(value: unknown, defaultFloat: DType = "float32"): HostTensor {
  const fields: Fields = isFields(value) ? value : { data: value };
  const unknown = Object.keys(fields).find((name) => !["dtype", "shape", "data"].includes(name));
  if (unknown) throw invalid(`a tensor has dtype, shape and data, but no ${quote(unknown)}`);
  if (fields.data instanceof Uint8Array) {
    return new HostTensor(decodeDType(fields.dtype), decodeShape(fields.shape), fields.data);
  }
  const stated = fields.dtype === undefined ? null : decodeDType(fields.dtype);
  const { shape: nesting, values } = flatten(fields.data, stated !== null && isComplex(stated));
  const shape = fields.shape === undefined ? nesting : decodeShape(fields.shape);
  if (nesting.length > 1 && formatShape(nesting) !== formatShape(shape)) {
    throw invalid(`data is nested as ${formatShape(nesting)}, but shape is ${formatShape(shape)}`);
  }
  const kinds = () => [...new Set(values.map((item) => scalarKind(decodeScalar(item))))];
  const inferred = () => (values.length === 0 ? defaultFloat : resultDType(kinds(), defaultFloat));
  const dtype = stated ?? inferred();
  return HostTensor.of(dtype, shape, decodeElements(values, dtype));
}

/** Scalars as JSON can hold them. */
export function spell(value: number | bigint): number | string {
  if (typeof value === "bigint")
    return Number.isSafeInteger(Number(value)) ? Number(value) : `${value}`;
  return typeof value === "number" && !Number.isFinite(value) ? `${value}` : value;
}
