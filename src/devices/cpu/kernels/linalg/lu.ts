/**
 * Gaussian elimination with partial pivoting, by recursion on the columns. Two habits run through it:
 *
 * - Of two rows that are swapped, one is negated. That keeps the determinant, as well as the solution.
 * - A panel rounds each product before it subtracts it. That leaves the exact zero that shows
 *   `[[1, 2], [3, 6]]` to be singular, where a fused operation would leave the error of a third.
 */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { summary as entries } from "../../../../ir/factorization.ts";
import { clear, copy } from "./blas/copy.ts";
import { subtractProduct } from "./blas/product.ts";
import { firstHalfOf, leafSize, substitute } from "./blas/substitution.ts";
import { Accumulator, real } from "./code/element.ts";
import { Interleaved } from "./code/interleaved.ts";
import { float, forDown, type Vector } from "./code/vector.ts";
import type { Block } from "./steps/block.ts";
import { type Job, Kernel } from "./steps/kernel.ts";
import type { Method } from "./steps/method.ts";
import type { Schedule } from "./steps/schedule.ts";

/** Stands for a zero pivot, so that determinant times inverse is still the adjugate. */
const tinyPivot = 2 ** -400;

/** Systems up to this size go one to a lane. */
const [mostSmallRows, mostSmallColumns] = [16, 48];

export const solve: Method = (schedule, [matrix, rightSides], { work, summary }) => {
  copy(schedule, work.columnRange(0, work.rows), matrix);
  if (rightSides) copy(schedule, work.columnRange(work.rows), rightSides);
  solveInPlace(schedule, work, summary);
};

/** `work` is `[A | B]`. */
export function solveInPlace(schedule: Schedule, work: Block, summary: Block): void {
  const size = work.rows;
  if (size <= mostSmallRows && work.columns <= mostSmallColumns) {
    const nanoseconds = work.count * (size + 10);
    schedule.acrossLanes(solveSmall, { work, summary }, { nanoseconds });
    return;
  }
  const [a, b] = [work.columnRange(0, size), work.columnRange(size)];
  factor(schedule, work, summary);
  substitute(schedule, { entries: a, side: "lower", scaling: "none" }, b);
  substitute(schedule, { entries: a, side: "upper", scaling: "divide" }, b);
}

/** Leaves L and U in the first square of `work`. Its other columns only follow the swaps. */
export function factor(schedule: Schedule, work: Block, summary: Block): void {
  const spare = schedule.temporary(Math.min(work.rows, leafSize), work.rows);
  factorColumns(schedule, { work, summary: clear(schedule, summary), spare }, 0, work.rows);
}

function factorColumns(
  schedule: Schedule,
  blocks: Record<"work" | "summary" | "spare", Block>,
  first: number,
  end: number,
): void {
  const { work, summary, spare } = blocks;
  if (end - first <= leafSize) {
    const rows = work.rowRange(first);
    const columns = spare.rowRange(0, end - first).columnRange(0, rows.rows);
    const nanoseconds = columns.rows * (2 * columns.count + work.columns) * 0.2;
    schedule.inOrder(factorPanel, { rows, first, columns, summary }, { nanoseconds });
    return;
  }
  const middle = first + firstHalfOf(end - first);
  factorColumns(schedule, blocks, first, middle);
  const [left, right] = [work.columnRange(first, middle), work.columnRange(middle, end)];
  const [pivots, upper] = [left, right].map((side) => side.rowRange(first, middle));
  substitute(schedule, { entries: pivots, side: "lower", scaling: "none" }, upper);
  subtractProduct(schedule, right.rowRange(middle), left.rowRange(middle), upper);
  factorColumns(schedule, blocks, middle, end);
}

/** Factors the columns of `rows` from `first` on, in a transposed copy. It swaps whole rows. */
const factorPanel = new Kernel(
  "luPanel",
  { rows: "matrix", first: "integer", columns: "matrix", summary: "vector" },
  ({ code, rows, first, columns, summary }) => {
    const panel = rows.part(0, first, rows.rows, columns.rows);
    columns.copy(panel.transposed);
    code.for(0, columns.rows, 1, (k) => {
      const [column, next] = [columns.row(k), k.add(1)];
      const best = k.add(placeOfLargest(column.from(k)));
      code.if(best.ne(k), () => {
        rows.row(k).mix(rows.row(best), (x, y) => [y, x.neg()]);
        code.for(0, columns.rows, 1, (j) => {
          const displaced = columns.row(j).get(k);
          columns.row(j).set(k, columns.row(j).get(best));
          columns.row(j).set(best, displaced.neg());
        });
      });
      code.if(column.get(k).largestPart().eq(0), () => {
        summary.set(entries.failed, 1);
        column.set(k, tinyPivot);
      });
      const [pivot, factors] = [column.get(k), column.from(next)];
      factors.update((element) => element.div(pivot));
      code.for(next, columns.rows, 1, (j) => {
        columns.row(j).from(next).addMultiple(columns.row(j).get(k).neg(), factors);
      });
    });
    panel.copy(columns.transposed);
  },
);

/** A NaN counts as the largest. */
function placeOfLargest(x: Vector): Expr {
  const { code } = x;
  const [largest, place] = [x.largestPart(), code.mutable(code.index(0))];
  code.for(0, x.length, 1, (at) => {
    const size = x.get(at).largestPart();
    place.set(at);
    code.if(size.eq(largest).or(size.ne(size)), () => code.break());
  });
  return place;
}

const smallParameters = { work: "matrix", summary: "matrix" } as const;

/** It leaves the pivots and the solutions. */
const solveSmall = new Kernel("solveSmall", smallParameters, (job) => {
  const { code, lanes, items, work, summary } = job;
  const { rows, columns } = work;
  const failed = code.mutable(float(code, 0, lanes));
  const a = new Interleaved(job, work);
  code.for(0, rows, 1, (i) => code.for(0, columns, 1, (j) => a.load(i, j)));
  code.for(0, rows, 1, (k) => {
    pivotInLanes(job, a, k);
    const isZero = a.get(k, k).largestPart().eq(0);
    const pivot = a.get(k, k).unless(isZero, tinyPivot);
    failed.set(isZero.select(1, failed));
    a.set(k, k, pivot);
    a.store(k, k);
    code.for(k.add(1), rows, 1, (i) => {
      const multiple = a.get(i, k).div(pivot);
      code.for(k.add(1), columns, 1, (j) =>
        a.set(i, j, a.get(i, j).sub(a.get(k, j).mul(multiple))),
      );
    });
  });
  forDown(code, 0, rows, (i) =>
    code.for(rows, columns, 1, (j) => {
      const rest = new Accumulator(a.get(i, j));
      code.for(i.add(1), rows, 1, (k) => rest.set(rest.sub(a.get(k, j).mul(a.get(i, k)))));
      a.set(i, j, rest.div(a.get(i, i)));
      a.store(i, j);
    }),
  );
  summary.set(0, entries.failed, real(failed), summary.acrossBatch(items));
});

/** Each lane has a pivot of its own, so rows are swapped by selection. */
function pivotInLanes({ code, lanes, work }: Job<typeof smallParameters>, a: Interleaved, k: Expr) {
  const best = code.mutable(k.widen(lanes));
  const bestSize = code.mutable(float(code, 0, lanes));
  code.for(k, work.rows, 1, (i) => {
    const size = a.get(i, k).largestPart();
    const wins = size.gt(bestSize).or(size.ne(size));
    best.set(wins.select(i, best));
    bestSize.set(wins.select(size, bestSize));
  });
  code.for(k.add(1), work.rows, 1, (i) => {
    const isChosen = best.eq(i);
    code.for(k, work.columns, 1, (j) => {
      const [upper, lower] = [a.get(k, j), a.get(i, j)];
      a.set(k, j, upper.unless(isChosen, lower));
      a.set(i, j, lower.unless(isChosen, upper.neg()));
    });
  });
}
