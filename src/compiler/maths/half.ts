/** Converts between wider floats and the bits of 16-bit ones, rounding to nearest, ties to even. */

import type { Expr } from "../loop/builder.ts";
import { bitsOf, isSingle, magnitude } from "./float-format.ts";

/** Truncates to float32 and marks any loss in the last bit, so that the next rounding is the only one. */
function roundToOdd(x: Expr): Expr {
  if (isSingle(x)) return x;
  const nearest = x.to("float32");
  const back = nearest.to("float64");
  const truncated = bitsOf(nearest).sub(magnitude(back).gt(magnitude(x)).to("uint32"));
  return truncated.or(back.ne(x).to("uint32")).bitsAs("float32");
}

function dropBits(bits: Expr, count: number): Expr {
  const belowHalf = 2 ** (count - 1) - 1;
  return bits.add(bits.shr(count).and(1).add(belowHalf)).shr(count);
}

export const fromBfloat16 = (bits: Expr): Expr => bits.to("uint32").shl(16).bitsAs("float32");

export function toBfloat16(given: Expr): Expr {
  const x = roundToOdd(given);
  return x
    .eq(x)
    .select(dropBits(bitsOf(x), 16), 0x7fc0)
    .to("uint16");
}

/** The difference between the two formats' biases, in the place of float32's exponent. */
const rebias = (127 - 15) << 23;
const leastNormal = 2 ** -14;

export function fromFloat16(bits: Expr): Expr {
  const wide = bits.to("uint32");
  const moved = wide.and(0x7fff).shl(13).add(rebias);
  const field = wide.and(0x7c00);
  const subnormal = moved
    .add(1 << 23)
    .bitsAs("float32")
    .sub(leastNormal);
  const finite = field.eq(0).select(bitsOf(subnormal), moved);
  const size = field.eq(0x7c00).select(moved.add(rebias), finite);
  return size.or(wide.and(0x8000).shl(16)).bitsAs("float32");
}

export function toFloat16(given: Expr): Expr {
  const x = roundToOdd(given);
  const size = magnitude(x);
  // The last bit of 0.5 is worth as much as that of a subnormal, so the addition does the rounding.
  const subnormal = bitsOf(size.add(0.5)).sub(bitsOf(x.like(0.5)));
  const finite = size.lt(leastNormal).select(subnormal, dropBits(bitsOf(size).sub(rebias), 13));
  const unsigned = x.eq(x).select(size.lt(2 ** 16).select(finite, 0x7c00), 0x7e00);
  return unsigned.or(bitsOf(x).shr(16).and(0x8000)).to("uint16");
}

/** The same two conversions, for a target that has instructions for them. */
export const nativeFloat16 = {
  toFloat16: ([x]: Expr[]): Expr => x.code.compute("packFloat16", [roundToOdd(x)], "uint16"),
  fromFloat16: ([bits]: Expr[]): Expr => bits.code.compute("unpackFloat16", [bits], "float32"),
};
