/** Reads a model's results as numbers that JavaScript can work on. */

import type { HostTensor } from "../../../core/host-tensor.ts";

export function floatsOf(tensor: HostTensor): Float32Array {
  if (tensor.dtype !== "float32") return Float32Array.from(tensor.values(), Number);
  const { buffer, byteOffset, length } = tensor.bytes;
  return byteOffset % 4 === 0
    ? new Float32Array(buffer, byteOffset, length / 4)
    : new Float32Array(buffer.slice(byteOffset, byteOffset + length));
}

export function areFinite(values: Float32Array): boolean {
  let zero = 0;
  for (let at = 0; at < values.length; at++) zero += values[at] * 0;
  return zero === 0;
}
