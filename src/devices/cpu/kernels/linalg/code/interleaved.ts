/**
 * Small matrices of a batch in a thread's scratch, one in each lane, since their rows are too short
 * for vectors. Elements move in and out one by one, so that a kernel moves only those that it needs.
 */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import type { Common } from "../steps/kernel.ts";
import type { Element } from "./element.ts";
import type { Matrix } from "./matrix.ts";

export class Interleaved {
  private readonly elements: Matrix;

  constructor(
    private readonly job: Common,
    private readonly matrix: Matrix,
  ) {
    this.elements = matrix.inScratch(0, matrix.rows.mul(matrix.columns), job.lanes);
  }

  get(row: Expr, column: Expr): Element {
    return this.elements.get(this.matrix.columns.mul(row).add(column), 0, this.job.lanes);
  }

  set(row: Expr, column: Expr, value: Element): void {
    this.elements.set(this.matrix.columns.mul(row).add(column), 0, value);
  }

  load(row: Expr, column: Expr): void {
    const { matrix, job } = this;
    this.set(row, column, matrix.get(row, column, job.lanes, matrix.acrossBatch(job.items)));
  }

  store(row: Expr, column: Expr): void {
    const { matrix, job } = this;
    matrix.set(row, column, this.get(row, column), matrix.acrossBatch(job.items));
  }
}
