/** Rounding to integers, division that rounds down, and steps between floats. */

import { bytesOf, isFloat, kindOf } from "../../core/dtype.ts";
import type { Expr } from "../loop/builder.ts";
import { bitsOf, byHalves, formatOf, magnitude, viaLibrary, withSignOf } from "./float-format.ts";

/** Ties go to even. */
export function round(x: Expr): Expr {
  // From here on, floats have no fraction.
  const whole = 2 ** formatOf(x).fractionBits;
  const size = magnitude(x);
  return size.lt(whole).select(withSignOf(size.add(whole).sub(whole), x), x);
}

export function floor(x: Expr): Expr {
  const nearest = round(x);
  return nearest.gt(x).select(nearest.sub(1), nearest);
}

export const ceil = (x: Expr): Expr => floor(x.neg()).neg();
export const trunc = (x: Expr): Expr => withSignOf(floor(magnitude(x)), x);

interface Division {
  readonly quotient: Expr;
  readonly remainder: Expr;
}

const libraryFmod = (a: Expr, b: Expr): Expr => viaLibrary("fmod", a, b);

/** Python's division, whose remainder has the sign of the divisor. */
export function divideDown(a: Expr, b: Expr, fmod = libraryFmod): Division {
  return isFloat(a.dtype) ? divideFloats(a, b, fmod(a, b)) : divideIntegers(a, b);
}

function downward({ quotient, remainder }: Division, b: Expr): Division {
  const over = remainder.ne(0).and(remainder.lt(0).xor(b.lt(0)));
  return {
    quotient: over.select(quotient.sub(1), quotient),
    remainder: over.select(remainder.add(b), remainder),
  };
}

/**
 * No CPU divides vectors of integers. A float with a few more bits than they have never rounds
 * their quotient up to the next integer, so it can stand in.
 */
function truncatedQuotient(a: Expr, b: Expr): Expr {
  const { code, dtype, lanes } = a;
  if (lanes === 1) return a.div(b);
  if (bytesOf(dtype) < 4) {
    const [x, y] = [a, b].map((each) => each.to("int32").to("float32"));
    return x.div(y).to("int32").to(dtype);
  }
  const inDoubles = (x: Expr, y: Expr) => x.to("float64").div(y.to("float64")).to(dtype);
  if (bytesOf(dtype) === 4) return byHalves([a, b], inDoubles);
  const shifted = (x: Expr) => x.add(kindOf(dtype) === "signed" ? 2 ** 50 : 0).bitsAs("uint64");
  const quotient = code.mutable(a);
  code.if(
    shifted(a).or(shifted(b)).shr(51).ne(0).anyLane(),
    () => quotient.set(a.div(b)),
    () => quotient.set(inDoubles(a, b)),
  );
  return quotient;
}

/** The CPU traps on a divisor of 0, and on -1 under the least integer, so it sees neither. */
function divideIntegers(a: Expr, b: Expr): Division {
  const traps = kindOf(a.dtype) === "signed" ? b.eq(0).or(b.eq(-1)) : b.eq(0);
  const divisor = traps.select(1, b);
  const truncated = truncatedQuotient(a, divisor);
  const remainder = a.sub(truncated.mul(divisor));
  return downward({ quotient: traps.select(a.mul(b), truncated), remainder }, b);
}

/** The quotient follows from the exact remainder, since `1 / 0.1` rounds up to 10. */
function divideFloats(a: Expr, b: Expr, exact: Expr): Division {
  const { quotient, remainder } = downward({ quotient: a.sub(exact).div(b), remainder: exact }, b);
  const plain = a.div(b);
  const ordinary = magnitude(plain).lt(Infinity).and(magnitude(b).lt(Infinity));
  const below = floor(quotient);
  const nearest = quotient.sub(below).gt(0.5).select(below.add(1), below);
  return {
    quotient: ordinary.select(withSignOf(magnitude(nearest), plain), plain),
    remainder: withSignOf(magnitude(remainder), b),
  };
}

export function nextAfter(x: Expr, toward: Expr): Expr {
  const bits = bitsOf(x);
  const outward = x.lt(toward).eq(x.gt(0));
  const stepped = outward.select(bits.add(1), bits.sub(1)).bitsAs(x.dtype);
  const moved = x.eq(0).select(withSignOf(bits.like(1).bitsAs(x.dtype), toward), stepped);
  return x.lt(toward).or(x.gt(toward)).select(moved, x.eq(x).select(toward, x));
}
