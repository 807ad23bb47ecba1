/** Ops for neural nets. Channels come last. */

import { run } from "./dispatch.ts";
import { identity } from "./ops/raw.ts";
import { optionsOf } from "./options.ts";
import type { Tensor, TensorLike } from "./tensor.ts";

export * from "./ops/nn.ts";

/** Zeroes each element with probability `rate`, and scales the rest to keep the mean. */
export function dropout(x: TensorLike, rate: TensorLike, options?: { training?: boolean }): Tensor {
  const { training = true } = optionsOf("dropout", options, ["training"]);
  return training ? run("random_dropout", [x, rate]) : identity(x);
}
