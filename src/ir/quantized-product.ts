/**
 * A product with quantised weights, by a device's own routines. `roundRows` rounds each span of a
 * row to 8 bits, and `quantizedProduct` then sums each span in integers, and the spans in float32.
 */

import type { DType } from "../core/dtype.ts";
import { leastBlock, type Quantization, zeroOf } from "../core/encoding.ts";
import type { Primitive, PrimitiveNode } from "./primitives.ts";
import { product } from "./sizes/arithmetic.ts";
import type { Dim } from "./sizes/expression.ts";
import type { EncodedValue, Value } from "./value.ts";

export interface Router {
  routine(
    primitive: Primitive<Dim>,
    operands: readonly Value[],
    result: { dtype: DType; shape: readonly Dim[] },
  ): Value;
  storedAs(x: Value, dtype: DType): Value;
}

export type RoundingOptions = Readonly<{ span: number; zero: number }>;

export type ProductOptions = Pick<Quantization, keyof Quantization>;

/** Longer spans would let one large element coarsen more of its neighbours. */
export const spanOf = ({ block }: Quantization): number => (block % 32 === 0 ? 32 : leastBlock);

/**
 * A rounded span is its float32 scale, a correction and its int8 codes. The correction is `-zero`
 * times the sum of the codes or, if `zero` is 0, the float32 sum of the rounded values.
 */
export const spanWords = { scale: 0, correction: 1, codes: 2 };

export const wordsInSpan = (span: number): number => spanWords.codes + span / 4;

/** `a` is float32 `[..., k]` and not empty, and the columns of `b` run along its first axis. */
export function quantizedProduct(
  p: Router,
  a: Value,
  b: EncodedValue,
  format: Quantization,
): Value {
  const [[depth, columns], rows] = [b.shape, product(a.dims.slice(0, -1))];
  const span = spanOf(format);
  const rounded = p.routine(
    { kind: "claimed", routine: "roundRows", options: { span, zero: zeroOf(format) } },
    [p.storedAs(a.reshape([rows, depth]), "float32").dense()],
    { dtype: "uint32", shape: [rows, depth / span, wordsInSpan(span)] },
  );
  return p.routine(
    { kind: "claimed", routine: "quantizedProduct", options: { ...format } },
    [rounded, b.source.buffer],
    { dtype: "float32", shape: a.dims.with(-1, columns) },
  );
}

/** Of a `quantizedProduct`. */
export function sizesOfQuantized({
  count,
  operands,
}: PrimitiveNode): [m: number, n: number, k: number] {
  const [m, spans, words] = operands[0].view.shape;
  return [m, count / m, spans * 4 * (words - spanWords.codes)];
}
