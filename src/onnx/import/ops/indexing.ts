/** Gathers and scatters. Those on several axes go through one index into the merged axes. */

import { isFloat } from "../../../core/dtype.ts";
import { allAxes } from "../../../core/shape.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { type Importers, maybe, number, oneOf, op } from "../record.ts";
import {
  along,
  axisOf,
  dimsOf,
  knownSize,
  range,
  rankOf,
  reshaped,
  scalarOf,
  sizeOf,
  sliced,
} from "../sizes.ts";
import { numberIn, Small } from "../small.ts";

/** Each element's own place along an axis. */
export const placesAlong = (x: Tensor, axis: number, rank = rankOf(x)): Tensor =>
  along(range(0, sizeOf(x, axis)), axis, rank);

/** The entries of `x` at an index for each of its leading axes. */
export const gathered = (x: Tensor, indices: readonly Tensor[]): Tensor =>
  ops.take(
    ops.mergeAxes(x, { axis: 0, count: indices.length }),
    ops.ravelIndex(x, indices, { axis: 0 }),
    { axis: 0 },
  );

/** `indices` along `axis`, and each element's own place along the others. */
const elementIndices = (indices: Tensor, axis: number): Tensor[] =>
  allAxes(rankOf(indices)).map((at) =>
    at === axisOf(indices, axis) ? indices : placesAlong(indices, at),
  );

function tupleIndices(tuples: Tensor, batchAxes = 0): Tensor[] {
  knownSize(tuples, -1);
  const batch = allAxes(batchAxes).map((axis) => placesAlong(tuples, axis, rankOf(tuples) - 1));
  return [...batch, ...ops.unstack(tuples, { axis: -1 })];
}

const reduction = oneOf("none", "add", "mean", "mul", "max", "min");

type Reduction = NonNullable<typeof reduction.absent>;

/** On vectors. The last write to a place wins, so updates are ordered to leave the right one there. */
function combine(x: Tensor, places: Tensor, updates: Tensor, how: "mul" | "max" | "min"): Tensor {
  const order =
    how === "mul" ? ops.argsort(places) : ops.argsort(updates, { descending: how === "min" });
  const [at, values] = [ops.take(places, order), ops.take(updates, order)];
  if (how !== "mul")
    return ops.scatter(x, at, (how === "max" ? ops.maximum : ops.minimum)(ops.take(x, at), values));
  const factors = ops.castTo(values, isFloat(x.dtype) ? x.dtype : "float64");
  const continues = ops.concat([
    new Small("bool", [1], [0]),
    ops.equal(sliced(at, 0, 1, null), sliced(at, 0, null, -1)),
  ]);
  const links = sliced(ops.where(continues, factors, 0), 0, 1, null);
  const products = ops.linearScan(links, ops.where(continues, 0, factors), { axis: 0 });
  return ops.scatter(x, at, ops.multiply(ops.take(x, at), ops.castTo(products, x.dtype)));
}

export function scattered(
  x: Tensor,
  indices: readonly Tensor[],
  updates: Tensor,
  how: Reduction = "none",
): Tensor {
  if (how === "mean") {
    const [wide, more] = [x, updates].map((y) =>
      ops.castTo(y, isFloat(x.dtype) ? "float64" : "int64"),
    );
    const [totals, counts] = [
      scattered(wide, indices, more, "add"),
      scattered(ops.onesLike(wide), indices, ops.onesLike(more), "add"),
    ];
    return ops.castTo((isFloat(x.dtype) ? ops.divide : ops.floorDivide)(totals, counts), x.dtype);
  }
  const rows = ops.mergeAxes(x, { axis: 0, count: indices.length });
  const places = ops.ravelIndex(x, indices, { axis: 0 });
  if (how === "none" || how === "add")
    return reshaped(
      ops.scatter(rows, places, updates, { mode: how === "add" ? "add" : "set" }),
      dimsOf(x),
    );
  const [flat, each, values] = [x, ops.take(ops.positions(rows), places, { axis: 0 }), updates].map(
    (y) => reshaped(y, [-1]),
  );
  return reshaped(combine(flat, each, values, how), dimsOf(x));
}

const scatterElements = op(3, { axis: 0, reduction }, ([x, indices, updates], attrs) =>
  scattered(x, elementIndices(indices, attrs.axis), updates, attrs.reduction),
);

export const indexing: Importers = {
  Gather: op(2, { axis: 0 }, ([x, indices], { axis }) => {
    const [index, size] = [numberIn(indices), sizeOf(x, axis)];
    // A slice is a view, and needs no check as it runs.
    const isInside =
      index !== undefined && typeof size === "number" && index >= -size && index < size;
    if (!isInside || rankOf(indices) > 0) return ops.take(x, indices, { axis });
    return ops.squeeze(sliced(x, axis, index, index + 1 || null), { axis: [axis] });
  }),
  GatherElements: op(2, { axis: 0 }, ([x, indices], { axis }) =>
    gathered(x, elementIndices(indices, axis)),
  ),
  GatherND: op(2, { batch_dims: 0 }, ([x, tuples], { batch_dims }) =>
    gathered(x, tupleIndices(tuples, Math.min(batch_dims, rankOf(tuples)))),
  ),
  Scatter: scatterElements,
  ScatterElements: scatterElements,
  ScatterND: op(3, { reduction }, ([x, tuples, updates], attrs) =>
    scattered(x, tupleIndices(tuples), updates, attrs.reduction),
  ),
  TensorScatter: op(
    2,
    { axis: -2, mode: oneOf("linear", "circular") },
    ([cache, update, starts], attrs) => {
      const axis = axisOf(cache, attrs.axis);
      const indices = allAxes(axis + 1).map((at) => placesAlong(update, at, axis + 1));
      const moved = starts ? ops.add(indices[axis], along(starts, 0, axis + 1)) : indices[axis];
      const places =
        attrs.mode === "circular" ? ops.remainder(moved, scalarOf(sizeOf(cache, axis))) : moved;
      return scattered(cache, indices.with(axis, places), update);
    },
  ),
  NonZero: op(1, {}, ([x]) => ops.stack(ops.nonzero(rankOf(x) > 0 ? x : reshaped(x, [1])))),
  Compress: op(2, { axis: maybe(number) }, ([x, condition], { axis }) =>
    ops.take(axis === null ? reshaped(x, [-1]) : x, ops.nonzero(condition)[0], { axis: axis ?? 0 }),
  ),
  ReverseSequence: op(
    2,
    { batch_axis: 1, time_axis: 0 },
    ([x, given], { batch_axis, time_axis }) => {
      const [time, lengths] = [placesAlong(x, time_axis, 2), along(given, batch_axis, 2)];
      const source = ops.where(
        ops.less(time, lengths),
        ops.subtract(ops.subtract(lengths, 1n), time),
        time,
      );
      return gathered(
        x,
        [0, 1].map((axis) => (axis === time_axis ? source : placesAlong(x, axis, 2))),
      );
    },
  ),
};
