/** Turns kernel sources into code addresses: from memory, from disk, or by compiling. */

import { createHash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import koffi, { type LibraryHandle } from "koffi";
import type { Program } from "../../compiler/loop/ir.ts";
import { VectorC } from "../../compiler/render/vector-c.ts";
import { StatusError } from "../../core/status.ts";
import type { DiskCache } from "./disk-cache.ts";
import type { Toolchain } from "./toolchain.ts";

export interface KernelSource {
  /** Equal for equal programs, and much cheaper to make than one. */
  readonly key: string;
  build(): Program;
  /** Generic kernels that are likely to be needed next, and so are compiled in the same batch. */
  readonly family?: () => KernelSource[];
}

interface Missing {
  readonly key: string;
  readonly digest: string;
  readonly program: Program;
}

/** Libraries are never unloaded, and a process can hold only so many mappings. */
const mostFusedKernels = 8192;

/** Starting the compiler costs about as much as this many kernels. */
const leastKernelsPerCompile = 4;

const symbolOf = (digest: string): string => `kernel_${digest}`;

export class KernelLibrary {
  compiled = 0;
  private readonly addresses = new Map<string, bigint>();
  private readonly compiling = new Map<string, Promise<void>>();
  /** koffi unloads a library when its handle is collected. */
  private readonly libraries: LibraryHandle[] = [];
  /** Generic kernels have a queue of their own, since somebody is always waiting for them. */
  private readonly queues = { generic: Promise.resolve(), fused: Promise.resolve() };

  constructor(
    private readonly toolchain: Toolchain,
    private readonly disk: DiskCache,
    private readonly parallelism: number,
  ) {}

  addressOf({ key }: KernelSource): bigint {
    return this.addresses.get(key) as bigint;
  }

  /** Gives a promise only if something must be compiled. */
  require(
    sources: readonly KernelSource[],
    queue: "generic" | "fused",
  ): Promise<unknown> | undefined {
    const absent = sources.filter(({ key }) => !this.addresses.has(key));
    if (absent.length === 0) return undefined;
    if (queue === "fused" && this.addresses.size > mostFusedKernels) {
      throw new StatusError("RESOURCE_EXHAUSTED", `${mostFusedKernels} kernels are already loaded`);
    }
    const missing = new Map<string, Missing>();
    const seek = (source: KernelSource): boolean => this.seek(source, missing);
    const families = new Set(absent.filter((source) => !seek(source)).map(({ family }) => family));
    for (const family of families) family?.().forEach(seek);
    if (missing.size > 0) {
      const done = this.turnIn(queue).then(() => this.compileAll([...missing.values()]));
      this.queues[queue] = done
        .catch(() => {})
        .then(() => {
          for (const key of missing.keys()) this.compiling.delete(key);
        });
      for (const key of missing.keys()) this.compiling.set(key, done);
    }
    const awaited = absent.flatMap(({ key }) => this.compiling.get(key) ?? []);
    return awaited.length > 0 ? Promise.all(awaited) : undefined;
  }

  /** Fused kernels leave the cores to the generic ones that their graph is about to ask for. */
  private async turnIn(queue: "generic" | "fused"): Promise<void> {
    await this.queues[queue];
    if (queue === "generic") return;
    await setImmediate();
    await this.queues.generic;
  }

  /** Whether the kernel is loaded or on its way. If not, it joins `missing`. */
  private seek({ key, build }: KernelSource, missing: Map<string, Missing>): boolean {
    if (this.addresses.has(key) || this.compiling.has(key) || missing.has(key)) return true;
    const program = build();
    const text = new VectorC(this.toolchain.target).addKernel("kernel", program).text();
    const digest = createHash("sha256")
      .update(this.toolchain.identity)
      .update(text)
      .digest("hex")
      .slice(0, 32);
    const path = this.disk.find(digest);
    try {
      if (path) this.load(path, [{ key, digest, program }]);
    } catch {
      // Another server pruned the file just now, or it holds some other library.
    }
    if (!this.addresses.has(key)) missing.set(key, { key, digest, program });
    return this.addresses.has(key);
  }

  private async compileAll(kernels: readonly Missing[]): Promise<void> {
    const files = Math.min(this.parallelism, Math.ceil(kernels.length / leastKernelsPerCompile));
    const shares = Array.from({ length: files }, (_, file) =>
      kernels.filter((_, i) => i % files === file),
    );
    await Promise.all(shares.map((share) => this.compile(share)));
  }

  private async compile(kernels: readonly Missing[]): Promise<void> {
    const distinct = new Map(kernels.map(({ digest, program }) => [digest, program]));
    const file = new VectorC(this.toolchain.target);
    for (const [digest, program] of distinct) file.addKernel(symbolOf(digest), program);
    await this.disk.store(
      [...distinct.keys()],
      (path) => this.toolchain.compile(file.text(), path),
      (path) => this.load(path, kernels),
    );
    this.compiled += distinct.size;
  }

  private load(path: string, kernels: readonly Missing[]): void {
    const library = koffi.load(path);
    this.libraries.push(library);
    for (const { key, digest } of kernels) {
      this.addresses.set(key, koffi.address(library.symbol(symbolOf(digest))));
    }
  }
}
