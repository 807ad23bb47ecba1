/** Sums of four products of bytes in each 32-bit lane, by whatever the CPU has. All are exact. */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import type { CpuTarget } from "../../toolchain.ts";

export type ByteMethod = "vnni" | "avx512" | "avx2" | "dotprod" | "portable";

export function byteMethodOf({ instructions, extensions }: CpuTarget): ByteMethod {
  if (extensions.includes("avx512vnni") || extensions.includes("avxvnni")) return "vnni";
  if (extensions.includes("dotprod")) return "dotprod";
  return instructions === "avx512" || instructions === "avx2" ? instructions : "portable";
}

/** Turns each unsigned byte into the signed one that is 128 less, and back. */
export const flipped = (words: Expr): Expr => words.xor(0x80808080 | 0);

const ofPairs = (pairs: Expr): Expr =>
  pairs.code.machine("dotShortPairs", [pairs, pairs.like(0x00010001)]);

/** The even and the odd bytes, each in 16 bits. */
function shortsOf(words: Expr, dtype: "int16" | "uint16"): Expr[] {
  const shorts = words.regrouped(dtype);
  return [shorts.shl(8).shr(8), shorts.shr(8)].map((each) => each.bitsAs("int16"));
}

/** All three are int32. */
export function dotBytes(method: ByteMethod, sums: Expr, unsigned: Expr, signed: Expr): Expr {
  const { code } = sums;
  if (method === "vnni") return code.machine("dotBytes", [sums, unsigned, signed]);
  if (method === "dotprod") {
    const bias = code.machine("dotSignedBytes", [sums.like(0), flipped(sums.like(0)), signed]);
    return code.machine("dotSignedBytes", [sums, flipped(unsigned), signed]).sub(bias);
  }
  const others = shortsOf(signed, "int16");
  return shortsOf(unsigned, "uint16").reduce((total, shorts, at) => {
    const pair = [shorts, others[at]].map((each) => each.regrouped("int32"));
    if (method !== "portable") return total.add(code.machine("dotShortPairs", pair));
    // No product of an unsigned and a signed byte leaves 16 bits.
    const products = shorts.mul(others[at]).regrouped("int32");
    return total.add(products.shl(16).shr(16)).add(products.shr(16));
  }, sums);
}

/** For unsigned bytes under 128, whose pairs of products cannot saturate 16 bits. */
export function dotSmallBytes(method: ByteMethod, sums: Expr, small: Expr, signed: Expr): Expr {
  const { code } = sums;
  if (method === "dotprod") return code.machine("dotSignedBytes", [sums, small, signed]);
  if (method === "vnni" || method === "portable") return dotBytes(method, sums, small, signed);
  return sums.add(ofPairs(code.machine("dotBytePairs", [small, signed])));
}

/** Whether `dotSignedBytes` is there, in which case it is quicker than `dotBytes`. */
export const prefersSigned = (method: ByteMethod): boolean =>
  method === "avx2" || method === "dotprod";

/** No byte of `b` may be -128. */
export function dotSignedBytes(method: ByteMethod, sums: Expr, a: Expr, b: Expr): Expr {
  const { code } = sums;
  if (method === "dotprod") return code.machine("dotSignedBytes", [sums, a, b]);
  const [size, signed] = [a, b].map((each) => code.machine("withSignsOf", [each, a]));
  return sums.add(ofPairs(code.machine("dotBytePairs", [size, signed])));
}
