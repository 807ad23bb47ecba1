/** Where the greatest or least element lies. A NaN beats all others, and the first of equals wins. */

import { integerRange } from "../core/dtype.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import { join } from "./movement.ts";
import type { Reducer } from "./primitives.ts";
import { ceilDivide, minus, product, times } from "./sizes/arithmetic.ts";
import { isAtMost } from "./sizes/guards.ts";
import type { Value } from "./value.ts";

/** A reduction takes such a row whole, so the two passes over it are one kernel, and meet in cache. */
const longestRow = 4096;
const blockLength = 2048;

interface Candidates {
  readonly values: Value;
  readonly positions: Value;
}

function winners(p: PrimitiveBuilder, fn: Reducer, among: Candidates, axis: number): Candidates {
  const { values, positions } = among;
  const best = p.reduce(fn, values, [axis]);
  const unordered = p.map("not", p.map("equal", values, values));
  const wins = p.map("or", p.map("equal", values, best), unordered);
  const [, never] = integerRange(positions.dtype);
  return {
    values: best,
    positions: p.reduce("minimum", p.map("select", wins, positions, never), [axis]),
  };
}

function winnersAlong(p: PrimitiveBuilder, fn: Reducer, values: Value, axis: number): Candidates {
  // Narrow positions leave a vector all its lanes.
  const dtype = isAtMost(values.dims[axis], 2 ** 31 - 1) ? "int32" : "int64";
  const positions = p.iota(values.dims, axis).cast(dtype);
  const found = winners(p, fn, { values, positions }, axis);
  return { ...found, positions: found.positions.cast("int64") };
}

/** The winner of each block of each row. The last block ends with the row, and may overlap. */
function blockWinners(p: PrimitiveBuilder, fn: Reducer, rows: Value): Candidates {
  const [count, length] = rows.dims;
  const [whole, lastStart] = [
    minus(ceilDivide(length, blockLength), 1),
    minus(length, blockLength),
  ];
  const blocks = rows.slice(1, 0, times(whole, blockLength)).reshape([count, whole, blockLength]);
  const early = winnersAlong(p, fn, blocks, 2);
  const last = winnersAlong(p, fn, rows.slice(1, lastStart, blockLength), 1);
  const starts = p.map("multiply", p.iota(blocks.dims, 1), blockLength);
  const joined = (first: Value, second: Value) =>
    join(p, [first.reshape([count, whole]), second], 1);
  return {
    values: joined(early.values, last.values),
    positions: joined(
      p.map("add", early.positions, starts),
      p.map("add", last.positions, lastStart),
    ),
  };
}

/** int64, with size 1 on `axis`. */
export function bestPosition(p: PrimitiveBuilder, fn: Reducer, x: Value, axis: number): Value {
  const isLast = product(x.dims.slice(axis + 1)) === 1;
  if (!isLast || x.size === 0 || isAtMost(x.dims[axis], longestRow))
    return winnersAlong(p, fn, x, axis).positions;
  const rows = x.reshape([product(x.dims.slice(0, axis)), x.dims[axis]]);
  return winners(p, fn, blockWinners(p, fn, rows), 1).positions.reshape(x.dims.with(axis, 1));
}
