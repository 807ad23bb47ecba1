/** All that one client has on the server, and the steps that several commands share. */

import { Accumulator } from "../../autodiff/accumulator.ts";
import { Tape } from "../../autodiff/tape.ts";
import { formatByteSize } from "../../core/byte-size.ts";
import type { HostTensor } from "../../core/host-tensor.ts";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { Tensor } from "../../ops/context.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { ContextStack } from "./context-stack.ts";
import { ObjectTable } from "./objects.ts";
import type { PreparedOp } from "./prepared-op.ts";

export const preparedSlots = 4096;

/** A reply is held whole until the next batch, so large tensors must take the streaming route. */
export const mostInlineBytes = 16 << 20;

export function requireInline(tensors: readonly KnownSpec[]): void {
  const bytes = tensors.reduce((sum, tensor) => sum + byteSize(tensor), 0);
  if (bytes <= mostInlineBytes) return;
  const [most, got] = [mostInlineBytes, bytes].map(formatByteSize);
  const message = `a reply can hold at most ${most} of tensor data, got ${got}; stream it from a session`;
  throw new StatusError("RESOURCE_EXHAUSTED", message);
}

export class SessionState {
  readonly objects = new ObjectTable();
  readonly contexts: ContextStack;
  /** The user's line for the next op. */
  origin: string | undefined;
  private readonly prepared = new Map<unknown, PreparedOp>();

  constructor(readonly eager: EagerContext) {
    this.contexts = new ContextStack(eager);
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
    this.prepared.set(slot, op);
  }

  findPrepared(slot: number): PreparedOp {
    const op = this.prepared.get(slot);
    if (!op) throw new StatusError("NOT_FOUND", `no op has been prepared in slot ${slot}`);
    return op;
  }

  /** A new reference to a tensor, or to a variable's value outside any trace or tape. */
  eagerTensor(id: unknown): Tensor {
    const found = this.objects.tensorOrVariable(id);
    if (found instanceof Tensor) return found.retain();
    if (!this.contexts.isTracing) return this.eager.read(found);
    throw invalid("a variable has no value while tracing; return it from the function to read it");
  }

  async download(tensor: Tensor): Promise<HostTensor> {
    if (tensor.shape) requireInline([tensor as KnownSpec]);
    return this.eager.download(tensor);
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
    this.contexts.clear();
    this.objects.clear();
    await stopped;
  }
}
