/** Vector and matrix norms. The gradient of a norm of zero is zero. */

import {
  isComplex,
  isInexact,
  numbers,
  realOf,
  requireDType,
  widened,
} from "../../../core/dtype.ts";
import { maxRank, normalizeAxes, requireRank } from "../../../core/shape.ts";
import * as attr from "../../attrs.ts";
import { currentScope, type Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { castTo } from "../arrays/structure.ts";
import { abs, square } from "../elementwise/arithmetic.ts";
import { sqrt } from "../elementwise/exponential.ts";
import { equal, notEqual, where } from "../elementwise/logic.ts";
import { pow } from "../elementwise/power.ts";
import { type Axes, axesAttrs, max, min, sum } from "../statistics/reduction.ts";
import { perMatrix } from "./matrices.ts";
import { svdvals } from "./orthogonal.ts";

/** Runs `norm` in at least float32, since squares overflow a half float early. */
function inFloat(x: Tensor, norm: (x: Tensor) => Tensor): Tensor {
  requireDType("x", x.dtype, numbers);
  const dtype = isInexact(x.dtype) ? x.dtype : currentScope().context.defaultFloat;
  return castTo(norm(castTo(x, widened(dtype))), realOf(dtype));
}

/** The greatest of no magnitudes is 0. */
function greatest(sizes: Tensor, axes: Axes): Tensor {
  const { shape } = sizes;
  const isEmpty = shape && normalizeAxes(axes.axis, shape.length).some((at) => shape[at] === 0);
  return (isEmpty ? sum : max)(sizes, axes);
}

/** Keeps zeros away from a positive power, whose slope may be infinite there. */
function sparingZeros(x: Tensor, power: (x: Tensor) => Tensor): Tensor {
  const isZero = equal(x, 0);
  return where(isZero, 0, power(where(isZero, 1, x)));
}

function normAlong(x: Tensor, ord: number, axes: Axes): Tensor {
  const sizes = abs(x);
  if (ord === Infinity) return greatest(sizes, axes);
  if (ord === -Infinity) return min(sizes, axes);
  if (ord === 0) return sum(castTo(notEqual(x, 0), sizes.dtype), axes);
  if (ord === 1) return sum(sizes, axes);
  if (ord === 2)
    return sparingZeros(sum(isComplex(x.dtype) ? square(sizes) : square(x), axes), sqrt);
  if (ord < 0) return pow(sum(pow(sizes, ord), axes), 1 / ord);
  const powers = sparingZeros(sizes, (size) => pow(size, ord));
  return sparingZeros(sum(powers, axes), (total) => pow(total, 1 / ord));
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
  compose: ({ x, ord, axis, keepdims }) => inFloat(x, (y) => normAlong(y, ord, { axis, keepdims })),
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
    const norms = inFloat(x, matrixNorms[ord]);
    return keepdims ? perMatrix(norms) : norms;
  },
});
