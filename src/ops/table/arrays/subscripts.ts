/**
 * `x[key]` and `x[key] = value`. A key becomes a chain of steps, each of which takes a part of a
 * tensor and can put a new part back.
 */

import { allAxes } from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import type { Operand } from "../../apply.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import type { ScalarRange } from "../../registry.ts";
import { equal, where } from "../elementwise/logic.ts";
import { sum } from "../statistics/reduction.ts";
import { countNonzero, nonzero } from "../statistics/searching.ts";
import {
  type Item,
  isArray,
  isSlice,
  type Mask,
  outOfRange,
  parseKey,
  type Slice,
  type Window,
} from "./index-key.ts";
import { slice, sliceAt, take } from "./indexing.ts";
import { permuteDims } from "./manipulation.ts";
import { positions } from "./positions.ts";
import { fitLike, mergeAxes, ravelIndex, scatter } from "./scatter.ts";
import { broadcastLike, expandDims, identity, reshape, reshapeLike } from "./structure.ts";

interface Subscript<T extends TensorSpec> {
  readonly x: T;
  readonly key: string;
  readonly indices: readonly T[];
  readonly size: number | null;
  /** What is being assigned, if anything is. */
  readonly value?: T;
}

interface Step {
  readonly part: Tensor;
  /** Gives the tensor that the part came from, with a new part in its place. */
  putBack(part: Tensor): Tensor;
}

const rankOf = ({ shape }: TensorSpec): number => shape?.length ?? Infinity;

const reshaped = (x: Tensor, part: Tensor): Step => ({
  part,
  putBack: (changed) => reshapeLike(changed, x),
});

const permuted = (x: Tensor, order: readonly number[]): Step => ({
  part: permuteDims(x, { axes: order }),
  putBack: (part) => permuteDims(part, { axes: order.map((_, axis) => order.indexOf(axis)) }),
});

const taken = (x: Tensor, axis: number, indices: Operand): Step => ({
  part: take(x, indices, { axis }),
  putBack: (part) => scatter(x, indices, part, { axis }),
});

type Cut = (x: Tensor, axis: number) => Tensor;

const sliced = (x: Tensor, axis: number, cut: Cut): Step => ({
  part: cut(x, axis),
  putBack: (part) => scatter(x, cut(positions(x, { axis }), 0), part, { axis }),
});

/** Assigns everywhere, then keeps what the mask picks. No size depends on its values. */
function filled(x: Tensor, axis: number, mask: Tensor): Step {
  const later = allAxes(rankOf(x) - axis - rankOf(mask)).map((at) => -1 - at);
  const aligned = later.length > 0 ? expandDims(mask, { axis: later }) : mask;
  return { part: x, putBack: (part) => where(broadcastLike(aligned, x), part, x) };
}

/** Whether the key's only array is a mask, and all that it picks are given the same value. */
function fills(items: readonly Item[], { indices, value }: Subscript<TensorSpec>): boolean {
  const [mask, ...others] = items.filter(isArray);
  if (!value || mask?.kind !== "mask" || others.length > 0) return false;
  const slicesAfter = items.slice(items.indexOf(mask)).filter(isSlice).length;
  return rankOf(value) <= slicesAfter && !indices[mask.operand].shape?.includes(0);
}

/** The masks whose true elements must be counted before the op can be planned. */
function uncounted(subscript: Subscript<TensorSpec>): Mask[] {
  const { items } = parseKey(subscript.key, subscript.x.shape, subscript.indices);
  if (fills(items, subscript)) return [];
  return items.filter((item): item is Mask => item.kind === "mask" && item.count === null);
}

/** The length that the masks' positions broadcast to, or -1 if there is none. */
function measure(subscript: Subscript<Tensor>): Tensor {
  return uncounted(subscript)
    .map(({ operand }) => countNonzero(subscript.indices[operand]))
    .reduce((a, b) => where(equal(a, 1n), b, where(equal(b, 1n), a, where(equal(a, b), a, -1n))));
}

function pickedBy({ operand, count }: Mask, subscript: Subscript<Tensor>): Tensor {
  const { indices, size } = subscript;
  if (size === -1) throw invalid("the masks must pick the same number of elements, or one");
  const mask = indices[operand];
  const [picked] = nonzero(reshape(mask, { shape: [-1] }), { size: count ?? size });
  if (count !== null || size === null || uncounted(subscript).length < 2) return picked;
  // A lone position broadcasts. It is followed by zeros, so it is also the sum.
  return where(equal(countNonzero(mask), 1n), sum(picked), picked);
}

const isWhole = (item: Item): boolean =>
  item.kind === "slice" && item.start === null && item.stop === null && item.step === 1;

function cutFor(item: Slice | Window, indices: readonly Tensor[]): Cut {
  if (item.kind === "window") {
    const { operand, length, step } = item;
    return (x, axis) => sliceAt(x, indices[operand], { axis, length, step });
  }
  const bounds = { starts: [item.start], stops: [item.stop], steps: [item.step] };
  return (x, axis) => slice(x, { axes: [axis], ...bounds });
}

/** An int64 index for each element pays only if the later axes keep no more than this share. */
const mostKeptShare = 1 / 4;

/**
 * Axis by axis, `cache[layer, :, position] = row` would copy the whole layer out and back. These
 * steps reach only its elements, by flat indices. Null if the key has arrays, or little is gained.
 */
function stepsToElements(
  x: Tensor,
  items: readonly Item[],
  indices: readonly Tensor[],
): Step[] | null {
  const axis = items.findIndex((item) => !isWhole(item));
  const spanned = items.slice(axis, items.findLastIndex((item) => !isWhole(item)) + 1);
  if (spanned.length < 2 || items.some(isArray)) return null;
  let [vectorsAfter, share] = [spanned.filter(isSlice).length, 1];
  const picks = spanned.map((item, at): Operand => {
    if (at > 0) share /= x.shape?.[axis + at] ?? Number.NaN;
    if (item.kind === "literal") return BigInt(item.index);
    if (item.kind !== "slice" && item.kind !== "window") return indices[item.operand];
    const picked = cutFor(item, indices)(positions(x, { axis: axis + at }), 0);
    if (at > 0) share *= picked.shape?.[0] ?? Number.NaN;
    return expandDims(picked, { axis: allAxes(--vectorsAfter).map((later) => later + 1) });
  });
  if (!(share <= mostKeptShare)) return null;
  const merged = mergeAxes(x, { axis, count: picks.length });
  return [reshaped(x, merged), taken(merged, axis, ravelIndex(x, picks, { axis }))];
}

function stepsOf(subscript: Subscript<Tensor>): Step[] {
  let { x, indices } = subscript;
  const { items, newAxes, order } = parseKey(subscript.key, x.shape, indices);
  const steps: Step[] = [];
  const advance = (step: Step) => {
    steps.push(step);
    x = step.part;
  };
  const merge = (axis: number, count: number) => {
    if (count > 1) advance(reshaped(x, mergeAxes(x, { axis, count })));
  };
  if (newAxes.length > 0) advance(reshaped(x, expandDims(x, { axis: newAxes })));
  if (order) advance(permuted(x, order));
  const direct = subscript.value && stepsToElements(x, items, indices);
  if (direct) return [...steps, ...direct];
  // Index arrays wait here, on the axes from `axis` on, to be applied together.
  const waiting: Tensor[] = [];
  let axis = 0;
  for (const item of items) {
    if (item.kind === "slice" || item.kind === "window") {
      if (!isWhole(item)) advance(sliced(x, axis, cutFor(item, indices)));
      axis++;
    } else if (item.kind === "literal") {
      advance(taken(x, axis + waiting.length, BigInt(item.index)));
    } else if (item.kind === "indices" && item.rank === 0) {
      advance(taken(x, axis + waiting.length, indices[item.operand]));
    } else if (item.kind === "mask" && fills(items, subscript)) {
      advance(filled(x, axis, indices[item.operand]));
      axis += item.rank || 1;
    } else {
      if (item.kind === "mask") merge(axis + waiting.length, item.rank);
      waiting.push(item.kind === "mask" ? pickedBy(item, subscript) : indices[item.operand]);
      if (item !== items.findLast(isArray)) continue;
      const joined = waiting.length > 1 ? ravelIndex(x, waiting, { axis }) : waiting[0];
      merge(axis, waiting.splice(0).length);
      advance(taken(x, axis, joined));
      axis += rankOf(joined);
    }
  }
  return steps;
}

/** A fault while the op runs would spoil the tensor that is assigned to, so plain ints fail first. */
function rangesOf({ x, key, indices, value }: Subscript<TensorSpec>): ScalarRange[] {
  return parseKey(key, x.shape, indices).sizes.map(([at, size]) => ({
    operand: at + (value ? 2 : 1),
    range: [-size, size - 1],
    error: (index) => outOfRange(index, size),
  }));
}

const subscriptOp = {
  namespace: "raw",
  standalone: ["indices"],
  attrs: {
    key: attr.sized(
      attr.string(
        "What stands between NumPy's brackets, such as `1:, None, ..., ?`. Each `?` is the next of `indices`: an int, an array of ints or a mask.",
      ),
    ),
    size: attr.optional(attr.int("How many elements the masks pick. By default it is measured.")),
  },
  exact: true,
  checksValues: true,
  measure,
  ranges: rangesOf,
  settle: (subscript: Subscript<TensorSpec>) => ({
    size: subscript.size ?? (uncounted(subscript).length > 0 ? null : 0),
  }),
} as const;

export const index = defineOp({
  ...subscriptOp,
  name: "index",
  doc: "`x[key]`, by NumPy's rules.",
  inputs: ["x", "...indices"],
  positional: ["x", "key", "indices"],
  compose: (subscript) => stepsOf(subscript).at(-1)?.part ?? identity(subscript.x),
});

export const indexPut = defineOp({
  ...subscriptOp,
  name: "index_put",
  doc: "`x` as it would be after `x[key] = value`, by NumPy's rules.",
  inputs: ["x", "value", "...indices"],
  positional: ["x", "key", "indices", "value"],
  scalarDType: (_attrs, _kind, ofTensors) => ofTensors,
  compose(subscript) {
    const { x, value } = subscript;
    const steps = stepsOf(subscript);
    const part = fitLike(value, steps.at(-1)?.part ?? x, { dtype: x.dtype });
    return steps.reduceRight((changed, step) => step.putBack(changed), part);
  },
});
