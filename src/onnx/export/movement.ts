/** Steps that move elements, which many forms share. Each keeps what is known of the shape. */

import type { DType } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { allAxes } from "../../core/shape.ts";
import { type Builder, isValue, type Operand, type Value } from "./builder.ts";
import {
  areNumbers,
  type Dim,
  dimsOf,
  iota,
  product,
  rankOf,
  shaped,
  sizeOf,
  vector,
} from "./sizes.ts";

/** Past the end of any axis. */
export const far = 2 ** 53;

export function reshape(g: Builder, x: Value, dims: readonly Dim[]): Value {
  // ONNX Runtime forgets `allowzero` when it fuses reshapes.
  if (areNumbers(dims) && dims.includes(0)) return g.constant(HostTensor.of(x.dtype, dims, []));
  return shaped(g.op("Reshape", [x, vector(g, dims)], { allowzero: 1 }), dims);
}

export const reshapeLike = (g: Builder, x: Value, like: Value): Value =>
  reshape(g, x, dimsOf(g, like));

export const flatten = (g: Builder, x: Value): Value =>
  rankOf(x) === 1 ? x : reshape(g, x, [product(g, dimsOf(g, x))]);

export const expand = (g: Builder, x: Value, dims: readonly Dim[]): Value =>
  shaped(dims.length === 0 ? x : g.op("Expand", [x, vector(g, dims)]), dims);

export const full = (g: Builder, dims: readonly Dim[], fill: Operand, dtype: DType): Value =>
  expand(g, g.cast(g.scalar(fill, dtype), dtype), dims);

export const unsqueeze = (g: Builder, x: Value, axes: readonly number[]): Value =>
  axes.length === 0 ? x : g.op("Unsqueeze", [x, g.ints(axes)]);

export const squeeze = (g: Builder, x: Value, axes: readonly number[]): Value =>
  axes.length === 0 ? x : g.op("Squeeze", [x, g.ints(axes)]);

/** A vector, made to broadcast along one axis of `rank`. */
export const along = (g: Builder, x: Value, axis: number, rank: number): Value =>
  unsqueeze(g, x, allAxes(rank).toSpliced(axis, 1));

export function permute(g: Builder, x: Value, perm: readonly number[]): Value {
  if (perm.every((axis, at) => axis === at)) return x;
  const { shape } = x;
  return { ...g.op("Transpose", [x], { perm }), shape: shape && perm.map((axis) => shape[axis]) };
}

export function slice(g: Builder, x: Value, axis: number, start: Dim, stop: Dim, step = 1): Value {
  const bounds = [start, stop, axis, step].map((each) => vector(g, [each]));
  return { ...g.op("Slice", [x, ...bounds]), shape: x.shape?.with(axis, null) ?? null };
}

export const reverse = (g: Builder, x: Value, axis: number): Value => ({
  ...slice(g, x, axis, -1, -far, -1),
  shape: x.shape,
});

export const gather = (g: Builder, x: Value, indices: Operand, axis: number): Value =>
  g.op("Gather", [x, g.cast(g.scalar(indices, "int64"), "int64")], { axis });

/** `widths` has a pair for each axis. */
export function pad(
  g: Builder,
  x: Value,
  widths: readonly (readonly [Dim, Dim])[],
  fill: Operand = 0,
): Value {
  if (widths.flat().every((width) => width === 0)) return x;
  const pads = [0, 1].flatMap((end) => widths.map((pair) => pair[end]));
  const shape = widths.map((pair, axis) => (pair.some(Boolean) ? null : (x.shape?.[axis] ?? null)));
  return { ...g.op("Pad", [x, vector(g, pads), fill]), shape };
}

export function padAxis(
  g: Builder,
  x: Value,
  axis: number,
  pair: readonly [Dim, Dim],
  fill: Operand = 0,
): Value {
  const widths = allAxes(rankOf(x)).map((at) => (at === axis ? pair : ([0, 0] as const)));
  return pad(g, x, widths, fill);
}

/** Cut, or padded at its end with zeros. */
export const resize = (g: Builder, x: Value, axis: number, size: Dim): Value =>
  slice(g, padAxis(g, x, axis, [0, size]), axis, 0, size);

/** `x` with `updates`, which broadcast, in the places that `gather` would read. */
export function scatter(
  g: Builder,
  x: Value,
  indices: Value,
  updates: Value,
  axis: number,
  reduction: "none" | "add",
): Value {
  const [dims, places] = [dimsOf(g, x), flatten(g, g.cast(indices, "int64"))];
  const flat = dims.with(axis, sizeOf(g, places, 0));
  const rows = reshape(g, expand(g, updates, dims.toSpliced(axis, 1, ...dimsOf(g, indices))), flat);
  const each = expand(g, along(g, places, axis, dims.length), flat);
  return shaped(g.op("ScatterElements", [x, each, rows], { axis, reduction }), dims);
}

/** Out of range for `Gather` and its kin where they are negative, which those would wrap. */
export function unwrapped(g: Builder, indices: Value): Value {
  const wide = g.cast(indices, "int64");
  return { ...g.where(g.op("Less", [wide, 0]), far, wide), shape: indices.shape };
}

/** For each element of a matrix, its column less its row. */
export const diagonals = (g: Builder, rows: Dim, columns: Dim): Value =>
  g.op("Sub", [iota(g, columns), unsqueeze(g, iota(g, rows), [1])]);

export const asDType = (g: Builder, size: Dim, dtype: DType): Value =>
  isValue(size) ? g.cast(size, dtype) : g.scalar(size, dtype);
