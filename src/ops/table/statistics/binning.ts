/** Ops that place values between the entries of an ascending vector, to count or to interpolate. */

import { bitwise, isInexact, ordered, requireDType } from "../../../core/dtype.ts";
import { formatShape, mergeShapes, requireRank } from "../../../core/shape.ts";
import { invalid, StatusError } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { asFloat } from "../../elementwise.ts";
import { full, onesLike } from "../arrays/creation.ts";
import { slice, take, untake } from "../arrays/indexing.ts";
import { concat } from "../arrays/manipulation.ts";
import { arange } from "../arrays/ranges.ts";
import { segmentSum } from "../arrays/scatter.ts";
import { castTo, reshape, shapeOnly, stopGradient } from "../arrays/structure.ts";
import { add, divide, maximum, minimum, multiply, subtract } from "../elementwise/arithmetic.ts";
import { isfinite } from "../elementwise/floating-point.ts";
import {
  equal,
  greater,
  greaterEqual,
  less,
  logicalAnd,
  logicalNot,
  logicalOr,
  where,
} from "../elementwise/logic.ts";
import { refuseUnless } from "../guards.ts";
import { inFloat, isMissing } from "./missing.ts";
import { countAlong, max, min, sum } from "./reduction.ts";
import { searchsorted } from "./searching.ts";

const part = (vector: Tensor, start: number | null, stop: number | null): Tensor =>
  slice(vector, { axes: [0], starts: [start], stops: [stop], steps: [1] });

const lastOf = (vector: Tensor): Tensor => take(vector, -1n);

/** What each element adds to its bin. Integer weights are summed without wrapping or rounding. */
function amountsOf(x: Tensor, [weights]: readonly Tensor[]): Tensor {
  if (!weights) return onesLike(x, { dtype: "int64" });
  mergeShapes(x.shape, weights.shape);
  return isInexact(weights.dtype) ? weights : castTo(weights, "int64");
}

export const bincount = defineOp({
  name: "bincount",
  doc: "How often each whole number from 0 up occurs in a vector, or the sum of its `weights`. A negative one is an error.",
  inputs: ["x", "...weights"],
  optional: true,
  attrs: {
    minlength: attr.withDefault(attr.size("The least length of the result."), 0),
    size: attr.optional(
      attr.size("A fixed length, which every number must be below. By default it is measured."),
    ),
  },
  checksValues: true,
  infer({ x, weights: [weights], size, defaultFloat }) {
    requireDType("x", x.dtype, bitwise);
    requireRank("x", x.shape, 1);
    if (weights) mergeShapes(x.shape, weights.shape);
    return { dtype: weights ? asFloat(weights.dtype, defaultFloat) : "int64", shape: [size] };
  },
  measure: ({ x, minlength }) =>
    max(concat([add(castTo(x, "int64"), 1n), full(BigInt(minlength), { shape: [1] })])),
  compose({ x, weights, size }) {
    if (size === null) throw new StatusError("UNIMPLEMENTED", "bincount needs a size here");
    const sums = segmentSum(amountsOf(x, weights), castTo(x, "int64"), { num_segments: size });
    return weights.length > 0 ? inFloat(sums) : sums;
  },
  gradient: { weights: ({ upstream, x }) => take(upstream, castTo(x, "int64")) },
});

const density = attr.withDefault(attr.bool("Scale the result so that its integral is 1."), false);

export const binCounts = defineOp({
  name: "bin_counts",
  doc: "How many elements lie in each bin, or the sum of their `weights`. A bin holds its left edge, and the last holds both.",
  inputs: ["x", "edges", "...weights"],
  optional: true,
  attrs: { density },
  checksValues: true,
  compose({ x, edges: given, weights, density }) {
    requireRank("edges", given.shape, 1);
    if ((given.shape?.[0] ?? 2) < 2)
      throw invalid(`needs at least two edges, got shape ${formatShape(given.shape)}`);
    const ascends = greaterEqual(part(given, 1, null), part(given, null, -1));
    const edges = refuseUnless(stopGradient(given), ascends, { message: "the edges must ascend" });
    const after = searchsorted(edges, x, { side: "right" });
    // Elements outside the edges get the index -1 or the last one, which are the same spare bin.
    const bins = subtract(after, add(castTo(equal(x, lastOf(edges)), "int64"), 1n));
    const counts = part(untake(amountsOf(x, weights), bins, shapeOnly(edges)), null, -1);
    if (!density) return counts;
    const widths = inFloat(subtract(part(edges, 1, null), part(edges, null, -1)));
    const amounts = isInexact(counts.dtype) ? counts : castTo(counts, widths.dtype);
    return divide(divide(amounts, widths), sum(amounts));
  },
});

function limitsOf(x: Tensor, range: readonly number[] | null): Tensor[] {
  if (range && !(range.length === 2 && range.every(Number.isFinite) && range[0] <= range[1]))
    throw invalid(`range must be two finite numbers in order, got ${formatShape(range)}`);
  const fixed = range ?? (x.shape?.includes(0) ? [0, 1] : null);
  if (fixed) return fixed.map((limit) => full(limit, { shape: [], dtype: x.dtype }));
  const message = "x has a NaN or an infinity, so give a range";
  return [min(x), max(x)].map((limit) => refuseUnless(limit, isfinite(limit), { message }));
}

export const histogram = defineMultiOp({
  name: "histogram",
  doc: "`bin_counts` for bins of one width, and their edges. No gradient passes through the edges.",
  inputs: ["x", "...weights"],
  optional: true,
  attrs: {
    bins: attr.withDefault(attr.positive("How many bins there are."), 10),
    range: attr.optional(
      attr.list(attr.float(), "The outer edges; by default, the least and greatest elements."),
    ),
    density,
  },
  outputs: ["hist", "bin_edges"],
  checksValues: true,
  compose({ x, weights, bins, range, density }) {
    requireDType("x", x.dtype, ordered);
    const values = stopGradient(inFloat(x));
    const [least, greatest] = limitsOf(values, range);
    const margin = multiply(castTo(equal(least, greatest), values.dtype), 0.5);
    const [low, high] = [subtract(least, margin), add(greatest, margin)];
    const steps = arange({ start: bins, dtype: values.dtype });
    const starts = add(multiply(steps, divide(subtract(high, low), bins)), low);
    const edges = concat([minimum(starts, high), reshape(high, { shape: [1] })]);
    return [binCounts(values, edges, weights, { density }), edges];
  },
});

/** Half of a difference, which cannot overflow. */
const halfway = (from: Tensor, to: Tensor): Tensor =>
  subtract(multiply(to, 0.5), multiply(from, 0.5));

export const interp = defineOp({
  name: "interp",
  doc: "The value at `x` of the straight lines through the points `(xp, fp)`. `xp` must ascend.",
  inputs: ["x", "xp", "fp"],
  attrs: {
    left: attr.optional(attr.float("The value before the first point; by default, its own.")),
    right: attr.optional(attr.float("The value after the last point; by default, its own.")),
  },
  compose({ x, xp, fp, left, right }) {
    requireRank("xp", xp.shape, 1);
    if (mergeShapes(xp.shape, fp.shape)?.[0] === 0) throw invalid("needs at least one point");
    const after = searchsorted(xp, x, { side: "right" });
    const last = subtract(countAlong(xp, [0]), 1n);
    const ends = [maximum(subtract(after, 1n), 0n), minimum(after, last)];
    const [x0, x1] = ends.map((at) => take(xp, at));
    // The product gives the dtype that all three promote to.
    const { dtype } = inFloat(multiply(multiply(x0, x), take(fp, ends[0])));
    const [y0, y1] = ends.map((at) => castTo(take(fp, at), dtype));
    const isOutside = equal(ends[0], ends[1]);
    const gap = (to: Tensor) => halfway(castTo(x0, dtype), castTo(to, dtype));
    const rise = halfway(y0, y1);
    const share = divide(where(isOutside, 0, gap(x)), where(isOutside, 1, gap(x1)));
    const step = multiply(rise, share);
    const isLevel = logicalOr(equal(share, 0), equal(y0, y1));
    let y = where(logicalAnd(isLevel, logicalNot(isfinite(rise))), y0, add(add(y0, step), step));
    if (left !== null) y = where(less(x, take(xp, 0n)), left, y);
    if (right !== null) y = where(greater(x, lastOf(xp)), right, y);
    return where(isMissing(x), Number.NaN, y);
  },
});
