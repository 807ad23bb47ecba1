/** Carries sessions over a planned restart: stops each between batches, and brings it back when asked for. */

import { setTimeout } from "node:timers/promises";
import type { FastifyBaseLogger } from "fastify";
import { Accumulator } from "../../autodiff/accumulator.ts";
import { isFloat } from "../../core/dtype.ts";
import * as attr from "../../ops/attrs.ts";
import { copyPolicies, fallbackPolicies } from "../../runtime/run-context.ts";
import { type Lease, longestLeaseSeconds, type SessionSettings } from "../session/lease.ts";
import type { Archive, Sessions } from "../session/sessions.ts";
import type { Tenant } from "../tenants/tenant.ts";
import { Snapshots } from "./store.ts";

/** For the step that is under way. After that it is cancelled, which leaves variables as they were. */
const graceMs = 8000;
const pollMs = 5;

function checked({
  defaultFloat,
  leaseSeconds,
  copies,
  fallback,
}: SessionSettings): SessionSettings {
  return {
    defaultFloat: isFloat(attr.dtype().parse(defaultFloat)) ? defaultFloat : "float32",
    leaseSeconds: Math.min(attr.float().parse(leaseSeconds), longestLeaseSeconds),
    copies: copyPolicies.find((policy) => policy === copies),
    fallback: fallbackPolicies.find((policy) => policy === fallback),
  };
}

/** A trace or a forward pass cannot be stored, but soon ends. */
function isMidway({ session: { state } }: Lease): boolean {
  const isTracing = [...state.lanes.values()].some((contexts) => contexts.isTracing);
  return isTracing || state.objects.all(Accumulator).length > 0;
}

/** From then on, the session's requests are told to wait for the next server. */
async function freeze(lease: Lease, deadline: number): Promise<void> {
  const { session, sockets } = lease;
  const { eager } = session.state;
  while (performance.now() < deadline) {
    lease.wake();
    lease.isFrozen = !isMidway(lease);
    if (lease.isFrozen && sockets.length === 0) {
      void eager.flush();
      if (!eager.queue.isRunning) return;
    }
    await setTimeout(pollMs);
  }
  lease.isFrozen = true;
  if (sockets.length === 0 && !eager.queue.isRunning) return;
  // An upload that was answered now would be missing from the snapshot.
  for (const socket of sockets) socket.destroy();
  await session.cancel();
}

export class Restarts implements Archive {
  private readonly stores = new Map<Tenant, Snapshots>();
  private readonly saved = new Map<Lease, Promise<string | undefined>>();
  private readonly restoring = new Map<string, Promise<void>>();

  constructor(
    private readonly sessions: Sessions,
    private readonly log: FastifyBaseLogger,
  ) {}

  open(tenant: Tenant): Snapshots {
    const newContext = () => this.sessions.newContext(tenant, "float32");
    const log = this.log.child({ tenant: tenant.name });
    const store = this.stores.get(tenant) ?? new Snapshots(tenant, newContext, log);
    this.stores.set(tenant, store);
    return store;
  }

  restore(id: string, tenant: Tenant): Promise<void> {
    const key = `${tenant.name} ${id}`;
    const restoring =
      this.restoring.get(key) ??
      this.bringBack(id, tenant).finally(() => this.restoring.delete(key));
    this.restoring.set(key, restoring);
    return restoring;
  }

  async discard(lease: Lease): Promise<void> {
    const uri = await this.saved.get(lease);
    if (uri !== undefined) await this.open(lease.tenant).remove(uri);
  }

  /** A session that cannot be saved is lost, and no other. */
  async saveAll(): Promise<void> {
    await Promise.allSettled(this.restoring.values());
    const leases = [...this.stores.keys()].flatMap((tenant) => this.sessions.of(tenant));
    const deadline = performance.now() + graceMs;
    // Sessions may share variables, so none is saved until all have stopped.
    await Promise.all(leases.map((lease) => freeze(lease, deadline)));
    for (const [{ name: tenant }, store] of this.stores)
      await store
        .saveNames()
        .catch((err) => this.log.error({ tenant, err }, "named tensors were not saved"));
    for (const lease of leases) {
      if (!this.sessions.of(lease.tenant).includes(lease)) continue;
      const saving = this.open(lease.tenant)
        .save(lease)
        .catch((err) => void lease.log.error({ err }, "session not saved"));
      this.saved.set(lease, saving);
      if (await saving) lease.log.info("session saved");
    }
  }

  private async bringBack(id: string, tenant: Tenant): Promise<void> {
    let lease: Lease | undefined;
    const open = (settings: SessionSettings) => {
      lease = this.sessions.prepare(id, tenant, checked(settings));
      return lease.session;
    };
    try {
      if (await this.open(tenant).restore(id, open)) this.sessions.add(lease as Lease, "restored");
    } catch (error) {
      if (lease) await this.sessions.abandon(lease);
      throw error;
    }
  }
}
