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
    maxRequests: given.maxRequests ?? 4096,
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
/** A tenant's further ones wait their turn. Two batches of calls keep the kernels busy. */
export const mostRunning = { calls: 128, streams: 256 };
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

/** What several quotas draw on together. */
export interface Reserve {
  /** For `count` more, to one who has `held`. */
  hasRoom(count: number, held: number): boolean;
  refusal(): StatusError;
}

/** Something that is counted, taken and given back. */
export class Quota {
  used = 0;

  constructor(
    private readonly limit: number,
    private readonly pastLimit: () => StatusError,
    private readonly reserve?: Reserve,
  ) {}

  hasRoom(count: number, held = this.used): boolean {
    return held + count <= this.limit && (this.reserve?.hasRoom(count, held) ?? true);
  }

  /** Takes nothing. `held` is for things that are counted elsewhere. */
  requireRoom(count: number, held = this.used): void {
    if (!this.hasRoom(count, held)) throw this.refusal(count, held);
  }

  refusal(count: number, held = this.used): StatusError {
    return this.reserve && held + count <= this.limit ? this.reserve.refusal() : this.pastLimit();
  }

  take(count = 1): void {
    this.requireRoom(count);
    this.used += count;
  }

  give(count = 1): void {
    this.used -= count;
  }
}

/** Lets so many through at a time, in the order in which they came. */
export class Turnstile {
  private readonly waiting = new Set<() => void>();

  constructor(private vacancies: number) {}

  /** Calls `pass` now or later. The result gives up its place, inside or in the queue. */
  enter(pass: () => void): () => void {
    const leave = () => {
      if (this.waiting.delete(pass)) return;
      const [next] = this.waiting;
      if (this.waiting.delete(next)) next();
      else this.vacancies++;
    };
    if (this.vacancies === 0) this.waiting.add(pass);
    else {
      this.vacancies--;
      pass();
    }
    return leave;
  }
}

export function handleQuota(limit: number, reserve?: Reserve): Quota {
  const message = `at most ${limit} tensors and traced ops can be held at once (--max-handles); free some`;
  return new Quota(limit, () => overLimit(message), reserve);
}
