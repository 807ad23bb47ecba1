// Generated from the op table by `npm run generate`. Do not edit.

import { run } from "../dispatch.ts";
import { optionsOf } from "../options.ts";
import type { DType } from "../spec.ts";
import type { Size, Tensor, TensorLike } from "../tensor.ts";

/** For each row of `logits`, an index drawn with the probabilities that `softmax` gives. */
export function categorical(logits: TensorLike): Tensor {
  return run("random_categorical", [logits]);
}

/**
 * Integers spread evenly from `low` up to, and not including, `high`. A range that is empty, or leaves the dtype, is an error.
 * @param shape The shape of the result.
 */
export function integers(
  shape: Size | readonly Size[],
  low: TensorLike,
  high: TensorLike,
  options?: {
    /** An integer dtype. Default: "int64". */
    dtype?: DType;
  },
): Tensor {
  return run("random_integers", [low, high], { shape, ...optionsOf("integers", options) });
}

/**
 * Normally distributed floats, by the Box-Muller transform.
 * @param shape The shape of the result.
 */
export function normal(
  shape: Size | readonly Size[] = [],
  options?: {
    /** Default: 0. */
    mean?: TensorLike;
    /** Default: 1. */
    stddev?: TensorLike;
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Tensor {
  const { mean = 0, stddev = 1, dtype } = optionsOf("normal", options, ["mean", "stddev", "dtype"]);
  return run("random_normal", [mean, stddev], { shape, dtype });
}

/**
 * Floats spread evenly from `low` up to, and not including, `high`.
 * @param shape The shape of the result.
 */
export function uniform(
  shape: Size | readonly Size[] = [],
  options?: {
    /** Default: 0. */
    low?: TensorLike;
    /** Default: 1. */
    high?: TensorLike;
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Tensor {
  const { low = 0, high = 1, dtype } = optionsOf("uniform", options, ["low", "high", "dtype"]);
  return run("random_uniform", [low, high], { shape, dtype });
}
