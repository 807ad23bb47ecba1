/** Sorting, and taking elements in the order that a sort gives. */

import { integers, ordered, requireDType } from "../../../core/dtype.ts";
import {
  broadcastShapes,
  formatShape,
  normalizeAxis,
  type PartialShape,
  requireRank,
} from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import { pickAlong } from "../../../ir/movement.ts";
import { sortOrder, topOrder } from "../../../ir/ordering.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { sentBack } from "../arrays/positions.ts";

const axis = attr.withDefault(attr.int("The axis to work along."), -1);

function alongShape(shape: PartialShape, indices: PartialShape, axis: number): PartialShape {
  if (shape === null || indices === null) return (shape ?? indices)?.map(() => null) ?? null;
  requireRank(`for x of shape ${formatShape(shape)}, indices`, indices, shape.length);
  return broadcastShapes(shape.with(normalizeAxis(axis, shape.length), 1), indices);
}

export const takeAlongAxis = defineOp({
  name: "take_along_axis",
  doc: "The entries at `indices` in each row along an axis. The other axes broadcast.",
  inputs: ["x", "indices"],
  standalone: ["indices"],
  attrs: { axis },
  checksValues: true,
  infer({ x, indices, axis }) {
    requireDType("indices", indices.dtype, integers);
    return { dtype: x.dtype, shape: alongShape(x.shape, indices.shape, axis) };
  },
  lower({ p, x, indices, axis }) {
    const at = normalizeAxis(axis, x.rank);
    return pickAlong(p, x, p.checkIndex(indices, x.dims[at], { wrap: true }), at);
  },
  gradient: {
    x: ({ upstream, x, indices, axis }): Tensor =>
      sentBack(upstream, x, (from) => takeAlongAxis(from, indices, { axis })),
  },
});

const sortAttrs = {
  axis,
  descending: attr.withDefault(attr.bool("Put the greatest first."), false),
  stable: attr.withDefault(attr.bool("Has no effect, since ties always keep their order."), true),
};

export const argsort = defineOp({
  name: "argsort",
  doc: "The indices that sort `x` along an axis. NaNs come last in either direction.",
  inputs: ["x"],
  attrs: sortAttrs,
  infer({ x: { shape }, axis }) {
    if (shape) normalizeAxis(axis, shape.length);
    return { dtype: "int64", shape };
  },
  lower: ({ p, x, axis, descending }) => sortOrder(p, x, normalizeAxis(axis, x.rank), descending),
  gradient: notDifferentiable,
});

export const sort = defineOp({
  name: "sort",
  claimable: true,
  exact: true,
  doc: "Sorts along an axis. NaNs come last in either direction.",
  inputs: ["x"],
  attrs: sortAttrs,
  infer({ x, axis }) {
    if (x.shape) normalizeAxis(axis, x.shape.length);
    return x;
  },
  compose: ({ x, axis, descending }) =>
    takeAlongAxis(x, argsort(x, { axis, descending }), { axis }),
});

export const topK = defineMultiOp({
  name: "top_k",
  exact: true,
  doc: "The `k` greatest elements along an axis, greatest first. NaN counts as the greatest, and a tie goes to the lower index.",
  inputs: ["x"],
  attrs: { k: attr.size("How many to take."), axis },
  outputs: ["values", "indices"],
  infer({ x, k, axis }) {
    const at = x.shape ? normalizeAxis(axis, x.shape.length) : 0;
    if (k > (x.shape?.[at] ?? k)) {
      throw invalid(
        `k must be at most the size of axis ${axis} of ${formatShape(x.shape)}, got ${k}`,
      );
    }
    const shape = x.shape?.with(at, k) ?? null;
    return [
      { dtype: requireDType("x", x.dtype, ordered), shape },
      { dtype: "int64", shape },
    ];
  },
  lower({ p, x, k, axis }) {
    const at = normalizeAxis(axis, x.rank);
    const indices = topOrder(p, x, at, k);
    return [pickAlong(p, x, indices, at), indices];
  },
  gradient: {
    x: ({ upstreams: [upstream], outputs: [, indices], x, axis }) =>
      sentBack(upstream as Tensor, x, (from) => takeAlongAxis(from, indices, { axis })),
  },
});
