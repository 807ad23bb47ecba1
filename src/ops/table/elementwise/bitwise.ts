/** Ops on the bits of integers, in two's complement. On bools they are the logical ops. */

import { bitwise, integers } from "../../../core/dtype.ts";
import { binary, unary } from "../../elementwise.ts";
import { notDifferentiable } from "../../registry.ts";

function connective(fn: "and" | "or" | "xor") {
  return binary({
    name: `bitwise_${fn}`,
    doc: `The bitwise ${fn.toUpperCase()} of each pair of elements.`,
    dtypes: bitwise,
    lower: (p, x1, x2) => p.map(fn, x1, x2),
    gradient: notDifferentiable,
  });
}

export const bitwiseAnd = connective("and");
export const bitwiseOr = connective("or");
export const bitwiseXor = connective("xor");

export const bitwiseInvert = unary({
  name: "bitwise_invert",
  doc: "Flips every bit of each element.",
  dtypes: bitwise,
  lower: (p, x) => p.map("not", x),
  gradient: notDifferentiable,
});

function shift(name: string, fn: "shiftLeft" | "shiftRight", what: string) {
  return binary({
    name,
    doc: `${what}. A count that is negative or past the width shifts every bit out.`,
    dtypes: integers,
    lower: (p, x1, x2) => p.map(fn, x1, x2),
    gradient: notDifferentiable,
  });
}

export const bitwiseLeftShift = shift(
  "bitwise_left_shift",
  "shiftLeft",
  "`x1 << x2` for each element",
);
export const bitwiseRightShift = shift(
  "bitwise_right_shift",
  "shiftRight",
  "`x1 >> x2` for each element, keeping the sign",
);
