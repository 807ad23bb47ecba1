/** Runs a session's batches: in order, each once, and with every command's errors kept apart. */

import { asStatus, invalid, quote, StatusError } from "../../core/status.ts";
import { encodeError, type WireError } from "../wire/errors.ts";
import { findCommand, idsMadeBy } from "./commands.ts";
import type { SessionState } from "./state.ts";

/** `at` is the command's index. A command that succeeds with nothing to say has no result. */
export type Result = { at: number; value: unknown } | { at: number; error: WireError };

export class Session {
  private sequence = 0;
  private lastReply: Promise<Result[]> = Promise.resolve([]);
  private closed = false;

  constructor(
    readonly state: SessionState,
    private readonly onInternalError: (error: unknown) => void,
  ) {}

  /** A batch that is sent again gets the reply that it got before. */
  runBatch(sequence: number, commands: readonly unknown[]): Promise<Result[]> {
    if (sequence === this.sequence + 1) {
      this.sequence = sequence;
      this.lastReply = this.lastReply.then(() => this.runCommands(commands));
    } else if (sequence !== this.sequence) {
      throw new StatusError(
        "FAILED_PRECONDITION",
        `expected batch ${this.sequence + 1}, got ${sequence}`,
      );
    }
    return this.lastReply;
  }

  requireOpen(): void {
    if (this.closed) throw new StatusError("CANCELLED", "the session was closed");
  }

  close(): Promise<void> {
    this.closed = true;
    return this.state.close();
  }

  private async runCommands(commands: readonly unknown[]): Promise<Result[]> {
    const results: Result[] = [];
    for (let at = 0; at < commands.length; at++) {
      try {
        this.requireOpen();
        const outcome = this.run(commands[at]);
        const value = outcome instanceof Promise ? await outcome : outcome;
        if (value !== undefined) results.push({ at, value });
      } catch (thrown) {
        const error = asStatus(thrown);
        if (error.code === "INTERNAL") this.onInternalError(error.cause ?? error);
        results.push({ at, error: encodeError(error) });
      }
    }
    await this.state.eager.pace();
    return results;
  }

  private run(command: unknown): unknown {
    if (!Array.isArray(command)) throw invalid(`a command must be a list, got ${quote(command)}`);
    const { state } = this;
    let made = 1;
    const spoil = (error: unknown): never => {
      state.objects.spoil(command[1], made, asStatus(error));
      throw error;
    };
    try {
      if (typeof command[0] !== "number") {
        made = idsMadeBy(command);
        const value = findCommand(command[0])(state, command.slice(1));
        return value instanceof Promise ? value.catch(spoil) : value;
      }
      const op = state.findPrepared(command[0]);
      made = op.outputs.length;
      return state.objects.bind(
        command[1],
        op.run(state.contexts.current, command, 2, state.takeOrigin()),
      );
    } catch (error) {
      return spoil(error);
    }
  }
}
