/** Powers and hypotenuses. Float32 works in float64, but compares only in its own vectors. */

import { bytesOf, isFloat, kindOf } from "../../core/dtype.ts";
import type { Expr } from "../loop/builder.ts";
import { splitExponent } from "./exponential.ts";
import { factorial, isNegative, isSingle, magnitude, series, viaLibrary } from "./float-format.ts";
import { round } from "./rounding.ts";

export function hypot(a: Expr, b: Expr): Expr {
  if (!isSingle(a)) return viaLibrary("hypot", a, b);
  const [x, y] = [a.to("float64"), b.to("float64")];
  const length = x.mul(x).add(y.mul(y)).sqrt().to("float32");
  return magnitude(a).eq(Infinity).or(magnitude(b).eq(Infinity)).select(Infinity, length);
}

/** `positive` serves float32 where `x` is above 0 and both are finite. */
export function pow(x: Expr, y: Expr, positive = positivePow): Expr {
  if (!isFloat(x.dtype)) return integerPow(x, y);
  if (!isSingle(x)) return viaLibrary("pow", x, y);
  const size = magnitude(x);
  const whole = round(y).eq(y);
  const odd = whole.and(round(y.mul(0.5)).ne(y.mul(0.5)));
  const inRange = size.gt(0).and(size.lt(Infinity));
  const limit = size.gt(1).eq(y.gt(0)).select(x.like(Infinity), 0);
  const unsigned = inRange.and(magnitude(y).lt(Infinity)).select(positive(size, y), limit);
  const signed = odd.and(isNegative(x)).select(unsigned.neg(), unsigned);
  const undefinedHere = x.ne(x).or(y.ne(y)).or(x.lt(0).and(inRange).and(whole.not()));
  const isOne = y
    .eq(0)
    .or(x.eq(1))
    .or(size.eq(1).and(magnitude(y).eq(Infinity)));
  return isOne.select(1, undefinedHere.select(Number.NaN, signed));
}

/** Vectors of float64 span two registers here, where a fused multiply-add goes lane by lane. */
function horner(x: Expr, coefficients: readonly number[]): Expr {
  return coefficients.map((c) => x.like(c)).reduceRight((sum, c) => sum.mul(x).add(c));
}

/** Past this, a power of 2 times a number near 1 is outside float32. */
const widestExponent = 160;

function positivePow(x: Expr, y: Expr): Expr {
  const { exponent, offset } = splitExponent(x);
  const ratio = offset.to("float64").div(offset.to("float64").add(2));
  const tail = horner(
    ratio.mul(ratio),
    series(7, (n) => (2 * Math.LOG2E) / (2 * n + 1)),
  );
  const log2 = ratio.mul(tail).add(exponent.to("float64")).mul(y.to("float64"));
  const rough = log2.to("float32");
  const whole = wholeExponent(rough);
  const rest = log2.sub(whole.to("float64"));
  const near1 = horner(
    rest,
    series(9, (n) => Math.LN2 ** n / factorial(n)),
  ).to("float32");
  return scaledBy(near1, whole, rough);
}

export const wholeExponent = (rough: Expr): Expr =>
  round(rough.max(-widestExponent).min(widestExponent));

/** `near1 * 2^whole`. `near1` is ignored where `wholeExponent` had to clamp `rough`. */
export function scaledBy(near1: Expr, whole: Expr, rough: Expr): Expr {
  const biased = whole.to("int32").add(2 * 127);
  const power = (field: Expr): Expr => field.shl(23).bitsAs("float32");
  const half = biased.shr(1);
  return magnitude(rough)
    .lt(widestExponent)
    .select(near1, 1)
    .mul(power(half))
    .mul(power(biased.sub(half)));
}

/** Wraps on overflow. A negative exponent gives the true power, truncated. */
function integerPow(x: Expr, y: Expr): Expr {
  const { code } = x;
  const negative = y.lt(0);
  const bits = code.mutable(negative.select(y.and(1), y));
  const [square, result] = [code.mutable(x), code.mutable(x.like(1))];
  code.for(0, 8 * bytesOf(x.dtype), 1, () => {
    code.if(bits.ne(0).anyLane(), () => {
      result.set(bits.and(1).eq(0).select(result, result.mul(square)));
      square.set(square.mul(square));
      bits.set(bits.shr(1));
    });
  });
  if (kindOf(x.dtype) === "unsigned") return result;
  return negative.and(x.ne(1)).and(x.ne(-1)).select(0, result);
}
