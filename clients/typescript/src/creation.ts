/** The ways to make a tensor that the op table does not spell out. */

import { run } from "./dispatch.ts";
import { scopeFor } from "./scope.ts";
import { defaultSession } from "./session.ts";
import type { DType, NestedArray, TypedArray } from "./spec.ts";
import type { Tensor } from "./tensor.ts";
import { type ArrayOptions, upload } from "./upload.ts";

/** Copies a number, nested arrays or a typed array to the server. Its spec is known at once. */
export function asarray(data: NestedArray | TypedArray, options?: ArrayOptions): Tensor {
  const tensor = upload(defaultSession(), data, options);
  scopeFor()?.add(tensor);
  return tensor;
}

/** Evenly spaced values from `start` up to `stop`, or from 0 up to `start`. */
export function arange(
  start: number | bigint,
  stop?: number | bigint,
  options?: { step?: number | bigint; dtype?: DType },
): Tensor {
  return run("arange", [], { start, stop, ...options });
}
