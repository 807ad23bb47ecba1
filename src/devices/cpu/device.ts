/** The CPU: generated C on a resident thread pool. */

import { availableParallelism } from "node:os";
import { readKernel } from "../../compiler/kernel-text.ts";
import { alignment } from "../../compiler/memory.ts";
import type { Plan } from "../../compiler/plan.ts";
import { VectorC } from "../../compiler/render/vector-c.ts";
import { summarize } from "../../compiler/summary.ts";
import { finishAtOnce, TimeSlice } from "../../core/time-slice.ts";
import { deviceName } from "../backend.ts";
import type { Device, DeviceBuffer, DeviceDescription, Executable } from "../device.ts";
import { DiskCache, defaultCacheDirectory } from "../disk-cache.ts";
import { Allocator, addressOf, CpuBuffer } from "./allocator.ts";
import { CpuExecutable } from "./executable.ts";
import { KernelLibrary } from "./kernel-library.ts";
import type { Step } from "./kernels/step.ts";
import { NativePool } from "./native/pool.ts";
import { probePlan, resultsOf } from "./self-check.ts";
import { StepCache } from "./step-cache.ts";
import { type Bases, type KernelSteps, writeStepTable } from "./step-table.ts";
import { type Extension, Toolchain } from "./toolchain.ts";

export interface CpuOptions {
  /** The `n` of `CPU:n`. */
  readonly index?: number;
  readonly threads?: number;
  readonly cacheDirectory?: string;
  readonly toolchain?: Toolchain;
}

export class CpuDevice implements Device {
  readonly description: DeviceDescription;
  readonly commits = true;
  private readonly allocator: Allocator;
  private readonly library: KernelLibrary;
  private readonly bases: Bases = new WeakMap();
  private steps: StepCache;
  private selfCheck: Promise<void> | undefined;
  /** Keeps adopted memory from being collected while kernels may read it. */
  private readonly adopted = new Map<DeviceBuffer, Uint8Array>();

  private constructor(
    readonly toolchain: Toolchain,
    readonly disk: DiskCache,
    private readonly pool: NativePool,
    index: number,
  ) {
    this.allocator = Allocator.of(pool);
    this.library = new KernelLibrary(toolchain, disk, pool);
    this.steps = new StepCache(toolchain.target, pool.threads);
    this.description = {
      name: deviceName("CPU", index),
      type: "CPU",
      details: {
        compiler: `${toolchain.command} ${toolchain.version}`,
        instructions: toolchain.target.instructions,
        dot_products: toolchain.target.extensions.join(" ") || "none",
        vector_bits: toolchain.target.vectorBytes * 8,
        threads: pool.threads,
      },
    };
  }

  static async open(options: CpuOptions = {}): Promise<CpuDevice> {
    const toolchain = options.toolchain ?? (await Toolchain.detect());
    const disk = new DiskCache(options.cacheDirectory ?? defaultCacheDirectory());
    const pool = await NativePool.start(toolchain, disk, options.threads ?? availableParallelism());
    return new CpuDevice(toolchain, disk, pool, options.index ?? 0);
  }

  get kernelsCompiled(): number {
    return this.library.compiled;
  }

  allocate(bytes: number): DeviceBuffer {
    return this.allocator.allocate(bytes);
  }

  bound(limit: () => number): () => void {
    return this.allocator.bound(limit);
  }

  get heldBytes(): number {
    return this.allocator.heldBytes;
  }

  pageOut(buffer: DeviceBuffer): number {
    // A temporary folder may be memory itself.
    const { problem, directory } = this.disk;
    return problem ? 0 : this.allocator.swap.pageOut(buffer as CpuBuffer, directory);
  }

  pageIn(buffer: DeviceBuffer): boolean {
    return this.allocator.swap.pageIn(buffer as CpuBuffer);
  }

  trim(): void {
    this.allocator.trim();
  }

  adopt(bytes: Uint8Array): DeviceBuffer | null {
    if (bytes.length === 0 || addressOf(bytes) % alignment !== 0) return null;
    const buffer: DeviceBuffer = new CpuBuffer(addressOf(bytes), bytes.length, () =>
      this.adopted.delete(buffer),
    );
    this.adopted.set(buffer, bytes);
    return buffer;
  }

  load(plan: Plan, onCompile?: () => void): Promise<Executable> {
    const loading = this.provenSteps(plan).then((steps) =>
      this.executableOf(plan, steps, onCompile),
    );
    if (!plan.fused) this.library.giveWayTo(loading);
    return loading;
  }

  private async provenSteps(plan: Plan): Promise<KernelSteps[]> {
    const cache = this.steps;
    const kernels = await new TimeSlice().finish(cache.ofPlan(plan));
    if (!kernels.some(({ steps }) => steps.some((step) => step.isUnproven))) return kernels;
    this.selfCheck ??= this.standDownIfWrong();
    await this.selfCheck;
    return cache === this.steps ? kernels : this.provenSteps(plan);
  }

  private async standDownIfWrong(): Promise<void> {
    const [plan, { target }] = [probePlan(), this.steps];
    const keeping = (extensions: readonly Extension[]) =>
      new StepCache({ ...target, extensions }, this.pool.threads);
    const run = async (cache: StepCache) =>
      resultsOf(await this.executableOf(plan, finishAtOnce(cache.ofPlan(plan))), this);
    const proven = keeping(
      target.extensions.filter((name) => name !== "amx" && name !== "dotprod"),
    );
    const isAllowed = !target.extensions.includes("amx") || this.pool.permitTiles();
    // An assembler that is older than its compiler may not know the instructions.
    const got = isAllowed ? await run(this.steps).catch(() => null) : null;
    if (!got?.equals(await run(keeping([])).catch(() => Buffer.of()))) this.steps = proven;
  }

  private async executableOf(
    plan: Plan,
    kernels: KernelSteps[],
    onCompile?: () => void,
  ): Promise<Executable> {
    const launchCounts = new Int32Array(kernels.length);
    for (const kernel of plan.launches.kernels) launchCounts[kernel]++;
    const uses = kernels.flatMap(({ steps }, at) =>
      steps.map(({ source, nanoseconds }) => ({
        source,
        nanoseconds: nanoseconds * launchCounts[at],
      })),
    );
    const compiling = this.library.require(uses, plan.fused ? "fused" : "generic");
    if (compiling) onCompile?.();
    await compiling;
    const codeOf = ({ source }: Step) => Number(this.library.addressOf(source));
    const table = await new TimeSlice().finish(writeStepTable(plan, kernels, codeOf, this.bases));
    return new CpuExecutable(table, this.pool);
  }

  source(plan: Plan): string {
    const file = new VectorC(this.toolchain.target);
    const written = new Set<string>();
    for (const text of plan.kernels) {
      const { name, ops } = summarize(readKernel(text));
      for (const { source } of this.steps.of(text, plan.fused).steps) {
        if (written.has(source.key)) continue;
        written.add(source.key);
        file.addKernel(`kernel_${written.size}`, source.build(), `${name}: ${ops.join(" ")}`);
      }
    }
    return file.text();
  }
}
