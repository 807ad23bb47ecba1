/** The open sessions. Each belongs to a tenant, and is closed once its client has been silent for its lease. */

import { setImmediate } from "node:timers/promises";
import type { FastifyBaseLogger, FastifyRequest } from "fastify";
import type { Collectives } from "../../cluster/collectives/member.ts";
import type { DType } from "../../core/dtype.ts";
import { ownTask } from "../../devices/backend.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import { createEager } from "../../runtime/eager.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Policies } from "../../runtime/run-context.ts";
import type { Limits } from "../limits.ts";
import { type Activity, restarting } from "../operations/activity.ts";
import type { Tenant } from "../tenants/tenant.ts";
import type { Ending } from "../wire/errors.ts";
import { Lease, type SessionSettings } from "./lease.ts";
import { Session } from "./session.ts";
import { SessionIds } from "./session-ids.ts";
import { SessionState } from "./state.ts";
import { Tidier } from "./tidier.ts";

/** What the server's flags set for every session. */
export interface SessionDefaults extends Policies {
  readonly queueDelay?: number;
  /** Seconds of a client's silence after which its work is paused. */
  readonly pauseAfter?: number;
}

type SessionRequest = FastifyRequest & { readonly params: { readonly session: string } };

/** Where sessions wait between one server and the next. */
export interface Archive {
  /** Called for each tenant that has a session. */
  open(tenant: Tenant): unknown;
  /** Adds the session, if it is there. */
  restore(id: string, tenant: Tenant): Promise<void>;
  discard(lease: Lease): Promise<void>;
}

/** The event loop accepts one waiting connection in each turn. */
const turnsOfGrace = 256;

const keyOf = (tenant: Tenant, { key }: SessionSettings): string | undefined =>
  key === undefined ? undefined : `${tenant.name} ${key}`;

export const defaultPauseAfter = 40;

export class Sessions {
  readonly ids = new SessionIds();
  archive: Archive | undefined;
  onRestored = (_id: string): void => {};
  expired = 0;
  private opened = 0;
  private isClosed = false;
  private readonly tidier: Tidier;
  private readonly leases = new Map<string, Lease>();
  /** Not yet added, as they are being read from their snapshots. */
  private readonly preparing = new Set<Lease>();
  private readonly byKey = new Map<string, string>();
  private readonly watch = setInterval(() => this.pauseSilent(), 1000).unref();

  constructor(
    readonly devices: DeviceSet,
    readonly collectives: Collectives,
    readonly activity: Activity,
    private readonly limits: Limits,
    private readonly defaults: SessionDefaults,
    private readonly log: FastifyBaseLogger,
  ) {
    this.tidier = new Tidier(devices.host.device, activity);
  }

  /** Runs `work` under the limits of a session, and stops it if `response` is cut off. */
  async once<T>(
    tenant: Tenant,
    response: NodeJS.EventEmitter,
    defaultFloat: DType,
    work: (context: EagerContext) => Promise<T>,
  ): Promise<T> {
    this.activity.requireReady();
    const context = this.newContext(tenant, defaultFloat);
    const stop = () => void context.close();
    response.once("close", stop);
    this.activity.begin();
    try {
      return await work(context);
    } finally {
      response.off("close", stop);
      await context.close();
      this.activity.end();
    }
  }

  open({ tenant, id: reqId }: FastifyRequest, settings: SessionSettings): string {
    const key = keyOf(tenant, settings);
    const earlier = key && this.byKey.get(key);
    if (earlier) return earlier;
    this.activity.requireReady();
    const lease = this.prepare(this.ids.next(), tenant, settings);
    this.add(lease, "opened", reqId);
    return lease.id;
  }

  /** No request finds it until it is added. */
  prepare(id: string, tenant: Tenant, settings: SessionSettings): Lease {
    tenant.sessions.take();
    this.archive?.open(tenant);
    const log = this.log.child({ tenant: tenant.name, session: id });
    const context = this.newContext(tenant, settings.defaultFloat, settings, this.nextName());
    const state = new SessionState(context, tenant, tenant.handles, this.limits.maxGraphOps);
    const session = new Session(state, (err) => log.error({ err }, "internal error"));
    const lease: Lease = new Lease(id, tenant, settings, session, log, () => this.expire(lease));
    this.preparing.add(lease);
    return lease;
  }

  add(lease: Lease, how: string, reqId?: string): void {
    const { id, tenant, settings, log } = lease;
    this.preparing.delete(lease);
    this.leases.set(id, lease);
    if (this.ids.isOlder(id)) this.onRestored(id);
    const key = keyOf(tenant, settings);
    if (key) this.byKey.set(key, id);
    lease.isOpen = true;
    lease.renew();
    log.info({ reqId, lease: settings.leaseSeconds }, `session ${how}`);
  }

  /** Undoes `prepare`. */
  abandon(lease: Lease): Promise<void> {
    const { tenant, timer, session } = lease;
    this.preparing.delete(lease);
    clearTimeout(timer);
    tenant.sessions.give();
    return session.close();
  }

  /** The lease does not run out while the client waits for `work`, and starts afresh after it. */
  async use<T>(request: SessionRequest, work: (session: Session) => Promise<T>): Promise<T> {
    const lease = this.find(request) ?? (await this.restored(request));
    if (lease.isFrozen) throw restarting();
    const { id, session, sockets } = lease;
    const { socket } = request.raw;
    sockets.push(socket);
    this.activity.begin();
    try {
      lease.pageIn();
      if (lease.isPaused) lease.renew();
      return await work(session);
    } finally {
      this.activity.end();
      sockets.splice(sockets.indexOf(socket), 1);
      lease.usedAt = performance.now();
      if (this.leases.has(id) && !socket.destroyed) lease.renew();
    }
  }

  async renew(request: SessionRequest): Promise<void> {
    (this.find(request) ?? (await this.restored(request))).renew();
  }

  async close(request: SessionRequest): Promise<void> {
    await this.end(this.find(request) ?? (await this.restored(request)), "closed", request.id);
  }

  /** See `Overview.endSession`. */
  async dismiss(id: string, owner?: string): Promise<boolean> {
    const lease = this.leases.get(id);
    if (!lease || lease.tenant.name !== (owner ?? lease.tenant.name)) return false;
    await this.end(lease, "dismissed");
    return true;
  }

  async closeAll(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.watch);
    await Promise.all([...this.leases.values()].map((lease) => this.release(lease, "closed")));
  }

  of(tenant: Tenant): Lease[] {
    return [...this.leases.values()].filter((lease) => lease.tenant === tenant);
  }

  /** With those that are still being read from their snapshots. */
  all(): Lease[] {
    return [...this.leases.values(), ...this.preparing];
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

  private pauseSilent(): void {
    const { pauseAfter = defaultPauseAfter } = this.defaults;
    for (const lease of this.leases.values()) lease.pauseIfSilent(pauseAfter);
  }

  /** What other tasks know a session by. Names sort by age, which ranks the members of a group. */
  private nextName(): string {
    return `${Date.now()}.${`${this.opened++}`.padStart(12, "0")}.${ownTask()}`;
  }

  /** A server that has been held up must first read what its clients sent meanwhile. */
  private async expire(lease: Lease): Promise<void> {
    const { id, renewals } = lease;
    for (let turn = 0; turn < turnsOfGrace; turn++) {
      await setImmediate();
      if (this.leases.get(id) !== lease || lease.isFrozen || lease.renewals > renewals) return;
      if (lease.isAwaited) return lease.renew();
    }
    await this.end(lease, "expired");
  }

  private async end(lease: Lease, ending: Ending, reqId?: string): Promise<void> {
    if (lease.isFrozen) await this.archive?.discard(lease);
    if (this.leases.has(lease.id)) await this.release(lease, ending, reqId);
  }

  private async release(lease: Lease, ending: Ending, reqId?: string): Promise<void> {
    const { id, settings, tenant, session, log } = lease;
    this.leases.delete(id);
    const key = keyOf(tenant, settings);
    if (key) this.byKey.delete(key);
    this.ids.noteEnd(id, tenant.name, ending);
    if (ending === "expired") this.expired++;
    log.info({ reqId }, `session ${ending}`);
    await this.abandon(lease);
    this.collectives.release(session.state.eager.runContext.caller.session as string);
    // A loop that is running would only take the memory again.
    if (!this.all().some(({ isBusy }) => isBusy)) this.tidier.tidy();
  }

  private find({ params, tenant }: SessionRequest): Lease | undefined {
    const lease = this.leases.get(params.session);
    return lease?.tenant === tenant ? lease : undefined;
  }

  private async restored(request: SessionRequest): Promise<Lease> {
    const { params, tenant } = request;
    if (this.isClosed || this.ids.isOlder(params.session)) {
      this.activity.requireReady();
      await this.archive?.restore(params.session, tenant);
    }
    const lease = this.find(request);
    if (!lease) throw this.ids.whyLost(params.session, tenant.name);
    return lease;
  }
}
