/**
 * The process in which NVRTC runs, for one job. It is slow and needs a deep stack, so it can use
 * neither the event loop nor koffi's threads.
 */

import { writeFileSync } from "node:fs";
import koffi from "koffi";
import { nvrtcBindings } from "./bindings.ts";
import { load, textOf, word } from "./library.ts";

export interface Job {
  readonly library: string | undefined;
  /** Absent if only the version is wanted. */
  readonly compile?: { source: string; options: readonly string[]; path: string };
}

export type Outcome = { readonly version: string } | { readonly error: string };

function work({ library, compile }: Job): string {
  koffi.config({ sync_stack_size: 16 << 20 });
  const nvrtc = load(nvrtcBindings, library);
  const [major, minor] = [new Int32Array(1), new Int32Array(1)];
  nvrtc.nvrtcVersion(major, minor);
  if (compile) {
    const { source, options, path } = compile;
    const program = word((out) =>
      nvrtc.nvrtcCreateProgram(out, source, "kernels.cu", 0, null, null),
    );
    const fetch = (what: "ProgramLog" | "CUBIN") => {
      const bytes = Buffer.alloc(Number(word((out) => nvrtc[`nvrtcGet${what}Size`](program, out))));
      nvrtc[`nvrtcGet${what}`](program, bytes);
      return bytes;
    };
    try {
      nvrtc.nvrtcCompileProgram(program, options.length, options);
      writeFileSync(path, fetch("CUBIN"));
    } catch (error) {
      throw new Error(`${(error as Error).message}: ${textOf(fetch("ProgramLog")).slice(0, 2000)}`);
    } finally {
      nvrtc.nvrtcDestroyProgram(BigUint64Array.of(program));
    }
  }
  return `${major}.${minor}`;
}

process.once("message", (job: Job) => {
  let outcome: Outcome;
  try {
    outcome = { version: work(job) };
  } catch (error) {
    outcome = { error: (error as Error).message };
  }
  process.send?.(outcome, () => process.disconnect());
});
