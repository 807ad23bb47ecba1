/** Elementwise arithmetic. Integers wrap on overflow. */

import { inexact, numbers, ordered, realNumbers } from "../../core/dtype.ts";
import type { Tensor } from "../context.ts";
import { binary, unary } from "../elementwise.ts";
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
  doc: "`-x` for each element.",
  dtypes: numbers,
  lower: (p, x) => p.map("negate", x),
  gradient: ({ upstream }): Tensor => negative(upstream),
});

export const add = binary({
  name: "add",
  doc: "`x1 + x2` for each element.",
  dtypes: numbers,
  lower: (p, x1, x2) => p.map("add", x1, x2),
  gradient: { x1: ({ upstream }) => upstream, x2: ({ upstream }) => upstream },
});

export const subtract = binary({
  name: "subtract",
  doc: "`x1 - x2` for each element.",
  dtypes: numbers,
  lower: (p, x1, x2) => p.map("subtract", x1, x2),
  gradient: { x1: ({ upstream }) => upstream, x2: ({ upstream }) => negative(upstream) },
});

export const multiply = binary({
  name: "multiply",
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
  gradient: ({ upstream, x }) => multiply(upstream, multiply(x, 2)),
});

export const abs = unary({
  name: "abs",
  doc: "The absolute value of each element. Its gradient at 0 is 0.",
  dtypes: realNumbers,
  lower: (p, x) => p.map("abs", x),
  gradient: ({ upstream, x }) =>
    where(greater(x, 0), upstream, where(less(x, 0), negative(upstream), 0)),
});

function extremum(name: "maximum" | "minimum", word: string, firstWins: typeof less) {
  return binary({
    name,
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
