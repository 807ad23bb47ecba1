/** Norms of finite order, whose powers neither overflow nor underflow. */

import { inexact, promote, realOf, requireDType } from "../../../core/dtype.ts";
import { normalizeAxes } from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { magnitudeOf } from "../../../ir/complex.ts";
import { sumOfSquares } from "../../../ir/scaling.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { stopGradient } from "../arrays/structure.ts";
import { abs, divide, divNoNan, multiply, sign } from "../elementwise/arithmetic.ts";
import { equal, where } from "../elementwise/logic.ts";
import { pow } from "../elementwise/power.ts";
import { type Axes, axesAttrs, reducedShape, withAxesKept } from "./reduction.ts";

const attrs = { ...axesAttrs, ord: attr.withDefault(attr.float("The order."), 2) };

function normSpec(xs: readonly TensorSpec[], ord: number, axes: Axes): TensorSpec {
  if (xs.length === 0 || (xs.length > 1 && (ord !== 2 || axes.axis || axes.keepdims))) {
    throw invalid("needs one tensor, or several for one 2-norm of all their elements");
  }
  const dtype = xs.map((x) => requireDType("x", x.dtype, inexact)).reduce(promote);
  return { dtype: realOf(dtype), shape: reducedShape(xs[0].shape, axes) };
}

/** Measures in the element that has the greatest power, which is then 1. */
function anyOrder(p: PrimitiveBuilder, x: Value, ord: number, axes: readonly number[]): Value[] {
  const sizes = magnitudeOf(p, x);
  const leading = p.reduce(ord > 0 ? "maximum" : "minimum", sizes, axes);
  const isUsable = p.map("and", p.map("less", 0, leading), p.map("less", leading, Infinity));
  const unit = p.map("select", isUsable, leading, 1);
  const total = p.reduce("add", p.map("pow", p.map("divide", sizes, unit), ord), axes);
  return [p.map("pow", total, 1 / ord), unit];
}

/** The derivative of the norm by each element. It is 0 at a zero, where it may have no limit. */
function slopes(x: Tensor, [root, unit]: readonly Tensor[], ord: number, axes: Axes): Tensor {
  const shares = divNoNan(
    divide(x, withAxesKept(stopGradient(unit), axes)),
    withAxesKept(root, axes),
  );
  if (ord === 2) return shares;
  const sizes = where(equal(shares, 0), 1, abs(shares));
  return multiply(sign(shares), pow(sizes, ord - 1));
}

export const scaledNorm = defineMultiOp({
  name: "scaled_norm",
  namespace: "raw",
  doc: "A norm as `root * unit`, both in range even if their product is not. The unit passes no gradient.",
  inputs: ["...xs"],
  attrs,
  outputs: ["root", "unit"],
  infer: ({ xs, ord, ...axes }) => [0, 1].map(() => normSpec(xs, ord, axes)),
  lower({ p, xs, ord, axis, outputs: [{ shape }] }) {
    const dtype = xs.map((x) => x.dtype).reduce(promote);
    const terms = xs.map((x) => ({ value: x.cast(dtype), axes: normalizeAxes(axis, x.rank) }));
    if (ord !== 2) return anyOrder(p, xs[0], ord, terms[0].axes).map((y) => y.reshape(shape));
    const { total, unit } = sumOfSquares(p, terms, { small: true });
    return [p.map("sqrt", total), unit].map((y) => y.reshape(shape));
  },
  gradient: {
    xs({ upstreams: [upstream], outputs, xs, ord, ...axes }) {
      const weight = upstream && withAxesKept(divide(upstream, stopGradient(outputs[1])), axes);
      return xs.map((x) => weight && multiply(weight, slopes(x, outputs, ord, axes)));
    },
  },
});

export const pNorm = defineOp({
  name: "p_norm",
  namespace: "raw",
  doc: "`sum(abs(x) ** ord) ** (1 / ord)`. Its gradient is 0 at an element or a norm of 0.",
  inputs: ["x"],
  attrs,
  compose({ x, ord, axis, keepdims }) {
    const [root, unit] = scaledNorm([x], { ord, axis, keepdims });
    return multiply(root, unit);
  },
  // Through its parts, the upstream gradient would be multiplied by the unit, and might overflow.
  gradient: {
    x({ upstream, x, ord, axis, keepdims }) {
      const [parts, axes] = [scaledNorm([x], { ord, axis, keepdims }), { axis, keepdims }];
      return multiply(withAxesKept(upstream, axes), slopes(x, parts, ord, axes));
    },
  },
});
