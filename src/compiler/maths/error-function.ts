/** erf: in vectors for float32, by the C library for float64. */

import type { Expr } from "../loop/builder.ts";
import { exp } from "./exponential.ts";
import { isSingle, magnitude, polynomial, viaLibrary, withSignOf } from "./float-format.ts";
import { interpolant } from "./interpolant.ts";

/** From here on, erf rounds to 1 in float32. */
const saturated = 4;

/** Abramowitz and Stegun's series 7.1.6, whose terms are all positive. */
function hostErf(x: number): number {
  let sum = 0;
  for (let n = 0, term = x; sum + term !== sum; term *= (2 * x * x) / (2 * ++n + 1)) sum += term;
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

const belowOne = interpolant((z) => hostErf(Math.sqrt(z)) / Math.sqrt(z) - 1, 1, 7);
const logOfComplement = interpolant((t) => Math.log1p(-hostErf(1 + t)), saturated - 1, 9);

export function erf(x: Expr): Expr {
  if (!isSingle(x)) return viaLibrary("erf", x);
  const size = x.like(saturated).min(magnitude(x));
  const small = polynomial(size.mul(size), belowOne).mulAdd(size, size);
  const large = x.like(1).sub(exp(polynomial(size.sub(1), logOfComplement)));
  return withSignOf(size.lt(1).select(small, large), x);
}
