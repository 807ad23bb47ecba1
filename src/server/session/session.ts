/** Runs a session's batches: in order, each once, and with every command's errors kept apart. */

import { setImmediate } from "node:timers/promises";
import { asStatus, invalid, quote, StatusError } from "../../core/status.ts";
import { mostCommands, mostQueuedBatches, overLimit, overloaded } from "../limits.ts";
import { encodeError, type WireError } from "../wire/errors.ts";
import { findCommand } from "./commands.ts";
import { earliestFrees } from "./early-frees.ts";
import { decodeId } from "./objects.ts";
import type { SessionState } from "./state.ts";

/** `at` is the command's index. A command that succeeds with nothing to say has no result. */
export type Result = { at: number; value: unknown } | { at: number; error: WireError };

/** A long batch lets other requests in this often. */
const longestStretchMs = 20;

const cancelled = (): StatusError => new StatusError("CANCELLED", "the work was cancelled");

export class Session {
  private sequence = 0;
  private lastReply: Promise<Result[]> = Promise.resolve([]);
  private answered = 0;
  private cancelledThrough = 0;
  private closed = false;

  constructor(
    readonly state: SessionState,
    private readonly onInternalError: (error: unknown) => void,
  ) {}

  /** A batch that is sent again gets the reply that it got before. */
  runBatch(sequence: number, commands: readonly unknown[]): Promise<Result[]> {
    if (sequence === this.sequence) return this.lastReply;
    if (sequence !== this.sequence + 1) throw this.outOfTurn(sequence);
    if (commands.length > mostCommands)
      throw overLimit(`a batch can have at most ${mostCommands} commands, got ${commands.length}`);
    if (this.sequence - this.answered >= mostQueuedBatches)
      throw overloaded(`a session can have at most ${mostQueuedBatches} batches waiting`);
    this.sequence = sequence;
    this.lastReply = this.lastReply.then(() => this.runCommands(sequence, commands));
    if (sequence <= this.cancelledThrough) this.finishCancel();
    return this.lastReply;
  }

  /**
   * Stops the work of the batches up to `sequence`, which may still be on its way. Their commands
   * are all carried out, so that ids, tapes and traces stay as the client believes them to be.
   */
  async cancel(sequence = this.sequence): Promise<void> {
    if (sequence > this.sequence + 1) throw this.outOfTurn(sequence);
    // It was held up on the way, and the client has gone on to other work.
    if (sequence < this.sequence) return;
    this.cancelledThrough = Math.max(this.cancelledThrough, sequence);
    void this.stopWork();
    this.finishCancel();
    await this.lastReply;
  }

  async lastBatch(): Promise<[sequence: number, reply: Result[]]> {
    return [this.sequence, await this.lastReply];
  }

  /** For a session that comes back from a snapshot. */
  resumeAfter(sequence: number, reply: Result[]): void {
    this.sequence = this.answered = sequence;
    this.lastReply = Promise.resolve(reply);
  }

  requireOpen(): void {
    if (this.closed) throw new StatusError("CANCELLED", "the session was closed");
  }

  async close(): Promise<void> {
    this.closed = true;
    // A command that was waiting may yet make something.
    await Promise.all([this.state.close(), this.lastReply]);
    await this.state.close();
  }

  private outOfTurn(sequence: number): StatusError {
    const message = `expected batch ${this.sequence + 1}, got ${sequence}`;
    return new StatusError("FAILED_PRECONDITION", message);
  }

  private stopWork(): Promise<void> {
    const { eager } = this.state;
    eager.faults.beginCancel();
    return eager.cancel(cancelled());
  }

  private finishCancel(): void {
    this.lastReply = this.lastReply.then(async (results) => {
      await this.stopWork();
      this.state.eager.faults.endCancel();
      return results;
    });
  }

  private async runCommands(sequence: number, commands: readonly unknown[]): Promise<Result[]> {
    const results: Result[] = [];
    let stretchStart = performance.now();
    this.state.replyBytes = 0;
    const { objects } = this.state;
    let [at, freedThrough] = [0, 0];
    let frees: unknown[][] | undefined;
    objects.freeEarly = () => {
      frees ??= earliestFrees(commands, this.state.prepared);
      while (freedThrough <= at) for (const id of frees[freedThrough++]) objects.free(id);
    };
    for (; at < commands.length; at++) {
      if (at % 32 === 31 && performance.now() - stretchStart > longestStretchMs) {
        await setImmediate();
        stretchStart = performance.now();
      }
      try {
        const crowded = this.state.makeRoom();
        if (crowded) await crowded;
        this.requireOpen();
        const outcome = this.run(commands[at]);
        if (sequence <= this.cancelledThrough && outcome instanceof Promise) void this.stopWork();
        const value = outcome instanceof Promise ? await outcome : outcome;
        if (value !== undefined) results.push({ at, value });
      } catch (thrown) {
        const error = asStatus(thrown);
        if (error.code === "INTERNAL") this.onInternalError(error.cause ?? error);
        results.push({ at, error: encodeError(error) });
      }
    }
    objects.freeEarly = () => {};
    if (sequence > this.cancelledThrough) await this.state.eager.pace();
    this.answered = sequence;
    return results;
  }

  private runInLane([, lane, command]: readonly unknown[]): unknown {
    if (Array.isArray(command) && command[0] === "in")
      throw invalid("`in` cannot hold another `in`");
    const leave = () => this.state.switchLane(0);
    let outcome: unknown;
    try {
      this.state.switchLane(decodeId(lane));
      outcome = this.run(command);
      return outcome instanceof Promise ? outcome.finally(leave) : outcome;
    } finally {
      if (!(outcome instanceof Promise)) leave();
    }
  }

  private run(command: unknown): unknown {
    if (!Array.isArray(command)) throw invalid(`a command must be a list, got ${quote(command)}`);
    if (command[0] === "in") return this.runInLane(command);
    return typeof command[0] === "number" ? this.runPrepared(command) : this.runNamed(command);
  }

  private runPrepared(command: readonly unknown[]): void {
    const { state } = this;
    let made = 1;
    try {
      const op = state.findPrepared(command[0] as number);
      made = op.outputs.length;
      state.admit(op.size);
      state.objects.bind(
        command[1],
        op.run(state.eager, state.contexts.current, command, 2, state.takeOrigin()),
      );
    } catch (error) {
      this.spoil(command[1], made, error);
    }
  }

  private runNamed(command: readonly unknown[]): unknown {
    const [named, args] = [findCommand(command[0]), command.slice(1)];
    const made = named.makes?.(args) ?? 0;
    const spoil = (error: unknown) => this.spoil(args[0], made, error);
    try {
      const value = named.run(this.state, args);
      return value instanceof Promise ? value.catch(spoil) : value;
    } catch (error) {
      return spoil(error);
    }
  }

  private spoil(firstId: unknown, count: number, error: unknown): never {
    this.state.objects.spoil(firstId, count, asStatus(error));
    throw error;
  }
}
