/** The 8-bit floats of safetensors. No tensor holds them, so they load as float32, which is exact. */

import { elementCount, type Shape } from "../../core/shape.ts";
import type { OpenFile } from "../files/file.ts";
import type { Memory } from "./checkpoint.ts";
import { chunksIn, type Job } from "./job.ts";

/** Of a sign, an exponent and `bits` of fraction, with no code set aside. */
function finite(code: number, bits: number, bias: number): number {
  const [exponent, fraction] = [(code & 127) >> bits, (code % 2 ** bits) / 2 ** bits];
  const size =
    exponent === 0 ? fraction * 2 ** (1 - bias) : (1 + fraction) * 2 ** (exponent - bias);
  return code < 128 ? size : -size;
}

const decoders: Readonly<Record<string, (code: number) => number>> = {
  F8_E4M3: (code) => ((code & 127) === 127 ? NaN : finite(code, 3, 7)),
  F8_E5M2: (code) =>
    (code & 127) > 124 ? NaN : finite(code, 2, 15) * ((code & 127) === 124 ? Infinity : 1),
  F8_E4M3FNUZ: (code) => (code === 128 ? NaN : finite(code, 3, 8)),
  F8_E5M2FNUZ: (code) => (code === 128 ? NaN : finite(code, 2, 16)),
  F8_E8M0: (code) => (code === 255 ? NaN : 2 ** (code - 127)),
};

/** For each format, the value of each byte. */
export const float8Values: ReadonlyMap<string, Float32Array> = new Map(
  Object.entries(decoders).map(([name, decode]) => [
    name,
    Float32Array.from({ length: 256 }, (_, code) => decode(code)),
  ]),
);

export const widening =
  (file: OpenFile, start: number, shape: Shape, values: Float32Array) =>
  async (memory: Memory, job: Job): Promise<void> => {
    for (const [first, count] of chunksIn(elementCount(shape))) {
      const codes = await file.read(start + first, count);
      const { buffer, byteOffset } = memory.view(4 * first, 4 * count);
      const floats = new Float32Array(buffer, byteOffset, count);
      for (let at = 0; at < count; at++) floats[at] = values[codes[at]];
      await job.step(4 * count);
    }
  };
