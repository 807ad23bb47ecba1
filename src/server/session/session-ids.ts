/** Names sessions, and says what became of one that is not open. */

import { randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Tenant } from "../tenants/tenant.ts";
import { type Ending, SessionLost } from "../wire/errors.ts";

const idPattern = /^[0-9a-f]{12}-[0-9a-f]{32}$/;

const explanations: Record<Ending, string> = {
  closed: "the session was closed",
  expired: "the session expired: the server heard nothing from its client for a whole lease",
  restarted: "the server has restarted since the session was opened, or this is another server",
};

export class SessionIds {
  /** Starts every id, which is how one from before a restart is told. */
  private readonly boot = randomBytes(6).toString("hex");
  private readonly endings = new LRUCache<string, readonly [Tenant, Ending]>({ max: 16_384 });

  next(): string {
    return `${this.boot}-${randomBytes(16).toString("hex")}`;
  }

  noteEnd(id: string, owner: Tenant, ending: Ending): void {
    this.endings.set(id, [owner, ending]);
  }

  /** Another tenant's session looks like one that never was. */
  whyLost(id: string, tenant: Tenant): SessionLost {
    const [owner, recorded] = this.endings.get(id) ?? [];
    const isOlder = idPattern.test(id) && !id.startsWith(this.boot);
    const ending = owner === tenant ? recorded : isOlder ? "restarted" : undefined;
    const problem = ending ? explanations[ending] : "there is no such session";
    return new SessionLost(`${problem}; open a new one`, ending);
  }
}
