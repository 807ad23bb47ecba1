/** How the elements of B are read. Half floats lie as their bits, and are widened in registers. */

import type { Expr, Pointer } from "../../../../compiler/loop/builder.ts";
import { fromBfloat16, fromFloat16 } from "../../../../compiler/maths/half.ts";
import type { DType, HalfDType } from "../../../../core/dtype.ts";
import { panelColumns } from "../../../../core/encoding.ts";

export interface Elements {
  readonly dtype: DType;
  readonly half?: HalfDType;
}

export const storedDType = ({ dtype, half }: Elements): DType => (half ? "uint16" : dtype);

/** Of a 32-bit word, this widens the lower half. */
export function widened(stored: Expr, { half }: Elements): Expr {
  if (!half) return stored;
  return half === "bfloat16" ? fromBfloat16(stored) : fromFloat16(stored);
}

export const levelsInWord = ({ half }: Elements): number => (half ? 2 : 1);

/** The levels that one word of a packed vector of columns holds, from `level` on. */
export function packedLevels(
  start: Pointer,
  level: Expr,
  shape: Elements & { lanes: number },
): Expr[] {
  const stored = start.load(level.mul(panelColumns), shape.lanes * levelsInWord(shape));
  if (!shape.half) return [stored];
  const words = stored.regrouped("uint32");
  const upper =
    shape.half === "bfloat16"
      ? words.and(0xffff0000).bitsAs("float32")
      : fromFloat16(words.shr(16));
  return [widened(words, shape), upper];
}
