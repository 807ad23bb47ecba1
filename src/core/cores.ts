/**
 * This process's share of the machine's cores. Work that keeps a core busy says so here, and a
 * front that shares the machine between tenants answers with how many the process may use.
 */

import { EventEmitter } from "node:events";

/** A loop keeps its claim between steps, and a lone call gives it up at once. */
const [shortestLingerMs, longestLingerMs] = [3, 50];

class Cores extends EventEmitter<{ demand: [isWanted: boolean]; allowed: [] }> {
  allowed = Infinity;
  private working = 0;
  private wantedSince: number | undefined;
  private lastEnd = 0;

  allow(count: number): void {
    this.allowed = count;
    this.emit("allowed");
  }

  begin(): void {
    this.working++;
    if (this.wantedSince !== undefined || this.listenerCount("demand") === 0) return;
    this.wantedSince = performance.now();
    this.emit("demand", true);
    this.watch(shortestLingerMs);
  }

  end(): void {
    this.working--;
    if (this.wantedSince !== undefined) this.lastEnd = performance.now();
  }

  during<T>(work: Promise<T>): Promise<T> {
    this.begin();
    return work.finally(() => this.end());
  }

  private watch(ms: number): void {
    setTimeout(() => {
      const now = performance.now();
      const lasted = (this.working > 0 ? now : this.lastEnd) - (this.wantedSince as number);
      const linger = Math.min(longestLingerMs, shortestLingerMs + lasted);
      if (this.working > 0 || now - this.lastEnd < linger) return this.watch(linger);
      this.wantedSince = undefined;
      this.emit("demand", false);
    }, ms).unref();
  }
}

export const cores = new Cores().setMaxListeners(0);
