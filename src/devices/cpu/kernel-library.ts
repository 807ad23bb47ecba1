/**
 * Turns kernel sources into code addresses: from memory, from disk, or by compiling. Somebody waits
 * for a generic plan, so its kernels are compiled with little effort unless they have much to do.
 */

import { createHash } from "node:crypto";
import { setImmediate, setTimeout } from "node:timers/promises";
import koffi, { type LibraryHandle } from "koffi";
import type { Program } from "../../compiler/loop/ir.ts";
import { VectorC } from "../../compiler/render/vector-c.ts";
import { cores } from "../../core/cores.ts";
import { StatusError } from "../../core/status.ts";
import type { DiskCache } from "../disk-cache.ts";
import type { NativePool } from "./native/pool.ts";
import { type Effort, efforts, type Toolchain } from "./toolchain.ts";

export interface KernelSource {
  /** Equal for equal programs, and much cheaper to make than one. */
  readonly key: string;
  build(): Program;
}

interface Use {
  readonly source: KernelSource;
  readonly nanoseconds: number;
}

interface Need {
  readonly source: KernelSource;
  readonly effort: Effort;
}

interface Missing extends Need {
  readonly digest: string;
  readonly program: Program;
  /** Of its text, which is a fair measure of the time to compile it. */
  readonly length: number;
}

/** Libraries are never unloaded, and a process can hold only so many mappings. */
const mostFusedKernels = 8192;

/** Starting the compiler costs about as much as this much text. */
const leastLengthPerCompile = 12_000;

/** Full effort takes about this much longer to compile, so it does not pay on less work. */
const worthFullEffortNs = 200e6;

/** How long fused kernels leave the cores to a run that is under way. */
const longestCourtesyMs = 500;

const symbolOf = (digest: string): string => `kernel_${digest}`;

/** At most `most` shares of about equal length. */
function sharesOf(kernels: readonly Missing[], most: number): Missing[][] {
  const total = kernels.reduce((sum, { length }) => sum + length, 0);
  const count = Math.min(most, kernels.length, Math.ceil(total / leastLengthPerCompile));
  const shares = Array.from({ length: count }, () => ({ length: 0, kernels: [] as Missing[] }));
  for (const kernel of kernels.toSorted((a, b) => b.length - a.length)) {
    const least = shares.reduce((a, b) => (b.length < a.length ? b : a));
    least.length += kernel.length;
    least.kernels.push(kernel);
  }
  return shares.map((share) => share.kernels);
}

export class KernelLibrary {
  compiled = 0;
  private readonly addresses = {
    quick: new Map<string, bigint>(),
    full: new Map<string, bigint>(),
  };
  /** koffi unloads a library when its handle is collected. */
  private readonly libraries: LibraryHandle[] = [];
  /** Generic kernels have a queue of their own, since somebody is always waiting for them. */
  private readonly queues = { generic: Promise.resolve(), fused: Promise.resolve() };
  private awaited = Promise.resolve();

  constructor(
    private readonly toolchain: Toolchain,
    private readonly disk: DiskCache,
    private readonly pool: NativePool,
  ) {}

  /** The best code that is loaded. */
  addressOf({ key }: KernelSource): bigint {
    return (this.addresses.full.get(key) ?? this.addresses.quick.get(key)) as bigint;
  }

  /** Gives a promise only if something must be compiled. */
  require(uses: readonly Use[], queue: "generic" | "fused"): Promise<void> | undefined {
    const needs = this.needsOf(uses, queue);
    if (needs.length > 0 && queue === "fused" && this.addresses.full.size > mostFusedKernels) {
      throw new StatusError("RESOURCE_EXHAUSTED", `${mostFusedKernels} kernels are already loaded`);
    }
    if (!needs.some((need) => this.seek(need))) return undefined;
    const done = this.turnIn(queue).then(() => cores.during(this.supply(needs)));
    this.queues[queue] = done.catch(() => {});
    return done;
  }

  /** Holds fused kernels back while a plan that somebody waits for is loaded. */
  giveWayTo(loading: Promise<unknown>): void {
    this.awaited = Promise.allSettled([this.awaited, loading]).then(() => {});
  }

  private needsOf(uses: readonly Use[], queue: "generic" | "fused"): Need[] {
    const totals = new Map<string, Use>();
    for (const { source, nanoseconds } of uses) {
      if (this.addresses.full.has(source.key)) continue;
      const earlier = totals.get(source.key)?.nanoseconds ?? 0;
      totals.set(source.key, { source, nanoseconds: earlier + nanoseconds });
    }
    return [...totals.values()].map(({ source, nanoseconds }) => ({
      source,
      effort: queue === "generic" && nanoseconds < worthFullEffortNs ? "quick" : "full",
    }));
  }

  /** Fused kernels leave the cores to the generic ones that their graph asks for, and to their run. */
  private async turnIn(queue: "generic" | "fused"): Promise<void> {
    await this.queues[queue];
    if (queue === "generic") return;
    await setImmediate();
    await this.awaited;
    await setImmediate();
    await Promise.race([this.pool.whenIdle(), setTimeout(longestCourtesyMs, null, { ref: false })]);
  }

  /** Loads the kernel if the disk has it, or else says what to compile. */
  private seek({ source, effort }: Need): Missing | undefined {
    const { key } = source;
    if (this.addresses.full.has(key) || this.addresses[effort].has(key)) return undefined;
    const program = source.build();
    const text = new VectorC(this.toolchain.target).addKernel("kernel", program).text();
    const hash = createHash("sha256").update(this.toolchain.identity).update(text).digest("hex");
    const at = (effort: Effort): Missing => {
      const digest = `${hash.slice(0, 32)}_${effort}`;
      return { source, effort, digest, program, length: text.length };
    };
    const isFound =
      this.loadStored(at("full")) || (effort !== "full" && this.loadStored(at(effort)));
    return isFound ? undefined : at(effort);
  }

  private loadStored(kernel: Missing): boolean {
    const path = this.disk.find(kernel.digest);
    try {
      if (path) this.load(path, [kernel]);
      return path !== undefined;
    } catch {
      // Another server pruned the file just now, or it holds some other library.
      return false;
    }
  }

  private async supply(needs: readonly Need[]): Promise<void> {
    const missing: Missing[] = [];
    for (const need of needs) {
      // Writing a kernel takes milliseconds, and a plan may need hundreds.
      await setImmediate();
      const kernel = this.seek(need);
      if (kernel) missing.push(kernel);
    }
    const compiles = efforts.flatMap((effort) => {
      const alike = missing.filter((kernel) => kernel.effort === effort);
      return sharesOf(alike, this.pool.allowed).map((share) => this.compile(share, effort));
    });
    await Promise.all(compiles);
  }

  private async compile(kernels: readonly Missing[], effort: Effort): Promise<void> {
    const distinct = new Map(kernels.map(({ digest, program }) => [digest, program]));
    const file = new VectorC(this.toolchain.target);
    for (const [digest, program] of distinct) file.addKernel(symbolOf(digest), program);
    await this.disk.store(
      [...distinct.keys()],
      (path) => this.toolchain.compileKernels(file.text(), path, effort),
      (path) => this.load(path, kernels),
    );
    this.compiled += distinct.size;
  }

  private load(path: string, kernels: readonly Missing[]): void {
    const library = koffi.load(path);
    this.libraries.push(library);
    for (const { source, effort, digest } of kernels) {
      this.addresses[effort].set(source.key, koffi.address(library.symbol(symbolOf(digest))));
    }
  }
}
