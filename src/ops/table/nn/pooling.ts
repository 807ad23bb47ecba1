/** Pooling, as a fold over `patches`. That and its transpose are linear, which gives every gradient. */

import { floats, numbers, ordered, requireDType } from "../../../core/dtype.ts";
import {
  allAxes,
  elementCount,
  mergeShapes,
  type PartialShape,
  requireRank,
} from "../../../core/shape.ts";
import { identityOf } from "../../../ir/builder.ts";
import { asImage } from "../../../ir/memory-order.ts";
import { shrinkFor } from "../../../ir/scaling.ts";
import { foldTaps, sumWindows, windowsOf } from "../../../ir/windows.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { onesLike } from "../arrays/creation.ts";
import { broadcastLike, expandDims, shapeOnly } from "../arrays/structure.ts";
import { divide, multiply } from "../elementwise/arithmetic.ts";
import { where } from "../elementwise/logic.ts";
import {
  countsOf,
  paddingAttr,
  perAxis,
  positives,
  type Sliding,
  sizesOf,
  slidesOf,
} from "./windows.ts";

interface Windows extends Omit<Sliding, "dilations"> {
  readonly window: readonly number[];
}

const windowAttrs = {
  window: positives("The window's size along each spatial axis."),
  strides: positives("The step between windows."),
  padding: paddingAttr,
};

const attrsOf = ({ window, strides, padding }: Windows): Windows => ({ window, strides, padding });

function patchesShape(shape: PartialShape, windows: Windows): PartialShape {
  const { window } = windows;
  const sizes = sizesOf("x", shape, window.length);
  const inner = countsOf(sizes, window, windows).flatMap((count, at) => [count, window[at]]);
  return [sizes[0], ...inner, ...sizes.slice(-1)];
}

const patches = defineOp({
  name: "patches",
  namespace: "raw",
  doc: "The contents of each window, as `[batch, position, tap, position, tap, ..., channels]`.",
  inputs: ["x"],
  attrs: {
    ...windowAttrs,
    lowest: attr.withDefault(attr.bool("Pad with the least value, not with 0."), false),
  },
  infer: ({ x, ...windows }) => ({ dtype: x.dtype, shape: patchesShape(x.shape, windows) }),
  lower: ({ p, x, lowest, ...windows }) =>
    windowsOf(
      p,
      x,
      slidesOf(x.shape, windows.window, windows),
      lowest ? identityOf("maximum", x.dtype) : 0,
    ),
  gradient: {
    x: ({ upstream, x, ...windows }): Tensor => unpatch(upstream, shapeOnly(x), attrsOf(windows)),
  },
});

const unpatch = defineOp({
  name: "unpatch",
  namespace: "raw",
  doc: "Zeros with the shape of `like`, plus `x` in the places that `patches` would read.",
  inputs: ["x", "like"],
  standalone: ["like"],
  attrs: windowAttrs,
  infer({ x, like, ...windows }) {
    mergeShapes(x.shape, patchesShape(like.shape, windows));
    return { dtype: requireDType("x", x.dtype, numbers), shape: like.shape };
  },
  lower: ({ p, x, like, ...windows }) =>
    asImage(sumWindows(p, x, like.shape, slidesOf(like.shape, windows.window, windows))),
  gradient: { x: ({ upstream, ...windows }): Tensor => patches(upstream, attrsOf(windows)) },
});

const rankAttr = { rank: attr.positive("The number of spatial axes.") };

const tapAxes = (rank: number): number[] => allAxes(rank).map((at) => 2 * at + 2);

function foldedShape(shape: PartialShape, rank: number): PartialShape {
  requireRank("x", shape, 2 * rank + 2);
  return shape?.filter((_, axis) => axis === 0 || axis % 2 === 1) ?? null;
}

const firstGreatest = defineOp({
  name: "first_greatest_tap",
  namespace: "raw",
  doc: "For `patches`, whether each tap is its window's first greatest, or its first NaN.",
  inputs: ["x"],
  attrs: rankAttr,
  infer({ x: { dtype, shape }, rank }) {
    foldedShape(shape, rank);
    requireDType("x", dtype, ordered);
    return { dtype: "bool", shape };
  },
  lower({ p, x, rank }) {
    const axes = tapAxes(rank);
    const window = x.shape.map((size, axis) => (axes.includes(axis) ? size : 1));
    const taps = elementCount(window);
    const numbered = p.iota([taps], 0).cast("int32").reshape(window);
    const greatest = foldTaps(p, "maximum", [x], axes);
    const operands = [x, greatest.broadcastTo(x.shape), numbered.broadcastTo(x.shape)];
    const first = foldTaps(p, "minimum", operands, axes, (tap, best, number) => {
      const ifNaN = p.map("select", p.map("equal", tap, tap), taps, number);
      return p.map("select", p.map("equal", tap, best), number, ifNaN);
    });
    return p.map("equal", first, numbered);
  },
  gradient: notDifferentiable,
});

const atFirstGreatest = (taps: Tensor, values: Tensor, rank: number): Tensor =>
  where(firstGreatest(taps, { rank }), expandDims(values, { axis: tapAxes(rank) }), 0);

const maxOfTaps = defineOp({
  name: "max_of_taps",
  namespace: "raw",
  doc: "The greatest of each window of `patches`. In a tie the gradient goes to the first.",
  inputs: ["x"],
  attrs: rankAttr,
  infer: ({ x, rank }) => ({
    dtype: requireDType("x", x.dtype, ordered),
    shape: foldedShape(x.shape, rank),
  }),
  lower: ({ p, x, rank, output }) =>
    asImage(foldTaps(p, "maximum", [x], tapAxes(rank)).reshape(output.shape)),
  gradient: {
    x: ({ upstream, x, rank }) => atFirstGreatest(x, upstream, rank),
  },
});

const sumOfTaps = defineOp({
  name: "sum_of_taps",
  namespace: "raw",
  doc: "The sum of each window of `patches`.",
  inputs: ["x"],
  attrs: { ...rankAttr, factor: attr.withDefault(attr.float("Multiplies each tap first."), 1) },
  infer: ({ x, rank }) => ({
    dtype: requireDType("x", x.dtype, floats),
    shape: foldedShape(x.shape, rank),
  }),
  lower: ({ p, x, rank, factor, output }) =>
    asImage(
      foldTaps(p, "add", [x], tapAxes(rank), (tap) => p.map("multiply", tap, factor)).reshape(
        output.shape,
      ),
    ),
  gradient: {
    x: ({ upstream, x, rank, factor }) =>
      broadcastLike(expandDims(multiply(upstream, factor), { axis: tapAxes(rank) }), x),
  },
});

function pooling(
  name: string,
  rank: number,
  doc: string,
  pool: (x: Tensor, windows: Windows) => Tensor,
) {
  return defineOp({
    name: `${name}_pool${rank}d`,
    namespace: "nn",
    doc,
    inputs: ["x"],
    exact: name === "max" || undefined,
    attrs: {
      window: positives("The window's size."),
      strides: attr.optional(positives("The step between windows; by default, their size.")),
      padding: attr.withDefault(paddingAttr, "VALID"),
    },
    compose: ({ x, window, strides, padding }) =>
      pool(x, { window: perAxis("window", window, rank), strides: strides ?? window, padding }),
  });
}

const lowPatches = (x: Tensor, windows: Windows): Tensor =>
  patches(x, { ...attrsOf(windows), lowest: true });

const claimable = { namespace: "raw", attrs: windowAttrs, exact: true, claimable: true } as const;

const maxOfWindowsGradient = defineOp({
  ...claimable,
  name: "max_of_windows_gradient",
  doc: "Zeros like `x`, plus each element of `upstream` at the first greatest cell of its window.",
  inputs: ["x", "upstream"],
  compose({ x, upstream, ...windows }) {
    const [taps, rank] = [lowPatches(x, windows), windows.window.length];
    mergeShapes(upstream.shape, foldedShape(taps.shape, rank));
    return unpatch(atFirstGreatest(taps, upstream, rank), shapeOnly(x), attrsOf(windows));
  },
});

const maxOfWindows = defineOp({
  ...claimable,
  name: "max_of_windows",
  doc: "Max pooling over any number of axes.",
  inputs: ["x"],
  compose: ({ x, ...windows }) =>
    maxOfTaps(lowPatches(x, windows), { rank: windows.window.length }),
  gradient: {
    x: ({ upstream, x, ...windows }) => maxOfWindowsGradient(x, upstream, attrsOf(windows)),
  },
});

function average(x: Tensor, windows: Windows): Tensor {
  requireDType("x", x.dtype, floats);
  const taps = elementCount(windows.window);
  const factor = shrinkFor(taps);
  const total = (values: Tensor) =>
    sumOfTaps(patches(values, windows), { rank: windows.window.length, factor });
  return divide(
    total(x),
    windows.padding === "VALID" ? taps * factor : total(onesLike(shapeOnly(x))),
  );
}

const maxDoc = "The greatest element of each window. In a tie the gradient goes to the first.";
const averageDoc = "The mean of each window, not counting padding.";

export const maxPool1d = pooling("max", 1, maxDoc, maxOfWindows);
export const maxPool2d = pooling("max", 2, maxDoc, maxOfWindows);
export const maxPool3d = pooling("max", 3, maxDoc, maxOfWindows);
export const avgPool1d = pooling("avg", 1, averageDoc, average);
export const avgPool2d = pooling("avg", 2, averageDoc, average);
export const avgPool3d = pooling("avg", 3, averageDoc, average);
