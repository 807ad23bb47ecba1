/** Ops that pass values through, and keep a bad one, or a bad gradient, from going unnoticed. */

import { booleans, inexact, requireDType } from "../../core/dtype.ts";
import { broadcastShapes, mergeShapes } from "../../core/shape.ts";
import { invalid } from "../../core/status.ts";
import { magnitudeOf } from "../../ir/complex.ts";
import * as attr from "../attrs.ts";
import type { Tensor } from "../context.ts";
import { defineOp } from "../define.ts";
import { variation } from "../variation.ts";

export const refuseUnless = defineOp({
  name: "refuse_unless",
  namespace: "raw",
  doc: "`x`, if every element of `condition` is true, and otherwise an error.",
  inputs: ["x", "condition"],
  standalone: ["condition"],
  attrs: { message: attr.string("What the error says.") },
  checksValues: true,
  infer({ x, condition }) {
    requireDType("condition", condition.dtype, booleans);
    return x;
  },
  lower({ p, x, condition, message }) {
    p.refuse(p.map("not", condition), invalid(message));
    return x;
  },
  gradient: { x: ({ upstream }) => upstream },
});

export const ensureReplicated = defineOp({
  name: "ensure_replicated",
  namespace: "raw",
  doc: "`x`, unless it follows from values that each component of a parallel device has for itself.",
  inputs: ["x"],
  attrs: { message: attr.string("What the error says.") },
  variation({ attrs }, [x]) {
    if (x.variation & variation.own) throw invalid(attrs.message as string);
    return [x.variation];
  },
  infer: ({ x }) => x,
  lower: ({ x }) => x,
  gradient: { x: ({ upstream }) => upstream },
});

export const undefinedWhere = defineOp({
  name: "undefined_where",
  namespace: "raw",
  doc: "Marks a gradient that has no value. Where `condition` holds, `x` becomes 0 if its size is at most `tolerance`, and NaN if not.",
  inputs: ["condition", "x", "tolerance"],
  standalone: ["condition", "tolerance"],
  infer({ condition, x, tolerance }) {
    requireDType("condition", condition.dtype, booleans);
    const shape = broadcastShapes(broadcastShapes(condition.shape, tolerance.shape), x.shape);
    return { dtype: requireDType("x", x.dtype, inexact), shape };
  },
  lower({ p, condition, x, tolerance }) {
    const size = magnitudeOf(p, x);
    const negligible = p.map("lessEqual", size, tolerance.cast(size.dtype));
    const marked = p.map("select", negligible, 0, p.full([], Number.NaN, size.dtype));
    return p.eachPart(x, (part) => p.map("select", condition, marked, part));
  },
  // Forward mode differentiates a gradient rule, and so marks its tangents in the same places.
  gradient: { x: ({ upstream, condition }): Tensor => undefinedWhere(condition, upstream, 0) },
});

export const withGradientOf = defineOp({
  name: "with_gradient_of",
  namespace: "raw",
  doc: "`x`, whose gradient goes to `formula`: a plainer way to the same values, which need not be computed.",
  inputs: ["x", "formula"],
  infer: ({ x, formula }) => ({ dtype: x.dtype, shape: mergeShapes(x.shape, formula.shape) }),
  lower: ({ x }) => x,
  gradient: { formula: ({ upstream }) => upstream },
});
