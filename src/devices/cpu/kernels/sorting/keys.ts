/**
 * Maps elements to signed integers that ascend in the order that is wanted. A float's key is its
 * signed magnitude, so the two zeros share one. So do all NaNs.
 */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { bytesOf, type DType, isFloat } from "../../../../core/dtype.ts";
import { type Entry, greatestOf } from "./entries.ts";

const infinityBits = { int32: 0x7f80_0000n, int64: 0x7ff0_0000_0000_0000n };

/** Elements are read and written as these. */
export const bitsOf = (dtype: DType) => (bytesOf(dtype) === 8 ? "int64" : "int32");

/** Each is 1 or 0. */
export interface Direction {
  readonly descending: Expr;
  readonly nanFirst: Expr;
}

/** Bits and keys may be held in a wider dtype than their own. */
export class Keys {
  readonly greatest: bigint;
  private readonly signShift: number;

  constructor(
    private readonly dtype: DType,
    private readonly direction: Direction,
  ) {
    this.greatest = greatestOf(bitsOf(dtype));
    this.signShift = 8 * bytesOf(dtype) - 1;
  }

  of(bits: Expr): Expr {
    const [flip, nanFlip] = this.masksFor(bits);
    if (!isFloat(this.dtype)) return bits.xor(flip);
    const sign = bits.shr(this.signShift).xor(flip);
    const key = bits.and(this.greatest).xor(sign).sub(sign);
    return this.isNaN(bits).select(nanFlip.xor(this.greatest), key);
  }

  /** Undoes `of`, but gives one zero and one NaN for all. */
  bitsFor(key: Expr): Expr {
    const [flip] = this.masksFor(key);
    if (!isFloat(this.dtype)) return key.xor(flip);
    const signed = key.xor(flip).sub(flip);
    const sign = signed.shr(this.signShift);
    return signed.xor(sign.and(this.greatest)).sub(sign);
  }

  isNaN(bits: Expr): Expr {
    return bits.and(this.greatest).gt(infinityBits[bitsOf(this.dtype)]);
  }

  /** Whether `bitsFor` would give other bits. */
  isLost(bits: Expr): Expr {
    return this.isNaN(bits).or(bits.eq(~this.greatest));
  }

  withPosition(key: Expr, position: Expr): Entry {
    return bytesOf(this.dtype) === 8 ? [key, position] : [key.to("int64").shl(32).or(position)];
  }

  /** The parts of an entry that `withPosition` made. */
  partsOf([first, second]: Entry): { key: Expr; position: Expr } {
    if (second) return { key: first, position: second };
    return { key: first.shr(32), position: first.and(0xffff_ffff) };
  }

  private masksFor({ dtype }: Expr): Expr[] {
    return [this.direction.descending, this.direction.nanFirst].map((flag) => flag.neg().to(dtype));
  }
}
