/** A session's queue of commands, which goes out as numbered batches, one at a time. */

import { callSite, fromWire, TensorwireError } from "../errors.ts";
import { Faults, throwTogether } from "./faults.ts";
import type { Batch, Bytes, Link, Result, Upload } from "./link.ts";

/** What is known of something that a command makes. */
export interface Outcome {
  error?: TensorwireError;
}

/** @internal */
export interface Entry {
  readonly command: unknown[];
  /** The bytes of tensor data in the command. */
  readonly size?: number;
  /** A tensor that is too large for a batch, and goes by itself in place of the command. */
  readonly stream?: Upload;
  readonly site?: Error;
  /** If one of these failed, its error is the command's too. */
  readonly inputs?: readonly Outcome[];
  readonly outputs?: readonly Outcome[];
  onValue?(value: unknown): void;
  onError?(error: TensorwireError): void;
}

export interface WaitOptions {
  /** Stops the wait and, unless something else is waiting, all work that is queued or running. */
  readonly signal?: AbortSignal;
}

/** What goes out in one request. */
interface Parcel {
  readonly entries: readonly Entry[];
  readonly content: Batch | Upload;
}

interface Waiter {
  readonly until: number;
  resolve(): void;
  reject(error: unknown): void;
}

export const mostInlineBytes = 16 << 20;
const mostCommands = 4096;
// The server also limits the values in a batch, of which frees have many.
const valueSize = 128;

/** @internal */
export class Channel {
  readonly failedSteps = new Faults();
  private readonly queue: Entry[] = [];
  private readonly waiters = new Set<Waiter>();
  private readonly unraised = new Faults();
  private readonly closing = new AbortController();
  private unanswered?: Parcel;
  private nextId = 0;
  private sequence = 0;
  private posted = 0;
  private answered = 0;
  /** How many of the posted entries are to have their work stopped. */
  private cancelled = 0;
  private cancelling?: Promise<void>;
  private downloads = 0;
  private sending = false;
  private timer?: ReturnType<typeof setTimeout>;

  constructor(readonly link: Link) {}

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
    const abort = () => {
      this.waiters.delete(waiter);
      waiter.reject(signal?.reason);
      this.cancelIfUnwanted();
    };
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

  async download(id: number, { signal }: WaitOptions): Promise<Bytes> {
    this.downloads++;
    try {
      return await this.link.download(id, signal);
    } finally {
      this.downloads--;
      if (signal?.aborted) this.cancelIfUnwanted();
    }
  }

  /** Throws the error, if there is one, and notes that the user has seen it. */
  raise(error: TensorwireError | undefined): void {
    if (!error) return;
    this.unraised.byMessage.delete(error.message);
    this.failedSteps.byMessage.delete(error.message);
    throw error;
  }

  raiseFailedSteps(): void {
    const errors = this.failedSteps.take();
    for (const { message } of errors) this.unraised.byMessage.delete(message);
    throwTogether(errors);
  }

  raiseUnraised(...others: TensorwireError[]): void {
    this.failedSteps.take();
    throwTogether([...this.unraised.take(), ...others]);
  }

  close(): void {
    const advice = "the session is closed; open a new one";
    this.closing.abort(new TensorwireError("NOT_FOUND", advice, "session_lost"));
    clearTimeout(this.timer);
    this.queue.length = 0;
    for (const waiter of this.waiters) waiter.reject(this.closing.signal.reason);
  }

  private cancelIfUnwanted(): void {
    if (this.closed || this.downloads > 0) return;
    for (const { until } of this.waiters) if (until > this.answered) return;
    this.cancelled = this.posted;
    // If this one is lost, the batch is unanswered too, and is cancelled before it is sent again.
    this.cancelling = this.link.cancel(this.sequence, this.closing.signal).catch(() => {});
    void this.send();
  }

  private async send(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    if (this.sending) return;
    this.sending = true;
    try {
      while (!this.closed && this.answered < this.posted) {
        // A cancel that came after the next batch would be ignored.
        while (this.cancelling) {
          const { cancelling } = this;
          this.cancelling = undefined;
          await cancelling;
          this.closing.signal.throwIfAborted();
        }
        // A batch with no reply may or may not have run. Under the same number, it runs once.
        this.unanswered ??= this.nextParcel();
        const { entries, content } = this.unanswered;
        if (this.answered < this.cancelled)
          await this.link.cancel(this.sequence, this.closing.signal);
        const results = await this.exchange(content);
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

  private nextParcel(): Parcel {
    const { queue } = this;
    const { stream } = queue[0];
    if (stream) return { entries: queue.splice(0, 1), content: stream };
    const doomed = this.cancelled - this.answered;
    const most = Math.min(doomed > 0 ? doomed : queue.length, mostCommands);
    let count = 0;
    for (let bytes = 0; count < most && bytes < mostInlineBytes && !queue[count].stream; count++)
      bytes += queue[count].size ?? valueSize * queue[count].command.length;
    const entries = queue.splice(0, count);
    const commands = entries.map(({ command }) => command);
    return { entries, content: { sequence: ++this.sequence, commands } };
  }

  private async exchange(content: Batch | Upload): Promise<Result[]> {
    const { signal } = this.closing;
    if ("commands" in content) return this.link.run(content, signal);
    try {
      await this.link.upload(content, signal);
      return [];
    } catch (error) {
      if (
        !(error instanceof TensorwireError) ||
        error.code === "UNAVAILABLE" ||
        error.reason === "overloaded"
      )
        throw error;
      return [{ at: 0, error }];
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
      (passesOn ? this.unraised.byMessage.get(wire.message) : undefined) ??
      fromWire(wire, entry.site);
    // The user has seen the abort that a cancel comes from.
    const isNews = wire.code !== "CANCELLED" || this.answered >= this.cancelled;
    if (isNews) this.unraised.add(error);
    for (const output of entry.outputs ?? []) output.error = error;
    entry.onError?.(error);
  }
}
