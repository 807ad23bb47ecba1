/** A convolution of 8-bit integers in one group, as one product of bytes that sums in int32. */

import type { DType } from "../core/dtype.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import { sumsBytes } from "./matmul.ts";
import type { Value } from "./value.ts";
import { type Slide, windowsOf } from "./windows.ts";

/** Null for any other operands, or if the device has no such product. */
export function convolveBytes(
  p: PrimitiveBuilder,
  x: Value,
  filters: Value,
  slides: readonly Slide[],
  dtype: DType,
): Value | null {
  if (!sumsBytes(p, x, filters, dtype) || filters.count === 0) return null;
  const [windows, outputs] = [windowsOf(p, x, slides), filters.shape[filters.rank - 1]];
  const [positions, taps] = [1, 2].map((first) => slides.map((_, at) => first + 2 * at));
  const shape = [x.shape[0], ...slides.map(({ count }) => count), filters.count / outputs];
  const rows = windows.permute([0, ...positions, ...taps, windows.rank - 1]).reshape(shape);
  return p.matmul(rows, filters.reshape([filters.count / outputs, outputs]), dtype);
}
