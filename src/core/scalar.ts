/** Plain numbers as operands. They have a kind but no dtype until they meet a tensor. */

import { type DType, integerRange, isFloat, isInteger } from "./dtype.ts";
import { invalid } from "./status.ts";

/** A `bigint` is an integer and a `number` is a float, whatever its value. */
export type Scalar = boolean | bigint | number;

export const scalarKinds = ["bool", "int", "float"] as const;

export type ScalarKind = (typeof scalarKinds)[number];

export function scalarKind(value: Scalar): ScalarKind {
  if (typeof value === "number") return "float";
  return typeof value === "bigint" ? "int" : "bool";
}

/** The dtype of a scalar that stands alone. */
export function defaultDType(kind: ScalarKind, defaultFloat: DType): DType {
  if (kind === "float") return defaultFloat;
  return kind === "int" ? "int64" : "bool";
}

/** The dtype of an op on a scalar and a tensor: the tensor's, if the scalar's kind fits it. */
export function promoteScalar(dtype: DType, kind: ScalarKind, defaultFloat: DType): DType {
  const fits = kind === "bool" || isFloat(dtype) || (kind === "int" && isInteger(dtype));
  return fits ? dtype : defaultDType(kind, defaultFloat);
}

export function requireInRange(value: Scalar, dtype: DType): void {
  if (typeof value === "boolean" || !isInteger(dtype)) return;
  const [min, max] = integerRange(dtype);
  const whole = typeof value === "number" ? Math.trunc(value) : value;
  if (!(whole >= min && whole <= max)) {
    throw invalid(`${value} is outside the range of ${dtype}, ${min} to ${max}`, "overflow");
  }
}
