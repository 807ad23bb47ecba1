/** Differentiating a composed op through its parts. */

import type { Signature } from "../ir/graph.ts";
import { type Context, runIn, type Tensor } from "../ops/context.ts";
import { onDevice } from "../ops/placement.ts";
import { findOp } from "../ops/registry.ts";
import { identity } from "../ops/table/arrays/structure.ts";

/** Runs the op's definition in `context`, or gives null if it has none. */
export function expand(
  context: Context,
  signature: Signature,
  inputs: readonly Tensor[],
  origin: string | undefined,
): Tensor[] | null {
  const { compose } = findOp(signature.op);
  if (!compose) return null;
  // An op's outputs are new tensors, even where its definition hands an input back.
  const seen = new Set(inputs);
  const distinct = (output: Tensor): Tensor => {
    const fresh = seen.has(output) ? identity(output) : output;
    seen.add(fresh);
    return fresh;
  };
  const scoped = onDevice(context, context.placing?.(signature, inputs));
  return runIn(scoped, origin, () => compose(inputs, signature.attrs).map(distinct));
}
