/**
 * Fewer key heads than query heads. An axis for the heads of each group turns that into
 * broadcasting. These are ops, since a trace may not know how many heads there are.
 */

import type { Size } from "../../../../core/shape.ts";
import type { TensorSpec } from "../../../../core/spec.ts";
import { invalid } from "../../../../core/status.ts";
import { exactQuotient, times } from "../../../../ir/sizes/arithmetic.ts";
import { numberOf } from "../../../../ir/sizes/guards.ts";
import { defineOp } from "../../../define.ts";
import { reshapeLike } from "../../arrays/structure.ts";

const headsOf = ({ shape }: TensorSpec): Size =>
  shape && (shape.length < 3 ? 1 : shape[shape.length - 3]);

export function mayBeGrouped(query: TensorSpec, key: TensorSpec): boolean {
  const [heads, groups] = [headsOf(query), headsOf(key)];
  return heads !== 1 && groups !== 1 && (heads === null || heads !== groups);
}

export const splitHeads = defineOp({
  name: "split_heads",
  namespace: "raw",
  doc: "Splits axis -3 of `x`, if it has one, into a group for each head of `key`. A single head stays single.",
  inputs: ["x", "key"],
  standalone: ["key"],
  infer({ x, key }) {
    if (!x.shape || x.shape.length < 3) return x;
    const heads = headsOf(x);
    const groups = heads === 1 ? 1 : heads === null ? null : headsOf(key);
    const each = heads === null || groups === null ? null : heads === groups ? 1 : heads / groups;
    if (each !== null && !Number.isInteger(each))
      throw invalid(`the key's ${groups} heads must divide ${heads} heads evenly`);
    return { dtype: x.dtype, shape: x.shape.toSpliced(-3, 1, groups, each) };
  },
  lower({ x, key }) {
    const heads = x.dims.at(-3);
    if (heads === undefined) return x;
    const groups = heads === 1 ? 1 : (key.dims.at(-3) ?? 1);
    const each =
      heads === groups ? 1 : (exactQuotient(heads, groups) ?? numberOf(heads) / numberOf(groups));
    return x.reshape(x.dims.toSpliced(-3, 1, groups, each));
  },
  gradient: { x: ({ upstream, x }) => reshapeLike(upstream, x) },
});

export const joinHeads = defineOp({
  name: "join_heads",
  namespace: "raw",
  doc: "Joins axes -4 and -3, if there are such, which undoes `split_heads`.",
  inputs: ["x"],
  infer({ x }) {
    if (!x.shape || x.shape.length < 4) return x;
    const [groups, each] = x.shape.slice(-4);
    const heads = groups === null || each === null ? null : groups * each;
    return { dtype: x.dtype, shape: x.shape.toSpliced(-4, 2, heads) };
  },
  lower({ x }) {
    const [groups, each] = x.dims.slice(-4);
    return x.rank < 4 ? x : x.reshape(x.dims.toSpliced(-4, 2, times(groups, each)));
  },
  gradient: { x: ({ upstream, x }) => reshapeLike(upstream, x) },
});
