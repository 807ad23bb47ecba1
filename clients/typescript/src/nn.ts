/** Ops for neural nets. Channels come last. */

import { invalid } from "./errors.ts";
import { identity } from "./ops/raw.ts";
import { optionsOf } from "./options.ts";
import { draw } from "./random-state.ts";
import type { Tensor, TensorLike } from "./tensor.ts";

export * from "./ops/nn.ts";

/** Zeroes each element with probability `rate`, and scales the rest to keep the mean. */
export function dropout(x: TensorLike, rate: TensorLike, options?: { training?: boolean }): Tensor {
  const { training = true } = optionsOf("dropout", options, ["training"]);
  if (typeof rate === "number" && !(rate >= 0 && rate <= 1))
    throw invalid(`dropout: rate must be from 0 to 1, got ${rate}`);
  return training ? draw("random_dropout", [x, rate]) : identity(x);
}
