/** What the walk knows of a tensor. `walk.ts` says what for. */

import type { DType } from "../../core/dtype.ts";
import { isFloat } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { KnownSpec } from "../../core/spec.ts";
import type { Formula } from "../../ops/size-formulas.ts";

/** A number or, for a score that has had a mask added, only that softmax gives it no weight. */
export type Known = number | "hidden";

/** An axis that grows with the open size. An index into it is `(outer * size + at) * inner + rest`. */
export interface OpenAxis {
  readonly inner: number;
  /** The value wherever `at` is padding, and the indices of the other open axes are not. */
  readonly padding?: Known;
}

export type Axes = readonly (OpenAxis | undefined)[];

export interface Fact extends KnownSpec {
  readonly axes: Axes;
  /** The value of every element. */
  readonly uniform?: Known;
  /** It follows from the open size as a number, and from no caller's data. No result may use it. */
  readonly isTainted?: boolean;
  /** Its elements, if they are sizes. */
  readonly sizes?: readonly Formula<null>[];
}

export const isOpen = ({ axes }: Fact): boolean => axes.some(Boolean);

/** The same axes, of other values. */
export const plain = (axes: Axes): Axes => axes.map((axis) => axis && { inner: axis.inner });

/** The mildest mask in use. It hides a score unless the scores themselves differ by thousands. */
const masking = -10_000;

export const isHidden = (value: Known | undefined): boolean =>
  value === "hidden" || (value !== undefined && value <= masking);

type Operands = readonly (Known | undefined)[];
type Evaluation = (operands: Operands) => Known | undefined;

const exactly =
  (fn: (a: number, b: number) => number | boolean): Evaluation =>
  (operands) =>
    operands.every((each) => typeof each === "number")
      ? Number(fn(operands[0], operands[1]))
      : undefined;

const either =
  (first: Evaluation, second: Evaluation): Evaluation =>
  (operands) =>
    first(operands) ?? second(operands);

const zeroIfAny: Evaluation = (operands) => (operands.includes(0) ? 0 : undefined);
const first: Evaluation = ([x]) => x;

/** The ops that masks are made with. */
const evaluations: Readonly<Record<string, Evaluation>> = {
  add: either(
    exactly((a, b) => a + b),
    (operands) =>
      operands.some(isHidden) && operands.every((x) => typeof x !== "number" || x <= 0)
        ? "hidden"
        : undefined,
  ),
  subtract: either(
    exactly((a, b) => a - b),
    ([, b]) => (typeof b === "number" && isHidden(-b) ? "hidden" : undefined),
  ),
  multiply: either(
    exactly((a, b) => a * b),
    zeroIfAny,
  ),
  logical_and: either(
    exactly((a, b) => a !== 0 && b !== 0),
    zeroIfAny,
  ),
  maximum: either(exactly(Math.max), (both) => (both.every(isHidden) ? "hidden" : undefined)),
  negative: exactly((a) => -a),
  equal: exactly((a, b) => a === b),
  not_equal: exactly((a, b) => a !== b),
  greater: exactly((a, b) => a > b),
  less: exactly((a, b) => a < b),
  logical_not: exactly((a) => a === 0),
  isnan: exactly(Number.isNaN),
  where: ([condition, a, b]) =>
    typeof condition === "number" ? (condition ? a : b) : a === b ? a : undefined,
  astype: first,
  identity: first,
  stop_gradient: first,
  refuse_unless: first,
  reshape: first,
  expand_dims: first,
  squeeze: first,
  broadcast_to: first,
  full: first,
  full_like: ([, value]) => value,
};

/** What an op gives for these elements, if that is sure. */
export function evaluated(op: string, operands: Operands, dtype: DType): Known | undefined {
  const value = Object.hasOwn(evaluations, op) ? evaluations[op](operands) : undefined;
  if (value === undefined || (!isFloat(dtype) && !Number.isSafeInteger(value))) return undefined;
  return value === "hidden" ? value : Number(HostTensor.of(dtype, [], [value]).values()[0]);
}
