/** Ops that do more than compute, such as collectives. A later folder says how each is carried out. */

import { asStatus, StatusError } from "../core/status.ts";
import type { Signature } from "../ir/graph.ts";
import type { Tensor } from "../ops/context.ts";
import { type Computed, releaseValues } from "./delegate.ts";
import type { PendingOp } from "./pending.ts";
import type { RunContext } from "./run-context.ts";

/** An effect that takes its inputs in buckets, each as soon as it has been computed. */
export interface StagedEffect {
  /** The indices of each one's inputs. */
  readonly buckets: readonly (readonly number[])[];
  /** Ends once the bucket is on its way. It never rejects, since `finish` does. */
  send(bucket: number, inputs: readonly Computed[]): Promise<void>;
  /** Takes the place of `runEffect`. */
  finish(inputs: readonly Computed[]): Promise<Computed[]>;
  /** Lets go of what `send` has kept, whether or not it finished. */
  close(): void;
}

export interface EffectHandler {
  /** Called as the op is queued, for what depends on where its inputs are. */
  check?(signature: Signature, inputs: readonly Tensor[]): void;
  /** The inputs are borrowed, and the results are owned. */
  runEffect(
    signature: Signature,
    inputs: readonly Computed[],
    runContext: RunContext,
    origin?: string,
  ): Promise<Computed[]>;
  /** Called, if at all, when every earlier effect has run. The inputs may have no contents yet. */
  stage?(op: PendingOp, runContext: RunContext): StagedEffect | undefined;
  /** The op failed, or never ran, or something around it did. */
  missed?(signature: Signature, fault: StatusError, runContext: RunContext): void;
}

/** Fills the op's outputs, or rejects. */
export async function runEffect(
  effectHandlers: ReadonlyMap<string, EffectHandler>,
  { signature, inputs, outputs, origin }: PendingOp,
  runContext: RunContext,
  staged?: StagedEffect,
): Promise<void> {
  try {
    const handler = effectHandlers.get(signature.op);
    if (!handler) throw new StatusError("UNIMPLEMENTED", "it cannot run in this context");
    runContext.signal.throwIfAborted();
    const given = inputs as readonly Computed[];
    const results = await (staged?.finish(given) ??
      handler.runEffect(signature, given, runContext, origin));
    for (const [at, output] of outputs.entries()) output.fill(results[at].contents);
    releaseValues(results);
  } catch (error) {
    throw asStatus(error).within(signature.op).at(origin);
  }
}
