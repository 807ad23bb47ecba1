/** Products of vectors and tensors, composed from `einsum` and elementwise ops. */

import { numbers, promote, requireDType } from "../../../core/dtype.ts";
import {
  allAxes,
  broadcastShapes,
  formatShape,
  maxRank,
  normalizeAxes,
  normalizeAxis,
  requireRank,
  type Size,
  sizesAgree,
} from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { slice } from "../arrays/indexing.ts";
import { concat } from "../arrays/manipulation.ts";
import { multiply, subtract } from "../elementwise/arithmetic.ts";
import { conjugate } from "../elementwise/complex.ts";
import { einsum } from "./einsum.ts";
import { matmul, rankOf } from "./matmul.ts";

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

const productDType = (x1: TensorSpec, x2: TensorSpec) =>
  requireDType("x1 and x2", promote(x1.dtype, x2.dtype), numbers);

const shapesOf = (x1: TensorSpec, x2: TensorSpec): string =>
  `shapes ${formatShape(x1.shape)} and ${formatShape(x2.shape)}`;

export const tensordot = defineOp({
  name: "tensordot",
  exact: true,
  namespace: "raw",
  doc: "Sums products over pairs of axes. The result has the other axes of `x1`, then those of `x2`.",
  inputs: ["x1", "x2"],
  attrs: {
    axes1: attr.list(attr.int(), "The axes of `x1` to sum over."),
    axes2: attr.list(attr.int(), "Their partners in `x2`."),
  },
  infer({ x1, x2, axes1, axes2 }) {
    const [dtype, a, b] = [productDType(x1, x2), x1.shape, x2.shape];
    const axes = `axes ${formatShape(axes1)} and ${formatShape(axes2)}`;
    if (axes1.length !== axes2.length) throw invalid(`${axes} must pair up`);
    if (a === null || b === null) return { dtype, shape: null };
    const [left, right] = [normalizeAxes(axes1, a.length), normalizeAxes(axes2, b.length)];
    if (left.some((axis, at) => !sizesAgree(a[axis], b[right[at]]))) {
      throw invalid(`${axes} must have equal sizes, got ${shapesOf(x1, x2)}`);
    }
    const rest = (shape: readonly Size[], gone: number[]) =>
      shape.filter((_, axis) => !gone.includes(axis));
    return { dtype, shape: [...rest(a, left), ...rest(b, right)] };
  },
  compose({ x1, x2, axes1, axes2 }) {
    const [left, right] = [normalizeAxes(axes1, rankOf(x1)), normalizeAxes(axes2, rankOf(x2))];
    let used = rankOf(x1);
    const first = letters.slice(0, used);
    const second = allAxes(rankOf(x2)).map((axis) => letters[left[right.indexOf(axis)] ?? used++]);
    const output = [...letters.slice(0, used)].filter((_, at) => !left.includes(at));
    return einsum([x1, x2], { equation: `${first},${second.join("")}->${output.join("")}` });
  },
});

export const dot = defineOp({
  name: "dot",
  exact: true,
  doc: "Sums products over the last axis of `x1` and the last but one, or the only one, of `x2`. With a scalar, it multiplies.",
  inputs: ["x1", "x2"],
  compose({ x1, x2 }) {
    if (rankOf(x1) === 0 || rankOf(x2) === 0) return multiply(x1, x2);
    return rankOf(x2) <= 2 ? matmul(x1, x2) : tensordot(x1, x2, { axes1: [-1], axes2: [-2] });
  },
});

const vectorAxis = attr.withDefault(
  attr.int("The axis of the vectors, counted from the end. The other axes broadcast."),
  -1,
);

/** An axis that is not negative means the same in both operands only if their ranks are equal. */
function fromEnd(x1: TensorSpec, x2: TensorSpec, axis: number): number {
  const [a, b] = [x1.shape?.length, x2.shape?.length];
  if (axis >= 0 && (a === undefined || a !== b)) {
    throw invalid(`axis must be negative unless the ranks are equal, got ${axis}`, "axis");
  }
  const rank = Math.min(a ?? maxRank, b ?? maxRank);
  return normalizeAxis(axis, rank) - rank;
}

/** The broadcast shape of two stacks of vectors, whose lengths must not broadcast. */
function pairedShape(x1: TensorSpec, x2: TensorSpec, axis: number, length: Size) {
  const [a, b] = [x1.shape?.at(axis) ?? null, x2.shape?.at(axis) ?? null];
  if (!sizesAgree(a, b) || !sizesAgree(a ?? b, length)) {
    const needs = length === null ? "equal lengths" : `length ${length}`;
    throw invalid(`the vectors must have ${needs}, got ${shapesOf(x1, x2)}`);
  }
  return broadcastShapes(x1.shape, x2.shape)?.with(axis, length) ?? null;
}

export const vecdot = defineOp({
  name: "vecdot",
  exact: true,
  doc: "The dot products of vectors, with `x1` conjugated.",
  inputs: ["x1", "x2"],
  attrs: { axis: vectorAxis },
  infer({ x1, x2, axis }) {
    const at = fromEnd(x1, x2, axis);
    const shape = pairedShape(x1, x2, at, null)?.toSpliced(at, 1) ?? null;
    return { dtype: productDType(x1, x2), shape };
  },
  compose({ x1, x2, axis }) {
    const term = letters.slice(0, -fromEnd(x1, x2, axis));
    return einsum([conjugate(x1), x2], { equation: `...${term},...${term}->...${term.slice(1)}` });
  },
});

export const cross = defineOp({
  name: "cross",
  namespace: "linalg",
  doc: "The cross products of vectors of length 3.",
  inputs: ["x1", "x2"],
  attrs: { axis: vectorAxis },
  infer: ({ x1, x2, axis }) => ({
    dtype: productDType(x1, x2),
    shape: pairedShape(x1, x2, fromEnd(x1, x2, axis), 3),
  }),
  compose({ x1, x2, axis }) {
    const at = fromEnd(x1, x2, axis);
    const part = (x: Tensor, start: number, stop: number) =>
      slice(x, { axes: [at], starts: [start], stops: [stop], steps: [1] });
    const turned = (x: Tensor, by: number) =>
      concat([part(x, by, 3), part(x, 0, by)], { axis: at });
    return subtract(multiply(turned(x1, 1), turned(x2, 2)), multiply(turned(x1, 2), turned(x2, 1)));
  },
});

export const outer = defineOp({
  name: "outer",
  exact: true,
  namespace: "linalg",
  doc: "The matrix of the products of each element of one vector with each of another.",
  inputs: ["x1", "x2"],
  compose({ x1, x2 }) {
    requireRank("x1", x1.shape, 1);
    requireRank("x2", x2.shape, 1);
    productDType(x1, x2);
    return einsum([x1, x2], { equation: "i,j->ij" });
  },
});
