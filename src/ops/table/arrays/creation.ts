/** Ops that make a tensor from attrs, or from another tensor's spec. */

import { requireStorable } from "../../../core/dtype.ts";
import type { HostTensor } from "../../../core/host-tensor.ts";
import { requireRank } from "../../../core/shape.ts";
import { SizeExpr } from "../../../ir/sizes/expression.ts";
import * as attr from "../../attrs.ts";
import { defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";

const shape = attr.sized(attr.shape("The shape of the result."));

export const constant = defineOp({
  name: "constant",
  namespace: "raw",
  doc: "A tensor whose values are part of the graph.",
  inputs: [],
  attrs: { value: attr.sized(attr.tensor("The values.")) },
  infer: ({ value }) => value,
  staticValue: ({ value }) => value as HostTensor,
  sizes: (_, { value }) => value.values().map(Number),
  lower: ({ p, value, output }) =>
    value instanceof SizeExpr ? p.full([], value, output.dtype) : p.constant(value),
  gradient: notDifferentiable,
});

function filled(name: string, value: number, contents = name) {
  return defineOp({
    name,
    doc: `A tensor of ${contents}.`,
    inputs: [],
    attrs: { shape, dtype: attr.optional(attr.dtype("By default, the default float.")) },
    placed: true,
    staticValue: () => value,
    infer: ({ shape, dtype, defaultFloat }) => ({ dtype: dtype ?? defaultFloat, shape }),
    lower: ({ p, shape, output }) => p.full(shape, value, output.dtype),
    gradient: notDifferentiable,
  });
}

function filledLike(name: string, value: number, contents = name) {
  return defineOp({
    name: `${name}_like`,
    doc: `A tensor of ${contents} with the shape of \`x\`.`,
    inputs: ["x"],
    attrs: { dtype: attr.optional(attr.dtype("By default, that of `x`.")) },
    placed: true,
    staticValue: () => value,
    infer: ({ x, dtype }) => ({ dtype: dtype ?? x.dtype, shape: x.shape }),
    lower: ({ p, x, output }) => p.full(x.dims, value, output.dtype),
    gradient: notDifferentiable,
  });
}

export const zeros = filled("zeros", 0);
export const ones = filled("ones", 1);
export const zerosLike = filledLike("zeros", 0);
export const onesLike = filledLike("ones", 1);

// Fresh memory may hold another session's data, so even these are filled.
export const empty = filled("empty", 0, "zeros");
export const emptyLike = filledLike("empty", 0, "zeros");

export const full = defineOp({
  name: "full",
  doc: "A tensor with one value everywhere.",
  inputs: ["fill_value"],
  attrs: { shape, dtype: attr.optional(attr.dtype("By default, that of `fill_value`.")) },
  positional: ["shape", "fill_value"],
  broadcasts: true,
  placed: true,
  scalarDType: ({ dtype }) => dtype,
  infer: ({ fill_value, shape, dtype }) => {
    requireRank("fill_value", fill_value.shape, 0);
    return { dtype: requireStorable(fill_value.dtype, dtype ?? fill_value.dtype), shape };
  },
  sizes: ([x], { shape }) => (shape.length === 0 ? x : null),
  lower: ({ fill_value, shape, output }) => fill_value.cast(output.dtype).broadcastTo(shape),
  gradient: { fill_value: ({ upstream }) => upstream },
});

export const fullLike = defineOp({
  name: "full_like",
  doc: "A tensor with the shape of `x` and one value everywhere.",
  inputs: ["x", "fill_value"],
  attrs: { dtype: attr.optional(attr.dtype("By default, that of `x`.")) },
  placed: true,
  scalarDType: ({ dtype }, _kind, ofTensors) => dtype ?? ofTensors,
  infer: ({ x, fill_value, dtype }) => {
    requireRank("fill_value", fill_value.shape, 0);
    return { dtype: requireStorable(fill_value.dtype, dtype ?? x.dtype), shape: x.shape };
  },
  lower: ({ fill_value, x, output }) => fill_value.cast(output.dtype).broadcastTo(x.dims),
  gradient: { fill_value: ({ upstream }) => upstream },
});
