// Generated from the op table by `npm run generate`. Do not edit.

import { runList, runNamed } from "../dispatch.ts";
import type { Tensor, TensorLike } from "../tensor.ts";

/** A step of Adafactor (Shazeer and Stern, 2018), in PyTorch's form. The moments are means of the squared gradient along the last axis and the one before it. A vector keeps all its squares in `rowMoment`. `step` counts from 1. */
export function adafactorStep(
  parameter: TensorLike,
  gradient: TensorLike,
  rowMoment: TensorLike,
  columnMoment: TensorLike,
  step: TensorLike,
  lr: TensorLike,
  options?: {
    /** The new squares' share is `step` to this power. Default: -0.8. */
    beta2Decay?: number;
    /** The least root of a moment; by default, the dtype's epsilon. */
    eps?: number | null;
    /** The least size that a parameter counts as. Default: 0.001. */
    minScale?: number;
    /** The greatest root mean square of an update. Default: 1. */
    d?: number;
    /** The parameter shrinks by `lr` times this. Default: 0. */
    weightDecay?: number;
  },
): Record<"parameter" | "rowMoment" | "columnMoment", Tensor> {
  return runNamed(
    ["parameter", "rowMoment", "columnMoment"],
    "adafactor_step",
    [parameter, gradient, rowMoment, columnMoment, step, lr],
    options,
  );
}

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

/** A step of Lion (Chen and others, 2023), which moves each element by `lr` against the sign of its momentum. */
export function lionStep(
  parameter: TensorLike,
  gradient: TensorLike,
  firstMoment: TensorLike,
  lr: TensorLike,
  options?: {
    /** The moment's share of the direction. Default: 0.9. */
    beta1?: number;
    /** How much of the moment is kept. Default: 0.99. */
    beta2?: number;
    /** The parameter shrinks by `lr` times this. Default: 0. */
    weightDecay?: number;
  },
): Record<"parameter" | "firstMoment", Tensor> {
  return runNamed(
    ["parameter", "firstMoment"],
    "lion_step",
    [parameter, gradient, firstMoment, lr],
    options,
  );
}

/** A step of Muon (Jordan, 2024) on a matrix `[out, in]`: momentum, made nearly orthogonal by Newton-Schulz iterations. */
export function muonStep(
  parameter: TensorLike,
  gradient: TensorLike,
  firstMoment: TensorLike,
  lr: TensorLike,
  options?: {
    /** The parameter shrinks by `lr` times this. Default: 0.1. */
    weightDecay?: number;
    /** How much of the moment is kept. Default: 0.95. */
    momentum?: number;
    /** Look one step ahead. Default: true. */
    nesterov?: boolean;
    /** The least norm that the moment is divided by. Default: 1e-7. */
    eps?: number;
    /** How many iterations. Default: 5. */
    nsSteps?: number;
    /** How the rate follows the matrix's shape. Default: "original". */
    adjustLrFn?: "original" | "match_rms_adamw";
  },
): Record<"parameter" | "firstMoment", Tensor> {
  return runNamed(
    ["parameter", "firstMoment"],
    "muon_step",
    [parameter, gradient, firstMoment, lr],
    options,
  );
}

/** A step of RMSprop, in PyTorch's form. A `velocity` or `firstMoment` that is unused may be a scalar. */
export function rmspropStep(
  parameter: TensorLike,
  gradient: TensorLike,
  secondMoment: TensorLike,
  velocity: TensorLike,
  firstMoment: TensorLike,
  lr: TensorLike,
  options?: {
    /** How much of the moments is kept. Default: 0.99. */
    alpha?: number;
    /** Added to the root of the second moment. Default: 1e-8. */
    eps?: number;
    /** This much of the parameter is added to its gradient. Default: 0. */
    weightDecay?: number;
    /** How much of the velocity is kept. Default: 0. */
    momentum?: number;
    /** Divide by the gradient's deviation. Default: false. */
    centered?: boolean;
  },
): Record<"parameter" | "secondMoment" | "velocity" | "firstMoment", Tensor> {
  return runNamed(
    ["parameter", "secondMoment", "velocity", "firstMoment"],
    "rmsprop_step",
    [parameter, gradient, secondMoment, velocity, firstMoment, lr],
    options,
  );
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
