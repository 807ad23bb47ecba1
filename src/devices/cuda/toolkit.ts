/** Finds the NVRTC and the cuBLAS that suit a GPU and its driver. */

import { StatusError } from "../../core/status.ts";
import type { Adapter } from "./adapter.ts";
import { cublasBindings, majorVersions, nvrtcBindings } from "./native/bindings.ts";
import { type Library, load } from "./native/library.ts";
import { type Compiler, openNvrtc } from "./native/nvrtc.ts";

export interface Toolkit {
  readonly compiler: Compiler;
  readonly cublas: Library<typeof cublasBindings>;
}

/** Both come from one major version: a cuBLAS drops old GPUs when its NVRTC does. */
export async function openToolkit(
  { capability, driverMajor }: Pick<Adapter, "capability" | "driverMajor">,
  locate = (file: string) => file,
): Promise<Toolkit> {
  const reasons: string[] = [];
  for (const major of majorVersions) {
    try {
      if (major > driverMajor) throw new Error(`the driver is for CUDA ${driverMajor}`);
      const compiler = await openNvrtc(capability, locate(`${nvrtcBindings.file}.${major}`));
      return { compiler, cublas: load(cublasBindings, locate(`${cublasBindings.file}.${major}`)) };
    } catch (error) {
      reasons.push(`CUDA ${major}: ${(error as Error).message}`);
    }
  }
  throw new StatusError(
    "UNAVAILABLE",
    `found no NVRTC and cuBLAS for this GPU; add their folder to LD_LIBRARY_PATH. ${reasons.join(". ")}`,
  );
}
