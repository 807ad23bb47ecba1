/** erf and erfc: in vectors for float32, by the C library for float64. */

import type { Expr } from "../loop/builder.ts";
import { exp } from "./exponential.ts";
import { head, isSingle, magnitude, polynomial, viaLibrary, withSignOf } from "./float-format.ts";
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

/** From here on, erfc rounds to 0 in float32. */
const vanished = 10.25;

/** `erfc(x) * exp(x^2)`. Where the difference would cancel, it is Laplace's continued fraction. */
function hostScaledErfc(x: number): number {
  if (x < 1) return (1 - hostErf(x)) * Math.exp(x * x);
  let below = x;
  for (let n = 500; n > 0; n--) below = x + n / 2 / below;
  return 1 / (below * Math.sqrt(Math.PI));
}

/** `(x + 2) * erfc(x) * exp(x^2) - 1`, in `x / (x + 2) - 1 / 2`. */
const slowPart = interpolant(
  (v) => (hostScaledErfc((1 + 2 * v) / (0.5 - v)) * 2) / (0.5 - v) - 1,
  vanished / (vanished + 2) - 0.5,
  11,
  -0.5,
);

export function erfc(x: Expr): Expr {
  if (!isSingle(x)) return viaLibrary("erfc", x);
  const size = x.like(vanished).min(magnitude(x));
  const share = x.like(1).div(size.add(2));
  // Each form is taken where the rounding of `share` matters less.
  const place = size.lt(2).select(size.mulAdd(share, -0.5), share.mulAdd(-2, 0.5));
  const slow = polynomial(place, slowPart);
  const rough = slow.mulAdd(share, share);
  const residual = rough.neg().mulAdd(size, rough.mulAdd(-2, 1)).add(slow);
  // exp would magnify the rounding of the square. That of a number's first 12 bits is exact.
  const high = head(size);
  const [main, rest] = [high.mul(high), size.sub(high).mul(size.add(high))];
  const square = main.add(rest);
  const lost = square.sub(main).sub(rest);
  // Raised, so that the correction stays a normal number.
  const fall = exp(square.neg()).mul(2 ** 32);
  const correction = residual.mulAdd(share, rough.mul(lost));
  const tail = rough.mulAdd(fall, correction.mul(fall)).mul(2 ** -32);
  return x.lt(0).select(x.like(2).sub(tail), tail);
}
