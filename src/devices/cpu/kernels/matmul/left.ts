/** The ways in which the micro-kernel reaches the rows of A. */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { bytesOf } from "../../../../core/dtype.ts";
import { allAxes } from "../../../../core/shape.ts";
import { cacheLine } from "../step.ts";
import { deepestBlock, type Shape, scratchAt, stripRows } from "./shape.ts";

/** `registerRows` rows at one block of depth. Those past the end repeat others, and are dropped. */
export interface Rows {
  readonly starts: readonly Pointer[];
  offsetOf(level: Expr): Expr;
  /** Fetches the `part`th of `parts` shares of the rows that come next. */
  prefetch?(part: Expr, parts: Expr): void;
}

/** Each stage prepares what it can, then gives the next. `top` counts from the stage before. */
export type Tile = (level: Expr, depth: Expr) => Block;
type Block = (top: Expr, height: Expr) => Strip;
type Strip = (top: Expr, count: Expr) => Rows;

interface Left {
  readonly code: LoopBuilder;
  readonly args: Record<string, Expr>;
  /** The first element of this item of the batch. */
  readonly a: Pointer;
  readonly firstRow: Expr;
  readonly rows: Expr;
  readonly registerRows: number;
}

const clamped = (top: Expr, count: Expr, registerRows: number): Expr[] =>
  allAxes(registerRows).map((row) => top.add(count.sub(1).min(row)));

function inRows({ code, args: { rowStride0: stride }, a, firstRow, registerRows }: Left): Tile {
  return (level, depth) => (stripTop) => {
    const start = a.plus(firstRow.add(stripTop).mul(stride).add(level));
    return (top, count) => ({
      starts: clamped(top, count, registerRows).map((row) => start.plus(row.mul(stride))),
      offsetOf: (at) => at,
      prefetch(part, parts) {
        const share = depth.div(parts).add(1);
        const first = part.mul(share);
        code.for(first, first.add(share), cacheLine / bytesOf(a.dtype), (at) => {
          for (const row of allAxes(registerRows))
            start.prefetch(
              top
                .add(registerRows + row)
                .mul(stride)
                .add(at),
            );
        });
      },
    });
  };
}

/** Lays a strip out as `[group][depth][registerRows]`. Each store's spare lanes are overwritten. */
function packed({ code, args, a, firstRow, registerRows }: Left): Tile {
  const { m, rowStride0: stride, depthStride0: step } = args;
  const strip = code.scratch(scratchAt.left, a.dtype);
  return (firstLevel, depth) => (stripTop, height) => {
    const start = a.plus(firstRow.add(stripTop).mul(stride).add(firstLevel.mul(step)));
    const remaining = m.sub(firstRow).sub(stripTop);
    const groupAt = (top: Expr) => top.mul(depth.add(1));
    const packWhole = () =>
      code.for(0, depth, 1, (level) => {
        const column = start.plus(level.mul(step));
        for (let line = 0; line < stripRows; line += cacheLine / bytesOf(a.dtype))
          column.prefetch(stripRows + line);
        for (let top = 0; top < stripRows; top += registerRows)
          strip.store(groupAt(code.index(top)).add(level.mul(registerRows)), column.load(top, 8));
      });
    const packAny = () =>
      code.for(0, depth, 1, (level) => {
        const column = start.plus(level.mul(step));
        code.for(0, height, registerRows, (top) => {
          const value = column.load(top.mul(stride), 8, { stride, count: remaining.sub(top) });
          strip.store(groupAt(top).add(level.mul(registerRows)), value);
        });
      });
    code.if(stride.eq(1).and(remaining.ge(stripRows + 8 - registerRows)), packWhole, packAny);
    return (top) => ({
      starts: allAxes(registerRows).map((row) => strip.plus(groupAt(top).add(row))),
      offsetOf: (level) => level.mul(registerRows),
    });
  };
}

/** Writes where `count` places of a walk lie, from its `first` on. */
function tabulate(
  { code, args }: Left,
  walk: string,
  table: Pointer,
  first: Expr,
  count: Expr,
): void {
  const [size, stride] = ["Size", "Stride"].map(
    (name) => (axis: number) => args[walk + name + axis],
  );
  const [inner, outer] = [code.mutable(first.rem(size(0))), code.mutable(first.div(size(0)))];
  const done = code.mutable(code.index(0));
  code.for(0, count, 1, () => {
    const run = size(0).sub(inner).min(count.sub(done));
    const start = outer
      .div(size(1))
      .mul(stride(2))
      .add(outer.rem(size(1)).mul(stride(1)));
    code.for(0, run, 1, (at) => table.store(done.add(at), start.add(inner.add(at).mul(stride(0)))));
    done.set(done.add(run));
    code.if(done.ge(count), () => code.break());
    inner.set(0);
    outer.set(outer.add(1));
  });
}

/** Nothing is copied: two small tables say where each row and each level lies. */
function inWindows(left: Left): Tile {
  const { code, a, firstRow, rows, registerRows } = left;
  const levels = code.scratch(scratchAt.left, "int64");
  const starts = levels.plus(deepestBlock);
  tabulate(left, "row", starts, firstRow, rows);
  return (level, depth) => {
    tabulate(left, "depth", levels, level, depth);
    return (stripTop) => (top, count) => ({
      starts: clamped(stripTop.add(top), count, registerRows).map((row) =>
        a.plus(starts.load(row), { pinned: true }),
      ),
      offsetOf: (at) => levels.load(at),
    });
  };
}

export const leftTiles: Record<Shape["left"], (left: Left) => Tile> = {
  rows: inRows,
  strided: packed,
  windows: inWindows,
};
