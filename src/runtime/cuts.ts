/**
 * Where to cut a long queue of eager ops. The choice depends on the ops alone, not on how batches
 * fell, so a loop that never reads is cut at the same place each time, and finds its plan cached.
 */

import { byteSize } from "../core/spec.ts";
import type { Signature } from "../ir/graph.ts";
import { inlinedSize, isDynamic } from "../ops/dynamic.ts";
import type { Handle } from "./handle.ts";
import type { PendingOp } from "./pending.ts";

/** A loop whose turn fits between these is cut at one phase. */
const [earliest, latest] = [1024, 2560];

/** The ops after the cut show which tensors are still needed, and give frees time to arrive. */
export const opsBeforeCutting = latest + 512;

/** How many ops to run now: up to where the fewest bytes must be kept, as between training steps. */
export function stableCut(ops: readonly PendingOp[]): number {
  const lastUse = new Map<Handle, number>();
  for (let at = 0; at < opsBeforeCutting; at++) {
    for (const input of ops[at].inputs) lastUse.set(input, at);
  }
  const changes = new Float64Array(opsBeforeCutting + 1);
  let [kept, best, bestKept] = [0, earliest, Infinity];
  for (let at = 0; at < latest; at++) {
    kept += changes[at];
    const winsTie = kept === bestKept && ops[at].signature.id < ops[best].signature.id;
    if (at >= earliest && (kept < bestKept || winsTie)) [best, bestKept] = [at, kept];
    for (const output of ops[at].outputs) {
      changes[at + 1] += byteSize(output);
      changes[(lastUse.get(output) ?? at) + 1] -= byteSize(output);
    }
  }
  return best;
}

/** A shorter function is worth fusing with its neighbours, however often it is called. */
const leastOpsOfStep = 32;

/** Fusing more than this together gains nothing, and a shorter plan is more likely to be met again. */
const mostJoinedOps = 8192;

/** Where the plan that begins at `start` must end. That is `start` itself for a dynamic op. */
export function endOfPlan(ops: readonly PendingOp[], start: number): number {
  const called = new Set<Signature>();
  let planned = 0;
  for (let at = start; at < ops.length; at++) {
    const { signature, target, lack } = ops[at];
    const size = inlinedSize(signature);
    planned += size;
    const isElsewhere = target !== ops[start].target || lack !== ops[start].lack;
    if (isElsewhere || called.has(signature)) return at;
    // A delegate makes its own plans.
    const isFull = at > start && planned > mostJoinedOps;
    if (target.kind === "local" && (isFull || isDynamic(signature))) return at;
    if (size >= leastOpsOfStep) called.add(signature);
  }
  return ops.length;
}
