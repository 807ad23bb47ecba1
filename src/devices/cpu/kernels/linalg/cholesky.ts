/** Cholesky's factorisation, by recursion on the diagonal blocks. */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { summary as entries } from "../../../../ir/factorization.ts";
import { clear, copy } from "./blas/copy.ts";
import { subtractProduct } from "./blas/product.ts";
import { firstHalfOf, leafSize, substitute } from "./blas/substitution.ts";
import { Accumulator, real } from "./code/element.ts";
import { Interleaved } from "./code/interleaved.ts";
import type { Block } from "./steps/block.ts";
import { Kernel } from "./steps/kernel.ts";
import type { Method } from "./steps/method.ts";
import type { Schedule } from "./steps/schedule.ts";

export const cholesky: Method = (schedule, [matrix], { work, summary }) => {
  clear(schedule, summary);
  copy(schedule, work, matrix);
  factor(schedule, work, summary);
};

function factor(schedule: Schedule, a: Block, summary: Block): void {
  if (a.rows <= leafSize) {
    schedule.acrossLanes(factorSmall, { a, summary }, { nanoseconds: a.count * (5 + a.rows / 5) });
    return;
  }
  const half = firstHalfOf(a.rows);
  const [corner, below, rest] = [
    a.square(0, half),
    a.rowRange(half).columnRange(0, half),
    a.square(half),
  ];
  factor(schedule, corner, summary);
  substitute(schedule, { entries: corner, side: "lower", scaling: "divide" }, below.adjoint);
  subtractProduct(schedule, rest, below, below.adjoint, { isLower: true });
  factor(schedule, rest, summary);
}

const factorSmall = new Kernel("choleskySmall", { a: "matrix", summary: "matrix" }, (job) => {
  const { code, lanes, items, a, summary } = job;
  const across = summary.acrossBatch(items);
  const failed = code.mutable(summary.get(0, entries.failed, lanes, across).re);
  const l = new Interleaved(job, a);
  const inTriangle = (body: (i: Expr, j: Expr) => void) =>
    code.for(0, a.rows, 1, (i) => code.for(0, i.add(1), 1, (j) => body(i, j)));
  inTriangle((i, j) => l.load(i, j));
  code.for(0, a.rows, 1, (j) => {
    code.for(j, a.rows, 1, (i) => {
      const known = new Accumulator(a.zero(lanes));
      code.for(0, j, 1, (k) => known.set(known.add(l.get(i, k).mul(l.get(j, k).conj()))));
      l.set(i, j, l.get(i, j).sub(known));
    });
    const square = l.get(j, j).re;
    const root = square.sqrt();
    failed.set(square.le(0).select(1, failed));
    l.set(j, j, real(root));
    code.for(j.add(1), a.rows, 1, (i) => l.set(i, j, l.get(i, j).over(root)));
  });
  inTriangle((i, j) => l.store(i, j));
  summary.set(0, entries.failed, real(failed), across);
});
