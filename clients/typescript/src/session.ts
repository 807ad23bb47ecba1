/** Opening and closing sessions. */

import { callSite, premature, TensorwireError } from "./errors.ts";
import { optionsOf } from "./options.ts";
import {
  callPublished,
  type PublishedInputs,
  type PublishedOptions,
  type PublishedReply,
} from "./published.ts";
import { resuming } from "./scope.ts";
import { Channel, type Outcome, type WaitOptions } from "./wire/channel.ts";
import { HttpLink } from "./wire/http.ts";
import type { Link } from "./wire/link.ts";
import { SignatureCache } from "./wire/signatures.ts";

export interface ConnectOptions extends WaitOptions {
  readonly token?: string;
  /** The dtype of plain numbers; float32 by default. */
  readonly defaultFloat?: "float32" | "float64";
  /** The seconds that the session outlives this program's last word; 30 minutes by default. */
  readonly lease?: number;
  /** The seconds to keep trying when the server is out of reach or overloaded; 10 by default. */
  readonly retryFor?: number;
  /** For an input on another device than its op; by default it is copied silently. */
  readonly copies?: "silent" | "warn" | "refuse";
  /** For an op or dtype that its device lacks; by default the CPU runs it. */
  readonly fallback?: "cpu" | "refuse";
}

export interface Stats {
  readonly roundTrips: number;
  readonly liveTensors: number;
  readonly bytesInUse: number;
  readonly kernelsCompiled: number;
}

const open: Session[] = [];

export class Session {
  /** @internal The functions that are being traced, innermost last. */
  readonly traces: Outcome[] = [];
  /** @internal It has variables that are kept under a name. */
  isSharing = false;
  /** @internal */
  readonly channel: Channel;
  /** @internal */
  readonly signatures: SignatureCache;

  /** @internal */
  constructor(
    link: Link,
    readonly defaultFloat: "float32" | "float64",
  ) {
    this.channel = new Channel(link);
    this.signatures = new SignatureCache(link.preparedSlots);
  }

  /** @internal No tensor shows that it failed, so the next read of anything does. */
  postAssignment(command: unknown[], inputs: readonly Outcome[]): void {
    const { channel } = this;
    const onError = (error: TensorwireError) => channel.failedSteps.add(error);
    // A function that lost an assignment must not be kept.
    channel.post({ command, site: callSite(), inputs, outputs: [...this.traces], onError });
  }

  /** Waits for all queued work, and throws the errors that nothing else has thrown, as one. */
  sync(options?: WaitOptions): Promise<void> {
    const { channel } = this;
    const synced = channel.ask({ command: ["sync"] }, options);
    const withOthers = (error: unknown) => {
      if (error instanceof TensorwireError && error.code !== "UNAVAILABLE")
        channel.raiseUnraised(error);
      throw error;
    };
    return resuming(synced.then(() => channel.raiseUnraised(), withOthers));
  }

  /** Waits for all queued work, and counts what the session holds. */
  stats(options?: WaitOptions): Promise<Stats> {
    const { channel } = this;
    return resuming(
      channel.ask<Record<string, number>>({ command: ["stats"] }, options).then((stats) => ({
        roundTrips: channel.link.roundTrips,
        liveTensors: stats.live_tensors,
        bytesInUse: Number(stats.bytes_in_use),
        kernelsCompiled: stats.kernels_compiled,
      })),
    );
  }

  /** Runs a function that has been published on the server. */
  callPublished<Outputs = unknown>(
    name: string,
    inputs: PublishedInputs = [],
    options?: PublishedOptions,
  ): Promise<PublishedReply<Outputs>> {
    const reply = callPublished(this.channel.link, name, inputs, options);
    return resuming(reply as Promise<PublishedReply<Outputs>>);
  }

  /** Frees all that the session holds. It stops queued work, unless it has kept variables. */
  async close({ signal }: WaitOptions = {}): Promise<void> {
    const { channel } = this;
    if (this.isSharing && !channel.closed) {
      await channel.ask({ command: ["sync"] }, { signal }).catch(({ message }) => {
        console.warn(`tensorwire: kept variables may lack their last assignments: ${message}`);
      });
    }
    if (channel.closed) return;
    channel.close();
    open.splice(open.indexOf(this), 1);
    await channel.link.close(signal);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** The session is the default until it is closed or another is opened. */
export function openSession(link: Link, defaultFloat: Session["defaultFloat"]): Session {
  const session = new Session(link, defaultFloat);
  open.push(session);
  return session;
}

/** Opens a session, which is the default until it is closed or another is opened. */
export async function connect(
  url: string | URL = "http://127.0.0.1:7420",
  options: ConnectOptions = {},
): Promise<Session> {
  optionsOf("connect", options, [
    "token",
    "defaultFloat",
    "lease",
    "retryFor",
    "copies",
    "fallback",
    "signal",
  ]);
  const { token, defaultFloat = "float32", lease, retryFor, copies, fallback, signal } = options;
  const link = new HttpLink(url, token, retryFor);
  await link.open({ default_float: defaultFloat, lease, copies, fallback }, signal);
  return openSession(link, defaultFloat);
}

export function defaultSession(): Session {
  const session = open.findLast(({ traces }) => traces.length > 0) ?? open.at(-1);
  if (!session) throw premature("no session is open; first `await connect(url)`");
  return session;
}
