/** Running sums and products, and the differences that undo a running sum. */

import { inexact, promote, requireDType } from "../../../core/dtype.ts";
import {
  maxRank,
  mergeShapes,
  normalizeAxis,
  type PartialShape,
  requireRank,
  type Size,
} from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import { identityOf } from "../../../ir/builder.ts";
import { join, reverse } from "../../../ir/movement.ts";
import type { Scanner } from "../../../ir/primitives.ts";
import { associativeScan, scan } from "../../../ir/scan.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { flip } from "../arrays/arrangement.ts";
import { slice } from "../arrays/indexing.ts";
import { castTo } from "../arrays/structure.ts";
import { multiply, subtract } from "../elementwise/arithmetic.ts";
import { conjugate } from "../elementwise/complex.ts";
import { notEqual } from "../elementwise/logic.ts";
import { withGradientOf } from "../guards.ts";
import { accumulatorDType, productDType } from "./reduction.ts";

const withoutFirst = (x: Tensor, axis: number): Tensor =>
  slice(x, { axes: [axis], starts: [1], stops: [null], steps: [1] });

const withoutLast = (x: Tensor, axis: number): Tensor =>
  slice(x, { axes: [axis], starts: [null], stops: [-1], steps: [1] });

function grown(shape: PartialShape, axis: number, by: number): PartialShape {
  if (shape === null) return null;
  const at = normalizeAxis(axis, shape.length);
  const size: Size = shape[at];
  return shape.with(at, size === null ? null : Math.max(0, size + by));
}

type ScanGradient = (upstream: Tensor, x: Tensor, axis: number) => Tensor;

function cumulative(name: string, fn: Scanner, doc: string, gradient: ScanGradient) {
  return defineOp({
    name,
    doc,
    inputs: ["x"],
    attrs: {
      axis: attr.optional(attr.int("The axis to run along. Only a vector may leave it out.")),
      dtype: attr.optional(
        attr.dtype("The dtype to work in. By default, integers widen to 64 bits."),
      ),
      include_initial: attr.withDefault(attr.bool("Start with the total of no elements."), false),
    },
    infer({ x, axis, dtype, include_initial }) {
      if (axis === null) requireRank("without an axis, x", x.shape, 1);
      const shape = grown(x.shape, axis ?? 0, Number(include_initial));
      return { dtype: accumulatorDType(dtype, x.dtype), shape };
    },
    lower({ p, x, axis, include_initial, output: { dtype } }) {
      const at = normalizeAxis(axis ?? 0, x.rank);
      const totals = scan(
        p,
        fn,
        x.cast(dtype).cast(fn === "add" ? dtype : productDType(dtype)),
        at,
      ).cast(dtype);
      if (!include_initial) return totals;
      return join(p, [p.full(x.shape.with(at, 1), identityOf(fn, dtype), dtype), totals], at);
    },
    gradient: {
      x: ({ upstream, x, axis, include_initial }) =>
        gradient(include_initial ? withoutFirst(upstream, axis ?? 0) : upstream, x, axis ?? 0),
    },
  });
}

export const cumulativeSum = cumulative(
  "cumulative_sum",
  "add",
  "The running sum along an axis. It is carried with extra precision, so it does not drift.",
  (upstream, _, axis): Tensor =>
    flip(cumulativeSum(flip(upstream, { axis: [axis] }), { axis }), { axis: [axis] }),
);

export const cumulativeProd = cumulative(
  "cumulative_prod",
  "multiply",
  "The running product along an axis. Its gradient never divides, so it is right at zeros.",
  (upstream, x, axis): Tensor => {
    const factors = conjugate(castTo(x, upstream.dtype));
    const precise = weightedFactors(factors, upstream, { axis });
    return withGradientOf(precise, weightedProducts(factors, upstream, axis));
  },
);

function weightedProducts(x: Tensor, weights: Tensor, axis: number): Tensor {
  const earlier = withoutLast(cumulativeProd(x, { axis, include_initial: true }), axis);
  return multiply(earlier, linearScan(withoutFirst(x, axis), weights, { axis, backward: true }));
}

const weightedFactors = defineOp({
  name: "weighted_factors",
  namespace: "raw",
  doc: "The derivative of `sum(weights * cumulative_prod(x))` by each element of `x`.",
  inputs: ["x", "weights"],
  attrs: { axis: attr.int("The axis to run along.") },
  compose({ x, weights, axis }) {
    const wide = (y: Tensor) => castTo(y, productDType(y.dtype));
    return castTo(weightedProducts(wide(x), wide(weights), axis), promote(x.dtype, weights.dtype));
  },
  gradient: notDifferentiable,
});

export const linearScan = defineOp({
  name: "linear_scan",
  namespace: "raw",
  doc: "Solves `y[i + 1] = x[i + 1] + links[i] * y[i]` or, backward, `y[i] = x[i] + links[i] * y[i + 1]`.",
  inputs: ["links", "x"],
  attrs: {
    axis: attr.int("The axis to run along, on which `links` is shorter by one."),
    backward: attr.withDefault(attr.bool("Start from the end."), false),
  },
  infer({ links, x, axis }) {
    mergeShapes(links.shape, grown(x.shape, axis, -1));
    return { dtype: requireDType("x", promote(links.dtype, x.dtype), inexact), shape: x.shape };
  },
  lower({ p, links, x, axis, backward, output: { dtype } }) {
    if (x.count === 0) return x.cast(dtype);
    const at = normalizeAxis(axis, x.rank);
    const oriented = (value: Value) => (backward ? reverse(value, at) : value).cast(dtype);
    const slopes = join(p, [p.full(x.shape.with(at, 1), 0, dtype), oriented(links)], at);
    const [, result] = associativeScan(p, [slopes, oriented(x)], at, ([a1, b1], [a2, b2]) => [
      p.map("multiply", a1, a2),
      p.map("add", p.map("multiply", a2, b1), b2),
    ]);
    return oriented(result);
  },
  gradient: {
    x: ({ upstream, links, axis, backward }): Tensor =>
      linearScan(conjugate(links), upstream, { axis, backward: !backward }),
    links({ upstream, links, output, axis, backward }): Tensor {
      const flow = linearScan(conjugate(links), upstream, { axis, backward: !backward });
      const [into, from] = backward ? [withoutLast, withoutFirst] : [withoutFirst, withoutLast];
      return multiply(into(flow, axis), conjugate(from(output, axis)));
    },
  },
});

/** Each order is a pass over the data, and past this float64 has overflowed on most of it. */
const highestOrder = 1024;

export const diff = defineOp({
  name: "diff",
  namespace: "raw",
  doc: "The differences of neighbours along an axis. For bools, whether they differ.",
  inputs: ["x"],
  attrs: {
    axis: attr.withDefault(attr.int("The axis to run along."), -1),
    n: attr.withDefault(attr.size(`How many times over, up to ${highestOrder}.`), 1),
  },
  infer({ x, axis, n }) {
    requireRank("x", x.shape, 1, maxRank);
    if (n > highestOrder) throw invalid(`n must be at most ${highestOrder}, got ${n}`);
    return { dtype: x.dtype, shape: grown(x.shape, axis, -n) };
  },
  compose({ x, axis, n }) {
    const difference = x.dtype === "bool" ? notEqual : subtract;
    let result = x;
    for (let order = 0; order < n; order++) {
      result = difference(withoutFirst(result, axis), withoutLast(result, axis));
    }
    return result;
  },
});
