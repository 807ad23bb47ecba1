/** The ways in which the micro-kernel reaches a block of B. */

import type { Expr, LoopBuilder } from "../../../../compiler/loop/builder.ts";
import { panelColumns } from "../../../../core/encoding.ts";
import { allAxes } from "../../../../core/shape.ts";
import { vectorStarts } from "./packed.ts";
import { Panels } from "./panels.ts";
import { levelsInWord, packedLevels } from "./right.ts";
import type { Matrix, Shape } from "./shape.ts";

/** One block of depth, in one tile. */
export interface RightBlock {
  /** It starts at the block's first level, and at the matrix's first column. */
  readonly b: Matrix;
  readonly firstColumn: Expr;
  readonly columns: Expr;
  readonly depth: Expr;
  /** Of A's tile. */
  readonly rows: Expr;
  /** In elements, to the block that most likely comes next. */
  readonly ahead: Expr;
}

/** Gives the vectors at one level of the block. */
export type Levels = (level: Expr) => Expr[];

export interface Right {
  /** Fetches a share of the next block, for the micro-kernel's call at this place. */
  prefetch(row: Expr, left: Expr): void;
  /** `count` vectors, from `lane` on in the panel whose first column is `left`. */
  vectorsAt(left: Expr, lane: Expr, count: number): Levels;
}

/** More would stall the micro-kernel behind them. */
const mostPrefetchesAtOnce = 24;

/** Spreads `lines` fetches over the micro-kernel calls that come before their turn. */
function spread(
  code: LoopBuilder,
  { registerRows }: Shape,
  rows: Expr,
  lines: Expr,
  fetch: (line: Expr, left: Expr) => void,
): Right["prefetch"] {
  const groups = rows.add(registerRows - 1).div(registerRows);
  const share = lines.div(groups).add(1).min(mostPrefetchesAtOnce);
  return (row, left) => {
    const first = row.div(registerRows).mul(share);
    code.for(first, first.add(share).min(lines), 1, (line) => fetch(line, left));
  };
}

function dense(code: LoopBuilder, shape: Shape, block: RightBlock): Right {
  const { firstColumn, columns, depth, rows, ahead } = block;
  const b = { ...block.b, start: block.b.start.plus(firstColumn.mul(block.b.column)) };
  const panels = new Panels(code, shape);
  panels.pack(b, depth, columns);
  const { width, lineElements } = panels;
  const linesAcross = Math.ceil(width / lineElements);
  const [across, stride] = shape.transposed ? [width, b.column] : [linesAcross, b.row];
  return {
    prefetch: spread(code, shape, rows, depth.mul(linesAcross), (line, left) => {
      const [slow, fast] = [line.div(across), line.rem(across)];
      const [far, near] = shape.transposed ? [fast, slow] : [slow, fast];
      const panel = ahead.add(left.mul(b.column));
      b.start.prefetch(panel.add(far.mul(stride)).add(near.mul(lineElements)));
    }),
    vectorsAt: (left, lane, count) => panels.vectorsAt(left, lane, count, depth),
  };
}

/** float32 is read where it lies. Half floats are widened once for all of the tile's rows. */
function packed(code: LoopBuilder, shape: Shape, block: RightBlock): Right {
  const { b, firstColumn, columns, depth, rows, ahead } = block;
  const { lanes } = shape;
  const matrix = { start: b.start, columns: firstColumn.add(columns), columnLength: b.column };
  const startsAt = (column: Expr, vectors: number) =>
    vectorStarts(matrix, firstColumn.add(column), { lanes, vectors });
  const [across, inWord] = [Math.ceil((lanes * shape.vectors) / panelColumns), levelsInWord(shape)];
  const prefetch = spread(code, shape, rows, depth.div(inWord).mul(across), (line, left) => {
    const panel = firstColumn.add(left).and(-panelColumns).add(line.rem(across).mul(panelColumns));
    b.start.prefetch(
      ahead.add(panel.mul(b.column)).add(line.div(across).mul(inWord * panelColumns)),
    );
  });
  if (!shape.half) {
    const vectorsAt = (left: Expr, lane: Expr, count: number): Levels => {
      const starts = startsAt(left.add(lane), count);
      return (level) => starts.flatMap((start) => packedLevels(start, level, shape));
    };
    return { prefetch, vectorsAt };
  }
  const panels = new Panels(code, shape);
  code.for(0, columns, panels.width, (left) => {
    const [starts, to] = [startsAt(left, shape.vectors), panels.at(left, depth)];
    code.for(0, depth, inWord, (level) => {
      for (const vector of allAxes(shape.vectors))
        for (const [step, value] of packedLevels(starts[vector], level, shape).entries())
          to.store(
            level
              .add(step)
              .mul(panels.width)
              .add(vector * lanes),
            value,
          );
    });
  });
  return { prefetch, vectorsAt: (left, lane, count) => panels.vectorsAt(left, lane, count, depth) };
}

/** Makes the block ready. */
export const rightOf = (code: LoopBuilder, shape: Shape, block: RightBlock): Right =>
  (shape.inPanels ? packed : dense)(code, shape, block);
