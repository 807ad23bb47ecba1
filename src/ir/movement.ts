/** Ways to move elements that several ops share. Axes are non-negative here. */

import type { PrimitiveBuilder } from "./builder.ts";
import { inMemoryOrder } from "./memory-order.ts";
import { minus, plus, product } from "./sizes/arithmetic.ts";
import type { Dim } from "./sizes/expression.ts";
import { tie } from "./sizes/guards.ts";
import type { Value } from "./value.ts";
import { denseView, sliceView } from "./view.ts";

export const flatten = (x: Value): Value => x.reshape([x.size]);

export const reverse = (x: Value, axis: number): Value =>
  x.size === 0 ? x : x.slice(axis, minus(x.dims[axis], 1), x.dims[axis], -1);

/** Each element's index in row-major order. */
export const positionsIn = (p: PrimitiveBuilder, shape: readonly Dim[]): Value =>
  p.iota([product(shape)], 0).reshape(shape);

/** The parts have one dtype. */
export const join = (p: PrimitiveBuilder, parts: readonly Value[], axis: number): Value =>
  inMemoryOrder(parts, (ordered, order) => joinDensely(p, ordered, order?.indexOf(axis) ?? axis));

function joinDensely(p: PrimitiveBuilder, parts: readonly Value[], axis: number): Value {
  const length = parts.reduce<Dim>((sum, { dims }) => plus(sum, dims[axis]), 0);
  const whole = denseView(parts[0].dims.with(axis, length));
  let end: Dim = 0;
  const placed = parts.map((value) => {
    const place = sliceView(whole, axis, end, value.dims[axis]);
    for (const [at, size] of place.shape.entries()) tie(size, value.dims[at]);
    end = plus(end, value.dims[axis]);
    return { value, place };
  });
  return p.assemble({ dtype: parts[0].dtype, shape: whole.shape }, placed);
}

/** For indices that are in range by construction. They are checked all the same. */
export function pick(p: PrimitiveBuilder, x: Value, indices: Value, axis: number): Value {
  return p.gather(x, p.checkIndex(indices, x.dims[axis], { wrap: false }), axis);
}

/** `indices` are int64 and have the rank of `x`. The two broadcast on the other axes. */
export function pickAlong(p: PrimitiveBuilder, x: Value, indices: Value, axis: number): Value {
  const [before, after] = [x.dims.slice(0, axis), x.dims.slice(axis + 1)];
  const slabs = positionsIn(p, [...before, 1, ...after.map(() => 1)]);
  const rows = p.map("add", p.map("multiply", slabs, x.dims[axis]), indices);
  const inner = product(after);
  const flat =
    inner === 1 ? rows : p.map("add", p.map("multiply", rows, inner), positionsIn(p, after));
  return x.size === 0 ? p.full(flat.dims, 0, x.dtype) : pick(p, flatten(x), flat, 0);
}
