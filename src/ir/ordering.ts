/** Sorting and searching. Every dtype is first mapped to int64 keys in the same order. */

import { isComplex, isFloat } from "../core/dtype.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import { pickAlong } from "./movement.ts";
import type { Value } from "./value.ts";

/** Two copies of this many entries fit a core's cache. */
const longestRun = 8192;

/** The two zeros share a key, and NaN has the greatest in either direction. */
function keysOf(p: PrimitiveBuilder, x: Value, descending = false): Value {
  if (isFloat(x.dtype)) {
    const wide = (descending ? p.map("negate", x) : x).cast("float64").dense();
    return p.routine({ kind: "floatKey" }, [wide], { dtype: "int64", shape: x.shape });
  }
  const keys = x.dtype === "uint64" ? p.map("xor", x.cast("int64"), -(2n ** 63n)) : x.cast("int64");
  return (descending ? p.map("not", keys) : keys).dense();
}

/** The int64 indices that sort `x` along `axis`, stably and with NaNs last. */
export function sortOrder(p: PrimitiveBuilder, x: Value, axis: number, descending = false): Value {
  const length = x.shape[axis];
  if (x.count === 0 || length === 1) return p.full(x.shape, 0, "int64");
  if (isComplex(x.dtype)) return complexOrder(p, x, axis, descending);
  const rows = x.swapAxes(axis, -1);
  const keys = keysOf(p, rows, descending).reshape([x.count / length, length]);
  const spec = { dtype: keys.dtype, shape: [...keys.shape, 2] };
  let run = Math.min(length, longestRun);
  let entries = p.routine({ kind: "sortRuns", run }, [keys], spec);
  for (; run < length; run *= 2) entries = p.routine({ kind: "mergeRuns", run }, [entries], spec);
  return entries.slice(2, 1, 1).reshape(rows.shape).swapAxes(axis, -1);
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
