/** QR sweeps shrink the entries that couple a diagonal, until each counts as zero. */

import type { Expr } from "../../../../../compiler/loop/builder.ts";
import { summary as entries } from "../../../../../ir/factorization.ts";
import { epsilon } from "../code/element.ts";
import { float, forDown, type Vector } from "../code/vector.ts";

/** Two or three sweeps for each value are usual. */
const mostSweeps = 300;

/**
 * After this many, accuracy relative to the whole matrix is enough. So is that of a few roundings,
 * which is all that sweeps over equal values reach.
 */
const patientSweeps = 30;

/** A matrix that has been reduced until one line of entries couples its diagonal. */
export interface Chain {
  /** The size of an entry of the diagonal. */
  diagonal(at: Expr): Expr;
  /** The entry that couples `at` with `at + 1`, as a vector of one. */
  coupling(at: Expr): Vector;
}

/** Where the coupled block that ends at `high` starts. The coupling before it becomes zero. */
function blockStart(chain: Chain, high: Expr, attempt: Expr): Expr {
  const { code } = high;
  const floor = attempt.lt(patientSweeps).select(float(code, epsilon ** 2), epsilon);
  const tolerance = attempt.lt(patientSweeps).select(float(code, epsilon / 2), 8 * epsilon);
  const low = code.mutable(high);
  forDown(code, 0, high, (at) => {
    const neighbours = chain.diagonal(at).add(chain.diagonal(at.add(1)));
    const [coupling, negligible] = [chain.coupling(at), neighbours.mul(tolerance).max(floor)];
    code.if(coupling.get(0).largestPart().le(negligible), () => {
      coupling.set(0, 0);
      code.break();
    });
    low.set(at);
  });
  return low;
}

/** Sweeps the block from `low` to `high`, both included, until `high` is coupled to nothing. */
export function deflate(
  chain: Chain,
  summary: Vector,
  high: Expr,
  sweep: (low: Expr, attempt: Expr) => void,
): void {
  const { code } = high;
  code.for(0, mostSweeps + 1, 1, (attempt) => {
    const low = blockStart(chain, high, attempt);
    code.if(low.eq(high).or(summary.get(entries.failed).re.eq(1)), () => code.break());
    code.if(attempt.eq(mostSweeps), () => summary.set(entries.failed, 1));
    sweep(low, attempt);
  });
}
