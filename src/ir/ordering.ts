/** Sorting and searching. Unless a device sorts by itself, every dtype is first mapped to int64 keys. */

import { bytesOf, integerRange, isComplex, isFloat, kindOf } from "../core/dtype.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import { pickAlong, reverse } from "./movement.ts";
import { product } from "./sizes/arithmetic.ts";
import type { Dim } from "./sizes/expression.ts";
import { isAtMost } from "./sizes/guards.ts";
import type { Value } from "./value.ts";

/** Two copies of this many entries fit a core's cache. */
const longestRun = 8192;

/** Gives an unsigned integer that was cast to a signed one its order back. */
const flipTopBit = (p: PrimitiveBuilder, x: Value): Value =>
  p.map("xor", x, integerRange(x.dtype)[0]);

/** The two zeros share a key, and NaN has the greatest in either direction. */
function keysOf(p: PrimitiveBuilder, x: Value, descending = false): Value {
  if (isFloat(x.dtype)) {
    const wide = (descending ? p.map("negate", x) : x).cast("float64").dense();
    return p.routine({ kind: "floatKey" }, [wide], { dtype: "int64", shape: x.shape });
  }
  const keys = x.dtype === "uint64" ? flipTopBit(p, x.cast("int64")) : x.cast("int64");
  return (descending ? p.map("not", keys) : keys).dense();
}

/**
 * The routine `sort` takes dense `[rows, length]`, of floats, int32 or int64. It sorts each row
 * stably, and gives as many of the first elements, or of their `positions`, as its result has room for.
 */
export type SortOptions = Readonly<Record<"positions" | "descending" | "nanFirst", boolean>>;

/** The routine keeps a 32-bit key and its position in one word. */
const longestNarrowRow = 2 ** 31;

function byRoutine(p: PrimitiveBuilder, x: Value, axis: number, kept: Dim, options: SortOptions) {
  const isWide = bytesOf(x.dtype) === 8 || !isAtMost(x.dims[axis], longestNarrowRow);
  const dtype = `${isFloat(x.dtype) ? "float" : "int"}${isWide ? 64 : 32}` as const;
  const wraps = kindOf(x.dtype) === "unsigned" && bytesOf(x.dtype) === bytesOf(dtype);
  const rows = x.swapAxes(axis, -1).cast(dtype);
  const outer = rows.dims.slice(0, -1);
  const keys = (wraps ? flipTopBit(p, rows) : rows).dense().reshape([product(outer), x.dims[axis]]);
  const spec = { dtype: options.positions ? "int64" : dtype, shape: [...outer, kept] } as const;
  const result = p.routine({ kind: "claimed", routine: "sort", options }, [keys], spec);
  if (options.positions) return result.swapAxes(axis, -1);
  return (wraps ? flipTopBit(p, result) : result).cast(x.dtype).swapAxes(axis, -1);
}

/** The int64 indices that sort `x` along `axis`, stably and with NaNs last. */
export function sortOrder(p: PrimitiveBuilder, x: Value, axis: number, descending = false): Value {
  if (x.size === 0 || x.dims[axis] === 1) return p.full(x.dims, 0, "int64");
  if (isComplex(x.dtype)) return complexOrder(p, x, axis, descending);
  if (p.abilities.sorting)
    return byRoutine(p, x, axis, x.dims[axis], { positions: true, descending, nanFirst: false });
  const length = x.shape[axis];
  const rows = x.swapAxes(axis, -1);
  const keys = keysOf(p, rows, descending).reshape([x.count / length, length]);
  const spec = { dtype: keys.dtype, shape: [...keys.shape, 2] };
  let run = Math.min(length, longestRun);
  let entries = p.routine({ kind: "sortRuns", run }, [keys], spec);
  for (; run < length; run *= 2) entries = p.routine({ kind: "mergeRuns", run }, [entries], spec);
  return entries.slice(2, 1, 1).reshape(rows.shape).swapAxes(axis, -1);
}

/** The elements in the order of `sortOrder`. */
export function sorted(p: PrimitiveBuilder, x: Value, axis: number, descending = false): Value {
  if (x.size === 0 || x.dims[axis] === 1) return x;
  if (!p.abilities.sorting || isComplex(x.dtype))
    return pickAlong(p, x, sortOrder(p, x, axis, descending), axis);
  return byRoutine(p, x, axis, x.dims[axis], { positions: false, descending, nanFirst: false });
}

/** The indices of the `k` greatest, greatest first. NaN is the greatest, and ties keep their order. */
export function topOrder(p: PrimitiveBuilder, x: Value, axis: number, k: number): Value {
  if (x.size === 0 || k === 0) return p.full(x.dims.with(axis, k), 0, "int64");
  if (p.abilities.sorting)
    return byRoutine(p, x, axis, k, { positions: true, descending: true, nanFirst: true });
  // An ascending sort read backwards puts NaN first. Reversing its input keeps ties in order.
  const fromEnd = reverse(sortOrder(p, reverse(x, axis), axis), axis).slice(axis, 0, k);
  return p.map("subtract", x.shape[axis] - 1, fromEnd);
}

/** NumPy's order: by real part, then imaginary, after setting aside those with a NaN. */
function complexOrder(p: PrimitiveBuilder, x: Value, axis: number, descending: boolean): Value {
  const refined = (order: Value, key: Value, down: boolean) =>
    pickAlong(p, order, sortOrder(p, pickAlong(p, key, order, axis), axis, down), axis);
  const byParts = refined(sortOrder(p, x.imag, axis, descending), x.real, descending);
  return refined(byParts, p.map("equal", x, x), true);
}

/** How many elements of the ascending vector `sorted` go before each query. Both have one real dtype. */
export function search(
  p: PrimitiveBuilder,
  sorted: Value,
  queries: Value,
  { afterTies }: { afterTies: boolean },
): Value {
  const { shape } = queries;
  if (sorted.count === 0 || queries.count === 0) return p.full(shape, 0, "int64");
  const operands = [keysOf(p, sorted), keysOf(p, queries)];
  return p.routine({ kind: "search", afterTies }, operands, { dtype: "int64", shape });
}
