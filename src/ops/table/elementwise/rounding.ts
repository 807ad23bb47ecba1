/** Rounding to whole numbers, and the division that rounds down. */

import { isInteger, numbers, realNumbers } from "../../../core/dtype.ts";
import { binary, unary } from "../../elementwise.ts";
import { notDifferentiable } from "../../registry.ts";
import { elementwiseRule } from "../../size-formulas.ts";
import { multiply, negative } from "./arithmetic.ts";

function rounding(name: "floor" | "ceil" | "trunc" | "round", how: string) {
  return unary({
    name,
    doc: `Rounds each element ${how}. The dtype stays.`,
    dtypes: name === "round" ? numbers : realNumbers,
    lower: (p, x) => (isInteger(x.dtype) ? x : p.eachPart(x, (part) => p.map(name, part))),
    gradient: notDifferentiable,
  });
}

export const floor = rounding("floor", "down to a whole number");
export const ceil = rounding("ceil", "up to a whole number");
export const trunc = rounding("trunc", "toward zero");
export const round = rounding("round", "to the nearest whole number, with ties to even");

export const floorDivide = binary({
  name: "floor_divide",
  sizes: elementwiseRule("floor_divide"),
  doc: "`x1 // x2` for each element. Integer division by zero gives 0.",
  dtypes: realNumbers,
  lower: (p, x1, x2) => p.map("floorDivide", x1, x2),
  gradient: notDifferentiable,
});

export const remainder = binary({
  name: "remainder",
  sizes: elementwiseRule("remainder"),
  doc: "`x1 % x2` for each element, with the sign of `x2`. Integer division by zero leaves 0.",
  dtypes: realNumbers,
  lower: (p, x1, x2) => p.map("remainder", x1, x2),
  gradient: {
    x1: ({ upstream }) => upstream,
    x2: ({ upstream, x1, x2 }) => negative(multiply(upstream, floorDivide(x1, x2))),
  },
});
