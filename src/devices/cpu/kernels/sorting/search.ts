/**
 * Binary search with no branch. Several queries go at once, so that their loads overlap.
 *
 *     for (low = 0, count = length; count > 1; count -= count / 2)
 *       if (sorted[low + count / 2] goes before the query) low += count / 2;
 *     result = low + (sorted[low] goes before the query);
 */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { allAxes } from "../../../../core/shape.ts";
import type { PrimitiveNode } from "../../../../ir/primitives.ts";
import { Layout, placesOf, routine, type Step, type StepContext, tiled } from "../step.ts";

const tileQueries = 1024;
const queriesAtOnce = 8;

const layout = new Layout({
  sizes: ["length", "count", "steps"],
  buffers: ["keys", "queries", "result"],
  cursors: ["first"],
});

const searchSource = (afterTies: boolean) =>
  routine(`search ${afterTies}`, (code) => {
    const { length, count, steps } = layout.sizes(code);
    const { keys, queries, result } = layout.pointers(code, {
      keys: "int64",
      queries: "int64",
      result: "int64",
    });
    layout.forEachTile(code, ({ first }) => {
      const end = first.add(tileQueries).min(count);
      code.for(first, end, queriesAtOnce, (start) => {
        // Those past the end repeat the last one.
        const searches = allAxes(queriesAtOnce).map((offset) => {
          const at = start.add(offset).min(end.sub(1));
          return { at, query: queries.load(at), low: code.mutable(code.index(0)) };
        });
        const goesBefore = (at: Expr, query: Expr) =>
          (afterTies ? keys.load(at).le(query) : keys.load(at).lt(query)).to("int64");
        const rest = code.mutable(length);
        code.for(0, steps, 1, () => {
          const half = rest.shr(1);
          for (const { query, low } of searches)
            low.set(low.add(goesBefore(low.add(half), query).neg().and(half)));
          rest.set(rest.sub(half));
        });
        for (const { at, query, low } of searches)
          result.store(at, low.add(goesBefore(low, query)));
      });
    });
  });

export function searchStep(node: PrimitiveNode, afterTies: boolean, context: StepContext): Step {
  const { count } = node;
  const [length] = node.operands[0].view.shape;
  const steps = Math.ceil(Math.log2(length));
  const [keys, queries, result] = placesOf(node, context);
  const launch = layout.write({
    sizes: { length, count, steps },
    places: { keys, queries, result },
    grid: [tiled({ extent: count, size: tileQueries, strides: { first: 1 } })],
  });
  return { ...launch, source: searchSource(afterTies), nanoseconds: count * (2 + steps) };
}
