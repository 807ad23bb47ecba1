/** Compiles CUDA C to a GPU's machine code, which any driver for CUDA 12 or later can load. */

import { fork } from "node:child_process";
import { extname } from "node:path";
import { StatusError } from "../../../core/status.ts";
import type { Job, Outcome } from "./nvrtc-process.ts";

export interface Compiler {
  /** Differs whenever its output might. */
  readonly identity: string;
  compile(source: string, path: string): Promise<void>;
}

const script = new URL(`nvrtc-process${extname(import.meta.url)}`, import.meta.url);

/** Gives NVRTC's version. */
function inProcess(job: Job): Promise<string> {
  return new Promise((resolve, reject) => {
    const fail = (message: string) => reject(new StatusError("INTERNAL", message));
    fork(script, { stdio: ["ignore", "ignore", "inherit", "ipc"] })
      .once("message", (got: Outcome) => ("error" in got ? fail(got.error) : resolve(got.version)))
      .on("error", reject)
      .once("close", (code, signal) => fail(`NVRTC ended with ${signal ?? code}`))
      .send(job);
  });
}

/** `capability` is as in `9.0`. */
export async function openNvrtc(capability: string, library?: string): Promise<Compiler> {
  const options = [
    `--gpu-architecture=sm_${capability.replace(".", "")}`,
    // The maths functions count on each rounding, and ask for a fused multiply-add by name.
    "--fmad=false",
    "--disable-warnings",
  ];
  return {
    identity: `NVRTC ${await inProcess({ library })} ${options.join(" ")}`,
    compile: async (source, path) =>
      void (await inProcess({ library, compile: { source, options, path } })),
  };
}
