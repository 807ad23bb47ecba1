/** The losses on class labels. */

import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { type Importers, maybe, number, oneOf, op, type Parsed } from "../record.ts";
import { inWider } from "./activations.ts";

const lossAttrs = { ignore_index: maybe(number), reduction: oneOf("mean", "sum", "none") };

function negativeLogLikelihood(
  logs: Tensor,
  labels: Tensor,
  weights: Tensor | undefined,
  attrs: Parsed<typeof lossAttrs>,
): Tensor {
  const counts =
    attrs.ignore_index === null
      ? ops.onesLike(labels, { dtype: "bool" })
      : ops.notEqual(labels, BigInt(attrs.ignore_index));
  const classes = ops.where(counts, labels, 0n);
  const picked = ops.squeeze(
    ops.takeAlongAxis(logs, ops.expandDims(classes, { axis: [1] }), { axis: 1 }),
    { axis: [1] },
  );
  const shares = ops.castTo(
    weights ? ops.where(counts, ops.take(weights, classes), 0) : counts,
    logs.dtype,
  );
  const losses = ops.where(counts, ops.multiply(ops.negative(picked), shares), 0);
  if (attrs.reduction === "none") return losses;
  return attrs.reduction === "sum" ? ops.sum(losses) : ops.divide(ops.sum(losses), ops.sum(shares));
}

export const losses: Importers = {
  NegativeLogLikelihoodLoss: op(
    2,
    lossAttrs,
    ([logs, labels, weights], attrs) =>
      inWider(logs, (wide) => negativeLogLikelihood(wide, labels, weights, attrs)),
    { fixed: [2] },
  ),
  SoftmaxCrossEntropyLoss: op(
    2,
    lossAttrs,
    ([scores, labels, weights], attrs) => [
      inWider(scores, (wide) =>
        negativeLogLikelihood(ops.logSoftmax(wide, { axis: [1] }), labels, weights, attrs),
      ),
      ops.logSoftmax(scores, { axis: [1] }),
    ],
    { fixed: [2] },
  ),
};
