/**
 * Which of attention's weights are dropped. A kernel can work this out for any block, so it is never
 * stored. With the weights as `[rows, keys]`, Threefry of the seed and the counter
 * `floor(key / 4) * rows + row` gives 16 bits to each of four keys, from the lowest bits up.
 */

import { HostTensor } from "../core/host-tensor.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import { ceilDivide, product, times } from "./sizes/arithmetic.ts";
import type { Value } from "./value.ts";

export const drawBits = 16;
export const drawRange = 2 ** drawBits;
export const keysPerCounter = 4;

/** A weight is dropped if its bits are below this. */
export const thresholdOf = (rate: number): number => Math.round(rate * drawRange);

/** 0 for each weight that is dropped, and for the others what keeps the mean. */
export function dropoutFactors(
  p: PrimitiveBuilder,
  weights: Value,
  seed: Value,
  rate: number,
): Value {
  const { dims, dtype } = weights;
  if (weights.size === 0) return p.full(dims, 0, dtype);
  const [rows, keys] = [product(dims.slice(0, -1)), dims[dims.length - 1]];
  const counters = ceilDivide(keys, keysPerCounter);
  const state = p.map("multiply", seed, p.constant(HostTensor.of("uint64", [2], [1n, 0n])));
  const words = p.routine({ kind: "threefry" }, [state], {
    dtype: "uint32",
    shape: [2, counters, rows],
  });
  const byRow = words.reshape([...words.dims, 1]).permute([2, 1, 0, 3]);
  const shifts = p.constant(HostTensor.of("uint32", [2], [0n, BigInt(drawBits)]));
  const draws = p.map("and", p.map("shiftRight", byRow, shifts), drawRange - 1);
  const threshold = thresholdOf(rate);
  const isDropped = p
    .map("less", draws, threshold)
    .reshape([rows, times(counters, keysPerCounter)]);
  const kept = p.full([], drawRange / (drawRange - threshold), dtype);
  return p.map("select", isDropped.slice(1, 0, keys), 0, kept).reshape(dims);
}
