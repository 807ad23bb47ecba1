/** Padding, with NumPy's modes. */

import { requireStorable } from "../../../core/dtype.ts";
import { formatShape, type PartialShape, requireRank } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { join, reverse } from "../../../ir/movement.ts";
import { minus, plus } from "../../../ir/sizes/arithmetic.ts";
import type { Dim } from "../../../ir/sizes/expression.ts";
import { numberOf } from "../../../ir/sizes/guards.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { where } from "../elementwise/logic.ts";
import { zerosLike } from "./creation.ts";
import { sentBack } from "./positions.ts";
import { shapeOnly } from "./structure.ts";

const modes = ["constant", "edge", "reflect", "symmetric", "wrap"] as const;

type Mode = (typeof modes)[number];

interface Widths<D extends Dim = number> {
  readonly before: readonly D[];
  readonly after: readonly D[];
}

const widthAttrs = {
  before: attr.sized(
    attr.list(attr.size(), "The width at the start: one for all axes, or one for each."),
  ),
  after: attr.sized(attr.list(attr.size(), "The width at the end, likewise.")),
};

const widthsAt = <D extends Dim>(
  { before, after }: Widths<D>,
  axis: number,
): [before: D, after: D] => [before[axis] ?? before[0], after[axis] ?? after[0]];

function resized(shape: PartialShape, widths: Widths, sign: 1 | -1): PartialShape {
  if (shape === null) return null;
  if ([widths.before, widths.after].some(({ length }) => length !== 1 && length !== shape.length)) {
    throw invalid(`needs widths for all axes or for each axis of shape ${formatShape(shape)}`);
  }
  return shape.map((size, axis) => {
    const [before, after] = widthsAt(widths, axis);
    const result = size === null ? null : size + sign * (before + after);
    if (result === null || !(result < 0)) return result;
    throw invalid(`cannot remove ${before + after} from axis ${axis} of ${formatShape(shape)}`);
  });
}

/** The `width` elements that follow the end of `x`. */
function continuation(p: PrimitiveBuilder, x: Value, axis: number, width: number, mode: Mode) {
  const size = x.shape[axis];
  if (mode === "edge" || size === 1) {
    return x.slice(axis, size - 1, 1).broadcastTo(x.shape.with(axis, width));
  }
  const shared = mode === "reflect" ? 1 : 0;
  const cycle = (mode === "wrap" ? [x] : [reverse(x, axis), x]).map((part) =>
    part.slice(axis, shared, size - shared),
  );
  if (width <= size - shared) return cycle[0].slice(axis, 0, width);
  const period = join(p, cycle, axis);
  const times = Math.ceil(width / period.shape[axis]);
  return period
    .reshape(period.shape.toSpliced(axis, 0, 1))
    .broadcastTo(period.shape.toSpliced(axis, 0, times))
    .reshape(x.shape.with(axis, times * period.shape[axis]))
    .slice(axis, 0, width);
}

export const pad = defineOp({
  name: "pad",
  namespace: "raw",
  doc: "Extends a tensor at both ends of each axis, as NumPy's `pad` does.",
  inputs: ["x", "constant_values"],
  attrs: {
    ...widthAttrs,
    mode: attr.withDefault(attr.choice(modes, "Where the new elements come from."), "constant"),
  },
  scalarDType: (_attrs, _kind, ofTensors) => ofTensors,
  infer({ x, constant_values, mode, ...widths }) {
    requireRank("constant_values", constant_values.shape, 0);
    requireStorable(constant_values.dtype, x.dtype);
    const shape = resized(x.shape, widths, 1);
    if (
      mode !== "constant" &&
      x.shape?.some((size, axis) => size === 0 && (shape?.[axis] ?? 0) > 0)
    ) {
      throw invalid(`mode ${mode} cannot extend an empty axis, got shape ${formatShape(x.shape)}`);
    }
    return { dtype: x.dtype, shape };
  },
  lower({ p, x, constant_values, mode, output, ...widths }) {
    const fill = constant_values.cast(output.dtype);
    if (x.size === 0) {
      const shape = x.dims.map((size, axis) => widthsAt(widths, axis).reduce(plus<Dim>, size));
      return fill.broadcastTo(shape);
    }
    return x.dims.reduce((inner, _, axis) => {
      const [before, after] = widthsAt(widths, axis);
      if (before === 0 && after === 0) return inner;
      const beyond = (from: Value, width: Dim) =>
        mode === "constant"
          ? fill.broadcastTo(inner.dims.with(axis, width))
          : continuation(p, from, axis, numberOf(width), mode);
      const lead = reverse(beyond(reverse(inner, axis), before), axis);
      return join(p, [lead, inner, beyond(inner, after)], axis);
    }, x);
  },
  gradient: {
    x: ({ upstream, x, before, after, mode }): Tensor =>
      mode === "constant"
        ? crop(upstream, { before, after })
        : sentBack(upstream, x, (from) => pad(from, 0n, { before, after, mode })),
    constant_values({ upstream, x, before, after, mode }): Tensor {
      const inside = zerosLike(shapeOnly(x), { dtype: "bool" });
      return where(pad(inside, mode === "constant", { before, after }), upstream, 0);
    },
  },
});

export const crop = defineOp({
  name: "crop",
  namespace: "raw",
  doc: "Removes elements from both ends of each axis, which undoes `pad`.",
  inputs: ["x"],
  attrs: widthAttrs,
  infer: ({ x, ...widths }) => ({ dtype: x.dtype, shape: resized(x.shape, widths, -1) }),
  lower: ({ x, ...widths }) =>
    x.dims.reduce((rest, size, axis) => {
      const [before, after] = widthsAt(widths, axis);
      return rest.slice(axis, before, minus(size, plus(before, after)));
    }, x),
  gradient: { x: ({ upstream, before, after }): Tensor => pad(upstream, 0, { before, after }) },
});
