/** Variance and standard deviation, in two passes so that a large mean costs no precision. */

import { isComplex, realOf, widened } from "../../../core/dtype.ts";
import { elementCount, normalizeAxes } from "../../../core/shape.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { asFloat } from "../../elementwise.ts";
import { castTo } from "../arrays/structure.ts";
import { divide, divNoNan, multiply, subtract } from "../elementwise/arithmetic.ts";
import { axesAttrs, countAlong, mean, reducedShape, withAxesKept } from "./reduction.ts";

function spread(name: "var" | "std", doc: string) {
  return defineOp({
    name,
    doc: `${doc} It is NaN unless there are more elements than \`correction\`.`,
    inputs: ["x"],
    attrs: {
      axis: axesAttrs.axis,
      correction: attr.withDefault(attr.float("Taken from the count; 1 is Bessel's."), 0),
      keepdims: axesAttrs.keepdims,
    },
    infer: ({ x, defaultFloat, ...axes }) => ({
      dtype: realOf(asFloat(x.dtype, defaultFloat)),
      shape: reducedShape(x.shape, axes),
    }),
    lower({ p, x, axis, correction, output: { dtype, shape } }) {
      const axes = normalizeAxes(axis, x.rank);
      const count = elementCount(axes.map((at) => x.shape[at]));
      if (count === 0 || count <= correction) return p.full(shape, Number.NaN, dtype);
      const squares = (isComplex(x.dtype) ? [x.real, x.imag] : [x.cast(dtype)])
        .map((part) => {
          const centre = p.map("divide", p.reduce("add", part, axes), count);
          const deviation = p.map("subtract", part, centre);
          return p.map("multiply", deviation, deviation);
        })
        .reduce((a, b) => p.map("add", a, b));
      const variance = p.map("divide", p.reduce("add", squares, axes), count - correction);
      return (name === "std" ? p.map("sqrt", variance) : variance).reshape(shape);
    },
    gradient: {
      x({ upstream, x, output, correction, ...axes }): Tensor {
        // A count may be too large for a half float.
        const wide = (tensor: Tensor) => castTo(tensor, widened(tensor.dtype));
        const count = countAlong(x, axes.axis);
        const freedom =
          typeof count === "bigint"
            ? Number(count) - correction
            : subtract(castTo(count, widened(output.dtype)), correction);
        const slope =
          name === "std" ? divNoNan(wide(upstream), output) : multiply(wide(upstream), 2);
        const deviation = subtract(x, mean(wide(x), { axis: axes.axis, keepdims: true }));
        return multiply(deviation, withAxesKept(divide(slope, freedom), axes));
      },
    },
  });
}

export const variance = spread("var", "The mean squared distance from the mean.");
export const std = spread("std", "The square root of the variance, with gradient 0 where it is 0.");
