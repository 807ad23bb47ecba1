/** Opening and closing sessions. */

import { Channel, type Outcome, type WaitOptions } from "./channel.ts";
import { premature } from "./errors.ts";
import { resuming } from "./scope.ts";
import { SignatureCache } from "./signatures.ts";
import { pack, Transport } from "./transport.ts";

export interface ConnectOptions extends WaitOptions {
  readonly token?: string;
  /** The dtype of plain numbers; float32 by default. */
  readonly defaultFloat?: "float32" | "float64";
  /** The seconds of silence after which the server ends the session; 30 minutes by default. */
  readonly lease?: number;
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
  /** @internal */
  readonly channel: Channel;
  /** @internal */
  readonly signatures: SignatureCache;

  /** @internal */
  constructor(
    channel: Channel,
    slots: number,
    readonly defaultFloat: "float32" | "float64",
  ) {
    this.channel = channel;
    this.signatures = new SignatureCache(slots);
  }

  /** Waits for all queued work, and throws the first error that nothing else has thrown. */
  sync(options?: WaitOptions): Promise<void> {
    const { channel } = this;
    const synced = channel.ask({ command: ["sync"] }, options);
    return resuming(synced.then(() => channel.raiseUnraised()));
  }

  /** Waits for all queued work, and counts what the session holds. */
  stats(options?: WaitOptions): Promise<Stats> {
    const { channel } = this;
    return resuming(
      channel.ask<Record<string, number>>({ command: ["stats"] }, options).then((stats) => ({
        roundTrips: channel.transport.roundTrips,
        liveTensors: stats.live_tensors,
        bytesInUse: stats.bytes_in_use,
        kernelsCompiled: stats.kernels_compiled,
      })),
    );
  }

  /** Stops the session's work and frees all that it holds. */
  async close({ signal }: WaitOptions = {}): Promise<void> {
    const { channel } = this;
    if (channel.closed) return;
    channel.close();
    open.splice(open.indexOf(this), 1);
    // A session that cannot be reached is gone already, or ends with its lease.
    await channel.transport.request("DELETE", channel.path, { signal }).catch(() => {});
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** Opens a session, which is the default until it is closed or another is opened. */
export async function connect(
  url = "http://127.0.0.1:7420",
  { token, defaultFloat = "float32", lease, signal }: ConnectOptions = {},
): Promise<Session> {
  const transport = new Transport(url, token);
  const body = pack({
    protocols: [1],
    default_float: defaultFloat,
    ...(lease === undefined ? {} : { lease }),
  });
  type Opened = { session: string; prepared_slots: number };
  const opened = await transport.request<Opened>("POST", "/v1/sessions", { body, signal });
  const channel = new Channel(transport, `/v1/sessions/${opened.session}`);
  const session = new Session(channel, opened.prepared_slots, defaultFloat);
  open.push(session);
  return session;
}

export function defaultSession(): Session {
  const session = open.findLast(({ traces }) => traces.length > 0) ?? open.at(-1);
  if (!session) throw premature("no session is open; first `await connect(url)`");
  return session;
}
