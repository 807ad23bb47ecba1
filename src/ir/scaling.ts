/**
 * Sums that hold over the whole range of a float. They scale by powers of two, which round nothing,
 * and take no more passes over their data than the plain formulas. Reduced axes stay, with size 1.
 */

import { type DType, isComplex } from "../core/dtype.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import { product } from "./sizes/arithmetic.ts";
import { type Dim, isNumber } from "./sizes/expression.ts";
import { isAtMost } from "./sizes/guards.ts";
import type { Value } from "./value.ts";

type Axes = readonly number[];

/** Each leaves room for a sum of 2^48 squares, and for a device that takes subnormals for 0. */
const single = { step: 2 ** 90, leastSum: 2 ** -70, least: 2 ** -100, noise: 2 ** -18 };
const double = { step: 2 ** 600, leastSum: 2 ** -900, least: 2 ** -990, noise: 2 ** -47 };

const rangeOf = (dtype: DType) => (dtype === "float32" ? single : double);

export const partsOf = (x: Value): Value[] => (isComplex(x.dtype) ? [x.real, x.imag] : [x]);

export const countOf = (x: Value, axes: Axes): Dim => product(axes.map((axis) => x.dims[axis]));

/** Times this, `count` terms cannot add up to an overflow. Coarse steps let one plan serve many counts. */
export function shrinkFor(count: Dim): number {
  let bound = count === 1 ? 1 : 2 ** 12;
  while (!isAtMost(count, bound)) bound *= 2 ** 12;
  return 1 / bound;
}

function shrunkCount(p: PrimitiveBuilder, count: Dim, { dtype }: Value): Value | number {
  const shrink = shrinkFor(count);
  return isNumber(count) ? count * shrink : p.map("multiply", p.full([], count, dtype), shrink);
}

const added = (p: PrimitiveBuilder, terms: readonly Value[]): Value =>
  terms.reduce((a, b) => p.map("add", a, b));

const squared = (p: PrimitiveBuilder, x: Value): Value => p.map("multiply", x, x);

export function meanOf(p: PrimitiveBuilder, x: Value, axes: Axes): Value {
  const count = countOf(x, axes);
  const shrink = shrinkFor(count);
  return p.eachPart(x, (part) => {
    // Two reductions share a kernel only through a node that both read, such as the one that unpacks.
    const terms = part.packed ? part : p.copy(part);
    const total = p.reduce("add", terms, axes);
    const shrunk = p.reduce("add", p.map("multiply", terms, shrink), axes);
    const fits = p.map("less", p.map("abs", total), Infinity);
    return p.map(
      "select",
      fits,
      p.map("divide", total, count),
      p.map("divide", shrunk, shrunkCount(p, count, total)),
    );
  });
}

/**
 * The sum of the squares of all the terms is `total * unit ** 2`. As in Blue's algorithm, one pass
 * sums them at three scales. Without `small`, a sum that is negligible may underflow.
 */
export function sumOfSquares(
  p: PrimitiveBuilder,
  terms: readonly { readonly value: Value; readonly axes: Axes }[],
  { small }: { small: boolean },
): { total: Value; unit: Value } {
  const { dtype } = terms[0].value.real;
  const { step, leastSum } = rangeOf(dtype);
  const scalings = [
    (size: Value) => size,
    // Ordinary sizes are raised, since subnormal squares would be slow. They count for nothing.
    (size: Value) => p.map("multiply", p.map("maximum", size, step / 2 ** 63), 1 / step),
    (size: Value) => p.map("multiply", size, step),
  ];
  let sums: Value[] = [];
  // A term at a time, which keeps its three reductions together when the graph is cut into kernels.
  for (const { value, axes } of terms) {
    for (const part of partsOf(value)) {
      sums = scalings.map((scaled, at) => {
        const own = p.reduce("add", squared(p, scaled(p.map("abs", part))), axes);
        const sum = terms.length > 1 ? own.reshape([]) : own;
        return sums[at] ? p.map("add", sums[at], sum) : sum;
      });
    }
  }
  const [plain, large, tiny] = sums;
  const overflows = p.map("equal", plain, Infinity);
  const total = p.map("select", overflows, large, plain);
  const unit = p.map("select", overflows, step, p.full([], 1, dtype));
  if (!small) return { total, unit };
  const underflows = p.map("less", plain, leastSum);
  return {
    total: p.map("select", underflows, tiny, total),
    unit: p.map("select", underflows, 1 / step, unit),
  };
}

export interface Deviations {
  /** A power of two. The mean and `centred` are multiplied by it, and the variance by its square. */
  readonly scale: Value;
  readonly mean: Value;
  readonly centred: Value;
  readonly variance: Value;
}

/** The greatest scaled element is about this large, so that only huge ones need be scaled down. */
const scaledSize = 2 ** 20;

/**
 * The corrected two-pass algorithm: the second pass also finds the error of the first one's mean,
 * which would swamp the spread of large, close values. Without `small`, nothing is scaled up.
 */
export function deviationsOf(
  p: PrimitiveBuilder,
  x: Value,
  axes: Axes,
  { small }: { small: boolean },
): Deviations {
  const count = countOf(x, axes);
  const shrink = shrinkFor(count);
  const { least, noise } = rangeOf(x.real.dtype);
  const shrunk = partsOf(x).map((part) => p.map("multiply", part, shrink));
  const greatest = shrunk
    .map((part) => p.reduce("maximum", p.map("abs", part), axes))
    .reduce((a, b) => p.map("maximum", a, b));
  const bounded = p.map("maximum", greatest, small ? least : scaledSize * shrink);
  const scale = p.map("divide", scaledSize * shrink, p.map("binade", bounded));
  const average = (terms: Value) => p.map("divide", p.reduce("add", terms, axes), count);
  const parts = partsOf(x).map((part, at) => {
    const total = p.map("multiply", p.reduce("add", shrunk[at], axes), scale);
    const rough = p.map("divide", total, shrunkCount(p, count, total));
    const offsets = p.map("subtract", p.map("multiply", part, scale), rough);
    const error = average(offsets);
    const excess = squared(p, error);
    const variance = p.map("subtract", average(squared(p, offsets)), excess);
    const isFlat = p.map("lessEqual", variance, p.map("multiply", excess, noise));
    return {
      mean: p.map("add", rough, error),
      centred: p.map("subtract", offsets, error),
      variance: p.map("select", isFlat, 0, variance),
    };
  });
  const joined = (name: "mean" | "centred") =>
    parts.length > 1 ? p.complex(parts[0][name], parts[1][name]) : parts[0][name];
  const variances = parts.map(({ variance }) => variance);
  return { scale, mean: joined("mean"), centred: joined("centred"), variance: added(p, variances) };
}
