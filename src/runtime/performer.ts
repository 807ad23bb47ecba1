/** Ops that do more than compute, such as collectives. A later folder says how each is carried out. */

import { asStatus, StatusError } from "../core/status.ts";
import type { Signature } from "../ir/graph.ts";
import type { Tensor } from "../ops/context.ts";
import { type Computed, releaseValues } from "./delegate.ts";
import type { Errand } from "./errand.ts";
import type { PendingOp } from "./pending.ts";

export interface Performer {
  /** Called as the op is queued, for what depends on where its inputs are. */
  check?(signature: Signature, inputs: readonly Tensor[]): void;
  /** The inputs are borrowed, and the results are owned. */
  perform(
    signature: Signature,
    inputs: readonly Computed[],
    errand: Errand,
    origin?: string,
  ): Promise<Computed[]>;
  /** The op failed, or never ran, or something around it did. */
  missed?(signature: Signature, fault: StatusError, errand: Errand): void;
}

/** Fills the op's outputs, or rejects. */
export async function perform(
  performers: ReadonlyMap<string, Performer>,
  { signature, inputs, outputs, origin }: PendingOp,
  errand: Errand,
): Promise<void> {
  try {
    const performer = performers.get(signature.op);
    if (!performer) throw new StatusError("UNIMPLEMENTED", "it cannot run in this context");
    errand.signal.throwIfAborted();
    const results = await performer.perform(
      signature,
      inputs as readonly Computed[],
      errand,
      origin,
    );
    for (const [at, output] of outputs.entries()) output.fill(results[at].contents);
    releaseValues(results);
  } catch (error) {
    throw asStatus(error).within(signature.op).at(origin);
  }
}
