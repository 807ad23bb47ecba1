/** The CPU: generated C on a resident thread pool. */

import { availableParallelism } from "node:os";
import type { Kernel } from "../../compiler/kernel.ts";
import { alignment } from "../../compiler/memory.ts";
import type { Plan } from "../../compiler/plan.ts";
import { VectorC } from "../../compiler/render/vector-c.ts";
import { summarize } from "../../compiler/summary.ts";
import { deviceName } from "../backend.ts";
import type { Device, DeviceBuffer, DeviceDescription, Executable } from "../device.ts";
import { Allocator, addressOf, CpuBuffer } from "./allocator.ts";
import { DiskCache, defaultCacheDirectory } from "./disk-cache.ts";
import { CpuExecutable, joined } from "./executable.ts";
import { KernelLibrary } from "./kernel-library.ts";
import type { Step } from "./kernels/step.ts";
import { stepsOf } from "./kernels/steps.ts";
import { NativePool } from "./native/pool.ts";
import { Toolchain } from "./toolchain.ts";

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
  private readonly steps = new WeakMap<Kernel, Step[]>();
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

  load(plan: Plan): Executable | Promise<Executable> {
    const steps = stepsOf(plan, this.toolchain.target, this.pool.threads, this.steps);
    const link = () => new CpuExecutable(plan, steps, this.library, this.pool);
    return (
      this.library.require(joined(steps), plan.fused ? "fused" : "generic")?.then(link) ?? link()
    );
  }

  source(plan: Plan): string {
    const { target } = this.toolchain;
    const file = new VectorC(target);
    const written = new Set<string>();
    for (const [at, steps] of stepsOf(plan, target, this.pool.threads).entries()) {
      const { name, ops } = summarize(plan.kernels[at]);
      for (const { source } of steps) {
        if (written.has(source.key)) continue;
        written.add(source.key);
        file.addKernel(`kernel_${written.size}`, source.build(), `${name}: ${ops.join(" ")}`);
      }
    }
    return file.text();
  }
}
