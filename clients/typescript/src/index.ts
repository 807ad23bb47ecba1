/** The TypeScript client of tensorwire. `docs/typescript.md` is its manual. */

export type { WaitOptions } from "./channel.ts";
export { arange, asarray } from "./creation.ts";
export { TensorwireError } from "./errors.ts";
export { type TraceOptions, trace } from "./function.ts";
export * as fft from "./ops/fft.ts";
export * as linalg from "./ops/linalg.ts";
export * from "./ops/main.ts";
export * as nn from "./ops/nn.ts";
export * as optim from "./ops/optim.ts";
export * as raw from "./ops/raw.ts";
export {
  astype,
  clip,
  diff,
  einsum,
  pad,
  pow,
  repeat,
  searchsorted,
  tensordot,
} from "./ops/raw.ts";
export { type Scope, scope } from "./scope.ts";
export { type ConnectOptions, connect, type Session, type Stats } from "./session.ts";
export type { DType, NestedArray, Scalar, Spec, TypedArray } from "./spec.ts";
export { type GradientOptions, GradientTape, type Nest, valueAndGrad } from "./tape.ts";
export { Tensor, type TensorLike } from "./tensor.ts";
export { Variable } from "./variable.ts";
