/** Ops that fold axes away, or run along one. */

import { type DType, isFloat, widened } from "../../../core/dtype.ts";
import { allAxes, normalizeAxes } from "../../../core/shape.ts";
import { type Builder, isValue, type Operand, type Value } from "../builder.ts";
import { type Args, type Form, type Forms, working } from "../form.ts";
import {
  asDType,
  flatten,
  full,
  padAxis,
  reshape,
  reshapeLike,
  reverse,
  slice,
  squeeze,
} from "../movement.ts";
import { axisOf, type Dim, dimsOf, product, rankOf, sizeOf } from "../sizes.ts";
import { isBounded, isNan } from "./maths.ts";

export type Reducing<Own = unknown> = Args<
  Own & { axis: readonly number[] | null; keepdims?: boolean }
>;

type Axes = readonly number[];

/** It keeps the axes, with size 1. */
export const reduce = (g: Builder, type: string, x: Value, axes: Axes): Value =>
  axes.length === 0 ? x : g.op(type, [x, g.ints(axes)]);

export const axesOf = ({ x, axis }: Pick<Reducing, "x" | "axis">): number[] =>
  normalizeAxes(axis, rankOf(x));

const countOf = (g: Builder, x: Value, axes: Axes): Dim =>
  product(
    g,
    axes.map((axis) => sizeOf(g, x, axis)),
  );

/** `y` has the shape of `x`. */
export const meanOf = (g: Builder, y: Value, x: Value, axes: Axes): Value =>
  g.op("Div", [reduce(g, "ReduceSum", y, axes), asDType(g, countOf(g, x, axes), y.dtype)]);

const hasAny = (g: Builder, mask: Value, axes: Axes): Value =>
  g.cast(reduce(g, "ReduceMax", g.cast(mask, "uint8"), axes), "bool");

/** An int64 that is ordered as a uint64 is, or the reverse. Other dtypes stay. */
export function withSignFlipped(g: Builder, x: Value, dtype: DType): Value {
  return dtype === "uint64" ? g.op("BitwiseXor", [g.cast(x, "int64"), -(2n ** 63n)]) : x;
}

/** ONNX Runtime's own passes over a NaN in some places. */
export function extreme(g: Builder, type: string, x: Value, axes: Axes): Value {
  const found = reduce(g, type, withSignFlipped(g, x, x.dtype), axes);
  if (!isFloat(x.dtype)) return withSignFlipped(g, found, x.dtype);
  return g.where(hasAny(g, isNan(g, x), axes), Number.NaN, found);
}

/** Each element combined with all that come before it, in as many turns as the length has bits. */
function scanned(
  g: Builder,
  parts: readonly Value[],
  axis: number,
  combine: (state: readonly Value[], earlier: (x: Value, fill: Operand) => Value) => Value[],
): Value {
  const [{ shape }, size] = [parts[0], g.scalar(sizeOf(g, parts[0], axis), "int64")];
  return g.loop(
    [g.scalar(1, "int64"), ...parts],
    ([gap]) => g.op("Less", [gap, size]),
    ([gap, ...state]) => [
      g.op("Mul", [gap, 2]),
      ...combine(state, (x, fill) => slice(g, padAxis(g, x, axis, [gap, 0], fill), axis, 0, size)),
    ],
    [[], ...parts.map(() => shape)],
  )[1];
}

const runningProduct = (g: Builder, x: Value, axis: number): Value =>
  scanned(g, [x], axis, ([y], earlier) => [g.op("Mul", [y, earlier(y, 1)])]);

const runningSum = (g: Builder, x: Value, axis: number): Value => g.op("CumSum", [x, axis]);

/** For integers, which ONNX Runtime's reductions would round through float64. */
function lastOf(g: Builder, run: typeof runningSum, start: number, x: Value, axes: Axes): Value {
  return axes.reduce((y, axis) => {
    const totals = run(g, padAxis(g, y, axis, [1, 0], start), axis);
    return { ...slice(g, totals, axis, -1, 2 ** 53), shape: y.shape?.with(axis, 1) ?? null };
  }, x);
}

const sumOf = (g: Builder, x: Value, axes: Axes): Value =>
  isFloat(x.dtype) ? reduce(g, "ReduceSum", x, axes) : lastOf(g, runningSum, 0, x, axes);

/** Products and running totals are carried in float64, as they are here. */
const precise = (g: Builder, x: Value, dtype: DType): Value =>
  g.cast(g.cast(x, dtype), isFloat(dtype) ? "float64" : dtype);

export const reduction =
  <Own>(fold: (g: Builder, axes: Axes, args: Reducing<Own>) => Value): Form =>
  (g, args: Reducing<Own>) =>
    squeeze(g, fold(g, axesOf(args), args), args.keepdims ? [] : axesOf(args));

const position =
  (type: string): Form =>
  (g, { x, axis, keepdims }: Args<{ axis: number | null; keepdims: boolean }>) => {
    const rows = working(g, axis === null ? flatten(g, x) : x, x.dtype);
    const at = axisOf(rows, axis ?? 0);
    let found = g.op(type, [withSignFlipped(g, rows, x.dtype)], { axis: at });
    if (isFloat(x.dtype)) {
      const firstNan = g.op("ArgMax", [isNan(g, rows)], { axis: at });
      found = g.where(hasAny(g, isNan(g, rows), [at]), firstNan, found);
    }
    if (!keepdims) return squeeze(g, found, [at]);
    return axis === null ? reshape(g, found, allAxes(rankOf(x)).fill(1)) : found;
  };

const cumulative =
  (run: typeof runningSum, start: number): Form =>
  (g, { x, axis, dtype, ...args }: Args<{ axis: number | null; include_initial: boolean }>) => {
    const at = axisOf(x, axis ?? 0);
    return run(
      g,
      padAxis(g, precise(g, x, dtype), at, [Number(args.include_initial), 0], start),
      at,
    );
  };

/** In float64, where no square of a float32 overflows. */
function deviationsOf(g: Builder, x: Value, axes: Axes): [deviations: Value, mean: Value] {
  const wide = g.cast(x, "float64");
  const mean = meanOf(g, wide, x, axes);
  return [g.op("Sub", [wide, mean]), mean];
}

function varianceOf(g: Builder, x: Value, axes: Axes, correction: number): Value {
  // Less their minimum, wide integers keep the differences that a float would round away.
  const lowest = x.dtype.endsWith("int64") && extreme(g, "ReduceMin", x, axes);
  const near = lowest ? g.cast(g.op("Sub", [x, g.cast(lowest, x.dtype)]), "uint64") : x;
  const [deviations] = deviationsOf(g, { ...near, shape: x.shape }, axes);
  const total = reduce(g, "ReduceSum", g.op("Mul", [deviations, deviations]), axes);
  const count = asDType(g, countOf(g, x, axes), "float64");
  const isDefined = g.op("Less", [Math.max(correction, 0), count]);
  return g.where(isDefined, g.op("Div", [total, g.op("Sub", [count, correction])]), Number.NaN);
}

function scaledNorm(g: Builder, args: Reducing<{ xs: Value[]; ord: number }>): Value[] {
  const parts = args.xs.map((each) => working(g, each, args.dtype));
  const joined = () => {
    const flat = parts.map((part) => flatten(g, part));
    return { ...g.op("Concat", flat, { axis: 0 }), shape: [null] };
  };
  const x = parts.length === 1 ? parts[0] : joined();
  const [axes, sizes, { ord }] = [axesOf({ ...args, x }), g.op("Abs", [x]), args];
  const leading = reduce(g, ord > 0 ? "ReduceMax" : "ReduceMin", sizes, axes);
  const unit = g.where(
    g.op("And", [g.op("Less", [0, leading]), isBounded(g, leading)]),
    leading,
    1,
  );
  const total = reduce(g, "ReduceSum", g.op("Pow", [g.op("Div", [sizes, unit]), ord]), axes);
  return [g.op("Pow", [total, 1 / ord]), unit].map((y) => squeeze(g, y, args.keepdims ? [] : axes));
}

/** Sums along the axes on which `like` has size 1, or which it lacks. */
export function sumLike(g: Builder, x: Value, like: Value): Value {
  const [dims, spare] = [dimsOf(g, like), rankOf(x) - rankOf(like)];
  const known = allAxes(rankOf(x)).filter((axis) => (dims[axis - spare] ?? 1) === 1);
  if (!dims.some(isValue)) return reshapeLike(g, sumOf(g, x, known), like);
  // A size that is not known may turn out to be 1.
  let summed = sumOf(g, x, known);
  for (const [at, size] of dims.entries()) {
    if (!isValue(size)) continue;
    const open = { ...summed, shape: allAxes(rankOf(x)).map(() => null) };
    const fold = () => [sumOf(g, open, [at + spare])];
    [summed] = g.branch(g.op("Equal", [size, 1]), fold, () => [open]);
  }
  return reshapeLike(g, summed, like);
}

export const reductions: Forms = {
  sum: reduction((g, axes, { x, dtype }) => sumOf(g, working(g, x, dtype), axes)),
  prod: reduction((g, axes, { x, dtype }) =>
    isFloat(dtype)
      ? reduce(g, "ReduceProd", precise(g, x, dtype), axes)
      : lastOf(g, runningProduct, 1, g.cast(x, dtype), axes),
  ),
  mean: reduction((g, axes, { x, dtype }) => meanOf(g, working(g, x, dtype), x, axes)),
  max: reduction((g, axes, { x, dtype }) => extreme(g, "ReduceMax", working(g, x, dtype), axes)),
  min: reduction((g, axes, { x, dtype }) => extreme(g, "ReduceMin", working(g, x, dtype), axes)),
  any: reduction((g, axes, { x }) => hasAny(g, g.cast(x, "bool"), axes)),
  all: reduction((g, axes, { x }) =>
    g.op("Not", [hasAny(g, g.op("Not", [g.cast(x, "bool")]), axes)]),
  ),
  argmax: position("ArgMax"),
  argmin: position("ArgMin"),
  count: (g, args: Reducing) => g.scalar(countOf(g, args.x, axesOf(args)), "int64"),
  sum_like: (g, { x, like, dtype }: Args) => sumLike(g, working(g, x, dtype), like),

  var: reduction<{ correction: number }>((g, axes, { x, correction }) =>
    varianceOf(g, x, axes, correction),
  ),
  std: reduction<{ correction: number }>((g, axes, { x, correction }) =>
    g.op("Sqrt", [varianceOf(g, x, axes, correction)]),
  ),
  moments(g, { x, axis }: Reducing) {
    const axes = axesOf({ x, axis: axis ?? allAxes(Math.max(0, rankOf(x) - 1)) });
    const parts = [deviationsOf(g, x, axes)[1], varianceOf(g, x, axes, 0)];
    return parts.map((part) => squeeze(g, part, axes));
  },
  scaled_deviations(g, args: Reducing) {
    const axes = axesOf(args);
    const kept = dimsOf(g, args.x).map((size, axis) => (axes.includes(axis) ? 1 : size));
    return [deviationsOf(g, args.x, axes)[0], full(g, kept, 1, widened(args.dtype))];
  },
  scaled_norm: scaledNorm,
  // Its composition gives 0 for no elements only if it knows that there are none.
  vector_norm(g, args: Reducing<{ ord: number }>) {
    if (args.ord !== Infinity) return undefined;
    const [sizes, axes] = [g.op("Abs", [working(g, args.x, args.dtype)]), axesOf(args)];
    const greatest = g.op("Max", [extreme(g, "ReduceMax", sizes, axes), 0]);
    return squeeze(g, greatest, args.keepdims ? [] : axes);
  },

  cumulative_sum: cumulative(runningSum, 0),
  cumulative_prod: cumulative(runningProduct, 1),
  linear_scan(g, args: Args<{ links: Value; axis: number; backward: boolean }>) {
    const axis = axisOf(args.x, args.axis);
    const oriented = (y: Value) => (args.backward ? reverse(g, y, axis) : y);
    const [x, links] = [args.x, args.links].map((y) => oriented(working(g, y, args.dtype)));
    const slopes = slice(g, padAxis(g, links, axis, [1, 0]), axis, 0, sizeOf(g, x, axis));
    const solved = scanned(g, [x, slopes], axis, ([y, slope], earlier) => [
      g.op("Add", [y, g.op("Mul", [slope, earlier(y, 0)])]),
      g.op("Mul", [slope, earlier(slope, 0)]),
    ]);
    return oriented(solved);
  },
};
