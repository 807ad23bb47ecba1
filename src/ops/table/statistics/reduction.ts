/** Ops that fold axes away. */

import {
  type DType,
  isInexact,
  kindOf,
  numbers,
  ordered,
  promote,
  requireDType,
} from "../../../core/dtype.ts";
import {
  formatShape,
  isKnown,
  normalizeAxes,
  normalizeAxis,
  type PartialShape,
} from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { PrimitiveBuilder } from "../../../ir/builder.ts";
import { bestPosition } from "../../../ir/extremes.ts";
import { flatten } from "../../../ir/movement.ts";
import type { Reducer } from "../../../ir/primitives.ts";
import { meanOf } from "../../../ir/scaling.ts";
import { product } from "../../../ir/sizes/arithmetic.ts";
import type { Dim } from "../../../ir/sizes/expression.ts";
import type { Value } from "../../../ir/value.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { asFloat } from "../../elementwise.ts";
import { notDifferentiable } from "../../registry.ts";
import { combined } from "../../size-formulas.ts";
import { broadcastLike, castTo, expandDims, shapeOnly } from "../arrays/structure.ts";
import { divide, multiply, subtract } from "../elementwise/arithmetic.ts";
import { conjugate } from "../elementwise/complex.ts";
import { equal, where } from "../elementwise/logic.ts";
import { withGradientOf } from "../guards.ts";

export interface Axes {
  readonly axis: readonly number[] | null;
  readonly keepdims: boolean;
}

const keepdims = attr.withDefault(attr.bool("Keep the reduced axes, with size 1."), false);

export const axesAttrs = {
  axis: attr.optional(attr.list(attr.int(), "The axes to reduce; by default, all of them.")),
  keepdims,
};

const accumulatorAttrs = {
  axis: axesAttrs.axis,
  dtype: attr.optional(attr.dtype("The dtype to work in. By default, integers widen to 64 bits.")),
  keepdims,
};

export function reducedDims<S>(shape: readonly S[], { axis, keepdims }: Axes): (S | 1)[] {
  const axes = normalizeAxes(axis, shape.length);
  if (keepdims) return shape.map((size, at) => (axes.includes(at) ? 1 : size));
  return shape.filter((_, at) => !axes.includes(at));
}

export function reducedShape(shape: PartialShape, axes: Axes): PartialShape {
  if (shape === null) return axes.axis === null && !axes.keepdims ? [] : null;
  return reducedDims(shape, axes);
}

/** For ops that have no answer on no elements. */
function nonEmptyReducedShape(shape: PartialShape, axes: Axes): PartialShape {
  if (shape && normalizeAxes(axes.axis, shape.length).some((at) => shape[at] === 0)) {
    throw invalid(`the reduced axes must not be empty, got shape ${formatShape(shape)}`);
  }
  return reducedShape(shape, axes);
}

function fold(p: PrimitiveBuilder, fn: Reducer, x: Value, axes: Axes): Value {
  return p.reduce(fn, x, normalizeAxes(axes.axis, x.rank)).reshape(reducedDims(x.dims, axes));
}

/** Lines a reduction's result, or its gradient, up with the reduction's input. */
export function withAxesKept(reduced: Tensor, { axis, keepdims }: Axes): Tensor {
  return keepdims || axis === null ? reduced : expandDims(reduced, { axis });
}

export function accumulatorDType(given: DType | null, dtype: DType): DType {
  if (given) return requireDType("the result", given, numbers);
  if (isInexact(dtype)) return dtype;
  return kindOf(dtype) === "unsigned" ? "uint64" : "int64";
}

/** Floats are multiplied in double precision, since a partial product may leave the range of the whole. */
export const productDType = (dtype: DType): DType =>
  isInexact(dtype) ? promote(dtype, "float64") : dtype;

export const sum = defineOp({
  name: "sum",
  doc: "The sum of the elements.",
  inputs: ["x"],
  attrs: accumulatorAttrs,
  infer: ({ x, dtype, ...axes }) => ({
    dtype: accumulatorDType(dtype, x.dtype),
    shape: reducedShape(x.shape, axes),
  }),
  lower: ({ p, x, output, ...axes }) => fold(p, "add", x.cast(output.dtype), axes),
  gradient: { x: ({ upstream, x, ...axes }) => broadcastLike(withAxesKept(upstream, axes), x) },
});

export const prod = defineOp({
  name: "prod",
  sizes: ([x], { axis }) =>
    axis?.length === 0 ? x : [x.reduce((all, size) => combined("multiply", all, size), 1)],
  doc: "The product of the elements.",
  inputs: ["x"],
  attrs: accumulatorAttrs,
  infer: ({ x, dtype, ...axes }) => ({
    dtype: accumulatorDType(dtype, x.dtype),
    shape: reducedShape(x.shape, axes),
  }),
  lower: ({ p, x, output: { dtype }, ...axes }) =>
    fold(p, "multiply", x.cast(dtype).cast(productDType(dtype)), axes).cast(dtype),
  gradient: {
    x({ upstream, x, ...axes }): Tensor {
      const [factors, { axis }] = [conjugate(x), axes];
      const others = withGradientOf(
        otherFactors(factors, { axis }),
        productOfOthers(factors, axis),
      );
      return multiply(withAxesKept(upstream, axes), others);
    },
  },
});

const otherFactors = defineOp({
  name: "other_factors",
  namespace: "raw",
  doc: "For each element, the product of the others that `prod` would multiply it by.",
  inputs: ["x"],
  attrs: { axis: axesAttrs.axis },
  compose: ({ x, axis }) =>
    castTo(productOfOthers(castTo(x, productDType(x.dtype)), axis), x.dtype),
  gradient: notDifferentiable,
});

/** Zeros are kept apart from the division, in a form whose own derivative is right too. */
function productOfOthers(x: Tensor, axis: Axes["axis"]): Tensor {
  const along = { axis, keepdims: true };
  const ofOthers = (each: Tensor): Tensor => subtract(sum(each, along), each);
  const isZero = equal(x, 0);
  const nonzero = where(isZero, 1, x);
  const otherZeros = ofOthers(castTo(isZero, "int64"));
  const onlyZero = where(equal(otherZeros, 1n), ofOthers(where(isZero, x, 0)), 0);
  return multiply(divide(prod(nonzero, along), nonzero), where(equal(otherZeros, 0n), 1, onlyZero));
}

const countOp = defineOp({
  name: "count",
  namespace: "raw",
  doc: "How many elements a reduction over `axis` folds into each result.",
  inputs: ["x"],
  attrs: { axis: axesAttrs.axis },
  infer({ x, axis }) {
    reducedShape(x.shape, { axis, keepdims: false });
    return { dtype: "int64", shape: [] };
  },
  lower: ({ p, x, axis }) => p.full([], foldedCount(x.dims, axis), "int64"),
  gradient: notDifferentiable,
});

function foldedCount<D extends Dim>(shape: readonly D[], axis: Axes["axis"]): D | number {
  return product(normalizeAxes(axis, shape.length).map((at) => shape[at]));
}

export function countAlong(x: Tensor, axis: Axes["axis"]): Tensor | bigint {
  return isKnown(x.shape) ? BigInt(foldedCount(x.shape, axis)) : countOp(shapeOnly(x), { axis });
}

export const mean = defineOp({
  name: "mean",
  doc: "The arithmetic mean of the elements; NaN for none. Integers and bools give the default float.",
  inputs: ["x"],
  attrs: axesAttrs,
  infer: ({ x, defaultFloat, ...axes }) => ({
    dtype: asFloat(x.dtype, defaultFloat),
    shape: reducedShape(x.shape, axes),
  }),
  lower: ({ p, x, output: { dtype }, ...axes }) =>
    meanOf(p, x.cast(dtype), normalizeAxes(axes.axis, x.rank)).reshape(reducedDims(x.dims, axes)),
  gradient: {
    x: ({ upstream, x, ...axes }) =>
      broadcastLike(divide(withAxesKept(upstream, axes), countAlong(x, axes.axis)), x),
  },
});

function extremum(name: string, fn: Reducer, word: string) {
  return defineOp({
    name,
    doc: `The ${word} element, or NaN if any is NaN. Ties share the gradient evenly.`,
    exact: true,
    inputs: ["x"],
    attrs: axesAttrs,
    infer: ({ x, ...axes }) => ({
      dtype: requireDType("x", x.dtype, ordered),
      shape: nonEmptyReducedShape(x.shape, axes),
    }),
    lower: ({ p, x, ...axes }) => fold(p, fn, x, axes),
    gradient: {
      x({ upstream, x, output, ...axes }) {
        const chosen = castTo(equal(x, withAxesKept(output, axes)), x.dtype);
        const ties = sum(chosen, { axis: axes.axis, keepdims: true });
        return multiply(chosen, divide(withAxesKept(upstream, axes), ties));
      },
    },
  });
}

export const max = extremum("max", "maximum", "greatest");
export const min = extremum("min", "minimum", "least");

function quantifier(name: string, fn: Reducer, doc: string) {
  return defineOp({
    name,
    doc,
    inputs: ["x"],
    attrs: axesAttrs,
    infer: ({ x, ...axes }) => ({ dtype: "bool", shape: reducedShape(x.shape, axes) }),
    lower: ({ p, x, ...axes }) => fold(p, fn, x.cast("bool"), axes),
    gradient: notDifferentiable,
  });
}

export const all = quantifier("all", "minimum", "Whether every element is nonzero.");
export const any = quantifier("any", "maximum", "Whether some element is nonzero.");

function position(name: string, fn: Reducer, word: string) {
  return defineOp({
    name,
    doc: `The index of the first ${word} element. A NaN counts as the ${word}.`,
    inputs: ["x"],
    attrs: {
      axis: attr.optional(attr.int("The axis to search; by default, the flattened tensor.")),
      keepdims,
    },
    infer: ({ x, axis, keepdims }) => {
      requireDType("x", x.dtype, ordered);
      const axes = { axis: axis === null ? null : [axis], keepdims };
      return { dtype: "int64", shape: nonEmptyReducedShape(x.shape, axes) };
    },
    lower({ p, x, axis, keepdims }) {
      const rows = axis === null ? flatten(x) : x;
      const shape = reducedDims(x.dims, { axis: axis === null ? null : [axis], keepdims });
      return bestPosition(p, fn, rows, normalizeAxis(axis ?? 0, rows.rank)).reshape(shape);
    },
    gradient: notDifferentiable,
  });
}

export const argmax = position("argmax", "maximum", "greatest");
export const argmin = position("argmin", "minimum", "least");
