/** Layers that give their inputs a standard size. */

import { floats, requireDType } from "../../../core/dtype.ts";
import { allAxes, maxRank, normalizeAxes, requireRank } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { countOf, type Deviations, deviationsOf, sumOfSquares } from "../../../ir/scaling.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { onesLike } from "../arrays/creation.ts";
import { castTo, stopGradient } from "../arrays/structure.ts";
import { add, divide, multiply, negative, subtract } from "../elementwise/arithmetic.ts";
import { sqrt } from "../elementwise/exponential.ts";
import { countAlong, reducedShape, sum } from "../statistics/reduction.ts";
import { moments } from "../statistics/spread.ts";
import { joinLast, splitLast } from "./attention/layer.ts";

const epsilon = attr.withDefault(attr.float("Added to the variance."), 1e-5);
const axis = attr.withDefault(attr.list(attr.int(), "The axes to normalise over."), [-1]);

function aboutZero(
  p: PrimitiveBuilder,
  x: Value,
  axes: readonly number[],
  options: { small: boolean },
): Omit<Deviations, "mean"> {
  const { total, unit } = sumOfSquares(p, [{ value: x, axes }], options);
  const scale = p.map("divide", 1, unit);
  const variance = p.map("divide", total, countOf(x, axes));
  return { scale, variance, centred: p.map("multiply", x, scale) };
}

const standardize = defineMultiOp({
  name: "standardize",
  namespace: "raw",
  doc: "`(x - mean) * factor`, and that factor, `1 / sqrt(variance + epsilon)`.",
  inputs: ["x"],
  attrs: {
    axis,
    epsilon,
    centre: attr.withDefault(attr.bool("If not, the mean counts as 0."), true),
  },
  outputs: ["values", "factor"],
  infer: ({ x, axis }) => [
    { dtype: requireDType("x", x.dtype, floats), shape: x.shape },
    { dtype: x.dtype, shape: reducedShape(x.shape, { axis, keepdims: true }) },
  ],
  lower({ p, x, axis, epsilon, centre }) {
    const axes = normalizeAxes(axis, x.rank);
    const measure = centre ? deviationsOf : aboutZero;
    const { centred, variance, scale: given } = measure(p, x, axes, { small: epsilon === 0 });
    // Where huge elements are all equal, epsilon is all there is, and must not be scaled away.
    const scale = p.map("select", p.map("equal", variance, 0), 1, given);
    const floor = p.map("multiply", p.map("multiply", scale, epsilon), scale);
    const factor = p.map("divide", 1, p.map("sqrt", p.map("add", variance, floor)));
    return [p.map("multiply", centred, factor), p.map("multiply", factor, scale)];
  },
  gradient: {
    x({ upstreams: [ofValues, ofFactor], outputs: [values, factor], axis, centre }) {
      const count = countAlong(values, axis);
      const average = (y: Tensor) => divide(sum(y, { axis, keepdims: true }), count);
      const stretch = [
        ofValues && average(multiply(ofValues, values)),
        ofFactor && divide(multiply(ofFactor, factor), count),
      ].filter((term) => term !== null);
      const along = multiply(values, stretch.length > 1 ? add(stretch[0], stretch[1]) : stretch[0]);
      if (!ofValues) return multiply(negative(along), factor);
      const own = centre ? subtract(ofValues, average(ofValues)) : ofValues;
      return multiply(subtract(own, along), factor);
    },
  },
});

export const layerNorm = defineOp({
  name: "layer_norm",
  namespace: "nn",
  doc: "Gives each row mean 0 and variance 1, then multiplies by `scale` and adds `offset`.",
  inputs: ["x", "scale", "offset"],
  defaults: { scale: 1, offset: 0 },
  attrs: { axis, epsilon },
  compose({ x, scale, offset, axis, epsilon }) {
    requireDType("x", x.dtype, floats);
    return add(multiply(standardize(x, { axis, epsilon })[0], scale), offset);
  },
});

export const rmsNorm = defineOp({
  name: "rms_norm",
  namespace: "nn",
  doc: "Divides each row by its root mean square, then multiplies by `scale`.",
  inputs: ["x", "scale"],
  defaults: { scale: 1 },
  attrs: { axis, epsilon },
  compose({ x, scale, axis, epsilon }) {
    requireDType("x", x.dtype, floats);
    return multiply(standardize(x, { axis, epsilon, centre: false })[0], scale);
  },
});

export const batchNorm = defineOp({
  name: "batch_norm",
  namespace: "nn",
  doc: "Normalises each channel with the given statistics: the batch's `moments` in training, and their running averages afterwards.",
  inputs: ["x", "mean", "variance", "scale", "offset"],
  defaults: { scale: 1, offset: 0 },
  attrs: { epsilon },
  compose({ x, mean, variance, scale, offset, epsilon }) {
    requireDType("x", x.dtype, floats);
    const normalized = divide(subtract(x, mean), sqrt(add(variance, epsilon)));
    return add(multiply(castTo(normalized, x.dtype), scale), offset);
  },
});

function rankOf(x: Tensor): number {
  requireDType("x", x.dtype, floats);
  requireRank("x", x.shape, 2, maxRank - 3);
  if (!x.shape) throw invalid("needs to know the rank of x");
  return x.shape.length;
}

export const batchNormTraining = defineMultiOp({
  name: "batch_norm_training",
  namespace: "nn",
  doc: "Normalises each channel with the batch's own statistics, and moves the running ones towards those. The running variance is unbiased.",
  inputs: ["x", "running_mean", "running_variance", "scale", "offset"],
  standalone: ["running_mean", "running_variance"],
  defaults: { scale: 1, offset: 0 },
  attrs: { momentum: attr.withDefault(attr.float("The batch's share."), 0.1), epsilon },
  outputs: ["values", "running_mean", "running_variance"],
  compose({ x, running_mean, running_variance, scale, offset, momentum, epsilon }) {
    const axis = allAxes(rankOf(x) - 1);
    const count = countAlong(x, axis);
    if (typeof count === "bigint" && count < 2n)
      throw invalid(
        `needs more than one value for each channel, got ${count}; is the model meant to be in eval mode?`,
      );
    const [mean, variance] = moments(x);
    const size = multiply(onesLike(variance), count);
    const unbiased = multiply(variance, divide(size, subtract(size, 1)));
    const moved = (old: Tensor, fresh: Tensor) =>
      stopGradient(add(multiply(old, 1 - momentum), multiply(castTo(fresh, old.dtype), momentum)));
    const values = add(multiply(standardize(x, { axis, epsilon })[0], scale), offset);
    return [values, moved(running_mean, mean), moved(running_variance, unbiased)];
  },
});

export const groupNorm = defineOp({
  name: "group_norm",
  namespace: "nn",
  doc: "Normalises each group of channels of each item of `[batch, ...spatial, channels]`, then multiplies by `scale` and adds `offset`.",
  inputs: ["x", "scale", "offset"],
  defaults: { scale: 1, offset: 0 },
  attrs: { groups: attr.withDefault(attr.positive("How many groups."), 1), epsilon },
  compose({ x, scale, offset, groups, epsilon }) {
    const axis = [...allAxes(rankOf(x) - 1).slice(1), -1];
    const [values] = standardize(splitLast(x, groups), { axis, epsilon });
    return add(multiply(joinLast(values), scale), offset);
  },
});
