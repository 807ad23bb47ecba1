/**
 * Convolution in one to three dimensions, with channels last. It and its transposes in the image and
 * in the filters are each other's gradients, so all three have gradients of every order.
 */

import { type DType, numbers, promote, requireDType } from "../../../core/dtype.ts";
import {
  formatShape,
  type PartialShape,
  type Size,
  shapesAgree,
  sizesAgree,
} from "../../../core/shape.ts";
import type { TensorSpec } from "../../../core/spec.ts";
import { invalid } from "../../../core/status.ts";
import { convolveBytes } from "../../../ir/byte-convolution.ts";
import { convolve, convolveToFilters, convolveToImage } from "../../../ir/convolution.ts";
import { asImage } from "../../../ir/memory-order.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { shapeOnly } from "../arrays/structure.ts";
import { conjugate } from "../elementwise/complex.ts";
import { sumsAttr, sumsDType } from "../linalg/matmul.ts";
import {
  countsOf,
  paddingAttr,
  perAxis,
  positives,
  type Sliding,
  sizesOf,
  slidesOf,
  sourceSizes,
} from "./windows.ts";

const slideAttrs = {
  strides: attr.withDefault(positives("The step between windows."), [1]),
  padding: attr.withDefault(paddingAttr, "SAME"),
  dilations: attr.withDefault(positives("The step within a window."), [1]),
};

const groupedAttrs = {
  ...slideAttrs,
  groups: attr.withDefault(attr.positive("Splits the channels into groups that do not mix."), 1),
};

const rawAttrs = { rank: attr.positive("The number of spatial axes: 1 to 3."), ...groupedAttrs };

interface Convolution extends Required<Sliding> {
  readonly rank: number;
  readonly groups: number;
}

const attrsOf = ({ rank, strides, padding, dilations, groups }: Convolution): Convolution => ({
  rank,
  strides,
  padding,
  dilations,
  groups,
});

const productDType = (a: TensorSpec, b: TensorSpec): DType =>
  requireDType("x and filters", promote(a.dtype, b.dtype), numbers);

function requireChannels(x: readonly Size[], needed: Size, filters: PartialShape): void {
  if (sizesAgree(x[x.length - 1], needed)) return;
  throw invalid(
    `x must have ${needed} channels for filters of shape ${formatShape(filters)}, got shape ${formatShape(x)}`,
  );
}

function convolvedShape(x: PartialShape, filters: PartialShape, how: Convolution): Size[] {
  const { rank, groups } = how;
  if (rank > 3) throw invalid(`rank must be 1 to 3, got ${rank}`);
  const [image, weights] = [sizesOf("x", x, rank), sizesOf("filters", filters, rank)];
  const [inputs, outputs] = weights.slice(rank);
  requireChannels(image, inputs && inputs * groups, filters);
  if (outputs !== null && outputs % groups !== 0)
    throw invalid(`${groups} groups must divide the ${outputs} filters evenly`);
  return [image[0], ...countsOf(image, weights.slice(0, rank), how), outputs];
}

function requireConvolved(
  y: PartialShape,
  x: PartialShape,
  filters: PartialShape,
  how: Convolution,
): void {
  const shape = convolvedShape(x, filters, how);
  if (shapesAgree(y, shape)) return;
  throw invalid(
    `an image of shape ${formatShape(x)} convolves to ${formatShape(shape)}, not ${formatShape(y)}`,
  );
}

function forward(x: Tensor, filters: Tensor, how: Convolution): Tensor {
  const { rank, ...attrs } = attrsOf(how);
  return [conv1d, conv2d, conv3d][rank - 1](x, filters, attrs);
}

const toImage = defineOp({
  name: "conv_to_image",
  namespace: "raw",
  doc: "The transpose of a convolution in its image, which has the shape of `like`.",
  inputs: ["y", "filters", "like"],
  standalone: ["like"],
  attrs: rawAttrs,
  infer({ y, filters, like, ...how }) {
    requireConvolved(y.shape, like.shape, filters.shape, how);
    return { dtype: productDType(y, filters), shape: like.shape };
  },
  lower({ p, y, filters, output: { dtype, shape }, ...how }) {
    const slides = slidesOf(shape, filters.shape.slice(0, -2), how);
    return asImage(
      convolveToImage(p, y.cast(dtype), filters.cast(dtype), shape, slides, how.groups),
    );
  },
  gradient: {
    y: ({ upstream, filters, ...how }): Tensor => forward(upstream, conjugate(filters), how),
    filters: ({ upstream, y, filters, ...how }): Tensor =>
      toFilters(upstream, conjugate(y), shapeOnly(filters), attrsOf(how)),
  },
});

const toFilters = defineOp({
  name: "conv_to_filters",
  namespace: "raw",
  doc: "The transpose of a convolution in its filters, which have the shape of `like`.",
  inputs: ["x", "y", "like"],
  standalone: ["like"],
  attrs: rawAttrs,
  infer({ x, y, like, ...how }) {
    requireConvolved(y.shape, x.shape, like.shape, how);
    return { dtype: productDType(x, y), shape: like.shape };
  },
  lower({ p, x, y, output: { dtype, shape }, ...how }) {
    const slides = slidesOf(x.shape, shape.slice(0, -2), how);
    return convolveToFilters(p, x.cast(dtype), y.cast(dtype), shape, slides, how.groups);
  },
  gradient: {
    x: ({ upstream, x, y, ...how }): Tensor =>
      toImage(conjugate(y), upstream, shapeOnly(x), attrsOf(how)),
    y: ({ upstream, x, ...how }): Tensor => forward(conjugate(x), upstream, how),
  },
});

function convolution(rank: number, layout: string) {
  return defineOp({
    name: `conv${rank}d`,
    namespace: "nn",
    doc: `Correlates \`[batch, ${layout}, in]\` with filters \`[${layout}, in / groups, out]\`.`,
    inputs: ["x", "filters"],
    attrs: { ...groupedAttrs, dtype: sumsAttr },
    infer: ({ x, filters, dtype, ...how }) => ({
      dtype: sumsDType("x and filters", productDType(x, filters), dtype),
      shape: convolvedShape(x.shape, filters.shape, { ...how, rank }),
    }),
    lower({ p, x, filters, output: { dtype }, ...how }) {
      const slides = slidesOf(x.shape, filters.shape.slice(0, rank), how);
      const ofBytes = how.groups === 1 && convolveBytes(p, x, filters, slides, dtype);
      return asImage(
        ofBytes || convolve(p, x.cast(dtype), filters.cast(dtype), slides, how.groups),
      );
    },
    gradient: {
      x: ({ upstream, x, filters, ...how }): Tensor =>
        toImage(upstream, conjugate(filters), shapeOnly(x), attrsOf({ ...how, rank })),
      filters: ({ upstream, x, filters, ...how }): Tensor =>
        toFilters(conjugate(x), upstream, shapeOnly(filters), attrsOf({ ...how, rank })),
    },
  });
}

function transposedConvolution(rank: number, layout: string) {
  const ranked = (how: Omit<Convolution, "rank">) => attrsOf({ ...how, rank });
  return defineOp({
    name: `conv${rank}d_transpose`,
    namespace: "nn",
    doc: `The transpose of \`conv${rank}d\` with the same filters, which here read \`[${layout}, out / groups, in]\`.`,
    inputs: ["x", "filters"],
    attrs: {
      ...slideAttrs,
      output_size: attr.optional(
        attr.shape("The spatial sizes of the result, where strides leave a choice."),
      ),
      groups: groupedAttrs.groups,
    },
    infer({ x, filters, output_size, ...sliding }) {
      const [sizes, weights] = [
        sizesOf("x", x.shape, rank),
        sizesOf("filters", filters.shape, rank),
      ];
      requireChannels(sizes, weights[rank + 1], filters.shape);
      const spatial = output_size
        ? perAxis("output_size", output_size, rank)
        : sourceSizes(sizes, weights.slice(0, rank), sliding);
      const shape = [sizes[0], ...spatial, weights[rank] && weights[rank] * sliding.groups];
      requireConvolved(sizes, shape, weights, ranked(sliding));
      return { dtype: productDType(x, filters), shape };
    },
    lower({ p, x, filters, output: { dtype, shape }, ...sliding }) {
      const slides = slidesOf(shape, filters.shape.slice(0, rank), sliding);
      return asImage(
        convolveToImage(p, x.cast(dtype), filters.cast(dtype), shape, slides, sliding.groups),
      );
    },
    gradient: {
      x: ({ upstream, filters, ...sliding }): Tensor =>
        forward(upstream, conjugate(filters), ranked(sliding)),
      filters: ({ upstream, x, filters, ...sliding }): Tensor =>
        toFilters(upstream, conjugate(x), shapeOnly(filters), ranked(sliding)),
    },
  });
}

export const conv1d = convolution(1, "width");
export const conv2d = convolution(2, "height, width");
export const conv3d = convolution(3, "depth, height, width");
export const conv1dTranspose = transposedConvolution(1, "width");
export const conv2dTranspose = transposedConvolution(2, "height, width");
export const conv3dTranspose = transposedConvolution(3, "depth, height, width");
