/** The open sessions. Each belongs to a tenant, and is closed once its client has been silent for its lease. */

import type { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";
import type { FastifyBaseLogger, FastifyRequest } from "fastify";
import type { Collectives } from "../../cluster/collectives/member.ts";
import type { DType } from "../../core/dtype.ts";
import { ownTask } from "../../devices/backend.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import { createEager } from "../../runtime/eager.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Policies } from "../../runtime/run-context.ts";
import { heap } from "../heap.ts";
import type { Limits } from "../limits.ts";
import type { Activity } from "../operations/activity.ts";
import type { Tenant } from "../tenants/tenant.ts";
import type { Ending } from "../wire/errors.ts";
import { Session } from "./session.ts";
import { SessionIds } from "./session-ids.ts";
import { SessionState } from "./state.ts";

/** What the server's flags set for every session. */
export interface SessionDefaults extends Policies {
  readonly queueDelay?: number;
}

export interface SessionSettings extends Policies {
  readonly defaultFloat: DType;
  readonly leaseSeconds: number;
  /** Opening again with the same key gives the same session. */
  readonly key?: string;
}

type SessionRequest = FastifyRequest & { readonly params: { readonly session: string } };

interface Lease {
  readonly id: string;
  readonly key: string;
  readonly tenant: Tenant;
  readonly session: Session;
  readonly timer: NodeJS.Timeout;
  readonly log: FastifyBaseLogger;
  /** Where requests are waiting. A dead client's are closed, and so keep nothing alive. */
  readonly sockets: Socket[];
  renewals: number;
  /** When its last work ended. */
  usedAt: number;
}

/** The event loop accepts one waiting connection in each turn. */
const turnsOfGrace = 256;

const isBusy = ({ sockets, usedAt }: Lease): boolean =>
  sockets.length > 0 || performance.now() - usedAt < 1000;

function renew(lease: Lease): void {
  lease.renewals++;
  lease.timer.refresh();
}

export class Sessions {
  expired = 0;
  private opened = 0;
  private readonly leases = new Map<string, Lease>();
  private readonly byKey = new Map<string, string>();
  private readonly ids = new SessionIds();

  constructor(
    readonly devices: DeviceSet,
    readonly collectives: Collectives,
    readonly activity: Activity,
    private readonly limits: Limits,
    private readonly defaults: SessionDefaults,
    private readonly log: FastifyBaseLogger,
  ) {}

  /** Runs `work` under the limits of a session, and stops it if `response` is cut off. */
  async once<T>(
    tenant: Tenant,
    response: NodeJS.EventEmitter,
    defaultFloat: DType,
    work: (context: EagerContext) => Promise<T>,
  ): Promise<T> {
    this.activity.requireReady();
    tenant.requests.take();
    const context = this.newContext(tenant, defaultFloat);
    const stop = () => void context.close();
    response.once("close", stop);
    this.activity.begin();
    try {
      return await work(context);
    } finally {
      response.off("close", stop);
      await context.close();
      tenant.requests.give();
      this.activity.end();
    }
  }

  open({ tenant, id: reqId }: FastifyRequest, settings: SessionSettings): string {
    const id = this.ids.next();
    const key = `${tenant.name} ${settings.key ?? id}`;
    const earlier = this.byKey.get(key);
    if (earlier) return earlier;
    this.activity.requireReady();
    tenant.sessions.take();
    const log = this.log.child({ tenant: tenant.name, session: id });
    const context = this.newContext(tenant, settings.defaultFloat, settings, this.nextName());
    const state = new SessionState(context, tenant, tenant.handles, this.limits.maxGraphOps);
    const session = new Session(state, (err) => log.error({ err }, "internal error"));
    const timer = setTimeout(() => this.expire(lease), settings.leaseSeconds * 1000).unref();
    const lease: Lease = {
      id,
      key,
      tenant,
      session,
      timer,
      log,
      sockets: [],
      renewals: 0,
      usedAt: -Infinity,
    };
    this.leases.set(id, lease);
    this.byKey.set(key, id);
    log.info({ reqId, lease: settings.leaseSeconds }, "session opened");
    return id;
  }

  /** The lease does not run out while the client waits for `work`, and starts afresh after it. */
  async use<T>(request: SessionRequest, work: (session: Session) => Promise<T>): Promise<T> {
    const lease = this.find(request);
    const { id, session, sockets } = lease;
    const { socket } = request.raw;
    sockets.push(socket);
    this.activity.begin();
    try {
      return await work(session);
    } finally {
      this.activity.end();
      sockets.splice(sockets.indexOf(socket), 1);
      lease.usedAt = performance.now();
      if (this.leases.has(id)) renew(lease);
    }
  }

  renew(request: SessionRequest): void {
    renew(this.find(request));
  }

  close(request: SessionRequest): Promise<void> {
    return this.end(this.find(request), "closed", request.id);
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.leases.values()].map((lease) => this.end(lease, "closed")));
  }

  newContext(
    tenant: Tenant,
    defaultFloat: DType,
    chosen: Policies = {},
    session?: string,
  ): EagerContext {
    const { copies = this.defaults.copies, fallback = this.defaults.fallback } = chosen;
    const caller = { tenant: tenant.name, session, copies, fallback };
    const { queueDelay } = this.defaults;
    return createEager(this.devices, { ...tenant.allowance(), defaultFloat, caller, queueDelay });
  }

  /** What other tasks know a session by. Names sort by age, which ranks the members of a group. */
  private nextName(): string {
    return `${Date.now()}.${`${this.opened++}`.padStart(12, "0")}.${ownTask()}`;
  }

  /** A server that has been held up must first read what its clients sent meanwhile. */
  private async expire(lease: Lease): Promise<void> {
    const { id, renewals, sockets } = lease;
    for (let turn = 0; turn < turnsOfGrace; turn++) {
      await setImmediate();
      if (!this.leases.has(id) || lease.renewals > renewals) return;
      if (sockets.some((socket) => !socket.destroyed)) return renew(lease);
    }
    await this.end(lease, "expired");
  }

  private end(lease: Lease, ending: Ending, reqId?: string): Promise<void> {
    const { id, key, tenant, session, timer, log } = lease;
    clearTimeout(timer);
    this.leases.delete(id);
    this.byKey.delete(key);
    this.ids.noteEnd(id, tenant, ending);
    if (ending === "expired") this.expired++;
    tenant.sessions.give();
    log.info({ reqId }, `session ${ending}`);
    const closing = session.close();
    return closing.then(() => {
      this.collectives.release(session.state.eager.runContext.caller.session as string);
      // A loop that is running would only take the memory again.
      if ([...this.leases.values()].some(isBusy)) return;
      heap.shrink();
      this.devices.host.device.trim?.();
    });
  }

  private find({ params, tenant }: SessionRequest): Lease {
    const lease = this.leases.get(params.session);
    if (lease?.tenant === tenant) return lease;
    throw this.ids.whyLost(params.session, tenant);
  }
}
