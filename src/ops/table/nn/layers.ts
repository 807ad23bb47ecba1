/** Linear layers, embedding and losses: compositions that nets are made of. */

import { floats, isInteger, numbers, promote, requireDType } from "../../../core/dtype.ts";
import { formatShape, isKnown, maxRank, mergeShapes, requireRank } from "../../../core/shape.ts";
import { attributed, invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import { currentScope, type Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { asFloat } from "../../elementwise.ts";
import { onesLike } from "../arrays/creation.ts";
import { take } from "../arrays/indexing.ts";
import { matrixTranspose } from "../arrays/manipulation.ts";
import { castTo, requireBroadcast } from "../arrays/structure.ts";
import {
  add,
  clip,
  divide,
  divNoNan,
  multiply,
  negative,
  square,
  subtract,
} from "../elementwise/arithmetic.ts";
import { conjugate } from "../elementwise/complex.ts";
import { isinf } from "../elementwise/floating-point.ts";
import { equal, notEqual, where } from "../elementwise/logic.ts";
import { asMatrix, joinBatch, matmul } from "../linalg/matmul.ts";
import { countAlong, mean, sum } from "../statistics/reduction.ts";
import { softplus } from "./activations.ts";
import { logSoftmax, sparseSoftmaxCrossEntropy } from "./basic.ts";

export const linear = defineOp({
  name: "linear",
  exact: true,
  namespace: "nn",
  doc: "`x @ weight.T + bias`, for a weight `[out, in]`.",
  inputs: ["x", "weight", "...bias"],
  optional: true,
  compose({ x, weight, bias }) {
    requireRank("weight", weight.shape, 2);
    const [given, needed] = [x.shape?.at(-1), weight.shape?.[1]];
    if (typeof given === "number" && typeof needed === "number" && given !== needed)
      throw invalid(`x must have ${needed} features in its last axis, got ${formatShape(x.shape)}`);
    const product = matmul(x, matrixTranspose(weight));
    for (const { shape } of bias) attributed("bias", () => requireBroadcast(shape, product.shape));
    return bias.reduce((y, each) => add(y, each), product);
  },
  // With a rule of its own, an eager step has one op for each layer, and no transposes.
  gradient: {
    x: ({ upstream, weight }) => matmul(upstream, conjugate(weight)),
    weight({ upstream, x }) {
      const rows = isKnown(x.shape) && isKnown(upstream.shape) ? joinBatch : (y: Tensor) => y;
      const [left, right] = [upstream, conjugate(x)].map((y) => rows(asMatrix(y, 0)));
      return matmul(matrixTranspose(left), right);
    },
    bias: ({ upstream, bias }) => bias.map(() => upstream),
  },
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

interface Classes extends Record<"logits" | "labels", Tensor> {
  readonly weight?: Tensor;
  readonly ignore_index: number;
  readonly label_smoothing: number;
}

/** Each row's loss, and its weight in their mean. */
function onClasses({ logits, labels, weight, ignore_index, label_smoothing }: Classes): Tensor[] {
  const wide = castTo(labels, "int64");
  const isCounted = notEqual(wide, BigInt(ignore_index));
  const classes = where(isCounted, wide, 0n);
  const plain = sparseSoftmaxCrossEntropy(logits, classes);
  const share = weight && take(weight, classes, { axis: 0 });
  let losses = share ? weighted(share, plain) : plain;
  if (label_smoothing > 0) {
    const logs = logSoftmax(logits);
    const spread = mean(weight ? weighted(weight, logs) : logs, { axis: [-1] });
    losses = subtract(multiply(losses, 1 - label_smoothing), multiply(spread, label_smoothing));
  }
  const counts = share ? where(isCounted, share, 0) : castTo(isCounted, logits.dtype);
  return [where(isCounted, losses, 0), counts];
}

function onProbabilities({ logits, labels, weight, label_smoothing }: Classes): Tensor[] {
  attributed("labels that are floats must be probabilities", () =>
    mergeShapes(logits.shape, labels.shape),
  );
  const given = castTo(labels, logits.dtype);
  const even = divide(multiply(onesLike(given), label_smoothing), countAlong(logits, [-1]));
  const chances = label_smoothing > 0 ? add(multiply(given, 1 - label_smoothing), even) : given;
  const losses = softmaxCrossEntropy(logits, weight ? multiply(chances, weight) : chances);
  return [losses, onesLike(losses)];
}

export const crossEntropy = defineOp({
  name: "cross_entropy",
  namespace: "nn",
  doc: "PyTorch's cross-entropy, with the classes on the last axis. `labels` are class numbers or probabilities, and `weight` has one entry for each class. The mean is weighted, and is 0 if no row counts.",
  inputs: ["logits", "labels", "...weight"],
  standalone: ["labels", "weight"],
  optional: true,
  checksValues: true,
  attrs: {
    ignore_index: attr.withDefault(attr.int("Rows with this label do not count."), -100),
    label_smoothing: attr.withDefault(attr.float("The share that is spread over all classes."), 0),
    reduction: attr.withDefault(
      attr.choice(["mean", "sum", "none"], "What to make of the rows' losses."),
      "mean",
    ),
  },
  compose({ weight: [given], reduction, ...call }) {
    const { logits, labels, label_smoothing } = call;
    requireDType("logits", logits.dtype, floats);
    requireRank("logits", logits.shape, 1, maxRank);
    if (!(label_smoothing >= 0 && label_smoothing <= 1))
      throw invalid(`label_smoothing must be from 0 to 1, got ${label_smoothing}`);
    if (given) attributed("weight", () => mergeShapes(given.shape, [logits.shape?.at(-1) ?? null]));
    const weight = given && castTo(given, logits.dtype);
    const [losses, counts] = (isInteger(labels.dtype) ? onClasses : onProbabilities)({
      ...call,
      weight,
    });
    if (reduction === "none") return losses;
    return reduction === "sum" ? sum(losses) : divNoNan(sum(losses), sum(counts));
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
