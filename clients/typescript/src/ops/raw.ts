// Generated from the op table by `npm run generate`. Do not edit.

import { run, runList, runNamed } from "../dispatch.ts";
import { optionsOf } from "../options.ts";
import type { DType } from "../spec.ts";
import type { Size, Tensor, TensorLike } from "../tensor.ts";

/** The determinant times the inverse, which a singular matrix has too. */
export function adjugate(x: TensorLike): Tensor {
  return run("adjugate", [x]);
}

/**
 * Gives every member all the members' tensors, joined on axis 0 by rank.
 * @param size How many members meet.
 */
export function allGather(
  xs: readonly TensorLike[],
  size: number,
  options?: {
    /** Their key; by default, they are a parallel device's. */
    group?: string | null;
    /** A label on which they must agree. With 0, they must call from one line. Default: 0. */
    instance?: number;
    /** Seconds to wait, or 0 for ever. Default: 120. */
    timeout?: number;
    /** What the tensors are. They must agree on it. Default: "". */
    contents?: string;
  },
): Promise<Tensor[]> {
  return runList("all_gather", [...xs], { size, ...optionsOf("all_gather", options) });
}

/**
 * Gives every member the reduction of all the members' tensors.
 * @param size How many members meet.
 */
export function allReduce(
  xs: readonly TensorLike[],
  size: number,
  options?: {
    /** Their key; by default, they are a parallel device's. */
    group?: string | null;
    /** A label on which they must agree. With 0, they must call from one line. Default: 0. */
    instance?: number;
    /** Seconds to wait, or 0 for ever. Default: 120. */
    timeout?: number;
    /** What the tensors are. They must agree on it. Default: "". */
    contents?: string;
    /** How to merge them. Default: "sum". */
    reduction?: "sum" | "prod" | "min" | "max" | "mean";
  },
): Promise<Tensor[]> {
  return runList("all_reduce", [...xs], { size, ...optionsOf("all_reduce", options) });
}

/**
 * Evenly spaced values from `start` up to `stop`, which is left out.
 * @param start The first value or, with no `stop`, the end of a range from 0.
 */
export function arange(
  start: Size | bigint,
  options?: {
    /** The end of the range. */
    stop?: Size | bigint | null;
    /** The distance between values. Default: 1. */
    step?: number | bigint;
    /** By default, int64 for whole numbers, else the default float. */
    dtype?: DType | null;
  },
): Tensor {
  return run("arange", [], { start, ...optionsOf("arange", options) });
}

/**
 * Converts to another dtype. A float becomes an integer by truncation and saturation, with NaN as 0. A complex number becomes real by losing its imaginary part.
 * @param dtype The dtype of the result.
 */
export function astype(x: TensorLike, dtype: DType): Tensor {
  return run("astype", [x], { dtype });
}

/** Attention, in float32 for half floats. Also each query's greatest score and greatest weight, which pass no gradient. */
export function attention(
  query: TensorLike,
  key: TensorLike,
  value: TensorLike,
  mask: TensorLike,
  seed: TensorLike,
  options?: {
    /** Hide later keys. The last query lines up with the last key, as a cache of keys needs. Default: false. */
    causal?: boolean;
    /** By default, 1 / sqrt(depth). */
    scale?: number | null;
    /** The chance that a weight is dropped, in steps of 2^-16. The rest are scaled to keep the mean. Default: 0. */
    dropout?: number;
  },
): Record<"output" | "peak" | "share", Tensor> {
  return runNamed(
    ["output", "peak", "share"],
    "attention",
    [query, key, value, mask, seed],
    options,
  );
}

/**
 * What dropout multiplies attention's `weights` by. It follows from their shape and the uint64 scalar `seed`.
 * @param rate The chance that a weight is dropped, in steps of 2^-16. The rest are scaled to keep the mean.
 */
export function attentionDropout(weights: TensorLike, seed: TensorLike, rate: number): Tensor {
  return run("attention_dropout", [weights, seed], { rate });
}

/**
 * The gradients of `attention`, whose three results must be given too.
 * @param of The inputs whose gradients it gives.
 */
export function attentionGradients(
  query: TensorLike,
  key: TensorLike,
  value: TensorLike,
  mask: TensorLike,
  seed: TensorLike,
  output: TensorLike,
  peak: TensorLike,
  share: TensorLike,
  upstream: TensorLike,
  of: "query" | "key" | "value" | "mask" | readonly ("query" | "key" | "value" | "mask")[],
  options?: {
    /** Hide later keys. The last query lines up with the last key, as a cache of keys needs. Default: false. */
    causal?: boolean;
    /** By default, 1 / sqrt(depth). */
    scale?: number | null;
    /** The chance that a weight is dropped, in steps of 2^-16. The rest are scaled to keep the mean. Default: 0. */
    dropout?: number;
  },
): Promise<Tensor[]> {
  return runList(
    "attention_gradients",
    [query, key, value, mask, seed, output, peak, share, upstream],
    { of, ...optionsOf("attention_gradients", options) },
  );
}

/** The same values. What follows from them shares no work with earlier ops, and runs after those. */
export function barrier(x: TensorLike): Tensor {
  return run("barrier", [x]);
}

/** The power of two at or below each magnitude, kept to where its reciprocal is a normal number. */
export function binade(x: TensorLike): Tensor {
  return run("binade", [x]);
}

/**
 * Gives every member the tensors of one.
 * @param size How many members meet.
 */
export function broadcast(
  xs: readonly TensorLike[],
  size: number,
  options?: {
    /** Their key; by default, they are a parallel device's. */
    group?: string | null;
    /** A label on which they must agree. With 0, they must call from one line. Default: 0. */
    instance?: number;
    /** Seconds to wait, or 0 for ever. Default: 120. */
    timeout?: number;
    /** What the tensors are. They must agree on it. Default: "". */
    contents?: string;
    /** The sender's rank. Default: 0. */
    root?: number;
  },
): Promise<Tensor[]> {
  return runList("broadcast", [...xs], { size, ...optionsOf("broadcast", options) });
}

/** Broadcasts tensors against each other. */
export function broadcastArrays(arrays: readonly TensorLike[]): Promise<Tensor[]> {
  return runList("broadcast_arrays", [...arrays]);
}

/** Broadcasts `x` to the shape of `like`. */
export function broadcastLike(x: TensorLike, like: TensorLike): Tensor {
  return run("broadcast_like", [x, like]);
}

/** For scores `[..., queries, keys]`, whether each key comes no later than each query. The last query lines up with the last key. */
export function causalMask(scores: TensorLike): Tensor {
  return run("causal_mask", [scores]);
}

/** Limits each element to `[min, max]`. NaN propagates, and at a limit the gradient goes to `x`. */
export function clip(x: TensorLike, min: TensorLike, max: TensorLike): Tensor {
  return run("clip", [x, min, max]);
}

/** Complex numbers from their parts. */
export function complex(re: TensorLike, im: TensorLike): Tensor {
  return run("complex", [re, im]);
}

/**
 * Fits a value to the variable or tensor that it will replace. A scalar fills the shape; precision may be lost, but not kind.
 * @param dtype The dtype to keep.
 * @param shape The shape to keep.
 */
export function conform(
  x: TensorLike,
  dtype: DType,
  shape: readonly (Size | null)[] | null,
): Tensor {
  return run("conform", [x], { dtype, shape });
}

/**
 * The transpose of a convolution in its filters, which have the shape of `like`.
 * @param rank The number of spatial axes: 1 to 3.
 */
export function convToFilters(
  x: TensorLike,
  y: TensorLike,
  like: TensorLike,
  rank: number,
  options?: {
    /** The step between windows. Default: [1]. */
    strides?: number | readonly number[];
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "SAME". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
    /** The step within a window. Default: [1]. */
    dilations?: number | readonly number[];
    /** Splits the channels into groups that do not mix. Default: 1. */
    groups?: number;
  },
): Tensor {
  return run("conv_to_filters", [x, y, like], { rank, ...optionsOf("conv_to_filters", options) });
}

/**
 * The transpose of a convolution in its image, which has the shape of `like`.
 * @param rank The number of spatial axes: 1 to 3.
 */
export function convToImage(
  y: TensorLike,
  filters: TensorLike,
  like: TensorLike,
  rank: number,
  options?: {
    /** The step between windows. Default: [1]. */
    strides?: number | readonly number[];
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "SAME". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
    /** The step within a window. Default: [1]. */
    dilations?: number | readonly number[];
    /** Splits the channels into groups that do not mix. Default: 1. */
    groups?: number;
  },
): Tensor {
  return run("conv_to_image", [y, filters, like], { rank, ...optionsOf("conv_to_image", options) });
}

/** How many elements a reduction over `axis` folds into each result. */
export function count(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
  },
): Tensor {
  return run("count", [x], options);
}

/** How many distinct elements there are. */
export function countUnique(x: TensorLike): Tensor {
  return run("count_unique", [x]);
}

/**
 * Removes elements from both ends of each axis, which undoes `pad`.
 * @param before The width at the start: one for all axes, or one for each.
 * @param after The width at the end, likewise.
 */
export function crop(
  x: TensorLike,
  before: Size | readonly Size[],
  after: Size | readonly Size[],
): Tensor {
  return run("crop", [x], { before, after });
}

/** The same values, marked as a source of `customGradient`. */
export function customGradientArgument(x: TensorLike): Tensor {
  return run("custom_gradient_argument", [x]);
}

/** The differences of neighbours along an axis. For bools, whether they differ. */
export function diff(
  x: TensorLike,
  options?: {
    /** The axis to run along. Default: -1. */
    axis?: number;
    /** How many times over, up to 1024. Default: 1. */
    n?: number;
  },
): Tensor {
  return run("diff", [x], options);
}

/**
 * A sum of products in Einstein's notation, as in NumPy.
 * @param equation The labels of each operand and of the result, as in "ij,jk->ik".
 */
export function einsum(operands: readonly TensorLike[], equation: string): Tensor {
  return run("einsum", [...operands], { equation });
}

/**
 * The derivative of `sum(weights * einsum(operands))` by one operand, which lends only its shape.
 * @param equation The labels of each operand and of the result, as in "ij,jk->ik".
 * @param index Which operand.
 */
export function einsumPartial(
  weights: TensorLike,
  operands: readonly TensorLike[],
  equation: string,
  index: number,
): Tensor {
  return run("einsum_partial", [weights, ...operands], { equation, index });
}

/**
 * `x`, unless it follows from values that each component of a parallel device has for itself.
 * @param message What the error says.
 */
export function ensureReplicated(x: TensorLike, message: string): Tensor {
  return run("ensure_replicated", [x], { message });
}

/**
 * The adjoint of a transform of tensors like `like`, applied to `x`.
 * @param kind The transform.
 */
export function fftAdjoint(
  x: TensorLike,
  like: TensorLike,
  kind: "fft" | "ifft" | "rfft" | "irfft" | "hfft" | "ihfft",
  options?: {
    /** The length of the whole signal; `x` is trimmed or padded to suit. */
    n?: number | null;
    /** The axis to transform. Default: -1. */
    axis?: number;
    /** The direction that divides by the length; `ortho` shares it between both. Default: "backward". */
    norm?: "backward" | "ortho" | "forward";
  },
): Tensor {
  return run("fft_adjoint", [x, like], { kind, ...optionsOf("fft_adjoint", options) });
}

/**
 * For `patches`, whether each tap is its window's first greatest, or its first NaN.
 * @param rank The number of spatial axes.
 */
export function firstGreatestTap(x: TensorLike, rank: number): Tensor {
  return run("first_greatest_tap", [x], { rank });
}

/**
 * Fits a value to the elements that it is assigned to, as NumPy does: it is cast, loses spare leading axes of size 1, and broadcasts.
 * @param dtype The dtype of the result.
 */
export function fitLike(x: TensorLike, like: TensorLike, dtype: DType): Tensor {
  return run("fit_like", [x, like], { dtype });
}

/**
 * Gives each member its rank, from 0.
 * @param size How many members meet.
 */
export function groupRank(
  size: number,
  options?: {
    /** Their key; by default, they are a parallel device's. */
    group?: string | null;
    /** A label on which they must agree. With 0, they must call from one line. Default: 0. */
    instance?: number;
    /** Seconds to wait, or 0 for ever. Default: 120. */
    timeout?: number;
    /** What the tensors are. They must agree on it. Default: "". */
    contents?: string;
  },
): Tensor {
  return run("group_rank", [], { size, ...optionsOf("group_rank", options) });
}

/** A new tensor with the same values. */
export function identity(x: TensorLike): Tensor {
  return run("identity", [x]);
}

/** New tensors with the same values, from one op. */
export function identityN(xs: readonly TensorLike[]): Promise<Tensor[]> {
  return runList("identity_n", [...xs]);
}

/**
 * `x[key]`, by NumPy's rules.
 * @param key What stands between NumPy's brackets, such as `1:, null, ..., ?`. Each `?` is the next of `indices`: an int, an array of ints or a mask.
 */
export function index(
  x: TensorLike,
  key: string,
  indices: readonly TensorLike[],
  options?: {
    /** How many elements the masks pick. By default it is measured. */
    size?: number | null;
  },
): Tensor {
  return run("index", [x, ...indices], { key, ...optionsOf("index", options) });
}

/**
 * `x` as it would be after `x[key] = value`, by NumPy's rules.
 * @param key What stands between NumPy's brackets, such as `1:, null, ..., ?`. Each `?` is the next of `indices`: an int, an array of ints or a mask.
 */
export function indexPut(
  x: TensorLike,
  key: string,
  indices: readonly TensorLike[],
  value: TensorLike,
  options?: {
    /** How many elements the masks pick. By default it is measured. */
    size?: number | null;
  },
): Tensor {
  return run("index_put", [x, value, ...indices], { key, ...optionsOf("index_put", options) });
}

/** Joins axes -4 and -3, if there are such, which undoes `splitHeads`. */
export function joinHeads(x: TensorLike): Tensor {
  return run("join_heads", [x]);
}

/** A tensor like `logits` that is 1 at each row's label and 0 elsewhere. */
export function labelMask(logits: TensorLike, labels: TensorLike): Tensor {
  return run("label_mask", [logits, labels]);
}

/** Joins an attention layer's masks, of which a scalar is none. `mask` must have every axis of the scores, since one of two axes may be meant as `[batch, keys]`, which `keyMask` is. */
export function layerMask(
  query: TensorLike,
  key: TensorLike,
  mask: TensorLike,
  keyMask: TensorLike,
): Tensor {
  return run("layer_mask", [query, key, mask, keyMask]);
}

/**
 * Solves `y[i + 1] = x[i + 1] + links[i] * y[i]` or, backward, `y[i] = x[i] + links[i] * y[i + 1]`.
 * @param axis The axis to run along, on which `links` is shorter by one.
 */
export function linearScan(
  links: TensorLike,
  x: TensorLike,
  axis: number,
  options?: {
    /** Start from the end. Default: false. */
    backward?: boolean;
  },
): Tensor {
  return run("linear_scan", [links, x], { axis, ...optionsOf("linear_scan", options) });
}

/**
 * The greatest of each window of `patches`. In a tie the gradient goes to the first.
 * @param rank The number of spatial axes.
 */
export function maxOfTaps(x: TensorLike, rank: number): Tensor {
  return run("max_of_taps", [x], { rank });
}

/**
 * Max pooling over any number of axes.
 * @param window The window's size along each spatial axis.
 * @param strides The step between windows.
 * @param padding "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after).
 */
export function maxOfWindows(
  x: TensorLike,
  window: number | readonly number[],
  strides: number | readonly number[],
  padding: "SAME" | "VALID" | number | readonly (number | readonly number[])[],
): Tensor {
  return run("max_of_windows", [x], { window, strides, padding });
}

/**
 * Zeros like `x`, plus each element of `upstream` at the first greatest cell of its window.
 * @param window The window's size along each spatial axis.
 * @param strides The step between windows.
 * @param padding "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after).
 */
export function maxOfWindowsGradient(
  x: TensorLike,
  upstream: TensorLike,
  window: number | readonly number[],
  strides: number | readonly number[],
  padding: "SAME" | "VALID" | number | readonly (number | readonly number[])[],
): Tensor {
  return run("max_of_windows_gradient", [x, upstream], { window, strides, padding });
}

/**
 * Flattens some neighbouring axes into one.
 * @param axis The first of the axes.
 * @param count How many there are.
 */
export function mergeAxes(x: TensorLike, axis: number, count: number): Tensor {
  return run("merge_axes", [x], { axis, count });
}

/** Coordinate grids from coordinate vectors. */
export function meshgrid(
  arrays: readonly TensorLike[],
  options?: {
    /** `xy` swaps the first two axes. Default: "xy". */
    indexing?: "xy" | "ij";
  },
): Promise<Tensor[]> {
  return runList("meshgrid", [...arrays], options);
}

/**
 * `lstm` or `gru`, in a trace that does not know the length.
 * @param cell Which layer.
 */
export function openRecurrence(
  x: TensorLike,
  weightIh: TensorLike,
  weightHh: TensorLike,
  biasIh: TensorLike,
  biasHh: TensorLike,
  mask: TensorLike,
  state: readonly TensorLike[],
  cell: "lstm" | "gru",
  options?: {
    /** Go from the last step to the first. Default: false. */
    reverse?: boolean;
  },
): Promise<Tensor[]> {
  return runList("open_recurrence", [x, weightIh, weightHh, biasIh, biasHh, mask, ...state], {
    cell,
    ...optionsOf("open_recurrence", options),
  });
}

/** For each element, the product of the others that `prod` would multiply it by. */
export function otherFactors(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
  },
): Tensor {
  return run("other_factors", [x], options);
}

/** `sum(abs(x) ** ord) ** (1 / ord)`. Its gradient is 0 at an element or a norm of 0. */
export function pNorm(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
    /** The order. Default: 2. */
    ord?: number;
  },
): Tensor {
  return run("p_norm", [x], options);
}

/**
 * A parallel tensor from its components.
 * @param parallel The full name of a parallel device.
 */
export function pack(
  xs: readonly TensorLike[],
  parallel: string,
  options?: {
    /** They all hold the same values. Default: false. */
    equal?: boolean;
  },
): Tensor {
  return run("pack", [...xs], { parallel, ...optionsOf("pack", options) });
}

/**
 * Extends a tensor at both ends of each axis, as NumPy's `pad` does.
 * @param before The width at the start: one for all axes, or one for each.
 * @param after The width at the end, likewise.
 */
export function pad(
  x: TensorLike,
  constantValues: TensorLike,
  before: Size | readonly Size[],
  after: Size | readonly Size[],
  options?: {
    /** Where the new elements come from. Default: "constant". */
    mode?: "constant" | "edge" | "reflect" | "symmetric" | "wrap";
  },
): Tensor {
  return run("pad", [x, constantValues], { before, after, ...optionsOf("pad", options) });
}

/**
 * The contents of each window, as `[batch, position, tap, position, tap, ..., channels]`.
 * @param window The window's size along each spatial axis.
 * @param strides The step between windows.
 * @param padding "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after).
 */
export function patches(
  x: TensorLike,
  window: number | readonly number[],
  strides: number | readonly number[],
  padding: "SAME" | "VALID" | number | readonly (number | readonly number[])[],
  options?: {
    /** Pad with the least value, not with 0. Default: false. */
    lowest?: boolean;
  },
): Tensor {
  return run("patches", [x], { window, strides, padding, ...optionsOf("patches", options) });
}

/** The row-major index of each element of `like` or, with an axis, the vector of indices along it. */
export function positions(
  like: TensorLike,
  options?: {
    /** The axis to count along. */
    axis?: number | null;
  },
): Tensor {
  return run("positions", [like], options);
}

/** `x1 ** x2` for each element. An integer to a negative power is truncated, mostly to 0. */
export function pow(x1: TensorLike, x2: TensorLike): Tensor {
  return run("pow", [x1, x2]);
}

/**
 * `pow` with a fixed exponent. A small one becomes multiplications or a square root.
 * @param exponent The exponent.
 */
export function powBy(
  x: TensorLike,
  exponent: number,
  options?: {
    /** Its kind, for promotion. Default: "float". */
    kind?: "int" | "float";
  },
): Tensor {
  return run("pow_by", [x], { exponent, ...optionsOf("pow_by", options) });
}

/** `scaledDotProductAttention` with dropout, for which it draws one seed. */
export function randomAttention(
  state: TensorLike,
  query: TensorLike,
  key: TensorLike,
  value: TensorLike,
  mask: TensorLike,
  options?: {
    /** Hide later keys. The last query lines up with the last key, as a cache of keys needs. Default: false. */
    causal?: boolean;
    /** By default, 1 / sqrt(depth). */
    scale?: number | null;
    /** The chance that a weight is dropped, in steps of 2^-16. The rest are scaled to keep the mean. Default: 0. */
    dropout?: number;
  },
): Record<"values" | "state", Tensor> {
  return runNamed(
    ["values", "state"],
    "random_attention",
    [state, query, key, value, mask],
    options,
  );
}

/** Random uint64 values with the shape of `like`. Element `i` is Threefry-2x32 of the counter plus `i`. */
export function randomBits(
  state: TensorLike,
  like: TensorLike,
): Record<"values" | "state", Tensor> {
  return runNamed(["values", "state"], "random_bits", [state, like]);
}

/** For each row of `logits`, an index drawn with the probabilities that `softmax` gives. */
export function randomCategorical(
  state: TensorLike,
  logits: TensorLike,
): Record<"values" | "state", Tensor> {
  return runNamed(["values", "state"], "random_categorical", [state, logits]);
}

/** Zeroes each element with probability `rate`, and scales the rest to keep the mean. */
export function randomDropout(
  state: TensorLike,
  x: TensorLike,
  rate: TensorLike,
): Record<"values" | "state", Tensor> {
  return runNamed(["values", "state"], "random_dropout", [state, x, rate]);
}

/**
 * Integers spread evenly from `low` up to, and not including, `high`. A range that is empty, or leaves the dtype, is an error.
 * @param shape The shape of the result.
 */
export function randomIntegers(
  state: TensorLike,
  low: TensorLike,
  high: TensorLike,
  shape: Size | readonly Size[],
  options?: {
    /** An integer dtype. Default: "int64". */
    dtype?: DType;
  },
): Record<"values" | "state", Tensor> {
  return runNamed(["values", "state"], "random_integers", [state, low, high], {
    shape,
    ...optionsOf("random_integers", options),
  });
}

/**
 * Normally distributed floats, by the Box-Muller transform.
 * @param shape The shape of the result.
 */
export function randomNormal(
  state: TensorLike,
  mean: TensorLike,
  stddev: TensorLike,
  shape: Size | readonly Size[],
  options?: {
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Record<"values" | "state", Tensor> {
  return runNamed(["values", "state"], "random_normal", [state, mean, stddev], {
    shape,
    ...optionsOf("random_normal", options),
  });
}

/** The integers below the length of the vector `like`, in random order. */
export function randomPermutation(
  state: TensorLike,
  like: TensorLike,
): Record<"values" | "state", Tensor> {
  return runNamed(["values", "state"], "random_permutation", [state, like]);
}

/** The rows of `x`, in random order. */
export function randomShuffle(
  state: TensorLike,
  x: TensorLike,
): Record<"values" | "state", Tensor> {
  return runNamed(["values", "state"], "random_shuffle", [state, x]);
}

/**
 * Floats spread evenly from `low` up to, and not including, `high`.
 * @param shape The shape of the result.
 */
export function randomUniform(
  state: TensorLike,
  low: TensorLike,
  high: TensorLike,
  shape: Size | readonly Size[],
  options?: {
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Record<"values" | "state", Tensor> {
  return runNamed(["values", "state"], "random_uniform", [state, low, high], {
    shape,
    ...optionsOf("random_uniform", options),
  });
}

/**
 * Evenly spaced random floats from 0 up to 1, with the shape of `like`.
 * @param dtype The dtype of the values.
 */
export function randomUnit(
  state: TensorLike,
  like: TensorLike,
  dtype: DType,
): Record<"values" | "state", Tensor> {
  return runNamed(["values", "state"], "random_unit", [state, like], { dtype });
}

/**
 * Turns indices into neighbouring axes of `like` into indices into the axis that merges them.
 * @param axis The first of the axes.
 */
export function ravelIndex(like: TensorLike, indices: readonly TensorLike[], axis: number): Tensor {
  return run("ravel_index", [like, ...indices], { axis });
}

/** A variable's `value` after an assignment. The gradient goes to its `initial` value, which stands for the variable. */
export function readAssigned(value: TensorLike, initial: TensorLike): Tensor {
  return run("read_assigned", [value, initial]);
}

/**
 * Gives each member its share, on axis 0, of the sum of all the members' tensors.
 * @param size How many members meet.
 */
export function reduceScatter(
  xs: readonly TensorLike[],
  size: number,
  options?: {
    /** Their key; by default, they are a parallel device's. */
    group?: string | null;
    /** A label on which they must agree. With 0, they must call from one line. Default: 0. */
    instance?: number;
    /** Seconds to wait, or 0 for ever. Default: 120. */
    timeout?: number;
    /** What the tensors are. They must agree on it. Default: "". */
    contents?: string;
  },
): Promise<Tensor[]> {
  return runList("reduce_scatter", [...xs], { size, ...optionsOf("reduce_scatter", options) });
}

/**
 * `x`, if every element of `condition` is true, and otherwise an error.
 * @param message What the error says.
 */
export function refuseUnless(x: TensorLike, condition: TensorLike, message: string): Tensor {
  return run("refuse_unless", [x, condition], { message });
}

/** Repeats each element as often as its entry in `repeats` says. */
export function repeat(
  x: TensorLike,
  repeats: TensorLike,
  options?: {
    /** The axis to repeat along; by default, the flattened tensor. */
    axis?: number | null;
    /** The sum of the repeats; by default, measured. */
    size?: number | null;
  },
): Tensor {
  return run("repeat", [x, repeats], options);
}

/**
 * Repeats every element the same number of times.
 * @param repeats How often.
 */
export function repeatEach(
  x: TensorLike,
  repeats: Size,
  options?: {
    /** The axis to repeat along; by default, the flattened tensor. */
    axis?: number | null;
  },
): Tensor {
  return run("repeat_each", [x], { repeats, ...optionsOf("repeat_each", options) });
}

/** Reshapes `x` to the shape of `like`. */
export function reshapeLike(x: TensorLike, like: TensorLike): Tensor {
  return run("reshape_like", [x, like]);
}

/**
 * Trims an axis of `x`, or pads its end with zeros, to the size of an axis of `like`.
 * @param axis The axis of `x`.
 * @param likeAxis The axis of `like`.
 */
export function resizeLike(
  x: TensorLike,
  like: TensorLike,
  axis: number,
  likeAxis: number,
): Tensor {
  return run("resize_like", [x, like], { axis, likeAxis });
}

/**
 * For resizing an axis of `like`: the inputs that each output reads, their weights, and whether it lies within the ends.
 * @param axis The axis to resize.
 */
export function resizeTaps(
  like: TensorLike,
  axis: number,
  options?: {
    /** Its new size; by default, the old times `scale`, rounded down. */
    size?: Size | null;
    /** By default, the ratio of the sizes. */
    scale?: number | null;
    /** How to interpolate. Default: "linear". */
    mode?: "nearest" | "linear" | "cubic";
    /** Where an output lies among the inputs. Default: "half_pixel". */
    coordinates?:
      | "half_pixel"
      | "half_pixel_symmetric"
      | "pytorch_half_pixel"
      | "align_corners"
      | "asymmetric"
      | "tf_half_pixel_for_nn"
      | "tf_crop_and_resize";
    /** Which input is the nearest. Default: "floor". */
    rounding?: "round_prefer_floor" | "round_prefer_ceil" | "floor" | "ceil";
    /** The cubic's slope at a distance of 1. Default: -0.75. */
    cubic?: number;
    /** Leave out taps past an end, which else read the edge. Default: false. */
    excludeOutside?: boolean;
    /** Widen the filter when shrinking. Default: false. */
    antialias?: boolean;
    /** For `tfCropAndResize`, the start and the end. Default: [0,1]. */
    region?: number | readonly number[];
  },
): Record<"indices" | "weights" | "inside", Tensor> {
  return runNamed(["indices", "weights", "inside"], "resize_taps", [like], {
    axis,
    ...optionsOf("resize_taps", options),
  });
}

/** Each element's distance from the mean, times a `scale` that keeps its square in range. The scale passes no gradient. */
export function scaledDeviations(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
  },
): Record<"deviations" | "scale", Tensor> {
  return runNamed(["deviations", "scale"], "scaled_deviations", [x], options);
}

/** A norm as `root * unit`, both in range even if their product is not. The unit passes no gradient. */
export function scaledNorm(
  xs: readonly TensorLike[],
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
    /** The order. Default: 2. */
    ord?: number;
  },
): Record<"root" | "unit", Tensor> {
  return runNamed(["root", "unit"], "scaled_norm", [...xs], options);
}

/** Where each element of `x2` would go in the ascending vector `x1`. */
export function searchsorted(
  x1: TensorLike,
  x2: TensorLike,
  options?: {
    /** Before or after its equals. Default: "left". */
    side?: "left" | "right";
  },
): Tensor {
  return run("searchsorted", [x1, x2], options);
}

/** The sizes of `x`, as an int64 vector. In a traced function its entries, and what arithmetic makes of them, work wherever a size does. */
export function shape(x: TensorLike): Tensor {
  return run("shape", [x]);
}

/** The derivative of `sigmoid`, accurate where that has rounded to 1. */
export function sigmoidSlope(x: TensorLike): Tensor {
  return run("sigmoid_slope", [x]);
}

/**
 * Python slices with fixed bounds. They work on axes of unknown size.
 * @param axes The axes to slice.
 * @param starts For each of them, the first index, as in a Python slice.
 * @param stops For each of them, the index to stop before.
 * @param steps For each of them, the step, which must not be 0.
 */
export function slice(
  x: TensorLike,
  axes: number | readonly number[],
  starts: Size | readonly (Size | null)[],
  stops: Size | readonly (Size | null)[],
  steps: number | readonly number[],
): Tensor {
  return run("slice", [x], { axes, starts, stops, steps });
}

/**
 * A slice of one axis whose start is data, so that moving it needs no new signature.
 * @param axis The axis to slice.
 * @param length The number of entries to take.
 */
export function sliceAt(
  x: TensorLike,
  start: TensorLike,
  axis: number,
  length: number,
  options?: {
    /** The step between them. Default: 1. */
    step?: number;
  },
): Tensor {
  return run("slice_at", [x, start], { axis, length, ...optionsOf("slice_at", options) });
}

/** Splits axis -3 of `x`, if it has one, into a group for each head of `key`. A single head stays single. */
export function splitHeads(x: TensorLike, key: TensorLike): Tensor {
  return run("split_heads", [x, key]);
}

/**
 * Splits `x` along an axis into parts with the shapes of `likes`, which undoes `concat`.
 * @param axis The axis to split.
 */
export function splitLike(
  x: TensorLike,
  likes: readonly TensorLike[],
  axis: number,
): Promise<Tensor[]> {
  return runList("split_like", [x, ...likes], { axis });
}

/** `(x - mean) * factor`, and that factor, `1 / sqrt(variance + epsilon)`. */
export function standardize(
  x: TensorLike,
  options?: {
    /** The axes to normalise over. Default: [-1]. */
    axis?: number | readonly number[];
    /** Added to the variance. Default: 0.00001. */
    epsilon?: number;
    /** If not, the mean counts as 0. Default: true. */
    centre?: boolean;
  },
): Record<"values" | "factor", Tensor> {
  return runNamed(["values", "factor"], "standardize", [x], options);
}

/**
 * The int64 vector `start, start + step, ...` of a fixed length.
 * @param length The number of entries.
 * @param step The step.
 */
export function stepsFrom(start: TensorLike, length: Size, step: number): Tensor {
  return run("steps_from", [start], { length, step });
}

/** Sums `x` down to the shape of `like`, which undoes a broadcast. */
export function sumLike(x: TensorLike, like: TensorLike): Tensor {
  return run("sum_like", [x, like]);
}

/**
 * The sum of each window of `patches`.
 * @param rank The number of spatial axes.
 */
export function sumOfTaps(
  x: TensorLike,
  rank: number,
  options?: {
    /** Multiplies each tap first. Default: 1. */
    factor?: number;
  },
): Tensor {
  return run("sum_of_taps", [x], { rank, ...optionsOf("sum_of_taps", options) });
}

/**
 * Sums products over pairs of axes. The result has the other axes of `x1`, then those of `x2`.
 * @param axes1 The axes of `x1` to sum over.
 * @param axes2 Their partners in `x2`.
 */
export function tensordot(
  x1: TensorLike,
  x2: TensorLike,
  axes1: number | readonly number[],
  axes2: number | readonly number[],
): Tensor {
  return run("tensordot", [x1, x2], { axes1, axes2 });
}

/** Marks a gradient that has no value. Where `condition` holds, `x` becomes 0 if its size is at most `tolerance`, and NaN if not. */
export function undefinedWhere(
  condition: TensorLike,
  x: TensorLike,
  tolerance: TensorLike,
): Tensor {
  return run("undefined_where", [condition, x, tolerance]);
}

/** Zeros with the shape of `like`, and `x` in the place that `diagonal` would read. */
export function undiagonal(
  x: TensorLike,
  like: TensorLike,
  options?: {
    /** Which diagonal; above the main one is positive. Default: 0. */
    offset?: number;
  },
): Tensor {
  return run("undiagonal", [x, like], options);
}

/**
 * The components of a parallel tensor, each on its own device.
 * @param parallel The full name of a parallel device.
 */
export function unpack(
  x: TensorLike,
  parallel: string,
  options?: {
    /** Their shapes end to end, if they differ. */
    sizes?: number | readonly number[] | null;
  },
): Promise<Tensor[]> {
  return runList("unpack", [x], { parallel, ...optionsOf("unpack", options) });
}

/**
 * Zeros with the shape of `like`, plus `x` in the places that `patches` would read.
 * @param window The window's size along each spatial axis.
 * @param strides The step between windows.
 * @param padding "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after).
 */
export function unpatch(
  x: TensorLike,
  like: TensorLike,
  window: number | readonly number[],
  strides: number | readonly number[],
  padding: "SAME" | "VALID" | number | readonly (number | readonly number[])[],
): Tensor {
  return run("unpatch", [x, like], { window, strides, padding });
}

/**
 * Zeros with the shape of `like`, and `x` in the place that `slice` would read.
 * @param axes The axes to slice.
 * @param starts For each of them, the first index, as in a Python slice.
 * @param stops For each of them, the index to stop before.
 * @param steps For each of them, the step, which must not be 0.
 */
export function unslice(
  x: TensorLike,
  like: TensorLike,
  axes: number | readonly number[],
  starts: Size | readonly (Size | null)[],
  stops: Size | readonly (Size | null)[],
  steps: number | readonly number[],
): Tensor {
  return run("unslice", [x, like], { axes, starts, stops, steps });
}

/** Zeros with the shape of `like`, plus `x` in the places that `take` would read. */
export function untake(
  x: TensorLike,
  indices: TensorLike,
  like: TensorLike,
  options?: {
    /** The axis to index. Only a vector may leave it out. */
    axis?: number | null;
  },
): Tensor {
  return run("untake", [x, indices, like], options);
}

/**
 * The derivative of `sum(weights * cumulative_prod(x))` by each element of `x`.
 * @param axis The axis to run along.
 */
export function weightedFactors(x: TensorLike, weights: TensorLike, axis: number): Tensor {
  return run("weighted_factors", [x, weights], { axis });
}

/** `x`, whose gradient goes to `formula`: a plainer way to the same values, which need not be computed. */
export function withGradientOf(x: TensorLike, formula: TensorLike): Tensor {
  return run("with_gradient_of", [x, formula]);
}

/**
 * As `withSizes`, but a formula may also have `{"of": 0, "entry": 0}`, an element of a source.
 * @param op The op to run.
 * @param attrs Its attrs as JSON, in which `$0` stands for the first size.
 * @param sizes A JSON list of formulas, such as `["add", {"of": 0, "axis": 1}, 2]`, in which `of` numbers the sources.
 * @param sources How many of `args`, at the end, only lend their sizes.
 */
export function withReadSizes(
  args: readonly TensorLike[],
  op: string,
  attrs: string,
  sizes: string,
  sources: number,
): Promise<Tensor[]> {
  return runList("with_read_sizes", [...args], { op, attrs, sizes, sources });
}

/**
 * Runs an op whose attrs follow from the shapes of other tensors.
 * @param op The op to run.
 * @param attrs Its attrs as JSON, in which `$0` stands for the first size.
 * @param sizes A JSON list of formulas, such as `["add", {"of": 0, "axis": 1}, 2]`, in which `of` numbers the sources.
 * @param sources How many of `args`, at the end, only lend their sizes.
 */
export function withSizes(
  args: readonly TensorLike[],
  op: string,
  attrs: string,
  sizes: string,
  sources: number,
): Promise<Tensor[]> {
  return runList("with_sizes", [...args], { op, attrs, sizes, sources });
}
