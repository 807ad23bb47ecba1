/** Variance and standard deviation, which neither a large mean nor a large square spoils. */

import { floats, inexact, isComplex, realOf, requireDType, widened } from "../../../core/dtype.ts";
import { allAxes, normalizeAxes } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { countOf, type Deviations, deviationsOf } from "../../../ir/scaling.ts";
import { isAtMost, numberOf } from "../../../ir/sizes/guards.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { asFloat } from "../../elementwise.ts";
import { broadcastLike, castTo, stopGradient } from "../arrays/structure.ts";
import {
  add,
  divide,
  divNoNan,
  multiply,
  reciprocal,
  subtract,
} from "../elementwise/arithmetic.ts";
import {
  type Axes,
  axesAttrs,
  countAlong,
  mean,
  reducedDims,
  reducedShape,
  withAxesKept,
} from "./reduction.ts";

export const scaledDeviations = defineMultiOp({
  name: "scaled_deviations",
  namespace: "raw",
  doc: "Each element's distance from the mean, times a `scale` that keeps its square in range. The scale passes no gradient.",
  inputs: ["x"],
  attrs: { axis: axesAttrs.axis },
  outputs: ["deviations", "scale"],
  infer: ({ x, axis }) => [
    { dtype: widened(requireDType("x", x.dtype, inexact)), shape: x.shape },
    { dtype: widened(realOf(x.dtype)), shape: reducedShape(x.shape, { axis, keepdims: true }) },
  ],
  lower({ p, x, axis }) {
    const { centred, scale } = deviationsOf(p, x, normalizeAxes(axis, x.rank), { small: true });
    return [centred, scale];
  },
  gradient: {
    x({ upstreams: [upstream], outputs: [, scale], axis }) {
      if (!upstream) return [null];
      const centred = subtract(upstream, mean(upstream, { axis, keepdims: true }));
      return multiply(centred, stopGradient(scale));
    },
  },
});

type Spread = "var" | "std";

function spreadOf(p: PrimitiveBuilder, name: Spread, of: Deviations, factor: number): Value {
  const variance = factor === 1 ? of.variance : p.map("multiply", of.variance, factor);
  const once = name === "std" ? p.map("sqrt", variance) : p.map("divide", variance, of.scale);
  return p.map("divide", once, of.scale);
}

/** `std` is the op's output, and null for the variance. */
function spreadGradient(
  upstream: Tensor,
  x: Tensor,
  std: Tensor | null,
  correction: number,
  axes: Axes,
): Tensor {
  const count = countAlong(x, axes.axis);
  const freedom =
    typeof count === "bigint"
      ? Number(count) - correction
      : subtract(castTo(count, upstream.dtype), correction);
  const slope = withAxesKept(divide(upstream, freedom), axes);
  const [deviations, given] = scaledDeviations(x, { axis: axes.axis });
  const scale = stopGradient(given);
  return std
    ? multiply(divNoNan(deviations, multiply(withAxesKept(std, axes), scale)), slope)
    : multiply(multiply(deviations, reciprocal(scale)), multiply(slope, 2));
}

function spread(name: Spread, doc: string) {
  return defineOp({
    name,
    doc: `${doc} It is NaN unless there are more elements than \`correction\`.`,
    inputs: ["x"],
    attrs: {
      axis: axesAttrs.axis,
      correction: attr.withDefault(attr.float("Taken from the count; 1 is Bessel's."), 0),
      keepdims: axesAttrs.keepdims,
    },
    infer: ({ x, defaultFloat, ...axes }) => ({
      dtype: realOf(asFloat(x.dtype, defaultFloat)),
      shape: reducedShape(x.shape, axes),
    }),
    lower({ p, x, axis, correction, keepdims, output: { dtype } }) {
      const shape = reducedDims(x.dims, { axis, keepdims });
      const axes = normalizeAxes(axis, x.rank);
      const count = countOf(x, axes);
      if (count === 0 || isAtMost(count, correction)) return p.full(shape, Number.NaN, dtype);
      const terms = isComplex(x.dtype) ? x : nearZero(p, x, axes).cast(dtype);
      const deviations = deviationsOf(p, terms, axes, { small: true });
      const factor = correction === 0 ? 1 : numberOf(count) / (numberOf(count) - correction);
      return spreadOf(p, name, deviations, factor).reshape(shape);
    },
    gradient: {
      x: ({ upstream, x, output, correction, ...axes }): Tensor =>
        spreadGradient(upstream, x, name === "std" ? output : null, correction, axes),
    },
  });
}

/** Wide integers, less their minimum, since a float would round their differences away. */
function nearZero(p: PrimitiveBuilder, x: Value, axes: readonly number[]): Value {
  if (!["int32", "uint32", "int64", "uint64"].includes(x.dtype)) return x;
  return p.map("subtract", x.cast("uint64"), p.reduce("minimum", x, axes).cast("uint64"));
}

export const variance = spread("var", "The mean squared distance from the mean.");
export const std = spread("std", "The square root of the variance, with gradient 0 where it is 0.");

function momentAxes(shape: readonly unknown[] | null, axis: Axes["axis"]): Axes {
  if (axis) return { axis, keepdims: false };
  if (shape === null) throw invalid("needs inputs of known rank; give one with ensure_shape");
  return { axis: allAxes(Math.max(0, shape.length - 1)), keepdims: false };
}

export const moments = defineMultiOp({
  name: "moments",
  namespace: "nn",
  doc: "The mean and the variance, for `batch_norm`.",
  inputs: ["x"],
  attrs: {
    axis: attr.optional(
      attr.list(attr.int(), "The axes to reduce; by default, all but the channels."),
    ),
  },
  outputs: ["mean", "variance"],
  infer({ x, axis }) {
    const dtype = requireDType("x", x.dtype, floats);
    const shape = reducedShape(x.shape, momentAxes(x.shape, axis));
    return [0, 1].map(() => ({ dtype, shape }));
  },
  lower({ p, x, axis }) {
    const reduced = momentAxes(x.dims, axis);
    const [axes, shape] = [normalizeAxes(reduced.axis, x.rank), reducedDims(x.dims, reduced)];
    const deviations = deviationsOf(p, x, axes, { small: true });
    const centre = p.map("divide", deviations.mean, deviations.scale);
    return [centre, spreadOf(p, "var", deviations, 1)].map((each) => each.reshape(shape));
  },
  gradient: {
    x({ upstreams: [ofMean, ofVariance], x, axis }) {
      const axes = momentAxes(x.shape, axis);
      const shared = ofMean && divide(withAxesKept(ofMean, axes), countAlong(x, axes.axis));
      if (!ofVariance) return broadcastLike(shared as Tensor, x);
      const own = spreadGradient(ofVariance, x, null, 0, axes);
      return shared ? add(own, shared) : own;
    },
  },
});
