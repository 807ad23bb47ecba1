/** What a client may ask for. `docs/operations.md` has the table. */

import { StatusError } from "../core/status.ts";
import { defaultMemoryLimit } from "../runtime/memory-account.ts";

/** The limits that flags set. */
export interface Limits {
  readonly memoryLimit: number;
  readonly tenantMemoryLimit: number;
  readonly sessionMemoryLimit: number;
  /** These four count for each tenant. */
  readonly maxSessions: number;
  readonly maxHandles: number;
  readonly maxRequests: number;
  readonly maxCompiles: number;
  readonly maxGraphOps: number;
}

export function limitsFrom(given: Partial<Limits> = {}): Limits {
  return {
    memoryLimit: given.memoryLimit ?? defaultMemoryLimit(),
    tenantMemoryLimit: given.tenantMemoryLimit ?? Infinity,
    sessionMemoryLimit: given.sessionMemoryLimit ?? Infinity,
    maxSessions: given.maxSessions ?? 1024,
    maxHandles: given.maxHandles ?? 2_000_000,
    maxRequests: given.maxRequests ?? 256,
    maxCompiles: given.maxCompiles ?? 5000,
    maxGraphOps: given.maxGraphOps ?? 1_000_000,
  };
}

export const mostBodyBytes = 64 << 20;
/** Of one tenant's large bodies that are being read or answered. */
export const mostBufferedBytes = 512 << 20;
/** Each becomes a JavaScript value, which is many times the size of its encoding. */
export const mostBodyValues = 5_000_000;
export const mostCommands = 100_000;
export const mostQueuedBatches = 4;
export const mostLanes = 1024;
/** Of lists in a body, of tapes and traces, and of functions that call functions. */
export const deepestNesting = 64;
/** A reply is held whole until the next batch, so large tensors must take the streaming route. */
export const mostInlineBytes = 16 << 20;
export const mostReplyBytes = 256 << 20;

/** The same request would be refused again. */
export const overLimit = (message: string): StatusError =>
  new StatusError("RESOURCE_EXHAUSTED", message);

/** The same request may well succeed in a moment. */
export const overloaded = (message: string): StatusError =>
  new StatusError("RESOURCE_EXHAUSTED", message, "overloaded");

/** Something that is counted, taken and given back. */
export class Quota {
  used = 0;

  constructor(
    readonly limit: number,
    readonly refusal: () => StatusError,
  ) {}

  hasRoom(count: number): boolean {
    return this.used + count <= this.limit;
  }

  take(count = 1): void {
    if (this.used + count > this.limit) throw this.refusal();
    this.used += count;
  }

  give(count = 1): void {
    this.used -= count;
  }
}

export function handleQuota(limit: number): Quota {
  return new Quota(limit, () =>
    overLimit(
      `at most ${limit} tensors and traced ops can be held at once (--max-handles); free some`,
    ),
  );
}
