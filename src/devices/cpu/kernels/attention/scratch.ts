/** Lays out a thread's scratch, and moves matrices into it. */

import type { Expr, LoopBuilder, Pointer } from "../../../../compiler/loop/builder.ts";
import { fromBfloat16, fromFloat16 } from "../../../../compiler/maths/half.ts";
import type { HalfDType } from "../../../../core/dtype.ts";
import { allAxes } from "../../../../core/shape.ts";
import { transposed } from "../matmul/panels.ts";
import type { Matrix } from "../matmul/shape.ts";
import { deepestHead } from "./shape.ts";

/** A matrix whose rows are dense. */
export type Rows = Omit<Matrix, "column">;

interface Extent {
  readonly rows: Expr;
  readonly columns: Expr;
  readonly lanes: number;
  /** Set if the source holds the bits of half floats. */
  readonly half?: HalfDType;
}

export function widened(stored: Expr, half?: HalfDType): Expr {
  return half ? (half === "bfloat16" ? fromBfloat16 : fromFloat16)(stored) : stored;
}

/** Rows lie a cache line further apart than they need, so that a column is not all in one cache set. */
const rowPadding = 16;

/** The room that `staged` needs for each row. */
export const stagedRow = deepestHead + rowPadding;

/** float32 arrays of these lengths. */
export function scratchArrays<Name extends string>(
  code: LoopBuilder,
  lengths: Record<Name, number>,
): Record<Name, Pointer> {
  let bytes = 0;
  const entries = Object.entries<number>(lengths).map(([name, length]) => {
    const start = code.scratch(bytes, "float32");
    bytes += 4 * length;
    return [name, start];
  });
  return Object.fromEntries(entries);
}

/** In whole squares, which may overhang the extent of `from`. */
export function transpose(code: LoopBuilder, from: Rows, to: Rows, extent: Extent): void {
  const { rows, columns, lanes, half } = extent;
  code.for(0, rows, lanes, (row) =>
    code.for(0, columns, lanes, (column) => {
      const source = from.start.plus(row.mul(from.row).add(column));
      const target = to.start.plus(column.mul(to.row).add(row));
      const square = allAxes(lanes).map((at) =>
        widened(source.load(from.row.mul(at), lanes), half),
      );
      for (const [at, line] of transposed(square).entries()) target.store(to.row.mul(at), line);
    }),
  );
}

/** How far apart `staged` puts rows of so many columns. A whole vector follows the last that it fills. */
export const stagedStride = (columns: Expr): Expr =>
  columns.add(2 * rowPadding - 1).and(-rowPadding);

/** A float32 copy in `spare`. It reads only the extent, and fills each row's last vector with zeros. */
export function staged(code: LoopBuilder, from: Matrix, spare: Pointer, extent: Extent): Rows {
  const { rows, columns, lanes, half } = extent;
  const to = { start: spare, row: stagedStride(columns) };
  const [high, wide] = [from.row.eq(1).select(rows.and(-lanes), 0), columns.and(-lanes)];
  transpose(code, { start: from.start, row: from.column }, to, {
    rows: wide,
    columns: high,
    lanes,
    half,
  });
  code.for(0, rows, 1, (row) => {
    const [source, target] = [from.start.plus(row.mul(from.row)), to.start.plus(row.mul(to.row))];
    const plain = from.column.eq(1).select(wide, 0);
    code.for(0, plain, lanes, (column) =>
      target.store(column, widened(source.load(column, lanes), half)),
    );
    code.for(row.lt(high).select(wide, plain), columns, lanes, (column) => {
      const which = { stride: from.column, count: columns.sub(column) };
      target.store(column, widened(source.load(column.mul(from.column), lanes, which), half));
    });
  });
  return to;
}
