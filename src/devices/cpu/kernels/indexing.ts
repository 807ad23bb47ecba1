/** The routines that work with indices. Only `checkIndex` sees indices that may be out of range. */

import type { Expr, LoopBuilder, Pointer } from "../../../compiler/loop/builder.ts";
import type { DType } from "../../../core/dtype.ts";
import { sameShape } from "../../../core/shape.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import type { KernelSource } from "../kernel-library.ts";
import type { CpuTarget } from "../toolchain.ts";
import { lanesFor } from "./fused.ts";
import { forEachVector, Layout, routine, type Step, type StepContext, tiled } from "./step.ts";

const tileElements = 8192;

const iotaLayout = new Layout(["count"], 1, 1);

export const iotaSource = routine("iota", (code) => {
  const { count } = iotaLayout.values(code);
  const [result] = iotaLayout.pointers(code, ["int64"]);
  iotaLayout.forEachTile(code, ([first]) => {
    code.for(first, first.add(tileElements).min(count), 1, (at) => result.store(at, at));
  });
});

export function iotaStep(node: PrimitiveNode, context: StepContext): Step {
  const { count } = node;
  const launch = iotaLayout.write(
    { count },
    [context.place(node)],
    [tiled(count, tileElements, [1])],
  );
  return { ...launch, source: iotaSource, nanoseconds: count };
}

const checkLayout = new Layout(["count", "size", "wrapBy"], 3, 1);

export const checkIndexSource = routine("checkIndex", (code) => {
  const { count, size, wrapBy } = checkLayout.values(code);
  const [indices, result, record] = checkLayout.pointers(code, ["int64", "int64", "int64"]);
  checkLayout.forEachTile(code, ([first]) => {
    code.for(first, first.add(tileElements).min(count), 1, (at) => {
      const given = indices.load(at);
      const index = given.lt(0).select(given.add(wrapBy), given);
      const inRange = index.ge(0).and(index.lt(size));
      result.store(at, inRange.select(index, 0));
      code.if(inRange.not(), () => {
        code.if(record.load(0).eq(0), () => {
          record.store(1, given);
          record.store(0, code.index(1));
        });
      });
    });
  });
});

export function checkIndexStep(
  node: PrimitiveNode,
  size: number,
  wrap: boolean,
  context: StepContext,
): Step {
  const { count, operands } = node;
  const places = [
    context.place(operands[0].node, operands[0].view.offset),
    context.place(node),
    context.checkRecord(node),
  ];
  const launch = checkLayout.write({ count, size, wrapBy: wrap ? size : 0 }, places, [
    tiled(count, tileElements, [1]),
  ]);
  return { ...launch, source: checkIndexSource, nanoseconds: count };
}

/**
 * Gather and scatter move rows between a table `[outer, size, inner]` and a list
 * `[outer, count, inner]`. The cursors are the tile's first outer index, list entry and column.
 */
const moveLayout = new Layout(
  ["outer", "size", "count", "inner", "tileOuter", "tileCount", "tileColumns", "baseRows"],
  4,
  3,
);

interface Rows {
  readonly table: Pointer;
  readonly list: Pointer;
  /** What the table starts as, in a scatter that sets. */
  readonly base: Pointer;
  /** How many rows of it to copy: none if the table is the base itself. */
  readonly baseRows: Expr;
  readonly size: Expr;
  readonly inner: Expr;
  /** Calls `body` with each pair of offsets: into the table, and into the list. */
  forEachPair(body: (inTable: Expr, inList: Expr) => void): void;
  /** Calls `body` for each vector of this tile's columns. */
  forEachColumn(body: (at: Expr, lanes: number, count?: Expr) => void): void;
}

function moveRows(
  name: string,
  dtype: DType,
  target: CpuTarget,
  move: (code: LoopBuilder, rows: Rows) => void,
) {
  const lanes = lanesFor([dtype], target);
  return routine(`${name} ${dtype}`, (code) => {
    const { outer, size, count, inner, tileOuter, tileCount, tileColumns, baseRows } =
      moveLayout.values(code);
    const [table, indices, list, base] = moveLayout.pointers(code, [dtype, "int64", dtype, dtype]);
    moveLayout.forEachTile(code, ([firstOuter, firstEntry, firstColumn]) => {
      const columns = inner.sub(firstColumn).min(tileColumns);
      const endEntry = firstEntry.add(tileCount).min(count);
      const moveAll = (forEachColumn: Rows["forEachColumn"]) =>
        code.for(firstOuter, firstOuter.add(tileOuter).min(outer), 1, (slab) => {
          const inTable = slab.mul(size).mul(inner).add(firstColumn);
          move(code, {
            table: table.plus(inTable),
            base: base.plus(inTable),
            baseRows,
            list: list.plus(slab.mul(count).mul(inner).add(firstColumn)),
            size,
            inner,
            forEachPair: (body) =>
              code.for(firstEntry, endEntry, 1, (entry) =>
                body(indices.load(entry).mul(inner), entry.mul(inner)),
              ),
            forEachColumn,
          });
        });
      code.if(
        inner.lt(lanes),
        () => moveAll((body) => code.for(0, columns, 1, (at) => body(at, 1))),
        () =>
          moveAll((body) =>
            forEachVector(code, columns, lanes, (at, rest) => body(at, lanes, rest)),
          ),
      );
    });
  });
}

export function gatherSource(dtype: DType, target: CpuTarget): KernelSource {
  return moveRows("gather", dtype, target, (_, { table, list, forEachPair, forEachColumn }) => {
    forEachPair((inTable, inList) => {
      forEachColumn((at, lanes, count) =>
        list.store(inList.add(at), table.load(inTable.add(at), lanes, { count }), { count }),
      );
    });
  });
}

export function scatterAddSource(dtype: DType, target: CpuTarget): KernelSource {
  return moveRows(
    "scatterAdd",
    dtype,
    target,
    (code, { table, list, size, inner, forEachPair, forEachColumn }) => {
      code.for(0, size.mul(inner), inner, (row) => {
        forEachColumn((at, lanes, count) =>
          table.store(row.add(at), code.literal(0, { dtype, lanes }), { count }),
        );
      });
      forEachPair((inTable, inList) => {
        forEachColumn((at, lanes, count) => {
          const sum = table
            .load(inTable.add(at), lanes, { count })
            .add(list.load(inList.add(at), lanes, { count }));
          table.store(inTable.add(at), sum, { count });
        });
      });
    },
  );
}

function scatterSetSource(dtype: DType, target: CpuTarget): KernelSource {
  return moveRows("scatterSet", dtype, target, (code, rows) => {
    const { table, list, base, baseRows, inner } = rows;
    const copyRow = (from: Pointer, to: Pointer) =>
      rows.forEachColumn((at, lanes, count) =>
        to.store(at, from.load(at, lanes, { count }), { count }),
      );
    code.for(0, baseRows.mul(inner), inner, (row) => copyRow(base.plus(row), table.plus(row)));
    rows.forEachPair((inTable, inList) => copyRow(list.plus(inList), table.plus(inTable)));
  });
}

/** A scatter's tile takes every index, so that sums are in order and no two threads share a row. */
export function moveStep(node: PrimitiveNode, context: StepContext): Step {
  const { primitive, dtype } = node;
  const [data, indices, base = data] = node.operands;
  const [outer, length, inner] = data.view.shape;
  const [count] = indices.view.shape;
  const scatters = primitive.kind === "scatterAdd" || primitive.kind === "scatterSet";
  const scatterSource = primitive.kind === "scatterAdd" ? scatterAddSource : scatterSetSource;
  const size = scatters ? primitive.size : length;
  const basePlace = context.place(base.node, base.view.offset);
  const inPlace = sameShape(basePlace, context.place(node));
  const baseRows = scatters && !inPlace ? size : 0;
  const tileColumns = Math.min(inner, scatters ? 128 : tileElements);
  const tileCount = scatters ? count : Math.min(count, Math.ceil(tileElements / tileColumns));
  const tileOuter = Math.ceil(tileElements / (tileColumns * (scatters ? count + size : tileCount)));
  const places = [
    context.place(data.node, data.view.offset),
    context.place(indices.node, indices.view.offset),
    context.place(node),
  ];
  const grid = [
    tiled(inner, tileColumns, [0, 0, 1]),
    tiled(count, tileCount, [0, 1, 0]),
    tiled(outer, tileOuter, [1, 0, 0]),
  ];
  return {
    ...moveLayout.write(
      { outer, size, count, inner, tileOuter, tileCount, tileColumns, baseRows },
      [...(scatters ? places.reverse() : places), basePlace],
      grid,
    ),
    source: (scatters ? scatterSource : gatherSource)(dtype, context.target),
    nanoseconds: outer * (count + baseRows) * (2 + inner / 4),
  };
}
