/** The routines that work with indices. Only `checkIndex` sees indices that may be out of range. */

import type { Expr, LoopBuilder, Pointer } from "../../../compiler/loop/builder.ts";
import type { DType } from "../../../core/dtype.ts";
import { sameShape } from "../../../core/shape.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import type { KernelSource } from "../kernel-library.ts";
import type { CpuTarget } from "../toolchain.ts";
import { lanesFor } from "./fused.ts";
import {
  forEachVector,
  Layout,
  placesOf,
  routine,
  type Step,
  type StepContext,
  tiled,
} from "./step.ts";

const tileElements = 8192;

const iotaLayout = new Layout({ sizes: ["count"], buffers: ["result"], cursors: ["first"] });

/** `for (i = 0; i < count; i++) result[i] = i;` */
export const iotaSource = routine("iota", (code) => {
  const { count } = iotaLayout.sizes(code);
  const { result } = iotaLayout.pointers(code, { result: "int64" });
  iotaLayout.forEachTile(code, ({ first }) => {
    code.for(first, first.add(tileElements).min(count), 1, (at) => result.store(at, at));
  });
});

export function iotaStep(node: PrimitiveNode, context: StepContext): Step {
  const { count } = node;
  const launch = iotaLayout.write({
    sizes: { count },
    places: { result: context.place(node) },
    grid: [tiled({ extent: count, size: tileElements, strides: { first: 1 } })],
  });
  return { ...launch, source: iotaSource, nanoseconds: count };
}

const checkLayout = new Layout({
  sizes: ["count", "size", "wrapBy"],
  buffers: ["indices", "result", "record"],
  cursors: ["first"],
});

/**
 *     for (i = 0; i < count; i++) {
 *       index = indices[i] < 0 ? indices[i] + wrapBy : indices[i];
 *       result[i] = in_range(index) ? index : 0;
 *       if (!in_range(index) && !record.failed) record = {true, indices[i]};
 *     }
 */
export const checkIndexSource = routine("checkIndex", (code) => {
  const { count, size, wrapBy } = checkLayout.sizes(code);
  const { indices, result, record } = checkLayout.pointers(code, {
    indices: "int64",
    result: "int64",
    record: "int64",
  });
  checkLayout.forEachTile(code, ({ first }) => {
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
  const { count } = node;
  const [indices, result] = placesOf(node, context);
  const launch = checkLayout.write({
    sizes: { count, size, wrapBy: wrap ? size : 0 },
    places: { indices, result, record: context.checkRecord(node) },
    grid: [tiled({ extent: count, size: tileElements, strides: { first: 1 } })],
  });
  return { ...launch, source: checkIndexSource, nanoseconds: count };
}

/**
 * Gather and scatter move rows between a table `[outer, size, inner]` and a list
 * `[outer, count, inner]`.
 */
const moveLayout = new Layout({
  sizes: ["outer", "size", "count", "inner", "tileOuter", "tileCount", "tileColumns", "baseRows"],
  buffers: ["table", "indices", "list", "base"],
  cursors: ["firstOuter", "firstEntry", "firstColumn"],
});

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
      moveLayout.sizes(code);
    const { table, indices, list, base } = moveLayout.pointers(code, {
      table: dtype,
      indices: "int64",
      list: dtype,
      base: dtype,
    });
    moveLayout.forEachTile(code, ({ firstOuter, firstEntry, firstColumn }) => {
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

/** `for (o, i, c) list[o][i][c] = table[o][indices[i]][c];` */
export function gatherSource(dtype: DType, target: CpuTarget): KernelSource {
  return moveRows("gather", dtype, target, (_, { table, list, forEachPair, forEachColumn }) => {
    forEachPair((inTable, inList) => {
      forEachColumn((at, lanes, count) =>
        list.store(inList.add(at), table.load(inTable.add(at), lanes, { count }), { count }),
      );
    });
  });
}

/** `table = 0; for (o, i, c) table[o][indices[i]][c] += list[o][i][c];` */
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

/** `table = base; for (o, i, c) table[o][indices[i]][c] = list[o][i][c];` */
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
  const [given, result] = [context.place(data.node, data.view.offset), context.place(node)];
  return {
    ...moveLayout.write({
      sizes: { outer, size, count, inner, tileOuter, tileCount, tileColumns, baseRows },
      places: {
        table: scatters ? result : given,
        indices: context.place(indices.node, indices.view.offset),
        list: scatters ? given : result,
        base: basePlace,
      },
      grid: [
        tiled({ extent: inner, size: tileColumns, strides: { firstColumn: 1 } }),
        tiled({ extent: count, size: tileCount, strides: { firstEntry: 1 } }),
        tiled({ extent: outer, size: tileOuter, strides: { firstOuter: 1 } }),
      ],
    }),
    source: (scatters ? scatterSource : gatherSource)(dtype, context.target),
    nanoseconds: outer * (count + baseRows) * (2 + inner / 4),
  };
}
