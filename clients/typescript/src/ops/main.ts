// Generated from the op table by `npm run generate`. Do not edit.

import { run, runList, runMany, runNamed } from "../dispatch.ts";
import { optionsOf } from "../options.ts";
import type { DType } from "../spec.ts";
import type { Size, Tensor, TensorLike } from "../tensor.ts";

/** The absolute value of each element, which is real. Its gradient at 0 is 0. */
export function abs(x: TensorLike): Tensor {
  return run("abs", [x]);
}

/** The inverse cosine of each element; NaN for a real one outside [-1, 1]. */
export function acos(x: TensorLike): Tensor {
  return run("acos", [x]);
}

/** The inverse hyperbolic cosine of each element; NaN for a real one below 1. */
export function acosh(x: TensorLike): Tensor {
  return run("acosh", [x]);
}

/** `x1 + x2` for each element. */
export function add(x1: TensorLike, x2: TensorLike): Tensor {
  return run("add", [x1, x2]);
}

/** Whether every element is nonzero. */
export function all(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("all", [x], options);
}

/** Whether some element is nonzero. */
export function any(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("any", [x], options);
}

/** The index of the first greatest element. A NaN counts as the greatest. */
export function argmax(
  x: TensorLike,
  options?: {
    /** The axis to search; by default, the flattened tensor. */
    axis?: number | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("argmax", [x], options);
}

/** The index of the first least element. A NaN counts as the least. */
export function argmin(
  x: TensorLike,
  options?: {
    /** The axis to search; by default, the flattened tensor. */
    axis?: number | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("argmin", [x], options);
}

/** The indices that sort `x` along an axis. NaNs come last in either direction. */
export function argsort(
  x: TensorLike,
  options?: {
    /** The axis to work along. Default: -1. */
    axis?: number;
    /** Put the greatest first. Default: false. */
    descending?: boolean;
    /** Has no effect, since ties always keep their order. Default: true. */
    stable?: boolean;
  },
): Tensor {
  return run("argsort", [x], options);
}

/** Rounds each element to some decimal places, with ties to even. The dtype stays. */
export function around(
  x: TensorLike,
  options?: {
    /** The places; a negative count rounds to tens and up. Default: 0. */
    decimals?: number;
  },
): Tensor {
  return run("around", [x], options);
}

/** The inverse sine of each element; NaN for a real one outside [-1, 1]. */
export function asin(x: TensorLike): Tensor {
  return run("asin", [x]);
}

/** The inverse hyperbolic sine of each element. */
export function asinh(x: TensorLike): Tensor {
  return run("asinh", [x]);
}

/** The inverse tangent of each element. */
export function atan(x: TensorLike): Tensor {
  return run("atan", [x]);
}

/** The angle of each point `(x2, x1)`, from -pi to pi. Its gradient at the origin is 0. */
export function atan2(x1: TensorLike, x2: TensorLike): Tensor {
  return run("atan2", [x1, x2]);
}

/** The inverse hyperbolic tangent of each element; NaN for a real one outside [-1, 1]. */
export function atanh(x: TensorLike): Tensor {
  return run("atanh", [x]);
}

/** The mean, with `weights` of the shape of `x`, or a vector of them along the axis. */
export function average(
  x: TensorLike,
  weights?: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("average", [x, ...(weights === undefined ? [] : [weights])], options);
}

/** How many elements lie in each bin, or the sum of their `weights`. A bin holds its left edge, and the last holds both. */
export function binCounts(
  x: TensorLike,
  edges: TensorLike,
  weights?: TensorLike,
  options?: {
    /** Scale the result so that its integral is 1. Default: false. */
    density?: boolean;
  },
): Tensor {
  return run("bin_counts", [x, edges, ...(weights === undefined ? [] : [weights])], options);
}

/** How often each whole number from 0 up occurs in a vector, or the sum of its `weights`. A negative one is an error. */
export function bincount(
  x: TensorLike,
  weights?: TensorLike,
  options?: {
    /** The least length of the result. Default: 0. */
    minlength?: number;
    /** A fixed length, which every number must be below. By default it is measured. */
    size?: number | null;
  },
): Tensor {
  return run("bincount", [x, ...(weights === undefined ? [] : [weights])], options);
}

/** The bitwise AND of each pair of elements. */
export function bitwiseAnd(x1: TensorLike, x2: TensorLike): Tensor {
  return run("bitwise_and", [x1, x2]);
}

/** Flips every bit of each element. */
export function bitwiseInvert(x: TensorLike): Tensor {
  return run("bitwise_invert", [x]);
}

/** `x1 << x2` for each element. A count that is negative or past the width shifts every bit out. */
export function bitwiseLeftShift(x1: TensorLike, x2: TensorLike): Tensor {
  return run("bitwise_left_shift", [x1, x2]);
}

/** The bitwise OR of each pair of elements. */
export function bitwiseOr(x1: TensorLike, x2: TensorLike): Tensor {
  return run("bitwise_or", [x1, x2]);
}

/** `x1 >> x2` for each element, keeping the sign. A count that is negative or past the width shifts every bit out. */
export function bitwiseRightShift(x1: TensorLike, x2: TensorLike): Tensor {
  return run("bitwise_right_shift", [x1, x2]);
}

/** The bitwise XOR of each pair of elements. */
export function bitwiseXor(x1: TensorLike, x2: TensorLike): Tensor {
  return run("bitwise_xor", [x1, x2]);
}

/** Broadcasts tensors against each other. */
export function broadcastArrays(...arrays: TensorLike[]): Tensor[] {
  return runMany("broadcast_arrays", arrays, {}, arrays.length);
}

/**
 * Repeats a tensor along new leading axes and along its axes of size 1.
 * @param shape The shape of the result.
 */
export function broadcastTo(x: TensorLike, shape: Size | readonly Size[]): Tensor {
  return run("broadcast_to", [x], { shape });
}

/** Rounds each element up to a whole number. The dtype stays. */
export function ceil(x: TensorLike): Tensor {
  return run("ceil", [x]);
}

/** Joins tensors along an axis that they already have. */
export function concat(
  arrays: readonly TensorLike[],
  options?: {
    /** The axis to join; null flattens them first. Default: 0. */
    axis?: number | null;
  },
): Tensor {
  return run("concat", [...arrays], options);
}

/** The complex conjugate of each element. */
export function conj(x: TensorLike): Tensor {
  return run("conj", [x]);
}

/** The magnitude of `x1` with the sign of `x2`, for each element. */
export function copysign(x1: TensorLike, x2: TensorLike): Tensor {
  return run("copysign", [x1, x2]);
}

/** Pearson's correlation of each pair of the variables in `x` and `y`. A lone vector gives a scalar. */
export function corrcoef(
  x: TensorLike,
  y?: TensorLike,
  options?: {
    /** Each row is a variable; if false, each column. Default: true. */
    rowvar?: boolean;
  },
): Tensor {
  return run("corrcoef", [x, ...(y === undefined ? [] : [y])], options);
}

/** The cosine of each element. */
export function cos(x: TensorLike): Tensor {
  return run("cos", [x]);
}

/** The hyperbolic cosine of each element. */
export function cosh(x: TensorLike): Tensor {
  return run("cosh", [x]);
}

/** How many elements are not zero. */
export function countNonzero(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("count_nonzero", [x], options);
}

/** The covariance matrix of the variables in `x` and `y`. A lone vector gives a scalar. */
export function cov(
  x: TensorLike,
  y?: TensorLike,
  options?: {
    /** Each row is a variable; if false, each column. Default: true. */
    rowvar?: boolean;
    /** Taken from the count; 1 is Bessel's. Default: 1. */
    correction?: number;
  },
): Tensor {
  return run("cov", [x, ...(y === undefined ? [] : [y])], options);
}

/** The running product along an axis. Its gradient never divides, so it is right at zeros. */
export function cumulativeProd(
  x: TensorLike,
  options?: {
    /** The axis to run along. Only a vector may leave it out. */
    axis?: number | null;
    /** The dtype to work in. By default, integers widen to 64 bits. */
    dtype?: DType | null;
    /** Start with the total of no elements. Default: false. */
    includeInitial?: boolean;
  },
): Tensor {
  return run("cumulative_prod", [x], options);
}

/** The running sum along an axis. It is carried with extra precision, so it does not drift. */
export function cumulativeSum(
  x: TensorLike,
  options?: {
    /** The axis to run along. Only a vector may leave it out. */
    axis?: number | null;
    /** The dtype to work in. By default, integers widen to 64 bits. */
    dtype?: DType | null;
    /** Start with the total of no elements. Default: false. */
    includeInitial?: boolean;
  },
): Tensor {
  return run("cumulative_sum", [x], options);
}

/** A diagonal of a matrix or, for a vector, the square matrix of zeros that has it there. */
export function diag(
  x: TensorLike,
  options?: {
    /** Which diagonal; above the main one is positive. Default: 0. */
    k?: number;
  },
): Tensor {
  return run("diag", [x], options);
}

/** `x1 / x2` for each element, and 0 where `x2` is 0. */
export function divNoNan(x1: TensorLike, x2: TensorLike): Tensor {
  return run("div_no_nan", [x1, x2]);
}

/** `x1 / x2` for each element. Integers give the default float. */
export function divide(x1: TensorLike, x2: TensorLike): Tensor {
  return run("divide", [x1, x2]);
}

/** Sums products over the last axis of `x1` and the last but one, or the only one, of `x2`. With a scalar, it multiplies. */
export function dot(x1: TensorLike, x2: TensorLike): Tensor {
  return run("dot", [x1, x2]);
}

/**
 * A tensor of zeros.
 * @param shape The shape of the result.
 */
export function empty(
  shape: Size | readonly Size[],
  options?: {
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Tensor {
  return run("empty", [], { shape, ...optionsOf("empty", options) });
}

/** A tensor of zeros with the shape of `x`. */
export function emptyLike(
  x: TensorLike,
  options?: {
    /** By default, that of `x`. */
    dtype?: DType | null;
  },
): Tensor {
  return run("empty_like", [x], options);
}

/**
 * Checks a tensor's shape, and merges `shape` into what tracing knows of it.
 * @param shape The expected shape; null is any size or rank.
 */
export function ensureShape(x: TensorLike, shape: readonly (Size | null)[] | null): Tensor {
  return run("ensure_shape", [x], { shape });
}

/** Whether `x1 == x2`, for each element. */
export function equal(x1: TensorLike, x2: TensorLike): Tensor {
  return run("equal", [x1, x2]);
}

/** The error function of each element. */
export function erf(x: TensorLike): Tensor {
  return run("erf", [x]);
}

/** `1 - erf(x)` for each element, accurate for large ones. */
export function erfc(x: TensorLike): Tensor {
  return run("erfc", [x]);
}

/** `e` to the power of each element. */
export function exp(x: TensorLike): Tensor {
  return run("exp", [x]);
}

/** Inserts axes of size 1. */
export function expandDims(
  x: TensorLike,
  options?: {
    /** Their positions in the result. Default: [0]. */
    axis?: number | readonly number[];
  },
): Tensor {
  return run("expand_dims", [x], options);
}

/** `exp(x) - 1` for each element, accurate near zero. */
export function expm1(x: TensorLike): Tensor {
  return run("expm1", [x]);
}

/**
 * A matrix with ones on one diagonal and zeros elsewhere.
 * @param nRows The number of rows.
 */
export function eye(
  nRows: Size,
  options?: {
    /** By default, as many as there are rows. */
    nCols?: Size | null;
    /** The diagonal: 0 is the main one, and 1 is above it. Default: 0. */
    k?: Size;
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Tensor {
  return run("eye", [], { nRows, ...optionsOf("eye", options) });
}

/** Reverses the order of the elements along some axes. */
export function flip(
  x: TensorLike,
  options?: {
    /** The axes; by default, all of them. */
    axis?: number | readonly number[] | null;
  },
): Tensor {
  return run("flip", [x], options);
}

/** Rounds each element down to a whole number. The dtype stays. */
export function floor(x: TensorLike): Tensor {
  return run("floor", [x]);
}

/** `x1 // x2` for each element. Integer division by zero gives 0. */
export function floorDivide(x1: TensorLike, x2: TensorLike): Tensor {
  return run("floor_divide", [x1, x2]);
}

/**
 * A tensor with one value everywhere.
 * @param shape The shape of the result.
 */
export function full(
  shape: Size | readonly Size[],
  fillValue: TensorLike,
  options?: {
    /** By default, that of `fillValue`. */
    dtype?: DType | null;
  },
): Tensor {
  return run("full", [fillValue], { shape, ...optionsOf("full", options) });
}

/** A tensor with the shape of `x` and one value everywhere. */
export function fullLike(
  x: TensorLike,
  fillValue: TensorLike,
  options?: {
    /** By default, that of `x`. */
    dtype?: DType | null;
  },
): Tensor {
  return run("full_like", [x, fillValue], options);
}

/** Whether `x1 > x2`, for each element. */
export function greater(x1: TensorLike, x2: TensorLike): Tensor {
  return run("greater", [x1, x2]);
}

/** Whether `x1 >= x2`, for each element. */
export function greaterEqual(x1: TensorLike, x2: TensorLike): Tensor {
  return run("greater_equal", [x1, x2]);
}

/** `binCounts` for bins of one width, and their edges. No gradient passes through the edges. */
export function histogram(
  x: TensorLike,
  weights?: TensorLike,
  options?: {
    /** How many bins there are. Default: 10. */
    bins?: number;
    /** The outer edges; by default, the least and greatest elements. */
    range?: number | readonly number[] | null;
    /** Scale the result so that its integral is 1. Default: false. */
    density?: boolean;
  },
): Record<"hist" | "binEdges", Tensor> {
  return runNamed(
    ["hist", "binEdges"],
    "histogram",
    [x, ...(weights === undefined ? [] : [weights])],
    options,
  );
}

/** `sqrt(x1 ** 2 + x2 ** 2)` for each element, without overflow. Its gradient at the origin is 0. */
export function hypot(x1: TensorLike, x2: TensorLike): Tensor {
  return run("hypot", [x1, x2]);
}

/** The imaginary part of each element; 0 for a real one. */
export function imag(x: TensorLike): Tensor {
  return run("imag", [x]);
}

/** The value at `x` of the straight lines through the points `(xp, fp)`. `xp` must ascend. */
export function interp(
  x: TensorLike,
  xp: TensorLike,
  fp: TensorLike,
  options?: {
    /** The value before the first point; by default, its own. */
    left?: number | null;
    /** The value after the last point; by default, its own. */
    right?: number | null;
  },
): Tensor {
  return run("interp", [x, xp, fp], options);
}

/** Whether `abs(x1 - x2) <= atol + rtol * abs(x2)`. An infinity is close only to itself. */
export function isclose(
  x1: TensorLike,
  x2: TensorLike,
  options?: {
    /** The tolerance, relative to `x2`. Default: 0.00001. */
    rtol?: number;
    /** The absolute tolerance. Default: 1e-8. */
    atol?: number;
    /** Count two NaNs as close. Default: false. */
    equalNan?: boolean;
  },
): Tensor {
  return run("isclose", [x1, x2], options);
}

/** Whether each element is neither infinite nor NaN. */
export function isfinite(x: TensorLike): Tensor {
  return run("isfinite", [x]);
}

/** Whether each element of `x1` equals some element of `x2`. */
export function isin(
  x1: TensorLike,
  x2: TensorLike,
  options?: {
    /** Ask whether it equals none. Default: false. */
    invert?: boolean;
  },
): Tensor {
  return run("isin", [x1, x2], options);
}

/** Whether each element is infinite. */
export function isinf(x: TensorLike): Tensor {
  return run("isinf", [x]);
}

/** Whether each element is NaN. */
export function isnan(x: TensorLike): Tensor {
  return run("isnan", [x]);
}

/** Whether `x1 < x2`, for each element. */
export function less(x1: TensorLike, x2: TensorLike): Tensor {
  return run("less", [x1, x2]);
}

/** Whether `x1 <= x2`, for each element. */
export function lessEqual(x1: TensorLike, x2: TensorLike): Tensor {
  return run("less_equal", [x1, x2]);
}

/**
 * `num` evenly spaced values from `start` to `stop`.
 * @param num The number of values.
 */
export function linspace(
  start: TensorLike,
  stop: TensorLike,
  num: Size,
  options?: {
    /** By default, that of the ends, or the default float. */
    dtype?: DType | null;
    /** Whether `stop` is the last value. Default: true. */
    endpoint?: boolean;
  },
): Tensor {
  return run("linspace", [start, stop], { num, ...optionsOf("linspace", options) });
}

/** The natural logarithm of each element; NaN for a real one below zero. */
export function log(x: TensorLike): Tensor {
  return run("log", [x]);
}

/** The base-10 logarithm of each element. */
export function log10(x: TensorLike): Tensor {
  return run("log10", [x]);
}

/** `log(1 + x)` for each element, accurate near zero. */
export function log1p(x: TensorLike): Tensor {
  return run("log1p", [x]);
}

/** The base-2 logarithm of each element. */
export function log2(x: TensorLike): Tensor {
  return run("log2", [x]);
}

/** `log(exp(x1) + exp(x2))` for each element, without overflow. */
export function logaddexp(x1: TensorLike, x2: TensorLike): Tensor {
  return run("logaddexp", [x1, x2]);
}

/** The logical AND of each pair of elements. */
export function logicalAnd(x1: TensorLike, x2: TensorLike): Tensor {
  return run("logical_and", [x1, x2]);
}

/** The logical NOT of each element. */
export function logicalNot(x: TensorLike): Tensor {
  return run("logical_not", [x]);
}

/** The logical OR of each pair of elements. */
export function logicalOr(x1: TensorLike, x2: TensorLike): Tensor {
  return run("logical_or", [x1, x2]);
}

/** The logical XOR of each pair of elements. */
export function logicalXor(x1: TensorLike, x2: TensorLike): Tensor {
  return run("logical_xor", [x1, x2]);
}

/** The matrix product. Leading axes are a batch and broadcast; a vector is a row on the left and a column on the right. */
export function matmul(
  x1: TensorLike,
  x2: TensorLike,
  options?: {
    /** The result's, if it is to be wider than the inputs', as int32 is for int8. */
    dtype?: DType | null;
  },
): Tensor {
  return run("matmul", [x1, x2], options);
}

/** Swaps the last two axes. */
export function matrixTranspose(x: TensorLike): Tensor {
  return run("matrix_transpose", [x]);
}

/** The greatest element, or NaN if any is NaN. Ties share the gradient evenly. */
export function max(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("max", [x], options);
}

/** The greater of each pair of elements, or NaN if either is NaN. In a tie the gradient goes to `x1`. */
export function maximum(x1: TensorLike, x2: TensorLike): Tensor {
  return run("maximum", [x1, x2]);
}

/** The arithmetic mean of the elements; NaN for none. Integers and bools give the default float. */
export function mean(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("mean", [x], options);
}

/** The middle element, or the mean of the middle two. It is NaN if any element is. */
export function median(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("median", [x], options);
}

/** Coordinate grids from coordinate vectors. */
export function meshgrid(
  arrays: readonly TensorLike[],
  options?: {
    /** `xy` swaps the first two axes. Default: "xy". */
    indexing?: "xy" | "ij";
  },
): Tensor[] {
  return runMany("meshgrid", arrays, options, arrays.length);
}

/** The least element, or NaN if any is NaN. Ties share the gradient evenly. */
export function min(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("min", [x], options);
}

/** The lesser of each pair of elements, or NaN if either is NaN. In a tie the gradient goes to `x1`. */
export function minimum(x1: TensorLike, x2: TensorLike): Tensor {
  return run("minimum", [x1, x2]);
}

/**
 * Moves axes to new positions. The others keep their order.
 * @param source The axes to move.
 * @param destination Where each of them goes.
 */
export function moveaxis(
  x: TensorLike,
  source: number | readonly number[],
  destination: number | readonly number[],
): Tensor {
  return run("moveaxis", [x], { source, destination });
}

/** `x1 * x2` for each element. */
export function multiply(x1: TensorLike, x2: TensorLike): Tensor {
  return run("multiply", [x1, x2]);
}

/** Replaces NaNs and infinities with numbers. */
export function nanToNum(
  x: TensorLike,
  options?: {
    /** What a NaN becomes. Default: 0. */
    nan?: number;
    /** What infinity becomes; by default, the greatest number. */
    posinf?: number | null;
    /** What minus infinity becomes; by default, the least. */
    neginf?: number | null;
  },
): Tensor {
  return run("nan_to_num", [x], options);
}

/** The greatest element that is not NaN; NaN if all are. */
export function nanmax(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("nanmax", [x], options);
}

/** The mean of the elements that are not NaN; NaN for none. */
export function nanmean(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("nanmean", [x], options);
}

/** The middle element, or the mean of the middle two. NaNs are left out. */
export function nanmedian(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("nanmedian", [x], options);
}

/** The least element that is not NaN; NaN if all are. */
export function nanmin(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("nanmin", [x], options);
}

/** The value that a share `q` of the elements lie below, from 0 to 100. A vector `q` adds a first axis. NaNs are left out. */
export function nanpercentile(
  x: TensorLike,
  q: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** What to give between elements. Default: "linear". */
    method?: "linear" | "lower" | "higher" | "nearest" | "midpoint";
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("nanpercentile", [x, q], options);
}

/** The value that a share `q` of the elements lie below, from 0 to 1. A vector `q` adds a first axis. NaNs are left out. */
export function nanquantile(
  x: TensorLike,
  q: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** What to give between elements. Default: "linear". */
    method?: "linear" | "lower" | "higher" | "nearest" | "midpoint";
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("nanquantile", [x, q], options);
}

/** The standard deviation of the elements that are not NaN. It is NaN unless there are more of them than `correction`. */
export function nanstd(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Taken from the count; 1 is Bessel's. Default: 0. */
    correction?: number;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("nanstd", [x], options);
}

/** The sum of the elements that are not NaN. */
export function nansum(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("nansum", [x], options);
}

/** The variance of the elements that are not NaN. It is NaN unless there are more of them than `correction`. */
export function nanvar(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Taken from the count; 1 is Bessel's. Default: 0. */
    correction?: number;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("nanvar", [x], options);
}

/** `-x` for each element. */
export function negative(x: TensorLike): Tensor {
  return run("negative", [x]);
}

/** The next float after `x1` in the direction of `x2`, for each element. */
export function nextafter(x1: TensorLike, x2: TensorLike): Tensor {
  return run("nextafter", [x1, x2]);
}

/** The indices of the elements that are not zero, in row-major order: one vector for each axis. */
export function nonzero(
  x: TensorLike,
  options?: {
    /** A fixed length, reached by cutting or by adding zeros. By default it is measured. */
    size?: number | null;
  },
): Promise<Tensor[]> {
  return runList("nonzero", [x], options);
}

/** Whether `x1 != x2`, for each element. */
export function notEqual(x1: TensorLike, x2: TensorLike): Tensor {
  return run("not_equal", [x1, x2]);
}

/**
 * For each index, a vector that is 1 there and 0 elsewhere. An index out of range is an error.
 * @param numClasses The length of the vectors.
 */
export function oneHot(
  indices: TensorLike,
  numClasses: Size,
  options?: {
    /** Their axis in the result. Default: -1. */
    axis?: number;
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Tensor {
  return run("one_hot", [indices], { numClasses, ...optionsOf("one_hot", options) });
}

/**
 * A tensor of ones.
 * @param shape The shape of the result.
 */
export function ones(
  shape: Size | readonly Size[],
  options?: {
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Tensor {
  return run("ones", [], { shape, ...optionsOf("ones", options) });
}

/** A tensor of ones with the shape of `x`. */
export function onesLike(
  x: TensorLike,
  options?: {
    /** By default, that of `x`. */
    dtype?: DType | null;
  },
): Tensor {
  return run("ones_like", [x], options);
}

/**
 * Extends a tensor at both ends of each axis, as NumPy's `pad` does. Mode `constant` fills with the scalar `constantValues`, by default zero.
 * @param padWidth One width, one `(before, after)` pair, or a pair for each axis.
 */
export function pad(
  x: TensorLike,
  padWidth: Size | readonly (readonly [Size, Size])[],
  options?: {
    /** Default: false. */
    constantValues?: TensorLike;
    /** Where the new elements come from. Default: "constant". */
    mode?: "constant" | "edge" | "reflect" | "symmetric" | "wrap";
  },
): Tensor {
  const { constantValues = false, mode } = optionsOf("pad", options, ["constantValues", "mode"]);
  return run("pad", [x, constantValues], { padWidth, mode });
}

/** The value that a share `q` of the elements lie below, from 0 to 100. A vector `q` adds a first axis. It is NaN if any element is. */
export function percentile(
  x: TensorLike,
  q: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** What to give between elements. Default: "linear". */
    method?: "linear" | "lower" | "higher" | "nearest" | "midpoint";
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("percentile", [x, q], options);
}

/**
 * Reorders the axes.
 * @param axes For each axis of the result, the axis of `x` that it takes.
 */
export function permuteDims(x: TensorLike, axes: number | readonly number[]): Tensor {
  return run("permute_dims", [x], { axes });
}

/** `+x` for each element. */
export function positive(x: TensorLike): Tensor {
  return run("positive", [x]);
}

/** `x1 ** x2` for each element. An integer to a negative power is truncated, mostly to 0. */
export function pow(x1: TensorLike, x2: TensorLike): Tensor {
  return run("pow", [x1, x2]);
}

/** The product of the elements. */
export function prod(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** The dtype to work in. By default, integers widen to 64 bits. */
    dtype?: DType | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("prod", [x], options);
}

/** The value that a share `q` of the elements lie below, from 0 to 1. A vector `q` adds a first axis. It is NaN if any element is. */
export function quantile(
  x: TensorLike,
  q: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** What to give between elements. Default: "linear". */
    method?: "linear" | "lower" | "higher" | "nearest" | "midpoint";
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("quantile", [x, q], options);
}

/** The matrix `w`, rounded to take 8 or 4 bits an element and a 16-bit scale a block. It works wherever `w` does, and products and lookups read it as it lies. A float64 one becomes float32. */
export function quantize(
  w: TensorLike,
  options?: {
    /** 8 or 4. Default: 8. */
    bits?: number;
    /** How many elements share a scale: a multiple of 16. Default: 32. */
    block?: number;
    /** The axis that products will sum over: 0 for `x @ w`, and 1 for `x @ w.T`. Default: 0. */
    axis?: number;
  },
): Tensor {
  return run("quantize", [w], options);
}

/** The real part of each element. */
export function real(x: TensorLike): Tensor {
  return run("real", [x]);
}

/** `1 / x` for each element. */
export function reciprocal(x: TensorLike): Tensor {
  return run("reciprocal", [x]);
}

/** `x1 % x2` for each element, with the sign of `x2`. Integer division by zero leaves 0. */
export function remainder(x1: TensorLike, x2: TensorLike): Tensor {
  return run("remainder", [x1, x2]);
}

/**
 * The same elements, in row-major order, under a new shape.
 * @param shape The new shape. One size may be -1, to be worked out.
 */
export function reshape(
  x: TensorLike,
  shape: Size | readonly Size[],
  options?: {
    /** Has no effect, since tensors are immutable. */
    copy?: boolean | null;
  },
): Tensor {
  return run("reshape", [x], { shape, ...optionsOf("reshape", options) });
}

/**
 * Shifts elements along some axes. Those that fall off the end come back at the start.
 * @param shift How far: one number for all of the axes, or one for each.
 */
export function roll(
  x: TensorLike,
  shift: number | readonly number[],
  options?: {
    /** The axes; by default, the flattened tensor. */
    axis?: number | readonly number[] | null;
  },
): Tensor {
  return run("roll", [x], { shift, ...optionsOf("roll", options) });
}

/** Rounds each element to the nearest whole number, with ties to even. The dtype stays. */
export function round(x: TensorLike): Tensor {
  return run("round", [x]);
}

/** `1 / sqrt(x)` for each element. */
export function rsqrt(x: TensorLike): Tensor {
  return run("rsqrt", [x]);
}

/** `x` with `updates` in the places that `take` would read. They broadcast, and take the dtype of `x`. */
export function scatter(
  x: TensorLike,
  indices: TensorLike,
  updates: TensorLike,
  options?: {
    /** The axis to index. Default: 0. */
    axis?: number;
    /** Replace, the last of repeated indices winning, or add them all. Default: "set". */
    mode?: "set" | "add";
  },
): Tensor {
  return run("scatter", [x, indices, updates], options);
}

/**
 * Sums the rows of `x` that have the same id. Ids may come in any order, and one out of range is an error.
 * @param numSegments The number of rows in the result.
 */
export function segmentSum(x: TensorLike, segmentIds: TensorLike, numSegments: Size): Tensor {
  return run("segment_sum", [x, segmentIds], { numSegments });
}

/** `1 / (1 + exp(-x))` for each element, without overflow. */
export function sigmoid(x: TensorLike): Tensor {
  return run("sigmoid", [x]);
}

/** `x / abs(x)` for each element, and 0 at 0. */
export function sign(x: TensorLike): Tensor {
  return run("sign", [x]);
}

/** Whether each element has its sign bit set, as -0 has. */
export function signbit(x: TensorLike): Tensor {
  return run("signbit", [x]);
}

/** The sine of each element. */
export function sin(x: TensorLike): Tensor {
  return run("sin", [x]);
}

/** The hyperbolic sine of each element. */
export function sinh(x: TensorLike): Tensor {
  return run("sinh", [x]);
}

/** Sorts along an axis. NaNs come last in either direction. */
export function sort(
  x: TensorLike,
  options?: {
    /** The axis to work along. Default: -1. */
    axis?: number;
    /** Put the greatest first. Default: false. */
    descending?: boolean;
    /** Has no effect, since ties always keep their order. Default: true. */
    stable?: boolean;
  },
): Tensor {
  return run("sort", [x], options);
}

/** Cuts a tensor along an axis, into a number of `sections` or at some `indices`. */
export function split(
  x: TensorLike,
  options?: {
    /** How many equal parts to make. */
    sections?: number | null;
    /** Where each part after the first begins. */
    indices?: number | readonly number[] | null;
    /** The axis to cut. Default: 0. */
    axis?: number;
    /** Let the first sections be longer by one. Default: false. */
    uneven?: boolean;
  },
): Promise<Tensor[]> {
  return runList("split", [x], options);
}

/** The square root of each element; NaN for a real one below zero. */
export function sqrt(x: TensorLike): Tensor {
  return run("sqrt", [x]);
}

/** `x * x` for each element. */
export function square(x: TensorLike): Tensor {
  return run("square", [x]);
}

/**
 * Removes axes of size 1.
 * @param axis The axes to remove.
 */
export function squeeze(x: TensorLike, axis: number | readonly number[]): Tensor {
  return run("squeeze", [x], { axis });
}

/** Joins tensors of one shape along a new axis. */
export function stack(
  arrays: readonly TensorLike[],
  options?: {
    /** Its position in the result. Default: 0. */
    axis?: number;
  },
): Tensor {
  return run("stack", [...arrays], options);
}

/** The square root of the variance, with gradient 0 where it is 0. It is NaN unless there are more elements than `correction`. */
export function std(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Taken from the count; 1 is Bessel's. Default: 0. */
    correction?: number;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("std", [x], options);
}

/** The same values, treated as a constant by every tape. */
export function stopGradient(x: TensorLike): Tensor {
  return run("stop_gradient", [x]);
}

/** `x1 - x2` for each element. */
export function subtract(x1: TensorLike, x2: TensorLike): Tensor {
  return run("subtract", [x1, x2]);
}

/** The sum of the elements. */
export function sum(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** The dtype to work in. By default, integers widen to 64 bits. */
    dtype?: DType | null;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("sum", [x], options);
}

/** The entries at `indices` along an axis. Negative indices count from the end, and one out of range is an error. */
export function take(
  x: TensorLike,
  indices: TensorLike,
  options?: {
    /** The axis to index. Only a vector may leave it out. */
    axis?: number | null;
  },
): Tensor {
  return run("take", [x, indices], options);
}

/** The entries at `indices` in each row along an axis. The other axes broadcast. */
export function takeAlongAxis(
  x: TensorLike,
  indices: TensorLike,
  options?: {
    /** The axis to work along. Default: -1. */
    axis?: number;
  },
): Tensor {
  return run("take_along_axis", [x, indices], options);
}

/** The tangent of each element. */
export function tan(x: TensorLike): Tensor {
  return run("tan", [x]);
}

/** The hyperbolic tangent of each element. */
export function tanh(x: TensorLike): Tensor {
  return run("tanh", [x]);
}

/** Sums products over pairs of axes. The result has the other axes of `x1`, then those of `x2`. */
export function tensordot(
  x1: TensorLike,
  x2: TensorLike,
  options?: {
    /** The axes of `x1` and their partners in `x2`. A count pairs the last with the first. Default: 2. */
    axes?: number | readonly [readonly number[], readonly number[]];
  },
): Tensor {
  const { axes = 2 } = optionsOf("tensordot", options, ["axes"]);
  return run("tensordot", [x1, x2], { axes });
}

/**
 * Repeats the whole tensor along each axis.
 * @param repetitions How often, for each of the last axes.
 */
export function tile(x: TensorLike, repetitions: Size | readonly Size[]): Tensor {
  return run("tile", [x], { repetitions });
}

/**
 * The `k` greatest elements along an axis, greatest first. NaN counts as the greatest, and a tie goes to the lower index.
 * @param k How many to take.
 */
export function topK(
  x: TensorLike,
  k: number,
  options?: {
    /** The axis to work along. Default: -1. */
    axis?: number;
  },
): Record<"values" | "indices", Tensor> {
  return runNamed(["values", "indices"], "top_k", [x], { k, ...optionsOf("top_k", options) });
}

/** Zeroes what lies above diagonal `k` of each matrix. */
export function tril(
  x: TensorLike,
  options?: {
    /** The diagonal: 0 is the main one, and 1 is above it. Default: 0. */
    k?: Size;
  },
): Tensor {
  return run("tril", [x], options);
}

/** Zeroes what lies below diagonal `k` of each matrix. */
export function triu(
  x: TensorLike,
  options?: {
    /** The diagonal: 0 is the main one, and 1 is above it. Default: 0. */
    k?: Size;
  },
): Tensor {
  return run("triu", [x], options);
}

/** Rounds each element toward zero. The dtype stays. */
export function trunc(x: TensorLike): Tensor {
  return run("trunc", [x]);
}

/** The distinct elements in ascending order, where each first occurs in the flattened `x`, the place of each element of `x` among them, and how often each occurs. */
export function uniqueAll(
  x: TensorLike,
  options?: {
    /** A fixed length, reached by cutting or by adding zeros. By default it is measured. */
    size?: number | null;
  },
): Record<"values" | "indices" | "inverseIndices" | "counts", Tensor> {
  return runNamed(["values", "indices", "inverseIndices", "counts"], "unique_all", [x], options);
}

/** The distinct elements in ascending order, and how often each occurs. */
export function uniqueCounts(
  x: TensorLike,
  options?: {
    /** A fixed length, reached by cutting or by adding zeros. By default it is measured. */
    size?: number | null;
  },
): Record<"values" | "counts", Tensor> {
  return runNamed(["values", "counts"], "unique_counts", [x], options);
}

/** The distinct elements in ascending order, and the place of each element of `x` among them. */
export function uniqueInverse(
  x: TensorLike,
  options?: {
    /** A fixed length, reached by cutting or by adding zeros. By default it is measured. */
    size?: number | null;
  },
): Record<"values" | "inverseIndices", Tensor> {
  return runNamed(["values", "inverseIndices"], "unique_inverse", [x], options);
}

/** The distinct elements in ascending order. Each NaN is distinct, and they come last. */
export function uniqueValues(
  x: TensorLike,
  options?: {
    /** A fixed length, reached by cutting or by adding zeros. By default it is measured. */
    size?: number | null;
  },
): Tensor {
  return run("unique_values", [x], options);
}

/** Splits a tensor into its slices along an axis, whose size must be known. */
export function unstack(
  x: TensorLike,
  options?: {
    /** The axis to remove. Default: 0. */
    axis?: number;
  },
): Promise<Tensor[]> {
  return runList("unstack", [x], options);
}

/** The mean squared distance from the mean. It is NaN unless there are more elements than `correction`. */
function variance(
  x: TensorLike,
  options?: {
    /** The axes to reduce; by default, all of them. */
    axis?: number | readonly number[] | null;
    /** Taken from the count; 1 is Bessel's. Default: 0. */
    correction?: number;
    /** Keep the reduced axes, with size 1. Default: false. */
    keepdims?: boolean;
  },
): Tensor {
  return run("var", [x], options);
}

export { variance as var };

/** The dot products of vectors, with `x1` conjugated. */
export function vecdot(
  x1: TensorLike,
  x2: TensorLike,
  options?: {
    /** The axis of the vectors, counted from the end. The other axes broadcast. Default: -1. */
    axis?: number;
  },
): Tensor {
  return run("vecdot", [x1, x2], options);
}

/** Takes `x1` where `condition` is true and `x2` elsewhere. */
export function where(condition: TensorLike, x1: TensorLike, x2: TensorLike): Tensor {
  return run("where", [condition, x1, x2]);
}

/**
 * A tensor of zeros.
 * @param shape The shape of the result.
 */
export function zeros(
  shape: Size | readonly Size[],
  options?: {
    /** By default, the default float. */
    dtype?: DType | null;
  },
): Tensor {
  return run("zeros", [], { shape, ...optionsOf("zeros", options) });
}

/** A tensor of zeros with the shape of `x`. */
export function zerosLike(
  x: TensorLike,
  options?: {
    /** By default, that of `x`. */
    dtype?: DType | null;
  },
): Tensor {
  return run("zeros_like", [x], options);
}
