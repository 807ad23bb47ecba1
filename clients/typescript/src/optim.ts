/** Optimisers, and ways to clip a nest of gradients. */

import { clip } from "./arrays.ts";
import { runMany } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import { leavesOf, mapLeaves } from "./nest.ts";
import { Tensor, type TensorLike } from "./tensor.ts";

export { adamStep, adamwStep, sgdStep } from "./ops/optim.ts";
export * from "./ops/optimizers.ts";
export type { Group, Optimizer, OptimizerOptions } from "./optimizer.ts";
export {
  cosineDecay,
  exponentialDecay,
  joinSchedules,
  linearSchedule,
  type Schedule,
  stepDecay,
  warmupCosine,
} from "./schedules.ts";

/** Scales a nest of gradients to a joint norm of at most `maxNorm`. Also gives the old norm. */
export function clipByGlobalNorm<Grads extends object>(
  grads: Grads,
  maxNorm: TensorLike,
): [clipped: Grads, norm: Tensor] {
  const tensors = leavesOf(grads).filter((leaf) => leaf instanceof Tensor);
  const outputs = runMany("clip_to_norm", [maxNorm, ...tensors], {}, tensors.length + 1);
  const clipped = mapLeaves(grads, (leaf) => (leaf instanceof Tensor ? outputs.shift() : leaf));
  return [clipped as Grads, outputs[0]];
}

/** Clips each element of a nest of gradients to the range from `-limit` to `limit`. */
export function clipByValue<Grads extends object>(grads: Grads, limit: number): Grads {
  if (!(limit >= 0)) throw invalid(`clipByValue: needs limit >= 0, got ${limit}`);
  return mapLeaves(grads, (g) => (g instanceof Tensor ? clip(g, -limit, limit) : g)) as Grads;
}
