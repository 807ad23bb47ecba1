/**
 * Eager execution, lazy underneath. An op is checked at once and queued. A read, a full queue or a
 * short idle time runs the queue as one graph, through the same compiler as a traced function.
 */

import { expand } from "../autodiff/expand.ts";
import { releaseAll } from "../core/counted.ts";
import type { DType } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Scalar } from "../core/scalar.ts";
import { isKnown, type Shape } from "../core/shape.ts";
import { byteSize, formatSpec, type KnownSpec, sameSpec, type TensorSpec } from "../core/spec.ts";
import { attributed, invalid, StatusError } from "../core/status.ts";
import { leakedTensorError, TracedTensor } from "../graph/tracing-context.ts";
import { graphOfOp, type Signature } from "../ir/graph.ts";
import { type Context, type Placing, runIn, type Tensor, type Variable } from "../ops/context.ts";
import { isDynamic } from "../ops/dynamic.ts";
import { onDevice } from "../ops/placement.ts";
import { findOp } from "../ops/registry.ts";
import { requireAddressable } from "../ops/signature.ts";
import { identity } from "../ops/table/arrays/structure.ts";
import { agreed } from "../ops/table/control.ts";
import { CompileQuota } from "./compile-quota.ts";
import { DeviceSet } from "./device-set.ts";
import { FaultLog } from "./fault-log.ts";
import { type Contents, EagerVariable, Handle, type HandleOwner } from "./handle.ts";
import { Interpreter } from "./interpreter.ts";
import { MemoryAccount, Storage } from "./memory-account.ts";
import type { PendingOp } from "./pending.ts";
import { Placer } from "./placer.ts";
import type { PlanCache } from "./plan-cache.ts";
import { Profile, type ProfileReport } from "./profile.ts";
import { Runner } from "./runner.ts";
import type { Site } from "./site.ts";
import { WorkQueue } from "./work-queue.ts";

export interface EagerOptions {
  readonly defaultFloat?: DType;
  readonly account?: MemoryAccount;
  /** By default there is only the device of the context's plans. */
  readonly compiles?: CompileQuota;
  readonly placer?: Placer;
  /** That of the work which this context does for another. */
  readonly signal?: AbortSignal;
}

/** Smaller tensors cannot matter to a limit, so their ops skip the check. */
const checkedFromBytes = 1 << 16;

function unknownResult(op: string, spec: TensorSpec): StatusError {
  const advice = "give the op that it comes from a `size`, or reduce it inside the function";
  return invalid(`${op}: the shape of the result ${formatSpec(spec)} depends on values; ${advice}`);
}

export class EagerContext implements Context, HandleOwner {
  readonly defaultFloat: DType;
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
    this.runner = new Runner(
      plans.device,
      this.account,
      options.compiles ?? new CompileQuota(),
      (fault) => this.faults.add(fault),
      (op, signal) => this.interpret(op, signal),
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

  execute(signature: Signature, inputs: readonly Tensor[], origin?: string): Handle[] {
    const { placer, devices } = this;
    if (!devices.hasSeveral) return this.enqueue(signature, inputs, origin, devices.host);
    const home = placer.homeOf(signature, inputs);
    const spans = placer.spansDevices(signature, home);
    const isWhole = signature.outputs.every(({ shape }) => isKnown(shape));
    const lack = spans || !isWhole ? undefined : home.lackFor(signature);
    if ((spans || lack) && findOp(signature.op).inlined && !isDynamic(signature)) {
      // No one device can run the function, so its ops are placed one by one.
      return expand(this, signature, inputs, origin) as Handle[];
    }
    if (!spans) placer.checkCopies(signature, inputs, home);
    return this.enqueue(signature, inputs, origin, home, lack);
  }

  private enqueue(
    signature: Signature,
    inputs: readonly Tensor[],
    origin: string | undefined,
    home: Site,
    lack?: string,
  ): Handle[] {
    const site = lack ? this.placer.fallbackFor(signature, lack) : home;
    const specs = signature.outputs as readonly KnownSpec[];
    for (const spec of specs) {
      if (!isKnown(spec.shape)) throw unknownResult(signature.op, spec);
      const bytes = byteSize(spec);
      if (bytes < checkedFromBytes) continue;
      attributed(`${signature.op}: the result ${formatSpec(spec)}`, () =>
        this.account.on(site.memory).requirePossible(bytes),
      );
    }
    const handles = inputs.map((input) => this.own(input));
    for (const handle of handles) handle.retain();
    const outputs = specs.map((spec) => new Handle(spec, this, home.name));
    this.queue.add({ signature, inputs: handles, outputs, origin, site, lack });
    return outputs.slice();
  }

  scalar(value: Scalar, dtype: DType): Handle {
    return new Handle({ dtype, shape: [] }, this, undefined, value);
  }

  read(variable: Variable): Tensor {
    const value = new Handle(variable, this, variable.device);
    this.queue.read(variable as EagerVariable, value);
    return value;
  }

  assign(target: Variable, tensor: Tensor): void {
    const [variable, value] = [target as EagerVariable, this.own(tensor)];
    if (!sameSpec(variable, value)) {
      throw invalid(`assign: the value must be ${formatSpec(variable)}, got ${formatSpec(value)}`);
    }
    if (value.device === variable.device || !this.devices.hasSeveral) {
      this.queue.assign(variable, value);
      return;
    }
    const [moved] = runIn(onDevice(this, variable.device), undefined, () => [identity(value)]);
    this.queue.assign(variable, moved as Handle);
    moved.release();
  }

  variable(initial: Tensor): Variable {
    const value = this.own(initial);
    const variable = new EagerVariable(value, value.device ?? this.devices.preferred.name);
    if (value.contents === undefined) this.queue.assign(variable, value);
    return variable;
  }

  /** A tensor whose bytes the caller must write before anything uses it. */
  allocate(spec: KnownSpec, home = this.devices.preferred): [tensor: Handle, storage: Storage] {
    requireAddressable(spec);
    const bytes = byteSize(spec);
    const site = home.device.gaps?.dtypes.includes(spec.dtype) ? this.devices.host : home;
    const storage = attributed(formatSpec(spec), () =>
      Storage.allocate(site.device, this.account.on(site.memory), bytes),
    );
    this.queue.noteUpload(bytes);
    return [new Handle(spec, this, home.name, storage), storage];
  }

  upload(host: HostTensor, home?: Site): Handle {
    const [tensor, storage] = this.allocate(host, home);
    try {
      storage.buffer.write(0, host.bytes);
      return tensor.retain();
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
    const { device, name } = this.devices.preferred;
    const buffer = device.adopt(host.bytes);
    if (buffer) return new Handle(spec, this, name, new Storage(device, buffer, release, false));
    const copy = this.upload(host);
    release();
    return copy;
  }

  /** Waits for the tensor. Its contents are good for as long as the caller holds a reference. */
  async contentsOf(tensor: Tensor): Promise<Storage | Scalar> {
    const handle = this.own(tensor).retain();
    try {
      await this.flush();
      this.faults.raiseOnRead(handle.fault);
      return handle.contents as Storage | Scalar;
    } finally {
      handle.release();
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

  /** The sizes of the tensor as it lies on its device, slowest axis first. Waits for it. */
  async layoutOf(tensor: Tensor): Promise<Shape> {
    await this.contentsOf(tensor);
    return this.own(tensor).shape;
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
        "what branches, loops, is very long or has sizes that depend on values is compiled in parts as it runs, and has no one source; profile it, or ask for the source of a part";
      throw new StatusError("FAILED_PRECONDITION", message);
    }
    const home = this.placer.homeOf(signature, inputs);
    const { plans } = home.lackFor(signature) ? this.devices.host : home;
    return plans.source(graphOfOp(signature), this.runner.evaluator(this.queue.signal));
  }

  /** Waits for queued work, so that the profile holds only what follows. */
  async startProfile(): Promise<void> {
    await this.flush();
    if (this.runner.profile)
      throw new StatusError("FAILED_PRECONDITION", "this session is already being profiled");
    this.runner.profile = new Profile();
  }

  async endProfile(): Promise<ProfileReport> {
    await this.flush();
    const { profile } = this.runner;
    if (!profile) throw new StatusError("FAILED_PRECONDITION", "no profile has been started");
    this.runner.profile = undefined;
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
  interpreter(context: Context = this): Interpreter {
    const { signal } = this.queue;
    return new Interpreter(context, {
      readScalar: async (tensor) => {
        signal.throwIfAborted();
        return (await this.download(tensor)).values()[0];
      },
      drain: () => this.flush().then(() => signal.throwIfAborted()),
    });
  }

  /** The op's parts get a queue of their own, since later ops are already waiting in this one. */
  private async interpret(
    { signature, inputs, outputs, origin }: PendingOp,
    signal: AbortSignal,
  ): Promise<void> {
    const { account, placer } = this;
    const inner = new EagerContext(this.plans, {
      defaultFloat: signature.defaultFloat,
      account,
      compiles: this.runner.compiles,
      signal,
      placer,
    });
    inner.runner.profile = this.runner.profile;
    const held: Tensor[] = inputs.map((input) => inner.alias(input));
    try {
      const results = await inner
        .interpreter(onDevice(inner, inner.placing?.(signature, inputs)))
        .run(signature.op, signature.attrs, [...held], origin);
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

  /** A tensor of this context that shares the contents of another's. */
  alias(computed: Handle): Handle {
    const alias = new Handle(computed, this, computed.device);
    alias.fill(computed.contents as Contents);
    return alias;
  }

  private own(tensor: Tensor): Handle {
    if (tensor instanceof Handle && tensor.owner === this) return tensor;
    throw tensor instanceof TracedTensor
      ? leakedTensorError()
      : invalid("a tensor belongs to another context");
  }
}
