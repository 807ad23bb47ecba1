/** The one hook that every request passes: it finds the tenant, or turns the request away. */

import { BlockList, isIP, Socket } from "node:net";
import type { FastifyReply, FastifyRequest } from "fastify";
import { quote, StatusError } from "../../core/status.ts";
import { mostBodyBytes } from "../limits.ts";
import type { App } from "../routes/schemas.ts";
import { bytesType } from "../wire/formats.ts";
import { onceOver } from "../wire/hang-up.ts";
import { Admission } from "./admission.ts";
import { userAt } from "./peer.ts";
import { defaultTenant, type Tenant, type Tenants } from "./tenant.ts";
import type { Tokens } from "./tokens.ts";

declare module "fastify" {
  interface FastifyRequest {
    /** The tenant's name. Both are absent on the routes that need no token, and a front has no tenants. */
    caller: string;
    tenant: Tenant;
  }
}

export interface GateOptions {
  /** The name that the server listens under. */
  readonly host?: string;
  readonly corsOrigin?: readonly string[];
}

/** A browser cannot send a token when it opens the reference, which holds nothing private. */
const openRoutes = /^\/(healthz$|readyz$|v2\/health\/|docs($|\/))/;

export const isOpen = ({ routeOptions }: FastifyRequest): boolean =>
  openRoutes.test(routeOptions.url ?? "");

/** Gives the name of a request's tenant, or nothing if its route is open, or throws. */
export type Identify = (request: FastifyRequest) => string | undefined | Promise<string>;

/** Smaller bodies are not worth counting. */
const countedFromBytes = 1 << 20;

/** What a chunked body counts as. Most are small, and a proxy may send all of its bodies so. */
const unknownLength = 8 << 20;

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

export function isLoopback(address: string): boolean {
  const family = isIP(address);
  return family !== 0 && loopback.check(address, family === 4 ? "ipv4" : "ipv6");
}

/** With no token, only `Host` and `Origin` tell a program on this machine from a web page. */
function localsOnly({ host: ownName, corsOrigin = [] }: GateOptions) {
  let latestLocal: string | undefined;
  const isLocal = (host: string): boolean => {
    const name = host.toLowerCase().replace(/^\[|\]?(:\d+)?$/g, "");
    return /(^|\.)localhost\.?$/.test(name) || name === ownName?.toLowerCase() || isLoopback(name);
  };
  return ({ host = "localhost", origin }: FastifyRequest["headers"]): void => {
    if (host !== latestLocal && !isLocal(host)) {
      const message = `with no token, this server answers only as localhost, not as ${quote(host)}; use that name, or start it with --token`;
      throw new StatusError("PERMISSION_DENIED", message);
    }
    latestLocal = host;
    if (origin === undefined || origin.replace(/^https?:\/\//, "") === host) return;
    if (corsOrigin.includes(origin) || corsOrigin.includes("*")) return;
    const message = `pages from ${quote(origin)} may not call this server; allow them with --cors-origin`;
    throw new StatusError("PERMISSION_DENIED", message);
  };
}

/** With no token, the server's own user is the one tenant. A connection is looked up once. */
function ownerOnly() {
  const owners = new WeakSet<Socket>();
  return (request: FastifyRequest): string | undefined => {
    const { socket } = request.raw;
    // An injected request comes from this process.
    if (owners.has(socket) || !(socket instanceof Socket)) return defaultTenant;
    const user = userAt(socket);
    if (user !== undefined && user === process.geteuid?.()) {
      owners.add(socket);
      return defaultTenant;
    }
    if (isOpen(request)) return undefined;
    const caller = user === undefined ? "the caller's is unknown" : `the caller is user ${user}`;
    const message = `with no token, this server lets in only the user who started it, and ${caller}; to share it, start it with --token`;
    throw new StatusError("PERMISSION_DENIED", message);
  };
}

export function identifier(tokens: Tokens, options: GateOptions): Identify {
  if (tokens.areNeeded) {
    const admission = new Admission(tokens);
    return (request) =>
      isOpen(request)
        ? undefined
        : admission.tenantOf(request.headers.authorization, request.socket.remoteAddress);
  }
  const [requireLocal, asOwner] = [localsOnly(options), ownerOnly()];
  return (request) => {
    requireLocal(request.headers);
    return asOwner(request);
  };
}

/** A body is held whole while it is read, unless it is a tensor's bytes. */
function chargeBody({ method, headers, tenant }: FastifyRequest, reply: FastifyReply): void {
  const claimed = headers["transfer-encoding"] ? unknownLength : Number(headers["content-length"]);
  if (!(claimed >= countedFromBytes) || (method === "PUT" && headers["content-type"] === bytesType))
    return;
  const bytes = Math.min(claimed, mostBodyBytes);
  tenant.bufferedBytes.take(bytes);
  onceOver(reply.raw, () => tenant.bufferedBytes.give(bytes));
}

export function installGate(app: App, identify: Identify, tenants?: Tenants): void {
  const admit = (name: string, request: FastifyRequest, reply: FastifyReply) => {
    request.caller = name;
    if (!tenants) return;
    request.tenant = tenants.named(name);
    request.tenant.requestsSeen++;
    chargeBody(request, reply);
  };
  app.decorateRequest("caller", "");
  app.decorateRequest("tenant");
  app.addHook("onRequest", (request, reply, done) => {
    const name = identify(request);
    if (name instanceof Promise)
      return void name.then((found) => admit(found, request, reply)).then(() => done(), done);
    if (name !== undefined) admit(name, request, reply);
    done();
  });
}
