/** Weighted means, and how variables vary together. */

import { isComplex, promote } from "../../../core/dtype.ts";
import {
  allAxes,
  formatShape,
  normalizeAxes,
  requireRank,
  shapesAgree,
} from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import { currentScope, type Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { asFloat } from "../../elementwise.ts";
import { concat, matrixTranspose } from "../arrays/manipulation.ts";
import { broadcastLike, castTo, expandDims, reshape } from "../arrays/structure.ts";
import { clip, divide, maximum, multiply, subtract } from "../elementwise/arithmetic.ts";
import { real } from "../elementwise/complex.ts";
import { sqrt } from "../elementwise/exponential.ts";
import { matmul, rankOf } from "../linalg/matmul.ts";
import { adjoint, asColumn, asRow, diagonal } from "../linalg/matrices.ts";
import { inFloat } from "./missing.ts";
import { axesAttrs, countAlong, mean, sum } from "./reduction.ts";
import { scaledDeviations } from "./spread.ts";

function alignedWeights(weights: Tensor, x: Tensor, axis: readonly number[] | null): Tensor {
  if (shapesAgree(weights.shape, x.shape)) return weights;
  const [at, ...others] = normalizeAxes(axis ?? [], rankOf(x));
  if (at === undefined || others.length > 0 || !shapesAgree(weights.shape, [x.shape?.[at] ?? null]))
    throw invalid(
      `weights must have the shape of x, or be a vector along the axis, got ${formatShape(weights.shape)} for ${formatShape(x.shape)}`,
    );
  return expandDims(weights, { axis: allAxes(rankOf(x)).filter((each) => each !== at) });
}

export const average = defineOp({
  name: "average",
  doc: "The mean, with `weights` of the shape of `x`, or a vector of them along the axis.",
  inputs: ["x", "...weights"],
  optional: true,
  attrs: axesAttrs,
  compose({ x, weights: [given], ...axes }) {
    if (!given) return mean(x, axes);
    const dtype = asFloat(promote(x.dtype, given.dtype), currentScope().context.defaultFloat);
    const weights = broadcastLike(castTo(alignedWeights(given, x, axes.axis), dtype), x);
    // Shares of the whole cannot overflow, as products with the weights might.
    const relative = divide(weights, mean(weights, { ...axes, keepdims: true }));
    return sum(multiply(x, divide(relative, countAlong(x, axes.axis))), axes);
  },
});

const rowvar = attr.withDefault(attr.bool("Each row is a variable; if false, each column."), true);

/** A row for each variable. */
function variablesOf(parts: readonly Tensor[], inRows: boolean): Tensor {
  const rows = parts.map((part) => {
    requireRank("x and y", part.shape, 1, 2);
    if (rankOf(part) === 1) return asRow(part);
    return inRows ? part : matrixTranspose(part);
  });
  return inFloat(concat(rows));
}

const centred = (rows: Tensor): Tensor => subtract(rows, mean(rows, { axis: [1], keepdims: true }));

const scatterOf = (deviations: Tensor): Tensor => matmul(deviations, adjoint(deviations));

const ofOneAsScalar = (matrix: Tensor, x: Tensor, y: readonly Tensor[]): Tensor =>
  rankOf(x) === 1 && y.length === 0 ? reshape(matrix, { shape: [] }) : matrix;

export const cov = defineOp({
  name: "cov",
  doc: "The covariance matrix of the variables in `x` and `y`. A lone vector gives a scalar.",
  inputs: ["x", "...y"],
  optional: true,
  attrs: {
    rowvar,
    correction: attr.withDefault(attr.float("Taken from the count; 1 is Bessel's."), 1),
  },
  compose({ x, y, rowvar, correction }) {
    const rows = variablesOf([x, ...y], rowvar);
    const count = countAlong(rows, [1]);
    const freedom =
      typeof count === "bigint"
        ? Math.max(0, Number(count) - correction)
        : maximum(subtract(castTo(count, real(rows).dtype), correction), 0);
    // The second pass removes what the rounding of the first mean left.
    return ofOneAsScalar(divide(scatterOf(centred(centred(rows))), freedom), x, y);
  },
});

export const corrcoef = defineOp({
  name: "corrcoef",
  doc: "Pearson's correlation of each pair of the variables in `x` and `y`. A lone vector gives a scalar.",
  inputs: ["x", "...y"],
  optional: true,
  attrs: { rowvar },
  compose({ x, y, rowvar }) {
    const rows = variablesOf([x, ...y], rowvar);
    const products = scatterOf(scaledDeviations(rows, { axis: [1] })[0]);
    const lengths = sqrt(real(diagonal(products)));
    const ratios = castTo(divide(divide(products, asRow(lengths)), asColumn(lengths)), rows.dtype);
    return ofOneAsScalar(isComplex(ratios.dtype) ? ratios : clip(ratios, -1, 1), x, y);
  },
});
