// Generated from the op table by `npm run generate`. Do not edit.

import { runList, runNamed } from "../dispatch.ts";
import type { Tensor, TensorLike } from "../tensor.ts";

/** A step of Adam (Kingma and Ba, 2015). `step` counts from 1. */
export function adamStep(
  parameter: TensorLike,
  gradient: TensorLike,
  firstMoment: TensorLike,
  secondMoment: TensorLike,
  step: TensorLike,
  lr: TensorLike,
  options?: {
    /** How much of the first moment is kept. Default: 0.9. */
    beta1?: number;
    /** How much of the second moment is kept. Default: 0.999. */
    beta2?: number;
    /** Added to the root of the corrected second moment. Default: 1e-8. */
    eps?: number;
    /** This much of the parameter is added to its gradient. Default: 0. */
    weightDecay?: number;
  },
): Record<"parameter" | "firstMoment" | "secondMoment", Tensor> {
  return runNamed(
    ["parameter", "firstMoment", "secondMoment"],
    "adam_step",
    [parameter, gradient, firstMoment, secondMoment, step, lr],
    options,
  );
}

/** A step of Adam with decoupled weight decay (Loshchilov and Hutter, 2019). `step` counts from 1. */
export function adamwStep(
  parameter: TensorLike,
  gradient: TensorLike,
  firstMoment: TensorLike,
  secondMoment: TensorLike,
  step: TensorLike,
  lr: TensorLike,
  options?: {
    /** How much of the first moment is kept. Default: 0.9. */
    beta1?: number;
    /** How much of the second moment is kept. Default: 0.999. */
    beta2?: number;
    /** Added to the root of the corrected second moment. Default: 1e-8. */
    eps?: number;
    /** The parameter shrinks by `lr` times this. Default: 0.01. */
    weightDecay?: number;
  },
): Record<"parameter" | "firstMoment" | "secondMoment", Tensor> {
  return runNamed(
    ["parameter", "firstMoment", "secondMoment"],
    "adamw_step",
    [parameter, gradient, firstMoment, secondMoment, step, lr],
    options,
  );
}

/** Scales gradients down together, so that their joint norm is at most `maxNorm`. The last output is that norm before clipping. */
export function clipToNorm(
  maxNorm: TensorLike,
  gradients: readonly TensorLike[],
): Promise<Tensor[]> {
  return runList("clip_to_norm", [maxNorm, ...gradients]);
}

/** A step of gradient descent with momentum: `velocity = momentum * velocity + gradient`. */
export function sgdStep(
  parameter: TensorLike,
  gradient: TensorLike,
  velocity: TensorLike,
  lr: TensorLike,
  options?: {
    /** How much of the velocity is kept. Default: 0. */
    momentum?: number;
    /** Look one step ahead. Default: false. */
    nesterov?: boolean;
    /** This much of the parameter is added to its gradient. Default: 0. */
    weightDecay?: number;
  },
): Record<"parameter" | "velocity", Tensor> {
  return runNamed(
    ["parameter", "velocity"],
    "sgd_step",
    [parameter, gradient, velocity, lr],
    options,
  );
}
