/**
 * A scatter that adds many floats. Each row of the result has a row in the workspace, which keeps
 * what rounding has lost. The plain scatter of `indexing.ts` serves the rest.
 */

import type { Expr } from "../../../compiler/loop/builder.ts";
import { compensatedAdd } from "../../../compiler/maths/summation.ts";
import { aligned } from "../../../compiler/memory.ts";
import { bytesOf, type DType, isFloat } from "../../../core/dtype.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import { lanesFor } from "./fused.ts";
import {
  forEachVector,
  Layout,
  type Place,
  placesOf,
  routine,
  type Step,
  type StepContext,
  tiled,
} from "./step.ts";

/** As many terms as any other sum adds in order. */
const mostPlainTerms = 256;
const tileElements = 8192;
const tileColumns = 128;

export const mayDrift = ({ dtype, operands: [, indices] }: PrimitiveNode): boolean =>
  isFloat(dtype) && indices.view.shape[0] > mostPlainTerms;

const slotsLayout = new Layout(["count"], 2, 0);

/** Gives each row that is hit the number of one of its entries. */
const slotsSource = routine("scatterSlots", (code) => {
  const { count } = slotsLayout.values(code);
  const [indices, slots] = slotsLayout.pointers(code, ["int64", "int64"]);
  slotsLayout.forEachTile(code, () =>
    code.for(0, count, 1, (entry) => slots.store(indices.load(entry), entry)),
  );
});

const layout = new Layout(["outer", "size", "count", "inner", "tileOuter"], 5, 2);

/** With more rows than entries it is `sparse`, and the workspace has a row for each entry. */
function sumSource(dtype: DType, lanes: number, sparse: boolean) {
  return routine(`scatterSum ${dtype} ${lanes} ${sparse}`, (code) => {
    const { outer, size, count, inner, tileOuter } = layout.values(code);
    const dtypes: DType[] = [dtype, "int64", dtype, "int64", dtype];
    const [lists, indices, tables, slots, losses] = layout.pointers(code, dtypes);
    const kept = sparse ? count : size;
    layout.forEachTile(code, ([firstOuter, firstColumn]) => {
      const forEachColumn = (body: (at: Expr, count?: Expr) => void) =>
        forEachVector(code, inner.sub(firstColumn).min(tileColumns), lanes, body);
      code.for(firstOuter, firstOuter.add(tileOuter).min(outer), 1, (slab) => {
        const start = (rows: Expr) => slab.mul(rows).mul(inner).add(firstColumn);
        const list = lists.plus(start(count));
        const [table, lost] = [tables.plus(start(size)), losses.plus(start(kept))];
        for (const [cleared, rows] of [[table, size] as const, [lost, kept] as const]) {
          code.for(0, rows.mul(inner), inner, (row) =>
            forEachColumn((at, count) =>
              cleared.store(row.add(at), code.literal(0, { dtype, lanes }), { count }),
            ),
          );
        }
        code.for(0, count, 1, (entry) => {
          const row = indices.load(entry);
          const [totals, terms] = [table.plus(row.mul(inner)), list.plus(entry.mul(inner))];
          const rests = lost.plus((sparse ? slots.load(row) : row).mul(inner));
          forEachColumn((at, count) => {
            const [total, rest, term] = [totals, rests, terms].map((from) =>
              from.load(at, lanes, { count }),
            );
            const [sum, left] = compensatedAdd(total, rest, term);
            totals.store(at, sum, { count });
            rests.store(at, left, { count });
          });
        });
      });
    });
  });
}

/** A tile takes every index, so that sums are in order and no two threads share an element. */
export function compensatedSteps(node: PrimitiveNode, size: number, context: StepContext): Step[] {
  const { dtype } = node;
  const [outer, count, inner] = node.operands[0].view.shape;
  const [sparse, widest] = [size > count, lanesFor([dtype], context.target)];
  const slotBytes = sparse ? aligned(size * bytesOf("int64")) : 0;
  const slots = context.workspace;
  const losses: Place = [slots[0], slots[1] + slotBytes];
  const places = placesOf(node, context);
  const tileOuter = Math.ceil(tileElements / (Math.min(inner, tileColumns) * (count + size)));
  const sum = {
    ...layout.write(
      { outer, size, count, inner, tileOuter },
      [...places, slots, losses],
      [tiled(inner, tileColumns, [0, 1]), tiled(outer, tileOuter, [1, 0])],
    ),
    source: sumSource(dtype, inner < widest ? 1 : widest, sparse),
    nanoseconds: outer * (2 * count + size) * (2 + inner / 4),
    workspaceBytes: slotBytes + aligned(outer * Math.min(size, count) * inner * bytesOf(dtype)),
  };
  if (!sparse) return [sum];
  const numbering = slotsLayout.write({ count }, [places[1], slots], []);
  return [{ ...numbering, source: slotsSource, nanoseconds: count }, sum];
}
