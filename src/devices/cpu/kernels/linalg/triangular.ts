/** Gaussian elimination and Cholesky's factorisation. */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { exp, log } from "../../../../compiler/maths/exponential.ts";
import { magnitude } from "../../../../compiler/maths/float-format.ts";
import { summary as entries } from "../../../../ir/factorization.ts";
import { real } from "./element.ts";
import { eachRow, type Job, once, type Stage } from "./stage.ts";
import { float } from "./vector.ts";

/** Stands for a zero pivot, so that determinant times inverse is still the adjugate. */
const tinyPivot = 2 ** -400;

/** A running product whose logarithm passes this may have overflowed or lost digits. */
const safeLogarithm = 700;

/** Rows are cleared of this many pivots at a time, while they are in the nearest cache. */
const panelWidth = 16;

export const eliminate: Stage[] = [
  { rounds: ({ rows }) => rows.add(panelWidth - 1).div(panelWidth), run: clearPanel },
  { rounds: ({ rows, columns }) => rows.lt(columns).select(rows, 0), run: substituteBack },
  once(multiplyPivots),
];

function clearPanel(job: Job, panel: Expr): void {
  const { code, rows, columns, work } = job;
  const row = (index: Expr) => work.row(index, columns);
  const first = panel.mul(panelWidth);
  const end = first.add(panelWidth).min(rows);
  code.for(first, end, 1, (k) => {
    choosePivot(job, k);
    const next = k.add(1);
    const pivot = row(k).get(k);
    code.for(next, rows, 1, (i) => {
      const factor = row(i).get(k).div(pivot);
      row(i).set(k, factor);
      row(i).span(next, end.sub(next)).addMultiple(factor.neg(), row(k).from(next));
    });
  });
  code.for(first.add(1), rows, 1, (i) => {
    code.for(first, end.min(i), 1, (k) => {
      row(i).from(end).addMultiple(row(i).get(k).neg(), row(k).from(end));
    });
  });
}

function substituteBack({ code, rows, columns, work }: Job, round: Expr): void {
  const i = rows.sub(1).sub(round);
  const row = work.row(i, columns);
  const [unknowns, pivot] = [row.from(rows), row.get(i)];
  code.for(i.add(1), rows, 1, (j) => {
    unknowns.addMultiple(row.get(j).neg(), work.row(j, columns).from(rows));
  });
  unknowns.update((element) => element.div(pivot));
}

function choosePivot({ code, rows, columns, work, summary }: Job, k: Expr): void {
  const [best, bestSize] = [code.mutable(k), code.mutable(float(code, 0))];
  code.for(k, rows, 1, (i) => {
    const size = work.row(i, columns).get(k).largestPart();
    code.if(size.gt(bestSize).or(size.ne(size)), () => {
      best.set(i);
      bestSize.set(size);
    });
  });
  // Negating one of the two rows keeps the determinant, as well as the solution.
  code.if(best.ne(k), () =>
    work.row(k, columns).mix(work.row(best, columns), (x, y) => [y, x.neg()]),
  );
  code.if(bestSize.eq(0), () => {
    summary.set(entries.failed, 1);
    work.row(k, columns).set(k, tinyPivot);
  });
}

function multiplyPivots({ code, rows, columns, work, summary }: Job): void {
  const [logarithm, extreme] = [0, 0].map((zero) => code.mutable(float(code, zero)));
  summary.set(entries.sign, 1);
  summary.set(entries.determinant, 1);
  code.for(0, rows, 1, (k) => {
    const pivot = work.row(k, columns).get(k);
    const size = pivot.magnitude();
    const sign = work.isComplex
      ? pivot.over(size)
      : real(pivot.re.lt(0).select(-1, size.gt(0).select(1, size)));
    summary.set(entries.sign, summary.get(entries.sign).mul(sign));
    summary.set(entries.determinant, summary.get(entries.determinant).mul(pivot));
    logarithm.set(logarithm.add(log(size)));
    extreme.set(extreme.max(magnitude(logarithm)));
  });
  summary.set(entries.logMagnitude, logarithm);
  code.if(extreme.gt(safeLogarithm), () =>
    summary.set(entries.determinant, summary.get(entries.sign).scale(exp(logarithm))),
  );
}

export const cholesky: Stage[] = [
  eachRow(({ code, rows, work, summary }, i) => {
    const row = work.row(i, rows);
    code.for(0, i, 1, (j) => {
      const earlier = work.row(j, rows);
      row.set(j, row.get(j).sub(earlier.first(j).dot(row)).over(earlier.get(j).re));
    });
    const square = row.get(i).re.sub(row.first(i).dot(row).re);
    code.if(square.le(0), () => summary.set(entries.failed, 1));
    row.from(i).fill(0);
    row.set(i, square.sqrt());
  }),
];
