/**
 * Decisions on sizes. A comparison goes the way that the example's sizes do, and leaves a guard so
 * that the plan serves only sizes that go the same way. Code that needs a number gets one by fixing
 * the symbols, after which lowering starts again.
 */

import type { Shape } from "../../core/shape.ts";
import { exactQuotient, minus, times } from "./arithmetic.ts";
import { type Dim, hintOf, isNumber, type SizeExpr } from "./expression.ts";

/** Thrown to have lowering start again with these values for some symbols. */
export class Narrowing {
  constructor(readonly values: ReadonlyMap<number, Dim>) {}
}

export function specialize(sizes: readonly SizeExpr[]): Narrowing {
  const [{ symbols }] = sizes;
  const indices = sizes.flatMap((size) => symbols.within(size.terms));
  return new Narrowing(new Map(indices.map((at) => [at, hintOf(symbols.symbol(at))])));
}

export function numberOf(size: Dim): number {
  if (isNumber(size)) return size;
  throw specialize([size]);
}

export function numbersOf(sizes: readonly Dim[]): Shape {
  if (sizes.every(isNumber)) return sizes;
  throw specialize(sizes.filter((size) => typeof size !== "number"));
}

export function isAtMost(a: Dim, b: Dim): boolean {
  const room = minus(b, a);
  if (isNumber(room)) return room >= 0;
  room.symbols.guard(room.hint >= 0 ? room : (minus(-1, room) as SizeExpr), "nonNegative");
  return room.hint >= 0;
}

export const isLess = (a: Dim, b: Dim): boolean => !isAtMost(b, a);

export const least = <D extends Dim>(a: D, b: D): D => (isAtMost(a, b) ? a : b);

export const greatest = <D extends Dim>(a: D, b: D): D => (isAtMost(b, a) ? a : b);

/**
 * Sizes of 0 and 1 broadcast and reduce in their own ways, so a shape holds them as numbers. Where
 * one is a difference, as the length of `arange(n, n + 1)` is, its symbols need not be fixed.
 */
export function requireSeveral(sizes: readonly Dim[]): void {
  for (const size of sizes) if (!isNumber(size) && !isAtMost(2, size)) tie(size, size.hint);
}

/** For sizes that are equal in the example. If that is news, one symbol follows from the rest. */
export function tie(a: Dim, b: Dim): void {
  const gap = a === b ? 0 : minus(a, b);
  if (isNumber(gap)) return;
  const { symbols } = gap;
  const used = symbols.within(gap.terms);
  for (const [coefficient, [at, ...others]] of gap.terms.toReversed()) {
    const isLone = others.length === 0 && used.filter((each) => each === at).length === 1;
    if (!isLone || !("symbol" in symbols.atoms[at])) continue;
    const value = exactQuotient(minus(times(symbols.symbol(at), coefficient), gap), coefficient);
    if (value !== null) throw new Narrowing(new Map([[at, value]]));
  }
  throw specialize([gap]);
}

/** The shape that two shapes, which have been checked, broadcast to. */
export function broadcastDims(a: readonly Dim[], b: readonly Dim[]): readonly Dim[] {
  if (a.length < b.length) return broadcastDims(b, a);
  return a.map((size, axis) => {
    const other = b[axis - (a.length - b.length)] ?? 1;
    if (size !== 1 && other !== 1) tie(size, other);
    return size === 1 ? other : size;
  });
}
