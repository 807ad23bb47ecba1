/** Runs of equal elements in a sorted vector. */

import type { PrimitiveBuilder } from "./builder.ts";
import { flatten, join, pick } from "./movement.ts";
import { sorted } from "./ordering.ts";
import { truePositions } from "./scan.ts";
import type { Value } from "./value.ts";

/** Which elements differ from the one before. */
export function runStarts(p: PrimitiveBuilder, x: Value): Value {
  const pairs = Math.max(0, x.count - 1);
  const repeats = p.map("equal", x.slice(0, 1, pairs), x.slice(0, 0, pairs));
  return join(p, [p.full([x.count - pairs], true, "bool"), p.map("not", repeats)], 0);
}

/** The distinct elements and how often each occurs, cut or padded with zeros to `size`. */
export function distinct(p: PrimitiveBuilder, x: Value, size: number) {
  if (x.count === 0)
    return { values: p.full([size], 0, x.dtype), counts: p.full([size], 0, "int64") };
  const ascending = sorted(p, flatten(x), 0);
  const bounds = truePositions(p, runStarts(p, ascending), size + 1);
  const [starts, nexts] = [0, 1].map((first) => bounds.slice(0, first, size));
  // Only the first run starts at 0, so any other 0 is padding.
  const isRun = p.map("lessEqual", p.iota([size], 0), starts);
  const ends = p.map("select", p.map("equal", nexts, 0), x.count, nexts);
  return {
    values: p.map("select", isRun, pick(p, ascending, starts, 0), 0),
    counts: p.map("select", isRun, p.map("subtract", ends, starts), 0),
  };
}
