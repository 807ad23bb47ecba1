/** Normalisation, embedding, attention and losses: compositions that nets are made of. */

import { floats, requireDType, widened } from "../../../core/dtype.ts";
import { allAxes, maxRank, requireRank } from "../../../core/shape.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { take } from "../arrays/indexing.ts";
import { matrixTranspose } from "../arrays/manipulation.ts";
import { castTo, shapeOnly } from "../arrays/structure.ts";
import {
  abs,
  add,
  divide,
  multiply,
  negative,
  square,
  subtract,
} from "../elementwise/arithmetic.ts";
import { sqrt } from "../elementwise/exponential.ts";
import { equal, lessEqual, where } from "../elementwise/logic.ts";
import { matmul, rankOf } from "../linalg/matmul.ts";
import { countAlong, max, mean, sum } from "../statistics/reduction.ts";
import { softplus } from "./activations.ts";
import { logSoftmax, softmax } from "./basic.ts";

const epsilon = attr.withDefault(attr.float("Added to the variance."), 1e-5);
const normalizedAxes = attr.withDefault(attr.list(attr.int(), "The axes to normalise over."), [-1]);

/** Statistics of half floats are taken in float32, where squares do not overflow. */
function inFullPrecision(x: Tensor): Tensor {
  return castTo(x, widened(requireDType("x", x.dtype, floats)));
}

function normalized(centred: Tensor, variance: Tensor, epsilon: number, like: Tensor): Tensor {
  return castTo(divide(centred, sqrt(add(variance, epsilon))), like.dtype);
}

export const layerNorm = defineOp({
  name: "layer_norm",
  namespace: "nn",
  doc: "Gives each row mean 0 and variance 1, then multiplies by `scale` and adds `offset`.",
  inputs: ["x", "scale", "offset"],
  defaults: { scale: 1, offset: 0 },
  attrs: { axis: normalizedAxes, epsilon },
  compose({ x, scale, offset, axis, epsilon }) {
    const [wide, along] = [inFullPrecision(x), { axis, keepdims: true }];
    const centred = subtract(wide, mean(wide, along));
    return add(
      multiply(normalized(centred, mean(square(centred), along), epsilon, x), scale),
      offset,
    );
  },
});

export const rmsNorm = defineOp({
  name: "rms_norm",
  namespace: "nn",
  doc: "Divides each row by its root mean square, then multiplies by `scale`.",
  inputs: ["x", "scale"],
  defaults: { scale: 1 },
  attrs: { axis: normalizedAxes, epsilon },
  compose({ x, scale, axis, epsilon }) {
    const wide = inFullPrecision(x);
    return multiply(
      normalized(wide, mean(square(wide), { axis, keepdims: true }), epsilon, x),
      scale,
    );
  },
});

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
  compose({ x, axis: given }) {
    const [wide, axis] = [inFullPrecision(x), given ?? allAxes(Math.max(0, rankOf(x) - 1))];
    const variance = mean(square(subtract(wide, mean(wide, { axis, keepdims: true }))), { axis });
    return [castTo(mean(wide, { axis }), x.dtype), castTo(variance, x.dtype)];
  },
});

export const batchNorm = defineOp({
  name: "batch_norm",
  namespace: "nn",
  doc: "Normalises each channel with the given statistics: the batch's `moments` in training, and their running averages afterwards.",
  inputs: ["x", "mean", "variance", "scale", "offset"],
  defaults: { scale: 1, offset: 0 },
  attrs: { epsilon },
  compose: ({ x, mean, variance, scale, offset, epsilon }) =>
    add(
      multiply(normalized(subtract(inFullPrecision(x), mean), variance, epsilon, x), scale),
      offset,
    ),
});

export const embedding = defineOp({
  name: "embedding",
  exact: true,
  namespace: "nn",
  doc: "The rows of `table` at `ids`. An id out of range is an error.",
  inputs: ["table", "ids"],
  standalone: ["ids"],
  checksValues: true,
  compose: ({ table, ids }) => take(table, ids, { axis: 0 }),
});

const causalMask = defineOp({
  name: "causal_mask",
  namespace: "raw",
  doc: "For scores `[..., queries, keys]`, whether each key comes no later than each query. The last query lines up with the last key.",
  inputs: ["scores"],
  infer({ scores: { shape } }) {
    requireRank("scores", shape, 2, maxRank);
    return { dtype: "bool", shape: shape?.slice(-2) ?? [null, null] };
  },
  lower({ p, output: { shape } }) {
    const [query, key] = [0, 1].map((axis) => p.iota(shape, axis).cast("int32"));
    return p.map("lessEqual", key, p.map("add", query, shape[1] - shape[0]));
  },
  gradient: notDifferentiable,
});

export const scaledDotProductAttention = defineOp({
  name: "scaled_dot_product_attention",
  namespace: "nn",
  doc: "`softmax(query @ key.mT * scale) @ value` on `[..., length, depth]`. A bool `mask` is true where a query may look; a float one is added to the scores. A query that may look nowhere gives zeros.",
  inputs: ["query", "key", "value", "mask"],
  defaults: { mask: true },
  standalone: ["mask"],
  attrs: {
    causal: attr.withDefault(
      attr.bool(
        "Hide later keys. The last query lines up with the last key, as a cache of keys needs.",
      ),
      false,
    ),
    scale: attr.optional(attr.float("By default, 1 / sqrt(depth).")),
  },
  compose({ query, key, value, mask, causal, scale }) {
    requireDType("query", query.dtype, floats);
    requireRank("query", query.shape, 2, maxRank);
    const depth = countAlong(query, [-1]);
    const factor =
      scale ??
      (typeof depth === "bigint"
        ? Number(depth) ** -0.5
        : divide(1, sqrt(castTo(depth, query.dtype))));
    const raw = multiply(matmul(query, matrixTranspose(key)), factor);
    const masked =
      mask.dtype === "bool" ? where(mask, raw, -Infinity) : add(raw, castTo(mask, raw.dtype));
    const scores = causal ? where(causalMask(shapeOnly(masked)), masked, -Infinity) : masked;
    const blind = equal(max(scores, { axis: [-1], keepdims: true }), -Infinity);
    return matmul(where(blind, 0, softmax(where(blind, 0, scores))), value);
  },
});

export const softmaxCrossEntropy = defineOp({
  name: "softmax_cross_entropy",
  namespace: "nn",
  doc: "For each row of `logits`, the cross-entropy with the probabilities in `labels`.",
  inputs: ["logits", "labels"],
  compose({ logits, labels }) {
    const logs = logSoftmax(logits);
    // A masked class with probability 0 adds 0, not NaN.
    const safe = where(equal(labels, 0), where(equal(logs, -Infinity), 0, logs), logs);
    return negative(sum(multiply(labels, safe), { axis: [-1] }));
  },
});

export const sigmoidCrossEntropy = defineOp({
  name: "sigmoid_cross_entropy",
  namespace: "nn",
  doc: "For each element, the binary cross-entropy of a logit with the probability in `labels`.",
  inputs: ["logits", "labels"],
  compose({ logits, labels }) {
    const chance = castTo(labels, requireDType("logits", logits.dtype, floats));
    return add(
      multiply(chance, softplus(negative(logits))),
      multiply(subtract(1, chance), softplus(logits)),
    );
  },
});

export const squaredError = defineOp({
  name: "squared_error",
  namespace: "nn",
  doc: "`(predictions - targets) ** 2` for each element.",
  inputs: ["predictions", "targets"],
  compose: ({ predictions, targets }) => square(subtract(predictions, targets)),
});

export const huberLoss = defineOp({
  name: "huber_loss",
  namespace: "nn",
  doc: "For each element, half the squared error up to `delta`, and linear beyond.",
  inputs: ["predictions", "targets"],
  attrs: { delta: attr.withDefault(attr.float("Where the loss turns linear."), 1) },
  compose({ predictions, targets, delta }) {
    const error = subtract(predictions, targets);
    const size = abs(error);
    return where(
      lessEqual(size, delta),
      multiply(square(error), 0.5),
      multiply(subtract(size, delta / 2), delta),
    );
  },
});
