/** Convolution and pooling, in one and two dimensions, with channels last. */

import { floats, ordered, requireDType } from "../../../core/dtype.ts";
import { HostTensor } from "../../../core/host-tensor.ts";
import {
  allAxes,
  elementCount,
  formatShape,
  isKnown,
  maxRank,
  requireRank,
  type Shape,
  sizesAgree,
} from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { constant, onesLike } from "../arrays/creation.ts";
import { matrixTranspose, permuteDims } from "../arrays/manipulation.ts";
import { ensureShape, expandDims, reshape, shapeOnly } from "../arrays/structure.ts";
import { divide } from "../elementwise/arithmetic.ts";
import { equal, where } from "../elementwise/logic.ts";
import { matmul } from "../linalg/matmul.ts";
import { argmax, sum } from "../statistics/reduction.ts";
import {
  paddingAttr,
  patches,
  perAxis,
  positives,
  reshapeLast,
  unpatch,
  unpatchedZeros,
  type Windows,
} from "./windows.ts";

const slideAttrs = {
  strides: attr.withDefault(positives("The step between windows."), [1]),
  padding: attr.withDefault(paddingAttr, "SAME"),
  dilations: attr.withDefault(positives("The step within a window."), [1]),
};

function ofRank(x: Tensor, rank: number): Tensor {
  requireRank("x", x.shape, rank);
  return x.shape ? x : ensureShape(x, { shape: allAxes(rank).map(() => null) });
}

function filterShape({ shape }: Tensor, rank: number): Shape {
  requireRank("filters", shape, rank);
  if (!isKnown(shape)) throw invalid(`filters must have a known shape, got ${formatShape(shape)}`);
  return shape;
}

function requireChannels(x: Tensor, needed: number, filters: Shape): void {
  if (sizesAgree(x.shape?.at(-1) ?? null, needed)) return;
  throw invalid(
    `x must have ${needed} channels for filters of shape ${formatShape(filters)}, got shape ${formatShape(x.shape)}`,
  );
}

function convolution(rank: number, layout: string) {
  return defineOp({
    name: `conv${rank}d`,
    namespace: "nn",
    doc: `Correlates \`[batch, ${layout}, in]\` with filters \`[${layout}, in / groups, out]\`.`,
    inputs: ["x", "filters"],
    attrs: {
      ...slideAttrs,
      groups: attr.withDefault(
        attr.positive("Splits the channels into groups that do not mix."),
        1,
      ),
    },
    compose({ x, filters, groups, ...slide }) {
      const shape = filterShape(filters, rank + 2);
      const [window, [inputs, outputs]] = [shape.slice(0, rank), shape.slice(rank)];
      requireChannels(x, inputs * groups, shape);
      if (outputs % groups !== 0)
        throw invalid(`${groups} groups must divide the ${outputs} filters evenly`);
      const taps = elementCount(window);
      const windows = patches(ofRank(x, rank + 2), { window, ...slide });
      const depth = taps * inputs;
      if (groups === 1)
        return matmul(
          reshapeLast(windows, { count: 2, shape: [depth] }),
          reshape(filters, { shape: [depth, outputs] }),
        );
      // The group becomes a batch axis, in front of the last position axis.
      const leading = allAxes(rank);
      const split = reshapeLast(windows, { count: 1, shape: [groups, inputs] });
      const rows = reshapeLast(permuteDims(split, { axes: [...leading, -2, -4, -3, -1] }), {
        count: 2,
        shape: [depth],
      });
      const weights = permuteDims(reshape(filters, { shape: [depth, groups, outputs / groups] }), {
        axes: [1, 0, 2],
      });
      return reshapeLast(permuteDims(matmul(rows, weights), { axes: [...leading, -2, -3, -1] }), {
        count: 2,
        shape: [outputs],
      });
    },
  });
}

function transposedConvolution(rank: number, layout: string) {
  return defineOp({
    name: `conv${rank}d_transpose`,
    namespace: "nn",
    doc: `The transpose of \`conv${rank}d\` with the same filters, which here read \`[${layout}, out, in]\`.`,
    inputs: ["x", "filters"],
    attrs: {
      ...slideAttrs,
      output_size: attr.optional(
        attr.shape("The spatial sizes of the result, where strides leave a choice."),
      ),
    },
    compose({ x, filters, output_size, ...slide }) {
      const shape = filterShape(filters, rank + 2);
      const [window, [outputs, inputs]] = [shape.slice(0, rank), shape.slice(rank)];
      requireChannels(x, inputs, shape);
      const taps = elementCount(window);
      const weights = matrixTranspose(reshape(filters, { shape: [taps * outputs, inputs] }));
      const windows = reshapeLast(matmul(ofRank(x, rank + 2), weights), {
        count: 1,
        shape: [taps, outputs],
      });
      const like = unpatchedZeros(shapeOnly(windows), { window, ...slide, size: output_size });
      return unpatch(windows, like, { window, ...slide });
    },
  });
}

export const conv1d = convolution(1, "width");
export const conv2d = convolution(2, "height, width");
export const conv1dTranspose = transposedConvolution(1, "width");
export const conv2dTranspose = transposedConvolution(2, "height, width");

const maxOfTaps = defineOp({
  name: "max_of_taps",
  namespace: "raw",
  doc: "The greatest element along the second-to-last axis. In a tie the gradient goes to the first.",
  inputs: ["x"],
  attrs: { taps: attr.positive("The size of that axis.") },
  infer({ x: { dtype, shape }, taps }) {
    requireRank("x", shape, 2, maxRank);
    if (!sizesAgree(shape?.at(-2) ?? null, taps))
      throw invalid(`needs ${taps} taps, got shape ${formatShape(shape)}`);
    return { dtype: requireDType("x", dtype, ordered), shape: shape?.toSpliced(-2, 1) ?? null };
  },
  lower: ({ p, x, output }) => p.reduce("maximum", x, [x.rank - 2]).reshape(output.shape),
  gradient: {
    x({ upstream, x, taps }) {
      const positions = constant({ value: HostTensor.of("int64", [taps, 1], allAxes(taps)) });
      const isFirst = equal(positions, argmax(x, { axis: -2, keepdims: true }));
      return where(isFirst, expandDims(upstream, { axis: [-2] }), 0);
    },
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
    attrs: {
      window: positives("The window's size."),
      strides: attr.optional(positives("The step between windows; by default, their size.")),
      padding: attr.withDefault(paddingAttr, "VALID"),
    },
    compose: ({ x, window, strides, padding }) =>
      pool(ofRank(x, rank + 2), {
        window: perAxis("window", window, rank),
        strides: strides ?? window,
        dilations: [1],
        padding,
      }),
  });
}

function greatest(x: Tensor, windows: Windows): Tensor {
  return maxOfTaps(patches(x, { ...windows, lowest: true }), {
    taps: elementCount(windows.window),
  });
}

function average(x: Tensor, windows: Windows): Tensor {
  requireDType("x", x.dtype, floats);
  const total = (values: Tensor) => sum(patches(values, windows), { axis: [-2] });
  return divide(
    total(x),
    windows.padding === "VALID" ? elementCount(windows.window) : total(onesLike(shapeOnly(x))),
  );
}

const maxDoc = "The greatest element of each window. In a tie the gradient goes to the first.";
const averageDoc = "The mean of each window, not counting padding.";

export const maxPool1d = pooling("max", 1, maxDoc, greatest);
export const maxPool2d = pooling("max", 2, maxDoc, greatest);
export const avgPool1d = pooling("avg", 1, averageDoc, average);
export const avgPool2d = pooling("avg", 2, averageDoc, average);
