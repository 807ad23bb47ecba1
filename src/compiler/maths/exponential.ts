/**
 * exp, log and their kin, without branches or tables. The polynomials are Taylor series, cut where
 * the next term is below the last bit on the reduced range.
 */

import type { Expr, ExprLike } from "../loop/builder.ts";
import {
  bitsOf,
  byHalves,
  factorial,
  formatOf,
  isSingle,
  magnitude,
  polynomial,
  series,
  withSignOf,
} from "./float-format.ts";

/** What `Math.LN2` lacks of ln 2. */
const ln2Remainder = 2.3190468138462996e-17;

/** ln 2 in two parts. The first is short, so its product with any exponent is exact. */
function splitLn2(x: Expr): [high: number, low: number] {
  const scale = 2 ** (isSingle(x) ? 15 : 32);
  const high = Math.round(Math.LN2 * scale) / scale;
  return [high, Math.LN2 - high + ln2Remainder];
}

/** `exp(x) = (1 + growth) * 2^n`, where the low bits of `biased` hold `n` plus `biases` biases. */
function reduced(x: Expr, biases: number): { growth: Expr; biased: Expr } {
  const { fractionBits, bias } = formatOf(x);
  // Adding this leaves the nearest integer in the low bits of the fraction.
  const rounder = 1.5 * 2 ** fractionBits + biases * bias;
  const rounded = x.mulAdd(Math.LOG2E, rounder);
  const exponent = rounded.sub(rounder);
  const [high, low] = splitLn2(x);
  const rest = exponent.mulAdd(-low, exponent.mulAdd(-high, x));
  const tail = polynomial(
    rest,
    series(isSingle(x) ? 6 : 12, (n) => 1 / factorial(n + 2)),
  );
  return { growth: tail.mulAdd(rest.mul(rest), rest), biased: bitsOf(rounded) };
}

const powerOfTwo = (like: Expr, biased: Expr): Expr =>
  biased.shl(formatOf(like).fractionBits).bitsAs(like.dtype);

/** `exp(x) = (1 + growth) * lower * upper`. Two powers of 2 reach subnormals and overflow. */
function exponentialParts(x: Expr): { growth: Expr; lower: Expr; upper: Expr } {
  const { growth, biased } = reduced(x, 2);
  const half = biased.shr(1);
  return { growth, lower: powerOfTwo(x, half), upper: powerOfTwo(x, biased.sub(half)) };
}

/** Past this, even half of exp overflows. The comparison lets NaN through. */
function capped(x: Expr): Expr {
  return x.like((formatOf(x).bias + 3) * Math.LN2).min(x);
}

export function exp(x: Expr): Expr {
  const { bias, fractionBits } = formatOf(x);
  // Masked logits are common, and underflowing on the way to their zero is slow on some CPUs.
  const vanishes = x.lt(-(bias + fractionBits + 1) * Math.LN2);
  const { growth, lower, upper } = exponentialParts(vanishes.select(0, capped(x)));
  return vanishes.select(0, growth.mulAdd(lower, lower).mul(upper));
}

/** A quicker `exp` for `x` of 0 or less, which gives 0 where the result is well below normal. */
export function normalExp(x: Expr): Expr {
  const { growth, biased } = reduced(x.like(-formatOf(x).bias * Math.LN2).max(x), 1);
  const power = powerOfTwo(x, biased);
  return growth.mulAdd(power, power);
}

/** `exp(x) / 2` for `x` of 0 or more. */
export function halfExp(x: Expr): Expr {
  const { growth, lower, upper } = exponentialParts(capped(x));
  return growth.add(1).mul(lower.mul(0.5)).mul(upper);
}

export function sigmoid(x: Expr): Expr {
  const small = exp(magnitude(x).neg());
  return x.lt(0).select(small, 1).div(small.add(1));
}

/** Below this, exp is lost beside 1. */
const negligible = (x: Expr): number => -(formatOf(x).fractionBits + 3) * Math.LN2;

/** expm1 for arguments whose power of 2 is a normal number. */
const moderateExpm1 = (growth: Expr, scale: Expr): Expr => growth.mulAdd(scale, scale.sub(1));

export function expm1(x: Expr): Expr {
  const { growth, lower, upper } = exponentialParts(capped(x.like(negligible(x)).max(x)));
  const large = growth.mulAdd(lower, lower).mul(upper);
  const moderate = moderateExpm1(growth, lower.mul(upper));
  return x.eq(0).select(x, x.gt(-negligible(x)).select(large, moderate));
}

export function tanh(x: Expr): Expr {
  // Far enough out that adding 2 changes nothing, so that the limit is exactly 1.
  const doubled = x.like(1 - negligible(x)).min(magnitude(x).mul(2));
  const { growth, biased } = reduced(doubled, 1);
  const grown = moderateExpm1(growth, powerOfTwo(x, biased));
  return withSignOf(grown.div(grown.add(2)), x);
}

/** `x = 2^exponent * (1 + offset)` with the least offset, for positive, finite `x`. */
export function splitExponent(x: Expr): { exponent: Expr; offset: Expr } {
  const { fractionBits, bias } = formatOf(x);
  const subnormal = x.lt(2 ** (1 - bias));
  const normal = subnormal.select(x.mul(2 ** fractionBits), x);
  // Moves the exponent's boundary from 1 to sqrt(1/2), which centres the mantissa on 1.
  const boundary = bitsOf(x.like(Math.SQRT1_2));
  const moved = bitsOf(normal).add(bitsOf(x.like(1)).sub(boundary));
  const offset = moved
    .and((1n << BigInt(fractionBits)) - 1n)
    .add(boundary)
    .bitsAs(x.dtype)
    .sub(1);
  const field = moved
    .shr(fractionBits)
    .or(bitsOf(x.like(2 ** fractionBits)))
    .bitsAs(x.dtype);
  const exponent = field
    .sub(2 ** fractionBits + bias)
    .sub(subnormal.select(x.like(fractionBits), 0));
  return { exponent, offset };
}

/** `log(1 + offset) + small`. */
function logNearOne(offset: Expr, small: ExprLike): Expr {
  // log(1 + f) = 2 atanh(s) = f - s * (f - tail), where s = f / (2 + f).
  const ratio = offset.div(offset.add(2));
  const squared = ratio.mul(ratio);
  const tail = squared.mul(
    polynomial(
      squared,
      series(isSingle(offset) ? 4 : 10, (n) => 2 / (2 * n + 3)),
    ),
  );
  return offset.add(ratio.mulAdd(tail.sub(offset), small));
}

/** Adds the special cases to a logarithm that is right for positive, finite `x`. */
function overAllFloats(x: Expr, logarithm: Expr): Expr {
  const finite = x.gt(0).select(logarithm, x.eq(0).select(x.like(-Infinity), NaN));
  return x.lt(Infinity).select(finite, x);
}

/** `log(x) + correction`. */
function anyLog(x: Expr, correction: Expr | null): Expr {
  const { exponent, offset } = splitExponent(x);
  const [high, low] = splitLn2(x);
  const small = correction ? exponent.mulAdd(low, correction) : exponent.mul(low);
  return overAllFloats(x, exponent.mulAdd(high, logNearOne(offset, small)));
}

export function log2(x: Expr): Expr {
  const { exponent, offset } = splitExponent(x);
  return overAllFloats(x, logNearOne(offset, 0).mulAdd(Math.LOG2E, exponent));
}

export function log(x: Expr): Expr {
  return anyLog(x, null);
}

export function log1p(x: Expr): Expr {
  const sum = x.add(1);
  const lostInSum = x.sub(sum.sub(1));
  return sum.eq(1).select(x, anyLog(sum, lostInSum.div(sum)));
}

/** In the operands' own precision, which loses bits where the two terms cancel near 0. */
export function plainLogAddExp(a: Expr, b: Expr): Expr {
  const gap = a.eq(b).select(0, magnitude(a.sub(b)));
  return a.max(b).add(log1p(exp(gap.neg())));
}

/** Float32 works in float64. */
export function logAddExp(a: Expr, b: Expr): Expr {
  const wide = (x: Expr, y: Expr) => plainLogAddExp(x.to("float64"), y.to("float64")).to(a.dtype);
  return isSingle(a) ? byHalves([a, b], wide) : wide(a, b);
}
