/** The process that listens when there are several tenants. It authenticates, routes and accounts. */

import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { type AddressInfo, createServer, isIPv6, type Server, type Socket } from "node:net";
import { createServer as createTlsServer, type Server as TlsServer } from "node:tls";
import type { FastifyBaseLogger } from "fastify";
import { StatusError } from "../../../core/status.ts";
import { StorageRoots } from "../../../storage/files/roots.ts";
import { type Certificate, httpApp, socketOptions } from "../../http.ts";
import { limitsFrom } from "../../limits.ts";
import { FrontMetrics } from "../../operations/metrics.ts";
import { logFailure } from "../../operations/request-log.ts";
import { Plugins } from "../../plugins/plugins.ts";
import { operatorRoutes } from "../../routes/operator.ts";
import type { Service, Settings } from "../../settings.ts";
import { Admission, unauthenticated } from "../../tenants/admission.ts";
import { installGate, isOpen } from "../../tenants/gate.ts";
import type { Tokens } from "../../tenants/tokens.ts";
import { confinementReport } from "../confinement/report.ts";
import { hideMemory, withholdCapabilities } from "../system.ts";
import { Door, type Verdict } from "./door.ts";
import { overviewOfWorkers } from "./overview.ts";
import { Shelves } from "./shelves.ts";
import { Workers } from "./workers.ts";

interface FrontOptions {
  readonly tokens: Tokens;
  readonly certificate?: Certificate;
  /** The files that hold those two. */
  readonly secrets: readonly string[];
  readonly logger: FastifyBaseLogger;
}

export async function openFront(settings: Settings, options: FrontOptions): Promise<Service> {
  const { tokens, certificate, secrets, logger: log } = options;
  hideMemory();
  withholdCapabilities();
  for (const [what, how] of Object.entries(confinementReport()))
    if (how.startsWith("NOT")) log.warn(`workers' ${what}: ${how}`);
  // A shared function may lie in a plugin's file system.
  const plugins = await Plugins.load(settings.plugin ?? []);
  const roots = new StorageRoots(settings.storage ?? [], { schemes: plugins.schemes });
  const metrics = new FrontMetrics();
  const workers: Workers = new Workers({
    settings,
    secrets,
    tokens,
    roots,
    log,
    shelves: new Shelves(roots, tokens),
    onConnection: (socket, address, from) => void door.admit(socket, address, from),
    onEnd: (samples, hasCrashed) => metrics.noteEnd(samples, hasCrashed),
  });

  const app = await httpApp({ corsOrigin: settings.corsOrigin, logger: log }, (reply, error) => {
    metrics.noteError(error.code);
    logFailure(reply, error);
  });
  const verdicts = new WeakMap<object, Verdict>();
  installGate(app, (request) => {
    const verdict = verdicts.get(request.socket);
    if (verdict instanceof StatusError) throw verdict;
    if (verdict === undefined && !isOpen(request)) throw unauthenticated();
    return verdict;
  });
  operatorRoutes(app, overviewOfWorkers(workers, metrics, limitsFrom(settings).memoryLimit));
  await app.ready();
  // The next request may be for a worker, so it needs a connection of its own.
  app.server.maxRequestsPerSocket = 1;
  app.server.emit("listening");
  const door: Door = new Door(new Admission(tokens), workers, (socket, head, verdict) => {
    verdicts.set(socket, verdict);
    app.server.emit("connection", socket);
    socket.emit("data", head);
    socket.resume();
  });
  await workers.start().catch(async (error) => {
    await workers.stop();
    throw error;
  });

  const listeners: Server[] = [];
  const admit = (socket: Socket) => void door.admit(socket);
  return {
    log,
    async listen(host, port) {
      const addresses =
        host === "localhost" ? await lookup(host, { all: true }) : [{ address: host }];
      for (const { address } of addresses) {
        const listener = certificate
          ? createTlsServer(
              { ...socketOptions, ...certificate, ALPNProtocols: ["http/1.1"] },
              admit,
            )
          : createServer(socketOptions, admit);
        const bound = (listeners[0]?.address() as AddressInfo | undefined)?.port ?? port;
        // Only the first address must work: IPv6 is often named and absent.
        await once(listener.listen(bound, address || undefined), "listening").then(
          () => listeners.push(listener),
          (error) => listeners.length > 0 || Promise.reject(error),
        );
        listener.on("error", (err) => log.error({ err }, "a connection could not be accepted"));
      }
      const { address, port: bound } = listeners[0].address() as AddressInfo;
      const shown = { "0.0.0.0": "127.0.0.1", "::": "::1" }[address] ?? address;
      return `http${certificate ? "s" : ""}://${isIPv6(shown) ? `[${shown}]` : shown}:${bound}`;
    },
    setCertificate(fresh) {
      for (const listener of listeners) (listener as TlsServer).setSecureContext(fresh);
    },
    noteNewTokens: () => workers.updateTokens(),
    drain: (seconds) => workers.drain(seconds),
    async close() {
      for (const listener of listeners) listener.close();
      await Promise.all([workers.stop(), plugins.close()]);
    },
  };
}
