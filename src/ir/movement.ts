/** Ways to move elements that several ops share. Axes are non-negative here. */

import { elementCount, type Shape } from "../core/shape.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import type { Value } from "./value.ts";
import { denseView, sliceView } from "./view.ts";

export const flatten = (x: Value): Value => x.reshape([x.count]);

export const reverse = (x: Value, axis: number): Value =>
  x.count === 0 ? x : x.slice(axis, x.shape[axis] - 1, x.shape[axis], -1);

/** Each element's index in row-major order. */
export const positionsIn = (p: PrimitiveBuilder, shape: Shape): Value =>
  p.iota([elementCount(shape)], 0).reshape(shape);

/** The parts have one dtype. */
export function join(p: PrimitiveBuilder, parts: readonly Value[], axis: number): Value {
  const length = parts.reduce((sum, { shape }) => sum + shape[axis], 0);
  const whole = denseView(parts[0].shape.with(axis, length));
  let end = 0;
  const placed = parts.map((value) => {
    end += value.shape[axis];
    return { value, place: sliceView(whole, axis, end - value.shape[axis], value.shape[axis]) };
  });
  return p.assemble({ dtype: parts[0].dtype, shape: whole.shape }, placed);
}

/** For indices that are in range by construction. They are checked all the same. */
export function pick(p: PrimitiveBuilder, x: Value, indices: Value, axis: number): Value {
  return p.gather(x, p.checkIndex(indices, x.shape[axis], { wrap: false }), axis);
}

/** `indices` are int64 and have the rank of `x`. The two broadcast on the other axes. */
export function pickAlong(p: PrimitiveBuilder, x: Value, indices: Value, axis: number): Value {
  const [before, after] = [x.shape.slice(0, axis), x.shape.slice(axis + 1)];
  const slabs = positionsIn(p, [...before, 1, ...after.map(() => 1)]);
  const rows = p.map("add", p.map("multiply", slabs, x.shape[axis]), indices);
  const inner = elementCount(after);
  const flat =
    inner === 1 ? rows : p.map("add", p.map("multiply", rows, inner), positionsIn(p, after));
  return x.count === 0 ? p.full(flat.shape, 0, x.dtype) : pick(p, flatten(x), flat, 0);
}
