/**
 * Attention and its gradient, as two ops that a device may claim. Between them pass only the result
 * and two numbers for each query, so a tape keeps no scores.
 */

import { widened } from "../../../../core/dtype.ts";
import type { TensorSpec } from "../../../../core/spec.ts";
import { invalid } from "../../../../core/status.ts";
import * as attr from "../../../attrs.ts";
import type { Tensor } from "../../../context.ts";
import { defineMultiOp } from "../../../define.ts";
import type { GradientRule } from "../../../registry.ts";
import { matrixTranspose } from "../../arrays/manipulation.ts";
import { broadcastLike, castTo, sumLike } from "../../arrays/structure.ts";
import { multiply, subtract } from "../../elementwise/arithmetic.ts";
import { conjugate } from "../../elementwise/complex.ts";
import { matmul } from "../../linalg/matmul.ts";
import { sum } from "../../statistics/reduction.ts";
import { attentionAttrs, greatestOf, weigh } from "./weights.ts";

const alongRows = { axis: [-1], keepdims: true };

const differentiable = ["query", "key", "value", "mask"] as const;

/** The composition reads none of what `attention` gave, so its own gradient is right. */
const attentionGradients = defineMultiOp({
  name: "attention_gradients",
  namespace: "raw",
  doc: "The gradients of `attention`, whose three results must be given too.",
  inputs: [...differentiable, "seed", "output", "peak", "share", "upstream"],
  standalone: ["mask", "seed"],
  outputs: "list",
  claimable: true,
  attrs: {
    of: attr.list(attr.choice(differentiable, ""), "The inputs whose gradients it gives."),
    ...attentionAttrs,
  },
  compose(given) {
    const { query, key, value, upstream, of } = given;
    if (new Set(of).size < of.length) throw invalid("of must name no input twice");
    const { factor, raw, weights, dropped } = weigh(given);
    const heard = matmul(upstream, matrixTranspose(conjugate(value)));
    const ofWeights = dropped(castTo(sumLike(heard, weights), weights.dtype));
    const mean = sum(multiply(ofWeights, weights), alongRows);
    const ofScores = multiply(weights, subtract(ofWeights, mean));
    const ofProducts = multiply(sumLike(ofScores, raw), factor);
    const gradients = {
      query: () => matmul(ofProducts, key),
      key: () => matmul(matrixTranspose(ofProducts), query),
      value: () => matmul(matrixTranspose(dropped(weights)), upstream),
      mask: () => ofScores,
    };
    return of.map((name) => sumLike(gradients[name](), given[name]));
  },
});

const gradient: GradientRule = ({ signature, inputs, outputs, upstreams: [upstream], wanted }) => {
  if (!upstream) return inputs.map(() => null);
  const [[query, key, value, mask, seed], [output, peak, share]] = [inputs, outputs];
  const attrs = { ...signature.attrs, of: differentiable.filter((_, at) => wanted[at]) };
  const parts = attentionGradients(
    query,
    key,
    value,
    mask,
    seed,
    output,
    peak,
    share,
    upstream,
    attrs,
  );
  return wanted.map((isWanted) => (isWanted ? (parts.shift() as Tensor) : null));
};

/** A decoder meets a new count of keys at every token, and nothing follows from it. */
function withFewKeys([query, key, value, mask, ...rest]: readonly TensorSpec[]):
  | TensorSpec[]
  | null {
  const [keys, few] = [key.shape?.at(-2) ?? 0, 2];
  const ofMask = mask.shape?.length === 0 ? 1 : mask.shape?.at(-1);
  if (keys <= few || value.shape?.at(-2) !== keys || (ofMask !== 1 && ofMask !== keys)) return null;
  const cut = ({ dtype, shape }: TensorSpec, axis: number) => ({
    dtype,
    shape: shape?.with(axis, few) ?? null,
  });
  return [query, cut(key, -2), cut(value, -2), ofMask === 1 ? mask : cut(mask, -1), ...rest];
}

const widen = (x: Tensor): Tensor => castTo(x, widened(x.dtype));

/**
 * A log-sum-exp would do for `peak` and `share`, but beside a mask of -1e9 it would round to the
 * peak, and so lose the sum.
 */
export const attention = defineMultiOp({
  name: "attention",
  namespace: "raw",
  doc: "Attention, in float32 for half floats. Also each query's greatest score and greatest weight, which pass no gradient.",
  inputs: [...differentiable, "seed"],
  standalone: ["mask", "seed"],
  outputs: ["output", "peak", "share"],
  exact: true,
  claimable: true,
  standIns: withFewKeys,
  attrs: attentionAttrs,
  compose({ query, key, value, ...rest }) {
    const { peak, weights, dropped } = weigh({ ...rest, query: widen(query), key: widen(key) });
    const output = matmul(dropped(weights), widen(value));
    const column = sum(output, alongRows);
    return [output, ...[peak, greatestOf(weights)].map((x) => broadcastLike(x, column))];
  },
  gradient,
});
