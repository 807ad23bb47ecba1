/** The connections that a worker has been handed. It sends back the requests that are not its own. */

import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream";
import { operatorPaths } from "../../routes/operator.ts";
import type { App } from "../../routes/schemas.ts";
import { bearerToken } from "../../tenants/admission.ts";
import { digestOf } from "../../tenants/tokens.ts";
import { onceOver } from "../../wire/hang-up.ts";
import type { Link } from "../link.ts";
import type { Arrival, FrontCalls, WorkerCalls } from "../messages.ts";
import { socketPair } from "../system.ts";

export class Connections {
  taken = 0;
  private readonly server = createServer({ requestTimeout: 0 }, (...pair) => this.route(...pair));
  private readonly arrivals = new WeakMap<Socket, Omit<Arrival, "head">>();
  private digests = new Set<string>();
  private inProgress = 0;
  private lastEnd = performance.now();

  constructor(
    private readonly app: App,
    private readonly front: Link<WorkerCalls, FrontCalls>,
    digests: readonly Uint8Array[],
  ) {
    this.admit(digests);
    this.server.keepAliveTimeout = app.server.keepAliveTimeout;
    for (const listener of app.server.listeners("clientError"))
      this.server.on("clientError", listener as () => void);
    // From then on Node keeps track of connections, and of their timeouts.
    this.server.emit("listening");
  }

  get quietSeconds(): number {
    return this.inProgress > 0 ? 0 : (performance.now() - this.lastEnd) / 1000;
  }

  admit(digests: readonly Uint8Array[]): void {
    this.digests = new Set(digests.map((digest) => Buffer.from(digest).toString("hex")));
  }

  take({ head, ...arrival }: Arrival, socket: Socket | undefined): void {
    this.taken++;
    this.lastEnd = performance.now();
    // The client hung up on the way.
    if (!socket) return;
    // Under TLS the other end is the front, which knows the client's address.
    Object.defineProperty(socket, "remoteAddress", { value: arrival.address });
    this.arrivals.set(socket, arrival);
    this.server.emit("connection", socket);
    socket.emit("data", Buffer.from(head));
  }

  /** After this, a request can come only through the front. */
  closeIfQuiet(seconds: number): boolean {
    if (this.quietSeconds < seconds) return false;
    this.server.closeAllConnections();
    return true;
  }

  private route(incoming: IncomingMessage, response: ServerResponse): void {
    const { headers, socket, url = "" } = incoming;
    const { address, isShared } = this.arrivals.get(socket) as Arrival;
    this.inProgress++;
    onceOver(response, this.noteEnd);
    const token = bearerToken(headers.authorization);
    if (!token) delete headers.authorization;
    const isOwn =
      !token || (this.digests.has(digestOf(token).toString("hex")) && !operatorPaths.test(url));
    if (isShared || !isOwn) response.setHeader("connection", "close");
    if (isOwn) this.app.routing(incoming, response);
    else this.sendBack(incoming, response, address);
  }

  private readonly noteEnd = (): void => {
    this.inProgress--;
    this.lastEnd = performance.now();
  };

  private sendBack(incoming: IncomingMessage, response: ServerResponse, address: string): void {
    const [own, other] = socketPair();
    this.front.pass("connection", address, other);
    const { method, url: path, headers } = incoming;
    const outgoing = request({ method, path, headers, createConnection: () => own }, (answer) => {
      response.writeHead(answer.statusCode as number, { ...answer.headers, connection: "close" });
      pipeline(answer, response, () => {});
    });
    outgoing.on("error", () => response.headersSent || response.destroy());
    response.once("close", () => own.destroy());
    incoming.pipe(outgoing);
  }
}
