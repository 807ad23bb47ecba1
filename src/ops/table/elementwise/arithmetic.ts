/** Elementwise arithmetic. Integers wrap on overflow. */

import { inexact, isComplex, numbers, ordered } from "../../../core/dtype.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { magnitudeOf } from "../../../ir/complex.ts";
import type { Value } from "../../../ir/value.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { binary, unary } from "../../elementwise.ts";
import { combined, elementwiseRule } from "../../size-formulas.ts";
import { zerosLike } from "../arrays/creation.ts";
import { complex, conj, imag } from "./complex.ts";
import { equal, greater, greaterEqual, less, lessEqual, where } from "./logic.ts";

export const positive = unary({
  name: "positive",
  doc: "`+x` for each element.",
  dtypes: numbers,
  lower: (_, x) => x,
  gradient: ({ upstream }) => upstream,
});

export const negative = unary({
  name: "negative",
  sizes: ([x]) => x.map((size) => combined("subtract", 0, size)),
  doc: "`-x` for each element.",
  dtypes: numbers,
  lower: (p, x) => p.map("negate", x),
  gradient: ({ upstream }): Tensor => negative(upstream),
});

export const add = binary({
  name: "add",
  sizes: elementwiseRule("add"),
  doc: "`x1 + x2` for each element.",
  dtypes: numbers,
  lower: (p, x1, x2) => p.map("add", x1, x2),
  gradient: { x1: ({ upstream }) => upstream, x2: ({ upstream }) => upstream },
});

export const subtract = binary({
  name: "subtract",
  sizes: elementwiseRule("subtract"),
  doc: "`x1 - x2` for each element.",
  dtypes: numbers,
  lower: (p, x1, x2) => p.map("subtract", x1, x2),
  gradient: { x1: ({ upstream }) => upstream, x2: ({ upstream }) => negative(upstream) },
});

export const multiply = binary({
  name: "multiply",
  sizes: elementwiseRule("multiply"),
  doc: "`x1 * x2` for each element.",
  dtypes: numbers,
  lower: (p, x1, x2) => p.map("multiply", x1, x2),
  gradient: {
    x1: ({ upstream, x2 }): Tensor => multiply(upstream, x2),
    x2: ({ upstream, x1 }): Tensor => multiply(upstream, x1),
  },
});

export const divide = binary({
  name: "divide",
  doc: "`x1 / x2` for each element. Integers give the default float.",
  dtypes: inexact,
  lower: (p, x1, x2) => p.map("divide", x1, x2),
  gradient: {
    x1: ({ upstream, x2 }): Tensor => divide(upstream, x2),
    x2: ({ upstream, x2, output }): Tensor => negative(multiply(divide(upstream, x2), output)),
  },
});

export const divNoNan = binary({
  name: "div_no_nan",
  doc: "`x1 / x2` for each element, and 0 where `x2` is 0.",
  dtypes: inexact,
  lower: (p, x1, x2) => p.map("select", p.map("equal", x2, 0), 0, p.map("divide", x1, x2)),
  gradient: {
    x1: ({ upstream, x2 }): Tensor => divNoNan(upstream, x2),
    x2: ({ upstream, x2, output }): Tensor =>
      where(equal(x2, 0), 0, negative(multiply(divNoNan(upstream, x2), output))),
  },
});

export const square = unary({
  name: "square",
  doc: "`x * x` for each element.",
  dtypes: numbers,
  lower: (p, x) => p.map("multiply", x, x),
  gradient: ({ upstream, x }) => multiply(multiply(upstream, 2), x),
});

export const reciprocal = unary({
  name: "reciprocal",
  doc: "`1 / x` for each element.",
  dtypes: inexact,
  lower: (p, x) => p.map("divide", 1, x),
  gradient: ({ upstream, output }) => negative(multiply(multiply(upstream, output), output)),
});

export const abs = unary({
  name: "abs",
  doc: "The absolute value of each element, which is real. Its gradient at 0 is 0.",
  dtypes: numbers,
  realResult: true,
  lower: magnitudeOf,
  gradient: ({ upstream, x }): Tensor =>
    isComplex(x.dtype)
      ? multiply(upstream, sign(x))
      : where(greater(x, 0), upstream, where(less(x, 0), negative(upstream), 0)),
});

/** Scaled first, since the length may overflow, or be a subnormal with few bits. */
function direction(p: PrimitiveBuilder, z: Value): Value {
  const larger = p.map("maximum", p.map("abs", z.real), p.map("abs", z.imag));
  const scaled = p.map("divide", z, p.map("binade", larger));
  return p.map("divide", scaled, magnitudeOf(p, scaled));
}

export const sign = unary({
  name: "sign",
  doc: "`x / abs(x)` for each element, and 0 at 0.",
  dtypes: numbers,
  notHolomorphic: true,
  lower(p, x) {
    const nonzero = isComplex(x.dtype)
      ? direction(p, x)
      : p.map("select", p.map("less", 0, x), 1, p.map("select", p.map("less", x, 0), -1, x));
    return p.map("select", p.map("equal", x, 0), 0, nonzero);
  },
  gradient({ upstream, x, output }): Tensor {
    if (!isComplex(x.dtype)) return zerosLike(upstream);
    // Only a move around the origin changes the result.
    const around = divNoNan(imag(multiply(upstream, conj(output))), abs(x));
    return multiply(output, complex(0, around));
  },
});

function extremum(name: "maximum" | "minimum", word: string, firstWins: typeof less) {
  return binary({
    name,
    sizes: elementwiseRule(name),
    doc: `The ${word} of each pair of elements, or NaN if either is NaN. In a tie the gradient goes to \`x1\`.`,
    dtypes: ordered,
    lower: (p, x1, x2) => p.map(name, x1, x2),
    gradient: {
      x1: ({ upstream, x1, x2 }) => where(firstWins(x1, x2), upstream, 0),
      x2: ({ upstream, x1, x2 }) => where(firstWins(x1, x2), 0, upstream),
    },
  });
}

export const maximum = extremum("maximum", "greater", greaterEqual);
export const minimum = extremum("minimum", "lesser", lessEqual);

export const clip = defineOp({
  name: "clip",
  exact: true,
  namespace: "raw",
  doc: "Limits each element to `[min, max]`. NaN propagates, and at a limit the gradient goes to `x`.",
  inputs: ["x", "min", "max"],
  compose: ({ x, min, max }) => minimum(maximum(x, min), max),
});
