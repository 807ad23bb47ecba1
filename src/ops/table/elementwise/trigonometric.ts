/** Circular and hyperbolic functions, and their inverses. Angles are in radians. */

import { floats, isComplex } from "../../../core/dtype.ts";
import { Complex } from "../../../core/scalar.ts";
import type { Tensor } from "../../context.ts";
import { binary, elementary } from "../../elementwise.ts";
import { add, divide, divNoNan, multiply, negative, square, subtract } from "./arithmetic.ts";
import { sqrt, tanhSlope } from "./exponential.ts";
import { hypot } from "./power.ts";

/** `y / (1 - x^2)`, a factor at a time, which neither cancels near 1 nor overflows. */
const overOneLessSquare = (y: Tensor, x: Tensor): Tensor =>
  divide(divide(y, subtract(1, x)), add(1, x));

/** `y / sqrt(1 - x^2)`, likewise. */
const overRootOfOneLessSquare = (y: Tensor, x: Tensor): Tensor =>
  divide(divide(y, sqrt(subtract(1, x))), sqrt(add(1, x)));

const timesI = (z: Tensor): Tensor => multiply(z, new Complex(0, 1));

export const sin = elementary({
  name: "sin",
  doc: "The sine of each element.",
  gradient: ({ upstream, x }): Tensor => multiply(upstream, cos(x)),
});

export const cos = elementary({
  name: "cos",
  doc: "The cosine of each element.",
  gradient: ({ upstream, x }): Tensor => negative(multiply(upstream, sin(x))),
});

export const tan = elementary({
  name: "tan",
  doc: "The tangent of each element.",
  gradient: ({ upstream, x, output }) =>
    multiply(upstream, isComplex(x.dtype) ? tanhSlope(timesI(x)) : add(1, square(output))),
});

export const asin = elementary({
  name: "asin",
  doc: "The inverse sine of each element; NaN for a real one outside [-1, 1].",
  gradient: ({ upstream, x }) => overRootOfOneLessSquare(upstream, x),
});

export const acos = elementary({
  name: "acos",
  doc: "The inverse cosine of each element; NaN for a real one outside [-1, 1].",
  gradient: ({ upstream, x }) => negative(overRootOfOneLessSquare(upstream, x)),
});

export const atan = elementary({
  name: "atan",
  doc: "The inverse tangent of each element.",
  gradient: ({ upstream, x }) =>
    isComplex(x.dtype)
      ? overOneLessSquare(upstream, timesI(x))
      : divide(upstream, add(1, square(x))),
});

/** `side / (x1^2 + x2^2)`, without overflow. */
function overSquaredLength(side: Tensor, x1: Tensor, x2: Tensor): Tensor {
  const length = hypot(x1, x2);
  return divNoNan(divNoNan(side, length), length);
}

export const atan2 = binary({
  name: "atan2",
  doc: "The angle of each point `(x2, x1)`, from -pi to pi. Its gradient at the origin is 0.",
  dtypes: floats,
  lower: (p, x1, x2) => p.map("atan2", x1, x2),
  gradient: {
    x1: ({ upstream, x1, x2 }) => multiply(upstream, overSquaredLength(x2, x1, x2)),
    x2: ({ upstream, x1, x2 }) => negative(multiply(upstream, overSquaredLength(x1, x1, x2))),
  },
});

export const sinh = elementary({
  name: "sinh",
  doc: "The hyperbolic sine of each element.",
  gradient: ({ upstream, x }): Tensor => multiply(upstream, cosh(x)),
});

export const cosh = elementary({
  name: "cosh",
  doc: "The hyperbolic cosine of each element.",
  gradient: ({ upstream, x }): Tensor => multiply(upstream, sinh(x)),
});

export const asinh = elementary({
  name: "asinh",
  doc: "The inverse hyperbolic sine of each element.",
  gradient: ({ upstream, x }) =>
    isComplex(x.dtype)
      ? overRootOfOneLessSquare(upstream, timesI(x))
      : divide(upstream, hypot(x, 1)),
});

export const acosh = elementary({
  name: "acosh",
  doc: "The inverse hyperbolic cosine of each element; NaN for a real one below 1.",
  gradient: ({ upstream, x }) => divide(divide(upstream, sqrt(subtract(x, 1))), sqrt(add(x, 1))),
});

export const atanh = elementary({
  name: "atanh",
  doc: "The inverse hyperbolic tangent of each element; NaN for a real one outside [-1, 1].",
  gradient: ({ upstream, x }) => overOneLessSquare(upstream, x),
});
