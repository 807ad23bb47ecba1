/** Plain numbers as operands. They have a kind but no dtype until they meet a tensor. */

import { complexOf, type DType, integerRange, isComplex, isInexact, isInteger } from "./dtype.ts";
import { invalid } from "./status.ts";

export class Complex {
  constructor(
    readonly re: number,
    readonly im: number,
  ) {}
}

/** A `bigint` is an integer and a `number` is a float, whatever its value. */
export type Scalar = boolean | bigint | number | Complex;

export const isScalar = (value: unknown): value is Scalar =>
  typeof value !== "object" || value instanceof Complex;

export const scalarKinds = ["bool", "int", "float", "complex"] as const;

export type ScalarKind = (typeof scalarKinds)[number];

export function scalarKind(value: Scalar): ScalarKind {
  if (typeof value === "number") return "float";
  if (value instanceof Complex) return "complex";
  return typeof value === "bigint" ? "int" : "bool";
}

/** The dtype of a scalar that stands alone. */
export function defaultDType(kind: ScalarKind, defaultFloat: DType): DType {
  if (kind === "float") return defaultFloat;
  if (kind === "complex") return complexOf(defaultFloat);
  return kind === "int" ? "int64" : "bool";
}

/** The dtype of an op on a scalar and a tensor: the tensor's, if the scalar's kind fits it. */
export function promoteScalar(dtype: DType, kind: ScalarKind, defaultFloat: DType): DType {
  if (kind === "complex" && isInexact(dtype)) return complexOf(dtype);
  const fits = kind === "bool" || isInexact(dtype) || (kind === "int" && isInteger(dtype));
  return fits ? dtype : defaultDType(kind, defaultFloat);
}

export function requireInRange(value: Scalar, dtype: DType): void {
  if (value instanceof Complex) {
    if (isComplex(dtype) || dtype === "bool") return;
    throw invalid(`a complex number cannot become ${dtype}`, "dtype");
  }
  if (typeof value === "boolean" || !isInteger(dtype)) return;
  const [min, max] = integerRange(dtype);
  const whole = typeof value === "number" ? Math.trunc(value) : value;
  if (!(whole >= min && whole <= max)) {
    throw invalid(`${value} is outside the range of ${dtype}, ${min} to ${max}`, "overflow");
  }
}
