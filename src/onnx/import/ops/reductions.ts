/** Reductions, running sums, and the search for the greatest and the distinct. */

import { integerRange, isFloat } from "../../../core/dtype.ts";
import { allAxes, normalizeAxes } from "../../../core/shape.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { type Importers, ignored, maybe, number, numbers, op, unsupported } from "../record.ts";
import {
  axisOf,
  dimsOf,
  known,
  knownSize,
  minus,
  numbersIn,
  onlyNumberIn,
  productOf,
  rankOf,
  reshaped,
  scalarOf,
  sizeOf,
  sliced,
} from "../sizes.ts";
import { inWider } from "./activations.ts";

interface Axes {
  readonly axis: readonly number[];
  readonly keepdims: boolean;
}

const reduction = (reduce: (x: Tensor, axes: Axes) => Tensor) =>
  op(1, { axes: maybe(numbers), keepdims: 1, noop_with_empty_axes: 0 }, ([x, given], attrs) => {
    const axes = attrs.axes ?? (given && given.shape?.[0] !== 0 ? numbersIn(given) : []);
    const axis = normalizeAxes(
      axes.length > 0 || attrs.noop_with_empty_axes ? axes : null,
      rankOf(x),
    );
    return ops.castTo(reduce(x, { axis, keepdims: !!attrs.keepdims }), x.dtype);
  });

/** Of no elements, the standard gives the far end of the dtype. */
const extreme = (reduce: typeof ops.max, end: 0 | 1) =>
  reduction((x, axes) => {
    if (!axes.axis.some((at) => x.shape?.[at] === 0)) return reduce(x, axes);
    const ends = isFloat(x.dtype)
      ? [-Infinity, Infinity]
      : x.dtype === "bool"
        ? [false, true]
        : integerRange(x.dtype);
    return ops.fullLike(ops.sum(x, axes), ends[end], { dtype: x.dtype });
  });

const asFloat = (x: Tensor): Tensor => (isFloat(x.dtype) ? x : ops.castTo(x, "float64"));

const search = (find: typeof ops.argmax) =>
  op(
    1,
    { axis: 0, keepdims: 1, select_last_index: 0 },
    ([x], { axis, keepdims, select_last_index }) => {
      const options = { axis, keepdims: !!keepdims };
      if (!select_last_index) return find(x, options);
      return ops.subtract(
        scalarOf(minus(sizeOf(x, axis), 1)),
        find(ops.flip(x, { axis: [axis] }), options),
      );
    },
  );

const cumulative = (accumulate: typeof ops.cumulativeSum) =>
  op(2, { exclusive: 0, reverse: 0 }, ([x, given], { exclusive, reverse }) => {
    const axis = onlyNumberIn(given);
    const turned = (y: Tensor) => (reverse ? ops.flip(y, { axis: [axis] }) : y);
    const totals = accumulate(turned(x), { axis, dtype: x.dtype, include_initial: !!exclusive });
    return turned(exclusive ? sliced(totals, axis, null, -1) : totals);
  });

/** Each column takes two more waits for the number of distinct values. */
const mostUniqueColumns = 256;

/** A number for each slice along `axis`, which orders them as a dictionary would. */
function ranksOfSlices(x: Tensor, axis: number): Tensor {
  const columns = known(productOf(dimsOf(x).toSpliced(axis, 1)));
  if (columns === 0 || columns > mostUniqueColumns)
    throw unsupported(`a slice of ${columns} elements`);
  const count = sizeOf(x, axis);
  const rows = reshaped(ops.moveaxis(x, { source: [axis], destination: [0] }), [count, columns]);
  return ops
    .unstack(rows, { axis: 1 })
    .map((column) => ops.uniqueInverse(column)[1])
    .reduce(
      (ranks, next) => ops.uniqueInverse(ops.add(ops.multiply(ranks, scalarOf(count)), next))[1],
    );
}

export const reductions: Importers = {
  ReduceSum: reduction(ops.sum),
  ReduceProd: reduction(ops.prod),
  ReduceMean: reduction((x, axes) => ops.mean(asFloat(x), axes)),
  ReduceMax: extreme(ops.max, 0),
  ReduceMin: extreme(ops.min, 1),
  ReduceL1: reduction((x, axes) => ops.sum(ops.abs(x), axes)),
  ReduceL2: reduction((x, axes) => ops.vectorNorm(asFloat(x), axes)),
  ReduceSumSquare: reduction((x, axes) => inWider(x, (wide) => ops.sum(ops.square(wide), axes))),
  ReduceLogSum: reduction((x, axes) => inWider(asFloat(x), (wide) => ops.log(ops.sum(wide, axes)))),
  ReduceLogSumExp: reduction((x, axes) => ops.logsumexp(asFloat(x), axes)),
  ArgMax: search(ops.argmax),
  ArgMin: search(ops.argmin),
  CumSum: cumulative(ops.cumulativeSum),
  CumProd: cumulative(ops.cumulativeProd),
  LogCumSumExp: op(1, { axis: 0 }, ([x], { axis }) =>
    inWider(x, (wide) => {
      let totals = wide;
      // Each pass doubles the stretch that a total covers.
      for (let span = 1; span < knownSize(x, axis); span *= 2) {
        const later = ops.logaddexp(
          sliced(totals, axis, span, null),
          sliced(totals, axis, null, -span),
        );
        totals = ops.concat([sliced(totals, axis, null, span), later], { axis });
      }
      return totals;
    }),
  ),
  TopK: op(
    1,
    { axis: -1, k: maybe(number), largest: 1, sorted: ignored },
    ([x, given], { axis, largest, ...attrs }) => {
      const k = attrs.k ?? onlyNumberIn(given);
      if (largest) return ops.topK(x, { k, axis });
      const [, indices] = ops.topK(isFloat(x.dtype) ? ops.negative(x) : ops.bitwiseInvert(x), {
        k,
        axis,
      });
      return [ops.takeAlongAxis(x, indices, { axis }), indices];
    },
  ),
  Unique: op(1, { axis: maybe(number), sorted: 1 }, ([given], attrs) => {
    const [x, axis] =
      attrs.axis === null ? [reshaped(given, [-1]), 0] : [given, axisOf(given, attrs.axis)];
    const [, first, inverse, counts] = ops.uniqueAll(rankOf(x) === 1 ? x : ranksOfSlices(x, axis));
    if (attrs.sorted) return [ops.take(x, first, { axis }), first, inverse, counts];
    const order = ops.argsort(first);
    const firsts = ops.take(first, order);
    return [
      ops.take(x, firsts, { axis }),
      firsts,
      ops.take(ops.argsort(order), inverse),
      ops.take(counts, order),
    ];
  }),
};

export const spatialAxes = (x: Tensor): number[] => allAxes(rankOf(x)).slice(2);
