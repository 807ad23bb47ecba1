/**
 * Eager execution, lazy underneath. An op is checked at once and queued. A read, a full queue or a
 * short idle time runs the queue as one graph, through the same compiler as a traced function.
 */

import { expand } from "../autodiff/expand.ts";
import { releaseAll } from "../core/counted.ts";
import type { DType } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Scalar } from "../core/scalar.ts";
import { formatShape, isKnown } from "../core/shape.ts";
import { byteSize, formatSpec, type KnownSpec, sameSpec, type TensorSpec } from "../core/spec.ts";
import { attributed, invalid, StatusError } from "../core/status.ts";
import { TimeSlice } from "../core/time-slice.ts";
import { leakedTensorError, TracedTensor } from "../graph/tracing-context.ts";
import { graphOfOp, type Signature } from "../ir/graph.ts";
import { agreed } from "../ops/arguments.ts";
import type { Context, Placing, Tensor, Variable } from "../ops/context.ts";
import { effectsIn, isDynamic, isMeasured } from "../ops/dynamic.ts";
import { onDevice } from "../ops/placement.ts";
import { findOp } from "../ops/registry.ts";
import { prepare, requireAddressable } from "../ops/signature.ts";
import { variation } from "../ops/variation.ts";
import { type Computed, type LogicalDevice, Resident } from "./delegate.ts";
import { DeviceSet } from "./device-set.ts";
import { runEffect } from "./effects.ts";
import { FaultLog } from "./fault-log.ts";
import { type Contents, EagerVariable, Handle, type HandleOwner } from "./handle.ts";
import { Interpreter } from "./interpreter.ts";
import type { LocalDevice } from "./local-device.ts";
import { MemoryAccount, Storage } from "./memory-account.ts";
import { contentsOn } from "./mirrors.ts";
import type { PendingOp } from "./pending.ts";
import { Placer } from "./placer.ts";
import { CompileQuota } from "./planning/compile-quota.ts";
import type { PlanCache } from "./planning/plan-cache.ts";
import { Profile, type ProfileReport } from "./profile.ts";
import type { RunContext } from "./run-context.ts";
import { Runner } from "./runner.ts";
import { WorkQueue } from "./work-queue.ts";

/** A context that works for another takes on that one's run context. */
export interface EagerOptions extends Partial<RunContext> {
  readonly defaultFloat?: DType;
  /** By default there is only the device of the context's plans. */
  readonly placer?: Placer;
}

/** Smaller tensors cannot matter to a limit, so their ops skip the check. */
const checkedFromBytes = 1 << 16;

function unknownResult(op: string, spec: TensorSpec): StatusError {
  return invalid(`${op}: the shape of the result ${formatSpec(spec)} depends on values`);
}

export class EagerContext implements Context, HandleOwner {
  defaultFloat: DType;
  readonly account: MemoryAccount;
  readonly placer: Placer;
  readonly faults = new FaultLog();
  liveTensors = 0;
  private readonly runner: Runner;
  private readonly queue: WorkQueue;

  constructor(
    private readonly plans: PlanCache,
    options: EagerOptions = {},
  ) {
    this.defaultFloat = options.defaultFloat ?? "float32";
    this.account = options.account ?? new MemoryAccount("the memory limit", Infinity);
    this.placer = options.placer ?? new Placer(new DeviceSet(plans));
    const { caller = { tenant: "" }, compiles = new CompileQuota(), replica, profile } = options;
    const {
      account,
      devices: { host },
    } = this;
    const { signal = new AbortController().signal } = options;
    this.runner = new Runner(
      { caller, replica, host, account, compiles, signal, profile },
      {
        onFault: (fault) => this.faults.add(fault),
        onMissed: ({ signature }, fault, runContext) => {
          for (const each of effectsIn(signature))
            this.devices.effectHandlers.get(each.op)?.missed?.(each, fault, runContext);
        },
        interpret: (op, runContext) => this.interpret(op, runContext),
      },
    );
    this.queue = new WorkQueue(this.runner, this.faults, options.signal);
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
    const { placer, devices } = this;
    if (!devices.hasSeveral) return this.enqueue(signature, inputs, origin, devices.host);
    const { homes, inlined } = findOp(signature.op);
    if (homes) {
      attributed(signature.op, () =>
        devices.effectHandlers.get(signature.op)?.check?.(signature, inputs),
      );
      return this.enqueue(signature, inputs, origin, devices.host, homes(signature.attrs));
    }
    const home = placer.homeOf(signature, inputs);
    const spans = placer.spansDevices(signature, home);
    const isWhole = signature.outputs.every(({ shape }) => isKnown(shape));
    const lack = spans || !isWhole || home.kind !== "local" ? undefined : home.lackFor(signature);
    const inParts = spans || home.kind === "custom";
    if ((inParts || lack) && inlined && !isMeasured(signature)) {
      // No one device can run the function whole, so its ops are placed one by one.
      return expand(this, signature, inputs, origin) as Handle[];
    }
    if (!spans) placer.checkCopies(signature, inputs, home);
    let target = lack ? placer.fallbackFor(signature, lack) : home;
    if (inParts && (spans || isDynamic(signature))) target = devices.host;
    return this.enqueue(signature, inputs, origin, target, home.name, lack);
  }

  /** The outputs count as lying on `homes`, though another device may stand in. */
  private enqueue(
    signature: Signature,
    inputs: readonly Tensor[],
    origin: string | undefined,
    target: LogicalDevice,
    homes: string | readonly string[] = target.name,
    lack?: string,
  ): Handle[] {
    const specs = signature.outputs as readonly KnownSpec[];
    const homeOf = (at: number) => (typeof homes === "string" ? homes : homes[at]);
    for (let at = 0; at < specs.length; at++) {
      const spec = specs[at];
      if (!isKnown(spec.shape)) {
        if (spec.shape && this.devices.get(homeOf(at)).kind === "parallel") continue;
        throw unknownResult(signature.op, spec);
      }
      const bytes = byteSize(spec);
      if (bytes < checkedFromBytes || target.kind !== "local") continue;
      attributed(`${signature.op}: the result ${formatSpec(spec)}`, () =>
        this.account.on(target.memory).requirePossible(bytes),
      );
    }
    const handles = inputs.map((input) => this.own(input));
    const variations = this.placer.variations(signature, handles, homeOf);
    for (const handle of handles) handle.retain();
    const outputs = specs.map((spec, at) => new Handle(spec, this, homeOf(at)));
    if (variations) for (const [at, output] of outputs.entries()) output.variation = variations[at];
    if (handles.every(({ isConstant, device }) => isConstant || device === undefined))
      for (const output of outputs)
        output.isConstant = target.kind === "local" && homes === target.name;
    this.queue.add({ signature, inputs: handles, outputs, origin, target, lack });
    return outputs.slice();
  }

  scalar(value: Scalar, dtype: DType): Handle {
    return new Handle({ dtype, shape: [] }, this, undefined, value);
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

  /** A new reference to the value as a variable on `device` holds it. */
  private keptOn(device: string | undefined, value: Handle): Handle {
    if (device === undefined || !this.devices.hasSeveral) return value.retain();
    const home = this.devices.get(device);
    if (value.device !== device) return this.move(value, home);
    const signature = home.kind === "local" ? undefined : home.beforeAssigning?.(value as Computed);
    return signature ? this.enqueue(signature, [value], undefined, home)[0] : value.retain();
  }

  /** No rule of placement applies, so a plain tensor is replicated onto a parallel device. */
  private move(tensor: Handle, home: LogicalDevice): Handle {
    const signature = prepare(findOp("identity"), {}, [tensor], this.defaultFloat);
    const lack = home.kind === "local" ? home.lackFor(signature) : undefined;
    const target = lack ? this.placer.fallbackFor(signature, lack) : home;
    return this.enqueue(signature, [tensor], undefined, target, home.name, lack)[0];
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

  /** If not, queued work may be holding the last references to memory that a flush would free. */
  hasRoomFor(spec: KnownSpec, home = this.devices.preferred): boolean {
    return byteSize(spec) <= this.account.on(this.stagingFor(spec, home).memory).available;
  }

  private stagingFor({ dtype }: KnownSpec, home: LogicalDevice): LocalDevice {
    const isDirect = home.kind === "local" && !home.device.gaps?.dtypes.includes(dtype);
    return isDirect ? home : this.devices.host;
  }

  /** A tensor whose bytes the caller must write before anything uses it, and then `deliver`. */
  allocate(spec: KnownSpec, home = this.devices.preferred): [tensor: Handle, storage: Storage] {
    requireAddressable(spec);
    const bytes = byteSize(spec);
    const target = this.stagingFor(spec, home);
    const storage = attributed(formatSpec(spec), () =>
      Storage.allocate(target.device, this.account.on(target.memory), bytes),
    );
    this.queue.noteUpload(bytes);
    return [new Handle(spec, this, home.name, storage), storage];
  }

  /** A new reference to a written tensor. One that was staged here is sent on to its device. */
  deliver(written: Handle): Handle {
    const home = this.devices.get(written.device as string);
    return home.kind === "local" ? written.retain() : this.move(written, home);
  }

  upload(host: HostTensor, home?: LogicalDevice): Handle {
    const [tensor, storage] = this.allocate(host, home);
    try {
      storage.buffer.write(0, host.bytes);
      return this.deliver(tensor);
    } finally {
      tensor.release();
    }
  }

  /**
   * Uses the caller's memory without a copy, and never writes to it. `release` is called once: when
   * the last user is gone or, if the memory is misaligned and so is copied, at once.
   */
  adopt(spec: KnownSpec, bytes: Uint8Array, release: () => void): Handle {
    const host = new HostTensor(spec.dtype, spec.shape, bytes.subarray(0, byteSize(spec)));
    const { preferred } = this.devices;
    const { device, name } = preferred.kind === "local" ? preferred : this.devices.host;
    const buffer = device.adopt(host.bytes);
    if (buffer) return new Handle(spec, this, name, new Storage(device, buffer, release, false));
    const copy = this.upload(host);
    release();
    return copy;
  }

  /** Waits for the tensor, which the caller must hold for as long as it uses the result. */
  async computed(tensor: Tensor): Promise<Computed> {
    const handle = this.own(tensor);
    await this.flush();
    this.faults.raiseOnRead(handle.fault);
    return handle as Computed;
  }

  /** Waits for the tensor. Its contents are good for as long as the caller holds a reference. */
  async contentsOf(tensor: Tensor): Promise<Storage | Scalar> {
    tensor.retain();
    try {
      const value = await this.computed(tensor);
      if (!isKnown(value.shape))
        throw new StatusError(
          "UNIMPLEMENTED",
          `a parallel tensor of shape ${formatShape(value.shape)} has no one value; unpack it`,
        );
      if (!(value.contents instanceof Resident)) return value.contents;
      return await contentsOn(this.devices.host, value, this.runContext);
    } finally {
      tensor.release();
    }
  }

  /** A copy of the tensor's values. */
  async download(tensor: Tensor): Promise<HostTensor> {
    const handle = this.own(tensor).retain();
    try {
      const contents = await this.contentsOf(handle);
      if (!(contents instanceof Storage))
        return HostTensor.of(handle.dtype, handle.shape, [contents]);
      const bytes = await contents.buffer.read(0, byteSize(handle));
      return new HostTensor(handle.dtype, handle.shape, Buffer.from(bytes));
    } finally {
      handle.release();
    }
  }

  /** Waits for all queued work, and raises a fault that no read has raised. */
  async sync(): Promise<void> {
    await this.flush();
    this.faults.raiseAny();
  }

  /** The code of the kernels that an op compiles to. */
  sourceOf(signature: Signature, inputs: readonly (Tensor | Variable)[] = []): Promise<string> {
    if (isDynamic(signature)) {
      const message =
        "what branches, loops or has sizes that depend on values is compiled in parts as it runs, and has no one source; profile it, or ask for the source of a part";
      throw new StatusError("FAILED_PRECONDITION", message);
    }
    const home = this.placer.homeOf(signature, inputs);
    if (home.kind !== "local")
      throw new StatusError(
        "FAILED_PRECONDITION",
        `a ${home.kind} device has no source here; ask on one of this server's own`,
      );
    const { plans } = home.lackFor(signature) ? this.devices.host : home;
    return plans.source(graphOfOp(signature), this.runner.requester(this.queue.signal));
  }

  /** Waits for queued work, so that the profile holds only what follows. */
  async startProfile(): Promise<void> {
    await this.flush();
    if (this.runner.runContext.profile)
      throw new StatusError("FAILED_PRECONDITION", "this session is already being profiled");
    this.runner.runContext = { ...this.runner.runContext, profile: new Profile() };
  }

  async endProfile(): Promise<ProfileReport> {
    await this.flush();
    const { profile, ...unprofiled } = this.runner.runContext;
    if (!profile) throw new StatusError("FAILED_PRECONDITION", "no profile has been started");
    this.runner.runContext = unprofiled;
    return profile.report();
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
    return this.queue.close(new StatusError("CANCELLED", "the session was closed"));
  }

  /** Reads values in this context, and runs ops in `context`, which may be a tape around it. */
  interpreter(context: Context = this, origin?: string): Interpreter {
    const [{ signal }, timeSlice] = [this.queue, new TimeSlice()];
    const read = async (tensor: Tensor): Promise<Scalar[]> => {
      await timeSlice.yieldIfDue();
      signal.throwIfAborted();
      return (await this.download(tensor)).values();
    };
    return new Interpreter(context, read, origin);
  }

  /** The op's parts get a queue of their own, since later ops are already waiting in this one. */
  private async interpret(op: PendingOp, runContext: RunContext): Promise<void> {
    const { signature, inputs, outputs, origin } = op;
    if (findOp(signature.op).hasEffects)
      return runEffect(this.devices.effectHandlers, op, runContext);
    const { defaultFloat } = signature;
    const inner = new EagerContext(this.plans, {
      ...runContext,
      defaultFloat,
      placer: this.placer,
    });
    const held: Tensor[] = inputs.map((input) => inner.alias(input as Computed, input.device));
    try {
      const results = await inner
        .interpreter(onDevice(inner, inner.placing?.(signature, inputs)), origin)
        .run(findOp(signature.op), [...held], signature.attrs);
      held.push(...results);
      attributed(signature.op, () => agreed("result", outputs, results));
      await inner.sync();
      for (const [at, output] of outputs.entries())
        output.fill(inner.own(results[at]).contents as Contents);
    } finally {
      releaseAll(held);
      await inner.flush();
    }
  }

  /** A tensor of this context that shares contents which were computed elsewhere. */
  alias(computed: Computed, device: string | undefined): Handle {
    const alias = new Handle(computed, this, device);
    alias.fill(computed.contents);
    alias.isConstant = computed instanceof Handle && computed.isConstant;
    alias.variation = computed.variation ?? 0;
    return alias;
  }

  private own(tensor: Tensor): Handle {
    if (tensor instanceof Handle && tensor.owner === this) return tensor;
    throw tensor instanceof TracedTensor
      ? leakedTensorError()
      : invalid("a tensor belongs to another context");
  }
}
