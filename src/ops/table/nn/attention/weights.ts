/** How much each query takes from each key, in ordinary ops. They store every score. */

import { floats, ordered, requireDType } from "../../../../core/dtype.ts";
import { maxRank, requireRank } from "../../../../core/shape.ts";
import { invalid } from "../../../../core/status.ts";
import { dropoutFactors } from "../../../../ir/attention-dropout.ts";
import { minus } from "../../../../ir/sizes/arithmetic.ts";
import type { Operand } from "../../../apply.ts";
import * as attr from "../../../attrs.ts";
import type { Tensor } from "../../../context.ts";
import { defineOp } from "../../../define.ts";
import { notDifferentiable } from "../../../registry.ts";
import { matrixTranspose } from "../../arrays/manipulation.ts";
import { castTo } from "../../arrays/structure.ts";
import { add, divide, multiply } from "../../elementwise/arithmetic.ts";
import { sqrt } from "../../elementwise/exponential.ts";
import { equal, where } from "../../elementwise/logic.ts";
import { matmul } from "../../linalg/matmul.ts";
import { countAlong, max, sum } from "../../statistics/reduction.ts";
import { softmax } from "../basic.ts";

const rate: attr.Attr<number> = {
  ...attr.float(
    "The chance that a weight is dropped, in steps of 2^-16. The rest are scaled to keep the mean.",
  ),
  parse(value) {
    const chance = attr.float("").parse(value);
    if (chance >= 0 && chance <= 1) return chance;
    throw invalid(`needs a rate from 0 to 1, got ${chance}`);
  },
};

export const attentionAttrs = {
  causal: attr.withDefault(
    attr.bool(
      "Hide later keys. The last query lines up with the last key, as a cache of keys needs.",
    ),
    false,
  ),
  scale: attr.optional(attr.float("By default, 1 / sqrt(depth).")),
  dropout: attr.withDefault(rate, 0),
};

export interface Settings {
  readonly causal: boolean;
  readonly scale: number | null;
  readonly dropout: number;
}

export const settingsOf = ({ causal, scale, dropout }: Settings): Settings => ({
  causal,
  scale,
  dropout,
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

const attentionDropout = defineOp({
  name: "attention_dropout",
  namespace: "raw",
  doc: "What dropout multiplies attention's `weights` by. It follows from their shape and the uint64 scalar `seed`.",
  inputs: ["weights", "seed"],
  standalone: ["seed"],
  attrs: { rate },
  infer({ weights: { dtype, shape }, seed }) {
    requireRank("weights", shape, 2, maxRank);
    requireRank("seed", seed.shape, 0);
    if (seed.dtype !== "uint64") throw invalid(`seed must be uint64, got ${seed.dtype}`, "dtype");
    return { dtype: requireDType("weights", dtype, floats), shape };
  },
  lower: ({ p, weights, seed, rate }) => dropoutFactors(p, weights, seed, rate),
  gradient: notDifferentiable,
});

function scaleFor(query: Tensor): Operand {
  const depth = countAlong(query, [-1]);
  return typeof depth === "bigint"
    ? Number(depth) ** -0.5
    : divide(1, sqrt(castTo(depth, query.dtype)));
}

const withMask = (scores: Tensor, mask: Tensor): Tensor =>
  requireDType("mask", mask.dtype, ordered) === "bool"
    ? where(mask, scores, -Infinity)
    : add(scores, castTo(mask, scores.dtype));

/** Of each row. With no keys it is 0. */
export const greatestOf = (x: Tensor): Tensor =>
  (x.shape?.at(-1) === 0 ? sum : max)(x, { axis: [-1], keepdims: true });

interface Weighing extends Settings, Record<"query" | "key" | "mask" | "seed", Tensor> {}

export function weigh({ query, key, mask, seed, causal, scale, dropout }: Weighing) {
  const factor = scale ?? scaleFor(query);
  const raw = multiply(matmul(query, matrixTranspose(key)), factor);
  const masked = withMask(raw, mask);
  const scores = causal ? where(causalMask(masked), masked, -Infinity) : masked;
  const peak = greatestOf(scores);
  const blind = equal(peak, -Infinity);
  const weights = where(blind, 0, softmax(where(blind, 0, scores)));
  const dropped = (x: Tensor): Tensor =>
    dropout > 0 ? multiply(x, attentionDropout(weights, seed, { rate: dropout })) : x;
  return { factor, raw, peak, weights, dropped };
}
