/**
 * Serves an operand that is dense down the rows of a tile, and not along them. Squares of it are
 * transposed in registers into scratch, where the kernel then reads whole vectors.
 *
 *     for (column = 0; column < columns; column += lanes)
 *       for (row = 0; row < rows; row += lanes)
 *         scratch[row...][column...] = transposed(operand[column...][row...]);
 */

import type { Expr, LoopBuilder, Pointer } from "../../../compiler/loop/builder.ts";
import { allAxes } from "../../../core/shape.ts";
import { transposed } from "./matmul/panels.ts";

/** Runs of several cache lines each way, which still fit a core's second cache. */
const [mostRows, mostColumns, mostElements] = [128, 1024, 1 << 15];

/** The scratch of each operand. Rows and columns are rounded up to whole squares. */
export const transposedBytes = 2 * 8 * mostElements;
export const mostTransposedLoads = 6;

export function transposedTileShape(
  rows: number,
  columns: number,
): [rows: number, columns: number] {
  const tileRows = Math.min(rows, mostRows);
  const widest = Math.min(mostColumns, 2 ** Math.floor(Math.log2(mostElements / tileRows)));
  return [tileRows, Math.min(columns, widest)];
}

export interface Tile {
  readonly rows: Expr;
  readonly columns: Expr;
  readonly lanes: number;
  /** How many rows of a square can matter. The C compiler drops the shuffles for the others. */
  readonly squareRows: number;
}

/** Gives the stride of the copy's rows. */
export function transposeTile(
  code: LoopBuilder,
  { rows, columns, lanes, squareRows }: Tile,
  { corner, columnStride }: { corner: Pointer; columnStride: Expr },
  copy: Pointer,
): Expr {
  // An odd number of vectors, so that a column of the copy spreads over the cache's sets.
  const rowStride = columns
    .add(lanes - 1)
    .and(-lanes)
    .or(lanes);
  const lastColumn = columns.sub(1).mul(columnStride);
  code.for(0, columns, lanes, (column) => {
    const starts = allAxes(lanes).map((lane) => column.add(lane).mul(columnStride).min(lastColumn));
    // A short column is read with what follows it, while that lies in the tile: masks are slower.
    const readable = lastColumn.sub(starts[lanes - 1]).add(rows);
    code.for(0, rows, lanes, (row) => {
      const [from, to] = [corner.plus(row), copy.plus(row.mul(rowStride).add(column))];
      const count = readable.sub(row);
      const nextSquare = from.plus(columnStride.mul(lanes));
      if (squareRows === lanes) for (const start of starts) nextSquare.prefetch(start);
      const square = transposed(starts.map((start) => from.load(start, lanes, { count })));
      for (const at of allAxes(squareRows)) to.store(rowStride.mul(at), square[at]);
    });
  });
  return rowStride;
}
