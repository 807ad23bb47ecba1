/** Makes one vector of those of a text's tokens, as sentence-transformers does. */

import type { HostTensor } from "../../../core/host-tensor.ts";
import type { Pooling } from "../../../storage/functions/text-options.ts";
import { floatsOf } from "./floats.ts";

/** A result of shape `[1, width]` is pooled already. */
export function pooled(result: HostTensor, pooling: Pooling): Float64Array {
  const [values, width] = [floatsOf(result), result.shape.at(-1) as number];
  const vector = Float64Array.from(
    pooling === "last" ? values.subarray(-width) : values.subarray(0, width),
  );
  if (pooling === "cls" || pooling === "last") return vector;
  for (let row = width; row < values.length; row += width) {
    if (pooling === "mean") for (let at = 0; at < width; at++) vector[at] += values[row + at];
    else for (let at = 0; at < width; at++) vector[at] = Math.max(vector[at], values[row + at]);
  }
  return pooling === "mean" ? scaled(vector, width / values.length) : vector;
}

function scaled(vector: Float64Array, factor: number): Float64Array {
  for (let at = 0; at < vector.length; at++) vector[at] *= factor;
  return vector;
}

/** In place. The floor on the length is PyTorch's. */
export function normalized(vector: Float64Array): Float64Array {
  let squares = 0;
  for (const value of vector) squares += value * value;
  return scaled(vector, 1 / Math.max(Math.sqrt(squares), 1e-12));
}
