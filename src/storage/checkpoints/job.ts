/** A long read or write: how far it has come, and whether it should go on. */

import { StatusError } from "../../core/status.ts";
import { TimeSlice } from "../../core/time-slice.ts";

/** Long enough to pay for a request to an object store, and short enough to check in 3 ms. */
export const chunkBytes = 8 << 20;

export class Job {
  done = 0;
  total = 0;
  private readonly timeSlice = new TimeSlice();
  private hasEnded = false;

  constructor(readonly signal?: AbortSignal) {}

  /** Whatever is still running for the job stops at its next step. */
  end(): void {
    this.hasEnded = true;
  }

  requireRunning(): void {
    this.signal?.throwIfAborted();
    if (this.hasEnded) throw new StatusError("CANCELLED", "the job has ended");
  }

  /** Counts bytes as done, lets other requests in, and throws if the job has been stopped. */
  async step(bytes = 0): Promise<void> {
    this.done += bytes;
    await this.timeSlice.yieldIfDue();
    this.requireRunning();
  }

  /** Even on a failure it waits for all that it began, which may be writing to a buffer. */
  async forEach<T>(items: Iterable<T>, atOnce: number, work: (item: T) => Promise<void>) {
    const waiting = [...items].values();
    const errors: unknown[] = [];
    const worker = async () => {
      // Nothing is awaited between taking an item and starting it, so they start in order.
      for (const item of waiting) {
        if (errors.length > 0) return;
        await work(item);
        await this.step();
      }
    };
    await Promise.all(Array.from({ length: atOnce }, () => worker().catch((x) => errors.push(x))));
    if (errors.length > 0) throw errors[0];
  }
}

/** The offsets and lengths that cut `length` bytes into chunks. */
export function* chunksIn(length: number, most = chunkBytes): Generator<[number, number]> {
  for (let offset = 0; offset < length; offset += most)
    yield [offset, Math.min(most, length - offset)];
}
