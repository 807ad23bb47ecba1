/** The distinct elements of a tensor. They ascend, and each NaN is distinct and comes last. */

import { runStarts } from "../../../ir/distinct.ts";
import { flatten, pick } from "../../../ir/movement.ts";
import { sorted, sortOrder } from "../../../ir/ordering.ts";
import { packer, scan } from "../../../ir/scan.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { untake } from "../arrays/indexing.ts";
import { reshape, reshapeLike, shapeOnly } from "../arrays/structure.ts";
import { greater, where } from "../elementwise/logic.ts";
import { measuredSize } from "./searching.ts";

const countUnique = defineOp({
  name: "count_unique",
  namespace: "raw",
  doc: "How many distinct elements there are.",
  inputs: ["x"],
  infer: () => ({ dtype: "int64", shape: [] }),
  lower({ p, x }) {
    const starts = runStarts(p, sorted(p, flatten(x), 0));
    return p.reduce("add", starts.cast("int64"), [0]).reshape([]);
  },
  gradient: notDifferentiable,
});

const measured = {
  inputs: ["x"],
  exact: true,
  attrs: { size: measuredSize },
  measure: ({ x }: { x: Tensor }) => countUnique(x),
} as const;

export const uniqueAll = defineMultiOp({
  ...measured,
  name: "unique_all",
  doc: "The distinct elements in ascending order, where each first occurs in the flattened `x`, the place of each element of `x` among them, and how often each occurs.",
  outputs: ["values", "indices", "inverse_indices", "counts"],
  infer: ({ x, size }) => [
    { dtype: x.dtype, shape: [size] },
    { dtype: "int64", shape: [size] },
    { dtype: "int64", shape: x.shape },
    { dtype: "int64", shape: [size] },
  ],
  lower({ p, x, outputs }) {
    const [size] = outputs[0].shape;
    const order = sortOrder(p, flatten(x), 0);
    const ascending = pick(p, flatten(x), order, 0);
    const starts = runStarts(p, ascending);
    const pack = packer(p, starts, size + 1);
    const groups = p.map("subtract", scan(p, "add", starts.cast("int64"), 0), 1);
    const origins = p.checkIndex(order, x.count, { wrap: false });
    // Counting from the end makes the zeros after the last run mark where it stops.
    const remaining = pack(p.map("subtract", x.count, p.iota([x.count], 0)));
    return [
      pack(ascending).slice(0, 0, size),
      pack(order).slice(0, 0, size),
      p.scatterAdd([x.count], groups, origins, 0).reshape(x.shape),
      p.map("subtract", remaining.slice(0, 0, size), remaining.slice(0, 1, size)),
    ];
  },
  gradient: {
    x({ upstreams: [upstream], outputs: [, indices, , counts], x }) {
      const found = where(greater(counts, 0n), upstream as Tensor, 0);
      const flat = shapeOnly(reshape(shapeOnly(x), { shape: [-1] }));
      return reshapeLike(untake(found, indices, flat, { axis: 0 }), x);
    },
  },
});

export const uniqueValues = defineOp({
  ...measured,
  name: "unique_values",
  claimable: true,
  doc: "The distinct elements in ascending order. Each NaN is distinct, and they come last.",
  compose: ({ x, size }) => uniqueAll(x, { size })[0],
});

export const uniqueCounts = defineMultiOp({
  ...measured,
  name: "unique_counts",
  claimable: true,
  doc: "The distinct elements in ascending order, and how often each occurs.",
  outputs: ["values", "counts"],
  compose({ x, size }) {
    const [values, , , counts] = uniqueAll(x, { size });
    return [values, counts];
  },
});

export const uniqueInverse = defineMultiOp({
  ...measured,
  name: "unique_inverse",
  doc: "The distinct elements in ascending order, and the place of each element of `x` among them.",
  outputs: ["values", "inverse_indices"],
  compose({ x, size }) {
    const [values, , inverse] = uniqueAll(x, { size });
    return [values, inverse];
  },
});
