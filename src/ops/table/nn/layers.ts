/** Embedding and losses: compositions that nets are made of. */

import { floats, numbers, promote, requireDType } from "../../../core/dtype.ts";
import * as attr from "../../attrs.ts";
import { currentScope, type Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { asFloat } from "../../elementwise.ts";
import { take } from "../arrays/indexing.ts";
import { castTo } from "../arrays/structure.ts";
import { add, clip, multiply, negative, square, subtract } from "../elementwise/arithmetic.ts";
import { isinf } from "../elementwise/floating-point.ts";
import { equal, where } from "../elementwise/logic.ts";
import { sum } from "../statistics/reduction.ts";
import { softplus } from "./activations.ts";
import { logSoftmax } from "./basic.ts";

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
