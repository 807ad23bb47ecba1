/** The layout and the attributes that convolution and pooling share. */

import { allAxes, requireRank } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { maybe, numbers, oneOf, type Parsed } from "../record.ts";
import { knownSize, rankOf } from "../sizes.ts";

export const channelsLast = (x: Tensor): Tensor =>
  ops.permuteDims(x, { axes: [0, ...allAxes(rankOf(x)).slice(2), 1] });

export const channelsFirst = (x: Tensor): Tensor =>
  ops.permuteDims(x, { axes: [0, rankOf(x) - 1, ...allAxes(rankOf(x) - 1).slice(1)] });

export const slideAttrs = {
  strides: maybe(numbers),
  dilations: maybe(numbers),
  pads: maybe(numbers),
  auto_pad: oneOf("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"),
};

export type Pair = readonly [before: number, after: number];

export interface Windows {
  readonly window: readonly number[];
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  /** How many cells a window covers. */
  readonly spans: readonly number[];
  readonly pads: readonly Pair[];
}

export function spatialRank(x: Tensor): number {
  requireRank("the input", x.shape, 3, 5);
  return rankOf(x) - 2;
}

export function perAxis(
  name: string,
  given: readonly number[] | null,
  count: number,
  absent: number,
): readonly number[] {
  if (!given?.length) return allAxes(count).map(() => absent);
  if (given.length === count && given.every((each) => Number.isInteger(each) && each >= absent))
    return given;
  throw invalid(
    `${name} must be ${count} whole numbers of at least ${absent}, got [${given.slice(0, 8)}]`,
  );
}

/** An odd cell goes to the end, or else to the start. */
export function shared(total: number, isUpper: boolean): Pair {
  const half = Math.floor(Math.max(total, 0) / 2);
  const before = isUpper ? half : Math.max(total, 0) - half;
  return [before, total - before];
}

/** With the pads as they are written. */
export function windowsOf(
  rank: number,
  kernel: readonly number[],
  attrs: Parsed<typeof slideAttrs>,
): Windows {
  const window = perAxis("kernel_shape", kernel, rank, 1);
  const [strides, dilations] = [
    perAxis("strides", attrs.strides, rank, 1),
    perAxis("dilations", attrs.dilations, rank, 1),
  ];
  const pads = perAxis("pads", attrs.auto_pad === "VALID" ? null : attrs.pads, 2 * rank, 0);
  const spans = window.map((taps, at) => (taps - 1) * dilations[at] + 1);
  return {
    window,
    strides,
    dilations,
    spans,
    pads: window.map((_, at) => [pads[at], pads[at + rank]]),
  };
}

/** With the pads that `auto_pad` gives for `x`. */
export function windowsOver(
  x: Tensor,
  kernel: readonly number[],
  attrs: Parsed<typeof slideAttrs>,
): Windows {
  const windows = windowsOf(spatialRank(x), kernel, attrs);
  if (!attrs.auto_pad.startsWith("SAME")) return windows;
  const pads = windows.strides.map((stride, at) => {
    const last = stride === 1 ? 1 : knownSize(x, at + 2) % stride || stride;
    return shared(Math.max(0, windows.spans[at] - last), attrs.auto_pad === "SAME_UPPER");
  });
  return { ...windows, pads };
}

/** For all the axes of an image whose channels are last. */
export const aroundImage = (pads: readonly Pair[]): Pair[] => [[0, 0], ...pads, [0, 0]];
