/** The CPU: generated C on a resident thread pool. */

import { availableParallelism } from "node:os";
import { LRUCache } from "lru-cache";
import { isUpdate } from "../../compiler/commit.ts";
import { readKernel } from "../../compiler/kernel-text.ts";
import { alignment } from "../../compiler/memory.ts";
import type { Plan } from "../../compiler/plan.ts";
import { VectorC } from "../../compiler/render/vector-c.ts";
import { summarize } from "../../compiler/summary.ts";
import { TimeSlice } from "../../core/time-slice.ts";
import { deviceName } from "../backend.ts";
import type { Device, DeviceBuffer, DeviceDescription, Executable } from "../device.ts";
import { DiskCache, defaultCacheDirectory } from "../disk-cache.ts";
import { Allocator, addressOf, CpuBuffer } from "./allocator.ts";
import { CpuExecutable } from "./executable.ts";
import { KernelLibrary } from "./kernel-library.ts";
import type { Step } from "./kernels/step.ts";
import { stepsOf } from "./kernels/steps.ts";
import { NativePool } from "./native/pool.ts";
import { KernelSteps, writeStepTable } from "./step-table.ts";
import { Toolchain } from "./toolchain.ts";

export interface CpuOptions {
  /** The `n` of `CPU:n`. */
  readonly index?: number;
  readonly threads?: number;
  readonly cacheDirectory?: string;
  readonly toolchain?: Toolchain;
}

/** By a kernel's text. When a size changes, most kernels stay as they were. */
const stepCache = () =>
  new LRUCache<string, KernelSteps>({
    maxSize: 4 << 20,
    sizeCalculation: (_, text) => text.length,
  });

export class CpuDevice implements Device {
  readonly description: DeviceDescription;
  readonly commits = true;
  private readonly allocator: Allocator;
  private readonly library: KernelLibrary;
  private readonly genericSteps = stepCache();
  private readonly fusedSteps = stepCache();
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
    this.description = {
      name: deviceName("CPU", index),
      type: "CPU",
      details: {
        compiler: `${toolchain.command} ${toolchain.version}`,
        instructions: toolchain.target.instructions,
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

  bound(limit: number): () => void {
    return this.allocator.bound(limit);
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
    const loading = this.executableOf(plan, onCompile);
    if (!plan.fused) this.library.giveWayTo(loading);
    return loading;
  }

  private async executableOf(plan: Plan, onCompile?: () => void): Promise<Executable> {
    const timeSlice = new TimeSlice();
    const kernels = await timeSlice.finish(this.stepsOfAll(plan));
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
    const table = await timeSlice.finish(writeStepTable(plan, kernels, codeOf));
    return new CpuExecutable(plan, kernels, table, this.pool);
  }

  source(plan: Plan): string {
    const file = new VectorC(this.toolchain.target);
    const written = new Set<string>();
    for (const text of plan.kernels) {
      const { name, ops } = summarize(readKernel(text));
      for (const { source } of this.stepsOf(text, plan.fused).steps) {
        if (written.has(source.key)) continue;
        written.add(source.key);
        file.addKernel(`kernel_${written.size}`, source.build(), `${name}: ${ops.join(" ")}`);
      }
    }
    return file.text();
  }

  private *stepsOfAll({ kernels, fused }: Plan): Generator<void, KernelSteps[]> {
    const all: KernelSteps[] = [];
    for (const text of kernels) if (all.push(this.stepsOf(text, fused)) % 16 === 0) yield;
    return all;
  }

  private stepsOf(text: string, fused: boolean): KernelSteps {
    const cache = fused ? this.fusedSteps : this.genericSteps;
    const known = cache.get(text);
    if (known) return known;
    const kernel = readKernel(text);
    const settings = { target: this.toolchain.target, threads: this.pool.threads, generic: !fused };
    const made = new KernelSteps(stepsOf(kernel, settings), isUpdate(kernel));
    cache.set(text, made);
    return made;
  }
}
