/** Sums of any length that do not drift, in the terms' own precision. */

import type { Expr } from "../loop/builder.ts";
import { magnitude } from "./float-format.ts";

/** Knuth's TwoSum: the exact rounding error of `sum = a + b`, unless that is not finite. */
export function roundingError(a: Expr, b: Expr, sum: Expr): Expr {
  const taken = sum.sub(a);
  return a.sub(sum.sub(taken)).add(b.sub(taken));
}

/** A step of Kahan's summation. `lost` is what rounding has so far kept out of `total`. */
export function compensatedAdd(total: Expr, lost: Expr, next: Expr): [total: Expr, lost: Expr] {
  const term = next.add(lost);
  const sum = total.add(term);
  return [
    sum,
    magnitude(sum)
      .lt(Infinity)
      .select(roundingError(total, term, sum), 0),
  ];
}
