/** Running totals, and the packing of chosen elements that they make possible. */

import { isComplex, isInteger } from "../core/dtype.ts";
import type { PrimitiveBuilder } from "./builder.ts";
import { flatten, positionsIn } from "./movement.ts";
import type { Scanner } from "./primitives.ts";
import type { Value } from "./value.ts";
import { denseView, sliceView } from "./view.ts";

/** Each total includes its own element. */
export function scan(p: PrimitiveBuilder, fn: Scanner, x: Value, axis: number): Value {
  if (x.size === 0 || x.dims[axis] === 1) return x;
  if (isComplex(x.dtype)) {
    if (fn === "add") return p.eachPart(x, (part) => scan(p, fn, part, axis));
    return associativeScan(p, [x], axis, ([a], [b]) => [p.map(fn, a, b)])[0];
  }
  // Wrapping commutes with narrowing, so one kernel serves every integer dtype.
  const wide = isInteger(x.dtype) ? x.cast("int64") : x;
  return p
    .routine({ kind: "scan", fn }, [wide.dense().around(axis)], {
      dtype: wide.dtype,
      shape: wide.dims,
    })
    .cast(x.dtype);
}

type Combine = (earlier: readonly Value[], later: readonly Value[]) => Value[];

/** A scan of tuples under any associative rule. It halves the length each round, so work is linear. */
export function associativeScan(
  p: PrimitiveBuilder,
  tuple: readonly Value[],
  axis: number,
  combine: Combine,
): readonly Value[] {
  const { shape } = tuple[0];
  if (shape[axis] < 2) return tuple;
  const [pairs, laterEvens] = [Math.floor(shape[axis] / 2), Math.floor((shape[axis] - 1) / 2)];
  const everyOther = (start: number, size: number) =>
    tuple.map((x) => x.slice(axis, start, size, 2));
  const joined = combine(everyOther(0, pairs), everyOther(1, pairs));
  const odds = associativeScan(p, joined, axis, combine);
  const evens = combine(
    odds.map((x) => x.slice(axis, 0, laterEvens)),
    everyOther(2, laterEvens),
  );
  return tuple.map((x, index) =>
    p.assemble(
      x,
      [x.slice(axis, 0, 1), odds[index], evens[index]].map((value, start) => ({
        value,
        place: sliceView(denseView(shape), axis, start, value.shape[axis], 2),
      })),
    ),
  );
}

/** Gives a function that packs the elements where `mask` is true into a vector, cut or zero-padded to `size`. */
export function packer(p: PrimitiveBuilder, mask: Value, size: number): (x: Value) => Value {
  const chosen = flatten(mask);
  const ranks = p.map("subtract", scan(p, "add", chosen.cast("int64"), 0), 1);
  // All that is not wanted lands in one spare place at the end.
  const slots = p.map("select", chosen, p.map("minimum", ranks, size), size);
  const checked = p.checkIndex(slots, size + 1, { wrap: false });
  return (x) => {
    const elements = flatten(x.broadcastTo(mask.shape));
    return p.scatterSet(p.full([size + 1], 0, x.dtype), elements, checked, 0).slice(0, 0, size);
  };
}

/** The row-major positions at which `mask` is true, cut or zero-padded to `size`. */
export function truePositions(p: PrimitiveBuilder, mask: Value, size: number): Value {
  if (mask.size === 0 || size === 0) return p.full([size], 0, "int64");
  if (!p.abilities.sorting) return packer(p, mask, size)(positionsIn(p, mask.dims));
  const primitive = { kind: "claimed", routine: "truePositions", options: {} } as const;
  return p.routine(primitive, [flatten(mask.dense())], { dtype: "int64", shape: [size] });
}
