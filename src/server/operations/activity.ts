/** Whether the server takes new work, and when the work that it has taken is done. */

import { setTimeout } from "node:timers/promises";
import { StatusError } from "../../core/status.ts";

/** A client that is in the middle of something asks again sooner than this. */
const quietMs = 1000;
const pollMs = 25;

export const restarting = (): StatusError =>
  new StatusError("UNAVAILABLE", "the server is shutting down or restarting", "restarting");

export class Activity {
  inProgress = 0;
  private latestEnd = -Infinity;
  private draining = false;

  /** Since the last work ended. */
  get quietMs(): number {
    return this.inProgress > 0 ? 0 : performance.now() - this.latestEnd;
  }

  begin(): void {
    this.inProgress++;
  }

  end(): void {
    this.inProgress--;
    this.latestEnd = performance.now();
  }

  requireReady(): void {
    if (this.draining) throw restarting();
  }

  /** Turns new work away, and waits for the open sessions to end or go quiet. False if it gave up. */
  async drain(seconds: number, hasSessions: () => boolean): Promise<boolean> {
    this.draining = true;
    const deadline = performance.now() + seconds * 1000;
    // A reply that has just been made needs a moment to leave.
    const isBusy = () => this.quietMs < (hasSessions() ? quietMs : 100);
    while (isBusy() && performance.now() < deadline) await setTimeout(pollMs);
    return !isBusy();
  }
}
