/**
 * Convolution and its two transposes, mostly as matmuls that read their windows in place. Images are
 * `[batch, ...spatial, channels]` and filters `[...taps, in / groups, out]`.
 */

import { allAxes, elementCount, type Shape } from "../core/shape.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import { reverse } from "./movement.ts";
import { convolveByCells, isNarrow } from "./narrow-convolution.ts";
import { mostWalkedAxes } from "./product.ts";
import type { Value } from "./value.ts";
import { denseView, sliceView } from "./view.ts";
import { convolveByRoutine, goesByRows, toFiltersByRoutine } from "./window-routines.ts";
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
  };
}

type GroupedWindows = ReturnType<typeof groupedWindows>;

/** With one channel a group, vectors must run across groups or positions, which a matmul's do not. */
const isDepthwise = (filters: Shape, groups: number): boolean =>
  filters.at(-2) === 1 && (groups > 1 || filters.at(-1) === 1);

function convolveByMaps(
  p: PrimitiveBuilder,
  { windows, taps }: GroupedWindows,
  filters: Value,
  slides: readonly Slide[],
  groups: number,
): Value {
  const weights = filters.reshape([
    ...slides.flatMap(({ taps }) => [1, taps]),
    groups,
    filters.shape[filters.rank - 1] / groups,
  ]);
  const all = windows.shape.with(-1, weights.shape[weights.rank - 1]);
  // A copy for each position of a row, so that the row is one run of memory for each tap.
  const alongRows = () =>
    weights
      .broadcastTo(weights.shape.with(-4, all[all.length - 4]))
      .swapAxes(-4, -3)
      .dense()
      .swapAxes(-4, -3);
  const repeated = goesByRows(filters.shape, groups, slides) ? alongRows() : weights;
  const operands = [windows.broadcastTo(all), repeated.broadcastTo(all)];
  return foldTaps(p, "add", operands, taps, (a, b) => p.map("multiply", a, b));
}

function toFiltersByMaps(
  p: PrimitiveBuilder,
  { windows, positions, taps, group }: GroupedWindows,
  y: Value,
): Value {
  const groups = windows.shape[group];
  const [batch, ...counts] = y.shape.slice(0, -1);
  const spaced = y.reshape([
    batch,
    ...counts.flatMap((count) => [count, 1]),
    groups,
    y.shape[y.rank - 1] / groups,
  ]);
  const byTap = (each: Value) => each.permute([...taps, ...positions, group, group + 1]);
  const summed = positions.map((_, at) => taps.length + at);
  // One axis alone is summed first, which fuses with the product. Whole rows stay, for the lanes.
  const partial = p.reduce("add", p.map("multiply", byTap(windows), byTap(spaced)), [summed[1]]);
  return p.reduce("add", partial, summed);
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
  if (isNarrow(x, filters.shape, slides, groups)) return convolveByCells(p, x, filters, slides);
  const grouped = groupedWindows(p, x, slides, groups);
  if (isDepthwise(filters.shape, groups))
    return convolveByMaps(p, grouped, filters, slides, groups).reshape(shape);
  const { windows, positions, taps, group } = grouped;
  const rows = windows.permute([group, ...positions, ...taps, group + 1]);
  const weights = filters.reshape([filters.count / outputs, groups, outputs / groups]);
  if (positions.length <= mostWalkedAxes)
    return p.product(rows, positions.length, weights.swapAxes(0, 1)).swapAxes(0, 1).reshape(shape);
  // Each volume is a product of its own, so that its windows need no copy.
  const each = weights.swapAxes(0, 1);
  const volumes = p.product(
    rows.swapAxes(0, 1),
    slides.length,
    each.broadcastTo([shape[0], ...each.shape]),
  );
  return volumes.swapAxes(1, 2).reshape(shape);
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
  if (isNarrow(x, shape, slides, groups)) return toFiltersBackwards(p, x, y, shape, slides);
  const outputs = shape[shape.length - 1];
  const grouped = groupedWindows(p, x, slides, groups);
  if (isDepthwise(shape, groups)) return toFiltersByMaps(p, grouped, y).reshape(shape);
  const { windows, positions, taps, group } = grouped;
  const rows = windows.permute([group, ...taps, group + 1, ...positions]);
  const columns = y.reshape([y.count / outputs, groups, outputs / groups]).swapAxes(0, 1);
  return p
    .product(rows, taps.length + 1, columns)
    .swapAxes(0, 1)
    .reshape(shape);
}

/** With strides of 1, the windows may as well slide the other way, over `y`. */
function toFiltersBackwards(
  p: PrimitiveBuilder,
  x: Value,
  y: Value,
  shape: Shape,
  slides: readonly Slide[],
): Value {
  const backwards = slides.map((slide, at) => ({
    ...slide,
    first: -slide.first - (slide.taps - 1) * slide.dilation,
    count: x.shape[at + 1],
  }));
  const swapped = [...shape.slice(0, -2), ...shape.slice(-2).reverse()];
  const flipped = convolveToFilters(p, y, x, swapped, backwards, 1).swapAxes(-1, -2);
  return slides.reduce((filters, _, axis) => reverse(filters, axis), flipped);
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
