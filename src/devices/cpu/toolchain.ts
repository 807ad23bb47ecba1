/** Finds the C compiler, asks it what this CPU can do, and compiles with it. */

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { promisify } from "node:util";
import type { Instructions } from "../../compiler/render/intrinsics.ts";
import type { VectorTarget } from "../../compiler/render/vector-c.ts";
import { StatusError } from "../../core/status.ts";

/** Dot products of narrow numbers, with the instruction set that each adds to and the macros that show it. */
const dotExtensions = {
  avx512vnni: ["avx512", "__AVX512VNNI__"],
  avx512bf16: ["avx512", "__AVX512BF16__"],
  amx: ["avx512", "__AMX_BF16__", "__AMX_INT8__", "__AVX512BF16__", "__AVX512VNNI__"],
  avxvnni: ["avx2", "__AVXVNNI__"],
  dotprod: ["neon", "__ARM_FEATURE_DOTPROD"],
} as const;

export type Extension = keyof typeof dotExtensions;

export interface CpuTarget extends VectorTarget {
  readonly vectorRegisters: number;
  readonly extensions: readonly Extension[];
}

/** Both give the same bits. With gcc, "quick" compiles in a third of the time. */
const optimization = { quick: "-Og", full: "-O2" };

/** gcc then gives out registers for a whole kernel at once, which saves a fifth of a quick compile. */
const oneRegion = "-fira-region=one";

export type Effort = keyof typeof optimization;

export const efforts = Object.keys(optimization) as Effort[];

const libraryFlags = [
  ...["-shared", "-fPIC", "-pipe", "-w"],
  // An argument in CC must not change results.
  "-fno-fast-math",
  // Node unloads libraries as it exits, which would crash a thread that is still running in one.
  "-Wl,-z,nodelete",
];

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
  /** Named one by one, since `-march=x86-64-v3` needs gcc 11 or clang 12. */
  readonly extensions: readonly string[];
  /** What shows the architecture, if the extensions do not. */
  readonly macro?: string;
  readonly target: Omit<CpuTarget, "instructions" | "extensions">;
}

const avx2 = ["avx2", "fma", "bmi", "bmi2"];

/** Best first. */
const profiles: Record<Instructions, Profile> = {
  avx512: {
    extensions: [...avx2, "avx512f", "avx512vl", "avx512dq", "avx512bw", "avx512cd"],
    target: { vectorBytes: 64, vectorRegisters: 32 },
  },
  avx2: {
    extensions: avx2,
    target: { vectorBytes: 32, vectorRegisters: 16 },
  },
  neon: { extensions: [], macro: "__aarch64__", target: { vectorBytes: 16, vectorRegisters: 32 } },
  portable: { extensions: [], target: { vectorBytes: 16, vectorRegisters: 16 } },
};

export const instructionSets = Object.keys(profiles) as Instructions[];

export const compilerCommand = (): string => process.env.CC?.trim() || "cc";

/** As a shell would part them. A path with spaces needs no quotes if it stands alone. */
export function wordsOf(command: string): string[] {
  if (existsSync(command)) return [command];
  const words = command.match(/(?:"[^"]*"|'[^']*'|\\.|\S)+/g) ?? [];
  return words.map((word) => word.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, "$1$2$3"));
}

/** `gcc` is its major version, or NaN for clang. */
function tuningFor(instructions: Instructions, gcc: number): string[] {
  if (instructions === "portable" || instructions === "neon") return [];
  // Before 11, gcc tunes for CPUs on which an unaligned vector is best moved in halves.
  const whole = ["-mno-avx256-split-unaligned-load", "-mno-avx256-split-unaligned-store"];
  // gcc 7 lacks this flag, and always does as it asks.
  const widest = instructions === "avx512" && !(gcc < 8) ? ["-mprefer-vector-width=512"] : [];
  return [...(gcc < 11 ? whole : []), ...widest];
}

async function runCompiler(
  command: string,
  args: readonly string[],
  input: string,
  env = process.env,
): Promise<string> {
  const [program, ...own] = wordsOf(command);
  const running = promisify(execFile)(program, [...own, ...args], { env, maxBuffer: 16 << 20 });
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
    private readonly gcc: number,
    /** The instruction sets that this CPU runs. */
    readonly supported: readonly Instructions[],
    private readonly dots: readonly Extension[],
    readonly target: CpuTarget,
    readonly kernelFlags: readonly string[],
  ) {}

  static async detect(command = compilerCommand()): Promise<Toolchain> {
    // Apple's compiler assumes its own CPUs, and some versions refuse to be asked.
    const isArmLinux = process.arch === "arm64" && process.platform === "linux";
    const native = process.arch === "x64" ? ["-march=native"] : isArmLinux ? ["-mcpu=native"] : [];
    const macros = await runCompiler(command, [...native, "-dM", "-E", "-x", "c", "-"], "").catch(
      (cause) => {
        throw compilerError(command, cause);
      },
    );
    const has = (macro: string) => macros.includes(`#define ${macro} `);
    const supported = instructionSets.filter((name) => {
      const { extensions, macro } = profiles[name];
      return (!macro || has(macro)) && extensions.every((each) => has(`__${each.toUpperCase()}__`));
    });
    const dots = (Object.keys(dotExtensions) as Extension[]).filter((name) =>
      dotExtensions[name].slice(1).every(has),
    );
    const version = /#define __VERSION__ "(.*)"/.exec(macros)?.[1] ?? "unknown";
    const gcc = macros.includes("__clang__")
      ? Number.NaN
      : Number(/__GNUC__ (\d+)/.exec(macros)?.[1]);
    const base = new Toolchain(
      command,
      version,
      gcc,
      supported,
      dots,
      { ...profiles.portable.target, instructions: "portable", extensions: [] },
      [],
    );
    return base.retarget(supported[0]);
  }

  /** Narrower instructions, or portable code at another width, run anywhere that wider ones do. */
  retarget(instructions: Instructions, layout: Partial<CpuTarget> = {}): Toolchain {
    const { extensions, target } = profiles[instructions];
    const { command, version, gcc, supported, dots } = this;
    const own = dots.filter((name) => dotExtensions[name][0] === instructions);
    const chosen = { ...target, extensions: own, ...layout, instructions };
    return new Toolchain(command, version, gcc, supported, dots, chosen, [
      ...kernelFlags,
      ...extensions.map((name) => `-m${name}`),
      ...tuningFor(instructions, gcc),
      // Unlike x86's, this assembler takes only what it has been told of.
      ...(chosen.extensions.includes("dotprod") ? ["-march=armv8.2-a+dotprod"] : []),
    ]);
  }

  /** All that decides the code that a source compiles to. */
  get identity(): string {
    return JSON.stringify([
      this.command,
      this.version,
      process.platform,
      process.arch,
      optimization,
      oneRegion,
      libraryFlags,
      this.kernelFlags,
    ]);
  }

  compileKernels(source: string, output: string, effort: Effort): Promise<void> {
    const hurry = effort === "quick" && !Number.isNaN(this.gcc) ? [oneRegion] : [];
    return this.compile(source, output, [...this.kernelFlags, ...hurry], effort);
  }

  async compile(
    source: string,
    output: string,
    flags: readonly string[],
    effort: Effort = "full",
  ): Promise<void> {
    const args = [
      optimization[effort],
      ...libraryFlags,
      ...flags,
      "-x",
      "c",
      "-",
      "-o",
      output,
      "-lm",
    ];
    // The output's folder is known to have room.
    const env = { ...process.env, TMPDIR: dirname(output) };
    await runCompiler(this.command, args, source, env).catch((cause) => {
      throw compilerError(this.command, cause);
    });
  }
}
