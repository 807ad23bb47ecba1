/** The few operations that portable vector C cannot ask for, by instruction set. */

import { bytesOf, type DType } from "../../core/dtype.ts";
import type { Type } from "../loop/ir.ts";

export type Instructions = "avx512" | "avx2" | "neon" | "portable";

type TypeName = (type: Type) => string;

/** Each gives a C expression, or null for a type that it does not cover. */
export interface Intrinsics {
  /** Opens each file. */
  readonly prelude?: string;
  /** Absent when the target multiplies and adds in two steps. */
  multiplyAdd?(type: Type, a: string, b: string, c: string): string | null;
  sqrt?(type: Type, name: TypeName, a: string): string | null;
  extreme?(
    which: "least" | "greatest",
    type: Type,
    name: TypeName,
    a: string,
    b: string,
  ): string | null;
  convert?(from: Type, to: Type, name: TypeName, a: string): string | null;
  /** Loads the first `count` elements at `at`, and touches no others. */
  loadPart?(type: Type, name: TypeName): string | null;
  /** Stores the first `count` lanes of `x` at `at`. */
  storePart?(type: Type, name: TypeName): string | null;
}

const sizeOf = ({ dtype, lanes }: Type): number => bytesOf(dtype) * lanes;

/** clang 22 dropped x86's own builtins for a general one, which gcc and older clangs lack. */
const x86Prelude = `#ifndef __has_builtin
#define __has_builtin(name) 0
#endif
#if __has_builtin(__builtin_elementwise_fma)
#define FMA(x86, a, b, c, ...) __builtin_elementwise_fma(a, b, c)
#else
#define FMA(x86, ...) __builtin_ia32_##x86(__VA_ARGS__)
#endif`;

/** A loop over lanes is not enough here: it ran matmul at an eighth of the speed. */
function x86MultiplyAdd(widest: number): Intrinsics["multiplyAdd"] {
  return (type, a, b, c) => {
    const name = `vfmaddp${type.dtype === "float32" ? "s" : "d"}`;
    const size = sizeOf(type);
    if (size < 16 || size > widest) return null;
    // -1 selects every lane, and 4 the current rounding mode.
    if (size === 64) return `FMA(${name}512_mask, ${a}, ${b}, ${c}, -1, 4)`;
    return `FMA(${name}${size === 32 ? "256" : ""}, ${a}, ${b}, ${c})`;
  };
}

/** clang leaves a loop over lanes scalar, and its builtins for this differ from gcc's. */
function x86Sqrt(widest: number): Intrinsics["sqrt"] {
  return (type, name, a) => {
    if (sizeOf(type) < 16 || sizeOf(type) > widest) return null;
    const instruction = `vsqrtp${type.dtype === "float32" ? "s" : "d"} %1, %0`;
    return `({ ${name(type)} root; __asm__("${instruction}" : "=v"(root) : "v"(${a})); root; })`;
  };
}

/** These instructions give their second operand in a tie or for NaN, just as the IR does. */
function x86Extreme(widest: number): Intrinsics["extreme"] {
  return (which, type, name, a, b) => {
    const stem = which === "least" ? "min" : "max";
    const mnemonics: Partial<Record<DType, string>> = {
      float32: `v${stem}ps`,
      float64: `v${stem}pd`,
      int32: `vp${stem}sd`,
      int64: widest === 64 ? `vp${stem}sq` : undefined,
    };
    if (!mnemonics[type.dtype] || sizeOf(type) < 16 || sizeOf(type) > widest) return null;
    const instruction = `${mnemonics[type.dtype]} %2, %1, %0`;
    return `({ ${name(type)} best; __asm__("${instruction}" : "=v"(best) : "v"(${a}), "v"(${b})); best; })`;
  };
}

/** gcc widens a vector in halves, which takes four instructions for this one. */
function x86Widen(bytes: number): Intrinsics["convert"] {
  return (from, to, name, a) => {
    if (from.dtype !== "uint16" || to.dtype !== "uint32" || sizeOf(to) !== bytes) return null;
    return `({ ${name(to)} wide; __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "v"(${a})); wide; })`;
  };
}

/** Every CPU with AVX2 has F16C. Narrower vectors of halves are too small for its registers. */
export const convertsFloat16 = (instructions: Instructions, lanes: number): boolean =>
  instructions !== "portable" && lanes >= 8;

/** The 0 rounds to nearest, ties to even. */
export function x86Float16(way: "packFloat16" | "unpackFloat16", type: string, a: string): string {
  const instruction = way === "packFloat16" ? "vcvtps2ph $0, %1, %0" : "vcvtph2ps %1, %0";
  return `({ ${type} converted; __asm__("${instruction}" : "=v"(converted) : "v"(${a})); converted; })`;
}

/** Masked moves work on 4-byte words, which also serves 8-byte elements. */
function byWords(bytes: number, move: (words: string, floats: string, name: TypeName) => string) {
  return (type: Type, name: TypeName): string | null => {
    if (sizeOf(type) !== bytes || bytesOf(type.dtype) < 4) return null;
    const words = `(count > 0 ? (int)count * ${bytesOf(type.dtype) / 4} : 0)`;
    return move(words, name({ dtype: "float32", lanes: bytes / 4 }), name);
  };
}

const avx2Mask = (words: string, name: TypeName): string =>
  `(${name({ dtype: "int32", lanes: 8 })}){0, 1, 2, 3, 4, 5, 6, 7} < ${words}`;

const avx512Mask = (words: string): string => `(unsigned short)((1u << ${words}) - 1)`;

export const intrinsics: Record<Instructions, Intrinsics> = {
  avx512: {
    prelude: x86Prelude,
    multiplyAdd: x86MultiplyAdd(64),
    sqrt: x86Sqrt(64),
    extreme: x86Extreme(64),
    convert: x86Widen(64),
    loadPart: byWords(
      64,
      (words, floats) =>
        `__builtin_ia32_loadups512_mask((const float *)at, (${floats}){0}, ${avx512Mask(words)})`,
    ),
    storePart: byWords(
      64,
      (words, floats) =>
        `__builtin_ia32_storeups512_mask((float *)at, (${floats})x, ${avx512Mask(words)})`,
    ),
  },
  avx2: {
    prelude: x86Prelude,
    multiplyAdd: x86MultiplyAdd(32),
    sqrt: x86Sqrt(32),
    extreme: x86Extreme(32),
    convert: x86Widen(32),
    loadPart: byWords(
      32,
      (words, _, name) =>
        `__builtin_ia32_maskloadps256((const void *)at, ${avx2Mask(words, name)})`,
    ),
    storePart: byWords(
      32,
      (words, floats, name) =>
        `__builtin_ia32_maskstoreps256((void *)at, ${avx2Mask(words, name)}, (${floats})x)`,
    ),
  },
  neon: {
    multiplyAdd(type, a, b, c) {
      if (sizeOf(type) !== 16) return null;
      const lanes = type.dtype === "float32" ? "4s" : "2d";
      const instruction = `fmla %0.${lanes}, %1.${lanes}, %2.${lanes}`;
      return `({ __auto_type sum = ${c}; __asm__("${instruction}" : "+w"(sum) : "w"(${a}), "w"(${b})); sum; })`;
    },
  },
  portable: {},
};
