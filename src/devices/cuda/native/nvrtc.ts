/** Compiles CUDA C to a GPU's machine code, which any driver of NVRTC's major version or later loads. */

import { StatusError } from "../../../core/status.ts";
import { NvrtcPool } from "./nvrtc-pool.ts";

export interface Compiler {
  /** Differs whenever its output might. */
  readonly identity: string;
  compile(source: string, path: string): Promise<void>;
}

/** `capability` is as in `9.0`. */
export async function openNvrtc(capability: string, file: string): Promise<Compiler> {
  const pool = new NvrtcPool(file);
  const { major, minor, architectures } = await pool.run();
  const [name, architecture] = [`NVRTC ${major}.${minor}`, Number(capability.replace(".", ""))];
  if (!architectures.includes(architecture)) {
    const known = architectures.map((each) => (each / 10).toFixed(1)).join(", ");
    const age = architecture < architectures[0] ? "an older" : "a newer";
    throw new StatusError(
      "UNAVAILABLE",
      `${name} compiles for compute capabilities ${known}, and this GPU has ${capability}: it needs ${age} NVRTC`,
    );
  }
  const options = [
    `--gpu-architecture=sm_${architecture}`,
    // The maths functions count on each rounding, and ask for a fused multiply-add by name.
    "--fmad=false",
    "--disable-warnings",
    // From 12.9 on, NVRTC would start the driver to use its cache. We have our own.
    ...(major > 12 || minor >= 9 ? ["--no-cache"] : []),
  ];
  return {
    identity: `${name} ${options.join(" ")}`,
    compile: async (source, path) => void (await pool.run({ source, options, path })),
  };
}
