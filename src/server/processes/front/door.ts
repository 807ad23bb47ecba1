/**
 * Reads the head of a connection's first request, and hands the connection to its tenant's worker.
 * From then on the front sees none of its bytes, unless it is under TLS, whose key stays here.
 */

import type { Socket } from "node:net";
import { pipeline } from "node:stream";
import { TLSSocket } from "node:tls";
import { asStatus, type StatusError } from "../../../core/status.ts";
import { operatorPaths } from "../../routes/operator.ts";
import { type Admission, unauthenticated } from "../../tenants/admission.ts";
import { socketPair } from "../system.ts";
import { guest, type Workers } from "./workers.ts";

/** Node's own limits. */
const [mostHeadBytes, longestHeadMs] = [16 << 10, 60_000];

const healthPaths = /^\/(healthz|readyz|v2\/health\/\w+)($|\?)/;
const docsPaths = /^\/docs($|[/?])/;

/** A proxy says so in one of these, and sends all its clients' requests over a few connections. */
const proxyHeaders = /\r\n(forwarded|via|x-forwarded-\w+|x-real-ip):/i;

/** For a request that the front answers itself: who sent it, or why it is refused. */
export type Verdict = string | StatusError | undefined;

/** A socket that is handed on must not be reading, and Node has no public way to stop it. */
function stopReading(socket: Socket): void {
  (socket as unknown as { _handle?: { readStop(): void } })._handle?.readStop();
}

/** Gives what was read, which may go past the head. It gives nothing if the client has gone. */
function readHead(socket: Socket): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    let head = Buffer.alloc(0);
    const timer = setTimeout(() => socket.destroy(), longestHeadMs);
    const finish = (result?: Buffer) => {
      clearTimeout(timer);
      socket.off("data", take).off("close", abandon).pause();
      resolve(result);
    };
    const abandon = () => finish();
    const take = (chunk: Buffer) => {
      head = Buffer.concat([head, chunk]);
      if (!head.includes("\n\r\n") && !head.includes("\n\n") && head.length <= mostHeadBytes)
        return;
      finish(head);
      if (!(socket instanceof TLSSocket)) stopReading(socket);
    };
    socket.on("data", take).once("close", abandon);
  });
}

export class Door {
  constructor(
    private readonly admission: Admission,
    private readonly workers: Workers,
    private readonly answer: (socket: Socket, head: Buffer, verdict: Verdict) => void,
  ) {}

  /** `from` is the tenant whose worker has sent the request back. */
  async admit(socket: Socket, address = socket.remoteAddress ?? "", from?: string): Promise<void> {
    socket.on("error", () => {});
    const head = await readHead(socket);
    if (!head) return;
    const [text] = head.toString("latin1", 0, mostHeadBytes).trimStart().split("\r\n\r\n");
    const [method, path = ""] = text.split(" ", 2);
    const authorization = /\r\nauthorization:[ \t]*([^\r]*[^\r \t])/i.exec(text)?.[1];
    if (method === "OPTIONS" || healthPaths.test(path)) return this.answer(socket, head, undefined);
    try {
      const isGuest = docsPaths.test(path) && !/^Bearer /i.test(authorization ?? "");
      const tenant = isGuest ? guest : await this.admission.tenantOf(authorization, address);
      if (operatorPaths.test(path)) return this.answer(socket, head, tenant);
      // The two would pass it to and fro for ever.
      if (tenant === from) throw unauthenticated(authorization);
      const { link } = await this.workers.takingConnection(tenant);
      const arrival = { address, head, isShared: isGuest || proxyHeaders.test(text) };
      link.pass("connection", arrival, socket instanceof TLSSocket ? decrypted(socket) : socket);
    } catch (error) {
      this.answer(socket, head, asStatus(error));
    }
  }
}

function decrypted(socket: TLSSocket): Socket {
  const [own, other] = socketPair();
  pipeline(socket, own, socket, () => {});
  return other;
}
