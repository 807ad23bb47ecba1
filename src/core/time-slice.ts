import { setImmediate } from "node:timers/promises";

const longestStretchMs = 2;

/** Cheap runs end without leaving the event loop, so a long chain of them must step aside. */
export class TimeSlice {
  private last = performance.now();

  async yieldIfDue(): Promise<void> {
    if (performance.now() - this.last < longestStretchMs) return;
    await setImmediate();
    this.last = performance.now();
  }

  /** Runs work that pauses wherever it could step aside. */
  async finish<T>(work: Generator<void, T>): Promise<T> {
    for (;;) {
      const step = work.next();
      if (step.done) return step.value;
      await this.yieldIfDue();
    }
  }
}

/** Runs such work with no pause. */
export function finishAtOnce<T>(work: Generator<void, T>): T {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}
