/** Chooses whose tensors move to disk when memory is short. */

import type { MemoryAccount, Supply } from "../../runtime/memory-account.ts";
import type { Lease } from "./lease.ts";
import type { Sessions } from "./sessions.ts";

/** For the tenant's own need: a session whose client is away, or that is partly on disk anyway. */
export const isDormant = (lease: Lease): boolean =>
  lease.isPaused || lease.isDisplaced || !lease.isOpen;

/** For another tenant's need. */
export const isUnused = (lease: Lease): boolean => lease.isPaused || lease.isIdle;

/** The longest unused go first. Gives the bytes that moved. */
export function pageOut(sessions: Sessions, wanted: number, mayGo: typeof isDormant): number {
  const leases = sessions.all().filter(mayGo);
  let moved = 0;
  for (const lease of leases.sort((a, b) => a.usedAt - b.usedAt))
    if (moved < wanted) moved += lease.pageOut(wanted - moved);
  return moved;
}

/** For a server that is one process, and so has no one to ask for more. */
export function fixedSupply(sessions: Sessions, machine: MemoryAccount): Supply {
  const { ceiling } = machine;
  return {
    ceiling,
    provide(bytes) {
      const lack = machine.used + bytes - ceiling;
      return lack <= 0 || (bytes <= ceiling && pageOut(sessions, lack, isDormant) > 0);
    },
  };
}
