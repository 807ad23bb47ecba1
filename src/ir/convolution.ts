/**
 * Convolution and its two transposes, as matmuls that read their windows in place. Images are
 * `[batch, ...spatial, channels]` and filters `[...taps, in / groups, out]`.
 */

import { isFloat } from "../core/dtype.ts";
import { allAxes, elementCount, type Shape } from "../core/shape.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import type { Value } from "./value.ts";
import { denseView, sliceView } from "./view.ts";
import { foldTaps, type Slide, spread, windowsOf } from "./windows.ts";

/** The windows with their channels split by group, and the numbers of their axes. */
function groupedWindows(p: PrimitiveBuilder, x: Value, slides: readonly Slide[], groups: number) {
  const windows = windowsOf(p, x, slides);
  const group = windows.rank - 1;
  const channels = windows.shape[group] / groups;
  return {
    windows: windows.reshape(windows.shape.toSpliced(group, 1, groups, channels)),
    positions: [0, ...slides.map((_, at) => 2 * at + 1)],
    taps: slides.map((_, at) => 2 * at + 2),
    group,
    /** With one channel a group, vectors must run across groups, which a matmul's do not. */
    isDepthwise: groups > 1 && channels === 1,
  };
}

/** The fields of a `Slide` along each axis. */
export type DepthwiseOptions = Readonly<
  Record<`${"row" | "column"}${"First" | "Count" | "Stride" | "Dilation"}`, number>
>;

/** Fewer channels would leave most lanes idle, and a sum of more taps must go in blocks. */
const [leastDepthwiseChannels, mostDepthwiseTaps] = [8, 256];

/**
 * One filter for each channel, by a device's own routine. That takes a dense image
 * `[batch, height, width, channels]` and dense filters `[rows, columns, channels]`.
 */
function byDepthwiseRoutine(
  p: PrimitiveBuilder,
  x: Value,
  filters: Value,
  slides: readonly Slide[],
): Value | null {
  const [batch, channels] = [x.shape[0], x.shape[x.rank - 1]];
  const [inputs, outputs] = filters.shape.slice(-2);
  if (!p.abilities.depthwise || !isFloat(x.dtype) || x.count === 0 || slides.length > 2)
    return null;
  if (inputs > 1 || outputs !== channels) return null;
  if (channels < leastDepthwiseChannels || filters.count / channels > mostDepthwiseTaps)
    return null;
  const still = { first: 0, count: 1, stride: 1, taps: 1, dilation: 1 };
  const [row, column] = [still, ...slides].slice(-2);
  const options: DepthwiseOptions = {
    rowFirst: row.first,
    rowCount: row.count,
    rowStride: row.stride,
    rowDilation: row.dilation,
    columnFirst: column.first,
    columnCount: column.count,
    columnStride: column.stride,
    columnDilation: column.dilation,
  };
  const operands = [
    x.reshape([batch, ...[1, ...x.shape.slice(1)].slice(-3)]),
    filters.reshape([row.taps, column.taps, channels]),
  ].map((each) => p.storedAs(each, x.dtype).dense());
  const result = { dtype: x.dtype, shape: [batch, row.count, column.count, channels] };
  return p.routine({ kind: "claimed", routine: "depthwise", options }, operands, result);
}

export function convolve(
  p: PrimitiveBuilder,
  x: Value,
  filters: Value,
  slides: readonly Slide[],
  groups: number,
): Value {
  const outputs = filters.shape[filters.rank - 1];
  const shape = [x.shape[0], ...slides.map(({ count }) => count), outputs];
  if (filters.count === 0 || elementCount(shape) === 0) return p.full(shape, 0, x.dtype);
  const claimed = byDepthwiseRoutine(p, x, filters, slides);
  if (claimed) return claimed.reshape(shape);
  const { windows, positions, taps, group, isDepthwise } = groupedWindows(p, x, slides, groups);
  if (isDepthwise) {
    const weights = filters.reshape([
      ...slides.flatMap(({ taps }) => [1, taps]),
      groups,
      outputs / groups,
    ]);
    const all = windows.shape.with(-1, outputs / groups);
    const operands = [windows.broadcastTo(all), weights.broadcastTo(all)];
    return foldTaps(p, "add", operands, taps, (a, b) => p.map("multiply", a, b)).reshape(shape);
  }
  const rows = windows.permute([group, ...positions, ...taps, group + 1]);
  const weights = filters.reshape([filters.count / outputs, groups, outputs / groups]);
  return p.product(rows, positions.length, weights.swapAxes(0, 1)).swapAxes(0, 1).reshape(shape);
}

/** The transpose of `convolve` in its filters, which have `shape`. */
export function convolveToFilters(
  p: PrimitiveBuilder,
  x: Value,
  y: Value,
  shape: Shape,
  slides: readonly Slide[],
  groups: number,
): Value {
  if (y.count === 0 || elementCount(shape) === 0) return p.full(shape, 0, x.dtype);
  const outputs = shape[shape.length - 1];
  const { windows, positions, taps, group, isDepthwise } = groupedWindows(p, x, slides, groups);
  if (isDepthwise) {
    const spaced = y.reshape([
      y.shape[0],
      ...slides.flatMap(({ count }) => [count, 1]),
      groups,
      outputs / groups,
    ]);
    // The innermost axis alone is summed first, which fuses with the product.
    const partial = p.reduce("add", p.map("multiply", windows, spaced), positions.slice(-1));
    return p.reduce("add", partial, positions).reshape(shape);
  }
  const rows = windows.permute([group, ...taps, group + 1, ...positions]);
  const columns = y.reshape([y.count / outputs, groups, outputs / groups]).swapAxes(0, 1);
  return p
    .product(rows, taps.length + 1, columns)
    .swapAxes(0, 1)
    .reshape(shape);
}

/** `y` with `stride - 1` zeros between its positions. */
function dilated(p: PrimitiveBuilder, y: Value, slides: readonly Slide[]): Value {
  const sizes = slides.map(({ count, stride }) => (count - 1) * stride + 1);
  const shape = y.shape.toSpliced(1, slides.length, ...sizes);
  const place = slides.reduce(
    (view, { count, stride }, at) => sliceView(view, at + 1, 0, count, stride),
    denseView(shape),
  );
  return p.assemble({ dtype: y.dtype, shape }, [{ value: y, place }]);
}

/** The transpose of `convolve` in its image, which has `shape`: a convolution for each phase. */
export function convolveToImage(
  p: PrimitiveBuilder,
  y: Value,
  filters: Value,
  shape: Shape,
  slides: readonly Slide[],
  groups: number,
): Value {
  if (y.count === 0 || filters.count === 0 || elementCount(shape) === 0)
    return p.full(shape, 0, y.dtype);
  if (slides.some(({ stride, dilation }) => stride > 1 && dilation > 1)) {
    const unstrided = slides.map((slide) => ({ ...slide, stride: 1 }));
    return convolveToImage(p, dilated(p, y, slides), filters, shape, unstrided, groups);
  }
  const rank = slides.length;
  const [inputs, outputs] = filters.shape.slice(rank);
  const split = filters.reshape([...filters.shape.slice(0, -1), groups, outputs / groups]);
  const { strides, offset } = split.view;
  const [input, group, output] = strides.slice(rank);
  return spread(p, { dtype: y.dtype, shape }, slides, (phases) => {
    const turns = phases.map(({ source }) => source.taps);
    const cells = phases.map((phase) => phase.cells);
    const flipped = split.through({
      shape: [...turns, outputs / groups, groups, ...cells, inputs],
      strides: [
        ...phases.map(({ stride }, at) => -stride * strides[at]),
        output,
        group,
        ...strides.slice(0, rank),
        input,
      ],
      offset: phases.reduce((sum, { lastTap }, at) => sum + lastTap * strides[at], offset),
    });
    const weights = flipped.reshape([
      ...turns,
      outputs / groups,
      groups * elementCount(cells) * inputs,
    ]);
    const sums = convolve(
      p,
      y,
      weights,
      phases.map(({ source }) => source),
      groups,
    );
    const interleaved = allAxes(rank).flatMap((at) => [at + 1, rank + 2 + at]);
    const placed = sums
      .reshape([...sums.shape.slice(0, -1), groups, ...cells, inputs])
      .permute([0, ...interleaved, rank + 1, 2 * rank + 2]);
    return placed.reshape([...placed.shape.slice(0, -2), groups * inputs]);
  });
}
