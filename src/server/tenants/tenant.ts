/** Whoever a token stands for. What the server holds for a client belongs to its tenant. */

import { formatByteSize } from "../../core/byte-size.ts";
import { MemoryAccount } from "../../runtime/memory-account.ts";
import { CompileQuota } from "../../runtime/planning/compile-quota.ts";
import type { Volume } from "../../storage/files/volume.ts";
import type { FunctionStore } from "../../storage/functions/store.ts";
import { NamedTensors } from "../../storage/named.ts";
import type { TenantStorage } from "../../storage/tenant-storage.ts";
import { heap } from "../heap.ts";
import {
  handleQuota,
  type Limits,
  mostBufferedBytes,
  mostRunning,
  overloaded,
  Quota,
  type Reserve,
  Turnstile,
} from "../limits.ts";

/** The tenant of `--token`, and of the server's own user if there are no tokens. */
export const defaultTenant = "default";

/** In lower case and with no leading dot, so that a name is safe as a folder on any file system. */
export const tenantNamePattern = /^[a-z0-9][a-z0-9._@-]{0,63}$/;

type StorageOf = (tenant: string, account: MemoryAccount) => TenantStorage;

export class Tenant {
  readonly memory: MemoryAccount;
  readonly compiles: CompileQuota;
  readonly files: Volume;
  readonly functions: FunctionStore;
  readonly names: NamedTensors;
  readonly sessions: Quota;
  readonly handles: Quota;
  /** Running and waiting requests that compute with no session. */
  readonly requests: Quota;
  readonly turnstiles = {
    calls: new Turnstile(mostRunning.calls),
    streams: new Turnstile(mostRunning.streams),
  };
  readonly bufferedBytes: Quota;
  requestsSeen = 0;

  constructor(
    /** Fits `tenantNamePattern`, and stays the same over new tokens and restarts. */
    readonly name: string,
    private readonly limits: Limits,
    server: MemoryAccount,
    storageOf: StorageOf,
  ) {
    const { tenantMemoryLimit, maxSessions, maxHandles, maxRequests, maxCompiles } = limits;
    const quota = (limit: number, rule: string, reserve?: Reserve) =>
      new Quota(limit, () => overloaded(`a tenant can have at most ${rule}`), reserve);
    this.memory = new MemoryAccount("the --tenant-memory-limit", tenantMemoryLimit, server);
    ({ files: this.files, functions: this.functions } = storageOf(name, this.memory));
    this.compiles = new CompileQuota(maxCompiles);
    this.handles = handleQuota(maxHandles, heap);
    this.names = new NamedTensors(this.handles);
    this.sessions = quota(maxSessions, `${maxSessions} sessions (--max-sessions); close one`, heap);
    this.requests = quota(
      maxRequests,
      `${maxRequests} calls running or waiting (--max-requests)`,
      heap,
    );
    this.bufferedBytes = quota(
      mostBufferedBytes,
      `${formatByteSize(mostBufferedBytes)} of request bodies in progress`,
    );
  }

  /** Files in `mem://`, kept states and loaded functions all hold memory. */
  get holdsNothing(): boolean {
    return (
      this.sessions.used + this.requests.used + this.memory.used + this.names.byName.size === 0
    );
  }

  /** For one more session, of this task or of another. */
  allowance(): { account: MemoryAccount; compiles: CompileQuota } {
    const { limits, memory, compiles } = this;
    const account = new MemoryAccount(
      "the --session-memory-limit",
      limits.sessionMemoryLimit,
      memory,
    );
    return { account, compiles };
  }
}

export class Tenants {
  readonly memory: MemoryAccount;
  private readonly byName = new Map<string, Tenant>();

  constructor(
    readonly limits: Limits,
    private readonly storageOf: StorageOf,
  ) {
    this.memory = new MemoryAccount("the server's --memory-limit", limits.memoryLimit);
  }

  /** A name always gives the same object, so tenants compare by identity. */
  named(name: string): Tenant {
    let tenant = this.byName.get(name);
    if (!tenant) {
      tenant = new Tenant(name, this.limits, this.memory, this.storageOf);
      this.byName.set(name, tenant);
    }
    return tenant;
  }

  /** Those that have made a request. */
  all(): Tenant[] {
    return [...this.byName.values()];
  }
}
