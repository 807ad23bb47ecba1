/** Names sessions, and says what became of one that is not open. */

import { randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import { type Ending, SessionLost } from "../wire/errors.ts";

const idPattern = /^[0-9a-f]{12}-[0-9a-f]{32}$/;

const explanations: Record<Ending, string> = {
  closed: "the session was closed",
  expired: "the session expired: the server heard nothing from its client for a whole lease",
  restarted: "the server has restarted since the session was opened, or this is another server",
  crashed: "the session ended with the process that computes for its tenant, which",
  dismissed: "the session was ended by an operator, or by someone with its tenant's token",
};

/** What became of a tenant's sessions in its earlier workers. */
export interface Past {
  readonly endings: readonly (readonly [id: string, ending: Ending])[];
  readonly crashes: readonly (readonly [boot: string, cause: string])[];
}

export class SessionIds {
  /** Starts every id, which is how one from before a restart is told. */
  readonly boot = randomBytes(6).toString("hex");
  private readonly endings = new LRUCache<string, readonly [owner: string, Ending]>({
    max: 16_384,
  });
  private crashes = new Map<string, string>();

  next(): string {
    return `${this.boot}-${randomBytes(16).toString("hex")}`;
  }

  /** Whether an earlier process may have opened it. */
  isOlder(id: string): boolean {
    return idPattern.test(id) && !id.startsWith(this.boot) && !this.endings.has(id);
  }

  noteEnd(id: string, owner: string, ending: Ending): void {
    this.endings.set(id, [owner, ending]);
  }

  past(): Past {
    const endings = [...this.endings.rentries()] as [string, [string, Ending]][];
    return { endings: endings.map(([id, [, ending]]) => [id, ending]), crashes: [] };
  }

  inherit({ endings, crashes }: Past, owner: string): void {
    for (const [id, ending] of endings) this.noteEnd(id, owner, ending);
    this.crashes = new Map(crashes);
  }

  /** Another tenant's session looks like one that never was. */
  whyLost(id: string, tenant: string): SessionLost {
    const [owner, recorded] = this.endings.get(id) ?? [];
    const cause = this.crashes.get(id.split("-")[0]);
    const older = this.isOlder(id) ? (cause ? "crashed" : "restarted") : undefined;
    const ending = owner === tenant ? recorded : older;
    const problem = ending ? explanations[ending] : "there is no such session";
    return new SessionLost(
      `${problem}${ending === "crashed" ? ` ${cause}` : ""}; open a new one`,
      ending,
    );
  }
}
