/** relu, softmax and its kin, and the loss on class labels. */

import { floats, integers, realNumbers, requireDType } from "../../../core/dtype.ts";
import {
  formatShape,
  maxRank,
  mergeShapes,
  normalizeAxes,
  requireRank,
  shapesAgree,
} from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { isLess } from "../../../ir/sizes/guards.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { unary } from "../../elementwise.ts";
import { notDifferentiable } from "../../registry.ts";
import { expandDims, shapeOnly, stopGradient } from "../arrays/structure.ts";
import { divide, multiply, subtract } from "../elementwise/arithmetic.ts";
import { exp } from "../elementwise/exponential.ts";
import { isinf } from "../elementwise/floating-point.ts";
import { equal, greater, logicalAnd, where } from "../elementwise/logic.ts";
import {
  axesAttrs,
  reducedDims,
  reducedShape,
  sum,
  withAxesKept,
} from "../statistics/reduction.ts";

export const relu = unary({
  name: "relu",
  exact: true,
  namespace: "nn",
  doc: "`maximum(x, 0)` for each element. Its gradient at 0 is 0.",
  dtypes: realNumbers,
  lower: (p, x) => p.map("maximum", x, 0),
  gradient: ({ upstream, output }) => where(greater(output, 0), upstream, 0),
});

const classAxis = {
  axis: attr.withDefault(attr.list(attr.int(), "The axis of the classes."), [-1]),
};

function logitsSpec({ x, axis }: { x: TensorSpec; axis: readonly number[] }): TensorSpec {
  reducedShape(x.shape, { axis, keepdims: true });
  return { dtype: requireDType("x", x.dtype, floats), shape: x.shape };
}

/** Subtracting the greatest logit first keeps `exp` from overflowing. */
const belowGreatest = (p: PrimitiveBuilder, x: Value, axis: readonly number[]): Value =>
  p.map("subtract", x, p.reduce("maximum", x, normalizeAxes(axis, x.rank)));

/** `log(sum(exp(shifted)))`. The greatest term is 1, beside which the others could round away. */
function logOfTotal(p: PrimitiveBuilder, shifted: Value, axis: readonly number[] | null): Value {
  const axes = normalizeAxes(axis, shifted.rank);
  const isGreatest = p.map("equal", shifted, 0);
  const others = p.reduce("add", p.map("select", isGreatest, 0, p.map("exp", shifted)), axes);
  const ties = p.reduce("add", isGreatest.cast(shifted.dtype), axes);
  return p.map("log1p", p.map("add", others, p.map("subtract", ties, 1)));
}

export const softmax = defineOp({
  name: "softmax",
  namespace: "nn",
  doc: "Turns logits into probabilities: `exp(x) / sum(exp(x))`, without overflow.",
  inputs: ["x"],
  attrs: classAxis,
  infer: logitsSpec,
  lower({ p, x, axis }) {
    const powers = p.map("exp", belowGreatest(p, x, axis));
    const total = p.reduce("add", powers, normalizeAxes(axis, x.rank));
    return p.map("multiply", powers, p.map("divide", 1, total));
  },
  gradient: {
    x: ({ upstream, output, axis }) =>
      multiply(
        output,
        subtract(upstream, sum(multiply(upstream, output), { axis, keepdims: true })),
      ),
  },
});

export const logSoftmax = defineOp({
  name: "log_softmax",
  namespace: "nn",
  doc: "The logarithm of `softmax`, without overflow or underflow.",
  inputs: ["x"],
  attrs: classAxis,
  infer: logitsSpec,
  lower({ p, x, axis }) {
    const shifted = belowGreatest(p, x, axis);
    return p.map("subtract", shifted, logOfTotal(p, shifted, axis));
  },
  gradient: {
    x: ({ upstream, output, axis }) =>
      subtract(upstream, multiply(exp(output), sum(upstream, { axis, keepdims: true }))),
  },
});

export const logsumexp = defineOp({
  name: "logsumexp",
  namespace: "nn",
  doc: "`log(sum(exp(x)))`, without overflow.",
  inputs: ["x"],
  attrs: axesAttrs,
  infer: ({ x, ...axes }) => ({
    dtype: requireDType("x", x.dtype, floats),
    shape: reducedShape(x.shape, axes),
  }),
  lower({ p, x, axis, keepdims }) {
    const axes = normalizeAxes(axis, x.rank);
    const greatest = p.reduce("maximum", x, axes);
    // Shifting by an infinity would turn the right answer into NaN.
    const shift = p.map("select", p.map("less", p.map("abs", greatest), Infinity), greatest, 0);
    return p
      .map("add", logOfTotal(p, p.map("subtract", x, shift), axis), shift)
      .reshape(reducedDims(x.dims, { axis, keepdims }));
  },
  gradient: {
    x({ upstream, x, output, ...axes }) {
      // Beside large logits the output has rounded, so it serves only as a shift.
      const shift = stopGradient(withAxesKept(output, axes));
      // Equal infinities share evenly.
      const weights = exp(where(logicalAnd(equal(x, shift), isinf(shift)), 0, subtract(x, shift)));
      const total = sum(weights, { axis: axes.axis, keepdims: true });
      return multiply(weights, divide(withAxesKept(upstream, axes), total));
    },
  },
});

function lossSpec({ logits, labels }: { logits: TensorSpec; labels: TensorSpec }): TensorSpec {
  requireDType("labels", labels.dtype, integers);
  requireRank("logits", logits.shape, 1, maxRank);
  const rows = logits.shape?.slice(0, -1) ?? null;
  if (!shapesAgree(rows, labels.shape)) {
    const needs = `${formatShape(rows)}, one for each row of logits`;
    throw invalid(`labels must have shape ${needs}, got ${formatShape(labels.shape)}`);
  }
  return {
    dtype: requireDType("logits", logits.dtype, floats),
    shape: mergeShapes(rows, labels.shape),
  };
}

function isLabel(p: PrimitiveBuilder, logits: Value, labels: Value): Value {
  const last = logits.rank - 1;
  const checked = p.checkIndex(labels, logits.dims[last], { wrap: false });
  // Indices as narrow as the logits keep every vector lane busy.
  const dtype = isLess(logits.dims[last], 2 ** 31) ? "int32" : "int64";
  const column = checked.cast(dtype).reshape([...labels.dims, 1]);
  return p.map("equal", column, p.iota(logits.dims, last).cast(dtype));
}

const labelMask = defineOp({
  name: "label_mask",
  namespace: "raw",
  doc: "A tensor like `logits` that is 1 at each row's label and 0 elsewhere.",
  inputs: ["logits", "labels"],
  standalone: ["labels"],
  checksValues: true,
  infer: (args) => ({ dtype: lossSpec(args).dtype, shape: args.logits.shape }),
  lower: ({ p, logits, labels }) => isLabel(p, logits, labels).cast(logits.dtype),
  gradient: notDifferentiable,
});

export const sparseSoftmaxCrossEntropy = defineOp({
  name: "sparse_softmax_cross_entropy",
  namespace: "nn",
  doc: "For each row of `logits`, the negative log-probability of its label. A label out of range is an error.",
  inputs: ["logits", "labels"],
  standalone: ["labels"],
  checksValues: true,
  infer: (args) => lossSpec(args),
  lower({ p, logits, labels }) {
    const shifted = belowGreatest(p, logits, [-1]);
    const total = p.reduce("add", p.map("exp", shifted), [logits.rank - 1]);
    const atLabel = p.map("select", isLabel(p, logits, labels), shifted, 0);
    const picked = p.reduce("add", atLabel, [logits.rank - 1]);
    return p.map("subtract", p.map("log", total), picked).reshape(labels.dims);
  },
  gradient: {
    logits: ({ upstream, logits, labels }): Tensor =>
      multiply(
        expandDims(upstream, { axis: [-1] }),
        subtract(softmax(logits), labelMask(shapeOnly(logits), labels)),
      ),
  },
});
