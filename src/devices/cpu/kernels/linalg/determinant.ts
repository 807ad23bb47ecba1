/** The determinant, from the pivots of an elimination. */

import { exp, log } from "../../../../compiler/maths/exponential.ts";
import { magnitude } from "../../../../compiler/maths/float-format.ts";
import { summary as entries } from "../../../../ir/factorization.ts";
import { real } from "./code/element.ts";
import { float } from "./code/vector.ts";
import { solve } from "./lu.ts";
import { type Job, Kernel } from "./steps/kernel.ts";
import type { Method } from "./steps/method.ts";

/** A running product whose logarithm passes this may have overflowed or lost digits. */
const safeLogarithm = 700;

const parameters = { work: "matrix", summary: "vector" } as const;

function multiplyPivots({ code, work, summary }: Job<typeof parameters>): void {
  const [logarithm, extreme] = [0, 0].map((zero) => code.mutable(float(code, zero)));
  summary.set(entries.sign, 1);
  summary.set(entries.determinant, 1);
  code.for(0, work.rows, 1, (k) => {
    const pivot = work.row(k).get(k);
    const size = pivot.magnitude();
    const sign = pivot.im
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

const pivotProduct = new Kernel("determinant", parameters, multiplyPivots);

export const determinant: Method = (schedule, inputs, results) => {
  solve(schedule, inputs, results);
  schedule.inOrder(pivotProduct, results, { nanoseconds: 20 * results.work.rows });
};
