/**
 * Gradients where eigenvalues or singular values are equal. Their vectors are then any basis of a
 * subspace, so a loss that tells them apart has no derivative, and gets NaN.
 */

import { realOf } from "../../../core/dtype.ts";
import type { Tensor } from "../../context.ts";
import { onesLike } from "../arrays/creation.ts";
import { castTo, shapeOnly, stopGradient } from "../arrays/structure.ts";
import { abs, add, divide, maximum, multiply, subtract } from "../elementwise/arithmetic.ts";
import { imag } from "../elementwise/complex.ts";
import { equal, greater, lessEqual, logicalAnd, where } from "../elementwise/logic.ts";
import { undefinedWhere } from "../guards.ts";
import { pNorm } from "../statistics/power-sums.ts";
import { any, sum } from "../statistics/reduction.ts";
import { asColumn, asRow, diagonal, onDiagonal } from "./matrices.ts";

const epsilonOf = ({ dtype }: Tensor): number =>
  realOf(dtype) === "float32" ? 2 ** -23 : 2 ** -52;

const sizesOf = (x: Tensor): Tensor => abs(stopGradient(x));

/** Entry `[i, j]` is `values[j] - values[i]`. */
const gapsOf = (values: Tensor): Tensor => subtract(asRow(values), asColumn(values));

const greaterOfEachPair = (sizes: Tensor): Tensor => maximum(asRow(sizes), asColumn(sizes));

const offDiagonal = (values: Tensor, like: Tensor): Tensor =>
  equal(onDiagonal(onesLike(shapeOnly(values)), like), 0);

/** Below this, the factorisation's own rounding, which is in float64, may be all that a value is. */
export const noiseIn = (values: Tensor): Tensor =>
  sum(multiply(sizesOf(values), 2 ** -48), { axis: [-1], keepdims: true });

/** Which pairs of different values are equal to within rounding. */
function tiesAmong(values: Tensor): Tensor {
  const gaps = sizesOf(gapsOf(values));
  const rounding = multiply(greaterOfEachPair(sizesOf(values)), 2 * epsilonOf(values));
  const isClose = lessEqual(gaps, add(rounding, asRow(noiseIn(values))));
  return logicalAnd(isClose, offDiagonal(values, gaps));
}

/** For each column of a gradient, how much rounding a product with a unit vector may leave. */
export function toleranceOf(ofVectors: Tensor): Tensor {
  const lengths = pNorm(stopGradient(ofVectors), { axis: [-2] });
  return multiply(lengths, Math.sqrt(epsilonOf(ofVectors)));
}

/** The values' gradient, with NaN where it tells equal values apart. Their sum, say, does not. */
export function ofEqualValues(ofValues: Tensor, values: Tensor): Tensor {
  const slack = multiply(greaterOfEachPair(sizesOf(ofValues)), Math.sqrt(epsilonOf(values)));
  const differ = greater(sizesOf(gapsOf(ofValues)), slack);
  const isUndefined = any(logicalAnd(equal(gapsOf(values), 0), differ), { axis: [-1] });
  return where(isUndefined, Number.NaN, ofValues);
}

export interface Turning {
  /** How the loss changes as each pair of vectors turns into each other. */
  readonly turns: Tensor;
  /** The vectors' gradient in their own basis. */
  readonly within: Tensor;
  /** From `toleranceOf`. */
  readonly tolerance: Tensor;
  readonly values: Tensor;
  readonly ofValues: Tensor | null;
}

/** Divides entry `[i, j]` of `turns` by `values[j] - values[i]`, and leaves out the diagonal. */
export function overGaps({ turns, within, tolerance, values, ofValues }: Turning): Tensor {
  const [isTie, slack] = [tiesAmong(values), greaterOfEachPair(tolerance)];
  // In a loss of both values and vectors, the limit at a tie is 0 / 0, and no rule can recover it.
  const isLost =
    ofValues &&
    logicalAnd(greater(greaterOfEachPair(sizesOf(ofValues)), 0), greater(sizesOf(within), slack));
  const marked = undefinedWhere(isTie, turns, isLost ? where(isLost, -1, slack) : slack);
  const isPair = offDiagonal(values, isTie);
  const gaps = where(isTie, 1, where(isPair, gapsOf(values), 1));
  return where(isPair, divide(marked, gaps), 0);
}

/** NaN for each complex vector whose phase, which is arbitrary, the loss depends on; else 0. */
export function ofPhases(within: Tensor, tolerance: Tensor): Tensor {
  const depends = greater(sizesOf(imag(diagonal(within))), tolerance);
  return castTo(where(depends, Number.NaN, 0), within.dtype);
}
