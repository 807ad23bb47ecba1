/** The array functions whose arguments take more forms than one op's do. */

import { run } from "./dispatch.ts";
import { invalid } from "./errors.ts";
import type { ArrayOptions } from "./host-arrays.ts";
import * as raw from "./ops/raw.ts";
import { optionsOf } from "./options.ts";
import { owned, scope } from "./scope.ts";
import { defaultSession } from "./session.ts";
import type { DType } from "./spec.ts";
import { type Size, Tensor, type TensorLike } from "./tensor.ts";
import { upload } from "./upload.ts";

/**
 * Copies a number, nested arrays or a typed array to the server; its spec is known at once. A tensor
 * is returned as it is, unless there are options.
 */
export function asarray(data: TensorLike, options: ArrayOptions = {}): Tensor {
  const { dtype, shape } = optionsOf("asarray", options, ["dtype", "shape"]);
  if (!(data instanceof Tensor)) return owned(upload(defaultSession(), data, options));
  return scope(() => {
    const converted = dtype ? raw.astype(data, dtype) : data;
    return shape ? run("reshape", [converted], { shape }) : converted;
  });
}

/** Evenly spaced values from `start` up to `stop`, or from 0 up to `start`. */
export function arange(
  start: Size | bigint,
  stop?: Size | bigint,
  options?: { step?: number | bigint; dtype?: DType },
): Tensor {
  return raw.arange(start, { stop, ...optionsOf("arange", options) });
}

/** Limits each element to the range from `min` to `max`, where null is no limit. NaN propagates. */
export function clip(x: TensorLike, min?: TensorLike | null, max?: TensorLike | null): Tensor {
  if (min == null) return max == null ? raw.identity(x) : run("minimum", [x, max]);
  return max == null ? run("maximum", [x, min]) : raw.clip(x, min, max);
}

/** A sum of products in Einstein's notation, such as `einsum("ij,jk->ik", a, b)`. */
export function einsum(equation: string, ...operands: TensorLike[]): Tensor {
  return raw.einsum(operands, equation);
}

/** Repeats each element along an axis, or else of the flattened tensor, by one count or one each. */
export function repeat(
  x: TensorLike,
  repeats: TensorLike,
  options?: { axis?: number | null },
): Tensor {
  return typeof repeats === "number"
    ? raw.repeatEach(x, repeats, options)
    : raw.repeat(x, repeats, options);
}

/** As `x[start:stop:step, ...]` in Python, with a range for each leading axis. Null is left out. */
export function slice(
  x: TensorLike,
  ...ranges: (readonly [start?: Size | null, stop?: Size | null, step?: number])[]
): Tensor {
  if (!ranges.every(Array.isArray))
    throw invalid("slice: needs a [start, stop, step] for each axis, as in slice(x, [0, 2])");
  const column = (at: number, absent: number | null) => ranges.map((range) => range[at] ?? absent);
  return run("slice", [x], {
    axes: [...ranges.keys()],
    starts: column(0, null),
    stops: column(1, null),
    steps: column(2, 1),
  });
}
