/**
 * Serves an operand that is dense down the rows of a tile, and not along them. Squares of it are
 * transposed in registers into scratch, where the kernel then reads whole vectors.
 *
 *     for (column = 0; column < columns; column += lanes)
 *       for (row = 0; row < rows; row += lanes)
 *         scratch[row...][column...] = transposed(operand[column...][row...]);
 */

import type { Expr, ExprLike, LoopBuilder, Pointer } from "../../../compiler/loop/builder.ts";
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

/** Up to so many interleaved rows are quicker to pick apart than to transpose. */
const mostChannels = 4;

/** What the code of a transposition depends on. */
export type Transposition =
  /** The rows are interleaved, with no gaps, as the channels of an image are. */
  | { readonly channels: number }
  /** Only so many rows of a square can matter. The C compiler drops the shuffles for the others. */
  | { readonly squareRows: number };

export function transpositionOf(
  rows: number,
  columnStrides: readonly number[],
  lanes: number,
): Transposition {
  if (rows <= mostChannels && columnStrides.every((stride) => stride === rows))
    return { channels: rows };
  return { squareRows: Math.min(lanes, 2 ** Math.ceil(Math.log2(rows))) };
}

interface Tile {
  readonly corner: Pointer;
  readonly rows: Expr;
  readonly columns: Expr;
  readonly columnStride: Expr;
  readonly lanes: number;
}

type Put = (row: ExprLike, column: Expr, vectors: readonly Expr[]) => void;

function bySquares(code: LoopBuilder, tile: Tile, squareRows: number, put: Put): void {
  const { corner, rows, columns, columnStride, lanes } = tile;
  const lastColumn = columns.sub(1).mul(columnStride);
  code.for(0, columns, lanes, (column) => {
    const starts = allAxes(lanes).map((lane) => column.add(lane).mul(columnStride).min(lastColumn));
    // A short column is read with what follows it, while that lies in the tile: masks are slower.
    const readable = lastColumn.sub(starts[lanes - 1]).add(rows);
    code.for(0, rows, lanes, (row) => {
      const [from, count] = [corner.plus(row), readable.sub(row)];
      const nextSquare = from.plus(columnStride.mul(lanes));
      if (squareRows === lanes) for (const start of starts) nextSquare.prefetch(start);
      const square = transposed(starts.map((start) => from.load(start, lanes, { count })));
      put(row, column, square.slice(0, squareRows));
    });
  });
}

/** Every `vectors.length`th lane of all the vectors, from `first` on. */
function everyNth(vectors: readonly Expr[], first: number): Expr {
  const [{ lanes }] = vectors;
  const places = allAxes(lanes).map((lane) => lane * vectors.length + first);
  return vectors.reduce((found, next, index) => {
    const picks = places.map((place, lane) => {
      if (Math.floor(place / lanes) === index) return lanes + (place % lanes);
      return index === 1 ? place % lanes : lane;
    });
    return found.shuffle(picks, next);
  });
}

function byChannels(code: LoopBuilder, tile: Tile, channels: number, put: Put): void {
  const { corner, columns, lanes } = tile;
  code.for(0, columns, lanes, (column) => {
    const [from, left] = [corner.plus(column.mul(channels)), columns.sub(column).mul(channels)];
    const vectors = allAxes(channels).map((at) => {
      from.prefetch(at * lanes + channels * mostColumns);
      return from.load(at * lanes, lanes, { count: left.sub(at * lanes) });
    });
    const rows = allAxes(channels).map((channel) => everyNth(vectors, channel));
    put(0, column, rows);
  });
}

/** Gives the stride of the copy's rows. */
export function transposeTile(
  code: LoopBuilder,
  tile: Tile,
  way: Transposition,
  copy: Pointer,
): Expr {
  const { columns, lanes } = tile;
  // An odd number of vectors, so that a column of the copy spreads over the cache's sets.
  const rowStride = columns
    .add(lanes - 1)
    .and(-lanes)
    .or(lanes);
  const put: Put = (row, column, vectors) => {
    const first = copy.plus(rowStride.mul(row).add(column));
    for (const [at, vector] of vectors.entries()) first.store(rowStride.mul(at), vector);
  };
  if ("channels" in way) byChannels(code, tile, way.channels, put);
  else bySquares(code, tile, way.squareRows, put);
  return rowStride;
}
