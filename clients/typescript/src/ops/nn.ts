// Generated from the op table by `npm run generate`. Do not edit.

import { run, runNamed } from "../dispatch.ts";
import { optionsOf } from "../options.ts";
import type { DType } from "../spec.ts";
import type { Tensor, TensorLike } from "../tensor.ts";

/**
 * The mean of each window, not counting padding.
 * @param window The window's size.
 */
export function avgPool1d(
  x: TensorLike,
  window: number | readonly number[],
  options?: {
    /** The step between windows; by default, their size. */
    strides?: number | readonly number[] | null;
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "VALID". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
  },
): Tensor {
  return run("avg_pool1d", [x], { window, ...optionsOf("avg_pool1d", options) });
}

/**
 * The mean of each window, not counting padding.
 * @param window The window's size.
 */
export function avgPool2d(
  x: TensorLike,
  window: number | readonly number[],
  options?: {
    /** The step between windows; by default, their size. */
    strides?: number | readonly number[] | null;
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "VALID". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
  },
): Tensor {
  return run("avg_pool2d", [x], { window, ...optionsOf("avg_pool2d", options) });
}

/**
 * The mean of each window, not counting padding.
 * @param window The window's size.
 */
export function avgPool3d(
  x: TensorLike,
  window: number | readonly number[],
  options?: {
    /** The step between windows; by default, their size. */
    strides?: number | readonly number[] | null;
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "VALID". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
  },
): Tensor {
  return run("avg_pool3d", [x], { window, ...optionsOf("avg_pool3d", options) });
}

/** Normalises each channel with the given statistics: the batch's `moments` in training, and their running averages afterwards. */
export function batchNorm(
  x: TensorLike,
  mean: TensorLike,
  variance: TensorLike,
  scale: TensorLike = 1,
  offset: TensorLike = 0,
  options?: {
    /** Added to the variance. Default: 0.00001. */
    epsilon?: number;
  },
): Tensor {
  return run("batch_norm", [x, mean, variance, scale, offset], options);
}

/** Normalises each channel with the batch's own statistics, and moves the running ones towards those. The running variance is unbiased. */
export function batchNormTraining(
  x: TensorLike,
  runningMean: TensorLike,
  runningVariance: TensorLike,
  scale: TensorLike = 1,
  offset: TensorLike = 0,
  options?: {
    /** The batch's share. Default: 0.1. */
    momentum?: number;
    /** Added to the variance. Default: 0.00001. */
    epsilon?: number;
  },
): Record<"values" | "runningMean" | "runningVariance", Tensor> {
  return runNamed(
    ["values", "runningMean", "runningVariance"],
    "batch_norm_training",
    [x, runningMean, runningVariance, scale, offset],
    options,
  );
}

/** Correlates `[batch, width, in]` with filters `[width, in / groups, out]`. */
export function conv1d(
  x: TensorLike,
  filters: TensorLike,
  options?: {
    /** The step between windows. Default: [1]. */
    strides?: number | readonly number[];
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "SAME". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
    /** The step within a window. Default: [1]. */
    dilations?: number | readonly number[];
    /** Splits the channels into groups that do not mix. Default: 1. */
    groups?: number;
    /** The result's, if it is to be wider than the inputs', as int32 is for int8. */
    dtype?: DType | null;
  },
): Tensor {
  return run("conv1d", [x, filters], options);
}

/** The transpose of `conv1d` with the same filters, which here read `[width, out / groups, in]`. */
export function conv1dTranspose(
  x: TensorLike,
  filters: TensorLike,
  options?: {
    /** The step between windows. Default: [1]. */
    strides?: number | readonly number[];
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "SAME". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
    /** The step within a window. Default: [1]. */
    dilations?: number | readonly number[];
    /** The spatial sizes of the result, where strides leave a choice. */
    outputSize?: number | readonly number[] | null;
    /** Splits the channels into groups that do not mix. Default: 1. */
    groups?: number;
  },
): Tensor {
  return run("conv1d_transpose", [x, filters], options);
}

/** Correlates `[batch, height, width, in]` with filters `[height, width, in / groups, out]`. */
export function conv2d(
  x: TensorLike,
  filters: TensorLike,
  options?: {
    /** The step between windows. Default: [1]. */
    strides?: number | readonly number[];
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "SAME". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
    /** The step within a window. Default: [1]. */
    dilations?: number | readonly number[];
    /** Splits the channels into groups that do not mix. Default: 1. */
    groups?: number;
    /** The result's, if it is to be wider than the inputs', as int32 is for int8. */
    dtype?: DType | null;
  },
): Tensor {
  return run("conv2d", [x, filters], options);
}

/** The transpose of `conv2d` with the same filters, which here read `[height, width, out / groups, in]`. */
export function conv2dTranspose(
  x: TensorLike,
  filters: TensorLike,
  options?: {
    /** The step between windows. Default: [1]. */
    strides?: number | readonly number[];
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "SAME". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
    /** The step within a window. Default: [1]. */
    dilations?: number | readonly number[];
    /** The spatial sizes of the result, where strides leave a choice. */
    outputSize?: number | readonly number[] | null;
    /** Splits the channels into groups that do not mix. Default: 1. */
    groups?: number;
  },
): Tensor {
  return run("conv2d_transpose", [x, filters], options);
}

/** Correlates `[batch, depth, height, width, in]` with filters `[depth, height, width, in / groups, out]`. */
export function conv3d(
  x: TensorLike,
  filters: TensorLike,
  options?: {
    /** The step between windows. Default: [1]. */
    strides?: number | readonly number[];
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "SAME". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
    /** The step within a window. Default: [1]. */
    dilations?: number | readonly number[];
    /** Splits the channels into groups that do not mix. Default: 1. */
    groups?: number;
    /** The result's, if it is to be wider than the inputs', as int32 is for int8. */
    dtype?: DType | null;
  },
): Tensor {
  return run("conv3d", [x, filters], options);
}

/** The transpose of `conv3d` with the same filters, which here read `[depth, height, width, out / groups, in]`. */
export function conv3dTranspose(
  x: TensorLike,
  filters: TensorLike,
  options?: {
    /** The step between windows. Default: [1]. */
    strides?: number | readonly number[];
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "SAME". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
    /** The step within a window. Default: [1]. */
    dilations?: number | readonly number[];
    /** The spatial sizes of the result, where strides leave a choice. */
    outputSize?: number | readonly number[] | null;
    /** Splits the channels into groups that do not mix. Default: 1. */
    groups?: number;
  },
): Tensor {
  return run("conv3d_transpose", [x, filters], options);
}

/** PyTorch's cross-entropy, with the classes on the last axis. `labels` are class numbers or probabilities, and `weight` has one entry for each class. The mean is weighted, and is 0 if no row counts. */
export function crossEntropy(
  logits: TensorLike,
  labels: TensorLike,
  weight?: TensorLike,
  options?: {
    /** Rows with this label do not count. Default: -100. */
    ignoreIndex?: number;
    /** The share that is spread over all classes. Default: 0. */
    labelSmoothing?: number;
    /** What to make of the rows' losses. Default: "mean". */
    reduction?: "mean" | "sum" | "none";
  },
): Tensor {
  return run("cross_entropy", [logits, labels, ...(weight === undefined ? [] : [weight])], options);
}

/** `x` where it is positive, and `alpha * expm1(x)` elsewhere. */
export function elu(
  x: TensorLike,
  options?: {
    /** The limit below zero, negated. Default: 1. */
    alpha?: number;
  },
): Tensor {
  return run("elu", [x], options);
}

/** The rows of `table` at `ids`. An id out of range is an error. */
export function embedding(table: TensorLike, ids: TensorLike): Tensor {
  return run("embedding", [table, ids]);
}

/** `[..., heads, length, depth]` as `[..., length, heads * depth]`. */
export function fromHeads(x: TensorLike): Tensor {
  return run("from_heads", [x]);
}

/** `x` times the standard normal distribution function at `x`. */
export function gelu(
  x: TensorLike,
  options?: {
    /** Use the tanh formula, as GPT-2 does. Default: false. */
    approximate?: boolean;
  },
): Tensor {
  return run("gelu", [x], options);
}

/** Reads `[batch, ...spatial, channels]` at the points of `grid`, which is `[batch, ...spatial, axes]`. A point lists its coordinates from the last axis to the first, each from -1 to 1. */
export function gridSample(
  x: TensorLike,
  grid: TensorLike,
  options?: {
    /** How to interpolate. Default: "linear". */
    mode?: "nearest" | "linear" | "cubic";
    /** What lies outside the image. Default: "zeros". */
    padding?: "zeros" | "border" | "reflection";
    /** Whether -1 and 1 are the corner cells' centres, or their outer sides. Default: false. */
    alignCorners?: boolean;
  },
): Tensor {
  return run("grid_sample", [x, grid], options);
}

/** Normalises each group of channels of each item of `[batch, ...spatial, channels]`, then multiplies by `scale` and adds `offset`. */
export function groupNorm(
  x: TensorLike,
  scale: TensorLike = 1,
  offset: TensorLike = 0,
  options?: {
    /** How many groups. Default: 1. */
    groups?: number;
    /** Added to the variance. Default: 0.00001. */
    epsilon?: number;
  },
): Tensor {
  return run("group_norm", [x, scale, offset], options);
}

/** Runs a gated recurrent unit over `x`, which is `[batch, length, in]`. Where the bool `mask`, `[batch, length]`, is false, the state stays and the output is 0. The weights' rows are the reset, update and new gates. */
export function gru(
  x: TensorLike,
  weightIh: TensorLike,
  weightHh: TensorLike,
  biasIh: TensorLike = 0,
  biasHh: TensorLike = 0,
  mask: TensorLike = true,
  hidden: TensorLike = 0,
  options?: {
    /** Go from the last step to the first. Default: false. */
    reverse?: boolean;
  },
): Record<"outputs" | "hidden", Tensor> {
  return runNamed(
    ["outputs", "hidden"],
    "gru",
    [x, weightIh, weightHh, biasIh, biasHh, mask, hidden],
    options,
  );
}

/** For each element, half the squared error up to `delta`, and linear beyond. */
export function huberLoss(
  predictions: TensorLike,
  targets: TensorLike,
  options?: {
    /** Where the loss turns linear. Default: 1. */
    delta?: number;
  },
): Tensor {
  return run("huber_loss", [predictions, targets], options);
}

/** Gives each row mean 0 and variance 1, then multiplies by `scale` and adds `offset`. */
export function layerNorm(
  x: TensorLike,
  scale: TensorLike = 1,
  offset: TensorLike = 0,
  options?: {
    /** The axes to normalise over. Default: [-1]. */
    axis?: number | readonly number[];
    /** Added to the variance. Default: 0.00001. */
    epsilon?: number;
  },
): Tensor {
  return run("layer_norm", [x, scale, offset], options);
}

/** `x` where it is positive, and `alpha * x` elsewhere. */
export function leakyRelu(
  x: TensorLike,
  options?: {
    /** The slope below zero. Default: 0.2. */
    alpha?: number;
  },
): Tensor {
  return run("leaky_relu", [x], options);
}

/** `x @ weight.T + bias`, for a weight `[out, in]`. */
export function linear(x: TensorLike, weight: TensorLike, bias?: TensorLike): Tensor {
  return run("linear", [x, weight, ...(bias === undefined ? [] : [bias])]);
}

/** `log(sigmoid(x))`, without underflow. */
export function logSigmoid(x: TensorLike): Tensor {
  return run("log_sigmoid", [x]);
}

/** The logarithm of `softmax`, without overflow or underflow. */
export function logSoftmax(
  x: TensorLike,
  options?: {
    /** The axis of the classes. Default: [-1]. */
    axis?: number | readonly number[];
  },
): Tensor {
  return run("log_softmax", [x], options);
}

/** `log(sum(exp(x)))`, without overflow. */
export function logsumexp(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("logsumexp", [x], options);
}

/** Runs a long short-term memory over `x`, which is `[batch, length, in]`. Where the bool `mask`, `[batch, length]`, is false, the state stays and the output is 0. The weights' rows are the input, forget, cell and output gates. */
export function lstm(
  x: TensorLike,
  weightIh: TensorLike,
  weightHh: TensorLike,
  biasIh: TensorLike = 0,
  biasHh: TensorLike = 0,
  mask: TensorLike = true,
  hidden: TensorLike = 0,
  cell: TensorLike = 0,
  options?: {
    /** Go from the last step to the first. Default: false. */
    reverse?: boolean;
  },
): Record<"outputs" | "hidden" | "cell", Tensor> {
  return runNamed(
    ["outputs", "hidden", "cell"],
    "lstm",
    [x, weightIh, weightHh, biasIh, biasHh, mask, hidden, cell],
    options,
  );
}

/**
 * The greatest element of each window. In a tie the gradient goes to the first.
 * @param window The window's size.
 */
export function maxPool1d(
  x: TensorLike,
  window: number | readonly number[],
  options?: {
    /** The step between windows; by default, their size. */
    strides?: number | readonly number[] | null;
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "VALID". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
  },
): Tensor {
  return run("max_pool1d", [x], { window, ...optionsOf("max_pool1d", options) });
}

/**
 * The greatest element of each window. In a tie the gradient goes to the first.
 * @param window The window's size.
 */
export function maxPool2d(
  x: TensorLike,
  window: number | readonly number[],
  options?: {
    /** The step between windows; by default, their size. */
    strides?: number | readonly number[] | null;
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "VALID". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
  },
): Tensor {
  return run("max_pool2d", [x], { window, ...optionsOf("max_pool2d", options) });
}

/**
 * The greatest element of each window. In a tie the gradient goes to the first.
 * @param window The window's size.
 */
export function maxPool3d(
  x: TensorLike,
  window: number | readonly number[],
  options?: {
    /** The step between windows; by default, their size. */
    strides?: number | readonly number[] | null;
    /** "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or a pair (before, after). Default: "VALID". */
    padding?: "SAME" | "VALID" | number | readonly (number | readonly number[])[];
  },
): Tensor {
  return run("max_pool3d", [x], { window, ...optionsOf("max_pool3d", options) });
}

/** The mean and the variance, for `batchNorm`. */
export function moments(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all but the channels. */
    axis?: number | readonly number[] | null;
  },
): Record<"mean" | "variance", Tensor> {
  return runNamed(["mean", "variance"], "moments", [x], options);
}

/** For each item and class, keeps the best boxes that overlap no better one by more than `iouThreshold`. `boxes` is `[batch, count, 4]`, two opposite corners each, and `scores` is `[batch, classes, count]`. Gives a row `[item, class, box]` for each. */
export function nonMaxSuppression(
  boxes: TensorLike,
  scores: TensorLike,
  iouThreshold: TensorLike = 0.5,
  scoreThreshold: TensorLike = 0,
  maxPerClass: TensorLike = 2147483647,
): Tensor {
  return run("non_max_suppression", [boxes, scores, iouThreshold, scoreThreshold, maxPerClass]);
}

/** `maximum(x, 0)` for each element. Its gradient at 0 is 0. */
export function relu(x: TensorLike): Tensor {
  return run("relu", [x]);
}

/** `x` clipped to the range 0 to 6. */
export function relu6(x: TensorLike): Tensor {
  return run("relu6", [x]);
}

/**
 * Resizes the spatial axes of `[batch, ...spatial, channels]`, as PyTorch's `interpolate` does.
 * @param size The new size of each spatial axis.
 */
export function resize(
  x: TensorLike,
  size: number | readonly number[],
  options?: {
    /** How to interpolate. Default: "linear". */
    mode?: "nearest" | "linear" | "cubic";
    /** Keep the corner cells' centres in place. Default: false. */
    alignCorners?: boolean;
    /** Widen the filter when shrinking. Default: false. */
    antialias?: boolean;
  },
): Tensor {
  return run("resize", [x], { size, ...optionsOf("resize", options) });
}

/** Divides each row by its root mean square, then multiplies by `scale`. */
export function rmsNorm(
  x: TensorLike,
  scale: TensorLike = 1,
  options?: {
    /** The axes to normalise over. Default: [-1]. */
    axis?: number | readonly number[];
    /** Added to the variance. Default: 0.00001. */
    epsilon?: number;
  },
): Tensor {
  return run("rms_norm", [x, scale], options);
}

/** Turns pair `i` of each row's features by the angle `position / base ** (2 * i / dims)`. `positions` broadcasts to the shape of `x` without its last axis. */
export function rotaryEmbedding(
  x: TensorLike,
  positions: TensorLike,
  options?: {
    /** About the longest period, over 2 pi. Default: 10000. */
    base?: number;
    /** How many of the leading features turn; by default, all. */
    dims?: number | null;
    /** Pair neighbours. Otherwise the two halves are paired, as in Llama. Default: false. */
    interleaved?: boolean;
  },
): Tensor {
  return run("rotary_embedding", [x, positions], options);
}

/** `softmax(query @ key.mT * scale) @ value` on `[..., heads, length, depth]`. Adjacent query heads may share a key head. A bool `mask` is true, and an integer one 1, where a query may look; a float one is added to the scores. A query that may look nowhere gives zeros. */
export function scaledDotProductAttention(
  query: TensorLike,
  key: TensorLike,
  value: TensorLike,
  mask: TensorLike = true,
  options?: {
    /** Hide later keys. The last query lines up with the last key, as a cache of keys needs. Default: false. */
    causal?: boolean;
    /** By default, 1 / sqrt(depth). */
    scale?: number | null;
    /** The chance that a weight is dropped, in steps of 2^-16. The rest are scaled to keep the mean. Default: 0. */
    dropout?: number;
  },
): Tensor {
  return run("scaled_dot_product_attention", [query, key, value, mask], options);
}

/** The self-normalising, scaled `elu`. */
export function selu(x: TensorLike): Tensor {
  return run("selu", [x]);
}

/** For each element, the binary cross-entropy of a logit with the probability in `labels`. */
export function sigmoidCrossEntropy(logits: TensorLike, labels: TensorLike): Tensor {
  return run("sigmoid_cross_entropy", [logits, labels]);
}

/** `x * sigmoid(x)`, also called swish. */
export function silu(x: TensorLike): Tensor {
  return run("silu", [x]);
}

/** Turns logits into probabilities: `exp(x) / sum(exp(x))`, without overflow. */
export function softmax(
  x: TensorLike,
  options?: {
    /** The axis of the classes. Default: [-1]. */
    axis?: number | readonly number[];
  },
): Tensor {
  return run("softmax", [x], options);
}

/** For each row of `logits`, the cross-entropy with the probabilities in `labels`. */
export function softmaxCrossEntropy(logits: TensorLike, labels: TensorLike): Tensor {
  return run("softmax_cross_entropy", [logits, labels]);
}

/** `log(1 + exp(x))`, without overflow. */
export function softplus(x: TensorLike): Tensor {
  return run("softplus", [x]);
}

/** For each row of `logits`, the negative log-probability of its label. A label out of range is an error. */
export function sparseSoftmaxCrossEntropy(logits: TensorLike, labels: TensorLike): Tensor {
  return run("sparse_softmax_cross_entropy", [logits, labels]);
}

/** `(predictions - targets) ** 2` for each element. */
export function squaredError(predictions: TensorLike, targets: TensorLike): Tensor {
  return run("squared_error", [predictions, targets]);
}

/**
 * `[..., length, heads * depth]` as `[..., heads, length, depth]`.
 * @param heads How many heads.
 */
export function toHeads(x: TensorLike, heads: number): Tensor {
  return run("to_heads", [x], { heads });
}
