// Generated from the op table by `npm run generate`. Do not edit.

import { Optimizer, type OptimizerOptions, settingsOf } from "../optimizer.ts";
import type { Schedule } from "../schedules.ts";

export interface SGDOptions extends OptimizerOptions {
  /** How much of the velocity is kept. Default: 0. */
  readonly momentum?: number;
  /** Look one step ahead. Default: false. */
  readonly nesterov?: boolean;
  /** This much of the parameter is added to its gradient. Default: 0. */
  readonly weightDecay?: number;
}

/** Gradient descent, with momentum if asked for. */
export class SGD extends Optimizer {
  constructor(params: object, lr: number | Schedule, options?: SGDOptions) {
    const settings = settingsOf("SGD", options, ["momentum", "nesterov", "weightDecay"]);
    super("sgd", params, lr, [...(settings.momentum ? ["velocity"] : [])], settings);
  }
}

export interface AdamOptions extends OptimizerOptions {
  /** How much of the first and of the second moment is kept. Default: [0.9,0.999]. */
  readonly betas?: readonly [number, number];
  /** Added to the root of the corrected second moment. Default: 1e-8. */
  readonly eps?: number;
  /** This much of the parameter is added to its gradient. Default: 0. */
  readonly weightDecay?: number;
}

/** Adam. See `AdamW` for decoupled weight decay. */
export class Adam extends Optimizer {
  constructor(params: object, lr: number | Schedule = 0.001, options?: AdamOptions) {
    const settings = settingsOf("Adam", options, ["betas", "eps", "weightDecay"]);
    super("adam", params, lr, ["first_moment", "second_moment"], settings);
  }
}

export interface AdamWOptions extends OptimizerOptions {
  /** How much of the first and of the second moment is kept. Default: [0.9,0.999]. */
  readonly betas?: readonly [number, number];
  /** Added to the root of the corrected second moment. Default: 1e-8. */
  readonly eps?: number;
  /** The parameter shrinks by `lr` times this. Default: 0.01. */
  readonly weightDecay?: number;
}

/** Adam with decoupled weight decay. */
export class AdamW extends Optimizer {
  constructor(params: object, lr: number | Schedule = 0.001, options?: AdamWOptions) {
    const settings = settingsOf("AdamW", options, ["betas", "eps", "weightDecay"]);
    super("adamw", params, lr, ["first_moment", "second_moment"], settings);
  }
}

export interface RMSpropOptions extends OptimizerOptions {
  /** How much of the moments is kept. Default: 0.99. */
  readonly alpha?: number;
  /** Added to the root of the second moment. Default: 1e-8. */
  readonly eps?: number;
  /** This much of the parameter is added to its gradient. Default: 0. */
  readonly weightDecay?: number;
  /** How much of the velocity is kept. Default: 0. */
  readonly momentum?: number;
  /** Divide by the gradient's deviation. Default: false. */
  readonly centered?: boolean;
}

/** Divides gradients by their running size. */
export class RMSprop extends Optimizer {
  constructor(params: object, lr: number | Schedule = 0.01, options?: RMSpropOptions) {
    const settings = settingsOf("RMSprop", options, [
      "alpha",
      "eps",
      "weightDecay",
      "momentum",
      "centered",
    ]);
    super(
      "rmsprop",
      params,
      lr,
      [
        "second_moment",
        ...(settings.momentum ? ["velocity"] : []),
        ...(settings.centered ? ["first_moment"] : []),
      ],
      settings,
    );
  }
}

export interface LionOptions extends OptimizerOptions {
  /** How much of the first and of the second moment is kept. Default: [0.9,0.99]. */
  readonly betas?: readonly [number, number];
  /** The parameter shrinks by `lr` times this. Default: 0. */
  readonly weightDecay?: number;
}

/** Steps by the sign of the momentum. */
export class Lion extends Optimizer {
  constructor(params: object, lr: number | Schedule = 0.0001, options?: LionOptions) {
    const settings = settingsOf("Lion", options, ["betas", "weightDecay"]);
    super("lion", params, lr, ["first_moment"], settings);
  }
}

export interface AdafactorOptions extends OptimizerOptions {
  /** The new squares' share is `step` to this power. Default: -0.8. */
  readonly beta2Decay?: number;
  /** The least root of a moment; by default, the dtype's epsilon. Default: null. */
  readonly eps?: number | null;
  /** The least size that a parameter counts as. Default: 0.001. */
  readonly minScale?: number;
  /** The greatest root mean square of an update. Default: 1. */
  readonly d?: number;
  /** The parameter shrinks by `lr` times this. Default: 0. */
  readonly weightDecay?: number;
}

/** Keeps moments only for the rows and columns of a matrix. */
export class Adafactor extends Optimizer {
  constructor(params: object, lr: number | Schedule = 0.01, options?: AdafactorOptions) {
    const settings = settingsOf("Adafactor", options, [
      "beta2Decay",
      "eps",
      "minScale",
      "d",
      "weightDecay",
    ]);
    super("adafactor", params, lr, ["row_moment", "column_moment"], settings);
  }
}

export interface MuonOptions extends OptimizerOptions {
  /** The parameter shrinks by `lr` times this. Default: 0.1. */
  readonly weightDecay?: number;
  /** How much of the moment is kept. Default: 0.95. */
  readonly momentum?: number;
  /** Look one step ahead. Default: true. */
  readonly nesterov?: boolean;
  /** The least norm that the moment is divided by. Default: 1e-7. */
  readonly eps?: number;
  /** How many iterations. Default: 5. */
  readonly nsSteps?: number;
  /** How the rate follows the matrix's shape. Default: "original". */
  readonly adjustLrFn?: "original" | "match_rms_adamw";
}

/** Orthogonalised momentum for matrices `[out, in]` and filters, and AdamW for vectors. */
export class Muon extends Optimizer {
  constructor(params: object, lr: number | Schedule = 0.001, options?: MuonOptions) {
    const settings = settingsOf("Muon", options, [
      "weightDecay",
      "momentum",
      "nesterov",
      "eps",
      "nsSteps",
      "adjustLrFn",
    ]);
    super("muon", params, lr, ["first_moment", "second_moment"], settings);
  }
}
