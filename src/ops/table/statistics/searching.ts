/** Ops that find elements. */

import { ordered, promote, requireDType } from "../../../core/dtype.ts";
import { allAxes, maxRank, requireRank } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import { flatten, pick } from "../../../ir/movement.ts";
import { search, sorted } from "../../../ir/ordering.ts";
import { packer, truePositions } from "../../../ir/scan.ts";
import * as attr from "../../attrs.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { castTo } from "../arrays/structure.ts";
import { axesAttrs, sum } from "./reduction.ts";

export const measuredSize = attr.optional(
  attr.size("A fixed length, reached by cutting or by adding zeros. By default it is measured."),
);

export const countNonzero = defineOp({
  name: "count_nonzero",
  exact: true,
  doc: "How many elements are not zero.",
  inputs: ["x"],
  attrs: axesAttrs,
  compose: ({ x, axis, keepdims }) => sum(castTo(x, "bool"), { axis, keepdims }),
  gradient: notDifferentiable,
});

export const nonzero = defineMultiOp({
  name: "nonzero",
  doc: "The indices of the elements that are not zero, in row-major order: one vector for each axis.",
  inputs: ["x"],
  attrs: { size: measuredSize },
  outputs: "list",
  infer({ x: { shape }, size }) {
    if (shape === null) throw invalid("gives one vector for each axis, so the rank must be known");
    requireRank("x", shape, 1, maxRank);
    return shape.map(() => ({ dtype: "int64", shape: [size] }));
  },
  measure: ({ x }) => countNonzero(x),
  lower({ p, x, outputs }) {
    const [mask, [size]] = [x.cast("bool"), outputs[0].shape];
    if (x.rank === 1) return [truePositions(p, mask, size)];
    const pack = packer(p, mask, size);
    return allAxes(x.rank).map((axis) => pack(p.iota(x.shape, axis)));
  },
  gradient: notDifferentiable,
});

export const searchsorted = defineOp({
  name: "searchsorted",
  namespace: "raw",
  doc: "Where each element of `x2` would go in the ascending vector `x1`.",
  inputs: ["x1", "x2"],
  attrs: {
    side: attr.withDefault(attr.choice(["left", "right"], "Before or after its equals."), "left"),
  },
  infer({ x1, x2 }) {
    requireRank("x1", x1.shape, 1);
    requireDType("x1 and x2", promote(x1.dtype, x2.dtype), ordered);
    return { dtype: "int64", shape: x2.shape };
  },
  lower({ p, x1, x2, side }) {
    const dtype = promote(x1.storedDType, x2.storedDType);
    return search(p, x1.cast(dtype), x2.cast(dtype), { afterTies: side === "right" });
  },
  gradient: notDifferentiable,
});

export const isin = defineOp({
  name: "isin",
  doc: "Whether each element of `x1` equals some element of `x2`.",
  inputs: ["x1", "x2"],
  attrs: { invert: attr.withDefault(attr.bool("Ask whether it equals none."), false) },
  infer({ x1, x2 }) {
    requireDType("x1 and x2", promote(x1.dtype, x2.dtype), ordered);
    return { dtype: "bool", shape: x1.shape };
  },
  lower({ p, x1, x2, invert }) {
    if (x2.count === 0) return p.full(x1.shape, invert, "bool");
    const dtype = promote(x1.storedDType, x2.storedDType);
    const [queries, members] = [x1.cast(dtype), flatten(x2).cast(dtype)];
    const ascending = sorted(p, members, 0);
    const places = search(p, ascending, queries, { afterTies: false });
    const nearest = pick(p, ascending, p.map("minimum", places, x2.count - 1), 0);
    const found = p.map("equal", nearest, queries);
    return invert ? p.map("not", found) : found;
  },
  gradient: notDifferentiable,
});
