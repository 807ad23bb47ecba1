/** Lays a block of B out as `[panel][depth][width]`, with zeros past its last column. */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { bytesOf } from "../../../../core/dtype.ts";
import { allAxes } from "../../../../core/shape.ts";
import { cacheLine } from "../step.ts";
import { storedDType, widened } from "./right.ts";
import { type Matrix, type Shape, scratchAt } from "./shape.ts";

const rowsAhead = 8;

/** Swaps the odd blocks of `a` with the even ones of `b`, where a block is `size` lanes. */
export function swappedBlocks(a: Expr, b: Expr, size: number): Expr[] {
  const picks = allAxes(a.lanes).map((lane) => (lane & size ? a.lanes + lane - size : lane));
  return [picks, picks.map((lane) => lane + size)].map((each) => a.shuffle(each, b));
}

/** Swaps blocks across the diagonal, from the largest down to single lanes. */
export function transposed(vectors: readonly Expr[]): Expr[] {
  const rows = [...vectors];
  for (let size = rows.length / 2; size >= 1; size /= 2) {
    for (const row of allAxes(rows.length).filter((each) => !(each & size)))
      [rows[row], rows[row + size]] = swappedBlocks(rows[row], rows[row + size], size);
  }
  return rows;
}

export class Panels {
  private readonly start: Pointer;
  readonly width: number;
  readonly lineElements: number;

  constructor(
    private readonly code: LoopBuilder,
    private readonly shape: Shape,
  ) {
    this.start = code.scratch(scratchAt.panels, shape.dtype);
    this.width = shape.lanes * shape.vectors;
    this.lineElements = cacheLine / bytesOf(storedDType(shape));
  }

  /** The panel whose first column is `left`. */
  at(left: Expr, depth: Expr): Pointer {
    return this.start.plus(left.mul(depth));
  }

  pack(b: Matrix, depth: Expr, columns: Expr): void {
    const { code, width, shape } = this;
    const fits = shape.transposed ? depth.ge(shape.lanes) : b.column.eq(1);
    const whole = fits.select(columns.sub(columns.rem(width)), 0);
    if (shape.transposed) this.packColumns(b, depth, whole);
    else this.packRows(b, depth, whole);
    code.for(whole, columns, width, (left) => {
      code.for(0, width, shape.lanes, (lane) => {
        const [from, to] = [left.add(lane), this.at(left, depth).plus(lane)];
        const which = { stride: b.column, count: columns.sub(from) };
        code.for(0, depth, 1, (level) => {
          const at = level.mul(b.row).add(from.mul(b.column));
          to.store(level.mul(width), widened(b.start.load(at, shape.lanes, which), shape));
        });
      });
    });
  }

  vectorsAt(left: Expr, lane: Expr, count: number, depth: Expr): (level: Expr) => Expr[] {
    const [panel, { lanes }] = [this.at(left, depth).plus(lane), this.shape];
    return (level) =>
      allAxes(count).map((vector) => panel.load(level.mul(this.width).add(vector * lanes), lanes));
  }

  private packRows(b: Matrix, depth: Expr, columns: Expr): void {
    const { code, width } = this;
    const { lanes } = this.shape;
    code.for(0, depth, 1, (level) => {
      const row = b.start.plus(level.mul(b.row));
      code.for(0, columns, width, (left) => {
        for (let line = 0; line < width; line += this.lineElements)
          row.prefetch(b.row.mul(rowsAhead).add(left).add(line));
        const to = this.at(left, depth).plus(level.mul(width));
        for (let lane = 0; lane < width; lane += lanes)
          to.store(lane, widened(row.load(left.add(lane), lanes), this.shape));
      });
    });
  }

  /** Square by square. The last one overlaps the one before, rather than be partial. */
  private packColumns(b: Matrix, depth: Expr, columns: Expr): void {
    const { code, width } = this;
    const { lanes } = this.shape;
    code.for(0, columns, lanes, (column) => {
      const lane = column.rem(width);
      const [from, to] = [b.start.plus(column.mul(b.column)), this.at(column.sub(lane), depth)];
      code.for(0, depth, lanes, (next) => {
        const level = next.min(depth.sub(lanes));
        const square = allAxes(lanes).map((at) =>
          widened(from.load(b.column.mul(at).add(level), lanes), this.shape),
        );
        for (const [at, row] of transposed(square).entries())
          to.store(level.add(at).mul(width).add(lane), row);
      });
    });
  }
}
