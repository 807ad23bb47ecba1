/** Hyperbolic functions and their inverses, in forms that neither cancel nor overflow early. */

import type { Expr } from "../loop/builder.ts";
import { expm1, halfExp, log1p } from "./exponential.ts";
import { formatOf, magnitude, withSignOf } from "./float-format.ts";

export function sinh(x: Expr): Expr {
  const size = magnitude(x);
  const [grown, half] = [expm1(size), halfExp(size)];
  const small = grown.add(grown.div(grown.add(1))).mul(0.5);
  return withSignOf(size.lt(2).select(small, half.sub(x.like(0.25).div(half))), x);
}

export function cosh(x: Expr): Expr {
  const half = halfExp(magnitude(x));
  return half.add(x.like(0.25).div(half));
}

/** `log1p(moderate)`, or `log(2 * x)` where `x` is so large that the two agree. */
function logOfSum(x: Expr, moderate: Expr): Expr {
  const large = x.gt(2 ** formatOf(x).fractionBits);
  return log1p(large.select(x, moderate)).add(large.select(x.like(Math.LN2), 0));
}

export function asinh(x: Expr): Expr {
  const [size, squared] = [magnitude(x), x.mul(x)];
  return withSignOf(logOfSum(size, size.add(squared.div(squared.add(1).sqrt().add(1)))), x);
}

export function acosh(x: Expr): Expr {
  const excess = x.lt(1).select(Number.NaN, x.sub(1));
  return logOfSum(x, excess.add(excess.mulAdd(excess, excess.mul(2)).sqrt()));
}

export function atanh(x: Expr): Expr {
  const size = magnitude(x);
  const doubled = size.mul(2);
  const rest = x.like(1).sub(size);
  const ratio = size.lt(0.5).select(doubled.add(doubled.mul(size).div(rest)), doubled.div(rest));
  return withSignOf(log1p(ratio).mul(0.5), x);
}
