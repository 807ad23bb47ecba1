/** The attrs and size rules of sliding windows, which convolution and pooling share. */

import {
  allAxes,
  type PartialShape,
  requireRank,
  type Shape,
  type Size,
} from "../../../core/shape.ts";
import { invalid, quote } from "../../../core/status.ts";
import type { Slide } from "../../../ir/windows.ts";
import * as attr from "../../attrs.ts";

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

export interface Sliding {
  readonly strides: readonly number[];
  readonly dilations?: readonly number[];
  readonly padding: Padding;
}

/** One value serves every axis. */
export function perAxis<T>(name: string, values: readonly T[], rank: number): readonly T[] {
  if (values.length === rank) return values;
  if (values.length === 1) return allAxes(rank).map(() => values[0]);
  throw invalid(`${name} must have 1 or ${rank} entries, got ${values.length}`);
}

/** The sizes of a tensor that has two axes beside its `rank` spatial ones. */
export function sizesOf(name: string, shape: PartialShape, rank: number): readonly Size[] {
  requireRank(name, shape, rank + 2);
  return shape ?? allAxes(rank + 2).map(() => null);
}

interface Step {
  readonly stride: number;
  readonly dilation: number;
  /** Null for SAME, which depends on the size. */
  readonly pad: Pair | null;
}

export function stepsOf({ strides, dilations = [1], padding }: Sliding, rank: number): Step[] {
  const gaps = perAxis("dilations", dilations, rank);
  const pads =
    padding === "SAME"
      ? null
      : perAxis<Pair>("padding", padding === "VALID" ? [[0, 0]] : padding, rank);
  return perAxis("strides", strides, rank).map((stride, axis) => ({
    stride,
    dilation: gaps[axis],
    pad: pads?.[axis] ?? null,
  }));
}

function spanOf({ dilation }: Step, taps: number): number {
  if (taps === 0) throw invalid("a window must not be empty");
  return (taps - 1) * dilation + 1;
}

function slideOf(step: Step, taps: number, size: number): Slide {
  const [{ stride, dilation, pad }, span] = [step, spanOf(step, taps)];
  const missing = Math.max(0, (Math.ceil(size / stride) - 1) * stride + span - size);
  const [before, after] = pad ?? [Math.floor(missing / 2), Math.ceil(missing / 2)];
  const padded = before + size + after;
  if (pad && padded < span)
    throw invalid(`a window that spans ${span} does not fit an axis of ${padded}`);
  const count = Math.max(0, Math.floor((padded - span) / stride) + 1);
  return { first: -before, count, stride, taps, dilation };
}

/** How windows of `window` slide over an image of `shape`. */
export function slidesOf(shape: Shape, window: Shape, sliding: Sliding): Slide[] {
  return stepsOf(sliding, window.length).map((step, at) =>
    slideOf(step, window[at], shape[at + 1]),
  );
}

/** How many windows fit along each spatial axis of `sizes`. */
export function countsOf(
  sizes: readonly Size[],
  window: readonly Size[],
  sliding: Sliding,
): Size[] {
  return stepsOf(sliding, window.length).map((step, at) => {
    const [size, taps] = [sizes[at + 1], window[at] ?? (step.pad ? null : 1)];
    return size === null || taps === null ? null : slideOf(step, taps, size).count;
  });
}

/** Of the spatial sizes that give the positions in `sizes`, those that TensorFlow would choose. */
export function sourceSizes(
  sizes: readonly Size[],
  window: readonly Size[],
  sliding: Sliding,
): Size[] {
  return stepsOf(sliding, window.length).map((step, at) => {
    const [{ stride, pad }, count, taps] = [step, sizes[at + 1], window[at]];
    if (count === null || pad === null) return count && count * stride;
    if (taps === null) return null;
    const last = Math.max(spanOf(step, taps), sliding.padding === "VALID" ? stride : 0);
    return Math.max(0, (count - 1) * stride + last - pad[0] - pad[1]);
  });
}
