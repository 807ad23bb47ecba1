/** Resizing, sampling, and the ops of detection models. */

import { isFloat } from "../../../core/dtype.ts";
import { normalizeAxes } from "../../../core/shape.ts";
import { invalid } from "../../../core/status.ts";
import type { Tensor } from "../../../ops/context.ts";
import * as ops from "../../../ops/index.ts";
import { interpolationTaps, sampleTaps } from "../../../ops/table/nn/images/grid-sample.ts";
import { coordinateRules, roundings, weighted } from "../../../ops/table/nn/images/resize.ts";
import { type Importers, maybe, numbers, oneOf, op, type Parsed } from "../record.ts";
import {
  along,
  dimsOf,
  isSame,
  knownSize,
  numbersIn,
  over,
  range,
  rankOf,
  reshaped,
  sizeOf,
  sizesIn,
  sliced,
  withSizes,
} from "../sizes.ts";
import type { Size } from "../small.ts";
import { convAttrs, kernelOf } from "./convolution.ts";
import { biased } from "./products.ts";
import { channelsFirst, channelsLast, windowsOver } from "./windows.ts";

const resizeAttrs = {
  mode: oneOf("nearest", "linear", "bilinear", "cubic"),
  coordinate_transformation_mode: oneOf(...coordinateRules),
  nearest_mode: oneOf(...roundings),
  keep_aspect_ratio_policy: oneOf("stretch", "not_larger", "not_smaller"),
  ...{
    axes: maybe(numbers),
    cubic_coeff_a: -0.75,
    exclude_outside: 0,
    extrapolation_value: 0,
    antialias: 0,
  },
};

type Resizing = Parsed<typeof resizeAttrs>;

interface Target {
  readonly axis: number;
  readonly size: Size | null;
  readonly scale: number | null;
  readonly region: readonly number[];
  readonly rounding?: Resizing["nearest_mode"];
}

const isGiven = (x: Tensor | undefined): x is Tensor => !!x && knownSize(x, 0) > 0;

function targetsOf(
  x: Tensor,
  scales: readonly number[] | null,
  sizes: Tensor | undefined,
  region: readonly number[],
  attrs: Resizing,
): Target[] {
  const axes = normalizeAxes(attrs.axes, rankOf(x));
  const given = scales ?? (sizes ? sizesIn(sizes) : []);
  if (given.length !== axes.length)
    throw invalid(`needs ${axes.length} scales or sizes, got ${given.length}`);
  const targets = axes.map((axis, at) => ({
    axis,
    size: scales ? null : given[at],
    scale: scales?.[at] ?? null,
    region: [region[at] ?? 0, region[at + axes.length] ?? 1],
  }));
  if (scales || !sizes || attrs.keep_aspect_ratio_policy === "stretch") return targets;
  const ratios = numbersIn(sizes).map((size, at) => size / knownSize(x, axes[at]));
  const scale =
    attrs.keep_aspect_ratio_policy === "not_larger" ? Math.min(...ratios) : Math.max(...ratios);
  return targets.map((target) => ({
    ...target,
    scale,
    size: Math.round(scale * knownSize(x, target.axis)),
  }));
}

function resize(x: Tensor, targets: readonly Target[], attrs: Resizing): Tensor {
  const mode = attrs.mode === "bilinear" ? "linear" : attrs.mode;
  const coordinates = attrs.coordinate_transformation_mode;
  const changes = ({ axis, size, scale, region }: Target) =>
    `${region}` !== "0,1" || (size === null ? scale !== 1 : !isSame(size, sizeOf(x, axis)));
  // An image that a convolution gave has its channels last in memory.
  const isImage = rankOf(x) === 4;
  const options = {
    ...{ mode, coordinates, cubic: attrs.cubic_coeff_a },
    ...{ exclude_outside: !!attrs.exclude_outside, antialias: !!attrs.antialias },
  };
  const resized = targets.filter(changes).reduce(
    (y, { size, scale, region, rounding = attrs.nearest_mode, ...target }) => {
      const axis = isImage ? [0, 3, 1, 2][target.axis] : target.axis;
      const [indices, weights, isInside] = withSizes("resize_taps", [y], (mark) => ({
        ...{ ...options, axis, scale, region, rounding },
        size: size === null ? null : mark(size),
      }));
      const values = weighted(y, axis, indices, mode === "nearest" ? null : weights);
      if (coordinates !== "tf_crop_and_resize") return values;
      return ops.where(along(isInside, axis, rankOf(x)), values, attrs.extrapolation_value);
    },
    isImage ? channelsLast(x) : x,
  );
  const result = ops.castTo(isFloat(x.dtype) ? resized : ops.round(resized), x.dtype);
  return isImage ? channelsFirst(result) : result;
}

/** Before opset 11 there was no choice of coordinates. Shrinking to the nearest rounded up. */
function resizeAsOfOld(x: Tensor, scales: readonly number[], attrs: Resizing): Tensor {
  const old: Resizing = { ...attrs, coordinate_transformation_mode: "asymmetric" };
  const targets = targetsOf(x, scales, undefined, [], old);
  return resize(
    x,
    targets.map((each, at) => ({ ...each, rounding: scales[at] < 1 ? "ceil" : "floor" })),
    old,
  );
}

/** The samples of each bin along one axis, as `[regions, bins, samples]`, and which of them count. */
function samplesOfBins(
  start: Tensor,
  extent: Tensor,
  bins: number,
  ratio: number,
): [places: Tensor, counts: Tensor] {
  const width = ops.divide(extent, bins);
  const count = ratio > 0 ? ops.fullLike(width, ratio) : ops.ceil(width);
  const greatest = () =>
    sizesIn(ops.castTo(ops.max(ops.pad(count, 1, { before: [0], after: [1] })), "int64"))[0];
  const [bin, sample] = [bins, ratio > 0 ? ratio : greatest()].map((size, at) =>
    along(ops.castTo(range(0, size), start.dtype), at + 1, 3),
  );
  const [first, step, samples] = [start, width, count].map((x) => along(x, 0, 3));
  const within = ops.divide(ops.add(sample, 0.5), ops.maximum(samples, 1));
  return [ops.add(first, ops.multiply(ops.add(bin, within), step)), ops.less(sample, samples)];
}

const roiAlign = op(
  3,
  {
    ...{
      mode: oneOf("avg", "max"),
      coordinate_transformation_mode: oneOf("half_pixel", "output_half_pixel"),
    },
    ...{ output_height: 1, output_width: 1, sampling_ratio: 0, spatial_scale: 1 },
  },
  ([x, regions, items], attrs) => {
    const isShifted = attrs.opset >= 16 && attrs.coordinate_transformation_mode === "half_pixel";
    const corners = ops.subtract(
      ops.multiply(reshaped(regions, [-1, 4]), attrs.spatial_scale),
      isShifted ? 0.5 : 0,
    );
    const [left, top, right, bottom] = ops.unstack(corners, { axis: 1 });
    const image = channelsLast(x);
    const sides = [
      [top, bottom, attrs.output_height] as const,
      [left, right, attrs.output_width] as const,
    ];
    // As `[regions, row, its sample, column, its sample]`.
    const [rows, columns] = sides.map(([start, end, bins], at) => {
      const extent = isShifted
        ? ops.subtract(end, start)
        : ops.maximum(ops.subtract(end, start), 1);
      const [places, counts] = samplesOfBins(start, extent, bins, attrs.sampling_ratio).map((y) =>
        ops.expandDims(y, { axis: at === 0 ? [3, 4] : [1, 2] }),
      );
      const size = knownSize(x, at + 2);
      const isInside = ops.logicalAnd(ops.greaterEqual(places, -1), ops.lessEqual(places, size));
      return { places: ops.clip(places, 0, size - 1), counts, isInside };
    });
    const taps = [rows, columns].map(({ places }) => interpolationTaps(places, "linear"));
    const terms = sampleTaps(image, along(items, 0, 5), taps, "border");
    const both = (part: "counts" | "isInside") =>
      ops.expandDims(ops.logicalAnd(rows[part], columns[part]), { axis: [-1] });
    const isMax = attrs.mode === "max";
    const values = ops.where(
      both("isInside"),
      terms.reduce((a, b) => (isMax ? ops.maximum(a, b) : ops.add(a, b))),
      0,
    );
    const [counts, axes] = [both("counts"), { axis: [2, 4] }];
    const count = ops.sum(counts, { ...axes, dtype: x.dtype });
    if (isMax)
      return channelsFirst(
        ops.where(ops.greater(count, 0), ops.max(ops.where(counts, values, -Infinity), axes), 0),
      );
    return channelsFirst(ops.divNoNan(ops.sum(ops.where(counts, values, 0), axes), count));
  },
);

const deformConv = op(
  3,
  { ...convAttrs, offset_group: 1 },
  ([x, filters, offsets, bias, mask], attrs) => {
    const { window, strides, dilations, pads } = windowsOver(x, kernelOf(filters), attrs);
    const [[batch, channels, ...sizes], counts] = [dimsOf(x), dimsOf(offsets).slice(2)];
    const [rank, groups] = [window.length, attrs.offset_group];
    // Each group of offsets samples an image of its own, at `[image, ...taps, ...positions]`.
    const image = channelsLast(reshaped(x, [-1, over(channels, groups), ...sizes]));
    const shifts = ops.unstack(reshaped(offsets, [-1, ...window, rank, ...counts]), {
      axis: rank + 1,
    });
    const steps = (count: Size, step: number, axis: number) =>
      along(ops.castTo(ops.multiply(range(0, count), BigInt(step)), x.dtype), axis, 2 * rank + 1);
    const taps = shifts.map((shift, at) => {
      const cells = ops.add(
        steps(window[at], dilations[at], at + 1),
        steps(counts[at], strides[at], rank + at + 1),
      );
      return interpolationTaps(ops.add(ops.subtract(cells, pads[at][0]), shift), "linear");
    });
    const items = along(range(0, sizeOf(image, 0)), 0, 2 * rank + 1);
    const sampled = sampleTaps(image, items, taps, "zeros").reduce((a, b) => ops.add(a, b));
    const masked = mask
      ? ops.multiply(sampled, reshaped(mask, [-1, ...window, ...counts, 1]))
      : sampled;
    const [outputs, depth] = [
      knownSize(filters, 0),
      window.reduce((a, b) => a * b, knownSize(filters, 1)),
    ];
    const columns = reshaped(channelsFirst(masked), [batch, attrs.group, depth, -1]);
    const y = reshaped(ops.matmul(reshaped(filters, [attrs.group, -1, depth]), columns), [
      batch,
      outputs,
      ...counts,
    ]);
    return biased(y, bias && along(bias, 1, rank + 2));
  },
);

export const images: Importers = {
  Resize: op(
    1,
    resizeAttrs,
    ([x, region, scales, sizes], attrs) => {
      if (attrs.opset < 11) return resizeAsOfOld(x, region ? numbersIn(region) : [], attrs);
      const isCropped =
        attrs.coordinate_transformation_mode === "tf_crop_and_resize" && isGiven(region);
      const factors = isGiven(scales) && !isGiven(sizes) ? numbersIn(scales) : null;
      return resize(
        x,
        targetsOf(x, factors, sizes, isCropped ? numbersIn(region) : [], attrs),
        attrs,
      );
    },
    { fixed: [1, 2] },
  ),
  Upsample: op(
    1,
    { ...resizeAttrs, scales: maybe(numbers) },
    ([x, scales], attrs) =>
      resizeAsOfOld(x, scales ? numbersIn(scales) : (attrs.scales ?? []), attrs),
    { fixed: [1] },
  ),
  GridSample: op(
    2,
    {
      mode: oneOf("linear", "bilinear", "nearest", "cubic", "bicubic"),
      padding_mode: oneOf("zeros", "border", "reflection"),
      align_corners: 0,
    },
    ([x, grid], attrs) => {
      const mode = attrs.mode.replace(/^bi/, "") as "linear" | "nearest" | "cubic";
      const options = { mode, padding: attrs.padding_mode, align_corners: !!attrs.align_corners };
      return channelsFirst(ops.castTo(ops.gridSample(channelsLast(x), grid, options), x.dtype));
    },
  ),
  RoiAlign: roiAlign,
  DeformConv: deformConv,
  NonMaxSuppression: op(
    2,
    { center_point_box: 0 },
    ([boxes, scores, most, overlap, least], { center_point_box }) => {
      const [centres, halves] = [sliced(boxes, 2, 0, 2), ops.multiply(sliced(boxes, 2, 2, 4), 0.5)];
      const corners = center_point_box
        ? ops.concat([ops.subtract(centres, halves), ops.add(centres, halves)], { axis: 2 })
        : boxes;
      const scalar = (x: Tensor | undefined) => x && reshaped(x, []);
      return ops.nonMaxSuppression(
        corners,
        scores,
        scalar(overlap) ?? 0,
        scalar(least) ?? -Infinity,
        scalar(most) ?? 0n,
      );
    },
    { fixed: [3, 4] },
  ),
};
