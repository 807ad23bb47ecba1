/** Roots, exponentials, logarithms and hyperbolic functions. */

import { floats } from "../../core/dtype.ts";
import type { Tensor } from "../context.ts";
import { unary } from "../elementwise.ts";
import { add, divide, multiply, square, subtract } from "./arithmetic.ts";

export const sqrt = unary({
  name: "sqrt",
  doc: "The square root of each element; NaN below zero.",
  dtypes: floats,
  lower: (p, x) => p.map("sqrt", x),
  gradient: ({ upstream, output }) => divide(upstream, multiply(output, 2)),
});

export const exp = unary({
  name: "exp",
  doc: "`e` to the power of each element.",
  dtypes: floats,
  lower: (p, x) => p.map("exp", x),
  gradient: ({ upstream, output }) => multiply(upstream, output),
});

export const expm1 = unary({
  name: "expm1",
  doc: "`exp(x) - 1` for each element, accurate near zero.",
  dtypes: floats,
  lower: (p, x) => p.map("expm1", x),
  gradient: ({ upstream, x }): Tensor => multiply(upstream, exp(x)),
});

export const log = unary({
  name: "log",
  doc: "The natural logarithm of each element; NaN below zero.",
  dtypes: floats,
  lower: (p, x) => p.map("log", x),
  gradient: ({ upstream, x }) => divide(upstream, x),
});

export const log1p = unary({
  name: "log1p",
  doc: "`log(1 + x)` for each element, accurate near zero.",
  dtypes: floats,
  lower: (p, x) => p.map("log1p", x),
  gradient: ({ upstream, x }) => divide(upstream, add(x, 1)),
});

export const tanh = unary({
  name: "tanh",
  doc: "The hyperbolic tangent of each element.",
  dtypes: floats,
  lower: (p, x) => p.map("tanh", x),
  gradient: ({ upstream, output }) => multiply(upstream, subtract(1, square(output))),
});
