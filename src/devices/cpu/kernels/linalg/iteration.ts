/** What the eigenvalue and singular value routines share: scaling, deflation and sorting. */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { epsilon, real } from "./element.ts";
import { float, forDown, type Job, type Vector } from "./vector.ts";

/** Two or three sweeps for each value are usual. */
const mostSweeps = 300;

/** After this many, accuracy relative to the whole matrix is enough. */
const patientSweeps = 30;

/** A matrix that has been reduced until one line of entries couples its diagonal. */
export interface Chain {
  diagonal(at: Expr): Expr;
  /** The entry that couples `at` with `at + 1`, as a vector of one. */
  coupling(at: Expr): Vector;
  /** Shrinks the last coupling of the block from `low` to `high`, both included. */
  sweep(low: Expr, high: Expr, attempt: Expr): void;
}

/** Runs `body` on `work` scaled to about 1. A matrix that is not finite gives NaN everywhere. */
export function whileScaled(job: Job, body: () => void): void {
  const { code, work, values, rows } = job;
  const unit = work.rescale();
  code.if(
    work.largestPart().lt(Infinity),
    () => {
      body();
      values.first(rows).update((value) => value.scale(unit));
    },
    () => job.everything.fill(Number.NaN),
  );
}

/** Sweeps until every coupling is zero. If that takes too long, the result is NaN everywhere. */
export function deflate({ code, rows, everything }: Job, chain: Chain): void {
  const failed = code.mutable(code.index(0));
  forDown(code, 1, rows, (high) => {
    code.for(0, mostSweeps + 1, 1, (attempt) => {
      const floor = attempt.lt(patientSweeps).select(float(code, epsilon ** 2), epsilon);
      const low = code.mutable(high);
      forDown(code, 0, high, (at) => {
        const neighbours = chain.diagonal(at).add(chain.diagonal(at.add(1)));
        const size = chain.coupling(at).get(0).largestPart();
        code.if(size.le(neighbours.mul(epsilon / 2).max(floor)), () => {
          chain.coupling(at).set(0, 0);
          code.break();
        });
        low.set(at);
      });
      code.if(low.eq(high), () => code.break());
      code.if(attempt.eq(mostSweeps), () => failed.set(1));
      chain.sweep(low, high, attempt);
    });
    code.if(failed.eq(1), () => code.break());
  });
  code.if(failed.eq(1), () => everything.fill(Number.NaN));
}

/** Sorts the real `values` by selection, and with them the rows that `followers` give. */
export function sortValues(
  { code, rows, vectors, values }: Job,
  order: "ascending" | "descending",
  followers: readonly ((index: Expr) => Vector)[],
): void {
  code.for(0, rows, 1, (i) => {
    const best = code.mutable(i);
    code.for(i.add(1), rows, 1, (j) => {
      const [value, rival] = [values.get(j).re, values.get(best).re];
      best.set((order === "ascending" ? value.lt(rival) : value.gt(rival)).select(j, best));
    });
    const displaced = real(values.get(i).re);
    values.set(i, values.get(best));
    values.set(best, displaced);
    code.if(vectors.gt(0), () => {
      for (const row of followers) row(i).mix(row(best), (x, y) => [y, x]);
    });
  });
}
