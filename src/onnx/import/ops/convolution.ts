/** Convolution. Filters are permuted once, at load, and the permutations of images stay views. */

import type { DType } from "../../../core/dtype.ts";
import { allAxes, elementCount } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import { apply } from "../../../ops/apply.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { findOp } from "../../../ops/registry.ts";
import { type Importers, ignored, maybe, numbers, oneOf, op, type Parsed } from "../record.ts";
import {
  dimsOf,
  filled,
  knownSize,
  numbersIn,
  over,
  padded,
  rankOf,
  reshaped,
  sizeOf,
  sliced,
  times,
} from "../sizes.ts";
import { biased } from "./products.ts";
import {
  aroundImage,
  channelsFirst,
  channelsLast,
  type Pair,
  perAxis,
  shared,
  slideAttrs,
  spatialRank,
  type Windows,
  windowsOf,
  windowsOver,
} from "./windows.ts";

export const convAttrs = { ...slideAttrs, group: 1, kernel_shape: ignored };

export const kernelOf = (filters: Tensor): number[] =>
  allAxes(spatialRank(filters)).map((at) => knownSize(filters, at + 2));

export const tapsFirst = (filters: Tensor): Tensor =>
  ops.permuteDims(filters, { axes: [...allAxes(rankOf(filters)).slice(2), 1, 0] });

/** Both in our layout. */
export function convolved(
  x: Tensor,
  filters: Tensor,
  { strides, dilations, pads }: Omit<Windows, "window" | "spans">,
  groups: number,
  dtype: DType | null = null,
): Tensor {
  return apply(findOp(`conv${strides.length}d`), [x, filters], {
    strides,
    dilations,
    padding: pads,
    groups,
    dtype,
  })[0];
}

export function conv(
  [x, filters, bias]: readonly Tensor[],
  attrs: Parsed<typeof convAttrs>,
): Tensor {
  const windows = windowsOver(x, kernelOf(filters), attrs);
  return channelsFirst(
    biased(convolved(channelsLast(x), tapsFirst(filters), windows, attrs.group), bias),
  );
}

/** A pad after the end may be negative, and then adds zeros. */
function transposed(
  x: Tensor,
  filters: Tensor,
  { strides, dilations, pads }: Windows,
  groups: number,
): Tensor {
  const padding = pads.map(([before, after]) => [before, Math.max(after, 0)]);
  const [y] = apply(findOp(`conv${strides.length}d_transpose`), [x, filters], {
    strides,
    dilations,
    padding,
    groups,
  });
  return padded(y, aroundImage(pads.map(([, after]) => [0, Math.max(-after, 0)])));
}

export const convolution: Importers = {
  Conv: op(2, convAttrs, conv),
  ConvTranspose: op(
    2,
    { ...convAttrs, output_padding: maybe(numbers), output_shape: maybe(numbers) },
    ([x, filters, bias], attrs) => {
      const rank = spatialRank(x);
      const windows = windowsOf(rank, kernelOf(filters), attrs);
      const extra = perAxis("output_padding", attrs.output_padding, rank, 0);
      const wanted =
        attrs.output_shape && perAxis("output_shape", attrs.output_shape.slice(-rank), rank, 0);
      const pads = windows.pads.map((written, at): Pair => {
        const [stride, reach] = [windows.strides[at], windows.spans[at] + extra[at]];
        const total = wanted
          ? (knownSize(x, at + 2) - 1) * stride + reach - wanted[at]
          : reach - stride;
        const isWorkedOut = wanted || attrs.auto_pad.startsWith("SAME");
        const [before, after] = isWorkedOut
          ? shared(total, attrs.auto_pad === "SAME_UPPER")
          : written;
        return [before, after - extra[at]];
      });
      return channelsFirst(
        biased(
          transposed(channelsLast(x), tapsFirst(filters), { ...windows, pads }, attrs.group),
          bias,
        ),
      );
    },
  ),
  // Each tap of a block is a channel, which a filter with a single 1 puts in its place.
  Col2Im: op(3, slideAttrs, ([x, imageShape, blockShape], attrs) => {
    const [image, block] = [numbersIn(imageShape), numbersIn(blockShape)];
    if (image.length < 1 || image.length > 3)
      throw invalid(`needs 1 to 3 spatial axes, got ${image.length}`);
    const windows = windowsOf(image.length, block, attrs);
    const free = windows.pads.map(
      ([before, after], at) => before + image[at] + after - windows.spans[at],
    );
    const [taps, batch] = [elementCount(block), sizeOf(x, 0)];
    const channels = over(sizeOf(x, 1), taps);
    const counts = free.map((cells, at) => Math.floor(cells / windows.strides[at]) + 1);
    const blocks = channelsLast(reshaped(x, [times(batch, channels), taps, ...counts]));
    const pads = windows.pads.map(
      ([before, after], at): Pair => [before, after - (free[at] % windows.strides[at])],
    );
    const filters = reshaped(ops.eye({ n_rows: taps, dtype: x.dtype }), [...block, 1, taps]);
    return reshaped(transposed(blocks, filters, { ...windows, pads }, 1), [
      batch,
      channels,
      ...image,
    ]);
  }),
  CausalConvWithState: op(
    2,
    { activation: oneOf("none", "silu", "swish"), dilation: 1 },
    ([x, filters, bias, past], attrs) => {
      const history = (knownSize(filters, 2) - 1) * attrs.dilation;
      const signal = ops.concat([past ?? filled(dimsOf(x).with(2, history), 0, x), x], { axis: 2 });
      const state = sliced(signal, 2, sizeOf(x, 2), null);
      if (sizeOf(x, 2) === 0) return [x, state];
      const windows = { strides: [1], dilations: [attrs.dilation], pads: [[0, 0] as const] };
      const y = biased(
        convolved(channelsLast(signal), tapsFirst(filters), windows, knownSize(filters, 0)),
        bias,
      );
      return [channelsFirst(attrs.activation === "none" ? y : ops.silu(y)), state];
    },
  ),
};
