/** Puts an eager context together: its placer, its runner, and what runs the ops that no plan can. */

import { releaseAll } from "../core/counted.ts";
import type { DType } from "../core/dtype.ts";
import { attributed } from "../core/status.ts";
import { neverAborted } from "../core/waiting.ts";
import { agreed } from "../ops/arguments.ts";
import type { Tensor } from "../ops/context.ts";
import { effectsIn } from "../ops/dynamic.ts";
import { onDevice } from "../ops/placement.ts";
import { findOp } from "../ops/registry.ts";
import type { Computed } from "./delegate.ts";
import type { DeviceSet } from "./device-set.ts";
import { EagerContext } from "./eager-context.ts";
import { runEffect } from "./effects.ts";
import { interpreterOf } from "./interpreter.ts";
import { MemoryAccount } from "./memory-account.ts";
import type { PendingOp } from "./pending.ts";
import { Placer } from "./placement/placer.ts";
import { CompileQuota } from "./planning/compile-quota.ts";
import type { RunContext } from "./run-context.ts";
import { Runner, type Supervisor } from "./runner.ts";

/** A context that works for another takes on that one's run context. */
export interface EagerOptions extends Partial<RunContext> {
  readonly defaultFloat?: DType;
  /** By default, a new one with the caller's policies. */
  readonly placer?: Placer;
  readonly queueDelay?: number;
}

export function createEager(devices: DeviceSet, options: EagerOptions = {}): EagerContext {
  const {
    defaultFloat = "float32",
    caller = { tenant: "" },
    placer = new Placer(devices, caller),
    account = new MemoryAccount("the memory limit", Infinity),
    compiles = new CompileQuota(),
    signal = neverAborted,
    replica,
    profile,
  } = options;
  const { host, effectHandlers } = devices;
  const supervisor: Supervisor = {
    onMissed({ signature }, fault, runContext) {
      for (const each of effectsIn(signature))
        effectHandlers.get(each.op)?.missed?.(each, fault, runContext);
    },
    stage: devices.overlapsEffects
      ? (op, runContext) => effectHandlers.get(op.signature.op)?.stage?.(op, runContext)
      : undefined,
    runDynamic: (op, runContext, staged) =>
      findOp(op.signature.op).hasEffects
        ? runEffect(effectHandlers, op, runContext, staged)
        : interpret(placer, op, runContext),
  };
  const runContext = { caller, replica, host, account, compiles, signal, profile };
  const runner = new Runner(runContext, supervisor);
  return new EagerContext(placer, runner, defaultFloat, options.signal, options.queueDelay);
}

/** The op's parts get a queue of their own, since later ops are already waiting in its own. */
async function interpret(placer: Placer, op: PendingOp, runContext: RunContext): Promise<void> {
  const { signature, inputs, outputs, origin } = op;
  const { defaultFloat } = signature;
  const inner = createEager(placer.devices, { ...runContext, defaultFloat, placer });
  const held: Tensor[] = inputs.map((input) => inner.alias(input as Computed, input.device));
  try {
    const scoped = onDevice(inner, inner.placing?.(signature, inputs));
    const interpreter = interpreterOf(inner, scoped, origin);
    const results = await interpreter.run(findOp(signature.op), [...held], signature.attrs);
    held.push(...results);
    attributed(signature.op, () => agreed("result", outputs, results));
    await inner.sync();
    for (const [at, output] of outputs.entries())
      output.fill((results[at] as Tensor & Computed).contents);
  } finally {
    releaseAll(held);
    await inner.flush();
  }
}
