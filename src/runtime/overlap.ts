/**
 * Lets a collective run beside the work that makes its inputs, such as a backward pass. The plan is
 * cut wherever a bucket of inputs is complete, and that bucket is sent before the next plan starts.
 */

import { setImmediate } from "node:timers/promises";
import { isDynamic } from "../ops/dynamic.ts";
import type { Computed } from "./delegate.ts";
import type { StagedEffect } from "./effects.ts";
import type { PendingOp } from "./pending.ts";

export class Overlap {
  /** Where the next op is that may have effects, which must begin in their order. */
  private next = -1;
  private staged: StagedEffect | undefined;
  /** The buckets that are still to be sent, each with the count of ops that complete it. */
  private waiting: { readonly bucket: number; readonly readyAt: number }[] = [];

  constructor(
    private readonly ops: readonly PendingOp[],
    private readonly stage: (op: PendingOp) => StagedEffect | undefined,
  ) {}

  /** Sends what the ops before `start` have completed, and gives where the next plan should end. */
  async advance(start: number): Promise<number> {
    if (start > this.next) this.lookAhead(start);
    const { staged, waiting } = this;
    while (staged && waiting.length > 0 && waiting[0].readyAt <= start) {
      const [{ bucket }] = waiting.splice(0, 1);
      const inputs = staged.buckets[bucket].map((at) => this.ops[this.next].inputs[at]);
      if (inputs.some(({ fault }) => fault)) continue;
      await staged.send(bucket, inputs as readonly Computed[]);
      // A short plan stays on the event loop, where the other tasks' answers arrive.
      await setImmediate();
    }
    return waiting[0]?.readyAt ?? this.ops.length;
  }

  /** For the dynamic op that the runner has come to. The caller must close it. */
  take(): StagedEffect | undefined {
    const { staged } = this;
    [this.staged, this.waiting] = [undefined, []];
    return staged;
  }

  private lookAhead(start: number): void {
    const { ops } = this;
    const isPlain = ({ target, signature }: PendingOp) =>
      target.kind === "local" && !isDynamic(signature);
    for (this.next = start; this.next < ops.length && isPlain(ops[this.next]); ) this.next++;
    const effect = ops[this.next];
    this.staged = effect?.target.kind === "local" ? this.stage(effect) : undefined;
    if (!this.staged) return;
    const madeBy = new Map(
      ops
        .slice(start, this.next)
        .flatMap(({ outputs }, at) => outputs.map((output) => [output, start + at + 1] as const)),
    );
    const latest = (most: number, at: number) => Math.max(most, madeBy.get(effect.inputs[at]) ?? 0);
    this.waiting = this.staged.buckets
      .map((inputs, bucket) => ({ bucket, readyAt: inputs.reduce(latest, 0) }))
      .sort((a, b) => a.readyAt - b.readyAt);
  }
}
