/** Sliding windows over the spatial axes of `[batch, ...spatial, channels]`, as views. */

import type { Scalar } from "../core/scalar.ts";
import { elementCount, type Shape } from "../core/shape.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import type { Reducer } from "./primitives.ts";
import type { Value } from "./value.ts";
import { denseView, sliceView } from "./view.ts";

/** Along one axis, tap `t` of window `i` is cell `first + i * stride + t * dilation`. */
export interface Slide {
  readonly first: number;
  readonly count: number;
  readonly stride: number;
  readonly taps: number;
  readonly dilation: number;
}

/** More taps are folded by a reduction, since each would take a load of its own in one kernel. */
const mostUnrolledTaps = 32;

export interface Range {
  readonly axis: number;
  readonly first: number;
  readonly size: number;
}

/** The part of `x` in `ranges`, with `fill` wherever they reach outside it. */
export function region(
  p: PrimitiveBuilder,
  x: Value,
  ranges: readonly Range[],
  fill: Scalar,
): Value {
  const shape = ranges.reduce((sizes, { axis, size }) => sizes.with(axis, size), x.shape);
  // An axis that only repeats is padded once.
  const repeats = (axis: number) =>
    x.view.strides[axis] === 0 && ranges.every((range) => range.axis !== axis);
  const repeated = x.shape.findIndex((size, axis) => size > 1 && repeats(axis));
  if (repeated >= 0) return region(p, x.slice(repeated, 0, 1), ranges, fill).broadcastTo(shape);
  const parts = [];
  let [value, place] = [x, denseView(shape)];
  for (const { axis, first, size } of ranges) {
    const start = Math.min(size, Math.max(0, -first));
    const end = Math.max(start, Math.min(size, x.shape[axis] - first));
    for (const border of [
      sliceView(place, axis, 0, start),
      sliceView(place, axis, end, size - end),
    ])
      parts.push({ value: p.full(border.shape, fill, x.dtype), place: border });
    value = value.slice(axis, first + start, end - start);
    place = sliceView(place, axis, start, end - start);
  }
  if (value.count === elementCount(shape)) return value.count > 0 ? value : value.reshape(shape);
  return p.assemble({ dtype: x.dtype, shape }, [...parts, { value, place }]);
}

/** The cells that the windows cover. */
export function paddedFor(
  p: PrimitiveBuilder,
  x: Value,
  slides: readonly Slide[],
  fill: Scalar,
): Value {
  const ranges = slides.map(({ first, count, stride, taps, dilation }, at) => ({
    axis: at + 1,
    first,
    size: (count - 1) * stride + (taps - 1) * dilation + 1,
  }));
  return region(p, x, ranges, fill);
}

/**
 * `[batch, position, tap, position, tap, ..., channels]`. In this order, windows that tile `x` are a
 * mere reshape of it.
 */
export function windowsOf(
  p: PrimitiveBuilder,
  x: Value,
  slides: readonly Slide[],
  fill: Scalar = 0,
): Value {
  const inner = slides.flatMap(({ count, taps }) => [count, taps]);
  const shape = [x.shape[0], ...inner, ...x.shape.slice(-1)];
  if (elementCount(shape) === 0) return p.full(shape, fill, x.dtype);
  const padded = paddedFor(p, x, slides, fill);
  const { strides, offset } = padded.view;
  const steps = slides.flatMap(({ stride, dilation }, at) =>
    [stride, dilation].map((step) => step * strides[at + 1]),
  );
  return padded.through({ shape, strides: [strides[0], ...steps, ...strides.slice(-1)], offset });
}

/** Folds `term` of the operands over `axes`, which stay with size 1. The operands have one shape. */
export function foldTaps(
  p: PrimitiveBuilder,
  fn: Reducer,
  operands: readonly Value[],
  axes: readonly number[],
  term: (...operands: Value[]) => Value = (x) => x,
): Value {
  const [{ shape }] = operands;
  const taps = elementCount(axes.map((axis) => shape[axis]));
  if (taps === 0 || taps > mostUnrolledTaps) return p.reduce(fn, term(...operands), axes);
  const slices = axes.reduce(
    (all, axis) =>
      all.flatMap((each) =>
        Array.from({ length: shape[axis] }, (_, tap) => each.map((x) => x.slice(axis, tap, 1))),
      ),
    [operands],
  );
  return slices.map((each) => term(...each)).reduce((total, next) => p.map(fn, total, next));
}

/**
 * Seen backwards, a strided axis falls into rows of `stride` cells. A phase is some adjacent cells
 * of every row, which are reached by the same number of taps. Cell `c` of its row `i` is reached from
 * window `t` of `source`'s window `i`, through tap `lastTap + c - t * stride`.
 */
export interface Phase {
  readonly firstCell: number;
  readonly cells: number;
  readonly lastTap: number;
  readonly stride: number;
  readonly source: Slide;
}

function phasesOf({ first, stride, taps, dilation }: Slide, rows: number): Phase[] {
  const [turns, longer] = [Math.floor(taps / stride), taps % stride];
  const phase = (firstCell: number, cells: number, reached: number): Phase => ({
    firstCell,
    cells,
    lastTap: firstCell + (reached - 1) * stride,
    stride,
    source: {
      first: Math.floor(-first / stride) - (reached - 1) * dilation,
      count: rows,
      stride: 1,
      taps: reached,
      dilation,
    },
  });
  const both = [phase(0, longer, turns + 1), phase(longer, stride - longer, turns)];
  return both.filter(({ cells, source }) => cells > 0 && source.taps > 0);
}

/**
 * The transpose of a sliding op: a value of `shape` in which each cell gathers what reaches it, so
 * no two threads write one cell. `gather` gives `[batch, row, cell, row, cell, ..., channels]` for
 * one phase of each axis. An axis may have a stride or a dilation, not both.
 */
export function spread(
  p: PrimitiveBuilder,
  like: Pick<Value, "dtype" | "shape">,
  slides: readonly Slide[],
  gather: (phases: readonly Phase[]) => Value,
): Value {
  const { dtype, shape } = like;
  const skipped = slides.map(({ first, stride }) => -first % stride);
  const rows = slides.map(({ stride }, at) => Math.ceil((skipped[at] + shape[at + 1]) / stride));
  const around = (inner: Shape): Shape => [shape[0], ...inner, ...shape.slice(-1)];
  const grid = denseView(around(slides.flatMap(({ stride }, at) => [rows[at], stride])));
  const choices = slides.reduce<Phase[][]>(
    (all, slide, at) =>
      all.flatMap((some) => phasesOf(slide, rows[at]).map((one) => [...some, one])),
    [[]],
  );
  const parts = choices.map((phases) => ({
    value: gather(phases),
    place: phases.reduce(
      (view, { firstCell, cells }, at) => sliceView(view, 2 * at + 2, firstCell, cells),
      grid,
    ),
  }));
  const isAll = parts[0]?.value.count === elementCount(grid.shape);
  const whole = isAll ? parts[0].value : p.assemble({ dtype, shape: grid.shape }, parts);
  return skipped.reduce(
    (value, start, at) => value.slice(at + 1, start, shape[at + 1]),
    whole.reshape(around(slides.map(({ stride }, at) => rows[at] * stride))),
  );
}

/** The transpose of `windowsOf`: zeros of `shape`, plus each tap in the place that it came from. */
export function sumWindows(
  p: PrimitiveBuilder,
  windows: Value,
  shape: Shape,
  slides: readonly Slide[],
): Value {
  if (windows.count === 0) return p.full(shape, 0, windows.dtype);
  return spread(p, { dtype: windows.dtype, shape }, slides, (phases) => {
    const ranges = phases.map(({ source: { first, count, taps } }, at) => ({
      axis: 2 * at + 1,
      first,
      size: count + taps - 1,
    }));
    const used = phases.reduce(
      (value, { firstCell, cells, lastTap }, at) =>
        value.slice(2 * at + 2, firstCell, lastTap + cells - firstCell),
      windows,
    );
    const padded = region(p, used, ranges, 0);
    const { strides } = padded.view;
    let { offset } = padded.view;
    const axes = phases.flatMap(({ firstCell, cells, lastTap, stride, source }, at) => {
      const [position, tap] = strides.slice(2 * at + 1);
      offset += (lastTap - firstCell) * tap;
      return [
        { size: source.count, step: position },
        { size: source.taps, step: position - stride * tap },
        { size: cells, step: tap },
      ];
    });
    const reaching = padded.through({
      shape: [shape[0], ...axes.map(({ size }) => size), ...shape.slice(-1)],
      strides: [strides[0], ...axes.map(({ step }) => step), ...strides.slice(-1)],
      offset,
    });
    const turns = phases.map((_, at) => 3 * at + 2);
    const sums = foldTaps(p, "add", [reaching], turns);
    return sums.reshape(sums.shape.filter((_, axis) => !turns.includes(axis)));
  });
}
