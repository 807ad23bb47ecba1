/** The memory that a dataset, or a pass over one, has been charged for. */

import { getHeapStatistics } from "node:v8";
import { StatusError } from "../../core/status.ts";
import { MemoryAccount } from "../../runtime/memory-account.ts";

/** Elements are JavaScript objects, and the heap runs out long before the machine's memory does. */
const heap = new MemoryAccount(
  "the room for keeping track of datasets' elements",
  Math.floor(getHeapStatistics().heap_size_limit / 3),
);

export interface Cost {
  /** In buffers. */
  readonly bytes: number;
  readonly heapBytes: number;
}

/** Closing it refunds all that is left, so a failure need not find what it was holding. */
export class Allowance {
  private bytes = 0;
  private heapBytes = 0;
  private isClosed = false;

  constructor(private readonly account: MemoryAccount) {}

  get available(): number {
    return this.account.available;
  }

  charge(bytes: number, heapBytes = 0): void {
    this.requireOpen();
    this.account.charge(bytes + heapBytes);
    try {
      heap.charge(heapBytes);
    } catch (error) {
      this.account.refund(bytes + heapBytes);
      throw error;
    }
    this.bytes += bytes;
    this.heapBytes += heapBytes;
  }

  refund(bytes: number, heapBytes = 0): void {
    if (this.isClosed) return;
    this.account.refund(bytes + heapBytes);
    heap.refund(heapBytes);
    this.bytes -= bytes;
    this.heapBytes -= heapBytes;
  }

  drop(held: readonly Cost[]): void {
    for (const { bytes, heapBytes } of held) this.refund(bytes, heapBytes);
  }

  close(): void {
    this.refund(this.bytes, this.heapBytes);
    this.isClosed = true;
  }

  /** A stream can run on for a moment after its reader has gone, and the source with it. */
  protected requireOpen(): void {
    if (this.isClosed) throw new StatusError("CANCELLED", "the dataset is no longer being read");
  }
}
