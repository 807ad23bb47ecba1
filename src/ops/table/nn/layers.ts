/** Embedding, attention and losses: compositions that nets are made of. */

import { floats, isInteger, numbers, ordered, promote, requireDType } from "../../../core/dtype.ts";
import { maxRank, requireRank } from "../../../core/shape.ts";
import { minus } from "../../../ir/sizes/arithmetic.ts";
import * as attr from "../../attrs.ts";
import { currentScope, type Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { asFloat } from "../../elementwise.ts";
import { notDifferentiable } from "../../registry.ts";
import { take } from "../arrays/indexing.ts";
import { matrixTranspose } from "../arrays/manipulation.ts";
import { castTo, shapeOnly } from "../arrays/structure.ts";
import {
  add,
  clip,
  divide,
  multiply,
  negative,
  square,
  subtract,
} from "../elementwise/arithmetic.ts";
import { sqrt } from "../elementwise/exponential.ts";
import { isinf } from "../elementwise/floating-point.ts";
import { equal, logicalOr, where } from "../elementwise/logic.ts";
import { refuseUnless } from "../guards.ts";
import { matmul } from "../linalg/matmul.ts";
import { countAlong, max, sum } from "../statistics/reduction.ts";
import { softplus } from "./activations.ts";
import { logSoftmax, softmax } from "./basic.ts";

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
  lower({ p, scores }) {
    const shape = scores.dims.slice(-2);
    const [query, key] = [0, 1].map((axis) => p.iota(shape, axis).cast("int32"));
    return p.map("lessEqual", key, p.map("add", query, minus(shape[1], shape[0])));
  },
  gradient: notDifferentiable,
});

const withMask = (scores: Tensor, mask: Tensor): Tensor =>
  requireDType("mask", mask.dtype, ordered) === "bool"
    ? where(mask, scores, -Infinity)
    : add(scores, castTo(mask, scores.dtype));

function asBoolMask(mask: Tensor): Tensor {
  const visible = equal(mask, 1n);
  const message =
    "an integer mask must hold only 0 and 1; one to add to the scores must be a float";
  return refuseUnless(visible, logicalOr(visible, equal(mask, 0n)), { message });
}

/** A class that has probability 0 adds 0, not NaN, even if its loss is infinite. */
const weighted = (chance: Tensor, loss: Tensor): Tensor =>
  multiply(chance, where(equal(chance, 0), where(isinf(loss), 0, loss), loss));

/** Integers become floats first, so that nothing wraps. */
function errorOf(predictions: Tensor, targets: Tensor): Tensor {
  const promoted = promote(predictions.dtype, targets.dtype);
  requireDType("predictions and targets", promoted, numbers);
  const dtype = asFloat(promoted, currentScope().context.defaultFloat);
  return subtract(castTo(predictions, dtype), castTo(targets, dtype));
}

export const scaledDotProductAttention = defineOp({
  name: "scaled_dot_product_attention",
  namespace: "nn",
  doc: "`softmax(query @ key.mT * scale) @ value` on `[..., length, depth]`. A bool `mask` is true, and an integer one 1, where a query may look; a float one is added to the scores. A query that may look nowhere gives zeros.",
  inputs: ["query", "key", "value", "mask"],
  defaults: { mask: true },
  standalone: ["mask"],
  claimable: true,
  checksValues: true,
  attrs: {
    causal: attr.withDefault(
      attr.bool(
        "Hide later keys. The last query lines up with the last key, as a cache of keys needs.",
      ),
      false,
    ),
    scale: attr.optional(attr.float("By default, 1 / sqrt(depth).")),
  },
  compose({ query, key, value, mask, causal, scale }): Tensor {
    requireDType("query", query.dtype, floats);
    requireRank("query", query.shape, 2, maxRank);
    // So that a device's claim needs to know only two kinds of mask.
    if (isInteger(mask.dtype))
      return scaledDotProductAttention(query, key, value, asBoolMask(mask), { causal, scale });
    const depth = countAlong(query, [-1]);
    const factor =
      scale ??
      (typeof depth === "bigint"
        ? Number(depth) ** -0.5
        : divide(1, sqrt(castTo(depth, query.dtype))));
    const raw = multiply(matmul(query, matrixTranspose(key)), factor);
    const masked = withMask(raw, mask);
    const scores = causal ? where(causalMask(shapeOnly(masked)), masked, -Infinity) : masked;
    if (scores.shape?.at(-1) === 0) return matmul(scores, value);
    const blind = equal(max(scores, { axis: [-1], keepdims: true }), -Infinity);
    return matmul(where(blind, 0, softmax(where(blind, 0, scores))), value);
  },
});

export const softmaxCrossEntropy = defineOp({
  name: "softmax_cross_entropy",
  namespace: "nn",
  doc: "For each row of `logits`, the cross-entropy with the probabilities in `labels`.",
  inputs: ["logits", "labels"],
  compose: ({ logits, labels }) =>
    negative(sum(weighted(labels, logSoftmax(logits)), { axis: [-1] })),
});

export const sigmoidCrossEntropy = defineOp({
  name: "sigmoid_cross_entropy",
  namespace: "nn",
  doc: "For each element, the binary cross-entropy of a logit with the probability in `labels`.",
  inputs: ["logits", "labels"],
  compose({ logits, labels }) {
    const chance = castTo(labels, requireDType("logits", logits.dtype, floats));
    return add(
      weighted(chance, softplus(negative(logits))),
      weighted(subtract(1, chance), softplus(logits)),
    );
  },
});

export const squaredError = defineOp({
  name: "squared_error",
  namespace: "nn",
  doc: "`(predictions - targets) ** 2` for each element.",
  inputs: ["predictions", "targets"],
  compose: ({ predictions, targets }) => square(errorOf(predictions, targets)),
});

export const huberLoss = defineOp({
  name: "huber_loss",
  namespace: "nn",
  doc: "For each element, half the squared error up to `delta`, and linear beyond.",
  inputs: ["predictions", "targets"],
  attrs: { delta: attr.withDefault(attr.float("Where the loss turns linear."), 1) },
  compose({ predictions, targets, delta }) {
    const error = errorOf(predictions, targets);
    const slope = clip(error, -delta, delta);
    return multiply(slope, subtract(error, multiply(slope, 0.5)));
  },
});
