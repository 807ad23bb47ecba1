/**
 * Runs concurrent work in batches. Nothing waits for a batch to fill: what arrives while one runs is
 * the next. Whether work may share a batch is for its submitter to say.
 */

import { setImmediate } from "node:timers/promises";
import { unlessAborted } from "../../core/waiting.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import type { Measure } from "../operations/function-metrics.ts";
import type { Tenant } from "../tenants/tenant.ts";

/** One request to a published function. */
export interface Call {
  readonly tenant: Tenant;
  readonly context: EagerContext;
  /** Aborted when the caller hangs up. */
  readonly signal: AbortSignal;
  /** One with the same limits, that no single caller can close. */
  newContext(): EagerContext;
  observe(measure: Measure, value: number): void;
}

export interface Batching<Item, Result> {
  /** Gives the next batches, of at least the first item. Those that are left out wait on. */
  choose<T extends { readonly item: Item }>(waiting: readonly T[]): T[][];
  alone(context: EagerContext, item: Item): Promise<Result>;
  /** If it fails, each item runs alone, and so gets its own result or its own error. */
  together(context: EagerContext, items: readonly Item[]): Promise<Result[]>;
}

interface Waiting<Item, Result> {
  readonly item: Item;
  readonly call: Call;
  readonly since: number;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

export const mostInBatch = 64;

const isWanted = ({ call }: { call: Call }): boolean => !call.signal.aborted;

export class Batcher<Item, Result> {
  private readonly queues = new Map<string, Set<Waiting<Item, Result>>>();

  constructor(private readonly batching: Batching<Item, Result>) {}

  /**
   * Items share a batch only if they have one tenant and one `kind`. `mayShare` is asked only when
   * another of that kind is waiting or running, and an item that may not runs at once.
   */
  async submit(
    call: Call,
    item: Item,
    kind: string | null,
    mayShare: () => Promise<boolean>,
  ): Promise<Result> {
    const key = `${call.tenant.name} ${kind}`;
    if (kind === null || (this.queues.has(key) && !(await mayShare()))) {
      call.observe("queue_seconds", 0);
      return this.alone(call, item);
    }
    const result = new Promise<Result>((resolve, reject) => {
      const queue = this.queues.get(key) ?? new Set();
      queue.add({ item, call, since: performance.now(), resolve, reject });
      if (!this.queues.has(key)) void this.drain(key, queue);
    });
    return unlessAborted(result, call.signal);
  }

  private async drain(key: string, queue: Set<Waiting<Item, Result>>): Promise<void> {
    this.queues.set(key, queue);
    for (;;) {
      // A short run never leaves the event loop, so the requests that came meanwhile are yet unread.
      await setImmediate();
      const waiting = [];
      for (const each of queue) {
        if (!isWanted(each)) queue.delete(each);
        else if (waiting.push(each) === mostInBatch) break;
      }
      if (waiting.length === 0) break;
      for (const batch of this.batching.choose(waiting)) {
        for (const each of batch) queue.delete(each);
        await this.run(batch.filter(isWanted));
      }
    }
    this.queues.delete(key);
  }

  private async run(batch: readonly Waiting<Item, Result>[]): Promise<void> {
    const now = performance.now();
    for (const { call, since } of batch) call.observe("queue_seconds", (now - since) / 1e3);
    const results = batch.length > 1 ? await this.together(batch).catch(() => null) : null;
    if (results) batch[0].call.observe("batch_size", batch.length);
    for (const [at, { call, item, resolve, reject }] of batch.entries()) {
      if (results) resolve(results[at]);
      else if (!call.signal.aborted) await this.alone(call, item).then(resolve, reject);
    }
  }

  private alone(call: Call, item: Item): Promise<Result> {
    call.observe("batch_size", 1);
    return this.batching.alone(call.context, item);
  }

  /** It stops once every caller has gone. */
  private async together(batch: readonly Waiting<Item, Result>[]): Promise<Result[]> {
    const context = batch[0].call.newContext();
    const stop = () => void (batch.some(isWanted) || context.close());
    for (const { call } of batch) call.signal.addEventListener("abort", stop);
    try {
      const items = batch.map(({ item }) => item);
      return await this.batching.together(context, items);
    } finally {
      for (const { call } of batch) call.signal.removeEventListener("abort", stop);
      await context.close();
    }
  }
}
