/**
 * Sends and receives with no thread waiting. MPI spins as it waits, which would take a core from
 * the backward pass, so the event loop polls it instead.
 */

import type { Mpi } from "./library.ts";

export interface Message {
  readonly kind: "MPI_Isend" | "MPI_Irecv";
  readonly task: number;
  readonly tag: number;
  readonly address: number;
  readonly bytes: number;
}

interface Batch {
  readonly count: number;
  readonly requests: Uint8Array;
  resolve(): void;
}

/** After this long with no message, the link is slow enough for a poll each millisecond. */
const spinMs = 3;
/** Each test moves at most one segment of a socket, so a poll goes on while they find work. */
const [idleTestMs, idleTests, longestPollMs] = [0.01, 3, 1];

export class Messages {
  private readonly batches = new Set<Batch>();
  private readonly flag = new Int32Array(1);
  private waiters = 0;
  private lastNews = 0;
  private immediate: NodeJS.Immediate | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly mpi: Mpi,
    /** After a failure the tasks are out of step for good, so nothing under way ever ends. */
    private readonly onFailure: (error: unknown) => void,
  ) {}

  get areUnderWay(): boolean {
    return this.batches.size > 0;
  }

  /** Ends when all have. Messages with one task and tag match in the order of their posting. */
  post(messages: readonly Message[]): Promise<void> {
    const { mpi } = this;
    const { MPI_BYTE, MPI_COMM_WORLD } = mpi.handles;
    const filled = messages.filter(({ bytes }) => bytes > 0);
    if (filled.length === 0) return Promise.resolve();
    const requests = new Uint8Array(filled.length * mpi.abi.handleBytes);
    return new Promise((resolve) =>
      this.guarded(() => {
        for (const [at, { kind, address, bytes, task, tag }] of filled.entries()) {
          const request = requests.subarray(at * mpi.abi.handleBytes);
          mpi.call(kind, address, bytes, MPI_BYTE, task, tag, MPI_COMM_WORLD, request);
        }
        this.batches.add({ count: filled.length, requests, resolve });
        this.pollSoon();
      }),
    );
  }

  /** For a caller that has nothing else to do, and so can spare its core for polling. */
  async hurry<T>(work: Promise<T>): Promise<T> {
    this.waiters++;
    if (this.areUnderWay) this.pollSoon();
    return work.finally(() => this.waiters--);
  }

  private pollSoon(): void {
    this.lastNews = performance.now();
    this.immediate ??= setImmediate(this.poll);
  }

  private readonly poll = (): void => {
    clearImmediate(this.immediate);
    clearTimeout(this.timer);
    this.immediate = this.timer = undefined;
    this.guarded(() => {
      const start = performance.now();
      for (let idle = 0, now = start; idle < idleTests && now - start < longestPollMs; ) {
        const before = now;
        if (this.testAll()) break;
        now = performance.now();
        idle = now - before < idleTestMs * this.batches.size ? idle + 1 : 0;
      }
      if (!this.areUnderWay) return;
      if (this.waiters > 0 && performance.now() - this.lastNews < spinMs) {
        // The system often wakes the other task on this core.
        if (this.lastNews < start) this.mpi.yieldCore();
        this.immediate = setImmediate(this.poll);
      } else this.timer = setTimeout(this.poll, 1);
    });
  };

  /** Whether any batch has ended. */
  private testAll(): boolean {
    const { mpi, flag, batches } = this;
    const before = batches.size;
    for (const batch of batches) {
      mpi.call("MPI_Testall", batch.count, batch.requests, flag, mpi.abi.statusesIgnore);
      if (flag[0] && batches.delete(batch)) batch.resolve();
    }
    if (batches.size === before) return false;
    this.lastNews = performance.now();
    return true;
  }

  private guarded(calls: () => void): void {
    try {
      calls();
    } catch (error) {
      this.onFailure(error);
    }
  }
}
