/** How the elements of B are read. Half floats lie as their bits, and are widened in registers. */

import type { Expr } from "../../../../compiler/loop/builder.ts";
import { fromBfloat16, fromFloat16 } from "../../../../compiler/maths/half.ts";
import type { DType, HalfDType } from "../../../../core/dtype.ts";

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

/** The same bits, with two half floats in each lane. */
export function inPairs({ code, source, lanes }: Expr): Expr {
  return code.define({ dtype: "uint32", lanes: lanes / 2 }, (result) => ({
    kind: "compute",
    result,
    operator: "reinterpret",
    operands: [source],
  }));
}
