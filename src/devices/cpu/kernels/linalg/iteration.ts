/** What the eigenvalue and singular value routines share: scaling, deflation and sorting. */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { summary as entries } from "../../../../ir/factorization.ts";
import { epsilon } from "./element.ts";
import { eachRow, type Job, once, type Stage } from "./stage.ts";
import { float, forDown, type Vector } from "./vector.ts";

/** Two or three sweeps for each value are usual. */
const mostSweeps = 300;

/** After this many, accuracy relative to the whole matrix is enough. */
const patientSweeps = 30;

/** A matrix that has been reduced until one line of entries couples its diagonal. */
interface Chain {
  /** The size of an entry of the diagonal. */
  diagonal(job: Job, at: Expr): Expr;
  /** The entry that couples `at` with `at + 1`, as a vector of one. */
  coupling(job: Job, at: Expr): Vector;
  /** Shrinks the last coupling of the block from `low` to `high`, both included. */
  sweep(job: Job, low: Expr, high: Expr, attempt: Expr): void;
}

/** The chain of a real tridiagonal or bidiagonal matrix. */
export const realChain: Omit<Chain, "sweep"> = {
  diagonal: ({ values }, at) => values.re.get(at).magnitude(),
  coupling: ({ offDiagonal }, at) => offDiagonal.re.span(at, 1),
};

/**
 * Runs `stages` on `work` scaled to about 1, with the identity in `basis`. A matrix that is not
 * finite, or does not converge, gives NaN everywhere.
 */
export function whileScaled(...stages: Stage[]): Stage[] {
  const prepare = once(({ code, columns, vectors, work, basis, summary }) => {
    summary.set(entries.unit, work.rescale());
    code.if(work.largestPart().lt(Infinity).not(), () => {
      summary.set(entries.failed, 1);
      work.fill(0);
    });
    code.for(0, vectors, 1, (i) => basis.row(i, columns).set(i, 1));
  });
  const finish = once(({ code, rows, values, summary, everything }) => {
    const unit = summary.get(entries.unit).re;
    values.first(rows).update((value) => value.scale(unit));
    code.if(summary.get(entries.failed).re.eq(1), () => everything.fill(Number.NaN));
  });
  return [prepare, ...stages, finish];
}

/** Sweeps until every coupling is zero, starting from the last. */
export function deflate(chain: Chain): Stage {
  return eachRow((job, round) => {
    const { code, rows, summary } = job;
    const high = rows.sub(1).sub(round);
    code.for(0, mostSweeps + 1, 1, (attempt) => {
      const floor = attempt.lt(patientSweeps).select(float(code, epsilon ** 2), epsilon);
      const low = code.mutable(high);
      forDown(code, 0, high, (at) => {
        const neighbours = chain.diagonal(job, at).add(chain.diagonal(job, at.add(1)));
        const coupling = chain.coupling(job, at);
        code.if(
          coupling
            .get(0)
            .largestPart()
            .le(neighbours.mul(epsilon / 2).max(floor)),
          () => {
            coupling.set(0, 0);
            code.break();
          },
        );
        low.set(at);
      });
      code.if(low.eq(high).or(summary.get(entries.failed).re.eq(1)), () => code.break());
      code.if(attempt.eq(mostSweeps), () => summary.set(entries.failed, 1));
      chain.sweep(job, low, high, attempt);
    });
  });
}

/** Sorts the real `values` by selection, and with them the rows that `followers` give. */
export function sortValues(
  order: "ascending" | "descending",
  ...followers: ((job: Job, index: Expr) => Vector)[]
): Stage {
  return eachRow((job, i) => {
    const { code, rows, vectors, values } = job;
    const best = code.mutable(i);
    code.for(i.add(1), rows, 1, (j) => {
      const [value, rival] = [values.get(j).re, values.get(best).re];
      best.set((order === "ascending" ? value.lt(rival) : value.gt(rival)).select(j, best));
    });
    const displaced = values.get(i);
    values.set(i, values.get(best));
    values.set(best, displaced);
    code.if(vectors.gt(0), () => {
      for (const row of followers) row(job, i).mix(row(job, best), (x, y) => [y, x]);
    });
  });
}
