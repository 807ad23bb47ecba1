/** An NVIDIA GPU: generated CUDA C and cuBLAS, on one stream. It has not yet run on real hardware. */

import type { Plan } from "../../compiler/plan.ts";
import { StatusError } from "../../core/status.ts";
import type { Backend } from "../backend.ts";
import type { Device, DeviceBuffer, DeviceDescription, Executable } from "../device.ts";
import type { DiskCache } from "../disk-cache.ts";
import { type Adapter, findAdapters } from "./adapter.ts";
import { Blas } from "./blas.ts";
import { CudaExecutable, type Gpu } from "./executable.ts";
import { cudaGaps } from "./gaps.ts";
import { Memory } from "./memory.ts";
import { Modules } from "./modules.ts";
import { driverBindings } from "./native/bindings.ts";
import { loadDriver } from "./native/library.ts";
import { isLaunch, sourceOf, stepsOf } from "./steps.ts";
import { Stream } from "./stream.ts";
import { openToolkit } from "./toolkit.ts";

export const cudaPrecisions = ["float32", "tf32"] as const;

export interface CudaOptions {
  /** For float32 products by cuBLAS. TF32 rounds their operands to 10 bits of fraction. */
  readonly cudaPrecision?: (typeof cudaPrecisions)[number];
  /** Gives the path of a library, in place of the one that the system's loader finds. */
  readonly locateCuda?: (file: string) => string;
}

class CudaDevice implements Device {
  readonly gaps = cudaGaps;

  constructor(
    readonly description: DeviceDescription,
    private readonly gpu: Gpu,
  ) {}

  get kernelsCompiled(): number {
    return this.gpu.modules.compiled;
  }

  allocate(bytes: number): DeviceBuffer {
    return this.gpu.memory.allocate(bytes);
  }

  adopt(): null {
    return null;
  }

  load(plan: Plan, onCompile?: () => void): Executable | Promise<Executable> {
    this.gpu.stream.enter();
    const steps = stepsOf(plan, this.gpu.stream.adapter.capability);
    const link = () => new CudaExecutable(plan, steps, this.gpu);
    const compiling = this.gpu.modules.require(steps.byKernel.flat().filter(isLaunch));
    if (compiling) onCompile?.();
    return compiling?.then(link) ?? link();
  }

  source(plan: Plan): string {
    return sourceOf(plan, this.gpu.stream.adapter.capability);
  }
}

async function open(
  adapter: Adapter,
  disk: DiskCache,
  { cudaPrecision, locateCuda }: CudaOptions,
): Promise<Device> {
  if (adapter.problem) throw new StatusError("UNAVAILABLE", adapter.problem);
  const { compiler, cublas } = await openToolkit(adapter, locateCuda);
  const stream = new Stream(adapter);
  const memory = new Memory(stream);
  const blas = new Blas(cublas, stream, memory, cudaPrecision === "tf32");
  const modules = new Modules(stream, compiler, disk);
  return new CudaDevice(adapter.description, { stream, memory, modules, blas });
}

export function cudaBackend(disk: DiskCache, options: CudaOptions = {}): Backend {
  const driverFile = options.locateCuda?.(driverBindings.file) ?? driverBindings.file;
  return {
    type: "CUDA",
    find: async () =>
      findAdapters(loadDriver(driverFile)).map((adapter) => ({
        description: adapter.description,
        open: () => open(adapter, disk, options),
      })),
  };
}
