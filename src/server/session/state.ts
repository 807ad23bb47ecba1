/** All that one client has on the server, and the steps that several commands share. */

import { randomBytes } from "node:crypto";
import { Accumulator } from "../../autodiff/accumulator.ts";
import { Tape } from "../../autodiff/tape.ts";
import { formatByteSize } from "../../core/byte-size.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { Tensor, type Variable } from "../../ops/context.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Handle } from "../../runtime/handle.ts";
import { download, upload } from "../../runtime/transfer.ts";
import { Splits } from "../../storage/datasets/splits.ts";
import type { Volume } from "../../storage/files/volume.ts";
import type { FunctionStore } from "../../storage/functions/store.ts";
import type { NamedTensors } from "../../storage/named.ts";
import type { TenantStorage } from "../../storage/tenant-storage.ts";
import {
  handleQuota,
  limitsFrom,
  mostInlineBytes,
  mostLanes,
  mostReplyBytes,
  overLimit,
  type Quota,
} from "../limits.ts";
import { ContextStack } from "./context-stack.ts";
import { ObjectTable } from "./objects.ts";
import type { PreparedOp } from "./prepared-op.ts";
import { Transfers } from "./transfers.ts";

export const preparedSlots = 4096;

/** Queued calls are written out into one graph, which is cut once it has this many ops. */
const mostQueuedOps = 100_000;

export function requireInline(tensors: readonly KnownSpec[]): void {
  const bytes = tensors.reduce((sum, tensor) => sum + byteSize(tensor), 0);
  if (bytes <= mostInlineBytes) return;
  const [most, got] = [mostInlineBytes, bytes].map(formatByteSize);
  const message = `a reply can hold at most ${most} of tensor data, got ${got}; stream it from a session`;
  throw overLimit(message);
}

export class SessionState {
  readonly objects: ObjectTable;
  readonly transfers: Transfers;
  readonly files: Volume;
  readonly functions: FunctionStore;
  readonly names: NamedTensors;
  readonly splits = new Splits();
  /** Those of the lane that the command in progress is in. */
  contexts: ContextStack;
  /** The tensor data that the batch in progress has read. */
  replyBytes = 0;
  /** The user's line for the next op. */
  origin: string | undefined;
  readonly prepared = new Map<unknown, PreparedOp>();
  /** While a snapshot's command runs again, the seed that it drew the first time. */
  seedToRedraw: bigint | undefined;
  readonly lanes = new Map<unknown, ContextStack>();
  private lane: unknown = 0;
  private queuedOps = 0;
  private stream: Variable | undefined;

  constructor(
    readonly eager: EagerContext,
    storage: TenantStorage,
    private readonly handles: Quota = handleQuota(limitsFrom().maxHandles),
    readonly mostGraphOps = limitsFrom().maxGraphOps,
  ) {
    ({ files: this.files, functions: this.functions, names: this.names } = storage);
    this.objects = new ObjectTable(handles);
    this.transfers = new Transfers(eager, this.files);
    this.contexts = new ContextStack(eager, handles);
    this.lanes.set(0, this.contexts);
  }

  /** A key and a counter. It is a variable, so a traced function draws anew on each call. */
  get randomState(): Variable {
    if (this.stream) return this.stream;
    const key = randomBytes(8).readBigUInt64LE();
    const initial = upload(this.eager, HostTensor.of("uint64", [2], [key, 0n]));
    try {
      this.stream = this.eager.variable(initial);
    } finally {
      initial.release();
    }
    this.stream.isRandomState = true;
    return this.stream;
  }

  /** Each lane has its own tapes and traces. One that has none is not kept. */
  switchLane(lane: unknown): void {
    const { lanes } = this;
    if (this.lane !== 0 && this.contexts.isIdle) lanes.delete(this.lane);
    if (!lanes.has(lane)) {
      if (lanes.size > mostLanes)
        throw overLimit(
          `at most ${mostLanes} threads of a session can have a tape or a trace open`,
        );
      lanes.set(lane, new ContextStack(this.eager, this.handles));
    }
    this.lane = lane;
    this.contexts = lanes.get(lane) as ContextStack;
  }

  /** Call before an op runs, or a backward walk. `size` is the ops that it is known to come to. */
  admit(size: number): void {
    const { contexts, eager, handles } = this;
    if (contexts.isTracing) {
      contexts.chargeTrace(size, this.mostGraphOps);
      return;
    }
    // Tapes and the queue hold tensors that have no id.
    handles.requireRoom(1, eager.liveTensors);
    if (size === 1) return;
    if (this.queuedOps > 0 && this.queuedOps + size > mostQueuedOps) {
      this.queuedOps = 0;
      void eager.flush();
    }
    this.queuedOps += size;
  }

  /** At the limit on handles, lets go of all that only later frees or queued work still hold. */
  makeRoom(): Promise<void> | undefined {
    const { handles, eager } = this;
    if (handles.hasRoom(1, Math.max(handles.used, eager.liveTensors))) return;
    this.objects.freeEarly();
    return handles.hasRoom(1, eager.liveTensors) ? undefined : eager.flush();
  }

  takeOrigin(): string | undefined {
    const { origin } = this;
    this.origin = undefined;
    return origin;
  }

  keepPrepared(slot: unknown, op: PreparedOp): void {
    if (!Number.isInteger(slot) || (slot as number) < 0 || (slot as number) >= preparedSlots) {
      throw invalid(`prepare must be a slot from 0 to ${preparedSlots - 1}, got ${quote(slot)}`);
    }
    this.dropPrepared(slot);
    this.handles.take(op.weight);
    this.prepared.set(slot, op);
  }

  /** A slot would otherwise keep a freed function's graph alive. */
  dropStalePrepared(): void {
    for (const [slot, op] of this.prepared) if (op.hasLostItsFunction) this.dropPrepared(slot);
  }

  findPrepared(slot: number): PreparedOp {
    const op = this.prepared.get(slot);
    if (!op) throw new StatusError("NOT_FOUND", `no op has been prepared in slot ${slot}`);
    return op;
  }

  /** An array in the body of a traced function is one of its constants. */
  bindUpload(id: unknown, tensor: Handle): void {
    tensor.isConstant = this.contexts.isTracing;
    this.objects.bind(id, [tensor]);
  }

  /** A new reference to a tensor, or to a variable's value outside any trace or tape. */
  currentValue(id: unknown): Tensor {
    const found = this.objects.tensorOrVariable(id);
    return found instanceof Tensor ? found.retain() : this.eager.read(found);
  }

  /** As `currentValue`, for a command, which may be in a trace. */
  eagerTensor(id: unknown): Tensor {
    if (!this.contexts.isTracing || this.objects.tensorOrVariable(id) instanceof Tensor)
      return this.currentValue(id);
    throw invalid("a variable has no value while tracing; return it from the function to read it");
  }

  async download(tensor: Tensor): Promise<HostTensor> {
    if (tensor.shape) {
      requireInline([tensor as KnownSpec]);
      this.replyBytes += byteSize(tensor as KnownSpec);
    }
    if (this.replyBytes > mostReplyBytes)
      throw overLimit(`one batch can read at most ${formatByteSize(mostReplyBytes)}`);
    this.queuedOps = 0;
    return download(this.eager, tensor);
  }

  async stats(): Promise<object> {
    await this.eager.flush();
    for (const recorder of [...this.objects.all(Tape), ...this.objects.all(Accumulator)])
      recorder.prune();
    return {
      live_tensors: this.eager.liveTensors,
      bytes_in_use: this.eager.account.used,
      kernels_compiled: this.eager.devices.kernelsCompiled,
    };
  }

  async close(): Promise<void> {
    const stopped = this.eager.close();
    for (const contexts of this.lanes.values()) contexts.clear();
    for (const slot of this.prepared.keys()) this.dropPrepared(slot);
    this.objects.clear();
    this.stream?.release();
    this.stream = undefined;
    await Promise.all([stopped, this.transfers.close()]);
  }

  private dropPrepared(slot: unknown): void {
    this.handles.give(this.prepared.get(slot)?.weight ?? 0);
    this.prepared.delete(slot);
  }
}
