/**
 * Refuses work while the JavaScript heap is nearly full, since running out of it ends the process.
 * The quotas hold one by one, and their sum over sessions and tenants can pass it.
 */

import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { overloaded, type Reserve } from "./limits.ts";

/** Shares of the heap. V8 itself may give up from 0.8. */
const [fullForLarge, fullForAll] = [0.6, 0.75];
/** Those who hold this many handles are refused first, so that the others carry on. */
const largeFrom = 50_000;
const handlesBetweenLooks = 1024;
/** So much more in use is worth a collection, to learn whether it is garbage. */
const suspectGrowth = 0.05;
/** A smaller fall is only a request that has ended, and must not lift a refusal. */
const leastRelief = 0.02;
/** V8's limit includes its space for new objects, where nothing can stay. */
const nurseryBytes = 48 << 20;
const shrunkAfterGrowth = 48 << 20;

/**
 * A step's ops all live until it runs, so V8 would take to making them in its old space. There they
 * die uncollected, and keep all that they point at alive through collections of the young space.
 */
export function keepNewObjectsYoung(): void {
  setFlagsFromString("--no-allocation-site-pretenuring");
}

const heapBytes = (): number => getHeapStatistics().total_heap_size;

function shareInUse(): number {
  const { used_heap_size, heap_size_limit } = getHeapStatistics();
  return used_heap_size / (heap_size_limit - nurseryBytes);
}

class Heap implements Reserve {
  /** As of the last collection, so garbage never causes a refusal. */
  private live = 0;
  private untilLook = 0;
  private shrunkBytes = 0;
  private nextCollection = 0;
  private collectGarbage?: () => void;

  hasRoom(count: number, held = 0): boolean {
    this.untilLook -= count;
    if (this.untilLook < 0) this.look();
    const full = held < largeFrom ? fullForAll : fullForLarge;
    // A server that refuses work makes little garbage, so V8 would not notice what has been freed.
    if (this.live >= full && performance.now() > this.nextCollection) this.collect();
    return this.live < full;
  }

  /**
   * An idle server makes no garbage, so V8 would keep what its last sessions left. An ordinary
   * collection keeps the pages, but that of the inspector gives them back.
   */
  async shrink(): Promise<void> {
    if (heapBytes() < this.shrunkBytes + shrunkAfterGrowth) return;
    const inspector = new (await import("node:inspector/promises")).Session();
    inspector.connect();
    await inspector.post("HeapProfiler.collectGarbage");
    // Node 20 hangs if this is called from within the reply.
    setImmediate(() => inspector.disconnect());
    this.shrunkBytes = heapBytes();
    this.note(shareInUse());
  }

  refusal() {
    return overloaded(
      "the server's heap is nearly full; free tensors, tapes and functions, or close sessions",
    );
  }

  private look(): void {
    this.untilLook = handlesBetweenLooks;
    const used = shareInUse();
    if (used < this.live) this.note(used);
    if (used > Math.max(fullForLarge, this.live + suspectGrowth)) this.collect();
  }

  private note(share: number): void {
    if (share > this.live || share < this.live - leastRelief) this.live = share;
  }

  private collect(): void {
    if (!this.collectGarbage) setFlagsFromString("--expose-gc");
    this.collectGarbage ??= runInNewContext("gc") as () => void;
    const start = performance.now();
    this.collectGarbage();
    this.note(shareInUse());
    // Refusals then spend at most a twentieth of the time on collections.
    this.nextCollection = start + 20 * (performance.now() - start);
  }
}

export const heap = new Heap();
