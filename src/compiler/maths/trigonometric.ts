/** Circular functions and their inverses: in vectors for float32, by the C library for float64. */

import type { Expr } from "../loop/builder.ts";
import {
  bitsOf,
  factorial,
  isNegative,
  isSingle,
  magnitude,
  polynomial,
  series,
  viaLibrary,
  withSignOf,
} from "./float-format.ts";
import { interpolant } from "./interpolant.ts";

const halfPi = Math.PI / 2;
/** What `halfPi` lacks of pi / 2. */
const halfPiRemainder = 6.123233995736766e-17;

/** Beyond this, float32 cannot count quarter turns well enough, and the C library takes over. */
const largestReduced = 2 ** 18;

export interface Reduced {
  /** The low bits count quarter turns. */
  readonly turns: Expr;
  /** Of the angle that is left. */
  readonly sine: Expr;
  readonly cosine: Expr;
}

function reduce(x: Expr): Reduced {
  const rounder = 1.5 * 2 ** 23;
  const rounded = x.mulAdd(1 / halfPi, rounder);
  const turns = rounded.sub(rounder).to("float64");
  // The first part of pi / 2 is short, so its product is exact.
  const high = Math.round(halfPi * 2 ** 32) / 2 ** 32;
  const low = halfPi - high + halfPiRemainder;
  const rest = x.to("float64").sub(turns.mul(high)).sub(turns.mul(low)).to("float32");
  return reducedTo(bitsOf(rounded), rest);
}

/** `rest` is at most an eighth of a turn. */
export function reducedTo(turns: Expr, rest: Expr): Reduced {
  const squared = rest.mul(rest);
  const tail = (terms: number, power: number) =>
    polynomial(
      squared,
      series(terms, (n) => (-1) ** (n + 1) / factorial(2 * n + power)),
    );
  return {
    turns,
    sine: tail(4, 3).mulAdd(squared.mul(rest), rest),
    cosine: tail(5, 2).mulAdd(squared, 1),
  };
}

function circular(name: "sin" | "cos" | "tan", from: (reduced: Reduced) => Expr) {
  return (x: Expr): Expr => {
    if (!isSingle(x)) return viaLibrary(name, x);
    const moderate = from(reduce(x));
    const result = x.code.mutable(name === "cos" ? moderate : x.eq(0).select(x, moderate));
    const huge = magnitude(x).gt(largestReduced);
    x.code.if(huge.anyLane(), () => result.set(huge.select(viaLibrary(name, x), result)));
    return result;
  };
}

export function sineOf({ turns, sine, cosine }: Reduced): Expr {
  const size = turns.and(1).eq(0).select(sine, cosine);
  return bitsOf(size).xor(turns.and(2).shl(30)).bitsAs("float32");
}

export const cosineOf = (angle: Reduced): Expr => sineOf({ ...angle, turns: angle.turns.add(1) });

export function tangentOf({ turns, sine, cosine }: Reduced): Expr {
  const even = turns.and(1).eq(0);
  return even.select(sine, cosine.neg()).div(even.select(cosine, sine));
}

export const sin = circular("sin", sineOf);
export const cos = circular("cos", cosineOf);
export const tan = circular("tan", tangentOf);

/** `f(x) = x + x^3 * P(x^2)` on `[0, end]`, for an odd function with slope 1 at 0. */
function oddFunction(f: (x: number) => number, end: number, terms: number) {
  const tail = interpolant((z) => (f(Math.sqrt(z)) / Math.sqrt(z) - 1) / z, end * end, terms);
  return (x: Expr, squared = x.mul(x)): Expr => polynomial(squared, tail).mulAdd(squared.mul(x), x);
}

const smallAtan = oddFunction(Math.atan, 1, 9);
const smallAsin = oddFunction(Math.asin, 0.5, 6);

/** `quarterTurns * pi / 2 - angle`, with the bits of pi that float32 lacks. */
function fromTurns(quarterTurns: number, angle: Expr): Expr {
  const whole = quarterTurns * halfPi;
  return angle
    .like(whole - Math.fround(whole))
    .sub(angle)
    .add(whole);
}

export function atan2(y: Expr, x: Expr): Expr {
  if (!isSingle(x)) return viaLibrary("atan2", y, x);
  const [rise, run] = [magnitude(y), magnitude(x)];
  const steep = rise.gt(run);
  const slope = steep.select(run, rise).div(steep.select(rise, run));
  // Two zeros or two infinities have no quotient.
  const angle = smallAtan(rise.eq(run).select(rise.gt(0).to(x.dtype), slope));
  const acute = steep.select(fromTurns(1, angle), angle);
  return withSignOf(magnitude(isNegative(x).select(fromTurns(2, acute), acute)), y);
}

export const atan = (x: Expr): Expr => (isSingle(x) ? atan2(x, x.like(1)) : viaLibrary("atan", x));

/** The angle is asin |x| where `small`, and elsewhere acos |x|, by the half-angle formula. */
function arc(x: Expr): { small: Expr; angle: Expr } {
  const size = magnitude(x);
  const small = size.le(0.5);
  const squared = small.select(x.mul(x), x.like(1).sub(size).mul(0.5));
  const angle = smallAsin(small.select(size, squared.sqrt()), squared);
  return { small, angle: small.select(angle, angle.mul(2)) };
}

export function asin(x: Expr): Expr {
  if (!isSingle(x)) return viaLibrary("asin", x);
  const { small, angle } = arc(x);
  return withSignOf(small.select(angle, fromTurns(1, angle)), x);
}

export function acos(x: Expr): Expr {
  if (!isSingle(x)) return viaLibrary("acos", x);
  const { small, angle } = arc(x);
  const large = x.lt(0).select(fromTurns(2, angle), angle);
  return small.select(fromTurns(1, withSignOf(angle, x)), large);
}
