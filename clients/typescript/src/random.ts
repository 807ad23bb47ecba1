/** Counter-based random numbers, made on the server. A seed gives the same ones in every SDK. */

import { invalid } from "./errors.ts";
import { take, zeros } from "./ops/main.ts";
import { extent } from "./ops/raw.ts";
import { optionsOf } from "./options.ts";
import { draw, randomState } from "./random-state.ts";
import { scope } from "./scope.ts";
import { defaultSession } from "./session.ts";
import type { DType } from "./spec.ts";
import type { Tensor, TensorLike } from "./tensor.ts";

type Shape = number | readonly number[];

const isNumber = (x: unknown): x is number | bigint => ["number", "bigint"].includes(typeof x);

/** Makes the default session's draws repeatable. Without it, they start from system entropy. */
export function seed(value: number | bigint): void {
  setState(BigUint64Array.of(BigInt(value), 0n));
}

/** The default session's key and counter. */
export function getState(): Promise<BigUint64Array> {
  return randomState(defaultSession()).data() as Promise<BigUint64Array>;
}

/** Returns to a state that `getState` gave. */
export function setState(state: TensorLike): void {
  randomState(defaultSession()).assign(state);
}

/** Floats spread evenly from `low` up to, and not including, `high`; by default, 0 and 1. */
export function uniform(
  shape: Shape = [],
  options?: { low?: TensorLike; high?: TensorLike; dtype?: DType },
): Tensor {
  const { low = 0, high = 1, dtype } = optionsOf("uniform", options, ["low", "high", "dtype"]);
  if (isNumber(low) && isNumber(high) && !(low <= high))
    throw invalid(`uniform: needs low <= high, got ${low} and ${high}`);
  return draw("random_uniform", [low, high], { shape, dtype });
}

/** Normally distributed floats; by default, of mean 0 and standard deviation 1. */
export function normal(
  shape: Shape = [],
  options?: { mean?: TensorLike; stddev?: TensorLike; dtype?: DType },
): Tensor {
  const { mean = 0, stddev = 1, dtype } = optionsOf("normal", options, ["mean", "stddev", "dtype"]);
  return draw("random_normal", [mean, stddev], { shape, dtype });
}

/** Integers from `low` up to, and not including, `high`; int64 by default. */
export function integers(
  shape: Shape,
  low: TensorLike,
  high: TensorLike,
  options?: { dtype?: DType },
): Tensor {
  const { dtype } = optionsOf("integers", options, ["dtype"]);
  if (isNumber(low) && isNumber(high) && !(low < high))
    throw invalid(`integers: needs low < high, got ${low} and ${high}`);
  return draw("random_integers", [low, high], { shape, dtype });
}

/** The integers below `x` in random order or, for a tensor, its rows in random order. */
export function permutation(x: TensorLike): Tensor {
  return scope(() =>
    isNumber(x)
      ? draw("random_permutation", [zeros(Number(x), { dtype: "bool" })])
      : take(x, draw("random_permutation", [extent(x, 0)]), { axis: 0 }),
  );
}

/** For each row of `logits`, an index drawn with the probabilities that `softmax` gives. */
export function categorical(logits: TensorLike): Tensor {
  return draw("random_categorical", [logits]);
}
