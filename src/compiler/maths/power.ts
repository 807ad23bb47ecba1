/** Powers and hypotenuses. Float32 works in float64, but compares only in its own vectors. */

import { bytesOf, isFloat, kindOf } from "../../core/dtype.ts";
import type { Expr } from "../loop/builder.ts";
import { splitExponent } from "./exponential.ts";
import {
  bitsOf,
  byHalves,
  factorial,
  isNegative,
  isSingle,
  magnitude,
  polynomial,
  series,
  viaLibrary,
} from "./float-format.ts";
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
  const plain = positive(size, y);
  if (x.lanes === 1) return withSpecialCases(x, y, plain);
  const result = x.code.mutable(plain);
  const isPlain = x.gt(0).and(size.add(magnitude(y)).lt(Infinity));
  x.code.if(isPlain.not().anyLane(), () => result.set(withSpecialCases(x, y, plain)));
  return result;
}

function withSpecialCases(x: Expr, y: Expr, plain: Expr): Expr {
  const size = magnitude(x);
  const whole = round(y).eq(y);
  const odd = whole.and(round(y.mul(0.5)).ne(y.mul(0.5)));
  const inRange = size.gt(0).and(size.lt(Infinity));
  const limit = size.gt(1).eq(y.gt(0)).select(x.like(Infinity), 0);
  const unsigned = inRange.and(magnitude(y).lt(Infinity)).select(plain, limit);
  const signed = odd.and(isNegative(x)).select(unsigned.neg(), unsigned);
  const undefinedHere = x.ne(x).or(y.ne(y)).or(x.lt(0).and(inRange).and(whole.not()));
  const isOne = y
    .eq(0)
    .or(x.eq(1))
    .or(size.eq(1).and(magnitude(y).eq(Infinity)));
  return isOne.select(1, undefinedHere.select(Number.NaN, signed));
}

/** Past this, a power of 2 times a number near 1 is outside float32. */
export const widestExponent = 160;

/** Adding this leaves the nearest integer in the low bits of a float64. */
const rounder = 1.5 * 2 ** 52;

function positivePow(x: Expr, y: Expr): Expr {
  const { exponent, offset } = splitExponent(x);
  return byHalves([exponent, offset, y], (...narrow) => {
    const [wideExponent, wideOffset, wideY] = narrow.map((each) => each.to("float64"));
    // log(1 + f) = 2 atanh(s), where s = f / (2 + f).
    const ratio = wideOffset.div(wideOffset.add(2));
    const tail = polynomial(
      ratio.mul(ratio),
      series(7, (n) => (2 * Math.LOG2E) / (2 * n + 1)),
    );
    const log2 = ratio
      .mulAdd(tail, wideExponent)
      .mul(wideY)
      .max(-widestExponent)
      .min(widestExponent);
    const shifted = log2.add(rounder);
    const near1 = polynomial(
      log2.sub(shifted.sub(rounder)),
      series(9, (n) => Math.LN2 ** n / factorial(n)),
    );
    return bitsOf(near1).add(bitsOf(shifted).shl(52)).bitsAs("float64").to("float32");
  });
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
