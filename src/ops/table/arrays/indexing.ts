/** Slices and gathers, and the ops that put their gradients back in place. */

import { integers, numbers, requireDType } from "../../../core/dtype.ts";
import {
  formatShape,
  mergeShapes,
  normalizeAxes,
  normalizeAxis,
  type PartialShape,
  requireRank,
} from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { ceilDivide, minus, plus, times } from "../../../ir/sizes/arithmetic.ts";
import type { Dim } from "../../../ir/sizes/expression.ts";
import { greatest, isAtMost, isLess, least, tie } from "../../../ir/sizes/guards.ts";
import type { Value } from "../../../ir/value.ts";
import { denseView, sliceView, type View } from "../../../ir/view.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { shapeOnly } from "./structure.ts";

const bounds = (doc: string) => attr.sized(attr.list(attr.optional(attr.int()), doc));

const rangeAttrs = {
  axes: attr.list(attr.int(), "The axes to slice."),
  starts: bounds("For each of them, the first index, as in a Python slice."),
  stops: bounds("For each of them, the index to stop before."),
  steps: attr.list(attr.int(), "For each of them, the step, which must not be 0."),
};

interface Ranges<D extends Dim = number> {
  readonly axes: readonly number[];
  readonly starts: readonly (D | null)[];
  readonly stops: readonly (D | null)[];
  readonly steps: readonly number[];
}

/** Python's rule: negative bounds count from the end, and all bounds are clipped. */
function resolveRange<D extends Dim>(
  ranges: Ranges<D>,
  index: number,
  size: D,
): [start: D | number, length: D | number] {
  type Size = D | number;
  const step = ranges.steps[index];
  const [low, high]: Size[] = step > 0 ? [0, size] : [-1, minus<D>(size, 1)];
  const clip = (bound: D | null, absent: Size): Size => {
    if (bound === null) return absent;
    return least(greatest<Size>(isLess(bound, 0) ? plus<D>(bound, size) : bound, low), high);
  };
  const start = clip(ranges.starts[index], step > 0 ? low : high);
  const stop = clip(ranges.stops[index], step > 0 ? high : low);
  const span = times<D>(minus<D>(stop, start), Math.sign(step));
  return isAtMost(span, 0) ? [0, 0] : [start, ceilDivide<D>(span, Math.abs(step))];
}

function slicedShape(shape: PartialShape, ranges: Ranges): PartialShape {
  const { axes, starts, stops, steps } = ranges;
  if ([starts, stops, steps].some(({ length }) => length !== axes.length)) {
    throw invalid(`starts, stops and steps must each have ${axes.length} entries, as axes has`);
  }
  if (steps.includes(0)) throw invalid(`steps must not be 0, got ${formatShape(steps)}`);
  if (shape === null) return null;
  const sliced = normalizeAxes(axes, shape.length);
  return shape.map((size, axis) => {
    const index = sliced.indexOf(axis);
    if (index < 0 || size === null) return size;
    const isOpen = [starts[index], stops[index]].includes(attr.unknownSize);
    return isOpen ? null : resolveRange(ranges, index, size)[1];
  });
}

function slicedView(whole: View<Dim>, ranges: Ranges<Dim>): View<Dim> {
  return normalizeAxes(ranges.axes, whole.shape.length).reduce((view, axis, index) => {
    const [start, length] = resolveRange(ranges, index, whole.shape[axis]);
    return sliceView(
      view,
      axis,
      start,
      length,
      length === 0 || length === 1 ? 1 : ranges.steps[index],
    );
  }, whole);
}

export const slice = defineOp({
  name: "slice",
  namespace: "raw",
  doc: "Python slices with fixed bounds. They work on axes of unknown size.",
  inputs: ["x"],
  attrs: rangeAttrs,
  infer: ({ x, ...ranges }) => ({ dtype: x.dtype, shape: slicedShape(x.shape, ranges) }),
  sizes([x], ranges) {
    if (ranges.axes.length === 0) return x;
    const [start, length] = resolveRange(ranges, 0, x.length);
    return Array.from({ length }, (_, at) => x[start + at * ranges.steps[0]]);
  },
  lower: ({ x, ...ranges }) => x.through(slicedView(x.layout, ranges)),
  gradient: {
    x: ({ upstream, x, axes, starts, stops, steps }): Tensor =>
      unslice(upstream, shapeOnly(x), { axes, starts, stops, steps }),
  },
});

export const unslice = defineOp({
  name: "unslice",
  namespace: "raw",
  doc: "Zeros with the shape of `like`, and `x` in the place that `slice` would read.",
  inputs: ["x", "like"],
  standalone: ["like"],
  attrs: rangeAttrs,
  infer({ x, like, ...ranges }) {
    mergeShapes(x.shape, slicedShape(like.shape, ranges));
    return { dtype: x.dtype, shape: like.shape };
  },
  lower({ p, x, like, output: { dtype }, ...ranges }) {
    const place = slicedView(denseView(like.dims), ranges);
    for (const [axis, size] of place.shape.entries()) tie(size, x.dims[axis]);
    return p.assemble({ dtype, shape: like.dims }, [{ value: x, place }]);
  },
  gradient: {
    x: ({ upstream, axes, starts, stops, steps }): Tensor =>
      slice(upstream, { axes, starts, stops, steps }),
  },
});

export function takenShape(
  shape: PartialShape,
  indices: TensorSpec,
  axis: number | null,
): PartialShape {
  requireDType("indices", indices.dtype, integers);
  if (axis === null) requireRank("without an axis, x", shape, 1);
  if (shape === null) return null;
  const at = normalizeAxis(axis ?? 0, shape.length);
  return indices.shape && shape.toSpliced(at, 1, ...indices.shape);
}

function checkedAlong(p: PrimitiveBuilder, indices: Value, x: Value, axis: number | null) {
  const at = normalizeAxis(axis ?? 0, x.rank);
  return [p.checkIndex(indices, x.dims[at], { wrap: true }), at] as const;
}

const takeAxis = attr.optional(attr.int("The axis to index. Only a vector may leave it out."));

export const take = defineOp({
  name: "take",
  doc: "The entries at `indices` along an axis. Negative indices count from the end, and one out of range is an error.",
  inputs: ["x", "indices"],
  standalone: ["indices"],
  attrs: { axis: takeAxis },
  checksValues: true,
  infer: ({ x, indices, axis }) => ({ dtype: x.dtype, shape: takenShape(x.shape, indices, axis) }),
  sizes([x, indices]) {
    const taken = indices.flatMap((index) => {
      const size = typeof index === "number" ? x.at(index) : undefined;
      return size === undefined ? [] : [size];
    });
    return taken.length === indices.length ? taken : null;
  },
  lower: ({ p, x, indices, axis }) => p.gather(x, ...checkedAlong(p, indices, x, axis)),
  gradient: {
    x: ({ upstream, x, indices, axis }): Tensor =>
      untake(upstream, indices, shapeOnly(x), { axis }),
  },
});

export const untake = defineOp({
  name: "untake",
  namespace: "raw",
  doc: "Zeros with the shape of `like`, plus `x` in the places that `take` would read.",
  inputs: ["x", "indices", "like"],
  standalone: ["indices", "like"],
  attrs: { axis: takeAxis },
  checksValues: true,
  infer({ x, indices, like, axis }) {
    mergeShapes(x.shape, takenShape(like.shape, indices, axis));
    return { dtype: requireDType("x", x.dtype, numbers), shape: like.shape };
  },
  lower: ({ p, x, indices, like, axis }) =>
    p.scatterAdd(like.dims, x, ...checkedAlong(p, indices, like, axis)),
  gradient: { x: ({ upstream, indices, axis }): Tensor => take(upstream, indices, { axis }) },
});

const stepsFrom = defineOp({
  name: "steps_from",
  namespace: "raw",
  doc: "The int64 vector `start, start + step, ...` of a fixed length.",
  inputs: ["start"],
  attrs: { length: attr.sized(attr.size("The number of entries.")), step: attr.int("The step.") },
  infer({ start, length }) {
    requireDType("start", start.dtype, integers);
    requireRank("start", start.shape, 0);
    return { dtype: "int64", shape: [length] };
  },
  lower: ({ p, start, length, step }) =>
    p.map("add", start.cast("int64"), p.map("multiply", p.iota([length], 0), step)),
  gradient: notDifferentiable,
});

export const sliceAt = defineOp({
  name: "slice_at",
  exact: true,
  namespace: "raw",
  doc: "A slice of one axis whose start is data, so that moving it needs no new signature.",
  inputs: ["x", "start"],
  standalone: ["start"],
  attrs: {
    axis: attr.int("The axis to slice."),
    length: attr.size("The number of entries to take."),
    step: attr.withDefault(attr.int("The step between them."), 1),
  },
  checksValues: true,
  compose: ({ x, start, axis, length, step }) =>
    take(x, stepsFrom(start, { length, step }), { axis }),
});
