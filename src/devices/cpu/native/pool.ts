/** Binds `pool.c`, and gives runs their turns on its threads. */

import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { threadId } from "node:worker_threads";
import koffi, { type KoffiFunc, type LibraryHandle } from "koffi";
import { cores } from "../../../core/cores.ts";
import { whilePaused } from "../../../core/pause.ts";
import { StatusError } from "../../../core/status.ts";
import type { DiskCache } from "../../disk-cache.ts";
import { compilerError, type Toolchain } from "../toolchain.ts";

/** Each thread's private memory. No kernel may need more. */
export const scratchBytes = 4 << 20;

/** Less work than this is not worth waking a helper for. */
const aloneBelowNs = 200_000;

/**
 * A session that has the pool to itself leads runs shorter than a slice from the event loop, which
 * saves two thread wake-ups a step.
 */
const leadBelowNs = 10_000_000;

/** A `Run` of `pool.c`. */
export interface Run {
  readonly address: number;
  askToYield(asked: boolean): void;
  /** Whether the buffer at this address is one of those that it was given. */
  uses(address: number): boolean;
}

interface Turn {
  readonly run: Run;
  readonly signal: AbortSignal;
  resolve(): void;
  reject(reason: unknown): void;
}

const stops = ["abort", "pause"];

let started: Promise<NativePool> | undefined;

export class NativePool {
  /** Gives 0 when there is no room. */
  readonly allocate: (bytes: number) => number;
  readonly free: (address: number, bytes: number) => void;
  /** Gives whole pages back to the system, and keeps their addresses. */
  readonly discard: (address: number, bytes: number) => void;
  /** Gives back what `malloc` keeps of Node's freed buffers, such as the chunks of an upload. */
  readonly trimHeap: () => void;
  /** Each gives 0 if it succeeds. */
  readonly pageOut: (address: number, bytes: number, file: number, offset: number) => number;
  readonly pageIn: (address: number, bytes: number, keepsValues: number) => number;
  readonly pageBytes: number;
  /** Asks the system for AMX's registers, and gives 1 if it may use them. */
  readonly permitTiles: () => number;
  /** Set when built with AddressSanitizer: leaves only `bytes` of a block, from `offset`, usable. */
  readonly fence?: (block: number, size: number, offset: number, bytes: number) => void;
  private readonly runAlone: (run: number) => void;
  private readonly runShared: KoffiFunc<(run: number) => number>;
  /** The first is running. */
  private readonly turns: Turn[] = [];
  private readonly onIdle: (() => void)[] = [];
  private lastUser: AbortSignal | undefined;

  private constructor(
    library: LibraryHandle,
    readonly threads: number,
  ) {
    this.allocate = library.func("uintptr_t pool_allocate(size_t)");
    this.free = library.func("void pool_free(uintptr_t, size_t)");
    this.discard = library.func("void pool_discard(uintptr_t, size_t)");
    this.trimHeap = library.func("void pool_trim_heap(void)");
    this.pageOut = library.func("int pool_page_out(uintptr_t, size_t, int, int64_t)");
    this.pageIn = library.func("int pool_page_in(uintptr_t, size_t, int)");
    this.permitTiles = library.func("int pool_permit_tiles(void)");
    this.pageBytes = library.func("int pool_page_bytes(void)")();
    if (library.func("int pool_is_sanitized(void)")())
      this.fence = library.func("void pool_fence(uintptr_t, size_t, size_t, size_t)");
    this.runAlone = library.func("void pool_run_inline(uintptr_t)");
    this.runShared = library.func("int pool_run(uintptr_t)");
    if (library.func("int pool_start(int, size_t)")(threads, scratchBytes) !== 0) {
      throw new StatusError(
        "RESOURCE_EXHAUSTED",
        `could not start ${threads} threads; lower --threads`,
      );
    }
    const allow = library.func("void pool_allow(int)");
    cores.on("allowed", () => allow(this.allowed));
  }

  /** How many of its threads may work now. */
  get allowed(): number {
    return Math.min(this.threads, cores.allowed);
  }

  /** A JavaScript thread has one pool, and the first call sizes it. This also proves that the compiler works. */
  static start(toolchain: Toolchain, disk: DiskCache, threads: number): Promise<NativePool> {
    started ??= loadLibrary(toolchain, disk).then(
      (library) => new NativePool(library, threads),
      (error) => {
        started = undefined;
        throw error;
      },
    );
    return started;
  }

  /**
   * Gives a promise if the run goes off the event loop, where it takes slices of about 10 ms while
   * others wait. `user` tells sessions apart.
   */
  run(
    run: Run,
    nanoseconds: number,
    signal: AbortSignal,
    user = signal,
  ): Promise<void> | undefined {
    if (nanoseconds < aloneBelowNs) return void this.runAlone(run.address);
    const undisturbed = this.turns.length === 0 && this.lastUser === user;
    this.lastUser = user;
    if (undisturbed && nanoseconds / this.threads < leadBelowNs) {
      // The estimate may be far out, so it gets one slice.
      run.askToYield(true);
      cores.begin();
      const isComplete = this.runShared(run.address);
      cores.end();
      if (isComplete) return undefined;
    }
    const stop = () => run.askToYield(true);
    for (const event of stops) signal.addEventListener(event, stop);
    const ending = new Promise<void>((resolve, reject) =>
      this.join({ run, signal, resolve, reject }),
    );
    return ending.finally(() => {
      for (const event of stops) signal.removeEventListener(event, stop);
    });
  }

  /** Whether a kernel may be reading or writing the buffer at this moment. */
  isUsing(address: number): boolean {
    return this.turns[0]?.run.uses(address) ?? false;
  }

  whenIdle(): Promise<void> | undefined {
    return this.turns.length > 0 ? new Promise((resolve) => this.onIdle.push(resolve)) : undefined;
  }

  private join(turn: Turn): void {
    if (this.turns.push(turn) === 1) this.takeTurn();
    else this.turns[0].run.askToYield(true);
  }

  private takeTurn(): void {
    const { turns } = this;
    while (turns[0] && (turns[0].signal.aborted || whilePaused(turns[0].signal))) {
      const turn = turns.shift() as Turn;
      if (turn.signal.aborted) turn.reject(turn.signal.reason);
      else void whilePaused(turn.signal)?.then(() => this.join(turn));
    }
    const [turn] = turns;
    if (!turn) {
      for (const resolve of this.onIdle.splice(0)) resolve();
      return;
    }
    turn.run.askToYield(turns.length > 1);
    cores.begin();
    this.runShared.async(turn.run.address, (error, complete) => {
      cores.end();
      turns.shift();
      if (error) turn.reject(error);
      else if (complete) turn.resolve();
      else turns.push(turn);
      this.takeTurn();
    });
  }
}

async function loadLibrary(toolchain: Toolchain, disk: DiskCache): Promise<LibraryHandle> {
  const source = await readFile(new URL("pool.c", import.meta.url), "utf8");
  const hash = createHash("sha256").update(toolchain.identity).update(source).digest("hex");
  // A pool has one leader, and its state is in the library, so each worker thread loads its own.
  const key = `pool-${hash.slice(0, 32)}-${threadId}`;
  const load = (path: string): LibraryHandle => {
    try {
      return koffi.load(path);
    } catch (cause) {
      throw compilerError(toolchain.command, cause);
    }
  };
  const cached = disk.find(key);
  if (cached) return load(cached);
  return disk.store([key], (path) => toolchain.compile(source, path, ["-pthread"]), load);
}
