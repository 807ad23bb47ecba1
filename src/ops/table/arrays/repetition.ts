/** Ops that repeat elements. */

import { integers, requireDType } from "../../../core/dtype.ts";
import {
  elementCount,
  formatShape,
  isKnown,
  normalizeAxis,
  type PartialShape,
  padShape,
  requireRank,
  type Size,
  sizesAgree,
} from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import { flatten, pick } from "../../../ir/movement.ts";
import { search } from "../../../ir/ordering.ts";
import { scan } from "../../../ir/scan.ts";
import { product } from "../../../ir/sizes/arithmetic.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { maximum } from "../elementwise/arithmetic.ts";
import { sum } from "../statistics/reduction.ts";
import { positions, sentBack } from "./positions.ts";
import { broadcastLike, reshape, shapeOnly } from "./structure.ts";

const times = (size: Size, factor: number): Size => (factor === 0 ? 0 : size && size * factor);

export const tile = defineOp({
  name: "tile",
  doc: "Repeats the whole tensor along each axis.",
  inputs: ["x"],
  attrs: { repetitions: attr.sized(attr.shape("How often, for each of the last axes.")) },
  infer({ x: { dtype, shape }, repetitions }) {
    if (shape === null) return { dtype, shape };
    const rank = Math.max(shape.length, repetitions.length);
    const factors = padShape(repetitions, rank);
    return { dtype, shape: padShape(shape, rank).map((size, axis) => times(size, factors[axis])) };
  },
  lower({ x, repetitions }) {
    const rank = Math.max(x.rank, repetitions.length);
    const [sizes, factors] = [padShape(x.dims, rank), padShape(repetitions, rank)];
    return x
      .reshape(sizes.flatMap((size) => [1, size]))
      .broadcastTo(sizes.flatMap((size, axis) => [factors[axis], size]))
      .reshape(sizes.map((size, axis) => product([size, factors[axis]])));
  },
  gradient: {
    x: ({ upstream, x, repetitions }): Tensor =>
      sentBack(upstream, x, (from) => tile(from, { repetitions })),
  },
});

const axis = attr.optional(attr.int("The axis to repeat along; by default, the flattened tensor."));

function repeatedShape(shape: PartialShape, axis: number | null, resize: (size: Size) => Size) {
  if (axis === null) return [resize(isKnown(shape) ? elementCount(shape) : null)];
  if (shape === null) return null;
  const at = normalizeAxis(axis, shape.length);
  return shape.with(at, resize(shape[at]));
}

export const repeatEach = defineOp({
  name: "repeat_each",
  namespace: "raw",
  doc: "Repeats every element the same number of times.",
  inputs: ["x"],
  attrs: { repeats: attr.sized(attr.size("How often.")), axis },
  infer: ({ x, repeats, axis }) => ({
    dtype: x.dtype,
    shape: repeatedShape(x.shape, axis, (size) => times(size, repeats)),
  }),
  lower({ x, repeats, axis }) {
    const next = axis === null ? x.rank : normalizeAxis(axis, x.rank) + 1;
    return x
      .reshape(x.dims.toSpliced(next, 0, 1))
      .broadcastTo(x.dims.toSpliced(next, 0, repeats))
      .reshape(
        axis === null
          ? [product([x.size, repeats])]
          : x.dims.with(next - 1, product([x.dims[next - 1], repeats])),
      );
  },
  gradient: {
    x: ({ upstream, x, repeats, axis }): Tensor =>
      sentBack(upstream, x, (from) => repeatEach(from, { repeats, axis })),
  },
});

/** No tensor is this long, so the check of a count fails only on a negative or absurd one. */
const mostRepeats = 2 ** 48;

export const repeat = defineOp({
  name: "repeat",
  namespace: "raw",
  doc: "Repeats each element as often as its entry in `repeats` says.",
  inputs: ["x", "repeats"],
  standalone: ["repeats"],
  attrs: { axis, size: attr.optional(attr.size("The sum of the repeats; by default, measured.")) },
  checksValues: true,
  infer({ x, repeats, axis, size }) {
    requireDType("repeats", repeats.dtype, integers);
    requireRank("repeats", repeats.shape, 0, 1);
    const count = repeats.shape?.[0] ?? null;
    const shape = repeatedShape(x.shape, axis, (length) => {
      if (count === 1 || sizesAgree(count, length)) return size;
      throw invalid(`repeats must have 1 or ${length} entries, got ${formatShape(repeats.shape)}`);
    });
    return { dtype: x.dtype, shape };
  },
  measure({ x, repeats, axis }) {
    const like = axis === null ? reshape(shapeOnly(x), { shape: [-1] }) : shapeOnly(x);
    const each = broadcastLike(maximum(repeats, 0n), positions(like, { axis: axis ?? 0 }));
    return sum(each, { dtype: "int64" });
  },
  lower({ p, x, repeats, axis, output: { shape } }) {
    const rows = axis === null ? flatten(x) : x;
    const at = normalizeAxis(axis ?? 0, rows.rank);
    const counts = p.checkIndex(repeats, mostRepeats, { wrap: false });
    const ends = scan(p, "add", counts.broadcastTo([rows.shape[at]]), 0);
    return pick(p, rows, search(p, ends, p.iota([shape[at]], 0), { afterTies: true }), at);
  },
  gradient: {
    x: ({ upstream, x, repeats, axis, size }): Tensor =>
      sentBack(upstream, x, (from) => repeat(from, repeats, { axis, size })),
  },
});
