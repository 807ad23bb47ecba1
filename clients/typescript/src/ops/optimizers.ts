// Generated from the op table by `npm run generate`. Do not edit.

import { Optimizer } from "../optimizer.ts";
import { optionsOf } from "../options.ts";

export interface SGDOptions {
  /** How much of the velocity is kept. Default: 0. */
  readonly momentum?: number;
  /** Look one step ahead. Default: false. */
  readonly nesterov?: boolean;
  /** This much of the parameter is added to its gradient. Default: 0. */
  readonly weightDecay?: number;
}

/** Gradient descent, with momentum if asked for. */
export class SGD extends Optimizer {
  constructor(params: object, lr: number, options?: SGDOptions) {
    const settings = optionsOf("SGD", options, ["momentum", "nesterov", "weightDecay"]);
    super("sgd", params, lr, [...(settings.momentum ? ["velocity"] : [])], settings);
  }
}

export interface AdamOptions {
  /** How much of the first and of the second moment is kept. Default: [0.9,0.999]. */
  readonly betas?: readonly [number, number];
  /** Added to the root of the corrected second moment. Default: 1e-8. */
  readonly eps?: number;
  /** This much of the parameter is added to its gradient. Default: 0. */
  readonly weightDecay?: number;
}

/** Adam. See `AdamW` for decoupled weight decay. */
export class Adam extends Optimizer {
  constructor(params: object, lr = 0.001, options?: AdamOptions) {
    const settings = optionsOf("Adam", options, ["betas", "eps", "weightDecay"]);
    super("adam", params, lr, ["first_moment", "second_moment"], settings);
  }
}

export interface AdamWOptions {
  /** How much of the first and of the second moment is kept. Default: [0.9,0.999]. */
  readonly betas?: readonly [number, number];
  /** Added to the root of the corrected second moment. Default: 1e-8. */
  readonly eps?: number;
  /** The parameter shrinks by `lr` times this. Default: 0.01. */
  readonly weightDecay?: number;
}

/** Adam with decoupled weight decay. */
export class AdamW extends Optimizer {
  constructor(params: object, lr = 0.001, options?: AdamWOptions) {
    const settings = optionsOf("AdamW", options, ["betas", "eps", "weightDecay"]);
    super("adamw", params, lr, ["first_moment", "second_moment"], settings);
  }
}
