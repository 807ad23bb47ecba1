/**
 * A process in which NVRTC runs, one job at a time. It is slow and needs a deep stack, so it can use
 * neither the server's event loop nor koffi's threads.
 */

import { writeFileSync } from "node:fs";
import koffi from "koffi";
import { nvrtcBindings } from "./bindings.ts";
import { int, load, textOf, word } from "./library.ts";

export interface Job {
  readonly source: string;
  readonly options: readonly string[];
  readonly path: string;
}

export interface Facts {
  readonly major: number;
  readonly minor: number;
  /** As in 90, ascending. */
  readonly architectures: readonly number[];
}

/** The answer to each message, with a job or without. */
export type Outcome = Facts | { readonly error: string };

koffi.config({ sync_stack_size: 16 << 20 });

function open(file: string) {
  const nvrtc = load(nvrtcBindings, file);
  const [major, minor] = [new Int32Array(1), new Int32Array(1)];
  nvrtc.nvrtcVersion(major, minor);
  const architectures = new Int32Array(int((out) => nvrtc.nvrtcGetNumSupportedArchs(out)));
  nvrtc.nvrtcGetSupportedArchs(architectures);
  return { nvrtc, facts: { major: major[0], minor: minor[0], architectures: [...architectures] } };
}

function compile({ nvrtc }: ReturnType<typeof open>, { source, options, path }: Job): void {
  const program = word((out) => nvrtc.nvrtcCreateProgram(out, source, "kernels.cu", 0, null, null));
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

// NVRTC puts a signal's handler back without its flags, after which Node's own would spin for ever.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

let opened: ReturnType<typeof open> | undefined;

process.on("message", ({ job }: { job?: Job }) => {
  let outcome: Outcome;
  try {
    opened ??= open(process.argv[2]);
    if (job) compile(opened, job);
    outcome = opened.facts;
  } catch (error) {
    outcome = { error: (error as Error).message };
  }
  // If the server has gone meanwhile, the closed channel ends this process.
  process.send?.(outcome, () => {});
});
