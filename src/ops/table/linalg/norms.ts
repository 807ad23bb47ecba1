/** Vector and matrix norms. The gradient of a norm of zero is zero. */

import { numbers, realOf, requireDType } from "../../../core/dtype.ts";
import { maxRank, normalizeAxes, requireRank } from "../../../core/shape.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { castTo } from "../arrays/structure.ts";
import { abs } from "../elementwise/arithmetic.ts";
import { notEqual } from "../elementwise/logic.ts";
import { inFloat } from "../statistics/missing.ts";
import { pNorm } from "../statistics/power-sums.ts";
import { type Axes, axesAttrs, max, min, sum } from "../statistics/reduction.ts";
import { perMatrix } from "./matrices.ts";
import { svdvals } from "./orthogonal.ts";

/** Integers become floats first, so that nothing wraps. */
function measurable(x: Tensor): Tensor {
  requireDType("x", x.dtype, numbers);
  return inFloat(x);
}

/** The greatest of no magnitudes is 0. */
function greatest(sizes: Tensor, axes: Axes): Tensor {
  const { shape } = sizes;
  const isEmpty = shape && normalizeAxes(axes.axis, shape.length).some((at) => shape[at] === 0);
  return (isEmpty ? sum : max)(sizes, axes);
}

function normAlong(x: Tensor, ord: number, axes: Axes): Tensor {
  if (ord === Infinity) return greatest(abs(x), axes);
  if (ord === -Infinity) return min(abs(x), axes);
  if (ord === 0) return sum(castTo(notEqual(x, 0), realOf(x.dtype)), axes);
  return ord === 1 ? sum(abs(x), axes) : pNorm(x, { ...axes, ord });
}

export const vectorNorm = defineOp({
  name: "vector_norm",
  namespace: "linalg",
  doc: "`sum(abs(x) ** ord) ** (1 / ord)`, and its limits.",
  inputs: ["x"],
  attrs: {
    ...axesAttrs,
    ord: attr.withDefault(attr.float("The order. It may be infinite; 0 counts the nonzeros."), 2),
  },
  compose: ({ x, ord, axis, keepdims }) => normAlong(measurable(x), ord, { axis, keepdims }),
});

const along = (...axis: number[]): Axes => ({ axis, keepdims: false });

const matrixNorms = {
  fro: (x) => normAlong(x, 2, along(-2, -1)),
  nuc: (x) => sum(svdvals(x), along(-1)),
  "1": (x) => greatest(sum(abs(x), along(-2)), along(-1)),
  "-1": (x) => min(sum(abs(x), along(-2)), along(-1)),
  "2": (x) => greatest(svdvals(x), along(-1)),
  "-2": (x) => min(svdvals(x), along(-1)),
  inf: (x) => greatest(sum(abs(x), along(-1)), along(-1)),
  "-inf": (x) => min(sum(abs(x), along(-1)), along(-1)),
} satisfies Record<string, (x: Tensor) => Tensor>;

export const matrixNorm = defineOp({
  name: "matrix_norm",
  namespace: "linalg",
  doc: "A norm of each matrix: Frobenius, nuclear, or the greatest or least column sum (1), singular value (2) or row sum (inf).",
  inputs: ["x"],
  attrs: {
    keepdims: axesAttrs.keepdims,
    ord: attr.withDefault(
      attr.choice(Object.keys(matrixNorms) as (keyof typeof matrixNorms)[], "Which norm."),
      "fro",
    ),
  },
  compose({ x, keepdims, ord }) {
    requireRank("x", x.shape, 2, maxRank);
    const norms = matrixNorms[ord](measurable(x));
    return keepdims ? perMatrix(norms) : norms;
  },
});
