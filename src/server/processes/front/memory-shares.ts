/**
 * Divides `--memory-limit` between tenants. Each may have seven eighths of what the others leave, so
 * there is always room for one more to start. One that finds too little makes the others let go.
 */

import { setTimeout } from "node:timers/promises";

const allowedShare = 7 / 8;

/** Writing gigabytes takes a while, but a worker that is stuck must not hold another for ever. */
const longestReliefMs = 30_000;

/** Letting go costs a tenant its idle buffers, so one that had little to give is left alone a while. */
const restMs = 1000;

export interface Holder {
  /** See `WorkerCalls.relieve`. It claims less before this ends. */
  relieve(bytes: number, share: number): Promise<void>;
}

class Holding {
  granted = 0;
  restsUntil = 0;
  /** It cannot answer while it waits for memory itself. */
  isWaiting = false;
  readonly onWaiting = new Set<() => void>();
}

export class MemoryShares {
  private readonly holdings = new Map<Holder, Holding>();

  constructor(private readonly limit: number) {}

  /** Gives what it may now hold, and the most that it could have. */
  async claim(holder: Holder, needed: number, wanted: number): Promise<[number, number]> {
    const own = this.holdings.get(holder) ?? new Holding();
    this.holdings.set(holder, own);
    const most = () => Math.max(own.granted, this.ceilingOf(own));
    if (needed > most() && needed <= allowedShare * this.limit) await this.makeRoom(own, needed);
    if (needed <= most()) own.granted = Math.min(wanted, most());
    return [own.granted, this.ceilingOf(own)];
  }

  forget(holder: Holder): void {
    this.holdings.delete(holder);
  }

  private ceilingOf(own: Holding): number {
    let left = this.limit;
    for (const other of this.holdings.values()) if (other !== own) left -= other.granted;
    return Math.floor(allowedShare * left);
  }

  private async makeRoom(own: Holding, needed: number): Promise<void> {
    const others = [...this.holdings].filter(([, other]) => other !== own && other.granted > 0);
    // Past its own even share, a tenant takes only from clients that have fallen silent.
    const even = this.limit / (others.length + 1 / allowedShare);
    const share = needed <= even ? even : Infinity;
    own.isWaiting = true;
    for (const wake of own.onWaiting) wake();
    for (const [holder, other] of others.sort(([, a], [, b]) => b.granted - a.granted)) {
      // Some more is asked for, since a tenant that grows would soon be back.
      const lack = (needed - this.ceilingOf(own)) / allowedShare;
      if (lack > 0) await this.ask(holder, other, lack + this.limit / 64, share);
    }
    own.isWaiting = false;
  }

  private async ask(holder: Holder, other: Holding, bytes: number, share: number): Promise<void> {
    if (other.isWaiting || performance.now() < other.restsUntil) return;
    const [before, done] = [other.granted, new AbortController()];
    const stop = () => done.abort();
    other.onWaiting.add(stop);
    holder.relieve(bytes, share).then(stop, stop);
    await setTimeout(longestReliefMs, null, { signal: done.signal }).catch(() => {});
    other.onWaiting.delete(stop);
    if (before - other.granted < bytes / 2 && !other.isWaiting)
      other.restsUntil = performance.now() + restMs;
  }
}
