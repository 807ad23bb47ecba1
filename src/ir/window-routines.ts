/**
 * A device's own routines for sliding windows, whose lanes are channels. They take dense images
 * `[batch, height, width, channels]`, and need no padded copy. A signal is an image of one row.
 */

import { isFloat } from "../core/dtype.ts";
import { elementCount, type Shape } from "../core/shape.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import type { Value } from "./value.ts";
import type { Slide } from "./windows.ts";

/** The fields of a `Slide` along each axis, and how many channels a group reads and writes. */
export type WindowOptions = Readonly<
  Record<
    | `${"row" | "column"}${"First" | "Count" | "Stride" | "Taps" | "Dilation"}`
    | "inputs"
    | "outputs",
    number
  >
>;

/** A matmul fills its vectors well enough with more channels in a group. */
export const widestGroup = 8;
/** A longer sum must go in blocks. */
const mostTerms = 512;

/** Of positions. The gradient of filters has a partial sum for each such patch of each image. */
export const patch = { rows: 16, columns: 256 };

function run(
  p: PrimitiveBuilder,
  routine: string,
  operands: readonly Value[],
  slides: readonly Slide[],
  shape: Shape,
  group = { inputs: 1, outputs: 1 },
): Value {
  const [row, column] = asTwo(slides);
  const options: WindowOptions = {
    ...{ rowFirst: row.first, rowCount: row.count, rowStride: row.stride },
    ...{ rowTaps: row.taps, rowDilation: row.dilation },
    ...{ columnFirst: column.first, columnCount: column.count, columnStride: column.stride },
    ...{ columnTaps: column.taps, columnDilation: column.dilation, ...group },
  };
  const [x, ...others] = operands.map((each) => p.storedAs(each, each.dtype).dense());
  const image = x.reshape([x.shape[0], ...[1, ...x.shape.slice(1)].slice(-3)]);
  return p.routine({ kind: "claimed", routine, options }, [image, ...others], {
    dtype: x.dtype,
    shape,
  });
}

const asTwo = (slides: readonly Slide[]): Slide[] =>
  [{ first: 0, count: 1, stride: 1, taps: 1, dilation: 1 }, ...slides].slice(-2);

const positionsOf = (x: Value, slides: readonly Slide[]): Shape => [
  x.shape[0],
  ...slides.map(({ count }) => count),
];

/** A depthwise convolution of very few channels is better as a map, with whole rows in its lanes. */
export function goesByRows(filters: Shape, groups: number, slides: readonly Slide[]): boolean {
  const [inputs, outputs] = filters.slice(-2);
  return inputs === 1 && outputs === groups && groups < widestGroup && slides.at(-1)?.stride === 1;
}

/** The channels of a group, if the routines serve filters of this shape. */
function groupOf(
  p: PrimitiveBuilder,
  x: Value,
  filters: Shape,
  slides: readonly Slide[],
  groups: number,
) {
  const [inputs, allOutputs] = filters.slice(-2);
  const outputs = allOutputs / groups;
  const isServed =
    p.abilities.windows &&
    slides.length <= 2 &&
    isFloat(x.dtype) &&
    x.count > 0 &&
    Math.max(inputs, outputs) <= (x.dtype === "float32" ? widestGroup : 1) &&
    elementCount(filters) / allOutputs <= mostTerms &&
    !goesByRows(filters, groups, slides);
  return isServed ? { inputs, outputs } : null;
}

export function convolveByRoutine(
  p: PrimitiveBuilder,
  x: Value,
  filters: Value,
  slides: readonly Slide[],
  groups: number,
): Value | null {
  const group = groupOf(p, x, filters.shape, slides, groups);
  const shape = [...positionsOf(x, slides), ...filters.shape.slice(-1)];
  return group && run(p, "grouped", [x, filters], slides, shape, group);
}

export function toFiltersByRoutine(
  p: PrimitiveBuilder,
  x: Value,
  y: Value,
  shape: Shape,
  slides: readonly Slide[],
  groups: number,
): Value | null {
  const group = groupOf(p, x, shape, slides, groups);
  if (!group) return null;
  const [row, column] = asTwo(slides);
  const patches =
    x.shape[0] * Math.ceil(row.count / patch.rows) * Math.ceil(column.count / patch.columns);
  const partial = run(p, "groupedFilters", [x, y], slides, [patches, ...shape], group);
  return p.reduce("add", partial, [0]).reshape(shape);
}

export const maxPoolByRoutine = (p: PrimitiveBuilder, x: Value, slides: readonly Slide[]): Value =>
  run(p, "maxPool", [x], slides, [...positionsOf(x, slides), ...x.shape.slice(-1)]);

/** Zeros like `x`, plus each element of `y` at the first greatest cell of its window. */
export const unpoolByRoutine = (
  p: PrimitiveBuilder,
  x: Value,
  y: Value,
  slides: readonly Slide[],
): Value => run(p, "unpool", [x, y], slides, x.shape);
