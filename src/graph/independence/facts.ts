/** What the walk knows of a tensor. `walk.ts` says what for. */

import type { DType } from "../../core/dtype.ts";
import { isFloat } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { KnownSpec } from "../../core/spec.ts";
import type { Formula } from "../../ops/size-formulas.ts";

/** A number or, for a score that has been masked, only that softmax gives it no weight. */
export type Padding = number | "hidden";

/** An axis that grows with the open size. An index into it is `(outer * size + at) * inner + rest`. */
export interface OpenAxis {
  readonly inner: number;
  /** The value wherever `at` is padding, and the indices of the other open axes are not. */
  readonly padding?: Padding;
}

export type Axes = readonly (OpenAxis | undefined)[];

/** The number that stands for the open size in shapes. */
export const standIn = 3;

/** Each element is `step` times its `at` on the only open axis, plus a fixed number in this range. */
export interface Counting {
  readonly step: number;
  readonly least: number;
  readonly most: number;
}

export interface Fact extends KnownSpec {
  readonly axes: Axes;
  /** The value of every element that is not padding. */
  readonly uniform?: number;
  /** It follows from the open size as a number, and from no caller's data. No result may use it. */
  readonly isTainted?: boolean;
  /** It follows from which row of the batch it lies in. No result may. */
  readonly knowsRow?: boolean;
  readonly counting?: Counting;
  /** The indices that lie side by side on its last axis. */
  readonly columns?: readonly Fact[];
  /** Its elements, if they are sizes. Its shape is then fixed, even if it is tainted. */
  readonly sizes?: readonly Formula<null>[];
}

export const isOpen = ({ axes }: Fact): boolean => axes.some(Boolean);

/** The same axes, of other values. */
export const plain = (axes: Axes): Axes => axes.map((axis) => axis && { inner: axis.inner });

/** The mildest mask in use. It hides a score unless the scores themselves differ by thousands. */
const masking = -10_000;

/** An operand of an elementwise op: its value in the padding of one axis, and elsewhere. */
export interface Masked {
  readonly padding?: Padding;
  readonly uniform?: number;
}

export const isHidden = ({ padding, uniform }: Masked): boolean =>
  padding === "hidden" || (padding !== undefined && padding <= masking && uniform === 0);

/** The ops that apply a mask to scores. */
function hides(op: string, [a, b, c]: readonly Masked[]): boolean {
  if (op === "add") return isHidden(a) || isHidden(b);
  if (op === "subtract") return isHidden({ ...b, padding: -Number(b.padding) });
  if (op === "astype" || op === "identity") return a.padding === "hidden";
  if (op === "maximum") return isHidden(a) && Number(b.uniform) <= masking;
  if (op !== "where" || typeof a.padding !== "number" || a.uniform === undefined) return false;
  return a.uniform !== a.padding && Number((a.padding ? b : c).padding) <= masking;
}

/** What an elementwise op gives in the padding, if that is sure. */
export function paddingOf(
  op: string,
  operands: readonly Masked[],
  dtype: DType,
): Padding | undefined {
  const [paddings, uniforms] = [
    operands.map(({ padding }) => (padding === "hidden" ? undefined : padding)),
    operands.map(({ uniform }) => uniform),
  ];
  const [padding, uniform] = [paddings, uniforms].map((each) => evaluated(op, each, dtype));
  const isMask = padding !== undefined && uniform !== undefined;
  return !isMask && isFloat(dtype) && hides(op, operands) ? "hidden" : padding;
}

type Operands = readonly (number | undefined)[];
type Evaluation = (operands: Operands) => number | undefined;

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
  add: exactly((a, b) => a + b),
  subtract: exactly((a, b) => a - b),
  multiply: either(
    exactly((a, b) => a * b),
    zeroIfAny,
  ),
  logical_and: either(
    exactly((a, b) => a !== 0 && b !== 0),
    zeroIfAny,
  ),
  maximum: exactly(Math.max),
  negative: exactly((a) => -a),
  equal: exactly((a, b) => a === b),
  not_equal: exactly((a, b) => a !== b),
  greater_equal: exactly((a, b) => a >= b),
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
  permute_dims: first,
  merge_axes: first,
  slice: first,
  take: first,
  full: first,
  zeros_like: () => 0,
  ones_like: () => 1,
  full_like: ([, value]) => value,
};

const onBools = new Map([
  ["bitwise_and", "logical_and"],
  ["bitwise_invert", "logical_not"],
]);

/** What an op gives for these elements, if that is sure. */
export function evaluated(op: string, operands: Operands, dtype: DType): number | undefined {
  const name = (dtype === "bool" && onBools.get(op)) || op;
  const value = Object.hasOwn(evaluations, name) ? evaluations[name](operands) : undefined;
  if (value === undefined) return undefined;
  if (dtype === "bool") return Number(value !== 0);
  if (!isFloat(dtype) && !Number.isSafeInteger(value)) return undefined;
  const stored = Number(HostTensor.of(dtype, [], [value]).values()[0]);
  // An integer out of range may wrap or saturate.
  return isFloat(dtype) || stored === value ? stored : undefined;
}
