/** Optimiser steps. They are pure: each takes a parameter and its state, and gives the new ones. */

import { floats, requireDType } from "../../../core/dtype.ts";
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
  multiply,
  negative,
  reciprocal,
  square,
  subtract,
} from "../elementwise/arithmetic.ts";
import { expm1, sqrt } from "../elementwise/exponential.ts";
import { greaterEqual, lessEqual, where } from "../elementwise/logic.ts";
import { refuseUnless } from "../guards.ts";
import { scaledNorm } from "../statistics/power-sums.ts";

/** Work is done in the state's dtype, which may be wider than the parameter's. */
function inStateDType(
  parameter: Tensor,
  state: Tensor,
  others: Record<string, Tensor>,
): (x: Tensor) => Tensor {
  requireDType("parameter", parameter.dtype, floats);
  for (const [name, { shape }] of Object.entries(others))
    attributed(name, () => mergeShapes(parameter.shape, shape));
  return (x) => castTo(x, requireDType("the state", state.dtype, floats));
}

const mix = (old: Tensor, fresh: Tensor, keep: number): Tensor =>
  add(multiply(old, keep), multiply(fresh, 1 - keep));

const weightDecay = (doc: string, value: number) => attr.withDefault(attr.float(doc), value);
const coupledDecay = weightDecay("This much of the parameter is added to its gradient.", 0);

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
  weightDecay("The parameter shrinks by `lr` times this.", 0.01),
  true,
);

export const clipToNorm = defineMultiOp({
  name: "clip_to_norm",
  namespace: "optim",
  doc: "Scales gradients down together, so that their joint norm is at most `max_norm`. The last output is that norm before clipping.",
  inputs: ["max_norm", "...gradients"],
  outputs: "list",
  checksValues: true,
  scalarDType: settingDType,
  compose({ max_norm, gradients }) {
    const dtypes = gradients.map(({ dtype }) => requireDType("gradients", dtype, floats));
    const wide = (x: Tensor) => castTo(x, dtypes.includes("float64") ? "float64" : "float32");
    const message = "max_norm must not be negative or NaN";
    const limit = refuseUnless(wide(max_norm), greaterEqual(max_norm, 0n), { message });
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
