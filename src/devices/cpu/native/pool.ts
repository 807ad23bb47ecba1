/** Binds `pool.c`, and gives runs their turns on its threads. */

import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import koffi, { type KoffiFunc, type LibraryHandle } from "koffi";
import { StatusError } from "../../../core/status.ts";
import type { DiskCache } from "../disk-cache.ts";
import { compilerError, type Toolchain } from "../toolchain.ts";

/** Each thread's private memory. No kernel may need more. */
export const scratchBytes = 4 << 20;

/** A `Run` of `pool.c`. */
export interface Run {
  readonly address: number;
  askToYield(asked: boolean): void;
}

interface Turn {
  readonly run: Run;
  readonly signal: AbortSignal;
  resolve(): void;
  reject(reason: unknown): void;
}

let started: Promise<NativePool> | undefined;

export class NativePool {
  /** Gives 0 when there is no room. */
  readonly allocate: (bytes: number) => number;
  readonly free: (address: number, bytes: number) => void;
  readonly runInline: (run: number) => void;
  private readonly runShared: KoffiFunc<(run: number) => number>;
  /** The first is running. */
  private readonly turns: Turn[] = [];

  private constructor(
    library: LibraryHandle,
    readonly threads: number,
  ) {
    this.allocate = library.func("uintptr_t pool_allocate(size_t)");
    this.free = library.func("void pool_free(uintptr_t, size_t)");
    this.runInline = library.func("void pool_run_inline(uintptr_t)");
    this.runShared = library.func("int pool_run(uintptr_t)");
    if (library.func("int pool_start(int, size_t)")(threads, scratchBytes) !== 0) {
      throw new StatusError(
        "RESOURCE_EXHAUSTED",
        `could not start ${threads} threads; lower --threads`,
      );
    }
  }

  /** A process has one pool, and the first call sizes it. This also proves that the compiler works. */
  static start(toolchain: Toolchain, disk: DiskCache, threads: number): Promise<NativePool> {
    started ??= loadLibrary(toolchain, disk).then((library) => new NativePool(library, threads));
    return started;
  }

  /** Runs off the event loop, in slices of about 10 ms while others wait. */
  run(run: Run, signal: AbortSignal): Promise<void> {
    const stop = () => run.askToYield(true);
    signal.addEventListener("abort", stop);
    return new Promise<void>((resolve, reject) => {
      if (this.turns.push({ run, signal, resolve, reject }) === 1) this.takeTurn();
      else this.turns[0].run.askToYield(true);
    }).finally(() => signal.removeEventListener("abort", stop));
  }

  private takeTurn(): void {
    const { turns } = this;
    while (turns[0]?.signal.aborted) turns[0].reject(turns.shift()?.signal.reason);
    const [turn] = turns;
    if (!turn) return;
    turn.run.askToYield(turns.length > 1);
    this.runShared.async(turn.run.address, (error, complete) => {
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
  const key = `pool-${createHash("sha256").update(toolchain.identity).update(source).digest("hex").slice(0, 32)}`;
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
