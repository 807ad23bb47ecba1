/** Chooses the next token from a decoder's logits. */

import { createHash } from "node:crypto";
import { StatusError } from "../../../core/status.ts";

export interface Sampling {
  /** 0 takes the likeliest. */
  readonly temperature: number;
  readonly topP: number;
  /** Equal seeds draw equal numbers. */
  readonly seed: string;
}

/** In [0, 1). */
const uniform = (seed: string, step: number): number =>
  createHash("sha256").update(`${seed} ${step}`).digest().readUIntLE(0, 6) / 2 ** 48;

/** The least weight among the fewest tokens that together have `share` of `total`. */
function nucleusFloor(weights: Float64Array, total: number, share: number): number {
  // Tokens under this weigh less than the rest together, so most need no sorting.
  const negligible = Math.min(1, ((1 - share) * total) / weights.length);
  const sorted = weights.filter((weight) => weight >= negligible).sort();
  let [at, sum] = [sorted.length - 1, sorted[sorted.length - 1]];
  while (at > 0 && sum < share * total) sum += sorted[--at];
  return sorted[at];
}

export function sample(
  logits: Float32Array,
  { temperature, topP, seed }: Sampling,
  step: number,
): number {
  let peak = -Infinity;
  for (const logit of logits) peak = Math.max(peak, logit);
  if (!Number.isFinite(peak))
    throw new StatusError("FAILED_PRECONDITION", `the model gave a logit of ${peak}`);
  if (temperature === 0) return logits.indexOf(peak);
  const weights = new Float64Array(logits.length);
  let total = 0;
  for (let at = 0; at < logits.length; at++) {
    weights[at] = Math.exp((logits[at] - peak) / temperature);
    total += weights[at];
  }
  const floor = topP < 1 ? nucleusFloor(weights, total, topP) : 0;
  total = 0;
  for (const weight of weights) if (weight >= floor) total += weight;
  let left = uniform(seed, step) * total;
  for (let at = 0; at < weights.length; at++) {
    if (weights[at] >= floor) left -= weights[at];
    if (left < 0) return at;
  }
  return logits.indexOf(peak);
}
