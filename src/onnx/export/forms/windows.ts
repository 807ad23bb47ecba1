/** Convolution and pooling. Our channels come last, and ONNX's second. */

import { bytesOf, type DType, integerRange, isFloat, isInteger } from "../../../core/dtype.ts";
import { HostTensor } from "../../../core/host-tensor.ts";
import { allAxes } from "../../../core/shape.ts";
import { perAxis, type Sliding, stepsOf } from "../../../ops/table/nn/windows.ts";
import type { Builder, Value } from "../builder.ts";
import { type Args, type Form, type Forms, working } from "../form.ts";
import {
  full,
  gather,
  pad,
  permute,
  reshape,
  scatter,
  slice,
  squeeze,
  unsqueeze,
} from "../movement.ts";
import {
  areNumbers,
  type Dim,
  dimsOf,
  greatest,
  iota,
  minus,
  modulo,
  plus,
  product,
  quotient,
  rankOf,
  shaped,
  times,
} from "../sizes.ts";
import { isNan } from "./maths.ts";
import { extreme, reduce } from "./reductions.ts";

type Convolving<Own = unknown> = Args<Own & Sliding & { filters: Value; groups?: number }>;
type Pooling<Own = unknown> = Args<Own & Sliding & { window: readonly number[] }>;
type Taps = Args<{ rank: number; factor: number }>;

interface Slide {
  readonly stride: number;
  readonly dilation: number;
  readonly size: Dim;
  readonly span: Dim;
  readonly pair: readonly [before: Dim, after: Dim];
}

const spanOf = (g: Builder, taps: Dim, step: number): Dim =>
  plus(g, times(g, minus(g, taps, 1), step), 1);

function slidesOf(
  g: Builder,
  sizes: readonly Dim[],
  window: readonly Dim[],
  how: Sliding,
): Slide[] {
  return stepsOf(how, window.length).map(({ stride, dilation, pad }, at) => {
    const [size, span] = [sizes[at], spanOf(g, window[at], dilation)];
    if (pad) return { stride, dilation, size, span, pair: pad };
    const covered = stride === 1 ? 1 : plus(g, modulo(g, minus(g, size, 1), stride), 1);
    const missing = greatest(g, minus(g, span, covered), 0);
    const before = quotient(g, missing, 2);
    return { stride, dilation, size, span, pair: [before, minus(g, missing, before)] };
  });
}

const imageSizes = (g: Builder, x: Value): Dim[] => dimsOf(g, x).slice(1, -1);
const filterSizes = (g: Builder, filters: Value): Dim[] => dimsOf(g, filters).slice(0, -2);

const between = (from: number, count: number): number[] => allAxes(count).map((at) => from + at);

const channelsFirst = (g: Builder, x: Value, rank: number): Value =>
  permute(g, x, [0, rank + 1, ...between(1, rank)]);

const channelsLast = (g: Builder, x: Value, rank: number): Value =>
  permute(g, x, [0, ...between(2, rank), 1]);

const asWeights = (g: Builder, filters: Value, rank: number): Value =>
  permute(g, filters, [rank + 1, rank, ...allAxes(rank)]);

const padded = (g: Builder, x: Value, slides: readonly Slide[], fill: number | bigint = 0): Value =>
  pad(g, x, [[0, 0], ...slides.map(({ pair }) => pair), [0, 0]], fill);

const padsOf = (slides: readonly Slide[]): readonly Dim[] =>
  [0, 1].flatMap((end) => slides.map(({ pair }) => pair[end]));

const stepping = (slides: readonly Slide[]) => ({
  strides: slides.map(({ stride }) => stride),
  dilations: slides.map(({ dilation }) => dilation),
});

function convolution(g: Builder, { x, filters, dtype, groups = 1, ...how }: Convolving): Value {
  const slides = slidesOf(g, imageSizes(g, x), filterSizes(g, filters), how);
  const [rank, pads] = [slides.length, padsOf(slides)];
  const image = channelsFirst(g, areNumbers(pads) ? x : padded(g, x, slides), rank);
  const operands = [image, asWeights(g, filters, rank)];
  const attributes = { ...stepping(slides), group: groups, ...(areNumbers(pads) && { pads }) };
  const ofBytes = operands.every((each) => isInteger(each.dtype) && bytesOf(each.dtype) === 1);
  const [result] =
    ofBytes && isInteger(dtype) && bytesOf(dtype) <= 4
      ? g.node("ConvInteger", operands, attributes, [{ dtype: "int32", shape: null }])
      : [g.op("Conv", [g.cast(operands[0], dtype), g.cast(operands[1], dtype)], attributes)];
  return channelsLast(g, result, rank);
}

/** The transpose of a convolution of an image with these spatial `sizes`. */
function toImage(g: Builder, y: Value, sizes: readonly Dim[], args: Convolving): Value {
  const { filters, dtype, groups = 1 } = args;
  const [slides, rank] = [slidesOf(g, sizes, filterSizes(g, filters), args), sizes.length];
  const operands = [channelsFirst(g, y, rank), asWeights(g, filters, rank)];
  const whole = g.op("ConvTranspose", [g.cast(operands[0], dtype), g.cast(operands[1], dtype)], {
    ...stepping(slides),
    group: groups,
  });
  // The last cells of the image may lie past every window.
  const room = slides.map(({ stride }) => [0, stride - 1] as const);
  return slides.reduce(
    (image, { pair: [before], size }, at) => slice(g, image, at + 1, before, plus(g, size, before)),
    pad(g, channelsLast(g, whole, rank), [[0, 0], ...room, [0, 0]]),
  );
}

const transposed: Form = (g, args: Convolving<{ output_size: readonly number[] | null }>) => {
  const [counts, window] = [imageSizes(g, args.x), filterSizes(g, args.filters)];
  const sizes = stepsOf(args, counts.length).map(({ stride, dilation, pad }, at) => {
    if (args.output_size) return perAxis("output_size", args.output_size, counts.length)[at];
    if (!pad) return times(g, counts[at], stride);
    const last = greatest(
      g,
      spanOf(g, window[at], dilation),
      args.padding === "VALID" ? stride : 0,
    );
    return minus(g, plus(g, times(g, minus(g, counts[at], 1), stride), last), pad[0] + pad[1]);
  });
  return toImage(g, args.x, sizes, args);
};

/** A convolution in which the batch and the channels change places, as do strides and dilations. */
function toFilters(g: Builder, args: Convolving<{ y: Value }>): Value {
  const { x, y, like, dtype, groups = 1 } = args;
  const [window, rank] = [filterSizes(g, like), rankOf(x) - 2];
  const slides = slidesOf(g, imageSizes(g, x), window, args);
  const image = padded(g, g.cast(x, dtype), slides);
  const [batch, ...sizes] = dimsOf(g, image);
  const each = quotient(g, sizes.pop() as Dim, groups);
  const grouped = reshape(g, image, [batch, ...sizes, groups, each]);
  const moved = permute(g, grouped, [rank + 2, rank + 1, ...allAxes(rank + 1)]);
  const operands = [
    reshape(g, moved, [each, times(g, batch, groups), ...sizes]),
    permute(g, g.cast(y, dtype), [rank + 1, ...allAxes(rank + 1)]),
  ];
  const { strides: dilations, dilations: strides } = stepping(slides);
  const sums = g.op("Conv", operands, { strides, dilations, group: groups });
  return window.reduce<Value>(
    (filters, taps, at) => slice(g, filters, at, 0, taps),
    permute(g, sums, [...between(2, rank), 0, 1]),
  );
}

const lowestOf = (dtype: DType): number | bigint =>
  isFloat(dtype) ? -Infinity : dtype === "bool" ? 0 : integerRange(dtype)[0];

const paddedSize = (g: Builder, { size, pair }: Slide): Dim =>
  plus(g, plus(g, size, pair[0]), pair[1]);

/** The cell of the padded axis that each tap of each window reads. */
function cellsOf(g: Builder, slide: Slide): Value {
  const count = plus(g, quotient(g, minus(g, paddedSize(g, slide), slide.span), slide.stride), 1);
  const starts = unsqueeze(g, g.op("Mul", [iota(g, count), slide.stride]), [1]);
  return shaped(g.op("Add", [starts, iota(g, slide.span)]), [count, slide.span]);
}

function unpatch(g: Builder, { x, like, dtype, window, ...how }: Pooling): Value {
  return slidesOf(g, imageSizes(g, like), window, how).reduce(
    (y, slide, at) => {
      const blank = full(g, dimsOf(g, y).toSpliced(at + 1, 2, paddedSize(g, slide)), 0, y.dtype);
      const sums = scatter(g, blank, cellsOf(g, slide), y, at + 1, "add");
      return slice(g, sums, at + 1, slide.pair[0], plus(g, slide.size, slide.pair[0]));
    },
    working(g, x, dtype),
  );
}

/** Undefined unless ONNX's pools can do the padding, which must be fixed and less than a window. */
function poolAttributes(g: Builder, { x, window: given, strides, padding }: Pooling) {
  const window = perAxis("window", given, rankOf(x) - 2);
  const slides = slidesOf(g, imageSizes(g, x), window, { strides: strides ?? window, padding });
  const pads = padsOf(slides);
  if (!areNumbers(pads)) return undefined;
  if (pads.some((width, at) => width >= window[at % window.length])) return undefined;
  return { kernel_shape: window, strides: stepping(slides).strides, pads };
}

function maxPool(g: Builder, args: Pooling): Value | undefined {
  const [attributes, rank] = [poolAttributes(g, args), rankOf(args.x) - 2];
  if (!attributes || !isFloat(args.dtype)) return undefined;
  const x = channelsFirst(g, working(g, args.x, args.dtype), rank);
  // ONNX Runtime's pool loses NaN and -inf. A second one, over bytes, finds where they belong.
  const kinds = g.where(isNan(g, x), 2, g.cast(g.op("Less", [-Infinity, x]), "uint8"));
  const mends = g.constant(HostTensor.of(x.dtype, [3], [-Infinity, 0, Number.NaN]));
  const [best, kind] = [x, kinds].map((each) => g.op("MaxPool", [each], attributes));
  return channelsLast(g, g.op("Add", [best, gather(g, mends, kind, 0)]), rank);
}

const averagePool: Form = (g, args: Pooling) => {
  const [attributes, rank] = [poolAttributes(g, args), rankOf(args.x) - 2];
  if (!attributes || args.dtype === "float64") return undefined;
  return channelsLast(g, g.op("AveragePool", [channelsFirst(g, args.x, rank)], attributes), rank);
};

const tapAxes = (rank: number): number[] => allAxes(rank).map((at) => 2 * at + 2);

function firstGreatestTap(g: Builder, args: Taps): Value {
  const [x, axes] = [working(g, args.x, args.x.dtype), tapAxes(args.rank)];
  const window = dimsOf(g, x).map((size, axis) => (axes.includes(axis) ? size : 1));
  const count = product(g, window);
  const numbers = reshape(g, iota(g, count), window);
  const isEqual = g.op("Equal", [x, g.cast(extreme(g, "ReduceMax", x, axes), x.dtype)]);
  const isBest = isFloat(x.dtype) ? g.op("Or", [isEqual, isNan(g, x)]) : isEqual;
  return g.op("Equal", [reduce(g, "ReduceMin", g.where(isBest, numbers, count), axes), numbers]);
}

export const windows: Forms = {
  ...Object.fromEntries(
    [1, 2, 3].flatMap((rank) => [
      [`conv${rank}d`, convolution],
      [`conv${rank}d_transpose`, transposed],
      [`avg_pool${rank}d`, averagePool],
    ]),
  ),
  conv_to_image: (g, args: Convolving<{ y: Value }>) =>
    toImage(g, args.y, imageSizes(g, args.like), args),
  conv_to_filters: toFilters,

  max_of_windows: maxPool,
  patches(g, { x, window, lowest, ...how }: Pooling<{ lowest: boolean }>) {
    const slides = slidesOf(g, imageSizes(g, x), window, how);
    return slides.reduce(
      (y, slide, at) => gather(g, y, cellsOf(g, slide), 2 * at + 1),
      padded(g, x, slides, lowest ? lowestOf(x.dtype) : 0),
    );
  },
  unpatch,
  first_greatest_tap: firstGreatestTap,
  max_of_taps: (g, { x, rank, dtype }: Taps) =>
    squeeze(g, extreme(g, "ReduceMax", working(g, x, dtype), tapAxes(rank)), tapAxes(rank)),
  sum_of_taps(g, { x, rank, factor, dtype }: Taps) {
    const terms = g.op("Mul", [working(g, x, dtype), factor]);
    return squeeze(g, reduce(g, "ReduceSum", terms, tapAxes(rank)), tapAxes(rank));
  },
};
