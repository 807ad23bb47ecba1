/** The routines that work with indices. Only `checkIndex` sees indices that may be out of range. */

import type { Expr, LoopBuilder, Pointer } from "../../../compiler/loop/builder.ts";
import { bytesOf, type DType } from "../../../core/dtype.ts";
import { allAxes, sameShape } from "../../../core/shape.ts";
import type { PrimitiveNode } from "../../../ir/primitives.ts";
import type { KernelSource } from "../kernel-library.ts";
import type { CpuTarget } from "../toolchain.ts";
import { lanesFor } from "./fused.ts";
import {
  cacheLine,
  forEachVector,
  Layout,
  placesOf,
  routine,
  type Step,
  type StepContext,
  tiled,
} from "./step.ts";

const tileElements = 8192;
const indicesAhead = 256;

const iotaLayout = new Layout({ sizes: ["count"], buffers: ["result"], cursors: ["first"] });

/** `for (i = 0; i < count; i++) result[i] = i;` */
const iotaSource = routine("iota", (code) => {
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
function checkIndexSource(lanes: number): KernelSource {
  return routine("checkIndex", (code) => {
    const { count, size, wrapBy } = checkLayout.sizes(code);
    const { indices, result, record } = checkLayout.pointers(code, {
      indices: "int64",
      result: "int64",
      record: "int64",
    });
    const checked = (given: Expr) => {
      const index = given.lt(0).select(given.add(wrapBy), given);
      return { index, inRange: index.ge(0).and(index.lt(size)) };
    };
    checkLayout.forEachTile(code, ({ first }) => {
      const end = first.add(tileElements).min(count);
      // Vectors go as far as all is well, which leaves the rest to be looked at one by one.
      const done = code.mutable(first);
      code.for(first, end.sub(lanes - 1), lanes, (at) => {
        indices.prefetch(at.add(indicesAhead));
        const { index, inRange } = checked(indices.load(at, lanes));
        code.if(inRange.not().anyLane(), () => code.break());
        result.store(at, index);
        done.set(at.add(lanes));
      });
      code.for(done, end, 1, (at) => {
        const given = indices.load(at);
        const { index, inRange } = checked(given);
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
}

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
  const source = checkIndexSource(lanesFor(["int64"], context.target));
  return { ...launch, source, nanoseconds: count };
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
  /** Calls `body` with each pair of offsets, and with one into the table that will come soon. */
  forEachPair(body: (inTable: Expr, inList: Expr, later?: Expr) => void): void;
  /** Calls `body` for each vector of this tile's columns. */
  forEachColumn(body: (at: Expr, lanes: number, count?: Expr) => void): void;
}

/** A CPU cannot foresee which rows the indices will name. */
const rowsAhead = 8;

export interface RowFormat {
  readonly dtype: DType;
  readonly width: "single" | "narrow" | "wide";
  readonly lanes: number;
}

/** A row that is shorter than a vector goes an element at a time, unless a mask can serve it. */
export function rowFormat(dtype: DType, inner: number, target: CpuTarget): RowFormat {
  const lanes = lanesFor([dtype], target);
  const hasMasks = target.instructions !== "portable" && bytesOf(dtype) >= 4;
  if (inner === 1) return { dtype, width: "single", lanes: 1 };
  return inner < lanes && !hasMasks
    ? { dtype, width: "narrow", lanes: 1 }
    : { dtype, width: "wide", lanes };
}

/** A cache line of indices at a time, so that a CPU has many of their elements on the way at once. */
function forEachIndex(
  code: LoopBuilder,
  indices: Pointer,
  [first, end]: [Expr, Expr],
  body: (index: Expr, entry: Expr) => void,
): void {
  const together = cacheLine / bytesOf(indices.dtype);
  const whole = first.add(end.sub(first).and(-together));
  code.for(first, whole, together, (start) => {
    indices.prefetch(start.add(indicesAhead));
    const entries = allAxes(together).map((at) => start.add(at));
    const loaded = entries.map((entry) => indices.load(entry));
    for (const [at, entry] of entries.entries()) body(loaded[at], entry);
  });
  code.for(whole, end, 1, (entry) => body(indices.load(entry), entry));
}

function moveRows(
  name: string,
  { dtype, width, lanes }: RowFormat,
  move: (code: LoopBuilder, rows: Rows) => void,
) {
  return routine(`${name} ${dtype} ${width}`, (code) => {
    const sizes = moveLayout.sizes(code);
    const { outer, size, count, tileOuter, tileCount, tileColumns, baseRows } = sizes;
    const inner = width === "single" ? code.index(1) : sizes.inner;
    const { table, indices, list, base } = moveLayout.pointers(code, {
      table: dtype,
      indices: "int64",
      list: dtype,
      base: dtype,
    });
    moveLayout.forEachTile(code, ({ firstOuter, firstEntry, firstColumn }) => {
      const columns = inner.sub(firstColumn).min(tileColumns);
      const endEntry = firstEntry.add(tileCount).min(count);
      const forEachPair: Rows["forEachPair"] = (body) => {
        if (width === "single") {
          forEachIndex(code, indices, [firstEntry, endEntry], body);
          return;
        }
        code.for(firstEntry, endEntry, 1, (entry) => {
          const later = indices.load(entry.add(rowsAhead).min(count.sub(1)));
          body(indices.load(entry).mul(inner), entry.mul(inner), later.mul(inner));
        });
      };
      const forEachColumn: Rows["forEachColumn"] = (body) => {
        if (width === "single") body(code.index(0), 1);
        else forEachVector(code, columns, lanes, (at, rest) => body(at, lanes, rest));
      };
      code.for(firstOuter, firstOuter.add(tileOuter).min(outer), 1, (slab) => {
        const inTable = slab.mul(size).mul(inner).add(firstColumn);
        move(code, {
          table: table.plus(inTable),
          base: base.plus(inTable),
          baseRows,
          list: list.plus(slab.mul(count).mul(inner).add(firstColumn)),
          size,
          inner,
          forEachPair,
          forEachColumn,
        });
      });
    });
  });
}

/** `for (o, i, c) list[o][i][c] = table[o][indices[i]][c];` */
function gatherSource(format: RowFormat): KernelSource {
  return moveRows("gather", format, (_, { table, list, forEachPair, forEachColumn }) => {
    forEachPair((inTable, inList, later) => {
      forEachColumn((at, lanes, count) => {
        if (later) table.prefetch(later.add(at));
        list.store(inList.add(at), table.load(inTable.add(at), lanes, { count }), { count });
      });
    });
  });
}

/** `table = 0; for (o, i, c) table[o][indices[i]][c] += list[o][i][c];` */
function scatterAddSource(format: RowFormat): KernelSource {
  return moveRows(
    "scatterAdd",
    format,
    (code, { table, list, size, inner, forEachPair, forEachColumn }) => {
      code.for(0, size.mul(inner), inner, (row) => {
        forEachColumn((at, lanes, count) =>
          table.store(row.add(at), code.literal(0, { ...format, lanes }), { count }),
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
function scatterSetSource(format: RowFormat): KernelSource {
  return moveRows("scatterSet", format, (code, rows) => {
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
    source: (scatters ? scatterSource : gatherSource)(rowFormat(dtype, inner, context.target)),
    nanoseconds: outer * (count + baseRows) * (2 + inner / 4),
  };
}
