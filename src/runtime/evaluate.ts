/** Runs a graph that has no parameters, once, as constant folding needs. */

import { makePlan } from "../compiler/bind.ts";
import { lower } from "../compiler/lower.ts";
import { releaseAll } from "../core/counted.ts";
import { HostTensor } from "../core/host-tensor.ts";
import { byteSize, type KnownSpec } from "../core/spec.ts";
import { claimsOf } from "../devices/claims.ts";
import type { Device } from "../devices/device.ts";
import type { Graph } from "../ir/graph.ts";
import { type MemoryAccount, Storage } from "./memory-account.ts";

export async function evaluate(
  graph: Graph,
  device: Device,
  account: MemoryAccount,
  signal: AbortSignal,
): Promise<HostTensor[]> {
  const plan = makePlan(lower(graph, { claims: claimsOf(device.description.type) }), {
    fuse: false,
  });
  const executable = await device.load(plan);
  const allocated: Storage[] = [];
  try {
    for (const bytes of [plan.arenaBytes, ...plan.resultBytes])
      allocated.push(Storage.allocate(device, account, bytes));
    const [arena, ...results] = allocated.map(({ buffer }) => buffer);
    await executable.run({ parameters: [], results, arena, signal });
    const values: HostTensor[] = [];
    for (const [at, spec] of (graph.outputSpecs() as KnownSpec[]).entries()) {
      const bytes = await results[plan.outputs[at].index].read(0, byteSize(spec));
      values.push(new HostTensor(spec.dtype, spec.shape, Uint8Array.from(bytes)));
    }
    return values;
  } finally {
    releaseAll(allocated);
  }
}
