/** Ops that write at indices, and those that turn NumPy's index arrays into a single one. */

import { integers, numbers, requireDType, requireStorable } from "../../../core/dtype.ts";
import {
  broadcastShapes,
  elementCount,
  formatShape,
  isKnown,
  maxRank,
  mergeShapes,
  normalizeAxis,
  type PartialShape,
  requireRank,
} from "../../../core/shape.ts";
import { product } from "../../../ir/sizes/arithmetic.ts";
import { broadcastDims } from "../../../ir/sizes/guards.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { equal, where } from "../elementwise/logic.ts";
import { broadcastArrays } from "./arrangement.ts";
import { zerosLike } from "./creation.ts";
import { take, takenShape } from "./indexing.ts";
import { positions } from "./positions.ts";
import { requireBroadcast, reshapeLike, shapeOnly } from "./structure.ts";

export const scatter = defineOp({
  name: "scatter",
  doc: "`x` with `updates` in the places that `take` would read. They broadcast, and take the dtype of `x`.",
  inputs: ["x", "indices", "updates"],
  standalone: ["indices"],
  attrs: {
    axis: attr.withDefault(attr.int("The axis to index."), 0),
    mode: attr.withDefault(
      attr.choice(
        ["set", "add"],
        "Replace, the last of repeated indices winning, or add them all.",
      ),
      "set",
    ),
  },
  checksValues: true,
  scalarDType: (_attrs, _kind, ofTensors) => ofTensors,
  infer({ x, indices, updates, axis, mode }) {
    if (mode === "add") requireDType("x", x.dtype, numbers);
    requireStorable(updates.dtype, x.dtype);
    requireBroadcast(updates.shape, takenShape(x.shape, indices, axis));
    return x;
  },
  lower({ p, x, indices, updates, axis, mode }) {
    const at = normalizeAxis(axis, x.rank);
    const checked = p.checkIndex(indices, x.dims[at], { wrap: true });
    const rows = updates.cast(x.storedDType).broadcastTo(x.dims.toSpliced(at, 1, ...indices.dims));
    if (mode === "set") return p.scatterSet(x, rows, checked, at);
    return p.map("add", x, p.scatterAdd(x.dims, rows, checked, at));
  },
  gradient: {
    x: ({ upstream, indices, axis, mode }): Tensor =>
      mode === "add" ? upstream : scatter(upstream, indices, 0, { axis }),
    updates({ upstream, indices, axis, mode }): Tensor {
      const taken = take(upstream, indices, { axis });
      if (mode === "add") return taken;
      const writers = positions(shapeOnly(taken));
      const blank = zerosLike(shapeOnly(upstream), { dtype: "int64" });
      const winners = take(scatter(blank, indices, writers, { axis }), indices, { axis });
      return where(equal(winners, writers), taken, 0);
    },
  },
});

export const segmentSum = defineOp({
  name: "segment_sum",
  doc: "Sums the rows of `x` that have the same id. Ids may come in any order, and one out of range is an error.",
  inputs: ["x", "segment_ids"],
  standalone: ["segment_ids"],
  attrs: { num_segments: attr.sized(attr.size("The number of rows in the result.")) },
  checksValues: true,
  infer({ x: { dtype, shape }, segment_ids: ids, num_segments }) {
    requireDType("x", dtype, numbers);
    requireDType("segment_ids", ids.dtype, integers);
    if (shape === null || ids.shape === null) return { dtype, shape: null };
    requireRank(`for ids of shape ${formatShape(ids.shape)}, x`, shape, ids.shape.length, maxRank);
    mergeShapes(shape.slice(0, ids.shape.length), ids.shape);
    return { dtype, shape: [num_segments, ...shape.slice(ids.shape.length)] };
  },
  lower: ({ p, x, segment_ids, num_segments }) =>
    p.scatterAdd(
      [num_segments, ...x.dims.slice(segment_ids.rank)],
      x,
      p.checkIndex(segment_ids, num_segments, { wrap: false }),
      0,
    ),
  gradient: { x: ({ upstream, segment_ids }) => take(upstream, segment_ids, { axis: 0 }) },
});

export const fitLike = defineOp({
  name: "fit_like",
  namespace: "raw",
  doc: "Fits a value to the elements that it is assigned to, as NumPy does: it is cast, loses spare leading axes of size 1, and broadcasts.",
  inputs: ["x", "like"],
  standalone: ["like"],
  attrs: { dtype: attr.dtype("The dtype of the result.") },
  scalarDType: ({ dtype }) => dtype,
  infer({ x, like: { shape }, dtype }) {
    requireStorable(x.dtype, dtype);
    const spare = x.shape && shape ? Math.max(0, x.shape.length - shape.length) : 0;
    const droppable = x.shape?.slice(0, spare).every((size) => (size ?? 1) === 1);
    requireBroadcast(droppable ? (x.shape?.slice(spare) ?? null) : x.shape, shape);
    return { dtype, shape };
  },
  lower: ({ x, like, dtype }) =>
    x
      .cast(dtype)
      .reshape(x.dims.slice(Math.max(0, x.rank - like.rank)))
      .broadcastTo(like.dims),
  gradient: { x: ({ upstream, x }) => broadcastArrays([upstream, shapeOnly(x)])[0] },
});

const firstAxis = attr.size("The first of the axes.");

export const mergeAxes = defineOp({
  name: "merge_axes",
  namespace: "raw",
  doc: "Flattens some neighbouring axes into one.",
  inputs: ["x"],
  attrs: { axis: firstAxis, count: attr.size("How many there are.") },
  infer({ x: { dtype, shape }, axis, count }) {
    requireRank("x", shape, axis + count, Math.max(maxRank, axis + count));
    if (shape === null) return { dtype, shape };
    const merged = shape.slice(axis, axis + count);
    const size = isKnown(merged) ? elementCount(merged) : null;
    return { dtype, shape: shape.toSpliced(axis, count, size) };
  },
  lower: ({ x, axis, count }) =>
    x.reshape(x.dims.toSpliced(axis, count, product(x.dims.slice(axis, axis + count)))),
  gradient: { x: ({ upstream, x }) => reshapeLike(upstream, x) },
});

export const ravelIndex = defineOp({
  name: "ravel_index",
  namespace: "raw",
  doc: "Turns indices into neighbouring axes of `like` into indices into the axis that merges them.",
  inputs: ["like", "...indices"],
  standalone: ["like", "indices"],
  attrs: { axis: firstAxis },
  checksValues: true,
  infer({ like, indices, axis }) {
    const least = axis + indices.length;
    requireRank("like", like.shape, least, Math.max(maxRank, least));
    for (const { dtype } of indices) requireDType("indices", dtype, integers);
    const shape = indices.reduce<PartialShape>((all, x) => broadcastShapes(all, x.shape), []);
    return { dtype: "int64", shape };
  },
  lower({ p, like, indices, axis }) {
    const shape = indices.map(({ dims }) => dims).reduce(broadcastDims, []);
    return indices.reduce(
      (flat, each, at) => {
        const size = like.dims[axis + at];
        // As in NumPy, an index that broadcasts to nothing is not checked.
        const used = shape.includes(0) ? each.broadcastTo(shape) : each;
        return p.map(
          "add",
          p.map("multiply", flat, size),
          p.checkIndex(used, size, { wrap: true }),
        );
      },
      p.full([], 0, "int64"),
    );
  },
  gradient: notDifferentiable,
});
