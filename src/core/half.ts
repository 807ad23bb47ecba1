/** The 16-bit floats on the host, where JavaScript has no type for them. */

import type { HalfDType } from "./dtype.ts";

export const halfFormats = {
  float16: { fractionBits: 10, bias: 15 },
  bfloat16: { fractionBits: 7, bias: 127 },
} as const;

const signBit = 0x8000;

export function decodeHalf(bits: number, dtype: HalfDType): number {
  const { fractionBits, bias } = halfFormats[dtype];
  const [field, fraction] = [(bits & ~signBit) >> fractionBits, bits % 2 ** fractionBits];
  const sign = bits & signBit ? -1 : 1;
  if (field === 2 * bias + 1) return fraction === 0 ? sign * Infinity : Number.NaN;
  const significand = field === 0 ? fraction : fraction + 2 ** fractionBits;
  return sign * significand * 2 ** (Math.max(field, 1) - bias - fractionBits);
}

/** Rounds to nearest, ties to even. */
export function encodeHalf(value: number, dtype: HalfDType): number {
  const { fractionBits, bias } = halfFormats[dtype];
  const infinity = (2 * bias + 1) << fractionBits;
  if (Number.isNaN(value)) return infinity | (1 << (fractionBits - 1));
  const sign = value < 0 || Object.is(value, -0) ? signBit : 0;
  const size = Math.min(Math.abs(value), 2 ** (bias + 1));
  // Where log2 rounds up to an integer, so does the value, and a carry moves into the exponent.
  const exponent = Math.max(1 - bias, Math.floor(Math.log2(size)));
  const significand = size * 2 ** (fractionBits - exponent) + 2 ** 52 - 2 ** 52;
  return sign | (((exponent + bias - 1) << fractionBits) + significand);
}
