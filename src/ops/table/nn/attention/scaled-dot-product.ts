/** Attention as users call it. It settles masks, heads and dropout, and leaves the rest to `attention`. */

import { floats, promote, requireDType } from "../../../../core/dtype.ts";
import { maxRank, requireRank } from "../../../../core/shape.ts";
import { invalid } from "../../../../core/status.ts";
import type { Tensor } from "../../../context.ts";
import { defineMultiOp, defineOp } from "../../../define.ts";
import { zeros } from "../../arrays/creation.ts";
import { castTo } from "../../arrays/structure.ts";
import { randomBits } from "../../random.ts";
import { attention } from "./claimable.ts";
import { joinHeads, mayBeGrouped, splitHeads } from "./heads.ts";
import { asBoolMask } from "./masks.ts";
import { attentionAttrs, type Settings, settingsOf } from "./weights.ts";

type Call = Settings & Record<"query" | "key" | "value" | "mask", Tensor>;

function attend({ query, key, value, mask, ...settings }: Call, seed: Tensor): Tensor {
  requireDType("query", query.dtype, floats);
  for (const [name, x] of Object.entries({ query, key, value }))
    requireRank(name, x.shape, 2, maxRank);
  const isGrouped = mayBeGrouped(query, key);
  const operands = [query, key, value, asBoolMask(mask)];
  const [q, k, v, m] = isGrouped ? operands.map((x) => splitHeads(x, key)) : operands;
  const [output] = attention(q, k, v, m, seed, settingsOf(settings));
  const dtype = promote(promote(query.dtype, key.dtype), value.dtype);
  return castTo(isGrouped ? joinHeads(output) : output, dtype);
}

const aSeed = (): Tensor => zeros({ shape: [], dtype: "uint64" });

const shared = { exact: true, checksValues: true, attrs: attentionAttrs } as const;

export const scaledDotProductAttention = defineOp({
  ...shared,
  name: "scaled_dot_product_attention",
  namespace: "nn",
  doc: "`softmax(query @ key.mT * scale) @ value` on `[..., heads, length, depth]`. Adjacent query heads may share a key head. A bool `mask` is true, and an integer one 1, where a query may look; a float one is added to the scores. A query that may look nowhere gives zeros.",
  inputs: ["query", "key", "value", "mask"],
  defaults: { mask: true },
  standalone: ["mask"],
  drawsAs: ({ dropout }) => (Number(dropout) > 0 ? "random_attention" : undefined),
  compose(call): Tensor {
    if (call.dropout > 0) throw invalid("dropout needs a random state; use random_attention");
    return attend(call, aSeed());
  },
});

export const randomAttention = defineMultiOp({
  ...shared,
  name: "random_attention",
  namespace: "raw",
  doc: "`scaled_dot_product_attention` with dropout, for which it draws one seed.",
  inputs: ["state", "query", "key", "value", "mask"],
  standalone: ["state", "mask"],
  outputs: ["values", "state"],
  draws: true,
  compose({ state, ...call }) {
    const [seed, next] = randomBits(state, aSeed());
    return [attend(call, seed), next];
  },
});
