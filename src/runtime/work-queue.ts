/**
 * An eager context's queued work, in steps that run one after another. A step reads its variables
 * as it starts and assigns them as it ends, so it sees what a failed step left, not what it meant.
 */

import { releaseAll } from "../core/counted.ts";
import { byteSize } from "../core/spec.ts";
import type { StatusError } from "../core/status.ts";
import { TimeSlice } from "../core/time-slice.ts";
import { sharedAborter } from "../core/waiting.ts";
import { opsBeforeCutting, stableCut } from "./cuts.ts";
import type { EagerVariable, Handle } from "./handle.ts";
import type { PendingOp } from "./pending.ts";
import type { Runner } from "./runner.ts";

/** Of reads and assignments, in a step that has too few ops to be cut. */
const fullAtAccesses = 4096;
/** Queued ops keep their inputs alive, so a loop that uploads and never reads must not outrun them. */
const fullAtUploadedBytes = 256 << 20;
/** Long enough for a client to send the rest of a step, so that loops are cut at the same places. */
export const defaultQueueDelay = 50;

type Access = readonly [variable: EagerVariable, value: Handle];

class Step {
  readonly assignments: Access[] = [];
  readonly assigned = new Set<EagerVariable>();
  uploadedBytes = 0;

  constructor(
    readonly reads: Access[] = [],
    readonly ops: PendingOp[] = [],
  ) {}

  get size(): number {
    return this.reads.length + this.ops.length + this.assignments.length;
  }

  /** The assignments stay behind, since their values may come from later ops. */
  takeFirst(count: number): Step {
    const first = new Step(this.reads.splice(0), this.ops.splice(0, count));
    this.uploadedBytes *= this.ops.length / (this.ops.length + count);
    return first;
  }
}

export class WorkQueue {
  private open = new Step();
  private aborter = sharedAborter();
  private closed = false;
  private stepsInFlight = 0;
  /** Ends when all that has been flushed has run. */
  private running: Promise<void> = Promise.resolve();
  private runningAtLastPace = this.running;
  private idleTimer: NodeJS.Timeout | undefined;
  private readonly timeSlice = new TimeSlice();

  constructor(
    private readonly runner: Runner,
    private readonly outerSignal?: AbortSignal,
    /** Milliseconds of silence after which queued work starts unasked. */
    private readonly delay = defaultQueueDelay,
  ) {}

  /** Stops the work that has been queued so far. */
  get signal(): AbortSignal {
    return this.outerSignal ?? this.aborter.signal;
  }

  /** Ops that wait to be started. */
  get length(): number {
    return this.open.ops.length;
  }

  get isRunning(): boolean {
    return this.stepsInFlight > 0;
  }

  add(op: PendingOp): void {
    this.open.ops.push(op);
  }

  noteUpload(bytes: number): void {
    this.open.uploadedBytes += bytes;
  }

  /** Fills `into`, now or later, with the value that the variable has at this point. */
  read(variable: EagerVariable, into: Handle): void {
    if (this.open.assigned.has(variable)) void this.flush();
    if (variable.unsettled === 0) variable.readInto(into);
    else this.open.reads.push([variable.retain(), into]);
  }

  assign(variable: EagerVariable, value: Handle): void {
    variable.unsettled++;
    this.open.assigned.add(variable);
    this.open.assignments.push([variable.retain(), value.retain()]);
  }

  /**
   * Call between batches. Starts a full step and, if this batch started work, waits for that of the
   * batch before, which keeps a client at most one batch ahead of the kernels.
   */
  pace(): Promise<void> | undefined {
    while (this.open.ops.length >= opsBeforeCutting)
      this.start(this.open.takeFirst(stableCut(this.open.ops)));
    const { size, ops, uploadedBytes } = this.open;
    if (size - ops.length >= fullAtAccesses || uploadedBytes >= fullAtUploadedBytes)
      void this.flush();
    else if (size > 0)
      this.idleTimer =
        this.idleTimer?.refresh() ?? setTimeout(() => this.startEarly(), this.delay).unref();
    const earlier = this.runningAtLastPace;
    this.runningAtLastPace = this.running;
    return earlier === this.running ? undefined : earlier;
  }

  flush(): Promise<void> {
    const step = this.open;
    if (step.size === 0) return this.running;
    this.open = new Step();
    return this.start(step);
  }

  cancel(reason: StatusError): Promise<void> {
    const stopped = this.flush();
    if (this.closed) return stopped;
    this.aborter.abort(reason);
    this.aborter = sharedAborter();
    return stopped;
  }

  close(reason: StatusError): Promise<void> {
    this.closed = true;
    this.aborter.abort(reason);
    clearTimeout(this.idleTimer);
    return this.flush();
  }

  /**
   * A head start must not be what makes an op fail. With no room for a result, the step's rest may
   * yet save it, by assigning it in place or by letting go of a tensor.
   */
  private startEarly(): void {
    const { available } = this.runner.runContext.account;
    const assigned = new Set(this.open.assignments.map(([, value]) => value));
    const lacksRoom = ({ outputs, target }: PendingOp) =>
      target.kind === "local" && outputs.some((x) => !assigned.has(x) && byteSize(x) > available);
    if (!this.open.ops.some(lacksRoom)) void this.flush();
  }

  private start(step: Step): Promise<void> {
    const { signal } = this;
    const followsAnother = this.stepsInFlight++ > 0;
    this.running = this.running.then(async () => {
      if (followsAnother) await this.timeSlice.yieldIfDue();
      await this.run(step, signal);
      this.stepsInFlight--;
    });
    return this.running;
  }

  private async run({ reads, ops, assignments }: Step, signal: AbortSignal): Promise<void> {
    for (const [variable, into] of reads) {
      variable.readInto(into);
      variable.release();
    }
    const newValues = new Map(assignments);
    // A variable that is assigned twice falls back on the first of its new values.
    const isPlain = newValues.size === assignments.length && newValues.size > 0;
    await this.runner.run(ops, signal, isPlain ? newValues : undefined);
    // A cancel can fall anywhere, so a step that it cut short assigns nothing at all.
    const isCutShort = signal.aborted && assignments.some(([, { failure }]) => failure);
    for (const [variable, value] of assignments) {
      variable.settle(isCutShort ? variable.value : value);
      if (value.failure) this.runner.faults.addFailedStep(value.failure);
      releaseAll([variable, value]);
    }
  }
}
