/**
 * Ops that change a tensor's dtype or shape and nothing else. Every gradient is built on these, and
 * their own gradients stay within this file.
 */

import { type DType, keepsKind, numbers, requireDType } from "../../../core/dtype.ts";
import { promoteScalar } from "../../../core/scalar.ts";
import {
  allAxes,
  elementCount,
  formatShape,
  isKnown,
  maxRank,
  mergeShapes,
  normalizeAxes,
  type PartialShape,
  padShape,
  type Size,
  sameShape,
  shapesAgree,
} from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import { exactQuotient, product } from "../../../ir/sizes/arithmetic.ts";
import type { Dim } from "../../../ir/sizes/expression.ts";
import { numberOf } from "../../../ir/sizes/guards.ts";
import * as attr from "../../attrs.ts";
import type { Tensor, Variable } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { sameElements } from "../../size-formulas.ts";
import { variation } from "../../variation.ts";
import { zeros } from "./creation.ts";

export const identity = defineOp({
  name: "identity",
  passesThrough: true,
  transfers: true,
  sizes: sameElements,
  namespace: "raw",
  doc: "A new tensor with the same values.",
  inputs: ["x"],
  infer: ({ x }) => x,
  lower: ({ x }) => x,
  gradient: { x: ({ upstream }) => upstream },
});

export const identityN = defineMultiOp({
  name: "identity_n",
  namespace: "raw",
  doc: "New tensors with the same values, from one op.",
  inputs: ["...xs"],
  standalone: ["xs"],
  outputs: "list",
  infer: ({ xs }) => xs,
  lower: ({ xs }) => xs,
  gradient: { xs: ({ upstreams }) => upstreams },
});

export const stopGradient = defineOp({
  name: "stop_gradient",
  sizes: sameElements,
  doc: "The same values, treated as a constant by every tape.",
  inputs: ["x"],
  infer: ({ x }) => x,
  lower: ({ x }) => x,
  gradient: notDifferentiable,
});

export const readAssigned = defineOp({
  name: "read_assigned",
  passesThrough: true,
  variation: (_, [value]) => [
    value.variation === variation.drawn ? variation.drawn | variation.unsettled : value.variation,
  ],
  namespace: "raw",
  doc: "A variable's `value` after an assignment. The gradient goes to its `initial` value, which stands for the variable.",
  inputs: ["value", "initial"],
  infer: ({ value, initial }) => ({
    dtype: initial.dtype,
    shape: mergeShapes(value.shape, initial.shape),
  }),
  lower: ({ value, output }) => value.cast(output.dtype),
  gradient: { initial: ({ upstream }) => upstream },
});

export const astype = defineOp({
  name: "astype",
  sizes: sameElements,
  namespace: "raw",
  doc: "Converts to another dtype. A float becomes an integer by truncation and saturation, with NaN as 0. A complex number becomes real by losing its imaginary part.",
  inputs: ["x"],
  attrs: { dtype: attr.dtype("The dtype of the result.") },
  infer: ({ x, dtype }) => ({ dtype, shape: x.shape }),
  lower: ({ x, dtype }) => x.cast(dtype),
  gradient: { x: ({ upstream }) => upstream },
});

export const ensureShape = defineOp({
  name: "ensure_shape",
  passesThrough: true,
  doc: "Checks a tensor's shape, and merges `shape` into what tracing knows of it.",
  inputs: ["x"],
  attrs: { shape: attr.sized(attr.partialShape("The expected shape; null is any size or rank.")) },
  infer: ({ x, shape }) => ({
    dtype: x.dtype,
    shape: mergeShapes(x.shape, shape && attr.knownSizes(shape)),
  }),
  lower: ({ x }) => x,
  gradient: { x: ({ upstream }) => upstream },
});

export const conform = defineOp({
  name: "conform",
  passesThrough: true,
  sizes: ([x], { shape }) => (shape?.length === 0 || shape?.[0] === x.length ? x : null),
  namespace: "raw",
  doc: "Fits a value to the variable or tensor that it will replace. A scalar fills the shape; precision may be lost, but not kind.",
  inputs: ["x"],
  attrs: {
    dtype: attr.dtype("The dtype to keep."),
    shape: attr.sized(attr.partialShape("The shape to keep.")),
  },
  scalarDType: ({ dtype }, kind) =>
    promoteScalar(dtype, kind, "float64") === dtype ? dtype : null,
  infer({ x, dtype, shape }) {
    if (!keepsKind(x.dtype, dtype)) {
      throw invalid(`a ${x.dtype} value cannot be assigned to ${dtype} without astype`, "dtype");
    }
    if (x.shape?.length !== 0 && !shapesAgree(x.shape, shape)) {
      throw invalid(`the value must have shape ${formatShape(shape)}, got ${formatShape(x.shape)}`);
    }
    return { dtype, shape: x.shape?.length === 0 ? shape : mergeShapes(x.shape, shape) };
  },
  lower: ({ x, shape, output }) =>
    x.cast(output.dtype).broadcastTo(x.rank === 0 ? (shape as readonly Dim[]) : x.dims),
  gradient: { x: ({ upstream }) => upstream },
});

export function requireBroadcast(from: PartialShape, to: PartialShape): void {
  if (from === null || to === null) return;
  const aligned = from.length <= to.length ? padShape(from, to.length) : null;
  if (aligned?.every((size, axis) => size === 1 || shapesAgree([size], [to[axis]]))) return;
  throw invalid(`shape ${formatShape(from)} must broadcast to ${formatShape(to)}`);
}

export const broadcastTo = defineOp({
  name: "broadcast_to",
  broadcasts: true,
  doc: "Repeats a tensor along new leading axes and along its axes of size 1.",
  inputs: ["x"],
  attrs: { shape: attr.sized(attr.shape("The shape of the result.")) },
  infer({ x, shape }) {
    requireBroadcast(x.shape, attr.knownSizes(shape));
    return { dtype: x.dtype, shape };
  },
  lower: ({ x, shape }) => x.broadcastTo(shape),
  gradient: { x: ({ upstream }) => upstream },
});

const broadcastLikeOp = defineOp({
  name: "broadcast_like",
  broadcasts: true,
  namespace: "raw",
  doc: "Broadcasts `x` to the shape of `like`.",
  inputs: ["x", "like"],
  standalone: ["like"],
  infer({ x, like }) {
    requireBroadcast(x.shape, like.shape);
    return { dtype: x.dtype, shape: like.shape };
  },
  lower: ({ x, like }) => x.broadcastTo(like.dims),
  gradient: { x: ({ upstream }) => upstream },
});

const sumLikeOp = defineOp({
  name: "sum_like",
  namespace: "raw",
  doc: "Sums `x` down to the shape of `like`, which undoes a broadcast.",
  inputs: ["x", "like"],
  standalone: ["like"],
  infer({ x, like }) {
    requireBroadcast(like.shape, x.shape);
    return { dtype: requireDType("x", x.dtype, numbers), shape: like.shape };
  },
  lower({ p, x, like }) {
    const axes = allAxes(x.rank).filter(
      (axis) => (like.dims[axis - x.rank + like.rank] ?? 1) === 1,
    );
    const spread = axes.filter((axis) => x.dims[axis] !== 1);
    return p.reduce("add", x, spread).reshape(like.dims);
  },
  gradient: { x: ({ upstream, x }): Tensor => broadcastLike(upstream, x) },
});

function reshaped(from: PartialShape, to: readonly Size[]): PartialShape {
  const mismatch = () => invalid(`cannot reshape ${formatShape(from)} to ${formatShape(to)}`);
  const free = to.filter((size) => size === -1).length;
  if (free > 1 || to.some((size) => size !== null && size < -1)) {
    throw invalid(`shape must hold sizes and at most one -1, got ${formatShape(to)}`);
  }
  if (!isKnown(from) || !isKnown(to)) return to.map((size) => (size === -1 ? null : size));
  const [count, fixed] = [elementCount(from), Math.abs(elementCount(to))];
  if (free ? fixed === 0 || count % fixed !== 0 : count !== fixed) throw mismatch();
  return to.map((size) => (size === -1 ? count / fixed : size));
}

export const reshape = defineOp({
  name: "reshape",
  sizes: sameElements,
  doc: "The same elements, in row-major order, under a new shape.",
  inputs: ["x"],
  attrs: {
    shape: attr.sized(
      attr.list(attr.int(), "The new shape. One size may be -1, to be worked out."),
    ),
    copy: attr.optional(attr.bool("Has no effect, since tensors are immutable.")),
  },
  infer: ({ x, shape }) => ({ dtype: x.dtype, shape: reshaped(x.shape, attr.knownSizes(shape)) }),
  lower({ x, shape }) {
    const fixed = product(shape.filter((size) => size !== -1));
    const rest = () => exactQuotient(x.size, fixed) ?? x.count / numberOf(fixed);
    return x.reshape(shape.map((size) => (size === -1 ? rest() : size)));
  },
  gradient: { x: ({ upstream, x }): Tensor => reshapeLike(upstream, x) },
});

const reshapeLikeOp = defineOp({
  name: "reshape_like",
  namespace: "raw",
  doc: "Reshapes `x` to the shape of `like`.",
  inputs: ["x", "like"],
  standalone: ["like"],
  infer: ({ x, like }) => ({ dtype: x.dtype, shape: like.shape && reshaped(x.shape, like.shape) }),
  lower: ({ x, like }) => x.reshape(like.dims),
  gradient: { x: ({ upstream, x }): Tensor => reshapeLike(upstream, x) },
});

function withOnesAt<S>(shape: readonly S[], axes: readonly number[]): (S | 1)[] {
  const rank = shape.length + axes.length;
  const [added, sizes] = [normalizeAxes(axes, rank), shape.toReversed()];
  return allAxes(rank).map((at) => (added.includes(at) ? 1 : (sizes.pop() as S)));
}

export const expandDims = defineOp({
  name: "expand_dims",
  sizes: sameElements,
  doc: "Inserts axes of size 1.",
  inputs: ["x"],
  attrs: { axis: attr.withDefault(attr.list(attr.int(), "Their positions in the result."), [0]) },
  positional: ["x", "axis"],
  infer({ x, axis }) {
    if (x.shape === null) return x;
    const rank = x.shape.length + axis.length;
    if (rank > maxRank) throw invalid(`a tensor can have at most ${maxRank} axes, got ${rank}`);
    return { dtype: x.dtype, shape: withOnesAt(x.shape, axis) };
  },
  lower: ({ x, axis }) => x.reshape(withOnesAt(x.dims, axis)),
  gradient: { x: ({ upstream, x }) => reshapeLike(upstream, x) },
});

export const squeeze = defineOp({
  name: "squeeze",
  sizes: sameElements,
  doc: "Removes axes of size 1.",
  inputs: ["x"],
  attrs: { axis: attr.list(attr.int(), "The axes to remove.") },
  infer({ x: { dtype, shape }, axis }) {
    if (shape === null) return { dtype, shape };
    const removed = normalizeAxes(axis, shape.length);
    if (removed.some((at) => (shape[at] ?? 1) !== 1)) {
      throw invalid(`axes ${formatShape(axis)} must have size 1, got shape ${formatShape(shape)}`);
    }
    return { dtype, shape: shape.filter((_, at) => !removed.includes(at)) };
  },
  lower({ x, axis }) {
    const removed = normalizeAxes(axis, x.rank);
    return x.reshape(x.dims.filter((_, at) => !removed.includes(at)));
  },
  gradient: { x: ({ upstream, x }) => reshapeLike(upstream, x) },
});

/** A stand-in for an input that lends only its shape, so that a tape need not keep its values. */
export function shapeOnly(x: Tensor | Variable): Tensor {
  return isKnown(x.shape) ? zeros({ shape: x.shape, dtype: x.dtype }) : (x as Tensor);
}

/** Two unknown sizes may differ, as when one turns out to be 1, so only known shapes match. */
function unlessAlike(op: (x: Tensor, like: Tensor) => Tensor) {
  return (x: Tensor, like: Tensor): Tensor =>
    isKnown(x.shape) && sameShape(x.shape, like.shape) ? x : op(x, shapeOnly(like));
}

export const broadcastLike = unlessAlike(broadcastLikeOp);
export const sumLike = unlessAlike(sumLikeOp);
export const reshapeLike = unlessAlike(reshapeLikeOp);

export function castTo(x: Tensor, dtype: DType): Tensor {
  return x.dtype === dtype ? x : astype(x, { dtype });
}
