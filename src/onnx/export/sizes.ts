/** Sizes as numbers where they are known, and otherwise as int64 scalars that the graph computes. */

import { allAxes, normalizeAxis } from "../../core/shape.ts";
import { type Builder, isValue, type Value } from "./builder.ts";
import { NoForm } from "./kernels.ts";

export type Dim = number | Value;

export const areNumbers = (dims: readonly Dim[]): dims is readonly number[] => !dims.some(isValue);

export function rankOf({ shape }: Value): number {
  if (shape === null) throw new NoForm("on a tensor of unknown rank");
  return shape.length;
}

export const axisOf = (x: Value, axis: number): number => normalizeAxis(axis, rankOf(x));

export const sizeOf = (g: Builder, x: Value, axis: number): Dim =>
  x.shape?.at(axis) ?? g.op("Gather", [g.op("Shape", [x]), g.scalar(axis, "int64")]);

export const dimsOf = (g: Builder, x: Value): Dim[] =>
  allAxes(rankOf(x)).map((axis) => sizeOf(g, x, axis));

function arithmetic(type: string, fold: (a: number, b: number) => number, neutral?: number) {
  return (g: Builder, a: Dim, b: Dim): Dim => {
    if (!isValue(a) && !isValue(b)) return fold(a, b) + 0;
    return b === neutral ? a : g.op(type, [a, b]);
  };
}

export const plus = arithmetic("Add", (a, b) => a + b, 0);
export const minus = arithmetic("Sub", (a, b) => a - b, 0);
export const times = arithmetic("Mul", (a, b) => a * b, 1);
export const least = arithmetic("Min", Math.min);
export const greatest = arithmetic("Max", Math.max);
export const modulo = arithmetic("Mod", (a, b) => a - b * Math.floor(a / b));
const truncated = arithmetic("Div", (a, b) => a / b, 1);

/** Rounded down. */
export const quotient = (g: Builder, a: Dim, b: Dim): Dim =>
  b === 1 ? a : truncated(g, minus(g, a, modulo(g, a, b)), b);

export const product = (g: Builder, dims: readonly Dim[]): Dim =>
  dims.reduce((all, size) => times(g, size, all), 1);

export function vector(g: Builder, dims: readonly Dim[]): Value {
  if (areNumbers(dims)) return g.ints(dims);
  const parts = dims.map((x) => (isValue(x) ? g.op("Unsqueeze", [x, g.ints([0])]) : g.ints([x])));
  return g.op("Concat", parts, { axis: 0 });
}

export const shapeOf = (g: Builder, x: Value): Value =>
  x.shape && !x.shape.includes(null) ? vector(g, dimsOf(g, x)) : g.op("Shape", [x]);

export const shaped = (x: Value, dims: readonly Dim[]): Value => ({
  ...x,
  shape: dims.map((size) => (isValue(size) ? null : size)),
});

/** `0, 1, ..., length - 1`. */
export const iota = (g: Builder, length: Dim): Value =>
  shaped(g.op("Range", [0, g.scalar(length, "int64"), 1]), [length]);
