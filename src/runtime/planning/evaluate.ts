/** Runs a plan that has no parameters, once, as constant folding needs. */

import type { Plan } from "../../compiler/plan.ts";
import { releaseAll } from "../../core/counted.ts";
import type { Device } from "../../devices/device.ts";
import { type MemoryAccount, Storage } from "../memory-account.ts";

/** Gives the bytes of each output. */
export async function evaluate(
  plan: Plan,
  device: Device,
  account: MemoryAccount,
  signal: AbortSignal,
): Promise<Uint8Array[]> {
  const executable = await device.load(plan);
  const allocated: Storage[] = [];
  try {
    for (const bytes of [executable.plan.arenaBytes, ...executable.plan.resultBytes])
      allocated.push(Storage.allocate(device, account, bytes));
    const [arena, ...results] = allocated.map(({ buffer }) => buffer);
    await executable.run({ parameters: [], results, arena, signal });
    const values: Uint8Array[] = [];
    for (const { index } of plan.outputs)
      values.push(new Uint8Array(await results[index].read(0, plan.resultBytes[index])));
    return values;
  } finally {
    releaseAll(allocated);
  }
}
