/**
 * A product with few results and long sums is cut along its depth, so that threads can share it. So
 * is any very deep one, whose sums would drift.
 */

import { elementCount } from "../core/shape.ts";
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
  const [k, n] = b.shape.slice(batchAxes);
  const results = (a.count / k) * n;
  const axis = a.shape.findIndex((size, at) => at >= batchAxes + rowAxes && size > 1);
  const isFew = results <= mostResults && results <= 16 * k;
  const forThreads = isFew ? Math.min(mostParts, Math.floor(k / leastPartDepth)) : 1;
  const parts = Math.min(Math.max(forThreads, Math.ceil(k / mostPartDepth)), a.shape[axis] ?? 1);
  if (parts < 2 || results === 0) return multiply(a, b);

  const each = Math.floor(a.shape[axis] / parts);
  const inner = elementCount(a.shape.slice(axis + 1));
  const split = (x: Value, along: number, size: number) => {
    const { shape, strides, offset } = x.view;
    return x.through({
      shape: [parts, ...shape.with(along, size)],
      strides: [size * strides[along], ...strides],
      offset,
    });
  };
  const partial = multiply(split(a, axis, each), split(b, batchAxes, each * inner));
  const sum = p.reduce("add", partial, [0]).reshape(partial.shape.slice(1));
  const [done, left] = [parts * each, a.shape[axis] % parts];
  if (left === 0) return sum;
  const rest = multiply(a.slice(axis, done, left), b.slice(batchAxes, done * inner, left * inner));
  return p.map("add", sum, rest);
}
