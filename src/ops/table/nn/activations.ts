/** Activations beyond `relu` and `softmax`. Gradients at the kinks are TensorFlow's. */

import { floats, requireDType } from "../../../core/dtype.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { unary } from "../../elementwise.ts";
import { abs, add, multiply, negative } from "../elementwise/arithmetic.ts";
import { erfc, expm1, sigmoid } from "../elementwise/exponential.ts";
import { greater, greaterEqual, where } from "../elementwise/logic.ts";
import { relu } from "./basic.ts";

function activation<S extends Record<string, attr.Attr<unknown>>>(
  name: string,
  doc: string,
  attrs: S,
  formula: (x: Tensor, attrs: { [K in keyof S]: ReturnType<S[K]["parse"]> }) => Tensor,
) {
  return defineOp({
    name,
    namespace: "nn",
    doc,
    inputs: ["x"],
    attrs,
    infer: ({ x }) => ({ dtype: requireDType("x", x.dtype, floats), shape: x.shape }),
    compose: (args) => formula(args.x, args),
  });
}

/** Past this, each gate is exactly 0 or 1. */
const saturated = 1e4;

/** `x * gate(x)`. The gate never sees a huge value, whose product with a slope of 0 could be NaN. */
function gated(x: Tensor, gate: (x: Tensor) => Tensor): Tensor {
  const moderate = where(greater(abs(x), saturated), 0, x);
  return where(greater(x, saturated), x, multiply(moderate, gate(moderate)));
}

export const gelu = activation(
  "gelu",
  "`x` times the standard normal distribution function at `x`.",
  { approximate: attr.withDefault(attr.bool("Use the tanh formula, as GPT-2 does."), false) },
  (x, { approximate }) =>
    gated(x, (y) => {
      if (!approximate) return multiply(erfc(multiply(y, -Math.SQRT1_2)), 0.5);
      // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel below zero.
      const cubic = multiply(y, add(multiply(multiply(y, y), 0.044715), 1));
      return sigmoid(multiply(cubic, Math.sqrt(8 / Math.PI)));
    }),
);

export const silu = activation("silu", "`x * sigmoid(x)`, also called swish.", {}, (x) =>
  gated(x, sigmoid),
);

export const relu6 = activation("relu6", "`x` clipped to the range 0 to 6.", {}, (x) =>
  where(greaterEqual(x, 6), 6, relu(x)),
);

export const leakyRelu = activation(
  "leaky_relu",
  "`x` where it is positive, and `alpha * x` elsewhere.",
  { alpha: attr.withDefault(attr.float("The slope below zero."), 0.2) },
  (x, { alpha }) => where(greater(x, 0), x, multiply(x, alpha)),
);

/** `expm1` never sees a positive value, whose overflow would turn the gradient into NaN. */
function exponentialLinear(x: Tensor, alpha: number): Tensor {
  const positive = greaterEqual(x, 0);
  return where(positive, x, multiply(expm1(where(positive, 0, x)), alpha));
}

export const elu = activation(
  "elu",
  "`x` where it is positive, and `alpha * expm1(x)` elsewhere.",
  { alpha: attr.withDefault(attr.float("The limit below zero, negated."), 1) },
  (x, { alpha }) => exponentialLinear(x, alpha),
);

// The constants that make mean 0 and variance 1 a fixed point, from Klambauer et al. (2017).
export const selu = activation("selu", "The self-normalising, scaled `elu`.", {}, (x) =>
  multiply(exponentialLinear(x, 1.6732632423543772), 1.0507009873554805),
);

export const softplus = unary({
  name: "softplus",
  namespace: "nn",
  doc: "`log(1 + exp(x))`, without overflow.",
  dtypes: floats,
  lower: (p, x) =>
    p.map(
      "add",
      p.map("maximum", x, 0),
      p.map("log1p", p.map("exp", p.map("negate", p.map("abs", x)))),
    ),
  gradient: ({ upstream, x }) => multiply(upstream, sigmoid(x)),
});

export const logSigmoid = activation(
  "log_sigmoid",
  "`log(sigmoid(x))`, without underflow.",
  {},
  (x) => negative(softplus(negative(x))),
);
