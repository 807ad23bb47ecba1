/** Runs pending ops and fills their handles. A fault spoils only the tensors that depend on it. */

import { releaseAll } from "../core/counted.ts";
import { whilePaused } from "../core/pause.ts";
import { asStatus, type StatusError } from "../core/status.ts";
import { TimeSlice } from "../core/time-slice.ts";
import { endOfPlan } from "./cuts.ts";
import { type Delegate, releaseValues } from "./delegate.ts";
import type { StagedEffect } from "./effects.ts";
import { FaultLog } from "./fault-log.ts";
import { launch } from "./launch.ts";
import { Overlap } from "./overlap.ts";
import {
  isSound,
  type NewValues,
  type PendingGraph,
  type PendingOp,
  pendingGraph,
} from "./pending.ts";
import { insertCopies } from "./placement/copies.ts";
import type { RunContext } from "./run-context.ts";

/** What a runner leaves to its context. */
export interface Supervisor {
  /** The op failed, or could not run. */
  onMissed(op: PendingOp, fault: StatusError, runContext: RunContext): void;
  /** Fills the outputs of a dynamic op, or rejects. */
  runDynamic(op: PendingOp, runContext: RunContext, staged?: StagedEffect): Promise<void>;
  /** Absent where no effect gains by an early start. */
  stage?(op: PendingOp, runContext: RunContext): StagedEffect | undefined;
}

export class Runner {
  readonly faults = new FaultLog();
  private readonly timeSlice = new TimeSlice();

  constructor(
    /** Its signal is that of the current `run`. There is one at a time. */
    public runContext: RunContext,
    private readonly supervisor: Supervisor,
  ) {}

  /** Takes over the ops' references. Errors end up in the handles; it never rejects. */
  async run(ops: readonly PendingOp[], signal: AbortSignal, newValues?: NewValues): Promise<void> {
    if (signal !== this.runContext.signal) this.runContext = { ...this.runContext, signal };
    const { stage } = this.supervisor;
    const overlap = stage && new Overlap(ops, (op) => stage(op, this.runContext));
    for (let start = 0, end = 0; start < ops.length; start = end) {
      if (start > 0) await this.timeSlice.yieldIfDue();
      if (whilePaused(signal)) await whilePaused(signal);
      end = endOfPlan(ops, start);
      if (end === start) {
        const staged = overlap?.take();
        for (const op of this.dropSpoiled([ops[end++]])) await this.runDynamic(op, staged);
        staged?.close();
        continue;
      }
      if (overlap) end = Math.min(end, await overlap.advance(start));
      const part = await insertCopies(ops.slice(start, end), this.runContext, this.faults);
      end = start + part.length;
      // Only a step's last plan may write over variables, since nothing can fail after it.
      await this.runPlanned(part, end === ops.length ? newValues : undefined);
    }
  }

  private async runDynamic(op: PendingOp, staged?: StagedEffect): Promise<void> {
    try {
      await this.supervisor.runDynamic(op, this.runContext, staged);
    } catch (thrown) {
      this.fail([op], asStatus(thrown));
    }
    releaseAll(op.inputs);
  }

  private async runPlanned(ops: readonly PendingOp[], newValues?: NewValues): Promise<void> {
    if (ops.length === 0) return;
    const { target } = ops[0];
    const writesInPlace = target.kind === "local" && target.device.commits;
    const graph = pendingGraph(ops, {
      newValues: writesInPlace && isSound(newValues) ? newValues : undefined,
      spareBytes: writesInPlace ? this.runContext.account.available : 0,
    });
    if (graph.parameters.some(({ fault }) => fault)) return this.runPlanned(this.dropSpoiled(ops));
    try {
      this.runContext.signal.throwIfAborted();
      if (target.kind !== "local") await this.delegate(target, graph);
      else if (!(await launch(ops, graph, this.runContext, this.faults)))
        return this.runPlanned(ops, newValues);
    } catch (thrown) {
      const error = asStatus(thrown);
      // Halving finds the op that does not fit, and frees what the ops before it no longer need.
      const isTooLarge = error.code === "RESOURCE_EXHAUSTED" && target.kind === "local";
      if (isTooLarge && ops.length > 1) {
        await this.runPlanned(ops.slice(0, ops.length >> 1));
        return this.runPlanned(ops.slice(ops.length >> 1), newValues);
      }
      const [{ signature, origin }] = ops;
      this.fail(ops, ops.length === 1 ? error.within(signature.op).at(origin) : error);
    }
    for (const { inputs } of ops) releaseAll(inputs);
  }

  private fail(ops: readonly PendingOp[], fault: StatusError): void {
    for (const { outputs } of ops) for (const output of outputs) output.fill(fault);
    this.faults.add(fault);
    for (const op of ops) this.supervisor.onMissed(op, fault, this.runContext);
  }

  private dropSpoiled(ops: readonly PendingOp[]): PendingOp[] {
    return ops.filter((op) => {
      const fault = op.inputs.find((input) => input.fault)?.fault;
      if (!fault) return true;
      for (const output of op.outputs) output.fill(fault);
      releaseAll(op.inputs);
      this.supervisor.onMissed(op, fault, this.runContext);
      return false;
    });
  }

  private async delegate(device: Delegate, graph: PendingGraph): Promise<void> {
    const inputs = graph.parameters.map(({ dtype, shape }, at) => ({
      dtype,
      shape,
      contents: graph.contents[at],
    }));
    const { outputs, faults } = await device.run(
      graph.build(true),
      inputs,
      this.runContext,
      graph.key,
    );
    for (const [at, handle] of graph.live.entries()) handle.fill(outputs[at].contents);
    releaseValues(outputs);
    for (const fault of faults) this.faults.add(fault);
  }
}
