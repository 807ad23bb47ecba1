/**
 * Instructions that only some CPUs have, as inline assembly, since compilers name their builtins
 * differently. A kernel asks for one only if its target has it.
 */

import type { MachineInstruction } from "../loop/ir.ts";

interface Use {
  /** The C type of the result, and its size. */
  readonly type: string;
  readonly bytes: number;
  readonly operands: readonly string[];
}

/** The destination comes last in x86's syntax. AVX2 can name only 16 registers. */
function x86(mnemonic: string, accumulates: boolean) {
  return ({ type, bytes, operands }: Use): string => {
    const register = bytes === 64 ? "v" : "x";
    const [a, b] = operands.slice(-2).map((operand) => `"${register}"(${operand})`);
    const start = accumulates ? ` = ${operands[0]}` : "";
    const output = `"${accumulates ? "+" : "="}${register}"(out)`;
    return `({ ${type} out${start}; __asm__("${mnemonic} %2, %1, %0" : ${output} : ${a}, ${b}); out; })`;
  };
}

const tile = (name: string) => (use: Use) => `TILE_${name}(${use.operands.join(", ")})`;

export const machineText: Record<MachineInstruction, (use: Use) => string> = {
  dotBytes: (use) => x86(use.bytes === 64 ? "vpdpbusd" : "%{vex%} vpdpbusd", true)(use),
  dotBfloat16: x86("vdpbf16ps", true),
  dotShortPairs: x86("vpmaddwd", false),
  dotBytePairs: x86("vpmaddubsw", false),
  withSignsOf: x86("vpsignb", false),
  dotSignedBytes: ({ type, operands: [sums, a, b] }) =>
    `({ ${type} out = ${sums}; __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(out) : "w"(${a}), "w"(${b})); out; })`,
  tileConfigure: tile("CONFIGURE"),
  tileRelease: tile("RELEASE"),
  tileZero: tile("ZERO"),
  tileLoad: tile("LOAD"),
  tileStore: tile("STORE"),
  tileDotBfloat16: tile("DOT_BF16PS"),
  tileDotUnsignedSigned: tile("DOT_BUSD"),
  tileDotSignedUnsigned: tile("DOT_BSUD"),
};

const tileDots = ["BF16PS", "BUSD", "BSUD"].map(
  (name) =>
    `#define TILE_DOT_${name}(c, a, b) __asm__ volatile("tdp${name.toLowerCase()} %%tmm" #b ", %%tmm" #a ", %%tmm" #c ::)`,
);

/** Macros, so that a test can put plain loops in their place on a CPU with no AMX. */
export const tilePrelude = `#ifndef TILE_CONFIGURE
#define TILE_CONFIGURE(at) __asm__ volatile("ldtilecfg (%0)" :: "r"(at) : "memory")
#define TILE_RELEASE() __asm__ volatile("tilerelease" ::)
#define TILE_ZERO(t) __asm__ volatile("tilezero %%tmm" #t ::)
#define TILE_LOAD(t, at, stride) __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #t :: "r"(at), "r"(stride) : "memory")
#define TILE_STORE(t, at, stride) __asm__ volatile("tilestored %%tmm" #t ", (%0,%1,1)" :: "r"(at), "r"(stride) : "memory")
${tileDots.join("\n")}
#endif`;
