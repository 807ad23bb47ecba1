/** Ops that give sizes and positions as tensors, so that they work where sizes are unknown. */

import { HostTensor } from "../../../core/host-tensor.ts";
import { normalizeAxis } from "../../../core/shape.ts";
import { join, positionsIn } from "../../../ir/movement.ts";
import { isNumber } from "../../../ir/sizes/expression.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { untake } from "./indexing.ts";
import { reshape, reshapeLike, shapeOnly } from "./structure.ts";

export const shapeOf = defineOp({
  name: "shape",
  namespace: "raw",
  doc: "The sizes of `x`, as an int64 vector. In a traced function its entries, and what arithmetic makes of them, work wherever a size does.",
  inputs: ["x"],
  givesShape: true,
  infer: ({ x }) => ({ dtype: "int64", shape: [x.shape?.length ?? null] }),
  lower({ p, x }) {
    const { dims } = x;
    if (dims.every(isNumber)) return p.constant(HostTensor.of("int64", [x.rank], dims));
    return join(
      p,
      dims.map((size) => p.full([1], size, "int64")),
      0,
    );
  },
  gradient: notDifferentiable,
});

export const positions = defineOp({
  name: "positions",
  namespace: "raw",
  doc: "The row-major index of each element of `like` or, with an axis, the vector of indices along it.",
  inputs: ["like"],
  attrs: { axis: attr.optional(attr.int("The axis to count along.")) },
  infer: ({ like: { shape }, axis }) => ({
    dtype: "int64",
    shape: axis === null ? shape : [shape ? shape[normalizeAxis(axis, shape.length)] : null],
  }),
  lower: ({ p, like, axis }) =>
    positionsIn(p, axis === null ? like.dims : [like.dims[normalizeAxis(axis, like.rank)]]),
  gradient: notDifferentiable,
});

/** The gradient of any op that only copies elements: `move` shows where each of them came from. */
export function sentBack(upstream: Tensor, x: Tensor, move: (x: Tensor) => Tensor): Tensor {
  const like = shapeOnly(x);
  const flat = shapeOnly(reshape(like, { shape: [-1] }));
  return reshapeLike(untake(upstream, move(positions(like)), flat, { axis: 0 }), like);
}
