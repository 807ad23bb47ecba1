/** Finds the C compiler, asks it what this CPU can do, and compiles with it. */

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Instructions } from "../../compiler/render/intrinsics.ts";
import type { VectorTarget } from "../../compiler/render/vector-c.ts";
import { StatusError } from "../../core/status.ts";

export interface CpuTarget extends VectorTarget {
  readonly vectorRegisters: number;
}

// Node unloads libraries as it exits, which would crash a thread that is still running in one.
const libraryFlags = ["-O2", "-shared", "-fPIC", "-pipe", "-w", "-Wl,-z,nodelete"];

const kernelFlags = [
  // Fusion must never change a bit, so the compiler may not fuse a multiply and an add by itself.
  "-ffp-contract=off",
  // Integer overflow wraps.
  "-fwrapv",
  // Buffers are read as vectors and as elements.
  "-fno-strict-aliasing",
  // With these two, a loop of sqrt over lanes becomes one instruction.
  "-fno-math-errno",
  "-ftree-vectorize",
];

interface Profile {
  /** Macros that the compiler defines when the CPU has the instructions. */
  readonly macros: readonly string[];
  readonly flags: readonly string[];
  readonly target: Omit<CpuTarget, "instructions">;
}

/** Best first. */
const profiles: Record<Instructions, Profile> = {
  avx512: {
    macros: ["__AVX512F__", "__AVX512VL__", "__AVX512DQ__", "__AVX512BW__"],
    flags: ["-march=x86-64-v4", "-mprefer-vector-width=512"],
    target: { vectorBytes: 64, vectorRegisters: 32 },
  },
  avx2: {
    macros: ["__AVX2__", "__FMA__", "__BMI2__"],
    flags: ["-march=x86-64-v3"],
    target: { vectorBytes: 32, vectorRegisters: 16 },
  },
  portable: { macros: [], flags: [], target: { vectorBytes: 16, vectorRegisters: 16 } },
};

export const instructionSets = Object.keys(profiles) as Instructions[];

async function runCompiler(
  command: string,
  args: readonly string[],
  input: string,
): Promise<string> {
  const running = promisify(execFile)(command, args, { maxBuffer: 16 << 20 });
  // A compiler that fails early closes its input; its exit status tells the real cause.
  running.child.stdin?.on("error", () => {}).end(input);
  return (await running).stdout;
}

export function compilerError(command: string, cause: unknown): StatusError {
  const { code, stderr, message } = cause as { code?: string; stderr?: string; message: string };
  const problem =
    code === "ENOENT" ? "was not found" : `failed: ${(stderr || message).trim().slice(0, 500)}`;
  return new StatusError(
    "FAILED_PRECONDITION",
    `tensorwire compiles its kernels with a C compiler, and "${command}" ${problem}\n` +
      "Install gcc or clang (Debian and Ubuntu: apt install gcc libc6-dev; macOS: xcode-select --install), or name one in CC.",
  );
}

export class Toolchain {
  private constructor(
    readonly command: string,
    readonly version: string,
    /** The instruction sets that this CPU runs. */
    readonly supported: readonly Instructions[],
    readonly target: CpuTarget,
    readonly kernelFlags: readonly string[],
  ) {}

  static async detect(command = process.env.CC || "cc"): Promise<Toolchain> {
    const native = process.arch === "x64" ? ["-march=native"] : [];
    const macros = await runCompiler(command, [...native, "-dM", "-E", "-x", "c", "-"], "").catch(
      (cause) => {
        throw compilerError(command, cause);
      },
    );
    const supported = instructionSets.filter((name) =>
      profiles[name].macros.every((macro) => macros.includes(`#define ${macro} `)),
    );
    const version = /#define __VERSION__ "(.*)"/.exec(macros)?.[1] ?? "unknown";
    const base = new Toolchain(
      command,
      version,
      supported,
      { ...profiles.portable.target, instructions: "portable" },
      [],
    );
    return base.retarget(supported[0]);
  }

  /** Narrower instructions, or portable code at another width, run anywhere that wider ones do. */
  retarget(instructions: Instructions, layout: Partial<CpuTarget> = {}): Toolchain {
    const { flags, target } = profiles[instructions];
    const { command, version, supported } = this;
    return new Toolchain(command, version, supported, { ...target, ...layout, instructions }, [
      ...kernelFlags,
      ...flags,
    ]);
  }

  /** All that decides the code that a source compiles to. */
  get identity(): string {
    return JSON.stringify([
      this.command,
      this.version,
      process.platform,
      process.arch,
      libraryFlags,
      this.kernelFlags,
    ]);
  }

  async compile(source: string, output: string, flags = this.kernelFlags): Promise<void> {
    const args = [...libraryFlags, ...flags, "-x", "c", "-", "-o", output, "-lm"];
    await runCompiler(this.command, args, source).catch((cause) => {
      throw compilerError(this.command, cause);
    });
  }
}
