/**
 * Joins every two tasks by a WebSocket over TLS. The cipher takes a pre-shared key and no
 * certificate, so a handshake proves to both ends that the other belongs to the job.
 */

import { once } from "node:events";
import { createServer, type Server } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { isIPv6 } from "node:net";
import koffi from "koffi";
import { type ClientOptions, WebSocket, WebSocketServer } from "ws";
import { StatusError } from "../../core/status.ts";
import { ownTask } from "../../devices/backend.ts";
import type { Channel } from "./channel.ts";

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** TLS 1.3 would fall back to a certificate if the other end had no key. */
const tls = { ciphers: "PSK-AES128-GCM-SHA256", maxVersion: "TLSv1.2" } as const;
/** Only tasks get this far, and a function's graph can be long. */
const framing = { perMessageDeflate: false, maxPayload: 0 };
const meetingSeconds = 60;

const [IPPROTO_TCP, TCP_USER_TIMEOUT] = [6, 18];
const silenceMs = 20_000;

/**
 * The kernel's probes find a machine that has vanished, and wake no thread to do so. It sends none
 * while a message is unacknowledged, and by default would repeat that for a quarter of an hour.
 */
function keep(socket: Socket): Socket {
  if (process.platform === "linux") {
    // Node has no call for this option.
    const setOption = koffi.load(null).func("int setsockopt(int, int, int, const int *, int)");
    const { fd } = (socket as Socket & { _handle: { fd: number } })._handle;
    setOption(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, Int32Array.of(silenceMs), 4);
  }
  return socket.setKeepAlive(true, 5000).setNoDelay().unref();
}

export class Mesh {
  private constructor(
    private readonly channel: Channel,
    private readonly keys: readonly Buffer[],
    private readonly server: Server,
    private readonly called: Promise<void>,
  ) {}

  /** A task is called by those that come after it. It shares one of `keys` with each. */
  static async listen(channel: Channel, keys: readonly Buffer[], host: string): Promise<Mesh> {
    const server = createServer({ ...tls, pskCallback: (_, task) => keys[Number(task)] ?? null });
    const expected = new Set(channel.others.filter((task) => task > ownTask()));
    const called = new Promise<void>((resolve) => {
      if (expected.size === 0) resolve();
      new WebSocketServer({ server, ...framing })
        .on("error", () => {})
        .on("connection", (socket, request) => {
          const task = Number(request.url?.slice(1));
          if (!expected.delete(task)) return socket.terminate();
          channel.attach(task, socket, keep(request.socket));
          if (expected.size === 0) resolve();
        });
    });
    await once(server.listen({ host, port: 0 }), "listening");
    return new Mesh(channel, keys, server, called);
  }

  get port(): number {
    return (this.server.address() as AddressInfo).port;
  }

  /** Once all have met, nothing listens any more. */
  async connect(addresses: readonly Address[]): Promise<void> {
    const dials = addresses.slice(0, ownTask()).map((address, task) => this.dial(task, address));
    const late = once(AbortSignal.timeout(meetingSeconds * 1000), "abort").then(() => {
      throw new StatusError("DEADLINE_EXCEEDED", `the tasks did not meet in ${meetingSeconds} s`);
    });
    try {
      await Promise.race([Promise.all([this.called, ...dials]), late]);
    } finally {
      this.server.close();
    }
  }

  private async dial(task: number, { host, port }: Address): Promise<void> {
    const options = {
      ...tls,
      ...framing,
      pskCallback: () => ({ psk: this.keys[task], identity: String(ownTask()) }),
      checkServerIdentity: () => undefined,
      // Masks protect proxies from browsers, and a mask of zeros costs no pass over the bytes.
      generateMask: () => {},
    };
    const address = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
    const socket = new WebSocket(
      `wss://${address}/${ownTask()}`,
      options as object as ClientOptions,
    );
    // A message may arrive with the handshake, before a promise could hand the socket over.
    socket.once("upgrade", ({ socket: stream }) =>
      socket.once("open", () => this.channel.attach(task, socket, keep(stream))),
    );
    await once(socket, "open").catch((error: Error) => {
      const cause = /bad record mac|decrypt error/.test(error.message)
        ? "it has another key; give every task the same --cluster-key-file"
        : error.message;
      throw new StatusError("UNAVAILABLE", `cannot reach task ${task} at ${address}: ${cause}`);
    });
  }
}
