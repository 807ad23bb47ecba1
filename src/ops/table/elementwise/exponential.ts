/** Roots, exponentials, logarithms, and the S-shaped functions that are made of them. */

import { floats, isComplex } from "../../../core/dtype.ts";
import type { Tensor } from "../../context.ts";
import { binary, elementary, unary } from "../../elementwise.ts";
import { add, divide, multiply, negative, square, subtract } from "./arithmetic.ts";
import { real } from "./complex.ts";
import { isinf } from "./floating-point.ts";
import { equal, less, logicalAnd, where } from "./logic.ts";

export const sqrt = elementary({
  name: "sqrt",
  doc: "The square root of each element; NaN for a real one below zero.",
  gradient: ({ upstream, output }) => divide(upstream, multiply(output, 2)),
});

export const rsqrt = unary({
  name: "rsqrt",
  doc: "`1 / sqrt(x)` for each element.",
  dtypes: floats,
  lower: (p, x) => p.map("divide", 1, p.map("sqrt", x)),
  gradient: ({ upstream, output }) =>
    multiply(multiply(multiply(upstream, multiply(output, -0.5)), output), output),
});

export const exp = elementary({
  name: "exp",
  doc: "`e` to the power of each element.",
  gradient: ({ upstream, output }) => multiply(upstream, output),
});

export const expm1 = elementary({
  name: "expm1",
  doc: "`exp(x) - 1` for each element, accurate near zero.",
  gradient: ({ upstream, x }): Tensor => multiply(upstream, exp(x)),
});

export const log = elementary({
  name: "log",
  doc: "The natural logarithm of each element; NaN for a real one below zero.",
  gradient: ({ upstream, x }) => divide(upstream, x),
});

export const log1p = elementary({
  name: "log1p",
  doc: "`log(1 + x)` for each element, accurate near zero.",
  gradient: ({ upstream, x }) => divide(upstream, add(x, 1)),
});

export const log2 = elementary({
  name: "log2",
  doc: "The base-2 logarithm of each element.",
  gradient: ({ upstream, x }) => divide(multiply(upstream, Math.LOG2E), x),
});

export const log10 = elementary({
  name: "log10",
  doc: "The base-10 logarithm of each element.",
  gradient: ({ upstream, x }) => divide(multiply(upstream, Math.LOG10E), x),
});

/** The part of `exp(x) + exp(other)` that is `exp(x)`. Equal infinities share evenly. */
function share(x: Tensor, other: Tensor): Tensor {
  return sigmoid(where(logicalAnd(equal(x, other), isinf(x)), 0, subtract(x, other)));
}

export const logaddexp = binary({
  name: "logaddexp",
  doc: "`log(exp(x1) + exp(x2))` for each element, without overflow.",
  dtypes: floats,
  lower: (p, x1, x2) => p.map("logAddExp", x1, x2),
  gradient: {
    x1: ({ upstream, x1, x2 }) => multiply(upstream, share(x1, x2)),
    x2: ({ upstream, x1, x2 }) => multiply(upstream, share(x2, x1)),
  },
});

export const tanh = elementary({
  name: "tanh",
  doc: "The hyperbolic tangent of each element.",
  gradient: ({ upstream, x }): Tensor => multiply(upstream, tanhSlope(x)),
});

/** `1 - tanh(x)^2`, which would cancel where `tanh` nears 1. */
export function tanhSlope(x: Tensor): Tensor {
  if (!isComplex(x.dtype)) return multiply(sigmoidSlope(multiply(x, 2)), 4);
  const root = exp(where(less(real(x), 0), x, negative(x)));
  return square(divide(multiply(root, 2), add(square(root), 1)));
}

export const sigmoid = unary({
  name: "sigmoid",
  doc: "`1 / (1 + exp(-x))` for each element, without overflow.",
  dtypes: floats,
  lower: (p, x) => p.map("sigmoid", x),
  gradient: ({ upstream, x }) => multiply(upstream, sigmoidSlope(x)),
});

const sigmoidSlope = unary({
  name: "sigmoid_slope",
  namespace: "raw",
  doc: "The derivative of `sigmoid`, accurate where that has rounded to 1.",
  dtypes: floats,
  lower(p, x) {
    const power = p.map("exp", p.map("negate", p.map("abs", x)));
    const total = p.map("add", power, 1);
    return p.map("divide", power, p.map("multiply", total, total));
  },
  gradient: ({ upstream, x, output }): Tensor =>
    multiply(upstream, multiply(output, tanh(multiply(x, -0.5)))),
});

const erfSlope = (x: Tensor): Tensor => multiply(exp(negative(square(x))), 2 / Math.sqrt(Math.PI));

export const erf = unary({
  name: "erf",
  doc: "The error function of each element.",
  dtypes: floats,
  lower: (p, x) => p.map("erf", x),
  gradient: ({ upstream, x }) => multiply(upstream, erfSlope(x)),
});

export const erfc = unary({
  name: "erfc",
  doc: "`1 - erf(x)` for each element, accurate for large ones.",
  dtypes: floats,
  lower: (p, x) => p.map("erfc", x),
  gradient: ({ upstream, x }) => negative(multiply(upstream, erfSlope(x))),
});
