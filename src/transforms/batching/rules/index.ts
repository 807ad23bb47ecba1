/** The batching rules, by op. A composed op with none is batched through its parts. */

import type { Signature } from "../../../ir/graph.ts";
import { allOps, findOp, inputAt } from "../../../ops/registry.ts";
import type { MixedRule, Rule } from "../batch.ts";
import { arrayRules, broadcasting } from "./arrays.ts";
import { axisRules } from "./axes.ts";
import { controlRules } from "./control.ts";
import { indexingRules } from "./indexing.ts";
import { productRules } from "./products.ts";
import { statefulRules } from "./stateful.ts";
import { windowRules } from "./windows.ts";

const named = new Map(
  Object.entries({
    ...arrayRules,
    ...axisRules,
    ...indexingRules,
    ...productRules,
    ...windowRules,
  }),
);

export const rules = {
  get: (op: string): Rule | undefined =>
    named.get(op) ?? (findOp(op).elementwise ? broadcasting : undefined),
};

export const mixedRules = new Map<string, MixedRule>(
  Object.entries({ ...controlRules, ...statefulRules }),
);

/** Beside these, every input that is named `like`. */
const lenders: Readonly<Record<string, string>> = {
  zeros_like: "x",
  ones_like: "x",
  empty_like: "x",
  full_like: "x",
  shape: "x",
  count: "x",
  split_like: "likes",
  split_heads: "key",
  label_mask: "logits",
  causal_mask: "scores",
  attention_dropout: "weights",
};

/** Whether the op reads only the spec of this input, which all examples share. */
export function lendsShape({ op, attrs, inputs }: Signature, at: number): boolean {
  if (op === "with_sizes") return at >= inputs.length - (attrs.sources as number);
  const { name } = inputAt(findOp(op), at);
  return name === "like" || name === lenders[op];
}

/** The ops that run once for each example, for want of a rule. */
export function loopedOps(): string[] {
  return allOps()
    .filter(({ name, inputs, compose, hasEffects, wraps }) => {
      const reads = inputs.some((input) => input.name !== "like" && input.name !== lenders[name]);
      return (
        reads && !compose && !hasEffects && !wraps && !rules.get(name) && !mixedRules.has(name)
      );
    })
    .map(({ name }) => name);
}
