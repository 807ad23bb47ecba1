/** The back ends beside the first CPU. None loads a library until it is asked to find devices. */

import { dirname } from "node:path";
import { type Backend, deviceName } from "./backend.ts";
import { CpuDevice } from "./cpu/device.ts";
import { type CudaOptions, cudaBackend } from "./cuda/device.ts";
import { webGpuBackend } from "./webgpu/device.ts";

export const deviceTypes = ["CPU", "CUDA", "WEBGPU"];

export interface BackendOptions extends CudaOptions {
  /** More than 1 lets a program for several devices be tried on any machine. */
  readonly cpuDevices?: number;
}

function furtherCpus(first: CpuDevice, count: number): Backend {
  const { description, toolchain, disk } = first;
  const offer = (index: number) => ({
    description: { ...description, name: deviceName("CPU", index) },
    open: () =>
      CpuDevice.open({
        index,
        toolchain,
        cacheDirectory: dirname(disk.directory),
        threads: Number(description.details.threads),
      }),
  });
  return {
    type: "CPU",
    find: async () => Array.from({ length: count - 1 }, (_, at) => offer(at + 1)),
  };
}

/** In the order in which `GPU:n` prefers them. */
export function backendsBeside(cpu: CpuDevice, options: BackendOptions = {}): Backend[] {
  return [furtherCpus(cpu, options.cpuDevices ?? 1), cudaBackend(cpu.disk, options), webGpuBackend];
}
