/**
 * Sliding windows over the spatial axes of `[batch, ...spatial, channels]`. `patches` and its
 * transpose are linear, so convolution and pooling built on them get gradients of every order.
 */

import { numbers, requireDType } from "../../../core/dtype.ts";
import {
  allAxes,
  elementCount,
  formatShape,
  isKnown,
  mergeShapes,
  type PartialShape,
  requireRank,
  type Shape,
  type Size,
} from "../../../core/shape.ts";
import { invalid, quote } from "../../../core/status.ts";
import { identityOf } from "../../../ir/builder.ts";
import { denseView, sliceView, type View } from "../../../ir/view.ts";
import * as attr from "../../attrs.ts";
import type { Tensor } from "../../context.ts";
import { defineOp } from "../../define.ts";
import { notDifferentiable } from "../../registry.ts";
import { reshapeLike, shapeOnly } from "../arrays/structure.ts";

type Pair = readonly [before: number, after: number];

export type Padding = "SAME" | "VALID" | readonly Pair[];

const pair = attr.list(attr.size(), "");

export const paddingAttr: attr.Attr<Padding> = {
  type: { kind: "padding" },
  doc: '"SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after).',
  parse(value) {
    if (typeof value === "string")
      return attr.choice(["SAME", "VALID"], "").parse(value.toUpperCase());
    return attr
      .list(pair, "")
      .parse(value)
      .map(([before, after = before, ...rest]): Pair => {
        if (before === undefined || rest.length > 0)
          throw invalid(`needs pairs, got ${quote(value)}`);
        return [before, after];
      });
  },
};

export const positives = (doc: string) => attr.list(attr.positive(), doc);

export interface Windows {
  readonly window: readonly number[];
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  readonly padding: Padding;
}

const windowAttrs = {
  window: positives("The window's size along each spatial axis."),
  strides: positives("The step between windows."),
  dilations: positives("The step within a window."),
  padding: paddingAttr,
};

const windowsOf = ({ window, strides, dilations, padding }: Windows): Windows => ({
  window,
  strides,
  dilations,
  padding,
});

/** One value serves every axis. */
export function perAxis<T>(name: string, values: readonly T[], rank: number): readonly T[] {
  if (values.length === rank) return values;
  if (values.length === 1) return allAxes(rank).map(() => values[0]);
  throw invalid(`${name} must have 1 or ${rank} entries, got ${values.length}`);
}

interface Slide {
  readonly taps: number;
  readonly stride: number;
  readonly dilation: number;
  readonly span: number;
  /** Null for SAME, which depends on the size. */
  readonly pad: Pair | null;
}

function slidesOf({ window, strides, dilations, padding }: Windows): Slide[] {
  const rank = window.length;
  const [steps, gaps] = [perAxis("strides", strides, rank), perAxis("dilations", dilations, rank)];
  const pads =
    padding === "SAME"
      ? null
      : perAxis<Pair>("padding", padding === "VALID" ? [[0, 0]] : padding, rank);
  return window.map((taps, axis) => ({
    taps,
    stride: steps[axis],
    dilation: gaps[axis],
    span: (taps - 1) * gaps[axis] + 1,
    pad: pads?.[axis] ?? null,
  }));
}

function place(
  { stride, span, pad }: Slide,
  size: number,
): { count: number; before: number; padded: number } {
  const missing = Math.max(0, (Math.ceil(size / stride) - 1) * stride + span - size);
  const [before, after] = pad ?? [Math.floor(missing / 2), Math.ceil(missing / 2)];
  const padded = before + size + after;
  if (pad && padded < span)
    throw invalid(`a window that spans ${span} does not fit an axis of ${padded}`);
  return { count: Math.max(0, Math.floor((padded - span) / stride) + 1), before, padded };
}

/** Splits a shape into batch, spatial sizes and channels. */
function partsOf(
  shape: PartialShape,
  rank: number,
): [batch: Size, spatial: Size[], channels: Size] {
  requireRank("x", shape, rank + 2);
  const sizes = shape ?? allAxes(rank + 2).map(() => null);
  return [sizes[0], sizes.slice(1, -1), sizes[rank + 1]];
}

function patchesShape(shape: PartialShape, windows: Windows): PartialShape {
  const [batch, spatial, channels] = partsOf(shape, windows.window.length);
  const counts = slidesOf(windows).map((slide, axis) =>
    spatial[axis] === null ? null : place(slide, spatial[axis]).count,
  );
  return [batch, ...counts, elementCount(windows.window), channels];
}

function placedSlides(shape: Shape, windows: Windows) {
  return slidesOf(windows).map((slide, axis) => ({
    ...slide,
    ...place(slide, shape[axis + 1]),
    size: shape[axis + 1],
  }));
}

export const patches = defineOp({
  name: "patches",
  namespace: "raw",
  doc: "The contents of each window, as `[batch, ...positions, taps, channels]`.",
  inputs: ["x"],
  attrs: {
    ...windowAttrs,
    lowest: attr.withDefault(attr.bool("Pad with the least value, not with 0."), false),
  },
  infer: ({ x, ...windows }) => ({ dtype: x.dtype, shape: patchesShape(x.shape, windows) }),
  lower({ p, x, output, lowest, ...windows }) {
    const slides = placedSlides(x.shape, windows);
    const shape = [x.shape[0], ...slides.map(({ padded }) => padded), ...x.shape.slice(-1)];
    const inside = slides.reduce(
      (view, { before, size }, axis) => sliceView(view, axis + 1, before, size),
      denseView(shape),
    );
    const border = {
      value: p.full(shape, lowest ? identityOf("maximum", x.dtype) : 0, x.dtype),
      place: denseView(shape),
    };
    const padded =
      elementCount(shape) === x.count
        ? x
        : p.assemble({ dtype: x.dtype, shape }, [border, { value: x, place: inside }]);
    const windowed = ({ strides, offset }: View): View => ({
      shape: [shape[0], ...slides.map(({ count }) => count), ...windows.window, ...shape.slice(-1)],
      strides: [
        strides[0],
        ...slides.map(({ stride }, axis) => stride * strides[axis + 1]),
        ...slides.map(({ dilation }, axis) => dilation * strides[axis + 1]),
        ...strides.slice(-1),
      ],
      offset,
    });
    return padded.through(windowed(padded.view)).reshape(output.shape);
  },
  gradient: {
    x: ({ upstream, x, ...windows }): Tensor => unpatch(upstream, shapeOnly(x), windowsOf(windows)),
  },
});

export const unpatch = defineOp({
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
  // Each window goes to its position on a grid of zeros. A cell then sums, for each tap, the window
  // that lies that far behind it, so no two threads write one cell.
  lower({ p, x, like, output, ...windows }) {
    if (x.count === 0) return p.full(like.shape, 0, x.dtype);
    const slides = placedSlides(like.shape, windows);
    const [rank, batch, channels] = [slides.length, like.shape[0], like.shape.slice(-1)];
    const value = x.reshape([
      batch,
      ...slides.map(({ count }) => count),
      ...windows.window,
      ...channels,
    ]);
    if (slides.every(({ stride, span }) => stride >= span)) {
      const shape = [batch, ...slides.map(({ padded }) => padded), ...channels];
      const { strides } = denseView(shape);
      const steps = (of: "stride" | "dilation") =>
        slides.map((slide, axis) => slide[of] * strides[axis + 1]);
      const place = {
        shape: value.shape,
        strides: [strides[0], ...steps("stride"), ...steps("dilation"), 1],
        offset: 0,
      };
      const whole = p.assemble({ dtype: x.dtype, shape }, [{ value, place }]);
      return slides.reduce(
        (result, { before, size }, axis) => result.slice(axis + 1, before, size),
        whole,
      );
    }
    const shape = [
      batch,
      ...slides.map(({ padded, span }) => padded + span - 1),
      ...windows.window,
      ...channels,
    ];
    const place = slides.reduce(
      (view, { span, count, stride }, axis) => sliceView(view, axis + 1, span - 1, count, stride),
      denseView(shape),
    );
    const grid = p.assemble({ dtype: x.dtype, shape }, [{ value, place }]);
    const cells = slides.reduce(
      (view, { span, before, size }, axis) => sliceView(view, axis + 1, span - 1 + before, size),
      grid.view,
    );
    const strides = cells.strides.map((stride, axis) => {
      const slide = slides[axis - rank - 1];
      return slide ? stride - slide.dilation * cells.strides[axis - rank] : stride;
    });
    const taps = allAxes(rank).map((axis) => rank + 1 + axis);
    return p.reduce("add", grid.through({ ...cells, strides }), taps).reshape(output.shape);
  },
  gradient: { x: ({ upstream, ...windows }): Tensor => patches(upstream, windowsOf(windows)) },
});

export const unpatchedZeros = defineOp({
  name: "unpatched_zeros",
  namespace: "raw",
  doc: "Zeros with the shape that `x` could have been made from by `patches`.",
  inputs: ["x"],
  attrs: {
    ...windowAttrs,
    size: attr.optional(attr.shape("The spatial sizes, where strides leave a choice.")),
  },
  infer({ x, size, ...windows }) {
    const slides = slidesOf(windows);
    const [batch, counts, channels] = partsOf(x.shape?.toSpliced(-2, 1) ?? null, slides.length);
    const natural = slides.map(({ stride, span, pad }, axis) => {
      const count = counts[axis];
      if (count === null || pad === null) return count && count * stride;
      return Math.max(
        0,
        (count - 1) * stride +
          Math.max(span, windows.padding === "VALID" ? stride : 0) -
          pad[0] -
          pad[1],
      );
    });
    const shape = [
      batch,
      ...(size ? perAxis("output_size", size, slides.length) : natural),
      channels,
    ];
    if (
      isKnown(shape) &&
      isKnown(x.shape) &&
      formatShape(patchesShape(shape, windows)) !== formatShape(x.shape)
    ) {
      throw invalid(
        `an output of size ${formatShape(shape.slice(1, -1))} does not give ${formatShape(counts)} windows`,
      );
    }
    return { dtype: x.dtype, shape };
  },
  lower: ({ p, output }) => p.full(output.shape, 0, output.dtype),
  gradient: notDifferentiable,
});

export const reshapeLast = defineOp({
  name: "reshape_last",
  namespace: "raw",
  doc: "Reshapes the last `count` axes, and leaves the others, whose sizes may be unknown.",
  inputs: ["x"],
  attrs: {
    count: attr.positive("How many axes to replace."),
    shape: attr.shape("What replaces them."),
  },
  infer({ x, count, shape }) {
    const tail = x.shape?.slice(-count) ?? null;
    if (
      tail &&
      (tail.length < count || (isKnown(tail) && elementCount(tail) !== elementCount(shape)))
    ) {
      throw invalid(
        `cannot reshape the last ${count} axes of ${formatShape(x.shape)} to ${formatShape(shape)}`,
      );
    }
    return { dtype: x.dtype, shape: x.shape && [...x.shape.slice(0, -count), ...shape] };
  },
  lower: ({ x, output }) => x.reshape(output.shape),
  gradient: { x: ({ upstream, x }) => reshapeLike(upstream, x) },
});
