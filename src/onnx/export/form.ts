/** What an op's ONNX form is given, and gives. */

import { type DType, widened } from "../../core/dtype.ts";
import type { TensorSpec } from "../../core/spec.ts";
import type { Builder, Value } from "./builder.ts";

/** The op's inputs and attrs by name. `dtype` is that of its first output. */
export type Args<Own = unknown> = Own &
  Readonly<Record<"x" | "x1" | "x2" | "like" | "indices", Value>> & {
    readonly dtype: DType;
    readonly outputs: readonly TensorSpec[];
  };

/** The results are then cast to the op's dtypes. With none, the op's composition is used. */
export type Form = (g: Builder, args: never) => Value | readonly Value[] | undefined;

export type Forms = Readonly<Record<string, Form>>;

/** Converted to `dtype` and then, as our own kernels do with half floats, to float32. */
export const working = (g: Builder, x: Value, dtype: DType): Value =>
  g.cast(g.cast(x, dtype), widened(dtype));
