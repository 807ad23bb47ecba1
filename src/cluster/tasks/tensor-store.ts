/** The tensors that this task keeps for other tasks' sessions, and how their bytes move. */

import { LRUCache } from "lru-cache";
import { byteSize, type KnownSpec } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import { allOrNone, sharedAborter } from "../../core/waiting.ts";
import { ownTask } from "../../devices/backend.ts";
import { type Computed, releaseValues, retained } from "../../runtime/delegate.ts";
import type { LocalDevice } from "../../runtime/local-device.ts";
import { Storage } from "../../runtime/memory-account.ts";
import { contentsOn, stored, storedBytes } from "../../runtime/placement/mirrors.ts";
import type { Caller, RunContext } from "../../runtime/run-context.ts";
import type { Call, Channel } from "./channel.ts";

/** A tensor in some task's store. */
export interface Ticket {
  readonly task: number;
  readonly id: number;
}

/** What a caller may use on this task. */
export type Allowance = (caller: Caller) => Pick<RunContext, "account" | "compiles">;

interface Copy extends KnownSpec {
  readonly caller: Caller;
  readonly from: Ticket | Uint8Array;
}

interface Entry {
  readonly value: Computed;
  readonly runContext: RunContext;
  /** Is making the mirror that its chunks come from. */
  mirroring?: Promise<unknown>;
}

/** Other calls share the socket, and wait behind at most this much. */
const [chunkBytes, chunksInFlight] = [1 << 20, 4];

export class TensorStore {
  readonly read: Call<{ id: number; offset: number; length: number }, Uint8Array>;
  /** The task fetches the tensor for itself, straight from where it is, and gives its id. */
  readonly copy: Call<Copy, number>;
  private readonly free: (tasks: number[], ids: number[]) => void;
  private readonly kept = new Map<number, Entry>();
  private readonly freed = new Map<number, number[]>();
  /** One that is forgotten loses only its session's tally; its tenant's and the server's stand. */
  private readonly runContexts = new LRUCache<string, RunContext>({ max: 16_384 });
  private idsGiven = 0;

  constructor(
    channel: Channel,
    private readonly host: LocalDevice,
    private readonly allowance: Allowance,
  ) {
    this.read = channel.define("read", ({ id, offset, length }) =>
      this.bytesOf(id, offset, length),
    );
    this.copy = channel.define("copy", async ({ caller, dtype, shape, from }) => {
      const runContext = this.runContextOf(caller);
      const contents =
        from instanceof Uint8Array
          ? storedBytes(from, runContext)
          : await this.fetch(from, { dtype, shape }, runContext);
      return this.put({ dtype, shape, contents }, runContext);
    });
    this.free = channel.defineNotice("free", (ids: number[]) => {
      for (const id of ids) this.drop(id);
    });
  }

  runContextOf(caller: Caller): RunContext {
    const made = () => {
      const { signal } = sharedAborter();
      return { caller, host: this.host, signal, ...this.allowance(caller) };
    };
    if (caller.session === undefined) return made();
    const runContext = this.runContexts.get(caller.session) ?? made();
    this.runContexts.set(caller.session, runContext);
    return runContext;
  }

  /** Takes over the reference. */
  put(value: Computed, runContext: RunContext): number {
    this.kept.set(this.idsGiven, { value, runContext });
    return this.idsGiven++;
  }

  /** Gives a new reference. */
  get(id: number): Computed {
    return retained(this.entry(id).value);
  }

  drop(id: number): void {
    releaseValues([this.entry(id).value]);
    this.kept.delete(id);
  }

  /** The frees of one turn go together, and before any call that a later turn makes. */
  letGo({ task, id }: Ticket): void {
    if (this.freed.size === 0) queueMicrotask(() => this.sendFrees());
    const ids = this.freed.get(task) ?? [];
    ids.push(id);
    this.freed.set(task, ids);
  }

  /** Lets another task fetch a value of this one's, while `use` lasts. */
  async lend<T>(
    value: Computed,
    runContext: RunContext,
    use: (ticket: Ticket) => Promise<T>,
  ): Promise<T> {
    const id = this.put(retained(value), runContext);
    return use({ task: ownTask(), id }).finally(() => this.drop(id));
  }

  /** Gives a reference to a copy on the host. */
  async fetch({ task, id }: Ticket, spec: KnownSpec, runContext: RunContext): Promise<Storage> {
    const bytes = byteSize(spec);
    const copy = Storage.allocate(this.host.device, runContext.account, bytes);
    let next = 0;
    const stream = async () => {
      for (let offset = next; offset < bytes; offset = next) {
        next += chunkBytes;
        runContext.signal.throwIfAborted();
        const length = Math.min(chunkBytes, bytes - offset);
        copy.buffer.write(offset, await this.read(task, { id, offset, length }));
      }
    };
    try {
      await allOrNone(Array.from({ length: chunksInFlight }, stream));
      return copy.retain();
    } finally {
      copy.release();
    }
  }

  private async bytesOf(id: number, offset: number, length: number): Promise<Uint8Array> {
    const [value, entry] = [this.get(id), this.entry(id)];
    let storage: Storage | undefined;
    try {
      // A custom device gives its tensor whole, so the chunks share one mirror.
      if (!(value.contents instanceof Storage)) {
        entry.mirroring ??= contentsOn(this.host, value, entry.runContext).finally(() => {
          entry.mirroring = undefined;
        });
        await entry.mirroring;
      }
      storage = await stored(value, entry.runContext);
      return Buffer.from(await storage.buffer.read(offset, length));
    } finally {
      storage?.release();
      releaseValues([value]);
    }
  }

  private entry(id: number): Entry {
    const entry = this.kept.get(id);
    if (entry) return entry;
    throw new StatusError("NOT_FOUND", `task ${ownTask()} has freed the tensor`);
  }

  private sendFrees(): void {
    for (const [task, ids] of this.freed) this.free([task], ids);
    this.freed.clear();
  }
}
