/** The TypeScript client of tensorwire. `docs/typescript.md` is its manual. */

export * from "./arrays.ts";
export { cond, whileLoop } from "./control.ts";
export { device, devices, toDevice } from "./devices.ts";
export { TensorwireError } from "./errors.ts";
export { type FunctionOptions, traced as function } from "./function.ts";
export { customGradient, grad, jvp, valueAndGrad } from "./gradients.ts";
export type { ArrayOptions } from "./host-arrays.ts";
export * as io from "./io.ts";
export { attach, forget, type Kept, keep, kept } from "./kept.ts";
export * as nn from "./nn.ts";
export * as onnx from "./onnx.ts";
export * as fft from "./ops/fft.ts";
export * as linalg from "./ops/linalg.ts";
export * from "./ops/main.ts";
export * as raw from "./ops/raw.ts";
export { astype, diff, index, indexPut, searchsorted, shape } from "./ops/raw.ts";
export * as optim from "./optim.ts";
export type { PublishedArray, PublishedInput, PublishedReply } from "./published.ts";
export * as random from "./random.ts";
export { type Scope, scope } from "./scope.ts";
export { type ConnectOptions, connect, type Session, type Stats } from "./session.ts";
export type {
  Complex,
  DeclaredSpec,
  DType,
  NestedArray,
  Scalar,
  Spec,
  TypedArray,
} from "./spec.ts";
export { type GradientOptions, GradientTape } from "./tape.ts";
export { type Nest, type Size, Tensor, type TensorLike } from "./tensor.ts";
export { Variable } from "./variable.ts";
export { type Axes, vmap } from "./vmap.ts";
export type { WaitOptions } from "./wire/channel.ts";

// A group of its own, or the formatter would put `scope` under the tag too.

/** @internal For node.ts. */
export { carryScopesWith } from "./scope.ts";
