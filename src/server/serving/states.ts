/** What callers keep on the server between calls of a published function. */

import { randomBytes } from "node:crypto";
import { releaseAll } from "../../core/counted.ts";
import { quote, StatusError } from "../../core/status.ts";
import type { Handle } from "../../runtime/handle.ts";
import { overloaded } from "../limits.ts";
import type { Tenant } from "../tenants/tenant.ts";

const idleMs = 10 * 60 * 1000;

/** Asks for a new state. */
export const newState = "new";

export interface State {
  readonly id: string;
  /** The function, and the version that the state's first call ran. */
  readonly name: string;
  version?: number;
  /** By input. They count against the tenant's memory. */
  tensors: ReadonlyMap<string, Handle>;
}

interface Kept extends State {
  isBusy: boolean;
  timer?: NodeJS.Timeout;
}

export class States {
  private readonly byTenant = new Map<Tenant, Map<string, Kept>>();

  /** `most` is for each tenant. */
  constructor(private readonly most: number) {}

  /** A state serves one call at a time. A new one is kept only if `work` succeeds. */
  async using<T>(
    tenant: Tenant,
    name: string,
    id: string,
    work: (state: State) => Promise<T>,
  ): Promise<T> {
    const state = id === newState ? this.open(tenant, name) : this.idle(tenant, name, id);
    clearTimeout(state.timer);
    state.isBusy = true;
    try {
      return await work(state);
    } finally {
      state.isBusy = false;
      if (state.version === undefined) this.drop(tenant, state);
      else state.timer = setTimeout(() => this.drop(tenant, state), idleMs).unref();
    }
  }

  remove(tenant: Tenant, name: string, id: string): void {
    this.drop(tenant, this.idle(tenant, name, id));
  }

  private open(tenant: Tenant, name: string): Kept {
    const states = this.byTenant.get(tenant) ?? new Map<string, Kept>();
    if (states.size >= this.most)
      throw overloaded(
        `a tenant can keep at most ${this.most} states (--max-sessions); delete one`,
      );
    const state = { id: randomBytes(16).toString("hex"), name, tensors: new Map(), isBusy: false };
    this.byTenant.set(tenant, states.set(state.id, state));
    return state;
  }

  private idle(tenant: Tenant, name: string, id: string): Kept {
    const state = this.byTenant.get(tenant)?.get(id);
    if (state?.name !== name)
      throw new StatusError(
        "NOT_FOUND",
        `${quote(name)} has no state ${quote(id)}; one ends after ${idleMs / 60_000} idle minutes, and "${newState}" starts another`,
      );
    if (state.isBusy) throw new StatusError("ABORTED", "another call is using this state");
    return state;
  }

  private drop(tenant: Tenant, { id, timer, tensors }: Kept): void {
    clearTimeout(timer);
    releaseAll(tensors.values());
    this.byTenant.get(tenant)?.delete(id);
  }
}
