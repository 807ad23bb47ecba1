/**
 * Unknown sizes as operands, for shapes such as `(batch * heads, -1)` in a trace. An extent is a
 * vector of that length, never stored, so shape inference alone settles it when the sizes arrive.
 */

import { maxRank, normalizeAxis, requireRank, type Size } from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import { defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { reshaped, reshapeLike } from "./structure.ts";

function lengthOf({ shape }: TensorSpec): Size {
  requireRank("an extent", shape, 1);
  return shape?.[0] ?? null;
}

export const extent = defineOp({
  name: "extent",
  namespace: "raw",
  doc: "A bool vector as long as one axis of `x`.",
  inputs: ["x"],
  attrs: { axis: attr.int("The axis.") },
  infer: ({ x: { shape }, axis }) => ({
    dtype: "bool",
    shape: [shape?.[normalizeAxis(axis, shape.length)] ?? null],
  }),
  lower: ({ p, output }) => p.full(output.shape, false, "bool"),
  gradient: notDifferentiable,
});

const arithmetic = {
  add: (a: number, b: number) => a + b,
  subtract: (a: number, b: number) => a - b,
  multiply: (a: number, b: number) => a * b,
  floor_divide: (a: number, b: number) => Math.floor(a / b),
};

export const combineExtents = defineOp({
  name: "combine_extents",
  namespace: "raw",
  doc: "A bool vector whose length is worked out from the lengths of two others.",
  inputs: ["x1", "x2"],
  attrs: {
    by: attr.choice(Object.keys(arithmetic) as (keyof typeof arithmetic)[], "The arithmetic."),
  },
  infer({ x1, x2, by }) {
    const [a, b] = [lengthOf(x1), lengthOf(x2)];
    const length = a === null || b === null ? null : arithmetic[by](a, b);
    if (length !== null && !(Number.isFinite(length) && length >= 0))
      throw invalid(`${by} of ${a} and ${b} is not a size`);
    return { dtype: "bool", shape: [length] };
  },
  lower: ({ p, output }) => p.full(output.shape, false, "bool"),
  gradient: notDifferentiable,
});

const template = attr.list(
  attr.optional(attr.int()),
  "The sizes, with null where the next extent goes.",
);

function filledIn(sizes: readonly Size[], extents: readonly TensorSpec[]): Size[] {
  const lengths = extents.map(lengthOf);
  const gaps = sizes.filter((size) => size === null).length;
  if (gaps !== lengths.length || sizes.length > maxRank)
    throw invalid(`needs ${gaps} extents, got ${lengths.length}`);
  return sizes.map((size) => size ?? (lengths.shift() as Size));
}

export const reshapeToExtents = defineOp({
  name: "reshape_to_extents",
  namespace: "raw",
  doc: "`reshape`, with some sizes given by extents.",
  inputs: ["x", "...extents"],
  attrs: { shape: template },
  infer: ({ x, extents, shape }) => ({
    dtype: x.dtype,
    shape: reshaped(x.shape, filledIn(shape, extents)),
  }),
  lower: ({ x, output }) => x.reshape(output.shape),
  gradient: { x: ({ upstream, x }) => reshapeLike(upstream, x) },
});

export const zerosOfExtents = defineOp({
  name: "zeros_of_extents",
  namespace: "raw",
  doc: "Bool zeros, with some sizes given by extents.",
  inputs: ["...extents"],
  attrs: { shape: template },
  infer: ({ extents, shape }) => ({
    dtype: "bool",
    shape: attr.partialShape().parse(filledIn(shape, extents)),
  }),
  lower: ({ p, output }) => p.full(output.shape, false, "bool"),
  gradient: notDifferentiable,
});
