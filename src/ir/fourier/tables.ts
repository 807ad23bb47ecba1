/** The constants of the Fourier routines. None grows faster than the root of a transform's length. */

import { HostTensor } from "../../core/host-tensor.ts";
import { allAxes } from "../../core/shape.ts";
import type { PrimitiveBuilder } from "../builder.ts";
import type { Value } from "../value.ts";

export type Real = "float32" | "float64";

/** `exp(-2 pi i exponent / period)`. Whole quarter turns are taken out in integers, so they are exact. */
function root(exponent: number, period: number): [real: number, imag: number] {
  const quarters = Math.round((4 * exponent) / period);
  const angle = (Math.PI / 2) * ((4 * exponent - quarters * period) / period);
  const turns = [Math.cos(angle), -Math.sin(angle), -Math.cos(angle), Math.sin(angle)];
  return [turns[quarters % 4], turns[(quarters + 1) % 4]];
}

function table(p: PrimitiveBuilder, dtype: Real | "int32", values: readonly number[]): Value {
  const Elements = { float32: Float32Array, float64: Float64Array, int32: Int32Array }[dtype];
  const { buffer } = new Elements(values);
  return p.constant(new HostTensor(dtype, [values.length], new Uint8Array(buffer)));
}

/** Every root of unity, as pairs. */
export function roots(p: PrimitiveBuilder, dtype: Real, period: number): Value {
  const pairs = allAxes(period).flatMap((exponent) => root(exponent, period));
  return table(p, dtype, pairs);
}

export const fineBits = (period: number): number => Math.ceil(Math.log2(period) / 2);

/**
 * Any root of a long period is the product of two of these float64 pairs: first come those for the
 * low `fineBits` of its exponent, and then those for the rest.
 */
export function splitRoots(p: PrimitiveBuilder, period: number): Value {
  const step = 2 ** fineBits(period);
  const coarse = allAxes(Math.ceil(period / step)).map((at) => at * step);
  const pairs = [...allAxes(step), ...coarse].flatMap((exponent) => root(exponent, period));
  return table(p, "float64", pairs);
}

/** As many as the widest vector has. */
export const laneRootCount = 16;

/** `[length, 2, laneRootCount]`: the real and the imaginary parts of the root of `row * lane`. */
export function laneRoots(p: PrimitiveBuilder, dtype: Real, length: number, period: number): Value {
  const parts = allAxes(length).flatMap((row) => {
    const pairs = allAxes(laneRootCount).map((lane) => root(row * lane, period));
    return [0, 1].flatMap((part) => pairs.map((pair) => pair[part]));
  });
  return table(p, dtype, parts);
}

/** Eights while they last, but 4 x 4 is cheaper than 8 x 2. Then the primes, ascending. */
export function radicesOf(length: number): number[] {
  if (length === 1) return [];
  let radix = length % 8 === 0 && length % 32 !== 16 ? 8 : length % 4 === 0 ? 4 : 2;
  while (length % radix !== 0) radix = radix * radix > length ? length : radix + 1;
  return [radix, ...radicesOf(length / radix)];
}

/** What the table of stages has for each: it splits blocks into `radix` of `part` elements. */
export const stageFields = ["radix", "part", "rootStride"] as const;

export function stages(p: PrimitiveBuilder, length: number, period: number): Value {
  let part = length;
  const rows = radicesOf(length).flatMap((radix) => {
    part /= radix;
    return [radix, part, period / (radix * part)];
  });
  return table(p, "int32", rows);
}

/** Where the stages leave each result: at its index, with the digits reversed. */
export function resultPlaces(p: PrimitiveBuilder, length: number): Value {
  const places = radicesOf(length).reduceRight(
    (inner, radix) => inner.flatMap((at) => allAxes(radix).map((part) => part * inner.length + at)),
    [0],
  );
  return table(p, "int32", places);
}
