/**
 * Convolution and its two transposes, as matmuls that read their windows in place. Images are
 * `[batch, ...spatial, channels]` and filters `[...taps, in / groups, out]`.
 */

import { allAxes, elementCount, type Shape } from "../core/shape.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import type { Value } from "./value.ts";
import { denseView, sliceView } from "./view.ts";
import { convolveByRoutine, goesByRows, toFiltersByRoutine } from "./window-routines.ts";
import { foldTaps, paddedFor, type Slide, spread, windowsOf } from "./windows.ts";

/** The windows with their channels split by group, and the numbers of their axes. */
function groupedWindows(
  p: PrimitiveBuilder,
  x: Value,
  slides: readonly Slide[],
  groups: number,
  outputs: number,
) {
  const windows = windowsOf(p, x, slides);
  const group = windows.rank - 1;
  const channels = windows.shape[group] / groups;
  return {
    windows: windows.reshape(windows.shape.toSpliced(group, 1, groups, channels)),
    positions: [0, ...slides.map((_, at) => 2 * at + 1)],
    taps: slides.map((_, at) => 2 * at + 2),
    group,
    /** With one channel a group, vectors must run across groups or positions, which a matmul's do not. */
    isDepthwise: channels === 1 && (groups > 1 || outputs === 1),
  };
}

/** A copy of `[..., position, tap, group, output]` in which each tap's positions are adjacent. */
const alongRows = (weights: Value): Value => weights.swapAxes(-4, -3).dense().swapAxes(-4, -3);

/** So few would leave most of a matmul's lanes idle. */
const fewOutputs = 4;

/**
 * Multiplies each cell by the filters of all taps at once, with cells in the product's lanes. Each
 * position then adds up what its taps got.
 */
function convolveByCells(
  p: PrimitiveBuilder,
  x: Value,
  filters: Value,
  slides: readonly Slide[],
): Value {
  const [inputs, outputs] = filters.shape.slice(-2);
  const cells = paddedFor(p, x, slides, 0);
  const byTap = filters.swapAxes(-1, -2).reshape([filters.count / inputs, inputs]);
  const planes = p
    .product(byTap, 1, cells.reshape([cells.count / inputs, inputs]).swapAxes(0, 1))
    .reshape([...filters.shape.slice(0, -2), outputs, ...cells.shape.slice(0, -1)]);
  const rank = slides.length;
  const { strides, offset } = planes.view;
  const [output, item, ...spatial] = strides.slice(rank);
  const reaching = planes.through({
    shape: [
      ...slides.map(({ taps }) => taps),
      outputs,
      x.shape[0],
      ...slides.map(({ count }) => count),
    ],
    strides: [
      ...slides.map(({ dilation }, at) => strides[at] + dilation * spatial[at]),
      output,
      item,
      ...spatial,
    ],
    offset,
  });
  const sums = foldTaps(p, "add", [reaching], allAxes(rank));
  return sums.reshape(sums.shape.slice(rank)).permute([...allAxes(rank + 2).slice(1), 0]);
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
  const claimed = convolveByRoutine(p, x, filters, slides, groups);
  if (claimed) return claimed;
  // The products by cell must not take much more room than the image.
  const inputs = filters.shape[filters.rank - 2];
  const isNarrow = groups === 1 && outputs <= fewOutputs && filters.count / inputs <= 2 * inputs;
  if (
    isNarrow &&
    x.count > 0 &&
    slides.every(({ stride }) => stride === 1) &&
    slides.some(({ taps }) => taps > 1)
  )
    return convolveByCells(p, x, filters, slides);
  const { windows, positions, taps, group, isDepthwise } = groupedWindows(
    p,
    x,
    slides,
    groups,
    outputs,
  );
  if (isDepthwise) {
    const weights = filters.reshape([
      ...slides.flatMap(({ taps }) => [1, taps]),
      groups,
      outputs / groups,
    ]);
    const all = windows.shape.with(-1, outputs / groups);
    const row = weights.shape.with(-4, all[all.length - 4]);
    const repeated = goesByRows(filters.shape, groups, slides)
      ? alongRows(weights.broadcastTo(row))
      : weights;
    const operands = [windows.broadcastTo(all), repeated.broadcastTo(all)];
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
  const claimed = toFiltersByRoutine(p, x, y, shape, slides, groups);
  if (claimed) return claimed;
  const outputs = shape[shape.length - 1];
  const { windows, positions, taps, group, isDepthwise } = groupedWindows(
    p,
    x,
    slides,
    groups,
    outputs,
  );
  if (isDepthwise) {
    const spaced = y.reshape([
      y.shape[0],
      ...slides.flatMap(({ count }) => [count, 1]),
      groups,
      outputs / groups,
    ]);
    // One axis alone is summed first, which fuses with the product. Whole rows stay, for the lanes.
    const byTap = (each: Value) => each.permute([...taps, ...positions, group, group + 1]);
    const summed = positions.map((_, at) => taps.length + at);
    const partial = p.reduce(
      "add",
      p.map("multiply", byTap(windows), byTap(spaced)),
      summed.slice(-2, -1),
    );
    return p.reduce("add", partial, summed).reshape(shape);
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
