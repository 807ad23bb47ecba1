/**
 * A scatter that adds many floats. Each row that is hit often has a row in the workspace, which
 * keeps what rounding has lost. The plain scatter of `indexing.ts` serves the rest.
 *
 *     tables = 0; losses = 0;
 *     for (o, i, c) {
 *       row = indices[i];
 *       if (hits[row] >= 0) tables[o][row][c] += lists[o][i][c];
 *       else compensated_add(&tables[o][row][c], &losses[o][-1 - hits[row]][c], lists[o][i][c]);
 *     }
 */

import type { Expr, Pointer } from "../../../compiler/loop/builder.ts";
import { compensatedAdd } from "../../../compiler/maths/summation.ts";
import { aligned } from "../../../compiler/memory.ts";
import { bytesOf, isFloat } from "../../../core/dtype.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import { type RowFormat, rowFormat } from "./indexing.ts";
import {
  type BufferRef,
  forEachVector,
  Layout,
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

const countLayout = new Layout({
  sizes: ["size", "count"],
  buffers: ["indices", "hits"],
  cursors: [],
});

/** Counts each row's hits, until there are too many. It then gets a workspace row: -1, -2, ... */
const countSource = routine("scatterHits", (code) => {
  const { size, count } = countLayout.sizes(code);
  const { indices, hits } = countLayout.pointers(code, { indices: "int64", hits: "int64" });
  countLayout.forEachTile(code, () => {
    code.for(0, size, 1, (row) => hits.store(row, code.index(0)));
    const lastSlot = code.mutable(code.index(0));
    code.for(0, count, 1, (entry) => {
      const row = indices.load(entry);
      const earlier = hits.load(row);
      const isCrowded = earlier.eq(mostPlainTerms);
      lastSlot.set(isCrowded.select(lastSlot.sub(1), lastSlot));
      code.if(earlier.ge(0), () => hits.store(row, isCrowded.select(lastSlot, earlier.add(1))));
    });
  });
});

const layout = new Layout({
  sizes: ["outer", "size", "count", "kept", "inner", "tileOuter"],
  buffers: ["lists", "indices", "tables", "hits", "losses"],
  cursors: ["firstOuter", "firstColumn"],
});

function sumSource({ dtype, width, lanes }: RowFormat) {
  return routine(`scatterSum ${dtype} ${width}`, (code) => {
    const sizes = layout.sizes(code);
    const { outer, size, count, kept, tileOuter } = sizes;
    const inner = width === "single" ? code.index(1) : sizes.inner;
    const { lists, indices, tables, hits, losses } = layout.pointers(code, {
      lists: dtype,
      indices: "int64",
      tables: dtype,
      hits: "int64",
      losses: dtype,
    });
    layout.forEachTile(code, ({ firstOuter, firstColumn }) => {
      const forEachColumn = (body: (at: Expr, count?: Expr) => void) =>
        width === "single"
          ? body(code.index(0))
          : forEachVector(code, inner.sub(firstColumn).min(tileColumns), lanes, body);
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
          const slot = hits.load(row);
          const rests = lost.plus(slot.neg().sub(1).max(0).mul(inner));
          const add = (compensated: boolean) =>
            forEachColumn((at, count) => {
              const load = (from: Pointer) => from.load(at, lanes, { count });
              if (!compensated) return totals.store(at, load(totals).add(load(terms)), { count });
              const [sum, left] = compensatedAdd(load(totals), load(rests), load(terms));
              totals.store(at, sum, { count });
              rests.store(at, left, { count });
            });
          code.if(
            slot.lt(0),
            () => add(true),
            () => add(false),
          );
        });
      });
    });
  });
}

/** A tile takes every index, so that sums are in order and no two threads share an element. */
export function compensatedSteps(node: PrimitiveNode, size: number, context: StepContext): Step[] {
  const { dtype } = node;
  const [outer, count, inner] = node.operands[0].view.shape;
  const kept = Math.min(size, Math.floor(count / mostPlainTerms));
  const hitBytes = aligned(size * bytesOf("int64"));
  const hits = context.workspace;
  const losses: BufferRef = [hits[0], hits[1] + hitBytes];
  const [lists, indices, tables] = placesOf(node, context);
  const tileOuter = Math.ceil(tileElements / (Math.min(inner, tileColumns) * (count + size)));
  return [
    {
      ...countLayout.write({ sizes: { size, count }, places: { indices, hits }, grid: [] }),
      source: countSource,
      nanoseconds: count + size,
    },
    {
      ...layout.write({
        sizes: { outer, size, count, kept, inner, tileOuter },
        places: { lists, indices, tables, hits, losses },
        grid: [
          tiled({ extent: inner, size: tileColumns, strides: { firstColumn: 1 } }),
          tiled({ extent: outer, size: tileOuter, strides: { firstOuter: 1 } }),
        ],
      }),
      source: sumSource(rowFormat(dtype, inner, context.target)),
      nanoseconds: outer * (count + size) * (2 + inner / 4),
      workspaceBytes: hitBytes + aligned(outer * kept * inner * bytesOf(dtype)),
    },
  ];
}
