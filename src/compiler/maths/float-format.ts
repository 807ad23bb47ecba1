/** The bit layout of floats, and the small tools that the maths functions share. */

import type { DType } from "../../core/dtype.ts";
import type { Expr } from "../loop/builder.ts";
import type { LibraryFunction } from "../loop/ir.ts";

export interface FloatFormat {
  /** The unsigned integer of the same size. */
  readonly bits: DType;
  readonly fractionBits: number;
  readonly bias: number;
  readonly signBit: bigint;
}

const single: FloatFormat = { bits: "uint32", fractionBits: 23, bias: 127, signBit: 1n << 31n };
const double: FloatFormat = { bits: "uint64", fractionBits: 52, bias: 1023, signBit: 1n << 63n };

export const isSingle = (x: Expr): boolean => x.dtype === "float32";
export const formatOf = (x: Expr): FloatFormat => (isSingle(x) ? single : double);
export const bitsOf = (x: Expr): Expr => x.bitsAs(formatOf(x).bits);

export function magnitude(x: Expr): Expr {
  return bitsOf(x)
    .and(formatOf(x).signBit - 1n)
    .bitsAs(x.dtype);
}

export function withSignOf(positive: Expr, x: Expr): Expr {
  return bitsOf(positive)
    .or(bitsOf(x).and(formatOf(x).signBit))
    .bitsAs(x.dtype);
}

export function binade(x: Expr): Expr {
  const { fractionBits, bias } = formatOf(x);
  const power = bitsOf(magnitude(x)).shr(fractionBits).shl(fractionBits).bitsAs(x.dtype);
  return power.max(2 ** (1 - bias)).min(2 ** (bias - 1));
}

/** Whether the sign bit is set, as it is in -0. */
export const isNegative = (x: Expr): Expr => bitsOf(x).and(formatOf(x).signBit).ne(0);

/** Computes in float64, one lane at a time. */
export function viaLibrary(fn: LibraryFunction, ...operands: Expr[]): Expr {
  const [{ code, dtype }] = operands;
  return code
    .call(
      fn,
      operands.map((x) => x.to("float64")),
    )
    .to(dtype);
}

/** For 32-bit operands that `wide` takes to 64 bits: each half of their lanes then fits a register. */
export function byHalves(operands: readonly Expr[], wide: (...operands: Expr[]) => Expr): Expr {
  const [{ lanes }] = operands;
  if (lanes < 4) return wide(...operands);
  const [low, high] = [0, lanes / 2].map((first) => {
    const picks = series(lanes / 2, (lane) => first + lane);
    return wide(...operands.map((x) => x.shuffle(picks)));
  });
  return low.shuffle(
    series(lanes, (lane) => lane),
    high,
  );
}

/** `coefficients[0] + coefficients[1] * x + ...`, by Horner's rule. */
export function polynomial(x: Expr, coefficients: readonly number[]): Expr {
  const terms = coefficients.map((coefficient) => x.like(coefficient));
  return terms.reduceRight((sum, coefficient) => sum.mulAdd(x, coefficient));
}

export function series(length: number, coefficient: (index: number) => number): number[] {
  return Array.from({ length }, (_, index) => coefficient(index));
}

export const factorial = (n: number): number => (n < 2 ? 1 : n * factorial(n - 1));

/** The first 12 bits, so that the product of two such is exact. */
export const head = (x: Expr): Expr => bitsOf(x).and(0xfffff000).bitsAs("float32");
