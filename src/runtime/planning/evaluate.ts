/** Runs a plan outside any queue, as constant folding and packing need. */

import type { Plan } from "../../compiler/plan.ts";
import { releaseAll } from "../../core/counted.ts";
import type { Device, DeviceBuffer, Executable } from "../../devices/device.ts";
import { type MemoryAccount, Storage } from "../memory-account.ts";

interface Setting {
  readonly device: Device;
  readonly account: MemoryAccount;
  readonly signal: AbortSignal;
  readonly mayOverdraw?: boolean;
}

/** Gives the plan's results, which the caller owns. */
export async function runOnce(
  executable: Executable,
  parameters: readonly DeviceBuffer[],
  { device, account, signal, mayOverdraw }: Setting,
): Promise<Storage[]> {
  const allocated: Storage[] = [];
  try {
    for (const bytes of [executable.plan.arenaBytes, ...executable.plan.resultBytes])
      allocated.push(Storage.allocate(device, account, bytes, mayOverdraw));
    const [arena, ...results] = allocated.map(({ buffer }) => buffer);
    await executable.run({ parameters, results, arena, signal });
    return allocated.splice(1);
  } finally {
    releaseAll(allocated);
  }
}

/** For a plan with no parameters. Gives the bytes of each output. */
export async function evaluate(plan: Plan, setting: Setting): Promise<Uint8Array[]> {
  const results = await runOnce(await setting.device.load(plan), [], setting);
  try {
    const values: Uint8Array[] = [];
    for (const { index } of plan.outputs)
      values.push(new Uint8Array(await results[index].buffer.read(0, plan.resultBytes[index])));
    return values;
  } finally {
    releaseAll(results);
  }
}
