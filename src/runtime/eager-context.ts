/**
 * Eager execution, lazy underneath: this only queues ops. A read, a full queue or a short idle time
 * runs the queue as one graph, through the same compiler as a traced function.
 */

import { expand } from "../autodiff/expand.ts";
import type { DType } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import { isKnown } from "../core/shape.ts";
import { byteSize, formatSpec, type KnownSpec, sameSpec } from "../core/spec.ts";
import { attributed, invalid, StatusError } from "../core/status.ts";
import { leakedTensorError, TracedTensor } from "../graph/tracing-context.ts";
import type { Signature } from "../ir/graph.ts";
import type { Context, Placing, Tensor, Variable } from "../ops/context.ts";
import { variation } from "../ops/variation.ts";
import type { Computed } from "./delegate.ts";
import type { DeviceSet } from "./device-set.ts";
import type { FaultLog } from "./fault-log.ts";
import { EagerVariable, Handle, type HandleOwner, type Transaction } from "./handle.ts";
import type { MemoryAccount } from "./memory-account.ts";
import { homeAt, type PlacedOp, type Placer } from "./placement/placer.ts";
import type { RunContext } from "./run-context.ts";
import type { Runner } from "./runner.ts";
import { WorkQueue } from "./work-queue.ts";

/** Smaller tensors cannot matter to a limit, so their ops skip the check. */
const checkedFromBytes = 1 << 16;

/** Each call of a published function closes a context, and a stack trace is slow to make. */
const closed = new StatusError("CANCELLED", "the session was closed");

/** `createEager` makes one. */
export class EagerContext implements Context, HandleOwner {
  readonly account: MemoryAccount;
  readonly faults: FaultLog;
  readonly queue: WorkQueue;
  liveTensors = 0;
  /** The ops that are queued while it is set belong to it. */
  transaction: Transaction | undefined;

  constructor(
    readonly placer: Placer,
    readonly runner: Runner,
    public defaultFloat: DType,
    /** That of the context which this one works for, if any. */
    outerSignal?: AbortSignal,
    queueDelay?: number,
  ) {
    this.account = runner.runContext.account;
    this.faults = runner.faults;
    this.queue = new WorkQueue(runner, outerSignal, queueDelay);
  }

  get devices(): DeviceSet {
    return this.placer.devices;
  }

  /** Aborted by the next cancel, or by closing. */
  get signal(): AbortSignal {
    return this.queue.signal;
  }

  get placing(): Placing | undefined {
    return this.devices.hasSeveral ? this.placer.placing : undefined;
  }

  /** For work that a read does, beside the queue's. */
  get runContext(): RunContext {
    return { ...this.runner.runContext, signal: this.queue.signal };
  }

  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Handle[] {
    const handles = inputs.map((input) => this.own(input));
    const placed = this.placer.place(signature, handles);
    if (placed) return this.enqueue(placed, handles, origin);
    return expand(this, signature, inputs, origin) as Handle[];
  }

  enqueue(op: PlacedOp, inputs: readonly Handle[], origin?: string): Handle[] {
    const { signature, target, lack, variations } = op;
    this.requirePossible(op);
    for (const input of inputs) input.retain();
    const isConstant =
      target.kind === "local" &&
      op.homes === target.name &&
      inputs.every((input) => input.isConstant || input.device === undefined);
    const outputs = signature.outputs.map((spec, at) => {
      const output = new Handle(spec as KnownSpec, this, homeAt(op, at));
      output.isConstant = isConstant;
      output.transaction = this.transaction;
      if (variations) output.variation = variations[at];
      return output;
    });
    this.queue.add({ signature, inputs, outputs, origin, target, lack });
    return outputs.slice();
  }

  scalar(value: Scalar, dtype: DType): Handle {
    return new Handle({ dtype, shape: [] }, this, undefined, value);
  }

  /** A tensor of this context that shares contents which were computed elsewhere. */
  alias(computed: Computed, device: string | undefined): Handle {
    const alias = new Handle(computed, this, device);
    alias.fill(computed.contents);
    if (computed instanceof Handle)
      [alias.source, alias.isConstant] = [computed, computed.isConstant];
    alias.variation = computed.variation ?? 0;
    return alias;
  }

  variable(initial: Tensor): Variable {
    if (!isKnown(initial.shape))
      throw invalid(`a variable needs components of one shape, got ${formatSpec(initial)}`);
    const value = this.keptOn(initial.device, this.own(initial));
    const variable = new EagerVariable(value, value.device ?? this.devices.preferred.name);
    if (value.contents === undefined) this.queue.assign(variable, value);
    value.release();
    return variable;
  }

  read(variable: Variable): Tensor {
    const value = new Handle(variable, this, variable.device);
    value.isRead = true;
    value.variation = (variable as EagerVariable).variation;
    if (variable.isRandomState) value.variation |= variation.state;
    this.queue.read(variable as EagerVariable, value);
    return value;
  }

  assign(target: Variable, tensor: Tensor): void {
    const [variable, value] = [target as EagerVariable, this.own(tensor)];
    if (!sameSpec(variable, value)) {
      throw invalid(`assign: the value must be ${formatSpec(variable)}, got ${formatSpec(value)}`);
    }
    const kept = this.keptOn(variable.device, value);
    variable.variation = kept.variation;
    this.queue.assign(variable, kept);
    kept.release();
  }

  /** Waits for the tensor, which the caller must hold for as long as it uses the result. */
  async computed(tensor: Tensor): Promise<Computed> {
    const handle = this.own(tensor);
    await this.flush();
    this.faults.raiseOnRead(handle.fault);
    return handle as Computed;
  }

  /** Waits for all queued work, and raises a fault that no read has raised. */
  async sync(): Promise<void> {
    await this.flush();
    this.faults.raiseAny();
  }

  /** See `WorkQueue.pace`. */
  pace(): Promise<void> | undefined {
    return this.queue.pace();
  }

  /** Starts the queued work, and ends when it has run. */
  flush(): Promise<void> {
    return this.queue.flush();
  }

  /** Stops queued and running work, which fails with `reason`. Later work runs as usual. */
  cancel(reason: StatusError): Promise<void> {
    return this.queue.cancel(reason);
  }

  /** Stops queued and running work, and any that is queued later. */
  close(): Promise<void> {
    return this.queue.close(closed);
  }

  /** A new reference to the value as a variable on `device` holds it. */
  private keptOn(device: string | undefined, value: Handle): Handle {
    const op = this.placer.beforeAssigning(device, value, this.defaultFloat);
    return op ? this.enqueue(op, [value])[0] : value.retain();
  }

  private requirePossible(op: PlacedOp): void {
    const { signature, target } = op;
    for (let at = 0; at < signature.outputs.length; at++) {
      const spec = signature.outputs[at];
      if (!isKnown(spec.shape)) {
        if (spec.shape && this.devices.get(homeAt(op, at)).kind === "parallel") continue;
        const result = formatSpec(spec);
        throw invalid(`${signature.op}: the shape of the result ${result} depends on values`);
      }
      const bytes = byteSize(spec as KnownSpec);
      if (bytes < checkedFromBytes || target.kind !== "local") continue;
      attributed(`${signature.op}: the result ${formatSpec(spec)}`, () =>
        this.account.on(target.memory).requirePossible(bytes),
      );
    }
  }

  private own(tensor: Tensor): Handle {
    if (tensor instanceof Handle && tensor.owner === this) return tensor;
    throw tensor instanceof TracedTensor
      ? leakedTensorError()
      : invalid("a tensor belongs to another context");
  }
}
