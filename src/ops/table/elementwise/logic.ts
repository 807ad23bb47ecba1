/** Comparisons, boolean logic and selection. */

import { anyDType, booleans, ordered, promote, requireDType } from "../../../core/dtype.ts";
import { broadcastShapes } from "../../../core/shape.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import type { Value } from "../../../ir/value.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { binary, unary } from "../../elementwise.ts";
import { notDifferentiable } from "../../registry.ts";

type Lowering = (p: PrimitiveBuilder, x1: Value, x2: Value) => Value;

function comparison(name: string, symbol: string, lower: Lowering) {
  const doc = `Whether \`x1 ${symbol} x2\`, for each element.`;
  return binary({
    name,
    doc,
    dtypes: symbol === "==" || symbol === "!=" ? anyDType : ordered,
    predicate: true,
    lower,
    gradient: notDifferentiable,
  });
}

export const equal = comparison("equal", "==", (p, a, b) => p.map("equal", a, b));
export const notEqual = comparison("not_equal", "!=", (p, a, b) =>
  p.map("not", p.map("equal", a, b)),
);
export const less = comparison("less", "<", (p, a, b) => p.map("less", a, b));
export const lessEqual = comparison("less_equal", "<=", (p, a, b) => p.map("lessEqual", a, b));
export const greater = comparison("greater", ">", (p, a, b) => p.map("less", b, a));
export const greaterEqual = comparison("greater_equal", ">=", (p, a, b) =>
  p.map("lessEqual", b, a),
);

function connective(fn: "and" | "or" | "xor") {
  return binary({
    name: `logical_${fn}`,
    doc: `The logical ${fn.toUpperCase()} of each pair of elements.`,
    dtypes: booleans,
    lower: (p, x1, x2) => p.map(fn, x1, x2),
    gradient: notDifferentiable,
  });
}

export const logicalAnd = connective("and");
export const logicalOr = connective("or");
export const logicalXor = connective("xor");

export const logicalNot = unary({
  name: "logical_not",
  doc: "The logical NOT of each element.",
  dtypes: booleans,
  lower: (p, x) => p.map("not", x),
  gradient: notDifferentiable,
});

export const where = defineOp({
  name: "where",
  doc: "Takes `x1` where `condition` is true and `x2` elsewhere.",
  inputs: ["condition", "x1", "x2"],
  standalone: ["condition"],
  infer({ condition, x1, x2 }) {
    requireDType("condition", condition.dtype, booleans);
    const shape = broadcastShapes(condition.shape, broadcastShapes(x1.shape, x2.shape));
    return { dtype: promote(x1.dtype, x2.dtype), shape };
  },
  lower: ({ p, condition, x1, x2, output: { dtype } }) =>
    p.map("select", condition, x1.cast(dtype), x2.cast(dtype)),
  gradient: {
    x1: ({ upstream, condition }): Tensor => where(condition, upstream, 0),
    x2: ({ upstream, condition }): Tensor => where(condition, 0, upstream),
  },
});
