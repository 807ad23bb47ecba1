/** The open sessions. One that is left unused for its lease is closed. */

import { randomUUID } from "node:crypto";
import type { FastifyBaseLogger } from "fastify";
import type { DType } from "../../core/dtype.ts";
import { StatusError } from "../../core/status.ts";
import type { DeviceSet } from "../../runtime/device-set.ts";
import { EagerContext } from "../../runtime/eager-context.ts";
import { MemoryAccount } from "../../runtime/memory-account.ts";
import { Placer, type Policies } from "../../runtime/placer.ts";
import { Session } from "./session.ts";
import { SessionState } from "./state.ts";

export interface MemoryLimits {
  readonly server: number;
  readonly session: number;
}

interface Lease {
  readonly session: Session;
  readonly timer: NodeJS.Timeout;
  requestsInFlight: number;
}

export class Sessions {
  private readonly leases = new Map<string, Lease>();
  private readonly account: MemoryAccount;

  constructor(
    readonly devices: DeviceSet,
    private readonly limits: MemoryLimits,
    private readonly policies: Policies,
    private readonly log: FastifyBaseLogger,
  ) {
    this.account = new MemoryAccount("the server's --memory-limit", limits.server);
  }

  /** A context under the same limits as a session's, for work that needs no session. */
  newContext(defaultFloat: DType, chosen: Policies = {}): EagerContext {
    const account = new MemoryAccount(
      "the --session-memory-limit",
      this.limits.session,
      this.account,
    );
    const { copies = this.policies.copies, fallback = this.policies.fallback } = chosen;
    const placer = new Placer(this.devices, { copies, fallback });
    return new EagerContext(this.devices.host.plans, { defaultFloat, account, placer });
  }

  open(defaultFloat: DType, leaseSeconds: number, policies: Policies): string {
    const id = randomUUID();
    const state = new SessionState(this.newContext(defaultFloat, policies));
    const session = new Session(state, (err) => this.log.error({ err }, "internal error"));
    const expire = () => (lease.requestsInFlight > 0 ? lease.timer.refresh() : this.close(id));
    const lease: Lease = {
      session,
      timer: setTimeout(expire, leaseSeconds * 1000).unref(),
      requestsInFlight: 0,
    };
    this.leases.set(id, lease);
    return id;
  }

  /** The lease does not run out during `work`, and starts afresh after it. */
  async use<T>(id: string, work: (session: Session) => Promise<T>): Promise<T> {
    const lease = this.find(id);
    lease.requestsInFlight++;
    try {
      return await work(lease.session);
    } finally {
      lease.requestsInFlight--;
      if (this.leases.has(id)) lease.timer.refresh();
    }
  }

  close(id: string): Promise<void> {
    const { session, timer } = this.find(id);
    clearTimeout(timer);
    this.leases.delete(id);
    return session.close();
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.leases.keys()].map((id) => this.close(id)));
  }

  private find(id: string): Lease {
    const lease = this.leases.get(id);
    if (lease) return lease;
    const message =
      "the session is gone: it was closed, its lease ran out, or the server restarted; open a new one";
    throw new StatusError("NOT_FOUND", message, "session_lost");
  }
}
