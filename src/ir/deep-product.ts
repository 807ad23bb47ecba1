/**
 * A product with few results and long sums is cut along its depth, so that threads can share it. So
 * is any very deep one, whose sums would drift.
 */

import { exactQuotient, product, times } from "./sizes/arithmetic.ts";
import type { Dim } from "./sizes/expression.ts";
import { isAtMost, isLess, numberOf, numbersOf } from "./sizes/guards.ts";
import type { Value } from "./value.ts";

const mostResults = 1 << 16;
const leastPartDepth = 1024;
const mostParts = 16;
/** A kernel adds blocks of 256 in order, and so no more than 256 of them. */
const mostPartDepth = 1 << 16;

interface Adder {
  reduce(fn: "add", x: Value, axes: readonly number[]): Value;
  map(fn: "add", a: Value, b: Value): Value;
}

/** The parts become a batch axis of `multiply`'s operands. Only shapes decide how many there are. */
export function inParts(
  p: Adder,
  a: Value,
  rowAxes: number,
  b: Value,
  multiply: (a: Value, b: Value) => Value,
): Value {
  const batchAxes = b.rank - 2;
  const [depth, n] = b.dims.slice(batchAxes);
  if (isLess(depth, 2 * leastPartDepth)) return multiply(a, b);
  const results = times(exactQuotient(a.size, depth) ?? a.count / numberOf(depth), n);
  const isFew = isAtMost(results, mostResults) && isAtMost(results, times(16, depth));
  if (!isFew && isAtMost(depth, mostPartDepth)) return multiply(a, b);

  const [k, depthAxes] = [numberOf(depth), numbersOf(a.dims.slice(batchAxes + rowAxes))];
  const first = depthAxes.findIndex((size) => size > 1);
  const [axis, length] = [batchAxes + rowAxes + first, depthAxes[first]];
  const forThreads = isFew ? Math.min(mostParts, Math.floor(k / leastPartDepth)) : 1;
  const parts = Math.min(Math.max(forThreads, Math.ceil(k / mostPartDepth)), length);
  if (parts < 2 || results === 0) return multiply(a, b);

  // No part ends within a word of packed half floats.
  const each = length < 2 * parts ? 1 : 2 * Math.floor(length / parts / 2);
  const inner = product(depthAxes.slice(first + 1));
  const split = (x: Value, along: number, size: number) => {
    const { shape, strides, offset } = x.layout;
    return x.through({
      shape: [parts, ...shape.with(along, size)],
      strides: [times<Dim>(size, strides[along]), ...strides],
      offset,
    });
  };
  const partial = multiply(split(a, axis, each), split(b, batchAxes, each * inner));
  const sum = p.reduce("add", partial, [0]).reshape(partial.dims.slice(1));
  const [done, left] = [parts * each, length - parts * each];
  if (left === 0) return sum;
  const rest = multiply(a.slice(axis, done, left), b.slice(batchAxes, done * inner, left * inner));
  return p.map("add", sum, rest);
}
