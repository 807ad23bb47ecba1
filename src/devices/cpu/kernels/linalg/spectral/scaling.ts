/** Eigenvalues and singular values are found on a matrix that is scaled to about 1. */

import { summary as entries } from "../../../../../ir/factorization.ts";
import { clear, setIdentity } from "../blas/copy.ts";
import type { Block } from "../steps/block.ts";
import { Kernel } from "../steps/kernel.ts";
import type { Results } from "../steps/method.ts";
import type { Schedule } from "../steps/schedule.ts";

const scaleDown = new Kernel(
  "scaleDown",
  { work: "matrix", summary: "vector" },
  ({ code, work: { memory }, summary }) => {
    summary.set(entries.unit, memory.rescale());
    code.if(memory.largestPart().lt(Infinity).not(), () => {
      summary.set(entries.failed, 1);
      memory.fill(0);
    });
  },
);

const scaleBack = new Kernel(
  "scaleBack",
  { values: "vector", summary: "vector", everything: "vector" },
  ({ code, values, summary, everything }) => {
    const unit = summary.get(entries.unit).re;
    values.update((value) => value.scale(unit));
    code.if(summary.get(entries.failed).re.eq(1), () => everything.fill(Number.NaN));
  },
);

/**
 * The steps that `decompose` adds find `work` scaled, and the identity in each basis. A matrix that
 * is not finite, or does not converge, gives NaN everywhere. `work` must have zeros between its rows.
 */
export function whileScaled(
  schedule: Schedule,
  work: Block,
  results: Results,
  decompose: () => void,
): void {
  const { values, summary, basis, cobasis } = results;
  for (const block of [values, summary]) clear(schedule, block);
  for (const block of [basis, cobasis]) setIdentity(schedule, block);
  schedule.inOrder(scaleDown, { work, summary }, { nanoseconds: work.count });
  decompose();
  schedule.inOrder(scaleBack, results, { nanoseconds: values.count });
}
