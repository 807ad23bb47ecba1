/** Forms of the float32 functions that otherwise lean on float64 or on C's maths library. */

import type { ScalarFunction } from "../../ir/primitives.ts";
import type { Expr } from "../loop/builder.ts";
import { erf } from "./error-function.ts";
import { log, plainLogAddExp, splitExponent } from "./exponential.ts";
import {
  bitsOf,
  factorial,
  head,
  isNegative,
  magnitude,
  polynomial,
  series,
  withSignOf,
} from "./float-format.ts";
import { pow, widestExponent } from "./power.ts";
import { divideDown, round } from "./rounding.ts";
import { cosineOf, type Reduced, reducedTo, sineOf, tangentOf } from "./trigonometric.ts";

/** `|x| = digits * 2^(field - 150)`. */
function digitsOf(x: Expr): { digits: Expr; field: Expr } {
  const bits = bitsOf(magnitude(x));
  const field = bits.shr(23).max(1);
  return { digits: bits.sub(field.sub(1).shl(23)), field: field.to("int32") };
}

function hypot(a: Expr, b: Expr): Expr {
  const [x, y] = [magnitude(a), magnitude(b)];
  const larger = x.max(y);
  const scale = larger.gt(2 ** 60).select(2 ** -70, larger.lt(2 ** -40).select(a.like(2 ** 90), 1));
  const [u, v] = [x.mul(scale), y.mul(scale)];
  return x
    .eq(Infinity)
    .or(y.eq(Infinity))
    .select(Infinity, u.mulAdd(u, v.mul(v)).sqrt().div(scale));
}

/** `log2(x)` as a head and the rest, which together hold about 30 bits. */
function longLog2(x: Expr): [high: Expr, low: Expr] {
  // log(1 + f) = 2 atanh(s), where s = f / (2 + f).
  const { exponent, offset } = splitExponent(x);
  const ratio = offset.div(offset.add(2));
  const [ratioHead, offsetHead] = [head(ratio), head(offset)];
  const ratioRest = offset
    .sub(ratioHead.mul(2))
    .sub(ratioHead.mul(offsetHead))
    .sub(ratioHead.mul(offset.sub(offsetHead)))
    .div(offset.add(2));
  const squared = ratio.mul(ratio);
  const tail = polynomial(
    squared,
    series(5, (n) => 1 / (2 * n + 3)),
  ).mul(squared.mul(ratio));
  const factor = 2 * Math.LOG2E;
  const factorHead = Math.round(factor * 2 ** 10) / 2 ** 10;
  const large = ratioHead.mul(factorHead);
  const small = ratioRest.add(tail).mulAdd(factor, ratioHead.mul(factor - factorHead));
  const high = head(large.add(small).add(exponent));
  return [high, small.sub(high.sub(exponent).sub(large))];
}

const wholeExponent = (rough: Expr): Expr => round(rough.max(-widestExponent).min(widestExponent));

/** `near1 * 2^whole`. `near1` is ignored where `wholeExponent` had to clamp `rough`. */
function scaledBy(near1: Expr, whole: Expr, rough: Expr): Expr {
  const biased = whole.to("int32").add(2 * 127);
  const power = (field: Expr): Expr => field.shl(23).bitsAs("float32");
  const half = biased.shr(1);
  return magnitude(rough)
    .lt(widestExponent)
    .select(near1, 1)
    .mul(power(half))
    .mul(power(biased.sub(half)));
}

function positivePow(x: Expr, y: Expr): Expr {
  const [high, low] = longLog2(x);
  const yHead = head(y);
  const [large, small] = [yHead.mul(high), y.sub(yHead).mulAdd(high, y.mul(low))];
  const rough = y.mul(high.add(low));
  const whole = wholeExponent(rough);
  const rest = large.sub(whole).add(small);
  return scaledBy(
    polynomial(
      rest,
      series(8, (n) => Math.LN2 ** n / factorial(n)),
    ),
    whole,
    rough,
  );
}

/** `2 / pi`, 32 bits at a time, from the word before the point. Machin's formula gives pi. */
const twoOverPi = (() => {
  const one = 1n << 320n;
  const arccot = (x: bigint): bigint => {
    let sum = 0n;
    for (let n = 1n, power = one / x; power !== 0n; n += 2n, power /= -x * x) sum += power / n;
    return sum;
  };
  const bits = (2n * one * one) / (16n * arccot(5n) - 4n * arccot(239n));
  return series(8, (word) => Number(BigInt.asUintN(32, bits >> BigInt(320 - 32 * word))));
})();

/** Payne and Hanek's reduction: only 96 bits of `2 / pi` matter to any one exponent. */
function reduce(x: Expr): Reduced {
  const { digits, field } = digitsOf(x);
  // Earlier bits give whole turns.
  const first = field.sub(120).max(0).to("uint32");
  const [skipped, shift] = [first.shr(5), first.and(31)];
  const words = [0, 1, 2, 3].map((at) =>
    [1, 2, 3, 4].reduce(
      (word, skip) => skipped.eq(skip).select(twoOverPi[at + skip], word),
      digits.like(twoOverPi[at]),
    ),
  );
  const [top, middle, bottom] = [0, 1, 2].map((at) => {
    const window = words[at].shl(shift).or(words[at + 1].shr(1).shr(shift.xor(31)));
    return window.to("uint64").mul(digits.to("uint64"));
  });
  // Quarter turns, with 62 bits after the point.
  const quarters = top.shl(32).add(middle).add(bottom.shr(32));
  const nearest = quarters.add(1n << 61n).shr(62);
  const fraction = quarters.sub(nearest.shl(62)).to("int64");
  const rest = fraction.to("float32").mul(Math.PI / 2 ** 63);
  const [small, negative] = [magnitude(x).lt(Math.PI / 4), isNegative(x)];
  const turns = negative.select(nearest.to("uint32").neg(), nearest.to("uint32"));
  const signed = magnitude(x).lt(Infinity).select(negative.select(rest.neg(), rest), Number.NaN);
  return reducedTo(small.select(0, turns), small.select(x, signed));
}

/** Exact, by long division of the digits, 8 bits at a time. */
function fmod(a: Expr, b: Expr): Expr {
  const { code } = a;
  const [top, bottom] = [digitsOf(a), digitsOf(b)];
  const divisor = bottom.digits.max(1);
  const gap = top.field.sub(bottom.field).to(code.index(0).dtype);
  const left = code.mutable(top.digits.rem(divisor));
  code.for(0, gap, 8, (done) => left.set(left.shl(gap.sub(done).min(8).to("uint32")).rem(divisor)));
  const unit = bottom.field.shl(23).bitsAs("float32");
  const size = left
    .to("float32")
    .mul(2 ** -23)
    .mul(unit);
  const isDefined = magnitude(a).lt(Infinity).and(magnitude(b).gt(0));
  return isDefined.select(magnitude(a).lt(magnitude(b)).select(a, withSignOf(size, a)), Number.NaN);
}

export const singleCode: Partial<Record<ScalarFunction, (operands: Expr[]) => Expr>> = {
  hypot: ([a, b]) => hypot(a, b),
  pow: ([x, y]) => pow(x, y, positivePow),
  logAddExp: ([a, b]) => plainLogAddExp(a, b),
  log10: ([x]) => log(x).mul(Math.LOG10E),
  // A device that flushes subnormals would lose the usual form's correction to a tiny `x`.
  erf: ([x]) =>
    magnitude(x)
      .lt(2 ** -100)
      .select(x.mul(2 / Math.sqrt(Math.PI)), erf(x)),
  floorDivide: ([a, b]) => divideDown(a, b, fmod).quotient,
  remainder: ([a, b]) => divideDown(a, b, fmod).remainder,
  sin: ([x]) => x.eq(0).select(x, sineOf(reduce(x))),
  cos: ([x]) => cosineOf(reduce(x)),
  tan: ([x]) => x.eq(0).select(x, tangentOf(reduce(x))),
};
