/** Ops that reorder axes, and that join and split tensors. */

import { promote } from "../../../core/dtype.ts";
import {
  allAxes,
  elementCount,
  formatShape,
  isKnown,
  maxRank,
  mergeShapes,
  normalizeAxes,
  normalizeAxis,
  type PartialShape,
  requireRank,
  shapesAgree,
} from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import { flatten, join } from "../../../ir/movement.ts";
import { plus } from "../../../ir/sizes/arithmetic.ts";
import type { Dim } from "../../../ir/sizes/expression.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { sameElements } from "../../size-formulas.ts";
import { zerosLike } from "./creation.ts";
import { reshape, reshapeLike, shapeOnly } from "./structure.ts";

export const permuteDims = defineOp({
  name: "permute_dims",
  doc: "Reorders the axes.",
  inputs: ["x"],
  attrs: {
    axes: attr.list(attr.int(), "For each axis of the result, the axis of `x` that it takes."),
  },
  infer({ x: { dtype, shape }, axes }) {
    requireRank(`for axes ${formatShape(axes)}, x`, shape, axes.length);
    return { dtype, shape: normalizeAxes(axes, axes.length).map((axis) => shape?.[axis] ?? null) };
  },
  lower: ({ x, axes }) => x.permute(normalizeAxes(axes, x.rank)),
  gradient: {
    x({ upstream, axes }): Tensor {
      const order = normalizeAxes(axes, axes.length);
      return permuteDims(upstream, { axes: allAxes(order.length).map((a) => order.indexOf(a)) });
    },
  },
});

export const matrixTranspose = defineOp({
  name: "matrix_transpose",
  doc: "Swaps the last two axes.",
  inputs: ["x"],
  infer({ x: { dtype, shape } }) {
    requireRank("x", shape, 2, maxRank);
    return { dtype, shape: shape && [...shape.slice(0, -2), ...shape.slice(-2).reverse()] };
  },
  lower: ({ x }) => x.swapAxes(-1, -2),
  gradient: { x: ({ upstream }): Tensor => matrixTranspose(upstream) },
});

function joinedShape(parts: readonly TensorSpec[], axis: number): PartialShape {
  if (parts.length === 0) throw invalid("needs at least one tensor, got none");
  const first = parts.find(({ shape }) => shape !== null)?.shape;
  if (!first) return null;
  const at = normalizeAxis(axis, first.length);
  let others: PartialShape = first.with(at, null);
  let total: number | null = 0;
  for (const { shape } of parts) {
    const rest = shape && (shape.length === first.length ? shape.with(at, null) : shape);
    if (!shapesAgree(others, rest)) {
      const got = `${formatShape(first)} and ${formatShape(shape)}`;
      throw invalid(`shapes must be equal except along axis ${axis}, got ${got}`);
    }
    others = mergeShapes(others, rest);
    const size = shape?.[at] ?? null;
    total = total === null || size === null ? null : total + size;
  }
  return others?.with(at, total) ?? null;
}

export const concat = defineOp({
  name: "concat",
  sizes: sameElements,
  doc: "Joins tensors along an axis that they already have.",
  inputs: ["...arrays"],
  attrs: {
    axis: attr.withDefault(
      attr.optional(attr.int("The axis to join; null flattens them first.")),
      0,
    ),
  },
  infer({ arrays, axis }) {
    const parts = axis === null ? arrays.map(flatSpec) : arrays;
    const shape = joinedShape(parts, axis ?? 0);
    return { dtype: arrays.map(({ dtype }) => dtype).reduce(promote), shape };
  },
  joinsAlong: ({ attrs: { axis }, outputs: [{ shape }] }) =>
    axis === null || !shape ? undefined : normalizeAxis(axis as number, shape.length),
  lower({ p, arrays, axis, output }) {
    const parts = arrays.map((array) =>
      (axis === null ? flatten(array) : array).cast(output.dtype),
    );
    return join(p, parts, normalizeAxis(axis ?? 0, parts[0].rank));
  },
  gradient: {
    arrays({ upstream, arrays, axis }): Tensor[] {
      const likes = arrays.map(shapeOnly);
      if (axis !== null) return splitLike(upstream, likes, { axis });
      const flat = likes.map((like) => reshape(like, { shape: [-1] }));
      return splitLike(upstream, flat, { axis: 0 }).map((part, i) => reshapeLike(part, likes[i]));
    },
  },
});

function flatSpec({ dtype, shape }: TensorSpec): TensorSpec {
  return { dtype, shape: [isKnown(shape) ? elementCount(shape) : null] };
}

export const splitLike = defineMultiOp({
  name: "split_like",
  namespace: "raw",
  doc: "Splits `x` along an axis into parts with the shapes of `likes`, which undoes `concat`.",
  inputs: ["x", "...likes"],
  standalone: ["likes"],
  attrs: { axis: attr.int("The axis to split.") },
  outputs: "list",
  infer({ x, likes, axis }) {
    mergeShapes(x.shape, joinedShape(likes, axis));
    return likes.map(({ shape }) => ({ dtype: x.dtype, shape }));
  },
  lower({ x, likes, axis }) {
    const at = normalizeAxis(axis, x.rank);
    let end: Dim = 0;
    return likes.map(({ dims }) => {
      const start = end;
      end = plus(start, dims[at]);
      return x.slice(at, start, dims[at]);
    });
  },
  gradient: {
    x: ({ upstreams, outputs, axis }): Tensor =>
      concat(
        upstreams.map((upstream, index) => upstream ?? zerosLike(shapeOnly(outputs[index]))),
        { axis },
      ),
  },
});
