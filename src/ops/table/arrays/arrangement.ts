/** Ops that stack, flip, roll and broadcast, losing no element. */

import { promote } from "../../../core/dtype.ts";
import {
  allAxes,
  broadcastShapes,
  formatShape,
  mergeShapes,
  normalizeAxes,
  normalizeAxis,
  type PartialShape,
} from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import { flatten, join, reverse } from "../../../ir/movement.ts";
import { minus } from "../../../ir/sizes/arithmetic.ts";
import type { Dim } from "../../../ir/sizes/expression.ts";
import { broadcastDims, isLess, numberOf } from "../../../ir/sizes/guards.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineMultiOp, defineOp } from "../../define.ts";
import { sameElements } from "../../size-formulas.ts";
import { zerosLike } from "./creation.ts";
import { concat } from "./manipulation.ts";
import { expandDims, shapeOnly } from "./structure.ts";

/** Each part is an object on the server, so a huge axis must not be split. */
export const mostParts = 65_536;

export const stack = defineOp({
  name: "stack",
  sizes: sameElements,
  exact: true,
  doc: "Joins tensors of one shape along a new axis.",
  inputs: ["...arrays"],
  attrs: { axis: attr.withDefault(attr.int("Its position in the result."), 0) },
  infer({ arrays, axis }) {
    if (arrays.length === 0) throw invalid("needs at least one tensor, got none");
    const each = arrays.map(({ shape }) => shape).reduce(mergeShapes);
    return {
      dtype: arrays.map(({ dtype }) => dtype).reduce(promote),
      shape: each?.toSpliced(normalizeAxis(axis, each.length + 1), 0, arrays.length) ?? null,
    };
  },
  compose: ({ arrays, axis }) =>
    concat(
      arrays.map((x) => expandDims(x, { axis: [axis] })),
      { axis },
    ),
});

export const unstack = defineMultiOp({
  name: "unstack",
  doc: "Splits a tensor into its slices along an axis, whose size must be known.",
  inputs: ["x"],
  attrs: { axis: attr.withDefault(attr.int("The axis to remove."), 0) },
  outputs: "list",
  infer({ x: { dtype, shape }, axis }) {
    const at = shape ? normalizeAxis(axis, shape.length) : 0;
    const count = shape?.[at] ?? null;
    if (shape === null || count === null || count > mostParts) {
      const got = formatShape(shape);
      throw invalid(
        `axis ${axis} must have a known size of at most ${mostParts}, got shape ${got}`,
      );
    }
    return allAxes(count).map(() => ({ dtype, shape: shape.toSpliced(at, 1) }));
  },
  lower: ({ x, axis, outputs }) =>
    outputs.map((_, index) => {
      const at = normalizeAxis(axis, x.rank);
      return x.slice(at, index, 1).reshape(x.dims.toSpliced(at, 1));
    }),
  gradient: {
    x: ({ upstreams, outputs, axis }) =>
      stack(
        upstreams.map((upstream, index) => upstream ?? zerosLike(shapeOnly(outputs[index]))),
        { axis },
      ),
  },
});

export const flip = defineOp({
  name: "flip",
  doc: "Reverses the order of the elements along some axes.",
  inputs: ["x"],
  attrs: { axis: attr.optional(attr.list(attr.int(), "The axes; by default, all of them.")) },
  infer({ x, axis }) {
    if (x.shape) normalizeAxes(axis, x.shape.length);
    return x;
  },
  lower: ({ x, axis }) => normalizeAxes(axis, x.rank).reduce(reverse, x),
  gradient: { x: ({ upstream, axis }): Tensor => flip(upstream, { axis }) },
});

interface Move {
  readonly source: readonly number[];
  readonly destination: readonly number[];
}

export function movedOrder(rank: number, { source, destination }: Move): number[] {
  const [from, to] = [normalizeAxes(source, rank), normalizeAxes(destination, rank)];
  const others = allAxes(rank).filter((axis) => !from.includes(axis));
  return allAxes(rank).map((axis) => from[to.indexOf(axis)] ?? others.shift());
}

export const moveaxis = defineOp({
  name: "moveaxis",
  doc: "Moves axes to new positions. The others keep their order.",
  inputs: ["x"],
  attrs: {
    source: attr.list(attr.int(), "The axes to move."),
    destination: attr.list(attr.int(), "Where each of them goes."),
  },
  infer({ x: { dtype, shape }, ...move }) {
    if (move.source.length !== move.destination.length) {
      const got = `${formatShape(move.source)} and ${formatShape(move.destination)}`;
      throw invalid(`source and destination must be equally long, got ${got}`);
    }
    return { dtype, shape: shape && movedOrder(shape.length, move).map((axis) => shape[axis]) };
  },
  lower: ({ x, ...move }) => x.permute(movedOrder(x.rank, move)),
  gradient: {
    x: ({ upstream, source, destination }): Tensor =>
      moveaxis(upstream, { source: destination, destination: source }),
  },
});

/** How many elements move on, and how many fall off the end. A short shift leaves the size open. */
function rollParts(shift: number, size: Dim): [Dim, Dim] {
  const by = isLess(Math.abs(shift), size) ? shift : shift % numberOf(size);
  return by < 0 ? [-by, minus(size, -by)] : [minus(size, by + 0), by + 0];
}

export const roll = defineOp({
  name: "roll",
  doc: "Shifts elements along some axes. Those that fall off the end come back at the start.",
  inputs: ["x"],
  attrs: {
    shift: attr.list(attr.int(), "How far: one number for all of the axes, or one for each."),
    axis: attr.optional(attr.list(attr.int(), "The axes; by default, the flattened tensor.")),
  },
  infer({ x, shift, axis }) {
    const count = axis?.length ?? 1;
    if (shift.length !== 1 && shift.length !== count) {
      throw invalid(`needs one shift or one for each of ${count} axes, got ${formatShape(shift)}`);
    }
    if (x.shape) for (const at of axis ?? []) normalizeAxis(at, x.shape.length);
    return x;
  },
  lower({ p, x, shift, axis }) {
    if (x.size === 0) return x;
    let rolled = axis === null ? flatten(x) : x;
    for (const [index, given] of (axis ?? [0]).entries()) {
      const at = normalizeAxis(given, rolled.rank);
      const size = rolled.dims[at];
      const [front, back] = rollParts(shift[index] ?? shift[0], size);
      rolled = join(p, [rolled.slice(at, front, back), rolled.slice(at, 0, front)], at);
    }
    return rolled.reshape(x.dims);
  },
  gradient: {
    x: ({ upstream, shift, axis }): Tensor =>
      roll(upstream, { shift: shift.map((by) => -by), axis }),
  },
});

export const broadcastArrays = defineMultiOp({
  name: "broadcast_arrays",
  namespace: "raw",
  doc: "Broadcasts tensors against each other.",
  inputs: ["...arrays"],
  standalone: ["arrays"],
  outputs: "list",
  infer({ arrays }) {
    const shape = arrays.reduce<PartialShape>((all, x) => broadcastShapes(all, x.shape), []);
    return arrays.map(({ dtype }) => ({ dtype, shape }));
  },
  lower({ arrays }) {
    const shape = arrays.map(({ dims }) => dims).reduce(broadcastDims, []);
    return arrays.map((x) => x.broadcastTo(shape));
  },
  gradient: { arrays: ({ upstreams }) => upstreams },
});
