/** Reductions that leave NaNs out. A NaN's gradient is zero. */

import { isFloat, isInexact, realOf } from "../../../core/dtype.ts";
import * as attr from "../../attrs.ts";
import { currentScope, type Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { asFloat } from "../../elementwise.ts";
import { onesLike } from "../arrays/creation.ts";
import { castTo } from "../arrays/structure.ts";
import { divide, multiply, subtract } from "../elementwise/arithmetic.ts";
import { sqrt } from "../elementwise/exponential.ts";
import { equal, greater, notEqual, where } from "../elementwise/logic.ts";
import { type Axes, all, axesAttrs, max, mean, min, sum } from "./reduction.ts";
import { std, variance } from "./spread.ts";

export const inFloat = (x: Tensor): Tensor =>
  castTo(x, asFloat(x.dtype, currentScope().context.defaultFloat));

/** `isnan`, for any dtype. */
export const isMissing = (x: Tensor): Tensor => notEqual(x, x);

const filled = (x: Tensor, value: number): Tensor =>
  isInexact(x.dtype) ? where(isMissing(x), value, x) : x;

const presentCount = (x: Tensor, axes: Axes): Tensor =>
  castTo(sum(equal(x, x), axes), realOf(x.dtype));

/** `mean` and `var` neither overflow nor cancel, so these rescale their results. */
const scaleFor = (x: Tensor, axes: Axes, correction = 0): Tensor => {
  const freedom = subtract(presentCount(x, axes), correction);
  const count = sum(onesLike(x, { dtype: "int64" }), axes);
  return where(greater(freedom, 0), divide(castTo(count, freedom.dtype), freedom), Number.NaN);
};

const meanOfPresent = (x: Tensor, axes: Axes): Tensor =>
  multiply(mean(filled(x, 0), axes), scaleFor(x, axes));

function reduction(name: string, doc: string, reduce: (x: Tensor, axes: Axes) => Tensor) {
  return defineOp({
    name,
    doc,
    inputs: ["x"],
    attrs: axesAttrs,
    compose: ({ x, ...axes }) => reduce(x, axes),
  });
}

export const nansum = reduction("nansum", "The sum of the elements that are not NaN.", (x, axes) =>
  sum(filled(x, 0), axes),
);

export const nanmean = reduction(
  "nanmean",
  "The mean of the elements that are not NaN; NaN for none.",
  (x, axes) => meanOfPresent(inFloat(x), axes),
);

function extremum(name: string, word: string, fold: typeof max, neutral: number) {
  return reduction(name, `The ${word} element that is not NaN; NaN if all are.`, (x, axes) => {
    const found = fold(filled(x, neutral), axes);
    return isFloat(x.dtype) ? where(all(isMissing(x), axes), Number.NaN, found) : found;
  });
}

export const nanmax = extremum("nanmax", "greatest", max, -Infinity);
export const nanmin = extremum("nanmin", "least", min, Infinity);

function spread(
  name: string,
  word: string,
  find: (x: Tensor, axes: Axes, scale: Tensor) => Tensor,
) {
  return defineOp({
    name,
    doc: `The ${word} of the elements that are not NaN. It is NaN unless there are more of them than \`correction\`.`,
    inputs: ["x"],
    attrs: {
      axis: axesAttrs.axis,
      correction: attr.withDefault(attr.float("Taken from the count; 1 is Bessel's."), 0),
      keepdims: axesAttrs.keepdims,
    },
    compose({ x, correction, ...axes }) {
      const terms = inFloat(x);
      const centre = meanOfPresent(terms, { ...axes, keepdims: true });
      return find(where(isMissing(terms), centre, terms), axes, scaleFor(terms, axes, correction));
    },
  });
}

export const nanvar = spread("nanvar", "variance", (x, axes, scale) =>
  multiply(variance(x, axes), scale),
);
export const nanstd = spread("nanstd", "standard deviation", (x, axes, scale) =>
  multiply(std(x, axes), sqrt(scale)),
);
