/** Medians and quantiles: each sorts the reduced elements, and picks the two around a position. */

import { isFloat, ordered, realNumbers, requireDType } from "../../../core/dtype.ts";
import { allAxes, formatShape, normalizeAxes, requireRank } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { settingDType } from "../../widening.ts";
import { moveaxis } from "../arrays/arrangement.ts";
import { permuteDims } from "../arrays/manipulation.ts";
import { mergeAxes } from "../arrays/scatter.ts";
import { castTo, expandDims, squeeze } from "../arrays/structure.ts";
import { add, divide, maximum, minimum, multiply, subtract } from "../elementwise/arithmetic.ts";
import { equal, greaterEqual, lessEqual, logicalAnd, where } from "../elementwise/logic.ts";
import { ceil, floor, floorDivide, round } from "../elementwise/rounding.ts";
import { refuseUnless } from "../guards.ts";
import { rankOf } from "../linalg/matmul.ts";
import { inFloat, isMissing } from "./missing.ts";
import { type Axes, any, axesAttrs, sum } from "./reduction.ts";
import { sort, takeAlongAxis } from "./sorting.ts";

/** Gives results along the last axis, from the sorted elements and the last position among them. */
type Pick = (at: (positions: Tensor) => Tensor, last: Tensor) => Tensor;

/** With `several`, the results lie along a new first axis. */
function ranked(x: Tensor, axes: Axes, skipsNaN: boolean, several: boolean, pick: Pick): Tensor {
  requireDType("x", x.dtype, ordered);
  const reduced = normalizeAxes(axes.axis, rankOf(x));
  if (reduced.some((at) => x.shape?.[at] === 0))
    throw invalid(`the reduced axes must not be empty, got shape ${formatShape(x.shape)}`);
  const kept = allAxes(rankOf(x)).filter((at) => !reduced.includes(at));
  const moved = permuteDims(x, { axes: [...kept, ...reduced] });
  const rows = sort(mergeAxes(moved, { axis: kept.length, count: reduced.length }));
  const along = { axis: [-1], keepdims: true };
  const last = maximum(subtract(sum(equal(rows, rows), along), 1n), 0n);
  const at = (positions: Tensor) => takeAlongAxis(rows, minimum(castTo(positions, "int64"), last));
  let picked = pick(at, last);
  if (!skipsNaN && isFloat(x.dtype))
    picked = where(any(isMissing(rows), along), Number.NaN, picked);
  if (axes.keepdims) picked = expandDims(picked, { axis: reduced });
  return several
    ? moveaxis(picked, { source: [-1], destination: [0] })
    : squeeze(picked, { axis: [-1] });
}

/** Neither the sum nor the difference is taken, since either may overflow. */
function between(low: Tensor, high: Tensor, share: Tensor | number): Tensor {
  const [a, b] = [inFloat(low), inFloat(high)];
  const ofB = typeof share === "number" ? share : castTo(share, a.dtype);
  const ofA = typeof ofB === "number" ? 1 - ofB : subtract(1, ofB);
  return where(equal(a, b), a, add(multiply(a, ofA), multiply(b, ofB)));
}

const nanDoc = (skipsNaN: boolean): string =>
  skipsNaN ? "NaNs are left out." : "It is NaN if any element is.";

function medianOp(name: string, skipsNaN: boolean) {
  return defineOp({
    name,
    doc: `The middle element, or the mean of the middle two. ${nanDoc(skipsNaN)}`,
    inputs: ["x"],
    attrs: axesAttrs,
    compose: ({ x, ...axes }) =>
      ranked(x, axes, skipsNaN, false, (at, last) =>
        between(at(floorDivide(last, 2n)), at(floorDivide(add(last, 1n), 2n)), 0.5),
      ),
  });
}

export const median = medianOp("median", false);
export const nanmedian = medianOp("nanmedian", true);

const methods = {
  linear: (at, place) => between(at(floor(place)), at(ceil(place)), subtract(place, floor(place))),
  lower: (at, place) => at(floor(place)),
  higher: (at, place) => at(ceil(place)),
  nearest: (at, place) => at(round(place)),
  midpoint: (at, place) => between(at(floor(place)), at(ceil(place)), 0.5),
} satisfies Record<string, Pick>;

const method = attr.withDefault(
  attr.choice(Object.keys(methods) as (keyof typeof methods)[], "What to give between elements."),
  "linear",
);

function quantileOp(name: string, whole: number, skipsNaN: boolean) {
  return defineOp({
    name,
    doc: `The value that a share \`q\` of the elements lie below, from 0 to ${whole}. A vector \`q\` adds a first axis. ${nanDoc(skipsNaN)}`,
    inputs: ["x", "q"],
    attrs: { axis: axesAttrs.axis, method, keepdims: axesAttrs.keepdims },
    checksValues: true,
    scalarDType: (attrs, kind, ofTensors) =>
      ofTensors && isFloat(ofTensors) ? settingDType(attrs, kind, ofTensors) : "float64",
    compose({ x, q, method, ...axes }) {
      requireDType("q", q.dtype, realNumbers);
      requireRank("q", q.shape, 0, 1);
      const given = isFloat(q.dtype) ? q : castTo(q, inFloat(x).dtype);
      const isValid = logicalAnd(greaterEqual(given, 0), lessEqual(given, whole));
      const message = `q must be from 0 to ${whole}`;
      const share = divide(refuseUnless(where(isValid, given, 0), isValid, { message }), whole);
      return ranked(x, axes, skipsNaN, rankOf(q) === 1, (at, last) =>
        methods[method](at, multiply(share, castTo(last, share.dtype))),
      );
    },
  });
}

export const quantile = quantileOp("quantile", 1, false);
export const nanquantile = quantileOp("nanquantile", 1, true);
export const percentile = quantileOp("percentile", 100, false);
export const nanpercentile = quantileOp("nanpercentile", 100, true);
