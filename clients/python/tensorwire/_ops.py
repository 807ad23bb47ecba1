# Generated from the op table by `npm run generate`. Do not edit.
"""The ops of the top-level namespace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tensorwire._dtypes import DTypeLike
from tensorwire._tensor import Tensor, TensorLike, run as _run, run_many as _run_many

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "broadcast_to",
    "ceil",
    "concat",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "div_no_nan",
    "divide",
    "empty",
    "empty_like",
    "ensure_shape",
    "equal",
    "erf",
    "erfc",
    "exp",
    "expand_dims",
    "expm1",
    "eye",
    "flip",
    "floor",
    "floor_divide",
    "full",
    "full_like",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "linspace",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "moveaxis",
    "multiply",
    "negative",
    "nextafter",
    "nonzero",
    "not_equal",
    "one_hot",
    "ones",
    "ones_like",
    "permute_dims",
    "positive",
    "prod",
    "real",
    "reciprocal",
    "remainder",
    "reshape",
    "roll",
    "round",
    "rsqrt",
    "scatter",
    "segment_sum",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sort",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "stop_gradient",
    "subtract",
    "sum",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tile",
    "top_k",
    "tril",
    "triu",
    "trunc",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "var",
    "vecdot",
    "where",
    "zeros",
    "zeros_like",
]


def abs(x: TensorLike, /) -> Tensor:
    """The absolute value of each element, which is real. Its gradient at 0 is 0."""
    return _run("abs", (x,), ())


def acos(x: TensorLike, /) -> Tensor:
    """The inverse cosine of each element; NaN for a real one outside [-1, 1]."""
    return _run("acos", (x,), ())


def acosh(x: TensorLike, /) -> Tensor:
    """The inverse hyperbolic cosine of each element; NaN for a real one below 1."""
    return _run("acosh", (x,), ())


def add(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 + x2` for each element."""
    return _run("add", (x1, x2), ())


def all(
    x: TensorLike, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Tensor:
    """Whether every element is nonzero.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("all", (x,), (("axis", axis), ("keepdims", keepdims)))


def any(
    x: TensorLike, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Tensor:
    """Whether some element is nonzero.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("any", (x,), (("axis", axis), ("keepdims", keepdims)))


def argmax(x: TensorLike, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first greatest element. A NaN counts as the greatest.

    Args:
        axis: The axis to search; by default, the flattened tensor.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("argmax", (x,), (("axis", axis), ("keepdims", keepdims)))


def argmin(x: TensorLike, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first least element. A NaN counts as the least.

    Args:
        axis: The axis to search; by default, the flattened tensor.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("argmin", (x,), (("axis", axis), ("keepdims", keepdims)))


def argsort(
    x: TensorLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that sort `x` along an axis. NaNs come last in either direction.

    Args:
        axis: The axis to work along.
        descending: Put the greatest first.
        stable: Has no effect, since ties always keep their order.
    """
    return _run("argsort", (x,), (("axis", axis), ("descending", descending), ("stable", stable)))


def asin(x: TensorLike, /) -> Tensor:
    """The inverse sine of each element; NaN for a real one outside [-1, 1]."""
    return _run("asin", (x,), ())


def asinh(x: TensorLike, /) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    return _run("asinh", (x,), ())


def atan(x: TensorLike, /) -> Tensor:
    """The inverse tangent of each element."""
    return _run("atan", (x,), ())


def atan2(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The angle of each point `(x2, x1)`, from -pi to pi. Its gradient at the origin is 0."""
    return _run("atan2", (x1, x2), ())


def atanh(x: TensorLike, /) -> Tensor:
    """The inverse hyperbolic tangent of each element; NaN for a real one outside [-1, 1]."""
    return _run("atanh", (x,), ())


def bitwise_and(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The bitwise AND of each pair of elements."""
    return _run("bitwise_and", (x1, x2), ())


def bitwise_invert(x: TensorLike, /) -> Tensor:
    """Flips every bit of each element."""
    return _run("bitwise_invert", (x,), ())


def bitwise_left_shift(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 << x2` for each element. A count that is negative or past the width shifts every bit
    out."""
    return _run("bitwise_left_shift", (x1, x2), ())


def bitwise_or(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The bitwise OR of each pair of elements."""
    return _run("bitwise_or", (x1, x2), ())


def bitwise_right_shift(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 >> x2` for each element, keeping the sign. A count that is negative or past the width
    shifts every bit out."""
    return _run("bitwise_right_shift", (x1, x2), ())


def bitwise_xor(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The bitwise XOR of each pair of elements."""
    return _run("bitwise_xor", (x1, x2), ())


def broadcast_to(x: TensorLike, /, shape: int | Sequence[int]) -> Tensor:
    """Repeats a tensor along new leading axes and along its axes of size 1.

    Args:
        shape: The shape of the result.
    """
    return _run("broadcast_to", (x,), (("shape", shape),))


def ceil(x: TensorLike, /) -> Tensor:
    """Rounds each element up to a whole number. The dtype stays."""
    return _run("ceil", (x,), ())


def concat(arrays: Sequence[TensorLike], /, *, axis: int | None = 0) -> Tensor:
    """Joins tensors along an axis that they already have.

    Args:
        axis: The axis to join; null flattens them first.
    """
    return _run("concat", (*arrays,), (("axis", axis),))


def conj(x: TensorLike, /) -> Tensor:
    """The complex conjugate of each element."""
    return _run("conj", (x,), ())


def copysign(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The magnitude of `x1` with the sign of `x2`, for each element."""
    return _run("copysign", (x1, x2), ())


def cos(x: TensorLike, /) -> Tensor:
    """The cosine of each element."""
    return _run("cos", (x,), ())


def cosh(x: TensorLike, /) -> Tensor:
    """The hyperbolic cosine of each element."""
    return _run("cosh", (x,), ())


def count_nonzero(
    x: TensorLike, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Tensor:
    """How many elements are not zero.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("count_nonzero", (x,), (("axis", axis), ("keepdims", keepdims)))


def cumulative_prod(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along an axis. Its gradient never divides, so it is right at zeros.

    Args:
        axis: The axis to run along. Only a vector may leave it out.
        dtype: The dtype to work in. By default, integers widen to 64 bits.
        include_initial: Start with the total of no elements.
    """
    return _run(
        "cumulative_prod",
        (x,),
        (("axis", axis), ("dtype", dtype), ("include_initial", include_initial)),
    )


def cumulative_sum(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along an axis. It is carried with extra precision, so it does not drift.

    Args:
        axis: The axis to run along. Only a vector may leave it out.
        dtype: The dtype to work in. By default, integers widen to 64 bits.
        include_initial: Start with the total of no elements.
    """
    return _run(
        "cumulative_sum",
        (x,),
        (("axis", axis), ("dtype", dtype), ("include_initial", include_initial)),
    )


def div_no_nan(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 / x2` for each element, and 0 where `x2` is 0."""
    return _run("div_no_nan", (x1, x2), ())


def divide(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 / x2` for each element. Integers give the default float."""
    return _run("divide", (x1, x2), ())


def empty(
    shape: int | Sequence[int], *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """A tensor of zeros.

    Args:
        shape: The shape of the result.
        dtype: By default, the default float.
        device: Where to put the result.
    """
    return _run("empty", (), (("shape", shape), ("dtype", dtype)), device=device)


def empty_like(
    x: TensorLike, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """A tensor of zeros with the shape of `x`.

    Args:
        dtype: By default, that of `x`.
        device: Where to put the result.
    """
    return _run("empty_like", (x,), (("dtype", dtype),), device=device)


def ensure_shape(x: TensorLike, /, shape: Sequence[int | None] | None) -> Tensor:
    """Checks a tensor's shape, and merges `shape` into what tracing knows of it.

    Args:
        shape: The expected shape; null is any size or rank.
    """
    return _run("ensure_shape", (x,), (("shape", shape),))


def equal(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether `x1 == x2`, for each element."""
    return _run("equal", (x1, x2), ())


def erf(x: TensorLike, /) -> Tensor:
    """The error function of each element."""
    return _run("erf", (x,), ())


def erfc(x: TensorLike, /) -> Tensor:
    """`1 - erf(x)` for each element, accurate for large ones."""
    return _run("erfc", (x,), ())


def exp(x: TensorLike, /) -> Tensor:
    """`e` to the power of each element."""
    return _run("exp", (x,), ())


def expand_dims(x: TensorLike, /, axis: int | Sequence[int] = 0) -> Tensor:
    """Inserts axes of size 1.

    Args:
        axis: Their positions in the result.
    """
    return _run("expand_dims", (x,), (("axis", axis),))


def expm1(x: TensorLike, /) -> Tensor:
    """`exp(x) - 1` for each element, accurate near zero."""
    return _run("expm1", (x,), ())


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """A matrix with ones on one diagonal and zeros elsewhere.

    Args:
        n_rows: The number of rows.
        n_cols: By default, as many as there are rows.
        k: The diagonal: 0 is the main one, and 1 is above it.
        dtype: By default, the default float.
        device: Where to put the result.
    """
    return _run(
        "eye",
        (),
        (("n_rows", n_rows), ("n_cols", n_cols), ("k", k), ("dtype", dtype)),
        device=device,
    )


def flip(x: TensorLike, /, *, axis: int | Sequence[int] | None = None) -> Tensor:
    """Reverses the order of the elements along some axes.

    Args:
        axis: The axes; by default, all of them.
    """
    return _run("flip", (x,), (("axis", axis),))


def floor(x: TensorLike, /) -> Tensor:
    """Rounds each element down to a whole number. The dtype stays."""
    return _run("floor", (x,), ())


def floor_divide(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 // x2` for each element. Integer division by zero gives 0."""
    return _run("floor_divide", (x1, x2), ())


def full(
    shape: int | Sequence[int],
    fill_value: TensorLike,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """A tensor with one value everywhere.

    Args:
        shape: The shape of the result.
        dtype: By default, that of `fill_value`.
        device: Where to put the result.
    """
    return _run("full", (fill_value,), (("shape", shape), ("dtype", dtype)), device=device)


def full_like(
    x: TensorLike,
    /,
    fill_value: TensorLike,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """A tensor with the shape of `x` and one value everywhere.

    Args:
        dtype: By default, that of `x`.
        device: Where to put the result.
    """
    return _run("full_like", (x, fill_value), (("dtype", dtype),), device=device)


def greater(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether `x1 > x2`, for each element."""
    return _run("greater", (x1, x2), ())


def greater_equal(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether `x1 >= x2`, for each element."""
    return _run("greater_equal", (x1, x2), ())


def hypot(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`sqrt(x1 ** 2 + x2 ** 2)` for each element, without overflow. Its gradient at the origin
    is 0."""
    return _run("hypot", (x1, x2), ())


def imag(x: TensorLike, /) -> Tensor:
    """The imaginary part of each element; 0 for a real one."""
    return _run("imag", (x,), ())


def isfinite(x: TensorLike, /) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return _run("isfinite", (x,), ())


def isin(x1: TensorLike, x2: TensorLike, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` equals some element of `x2`.

    Args:
        invert: Ask whether it equals none.
    """
    return _run("isin", (x1, x2), (("invert", invert),))


def isinf(x: TensorLike, /) -> Tensor:
    """Whether each element is infinite."""
    return _run("isinf", (x,), ())


def isnan(x: TensorLike, /) -> Tensor:
    """Whether each element is NaN."""
    return _run("isnan", (x,), ())


def less(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether `x1 < x2`, for each element."""
    return _run("less", (x1, x2), ())


def less_equal(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether `x1 <= x2`, for each element."""
    return _run("less_equal", (x1, x2), ())


def linspace(
    start: TensorLike,
    stop: TensorLike,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    endpoint: bool = True,
    device: str | None = None,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`.

    Args:
        num: The number of values.
        dtype: By default, that of the ends, or the default float.
        endpoint: Whether `stop` is the last value.
        device: Where to put the result.
    """
    return _run(
        "linspace",
        (start, stop),
        (("num", num), ("dtype", dtype), ("endpoint", endpoint)),
        device=device,
    )


def log(x: TensorLike, /) -> Tensor:
    """The natural logarithm of each element; NaN for a real one below zero."""
    return _run("log", (x,), ())


def log10(x: TensorLike, /) -> Tensor:
    """The base-10 logarithm of each element."""
    return _run("log10", (x,), ())


def log1p(x: TensorLike, /) -> Tensor:
    """`log(1 + x)` for each element, accurate near zero."""
    return _run("log1p", (x,), ())


def log2(x: TensorLike, /) -> Tensor:
    """The base-2 logarithm of each element."""
    return _run("log2", (x,), ())


def logaddexp(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`log(exp(x1) + exp(x2))` for each element, without overflow."""
    return _run("logaddexp", (x1, x2), ())


def logical_and(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The logical AND of each pair of elements."""
    return _run("logical_and", (x1, x2), ())


def logical_not(x: TensorLike, /) -> Tensor:
    """The logical NOT of each element."""
    return _run("logical_not", (x,), ())


def logical_or(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The logical OR of each pair of elements."""
    return _run("logical_or", (x1, x2), ())


def logical_xor(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The logical XOR of each pair of elements."""
    return _run("logical_xor", (x1, x2), ())


def matmul(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The matrix product. Leading axes are a batch and broadcast; a vector is a row on the left
    and a column on the right."""
    return _run("matmul", (x1, x2), ())


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """Swaps the last two axes."""
    return _run("matrix_transpose", (x,), ())


def max(
    x: TensorLike, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Tensor:
    """The greatest element, or NaN if any is NaN. Ties share the gradient evenly.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("max", (x,), (("axis", axis), ("keepdims", keepdims)))


def maximum(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The greater of each pair of elements, or NaN if either is NaN. In a tie the gradient goes
    to `x1`."""
    return _run("maximum", (x1, x2), ())


def mean(
    x: TensorLike, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Tensor:
    """The arithmetic mean of the elements; NaN for none. Integers and bools give the default
    float.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("mean", (x,), (("axis", axis), ("keepdims", keepdims)))


def min(
    x: TensorLike, /, *, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Tensor:
    """The least element, or NaN if any is NaN. Ties share the gradient evenly.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("min", (x,), (("axis", axis), ("keepdims", keepdims)))


def minimum(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The lesser of each pair of elements, or NaN if either is NaN. In a tie the gradient goes
    to `x1`."""
    return _run("minimum", (x1, x2), ())


def moveaxis(
    x: TensorLike, source: int | Sequence[int], destination: int | Sequence[int], /
) -> Tensor:
    """Moves axes to new positions. The others keep their order.

    Args:
        source: The axes to move.
        destination: Where each of them goes.
    """
    return _run("moveaxis", (x,), (("source", source), ("destination", destination)))


def multiply(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 * x2` for each element."""
    return _run("multiply", (x1, x2), ())


def negative(x: TensorLike, /) -> Tensor:
    """`-x` for each element."""
    return _run("negative", (x,), ())


def nextafter(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The next float after `x1` in the direction of `x2`, for each element."""
    return _run("nextafter", (x1, x2), ())


def nonzero(x: TensorLike, /, *, size: int | None = None) -> tuple[Tensor, ...]:
    """The indices of the elements that are not zero, in row-major order: one vector for each
    axis.

    Args:
        size: A fixed length, reached by cutting or by adding zeros. By default it is measured.
    """
    return tuple(_run_many("nonzero", (x,), (("size", size),), None))


def not_equal(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether `x1 != x2`, for each element."""
    return _run("not_equal", (x1, x2), ())


def one_hot(
    indices: TensorLike, /, num_classes: int, *, axis: int = -1, dtype: DTypeLike | None = None
) -> Tensor:
    """For each index, a vector that is 1 there and 0 elsewhere. An index out of range is an
    error.

    Args:
        num_classes: The length of the vectors.
        axis: Their axis in the result.
        dtype: By default, the default float.
    """
    return _run(
        "one_hot", (indices,), (("num_classes", num_classes), ("axis", axis), ("dtype", dtype))
    )


def ones(
    shape: int | Sequence[int], *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """A tensor of ones.

    Args:
        shape: The shape of the result.
        dtype: By default, the default float.
        device: Where to put the result.
    """
    return _run("ones", (), (("shape", shape), ("dtype", dtype)), device=device)


def ones_like(
    x: TensorLike, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """A tensor of ones with the shape of `x`.

    Args:
        dtype: By default, that of `x`.
        device: Where to put the result.
    """
    return _run("ones_like", (x,), (("dtype", dtype),), device=device)


def permute_dims(x: TensorLike, /, axes: int | Sequence[int]) -> Tensor:
    """Reorders the axes.

    Args:
        axes: For each axis of the result, the axis of `x` that it takes.
    """
    return _run("permute_dims", (x,), (("axes", axes),))


def positive(x: TensorLike, /) -> Tensor:
    """`+x` for each element."""
    return _run("positive", (x,), ())


def prod(
    x: TensorLike,
    /,
    *,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Tensor:
    """The product of the elements.

    Args:
        axis: The axes to reduce; by default, all of them.
        dtype: The dtype to work in. By default, integers widen to 64 bits.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("prod", (x,), (("axis", axis), ("dtype", dtype), ("keepdims", keepdims)))


def real(x: TensorLike, /) -> Tensor:
    """The real part of each element."""
    return _run("real", (x,), ())


def reciprocal(x: TensorLike, /) -> Tensor:
    """`1 / x` for each element."""
    return _run("reciprocal", (x,), ())


def remainder(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 % x2` for each element, with the sign of `x2`. Integer division by zero leaves 0."""
    return _run("remainder", (x1, x2), ())


def reshape(x: TensorLike, /, shape: int | Sequence[int], *, copy: bool | None = None) -> Tensor:
    """The same elements, in row-major order, under a new shape.

    Args:
        shape: The new shape. One size may be -1, to be worked out.
        copy: Has no effect, since tensors are immutable.
    """
    return _run("reshape", (x,), (("shape", shape), ("copy", copy)))


def roll(
    x: TensorLike, /, shift: int | Sequence[int], *, axis: int | Sequence[int] | None = None
) -> Tensor:
    """Shifts elements along some axes. Those that fall off the end come back at the start.

    Args:
        shift: How far: one number for all of the axes, or one for each.
        axis: The axes; by default, the flattened tensor.
    """
    return _run("roll", (x,), (("shift", shift), ("axis", axis)))


def round(x: TensorLike, /) -> Tensor:
    """Rounds each element to the nearest whole number, with ties to even. The dtype stays."""
    return _run("round", (x,), ())


def rsqrt(x: TensorLike, /) -> Tensor:
    """`1 / sqrt(x)` for each element."""
    return _run("rsqrt", (x,), ())


def scatter(
    x: TensorLike,
    /,
    indices: TensorLike,
    updates: TensorLike,
    *,
    axis: int = 0,
    mode: Literal["set", "add"] = "set",
) -> Tensor:
    """`x` with `updates` in the places that `take` would read. They broadcast, and take the
    dtype of `x`.

    Args:
        axis: The axis to index.
        mode: Replace, the last of repeated indices winning, or add them all.
    """
    return _run("scatter", (x, indices, updates), (("axis", axis), ("mode", mode)))


def segment_sum(x: TensorLike, /, segment_ids: TensorLike, num_segments: int) -> Tensor:
    """Sums the rows of `x` that have the same id. Ids may come in any order, and one out of
    range is an error.

    Args:
        num_segments: The number of rows in the result.
    """
    return _run("segment_sum", (x, segment_ids), (("num_segments", num_segments),))


def sigmoid(x: TensorLike, /) -> Tensor:
    """`1 / (1 + exp(-x))` for each element, without overflow."""
    return _run("sigmoid", (x,), ())


def sign(x: TensorLike, /) -> Tensor:
    """`x / abs(x)` for each element, and 0 at 0."""
    return _run("sign", (x,), ())


def signbit(x: TensorLike, /) -> Tensor:
    """Whether each element has its sign bit set, as -0 has."""
    return _run("signbit", (x,), ())


def sin(x: TensorLike, /) -> Tensor:
    """The sine of each element."""
    return _run("sin", (x,), ())


def sinh(x: TensorLike, /) -> Tensor:
    """The hyperbolic sine of each element."""
    return _run("sinh", (x,), ())


def sort(
    x: TensorLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """Sorts along an axis. NaNs come last in either direction.

    Args:
        axis: The axis to work along.
        descending: Put the greatest first.
        stable: Has no effect, since ties always keep their order.
    """
    return _run("sort", (x,), (("axis", axis), ("descending", descending), ("stable", stable)))


def sqrt(x: TensorLike, /) -> Tensor:
    """The square root of each element; NaN for a real one below zero."""
    return _run("sqrt", (x,), ())


def square(x: TensorLike, /) -> Tensor:
    """`x * x` for each element."""
    return _run("square", (x,), ())


def squeeze(x: TensorLike, /, axis: int | Sequence[int]) -> Tensor:
    """Removes axes of size 1.

    Args:
        axis: The axes to remove.
    """
    return _run("squeeze", (x,), (("axis", axis),))


def stack(arrays: Sequence[TensorLike], /, *, axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis.

    Args:
        axis: Its position in the result.
    """
    return _run("stack", (*arrays,), (("axis", axis),))


def std(
    x: TensorLike,
    /,
    *,
    axis: int | Sequence[int] | None = None,
    correction: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The square root of the variance, with gradient 0 where it is 0. It is NaN unless there are
    more elements than `correction`.

    Args:
        axis: The axes to reduce; by default, all of them.
        correction: Taken from the count; 1 is Bessel's.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("std", (x,), (("axis", axis), ("correction", correction), ("keepdims", keepdims)))


def stop_gradient(x: TensorLike, /) -> Tensor:
    """The same values, treated as a constant by every tape."""
    return _run("stop_gradient", (x,), ())


def subtract(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 - x2` for each element."""
    return _run("subtract", (x1, x2), ())


def sum(
    x: TensorLike,
    /,
    *,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Tensor:
    """The sum of the elements.

    Args:
        axis: The axes to reduce; by default, all of them.
        dtype: The dtype to work in. By default, integers widen to 64 bits.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("sum", (x,), (("axis", axis), ("dtype", dtype), ("keepdims", keepdims)))


def take(x: TensorLike, indices: TensorLike, /, *, axis: int | None = None) -> Tensor:
    """The entries at `indices` along an axis. Negative indices count from the end, and one out
    of range is an error.

    Args:
        axis: The axis to index. Only a vector may leave it out.
    """
    return _run("take", (x, indices), (("axis", axis),))


def take_along_axis(x: TensorLike, indices: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The entries at `indices` in each row along an axis. The other axes broadcast.

    Args:
        axis: The axis to work along.
    """
    return _run("take_along_axis", (x, indices), (("axis", axis),))


def tan(x: TensorLike, /) -> Tensor:
    """The tangent of each element."""
    return _run("tan", (x,), ())


def tanh(x: TensorLike, /) -> Tensor:
    """The hyperbolic tangent of each element."""
    return _run("tanh", (x,), ())


def tile(x: TensorLike, repetitions: int | Sequence[int], /) -> Tensor:
    """Repeats the whole tensor along each axis.

    Args:
        repetitions: How often, for each of the last axes.
    """
    return _run("tile", (x,), (("repetitions", repetitions),))


class TopKResult(NamedTuple):
    values: Tensor
    indices: Tensor


def top_k(x: TensorLike, /, k: int, *, axis: int = -1) -> TopKResult:
    """The `k` greatest elements along an axis, greatest first. NaN counts as the greatest, and a
    tie goes to the lower index.

    Args:
        k: How many to take.
        axis: The axis to work along.
    """
    return TopKResult(*_run_many("top_k", (x,), (("k", k), ("axis", axis)), 2))


def tril(x: TensorLike, /, *, k: int = 0) -> Tensor:
    """Zeroes what lies above diagonal `k` of each matrix.

    Args:
        k: The diagonal: 0 is the main one, and 1 is above it.
    """
    return _run("tril", (x,), (("k", k),))


def triu(x: TensorLike, /, *, k: int = 0) -> Tensor:
    """Zeroes what lies below diagonal `k` of each matrix.

    Args:
        k: The diagonal: 0 is the main one, and 1 is above it.
    """
    return _run("triu", (x,), (("k", k),))


def trunc(x: TensorLike, /) -> Tensor:
    """Rounds each element toward zero. The dtype stays."""
    return _run("trunc", (x,), ())


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


def unique_all(x: TensorLike, /, *, size: int | None = None) -> UniqueAllResult:
    """The distinct elements in ascending order, where each first occurs in the flattened `x`,
    the place of each element of `x` among them, and how often each occurs.

    Args:
        size: A fixed length, reached by cutting or by adding zeros. By default it is measured.
    """
    return UniqueAllResult(*_run_many("unique_all", (x,), (("size", size),), 4))


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


def unique_counts(x: TensorLike, /, *, size: int | None = None) -> UniqueCountsResult:
    """The distinct elements in ascending order, and how often each occurs.

    Args:
        size: A fixed length, reached by cutting or by adding zeros. By default it is measured.
    """
    return UniqueCountsResult(*_run_many("unique_counts", (x,), (("size", size),), 2))


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def unique_inverse(x: TensorLike, /, *, size: int | None = None) -> UniqueInverseResult:
    """The distinct elements in ascending order, and the place of each element of `x` among them.

    Args:
        size: A fixed length, reached by cutting or by adding zeros. By default it is measured.
    """
    return UniqueInverseResult(*_run_many("unique_inverse", (x,), (("size", size),), 2))


def unique_values(x: TensorLike, /, *, size: int | None = None) -> Tensor:
    """The distinct elements in ascending order. Each NaN is distinct, and they come last.

    Args:
        size: A fixed length, reached by cutting or by adding zeros. By default it is measured.
    """
    return _run("unique_values", (x,), (("size", size),))


def unstack(x: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Splits a tensor into its slices along an axis, whose size must be known.

    Args:
        axis: The axis to remove.
    """
    return tuple(_run_many("unstack", (x,), (("axis", axis),), None))


def var(
    x: TensorLike,
    /,
    *,
    axis: int | Sequence[int] | None = None,
    correction: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The mean squared distance from the mean. It is NaN unless there are more elements than
    `correction`.

    Args:
        axis: The axes to reduce; by default, all of them.
        correction: Taken from the count; 1 is Bessel's.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("var", (x,), (("axis", axis), ("correction", correction), ("keepdims", keepdims)))


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The dot products of vectors, with `x1` conjugated.

    Args:
        axis: The axis of the vectors, counted from the end. The other axes broadcast.
    """
    return _run("vecdot", (x1, x2), (("axis", axis),))


def where(condition: TensorLike, x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Takes `x1` where `condition` is true and `x2` elsewhere."""
    return _run("where", (condition, x1, x2), ())


def zeros(
    shape: int | Sequence[int], *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """A tensor of zeros.

    Args:
        shape: The shape of the result.
        dtype: By default, the default float.
        device: Where to put the result.
    """
    return _run("zeros", (), (("shape", shape), ("dtype", dtype)), device=device)


def zeros_like(
    x: TensorLike, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """A tensor of zeros with the shape of `x`.

    Args:
        dtype: By default, that of `x`.
        device: Where to put the result.
    """
    return _run("zeros_like", (x,), (("dtype", dtype),), device=device)
