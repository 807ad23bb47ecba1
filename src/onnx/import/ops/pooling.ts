/** Pooling. Our ops serve plain windows; dilated ones, and the places of maxima, are made of slices. */

import { allAxes, elementCount } from "../../../core/shape.ts";
import { identityOf } from "../../../ir/builder.ts";
import { apply, type Operand } from "../../../ops/apply.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { findOp } from "../../../ops/registry.ts";
import { type Importers, numbers, op, type Parsed, unsupported } from "../record.ts";
import {
  dimsOf,
  filled,
  minus,
  padded,
  plus,
  productOf,
  rankOf,
  reshaped,
  sizesIn,
  sliced,
  times,
} from "../sizes.ts";
import { spatialAxes } from "./reductions.ts";
import {
  aroundImage,
  channelsFirst,
  channelsLast,
  type Pair,
  slideAttrs,
  type Windows,
  windowsOf,
  windowsOver,
} from "./windows.ts";

const poolAttrs = { ...slideAttrs, kernel_shape: numbers, ceil_mode: 0 };

const mostSlices = 1024;

/** `ceil_mode` lets a last window hang over the end, if it starts before the padding there. */
function overhangs({ pads, strides, spans }: Windows, attrs: Parsed<typeof poolAttrs>): Pair[] {
  const hangs = attrs.ceil_mode && ["", "NOTSET"].includes(attrs.auto_pad);
  return pads.map(([, after], at) => [
    0,
    hangs ? Math.max(0, Math.min(strides[at] - 1, spans[at] - 1 - after)) : 0,
  ]);
}

const joined = (a: readonly Pair[], b: readonly Pair[]): Pair[] =>
  a.map(([before, after], at) => [before + b[at][0], after + b[at][1]]);

/** What each tap of the windows sees, stacked on a new first axis. */
function tapsOf(
  x: Tensor,
  { window, dilations, spans, strides, pads }: Windows,
  fill: Operand,
): Tensor {
  if (elementCount(window) > mostSlices)
    throw unsupported(`such a window of over ${mostSlices} taps`);
  const taps = window.reduce(
    (parts, count, at) =>
      parts.flatMap((part) =>
        allAxes(count).map((tap) => {
          const start = tap * dilations[at];
          return sliced(part, at + 1, start, start + 1 - spans[at] || null, strides[at]);
        }),
      ),
    [padded(x, aroundImage(pads), fill)],
  );
  return ops.stack(taps);
}

const isDilated = ({ dilations }: Windows): boolean => dilations.some((step) => step > 1);

function pooled(kind: "max" | "avg", x: Tensor, { window, strides, pads }: Windows): Tensor {
  const padding = pads.flat().some(Boolean) ? pads : "VALID";
  return apply(findOp(`${kind}_pool${window.length}d`), [x], { window, strides, padding })[0];
}

/** Padding does not count. */
function average(x: Tensor, windows: Windows): Tensor {
  if (!isDilated(windows)) return pooled("avg", x, windows);
  const total = (y: Tensor) => ops.sum(tapsOf(y, windows, 0), { axis: [0] });
  return ops.divide(total(x), total(ops.onesLike(x)));
}

/** Each element's place in `x` as a whole, whose spatial axes may be stored backwards. */
function placesIn(x: Tensor, isBackwards: boolean): Tensor {
  if (!isBackwards) return ops.positions(x);
  const axes = [0, 1, ...spatialAxes(x).reverse()];
  return ops.permuteDims(ops.positions(ops.permuteDims(x, { axes })), { axes });
}

const globally = (x: Tensor) => ({ axis: allAxes(rankOf(x) - 1).slice(1), keepdims: true });

export const pooling: Importers = {
  MaxPool: op(1, { ...poolAttrs, storage_order: 0 }, ([x], attrs) => {
    const given = windowsOver(x, attrs.kernel_shape, attrs);
    const windows = { ...given, pads: joined(given.pads, overhangs(given, attrs)) };
    if (!isDilated(windows) && !attrs.node.output[1])
      return channelsFirst(pooled("max", channelsLast(x), windows));
    const taps = tapsOf(channelsLast(x), windows, identityOf("maximum", x.dtype));
    const places = tapsOf(channelsLast(placesIn(x, !!attrs.storage_order)), windows, -1n);
    const best = ops.max(taps, { axis: [0] });
    const isBest = ops.logicalAnd(
      ops.logicalOr(ops.equal(taps, best), ops.isnan(taps)),
      ops.greaterEqual(places, 0n),
    );
    const first = ops.takeAlongAxis(places, ops.argmax(isBest, { axis: 0, keepdims: true }), {
      axis: 0,
    });
    return [best, ops.squeeze(first, { axis: [0] })].map(channelsFirst);
  }),
  AveragePool: op(1, { ...poolAttrs, count_include_pad: 0 }, ([x], attrs) => {
    const windows = windowsOver(x, attrs.kernel_shape, attrs);
    const [image, over] = [channelsLast(x), overhangs(windows, attrs)];
    // The standard's tests count the overhang in this case alone, and ONNX Runtime does not.
    if (attrs.count_include_pad && isDilated(windows) && over.flat().some(Boolean))
      throw unsupported("count_include_pad with both dilations and ceil_mode");
    return channelsFirst(
      attrs.count_include_pad
        ? average(padded(image, aroundImage(windows.pads)), { ...windows, pads: over })
        : average(image, { ...windows, pads: joined(windows.pads, over) }),
    );
  }),
  LpPool: op(1, { ...poolAttrs, p: 2 }, ([x], attrs) => {
    const windows = windowsOver(x, attrs.kernel_shape, attrs);
    const powers = padded(
      ops.pow(ops.abs(channelsLast(x)), attrs.p),
      aroundImage(joined(windows.pads, overhangs(windows, attrs))),
    );
    const means = average(powers, { ...windows, pads: windows.pads.map(() => [0, 0]) });
    return channelsFirst(ops.pow(ops.multiply(means, elementCount(windows.window)), 1 / attrs.p));
  }),
  GlobalAveragePool: op(1, {}, ([x]) => channelsFirst(ops.mean(channelsLast(x), globally(x)))),
  GlobalMaxPool: op(1, {}, ([x]) => channelsFirst(ops.max(channelsLast(x), globally(x)))),
  GlobalLpPool: op(1, { p: 2 }, ([x], { p }) =>
    channelsFirst(ops.vectorNorm(channelsLast(x), { ...globally(x), ord: p })),
  ),
  MaxUnpool: op(2, { ...slideAttrs, kernel_shape: numbers }, ([x, places, given], attrs) => {
    const { window, strides, pads } = windowsOf(rankOf(x) - 2, attrs.kernel_shape, attrs);
    const grown = dimsOf(x).map((size, axis) =>
      axis < 2
        ? size
        : plus(
            times(minus(size, 1), strides[axis - 2]),
            window[axis - 2] - pads[axis - 2][0] - pads[axis - 2][1],
          ),
    );
    const shape = given ? sizesIn(given) : grown;
    return reshaped(ops.scatter(filled([productOf(shape)], 0, x), places, x), shape);
  }),
};
