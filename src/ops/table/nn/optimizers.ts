/** Optimiser steps. They are pure: each takes a parameter and its state, and gives the new ones. */

import { floats, inexact, isComplex, promote, realOf, requireDType } from "../../../core/dtype.ts";
import { mergeShapes } from "../../../core/shape.ts";
import { attributed } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp } from "../../define.ts";
import { settingDType } from "../../widening.ts";
import { zerosLike } from "../arrays/creation.ts";
import { castTo, stopGradient } from "../arrays/structure.ts";
import {
  add,
  clip,
  divide,
  maximum,
  multiply,
  negative,
  reciprocal,
  sign,
  square,
  subtract,
} from "../elementwise/arithmetic.ts";
import { expm1, sqrt } from "../elementwise/exponential.ts";
import { greaterEqual, lessEqual, where } from "../elementwise/logic.ts";
import { refuseUnless } from "../guards.ts";
import { scaledNorm } from "../statistics/power-sums.ts";

/** Work is done in the state's dtype, which may be wider than the parameter's. */
export function inStateDType(
  parameter: Tensor,
  state: Tensor,
  others: Record<string, Tensor>,
): (x: Tensor) => Tensor {
  requireDType("parameter", parameter.dtype, floats);
  for (const [name, { shape }] of Object.entries(others))
    attributed(name, () => mergeShapes(parameter.shape, shape));
  return (x) => castTo(x, requireDType("the state", state.dtype, floats));
}

export const mix = (old: Tensor, fresh: Tensor, keep: number): Tensor =>
  add(multiply(old, keep), multiply(fresh, 1 - keep));

const weightDecay = (doc: string, value: number) => attr.withDefault(attr.float(doc), value);
const coupledDecay = weightDecay("This much of the parameter is added to its gradient.", 0);
export const decoupledDecay = (value: number) =>
  weightDecay("The parameter shrinks by `lr` times this.", value);

export const shrunk = (value: Tensor, lr: Tensor, decay: number): Tensor =>
  decay ? subtract(value, multiply(value, multiply(lr, decay))) : value;

export const sgdStep = defineMultiOp({
  name: "sgd_step",
  namespace: "optim",
  doc: "A step of gradient descent with momentum: `velocity = momentum * velocity + gradient`.",
  inputs: ["parameter", "gradient", "velocity", "lr"],
  attrs: {
    momentum: attr.withDefault(attr.float("How much of the velocity is kept."), 0),
    nesterov: attr.withDefault(attr.bool("Look one step ahead."), false),
    weight_decay: coupledDecay,
  },
  scalarDType: settingDType,
  outputs: ["parameter", "velocity"],
  compose({ parameter, gradient, velocity, lr, momentum, nesterov, weight_decay }) {
    const wide = inStateDType(parameter, velocity, { gradient });
    const value = wide(parameter);
    const slope = weight_decay
      ? add(wide(gradient), multiply(value, weight_decay))
      : wide(gradient);
    // Without momentum the velocity is unused, and may be a scalar.
    const next = momentum ? add(multiply(velocity, momentum), slope) : velocity;
    const direction =
      momentum && !nesterov ? next : momentum ? add(slope, multiply(next, momentum)) : slope;
    return [castTo(subtract(value, multiply(direction, wide(lr))), parameter.dtype), next];
  },
});

/**
 * An infinite second moment would stop its parameter for good. Adam's step does not depend on the
 * size of so large a gradient, so that is limited. An infinite one still gives NaN.
 */
function squarable(x: Tensor): Tensor {
  const limit = x.dtype === "float64" ? 2 ** 511 : 2 ** 63;
  return add(clip(x, -limit, limit), multiply(x, 0));
}

function adam(name: string, doc: string, weight_decay: typeof coupledDecay, decoupled: boolean) {
  return defineMultiOp({
    name,
    namespace: "optim",
    doc: `${doc} \`step\` counts from 1.`,
    inputs: ["parameter", "gradient", "first_moment", "second_moment", "step", "lr"],
    standalone: ["step"],
    scalarDType: settingDType,
    attrs: {
      beta1: attr.withDefault(attr.float("How much of the first moment is kept."), 0.9),
      beta2: attr.withDefault(attr.float("How much of the second moment is kept."), 0.999),
      eps: attr.withDefault(attr.float("Added to the root of the corrected second moment."), 1e-8),
      weight_decay,
    },
    outputs: ["parameter", "first_moment", "second_moment"],
    compose({
      parameter,
      gradient,
      first_moment,
      second_moment,
      step,
      lr,
      beta1,
      beta2,
      eps,
      weight_decay,
    }) {
      const wide = inStateDType(parameter, first_moment, { gradient, first_moment, second_moment });
      const value = wide(parameter);
      const decayed = (x: Tensor, applies: boolean) =>
        applies && weight_decay ? add(x, multiply(value, weight_decay)) : x;
      const slope = squarable(decayed(wide(gradient), !decoupled));
      const [first, second] = [
        mix(first_moment, slope, beta1),
        mix(second_moment, square(slope), beta2),
      ];
      // 1 - beta ** step, without the cancellation of its first steps.
      const corrected = (x: Tensor, beta: number) =>
        divide(x, negative(expm1(multiply(wide(step), Math.log(beta)))));
      const direction = divide(corrected(first, beta1), add(sqrt(corrected(second, beta2)), eps));
      return [
        castTo(subtract(value, multiply(decayed(direction, decoupled), wide(lr))), parameter.dtype),
        first,
        second,
      ];
    },
  });
}

export const adamStep = adam(
  "adam_step",
  "A step of Adam (Kingma and Ba, 2015).",
  coupledDecay,
  false,
);

export const adamwStep = adam(
  "adamw_step",
  "A step of Adam with decoupled weight decay (Loshchilov and Hutter, 2019).",
  decoupledDecay(0.01),
  true,
);

export const rmspropStep = defineMultiOp({
  name: "rmsprop_step",
  namespace: "optim",
  doc: "A step of RMSprop, in PyTorch's form. A `velocity` or `first_moment` that is unused may be a scalar.",
  inputs: ["parameter", "gradient", "second_moment", "velocity", "first_moment", "lr"],
  scalarDType: settingDType,
  attrs: {
    alpha: attr.withDefault(attr.float("How much of the moments is kept."), 0.99),
    eps: attr.withDefault(attr.float("Added to the root of the second moment."), 1e-8),
    weight_decay: coupledDecay,
    momentum: attr.withDefault(attr.float("How much of the velocity is kept."), 0),
    centered: attr.withDefault(attr.bool("Divide by the gradient's deviation."), false),
  },
  outputs: ["parameter", "second_moment", "velocity", "first_moment"],
  compose({ parameter, gradient, second_moment, velocity, first_moment, lr, ...settings }) {
    const { alpha, eps, weight_decay, momentum, centered } = settings;
    const wide = inStateDType(parameter, second_moment, { gradient, second_moment });
    const value = wide(parameter);
    const slope = squarable(
      weight_decay ? add(wide(gradient), multiply(value, weight_decay)) : wide(gradient),
    );
    const second = mix(second_moment, square(slope), alpha);
    const first = centered ? mix(first_moment, slope, alpha) : first_moment;
    // Rounding can take the variance of a steady gradient below zero.
    const spread = centered ? maximum(subtract(second, square(first)), 0) : second;
    const scaled = divide(slope, add(sqrt(spread), eps));
    const next = momentum ? add(multiply(velocity, momentum), scaled) : velocity;
    const moved = subtract(value, multiply(momentum ? next : scaled, wide(lr)));
    return [castTo(moved, parameter.dtype), second, next, first];
  },
});

export const lionStep = defineMultiOp({
  name: "lion_step",
  namespace: "optim",
  doc: "A step of Lion (Chen and others, 2023), which moves each element by `lr` against the sign of its momentum.",
  inputs: ["parameter", "gradient", "first_moment", "lr"],
  scalarDType: settingDType,
  attrs: {
    beta1: attr.withDefault(attr.float("The moment's share of the direction."), 0.9),
    beta2: attr.withDefault(attr.float("How much of the moment is kept."), 0.99),
    weight_decay: decoupledDecay(0),
  },
  outputs: ["parameter", "first_moment"],
  compose({ parameter, gradient, first_moment, lr, beta1, beta2, weight_decay }) {
    const wide = inStateDType(parameter, first_moment, { gradient, first_moment });
    const [value, slope, rate] = [parameter, gradient, lr].map(wide);
    const change = multiply(sign(mix(first_moment, slope, beta1)), rate);
    const moved = subtract(shrunk(value, rate, weight_decay), change);
    return [castTo(moved, parameter.dtype), mix(first_moment, slope, beta2)];
  },
});

export const clipToNorm = defineMultiOp({
  name: "clip_to_norm",
  namespace: "optim",
  doc: "Scales gradients down together, so that their joint norm is at most `max_norm`. The last output is that norm before clipping.",
  inputs: ["max_norm", "...gradients"],
  outputs: "list",
  checksValues: true,
  scalarDType: settingDType,
  compose({ max_norm, gradients }) {
    const dtypes = gradients.map(({ dtype }) => requireDType("gradients", dtype, inexact));
    const float = dtypes.map(realOf).includes("float64") ? "float64" : "float32";
    const wide = (x: Tensor) => castTo(x, isComplex(x.dtype) ? promote(x.dtype, float) : float);
    const message = "max_norm must not be negative or NaN";
    const bound = castTo(max_norm, float);
    const limit = refuseUnless(bound, greaterEqual(bound, 0n), { message });
    const [root, given] = scaledNorm(
      gradients.length > 0 ? gradients.map(wide) : [zerosLike(limit)],
    );
    const unit = stopGradient(given);
    const norm = multiply(root, unit);
    const fits = lessEqual(norm, limit);
    // In two steps, since the norm, or the ratio of the limit to it, may be out of range.
    const first = where(fits, 1, reciprocal(unit));
    const second = divide(where(fits, 1, limit), where(fits, 1, root));
    const clipped = (x: Tensor) => castTo(multiply(multiply(wide(x), first), second), x.dtype);
    return [...gradients.map(clipped), norm];
  },
});
