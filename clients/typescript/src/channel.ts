/** A session's queue of commands, which goes out as numbered batches, one at a time. */

import { callSite, fromWire, TensorwireError, type WireError } from "./errors.ts";
import { type Bytes, pack, type Transport } from "./transport.ts";

/** What is known of something that a command makes. */
export interface Outcome {
  error?: TensorwireError;
}

export interface Entry {
  readonly command: unknown[];
  /** The bytes of tensor data in the command. */
  readonly size?: number;
  /** A tensor that is too large for a batch, and goes by this path in place of the command. */
  readonly stream?: { readonly path: string; readonly body: Bytes };
  readonly site?: Error;
  /** If one of these failed, its error is the command's too. */
  readonly inputs?: readonly Outcome[];
  readonly outputs?: readonly Outcome[];
  onValue?(value: unknown): void;
  onError?(error: TensorwireError): void;
}

export interface WaitOptions {
  /** Stops the wait. Work that has been queued still runs. */
  readonly signal?: AbortSignal;
}

interface Result {
  readonly at: number;
  readonly value?: unknown;
  readonly error?: WireError;
}

interface Waiter {
  readonly until: number;
  resolve(): void;
  reject(error: unknown): void;
}

export const mostInlineBytes = 16 << 20;
const mostCommands = 4096;
const mostUnraised = 16;

export class Channel {
  /** An assignment that failed. No tensor shows it, so the next read of anything does. */
  failedStep?: TensorwireError;
  private readonly queue: Entry[] = [];
  private readonly waiters = new Set<Waiter>();
  private readonly unraised = new Map<string, TensorwireError>();
  private readonly closing = new AbortController();
  private unanswered?: { entries: Entry[]; body: Bytes };
  private nextId = 0;
  private sequence = 0;
  private posted = 0;
  private answered = 0;
  private sending = false;
  private timer?: ReturnType<typeof setTimeout>;

  constructor(
    readonly transport: Transport,
    readonly path: string,
  ) {}

  get closed(): boolean {
    return this.closing.signal.aborted;
  }

  /** The first of `count` consecutive ids. */
  reserveIds(count = 1): number {
    const first = this.nextId;
    this.nextId += Math.max(count, 1);
    return first;
  }

  /** Queues a command. It is sent when something waits, or else once the program yields. */
  post(entry: Entry): void {
    this.closing.signal.throwIfAborted();
    this.queue.push(entry);
    this.posted++;
    this.timer ??= setTimeout(() => this.send());
  }

  free(id: number): void {
    if (this.closed) return;
    const last = this.queue.at(-1)?.command;
    if (last?.[0] === "free" && last.length < mostCommands) last.push(id);
    else this.post({ command: ["free", id] });
  }

  /** Queues a command at once, and gives its value. */
  async ask<T>(entry: Entry, options: WaitOptions = {}): Promise<T> {
    options.signal?.throwIfAborted();
    const outcome: Outcome = {};
    let answer: unknown;
    this.post({
      site: callSite(),
      ...entry,
      outputs: [outcome, ...(entry.outputs ?? [])],
      onValue(value) {
        answer = value;
        entry.onValue?.(value);
      },
    });
    await this.drain(options);
    this.raise(outcome.error);
    return answer as T;
  }

  /** Waits until all that is queued now has been answered. */
  async drain({ signal }: WaitOptions = {}): Promise<void> {
    signal?.throwIfAborted();
    this.closing.signal.throwIfAborted();
    if (this.answered === this.posted) return;
    let waiter!: Waiter;
    const abort = () => waiter.reject(signal?.reason);
    try {
      await new Promise<void>((resolve, reject) => {
        waiter = { until: this.posted, resolve, reject };
        this.waiters.add(waiter);
        signal?.addEventListener("abort", abort);
        // Reads that are started together, and the frees that follow them, share a batch.
        queueMicrotask(() => this.send());
      });
    } finally {
      this.waiters.delete(waiter);
      signal?.removeEventListener("abort", abort);
    }
  }

  download(id: number, { signal }: WaitOptions): Promise<Bytes> {
    return this.transport.request("GET", `${this.path}/tensors/${id}`, { signal });
  }

  /** Throws the error, if there is one, and notes that the user has seen it. */
  raise(error: TensorwireError | undefined): void {
    if (!error) return;
    this.unraised.delete(error.message);
    if (this.failedStep?.message === error.message) this.failedStep = undefined;
    throw error;
  }

  raiseUnraised(): void {
    const [first] = this.unraised.values();
    this.unraised.clear();
    this.raise(first);
  }

  close(): void {
    const advice = "the session is closed; open a new one with connect";
    this.closing.abort(new TensorwireError("NOT_FOUND", advice, "session_lost"));
    clearTimeout(this.timer);
    this.queue.length = 0;
    for (const waiter of this.waiters) waiter.reject(this.closing.signal.reason);
  }

  private async send(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    if (this.sending) return;
    this.sending = true;
    try {
      while (!this.closed && this.answered < this.posted) {
        // A batch with no reply may or may not have run. Under the same number, it runs once.
        this.unanswered ??= this.nextBatch();
        const { entries, body } = this.unanswered;
        const results = await this.exchange(entries[0], body);
        this.unanswered = undefined;
        for (const result of results) this.deliver(entries[result.at], result);
        this.answered += entries.length;
        for (const waiter of this.waiters) if (waiter.until <= this.answered) waiter.resolve();
      }
    } catch (error) {
      for (const waiter of this.waiters) waiter.reject(error);
    } finally {
      this.sending = false;
    }
  }

  private nextBatch(): { entries: Entry[]; body: Bytes } {
    const { queue } = this;
    const { stream } = queue[0];
    if (stream) return { entries: queue.splice(0, 1), body: stream.body };
    const most = Math.min(queue.length, mostCommands);
    let count = 0;
    for (let bytes = 0; count < most && bytes < mostInlineBytes && !queue[count].stream; count++)
      bytes += queue[count].size ?? 0;
    const entries = queue.splice(0, count);
    const commands = entries.map(({ command }) => command);
    return { entries, body: pack({ sequence: ++this.sequence, commands }) };
  }

  private async exchange({ stream }: Entry, body: Bytes): Promise<Result[]> {
    const { transport, path } = this;
    const { signal } = this.closing;
    if (!stream) {
      type Reply = { results: Result[] };
      return (await transport.request<Reply>("POST", `${path}/batches`, { body, signal })).results;
    }
    try {
      await transport.request("PUT", path + stream.path, { body, raw: true, signal });
      return [];
    } catch (error) {
      if (!(error instanceof TensorwireError) || error.code === "UNAVAILABLE") throw error;
      // Ids are never used twice, so the tensor is there from an attempt whose reply was lost.
      return error.code === "ALREADY_EXISTS" ? [] : [{ at: 0, error }];
    }
  }

  private deliver(entry: Entry, { value, error: wire }: Result): void {
    if (!wire) {
      entry.onValue?.(value);
      return;
    }
    // Prepared ops record neither a site nor their inputs, so a message leads back through them.
    const passesOn = !entry.site || ["read", "describe"].includes(entry.command[0] as string);
    const error =
      entry.inputs?.find((input) => input.error)?.error ??
      (passesOn ? this.unraised.get(wire.message) : undefined) ??
      fromWire(wire, entry.site);
    if (this.unraised.size < mostUnraised) this.unraised.set(error.message, error);
    for (const output of entry.outputs ?? []) output.error = error;
    entry.onError?.(error);
  }
}
