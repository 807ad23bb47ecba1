/** Sorting and searching. ONNX gives NaN no place in an order, so these make one for it. */

import { isFloat, promote } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import type { Builder, Value } from "../builder.ts";
import { type Args, type Forms, working } from "../form.ts";
import { carrierOf } from "../kernels.ts";
import {
  expand,
  far,
  flatten,
  full,
  gather,
  padAxis,
  reshapeLike,
  resize,
  scatter,
  slice,
} from "../movement.ts";
import { axisOf, type Dim, dimsOf, iota, rankOf, shaped, sizeOf, vector } from "../sizes.ts";
import { isAny, isNan, not } from "./maths.ts";
import { withSignFlipped } from "./reductions.ts";

interface Order {
  readonly axis: number;
  readonly count: Dim;
  readonly descending: boolean;
  readonly nanFirst: boolean;
}

const pick = (g: Builder, x: Value, indices: Value, axis: number): Value =>
  g.op("GatherElements", [x, indices], { axis });

/** The positions of the first `count` elements in that order. Ties keep theirs. */
function orderOf(g: Builder, x: Value, { axis, count, descending, nanFirst }: Order): Value {
  if (count === 0) return full(g, dimsOf(g, x).with(axis, 0), 0, "int64");
  const top = (keys: Value, k: Dim, largest: boolean): Value => {
    const dtype = carrierOf("TopK", keys.dtype);
    const results = [dtype, "int64" as const].map((each) => ({ dtype: each, shape: null }));
    const attributes = { axis, largest: Number(largest) };
    return g.node("TopK", [g.cast(keys, dtype), vector(g, [k])], attributes, results)[1];
  };
  if (!isFloat(x.dtype)) return top(withSignFlipped(g, x, x.dtype), count, descending);
  const [wide, missing] = [g.cast(x, "float64"), isNan(g, x)];
  if (x.dtype !== "float64") {
    // Float64 has room beyond a narrower float's infinities.
    const finite = g.op("Max", [g.op("Min", [wide, 1e300]), -1e300]);
    const keys = g.where(missing, nanFirst === descending ? Infinity : -Infinity, finite);
    return top(keys, count, descending);
  }
  const first = top(g.where(missing, 0, wide), sizeOf(g, x, axis), descending);
  return pick(g, first, top(pick(g, missing, first, axis), count, nanFirst), axis);
}

function ascending(g: Builder, x: Value): [sorted: Value, order: Value] {
  const count = sizeOf(g, x, 0);
  const order = orderOf(g, x, { axis: 0, count, descending: false, nanFirst: false });
  return [shaped(gather(g, x, order, 0), [count]), shaped(order, [count])];
}

/** Where each query would go in an ascending vector, by bisection. */
function search(g: Builder, sorted: Value, queries: Value, afterTies: boolean): Value {
  const isLess = (a: Value, b: Value): Value => {
    const plain = g.op("Less", [a, b]);
    if (!isFloat(a.dtype)) return plain;
    return g.op("Or", [plain, g.op("And", [isNan(g, b), not(g, isNan(g, a))])]);
  };
  const readable = padAxis(g, sorted, 0, [0, 1]);
  const ends = [0, sizeOf(g, sorted, 0)].map((end) => full(g, dimsOf(g, queries), end, "int64"));
  return g.loop(
    ends,
    ([low, high]) => isAny(g, g.op("Less", [low, high])),
    ([low, high]) => {
      const middle = g.op("Div", [g.op("Add", [low, high]), 2]);
      const met = gather(g, readable, middle, 0);
      const isLater = afterTies ? not(g, isLess(queries, met)) : isLess(met, queries);
      const next = g.op("Min", [g.op("Add", [middle, 1]), high]);
      return [g.where(isLater, next, low), g.where(isLater, high, middle)];
    },
  )[0];
}

/** Whether each element of a sorted vector differs from the one before it. */
function runStarts(g: Builder, sorted: Value): Value {
  const repeats = g.op("Equal", [slice(g, sorted, 0, 1, far), slice(g, sorted, 0, 0, -1)]);
  const starts = padAxis(g, { ...not(g, repeats), shape: [null] }, 0, [1, 0], 1);
  return slice(g, starts, 0, 0, sizeOf(g, sorted, 0));
}

function truePositions(g: Builder, mask: Value, axis: number): Value {
  return { ...gather(g, g.op("NonZero", [mask]), axis, 0), shape: [null] };
}

const fixed = (g: Builder, x: Value, size: number | null): Value =>
  size === null ? x : resize(g, { ...x, shape: [null] }, 0, size);

function uniqueAll(g: Builder, { x, size }: Args<{ size: number | null }>): Value[] {
  const [sorted, order] = ascending(g, flatten(g, working(g, x, x.dtype)));
  const starts = runStarts(g, sorted);
  const firsts = truePositions(g, starts, 0);
  const ends = slice(g, padAxis(g, firsts, 0, [0, 1], sizeOf(g, sorted, 0)), 0, 1, far);
  const groups = g.op("Sub", [g.op("CumSum", [g.cast(starts, "int64"), 0]), 1]);
  return [
    fixed(g, gather(g, sorted, firsts, 0), size),
    fixed(g, gather(g, order, firsts, 0), size),
    reshapeLike(g, scatter(g, order, order, groups, 0, "none"), x),
    fixed(g, g.op("Sub", [ends, firsts]), size),
  ];
}

const promoted = (g: Builder, { x1, x2 }: Args): Value[] =>
  [x1, x2].map((x) => working(g, x, promote(x1.dtype, x2.dtype)));

export const ordering: Forms = {
  argsort(g, { x, axis, descending }: Args<{ axis: number; descending: boolean }>) {
    const count = sizeOf(g, x, axis);
    return orderOf(g, x, { axis: axisOf(x, axis), count, descending, nanFirst: false });
  },
  top_k(g, { x, k, axis }: Args<{ k: number; axis: number }>) {
    const at = axisOf(x, axis);
    const indices = orderOf(g, x, { axis: at, count: k, descending: true, nanFirst: true });
    return [pick(g, x, indices, at), indices];
  },
  nonzero: (g, { x, size }: Args<{ size: number | null }>) =>
    allAxes(rankOf(x)).map((axis) => fixed(g, truePositions(g, g.cast(x, "bool"), axis), size)),
  searchsorted(g, args: Args<{ side: string }>) {
    const [sorted, queries] = promoted(g, args);
    return search(g, sorted, queries, args.side === "right");
  },
  isin(g, args: Args<{ invert: boolean }>) {
    const [queries, members] = promoted(g, args);
    const [sorted] = ascending(g, flatten(g, members));
    const places = search(g, sorted, queries, false);
    const isMet = g.op("Equal", [gather(g, padAxis(g, sorted, 0, [0, 1]), places, 0), queries]);
    const found = g.op("And", [isMet, g.op("Less", [places, sizeOf(g, sorted, 0)])]);
    return args.invert ? not(g, found) : found;
  },
  unique_all: uniqueAll,
  count_unique(g, { x }: Args) {
    const [sorted] = ascending(g, flatten(g, working(g, x, x.dtype)));
    return sizeOf(g, truePositions(g, runStarts(g, sorted), 0), 0) as Value;
  },
  repeat(g, args: Args<{ repeats: Value; axis: number | null; size: number | null }>) {
    const rows = args.axis === null ? flatten(g, args.x) : args.x;
    const axis = axisOf(rows, args.axis ?? 0);
    const counts = expand(g, g.cast(args.repeats, "int64"), [sizeOf(g, rows, axis)]);
    const ends = { ...g.op("CumSum", [counts, 0]), shape: counts.shape };
    const total = args.size ?? gather(g, padAxis(g, ends, 0, [1, 0]), -1, 0);
    return gather(g, rows, search(g, ends, iota(g, total), true), axis);
  },
};
