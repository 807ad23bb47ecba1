/** Small matrices of a batch in a thread's scratch, one in each lane. Their rows are too short for vectors. */

import type { Expr, ExprLike } from "../../../../../compiler/loop/builder.ts";
import type { Common } from "../steps/kernel.ts";
import type { Element } from "./element.ts";
import type { Matrix } from "./matrix.ts";

export interface Interleaved {
  get(row: ExprLike, column: ExprLike): Element;
  set(row: ExprLike, column: ExprLike, value: Element): void;
}

/** Runs `change` on a copy of the matrices, and copies them back. `widthOf` a row is what it uses. */
export function whileInterleaved(
  { code, lanes, items }: Common,
  matrix: Matrix,
  widthOf: (row: Expr) => Expr,
  change: (matrices: Interleaved) => void,
): void {
  const { rows, columns } = matrix;
  const elements = matrix.inScratch(0, rows.mul(columns), lanes);
  const copies: Interleaved = {
    get: (row, column) => elements.get(columns.mul(row).add(column), 0, lanes),
    set: (row, column, value) => elements.set(columns.mul(row).add(column), 0, value),
  };
  const across = matrix.acrossBatch(items);
  const forEachElement = (body: (row: Expr, column: Expr) => void) =>
    code.for(0, rows, 1, (row) => code.for(0, widthOf(row), 1, (column) => body(row, column)));
  forEachElement((i, j) => copies.set(i, j, matrix.get(i, j, lanes, across)));
  change(copies);
  forEachElement((i, j) => matrix.set(i, j, copies.get(i, j), across));
}
