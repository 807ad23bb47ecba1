/**
 * A GPU's context and its one stream. Work takes turns on it, and waits by polling: a call that
 * blocked would stall the event loop, and one on another thread would need the context there.
 */

import { setImmediate, setTimeout } from "node:timers/promises";
import { asStatus, StatusError } from "../../core/status.ts";
import { shortName } from "../backend.ts";
import type { Adapter } from "./adapter.ts";
import { constants } from "./native/bindings.ts";
import { CudaError, type Driver, word } from "./native/library.ts";

/** A timer can be a millisecond late, which matters until a wait is this long. */
const eagerWaitMs = 100;

/** The context that this thread's calls go to. */
let current: bigint | undefined;

export class Stream {
  readonly handle: bigint;
  private readonly context: bigint;
  private lost: StatusError | undefined;
  private last: Promise<unknown> = Promise.resolve();
  private turns = 0;

  constructor(readonly adapter: Adapter) {
    this.context = word((out) => adapter.driver.cuDevicePrimaryCtxRetain(out, adapter.handle));
    this.handle = word((out) => this.driver.cuStreamCreate(out, constants.CU_STREAM_NON_BLOCKING));
  }

  /** The driver, directed at this GPU until the next `await`. */
  get driver(): Driver {
    this.enter();
    return this.adapter.driver;
  }

  get isIdle(): boolean {
    return this.turns === 0;
  }

  /** Makes its context current, or throws if it was lost. */
  enter(): void {
    if (this.lost) throw this.lost;
    if (current !== this.context) this.adapter.driver.cuCtxSetCurrent(this.context);
    current = this.context;
  }

  /** Runs `work` once all that came before it has ended. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    this.turns++;
    const done = this.last.then(work).finally(() => this.turns--);
    this.last = done.catch(() => {});
    return done;
  }

  /** Ends when the GPU has done all that it was given. A kernel's fault shows here, and is final. */
  async drain(): Promise<void> {
    const start = performance.now();
    while (!this.isDrained())
      await (performance.now() - start < eagerWaitMs ? setImmediate() : setTimeout(1));
  }

  /** For work that has no caller to fail. If it goes wrong, the GPU's state is past trusting. */
  unattended(work: (driver: Driver) => void): void {
    try {
      work(this.driver);
    } catch (error) {
      this.lose(error);
    }
  }

  lose(cause: unknown): StatusError {
    const name = shortName(this.adapter.description.name);
    const message = `${name}: the device was lost (${asStatus(cause).message}); restart the server to use it again`;
    this.lost ??= new StatusError("UNAVAILABLE", message);
    return this.lost;
  }

  private isDrained(): boolean {
    try {
      this.driver.cuStreamQuery(this.handle);
      return true;
    } catch (error) {
      if (error instanceof CudaError && error.status === constants.CUDA_ERROR_NOT_READY)
        return false;
      throw this.lose(error);
    }
  }
}
