# Generated from the op table by `npm run generate`. Do not edit.
"""The ops behind indexing, gradients and tracing. Few programs need them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tensorwire._dtypes import DTypeLike
from tensorwire._tensor import Tensor, TensorLike, run as _run, run_many as _run_many

__all__ = [
    "adjugate",
    "all_gather",
    "all_reduce",
    "arange",
    "astype",
    "binade",
    "broadcast",
    "broadcast_arrays",
    "broadcast_like",
    "causal_mask",
    "clip",
    "combine_extents",
    "complex",
    "conform",
    "conv_to_filters",
    "conv_to_image",
    "count",
    "count_unique",
    "crop",
    "custom_gradient_argument",
    "diff",
    "einsum",
    "einsum_partial",
    "extent",
    "fft_adjoint",
    "first_greatest_tap",
    "fit_like",
    "group_rank",
    "identity",
    "identity_n",
    "index",
    "index_put",
    "label_mask",
    "linear_scan",
    "max_of_taps",
    "merge_axes",
    "meshgrid",
    "other_factors",
    "p_norm",
    "pack",
    "pad",
    "patches",
    "positions",
    "pow",
    "pow_by",
    "random_bits",
    "random_categorical",
    "random_dropout",
    "random_integers",
    "random_normal",
    "random_permutation",
    "random_shuffle",
    "random_uniform",
    "random_unit",
    "ravel_index",
    "read_assigned",
    "reduce_scatter",
    "refuse_unless",
    "repeat",
    "repeat_each",
    "reshape_like",
    "reshape_to_extents",
    "resize_like",
    "scaled_deviations",
    "scaled_norm",
    "searchsorted",
    "shape",
    "sigmoid_slope",
    "slice",
    "slice_at",
    "split_like",
    "standardize",
    "steps_from",
    "sum_like",
    "sum_of_taps",
    "tensordot",
    "undefined_where",
    "undiagonal",
    "unpack",
    "unpatch",
    "unslice",
    "untake",
    "weighted_factors",
    "with_gradient_of",
    "zeros_of_extents",
]


def adjugate(x: TensorLike) -> Tensor:
    """The determinant times the inverse, which a singular matrix has too."""
    return _run("adjugate", (x,), ())


def all_gather(
    xs: Sequence[TensorLike],
    size: int,
    *,
    group: str | None = None,
    instance: int = 0,
    timeout: float = 120,
    contents: str = "",
) -> tuple[Tensor, ...]:
    """Gives every member all the members' tensors, joined on axis 0 by rank.

    Args:
        size: How many members meet.
        group: Their key; by default, they are a parallel device's.
        instance: A label on which they must agree. With 0, they must call from one line.
        timeout: Seconds to wait, or 0 for ever.
        contents: What the tensors are. They must agree on it.
    """
    return tuple(
        _run_many(
            "all_gather",
            (*xs,),
            (
                ("size", size),
                ("group", group),
                ("instance", instance),
                ("timeout", timeout),
                ("contents", contents),
            ),
            None,
        )
    )


def all_reduce(
    xs: Sequence[TensorLike],
    size: int,
    *,
    group: str | None = None,
    instance: int = 0,
    timeout: float = 120,
    contents: str = "",
    reduction: Literal["sum", "prod", "min", "max", "mean"] = "sum",
) -> tuple[Tensor, ...]:
    """Gives every member the reduction of all the members' tensors.

    Args:
        size: How many members meet.
        group: Their key; by default, they are a parallel device's.
        instance: A label on which they must agree. With 0, they must call from one line.
        timeout: Seconds to wait, or 0 for ever.
        contents: What the tensors are. They must agree on it.
        reduction: How to merge them.
    """
    return tuple(
        _run_many(
            "all_reduce",
            (*xs,),
            (
                ("size", size),
                ("group", group),
                ("instance", instance),
                ("timeout", timeout),
                ("contents", contents),
                ("reduction", reduction),
            ),
            None,
        )
    )


def arange(
    start: float, *, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """Evenly spaced values from `start` up to `stop`, which is left out.

    Args:
        start: The first value or, with no `stop`, the end of a range from 0.
        stop: The end of the range.
        step: The distance between values.
        dtype: By default, int64 for whole numbers, else the default float.
    """
    return _run("arange", (), (("start", start), ("stop", stop), ("step", step), ("dtype", dtype)))


def astype(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """Converts to another dtype. A float becomes an integer by truncation and saturation, with
    NaN as 0. A complex number becomes real by losing its imaginary part.

    Args:
        dtype: The dtype of the result.
    """
    return _run("astype", (x,), (("dtype", dtype),))


def binade(x: TensorLike) -> Tensor:
    """The power of two at or below each magnitude, kept to where its reciprocal is a normal
    number."""
    return _run("binade", (x,), ())


def broadcast(
    xs: Sequence[TensorLike],
    size: int,
    *,
    group: str | None = None,
    instance: int = 0,
    timeout: float = 120,
    contents: str = "",
    root: int = 0,
) -> tuple[Tensor, ...]:
    """Gives every member the tensors of one.

    Args:
        size: How many members meet.
        group: Their key; by default, they are a parallel device's.
        instance: A label on which they must agree. With 0, they must call from one line.
        timeout: Seconds to wait, or 0 for ever.
        contents: What the tensors are. They must agree on it.
        root: The sender's rank.
    """
    return tuple(
        _run_many(
            "broadcast",
            (*xs,),
            (
                ("size", size),
                ("group", group),
                ("instance", instance),
                ("timeout", timeout),
                ("contents", contents),
                ("root", root),
            ),
            None,
        )
    )


def broadcast_arrays(arrays: Sequence[TensorLike]) -> tuple[Tensor, ...]:
    """Broadcasts tensors against each other."""
    return tuple(_run_many("broadcast_arrays", (*arrays,), (), None))


def broadcast_like(x: TensorLike, like: TensorLike) -> Tensor:
    """Broadcasts `x` to the shape of `like`."""
    return _run("broadcast_like", (x, like), ())


def causal_mask(scores: TensorLike) -> Tensor:
    """For scores `[..., queries, keys]`, whether each key comes no later than each query. The
    last query lines up with the last key."""
    return _run("causal_mask", (scores,), ())


def clip(x: TensorLike, min: TensorLike, max: TensorLike) -> Tensor:
    """Limits each element to `[min, max]`. NaN propagates, and at a limit the gradient goes to
    `x`."""
    return _run("clip", (x, min, max), ())


def combine_extents(
    x1: TensorLike, x2: TensorLike, by: Literal["add", "subtract", "multiply", "floor_divide"]
) -> Tensor:
    """A bool vector whose length is worked out from the lengths of two others.

    Args:
        by: The arithmetic.
    """
    return _run("combine_extents", (x1, x2), (("by", by),))


def complex(re: TensorLike, im: TensorLike) -> Tensor:
    """Complex numbers from their parts."""
    return _run("complex", (re, im), ())


def conform(x: TensorLike, dtype: DTypeLike, shape: Sequence[int | None] | None) -> Tensor:
    """Fits a value to the variable or tensor that it will replace. A scalar fills the shape;
    precision may be lost, but not kind.

    Args:
        dtype: The dtype to keep.
        shape: The shape to keep.
    """
    return _run("conform", (x,), (("dtype", dtype), ("shape", shape)))


def conv_to_filters(
    x: TensorLike,
    y: TensorLike,
    like: TensorLike,
    rank: int,
    *,
    strides: int | Sequence[int] = 1,
    padding: str | int | Sequence[int | Sequence[int]] = "SAME",
    dilations: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """The transpose of a convolution in its filters, which have the shape of `like`.

    Args:
        rank: The number of spatial axes: 1 or 2.
        strides: The step between windows.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
        dilations: The step within a window.
        groups: Splits the channels into groups that do not mix.
    """
    return _run(
        "conv_to_filters",
        (x, y, like),
        (
            ("rank", rank),
            ("strides", strides),
            ("padding", padding),
            ("dilations", dilations),
            ("groups", groups),
        ),
    )


def conv_to_image(
    y: TensorLike,
    filters: TensorLike,
    like: TensorLike,
    rank: int,
    *,
    strides: int | Sequence[int] = 1,
    padding: str | int | Sequence[int | Sequence[int]] = "SAME",
    dilations: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """The transpose of a convolution in its image, which has the shape of `like`.

    Args:
        rank: The number of spatial axes: 1 or 2.
        strides: The step between windows.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
        dilations: The step within a window.
        groups: Splits the channels into groups that do not mix.
    """
    return _run(
        "conv_to_image",
        (y, filters, like),
        (
            ("rank", rank),
            ("strides", strides),
            ("padding", padding),
            ("dilations", dilations),
            ("groups", groups),
        ),
    )


def count(x: TensorLike, *, axis: int | Sequence[int] | None = None) -> Tensor:
    """How many elements a reduction over `axis` folds into each result.

    Args:
        axis: The axes to reduce; by default, all of them.
    """
    return _run("count", (x,), (("axis", axis),))


def count_unique(x: TensorLike) -> Tensor:
    """How many distinct elements there are."""
    return _run("count_unique", (x,), ())


def crop(x: TensorLike, before: int | Sequence[int], after: int | Sequence[int]) -> Tensor:
    """Removes elements from both ends of each axis, which undoes `pad`.

    Args:
        before: The width at the start: one for all axes, or one for each.
        after: The width at the end, likewise.
    """
    return _run("crop", (x,), (("before", before), ("after", after)))


def custom_gradient_argument(x: TensorLike) -> Tensor:
    """The same values, marked as a source of `custom_gradient`."""
    return _run("custom_gradient_argument", (x,), ())


def diff(x: TensorLike, *, axis: int = -1, n: int = 1) -> Tensor:
    """The differences of neighbours along an axis. For bools, whether they differ.

    Args:
        axis: The axis to run along.
        n: How many times over, up to 1024.
    """
    return _run("diff", (x,), (("axis", axis), ("n", n)))


def einsum(operands: Sequence[TensorLike], equation: str) -> Tensor:
    """A sum of products in Einstein's notation, as in NumPy.

    Args:
        equation: The labels of each operand and of the result, as in "ij,jk->ik".
    """
    return _run("einsum", (*operands,), (("equation", equation),))


def einsum_partial(
    weights: TensorLike, operands: Sequence[TensorLike], equation: str, index: int
) -> Tensor:
    """The derivative of `sum(weights * einsum(operands))` by one operand, which lends only its
    shape.

    Args:
        equation: The labels of each operand and of the result, as in "ij,jk->ik".
        index: Which operand.
    """
    return _run("einsum_partial", (weights, *operands), (("equation", equation), ("index", index)))


def extent(x: TensorLike, axis: int) -> Tensor:
    """A bool vector as long as one axis of `x`.

    Args:
        axis: The axis.
    """
    return _run("extent", (x,), (("axis", axis),))


def fft_adjoint(
    x: TensorLike,
    like: TensorLike,
    kind: Literal["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"],
    *,
    n: int | None = None,
    axis: int = -1,
    norm: Literal["backward", "ortho", "forward"] = "backward",
) -> Tensor:
    """The adjoint of a transform of tensors like `like`, applied to `x`.

    Args:
        kind: The transform.
        n: The length of the whole signal; `x` is trimmed or padded to suit.
        axis: The axis to transform.
        norm: The direction that divides by the length; `ortho` shares it between both.
    """
    return _run(
        "fft_adjoint", (x, like), (("kind", kind), ("n", n), ("axis", axis), ("norm", norm))
    )


def first_greatest_tap(x: TensorLike, rank: int) -> Tensor:
    """For `patches`, whether each tap is its window's first greatest, or its first NaN.

    Args:
        rank: The number of spatial axes.
    """
    return _run("first_greatest_tap", (x,), (("rank", rank),))


def fit_like(x: TensorLike, like: TensorLike, dtype: DTypeLike) -> Tensor:
    """Fits a value to the elements that it is assigned to, as NumPy does: it is cast, loses
    spare leading axes of size 1, and broadcasts.

    Args:
        dtype: The dtype of the result.
    """
    return _run("fit_like", (x, like), (("dtype", dtype),))


def group_rank(
    size: int,
    *,
    group: str | None = None,
    instance: int = 0,
    timeout: float = 120,
    contents: str = "",
) -> Tensor:
    """Gives each member its rank, from 0.

    Args:
        size: How many members meet.
        group: Their key; by default, they are a parallel device's.
        instance: A label on which they must agree. With 0, they must call from one line.
        timeout: Seconds to wait, or 0 for ever.
        contents: What the tensors are. They must agree on it.
    """
    return _run(
        "group_rank",
        (),
        (
            ("size", size),
            ("group", group),
            ("instance", instance),
            ("timeout", timeout),
            ("contents", contents),
        ),
    )


def identity(x: TensorLike) -> Tensor:
    """A new tensor with the same values."""
    return _run("identity", (x,), ())


def identity_n(xs: Sequence[TensorLike]) -> tuple[Tensor, ...]:
    """New tensors with the same values, from one op."""
    return tuple(_run_many("identity_n", (*xs,), (), None))


def index(
    x: TensorLike, key: str, indices: Sequence[TensorLike], *, size: int | None = None
) -> Tensor:
    """`x[key]`, by NumPy's rules.

    Args:
        key: What stands between NumPy's brackets, such as `1:, None, ..., ?`. Each `?` is the
            next of `indices`: an int, an array of ints or a mask.
        size: How many elements the masks pick. By default it is measured.
    """
    return _run("index", (x, *indices), (("key", key), ("size", size)))


def index_put(
    x: TensorLike,
    key: str,
    indices: Sequence[TensorLike],
    value: TensorLike,
    *,
    size: int | None = None,
) -> Tensor:
    """`x` as it would be after `x[key] = value`, by NumPy's rules.

    Args:
        key: What stands between NumPy's brackets, such as `1:, None, ..., ?`. Each `?` is the
            next of `indices`: an int, an array of ints or a mask.
        size: How many elements the masks pick. By default it is measured.
    """
    return _run("index_put", (x, value, *indices), (("key", key), ("size", size)))


def label_mask(logits: TensorLike, labels: TensorLike) -> Tensor:
    """A tensor like `logits` that is 1 at each row's label and 0 elsewhere."""
    return _run("label_mask", (logits, labels), ())


def linear_scan(links: TensorLike, x: TensorLike, axis: int, *, backward: bool = False) -> Tensor:
    """Solves `y[i + 1] = x[i + 1] + links[i] * y[i]` or, backward, `y[i] = x[i] + links[i] * y[i
    + 1]`.

    Args:
        axis: The axis to run along, on which `links` is shorter by one.
        backward: Start from the end.
    """
    return _run("linear_scan", (links, x), (("axis", axis), ("backward", backward)))


def max_of_taps(x: TensorLike, rank: int) -> Tensor:
    """The greatest of each window of `patches`. In a tie the gradient goes to the first.

    Args:
        rank: The number of spatial axes.
    """
    return _run("max_of_taps", (x,), (("rank", rank),))


def merge_axes(x: TensorLike, axis: int, count: int) -> Tensor:
    """Flattens some neighbouring axes into one.

    Args:
        axis: The first of the axes.
        count: How many there are.
    """
    return _run("merge_axes", (x,), (("axis", axis), ("count", count)))


def meshgrid(
    arrays: Sequence[TensorLike], *, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Tensor, ...]:
    """Coordinate grids from coordinate vectors.

    Args:
        indexing: `xy` swaps the first two axes.
    """
    return tuple(_run_many("meshgrid", (*arrays,), (("indexing", indexing),), None))


def other_factors(x: TensorLike, *, axis: int | Sequence[int] | None = None) -> Tensor:
    """For each element, the product of the others that `prod` would multiply it by.

    Args:
        axis: The axes to reduce; by default, all of them.
    """
    return _run("other_factors", (x,), (("axis", axis),))


def p_norm(
    x: TensorLike,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    ord: float = 2,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)`. Its gradient is 0 at an element or a norm of 0.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
        ord: The order.
    """
    return _run("p_norm", (x,), (("axis", axis), ("keepdims", keepdims), ("ord", ord)))


def pack(xs: Sequence[TensorLike], parallel: str, *, equal: bool = False) -> Tensor:
    """A parallel tensor from its components.

    Args:
        parallel: The full name of a parallel device.
        equal: They all hold the same values.
    """
    return _run("pack", (*xs,), (("parallel", parallel), ("equal", equal)))


def pad(
    x: TensorLike,
    constant_values: TensorLike,
    before: int | Sequence[int],
    after: int | Sequence[int],
    *,
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
) -> Tensor:
    """Extends a tensor at both ends of each axis, as NumPy's `pad` does.

    Args:
        before: The width at the start: one for all axes, or one for each.
        after: The width at the end, likewise.
        mode: Where the new elements come from.
    """
    return _run("pad", (x, constant_values), (("before", before), ("after", after), ("mode", mode)))


def patches(
    x: TensorLike,
    window: int | Sequence[int],
    strides: int | Sequence[int],
    padding: str | int | Sequence[int | Sequence[int]],
    *,
    lowest: bool = False,
) -> Tensor:
    """The contents of each window, as `[batch, position, tap, position, tap, ..., channels]`.

    Args:
        window: The window's size along each spatial axis.
        strides: The step between windows.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
        lowest: Pad with the least value, not with 0.
    """
    return _run(
        "patches",
        (x,),
        (("window", window), ("strides", strides), ("padding", padding), ("lowest", lowest)),
    )


def positions(like: TensorLike, *, axis: int | None = None) -> Tensor:
    """The row-major index of each element of `like` or, with an axis, the vector of indices
    along it.

    Args:
        axis: The axis to count along.
    """
    return _run("positions", (like,), (("axis", axis),))


def pow(x1: TensorLike, x2: TensorLike) -> Tensor:
    """`x1 ** x2` for each element. An integer to a negative power is truncated, mostly to 0."""
    return _run("pow", (x1, x2), ())


def pow_by(x: TensorLike, exponent: float, *, kind: Literal["int", "float"] = "float") -> Tensor:
    """`pow` with a fixed exponent. A small one becomes multiplications or a square root.

    Args:
        exponent: The exponent.
        kind: Its kind, for promotion.
    """
    return _run("pow_by", (x,), (("exponent", exponent), ("kind", kind)))


class RandomBitsResult(NamedTuple):
    values: Tensor
    state: Tensor


def random_bits(state: TensorLike, like: TensorLike) -> RandomBitsResult:
    """Random uint64 values with the shape of `like`. Element `i` is Threefry-2x32 of the counter
    plus `i`."""
    return RandomBitsResult(*_run_many("random_bits", (state, like), (), 2))


class RandomCategoricalResult(NamedTuple):
    values: Tensor
    state: Tensor


def random_categorical(state: TensorLike, logits: TensorLike) -> RandomCategoricalResult:
    """For each row of `logits`, an index drawn with the probabilities that `softmax` gives."""
    return RandomCategoricalResult(*_run_many("random_categorical", (state, logits), (), 2))


class RandomDropoutResult(NamedTuple):
    values: Tensor
    state: Tensor


def random_dropout(state: TensorLike, x: TensorLike, rate: TensorLike) -> RandomDropoutResult:
    """Zeroes each element with probability `rate`, and scales the rest to keep the mean."""
    return RandomDropoutResult(*_run_many("random_dropout", (state, x, rate), (), 2))


class RandomIntegersResult(NamedTuple):
    values: Tensor
    state: Tensor


def random_integers(
    state: TensorLike,
    low: TensorLike,
    high: TensorLike,
    shape: int | Sequence[int],
    *,
    dtype: DTypeLike = "int64",
) -> RandomIntegersResult:
    """Integers spread evenly from `low` up to, and not including, `high`. A range that is empty,
    or leaves the dtype, is an error.

    Args:
        shape: The shape of the result.
        dtype: An integer dtype.
    """
    return RandomIntegersResult(
        *_run_many("random_integers", (state, low, high), (("shape", shape), ("dtype", dtype)), 2)
    )


class RandomNormalResult(NamedTuple):
    values: Tensor
    state: Tensor


def random_normal(
    state: TensorLike,
    mean: TensorLike,
    stddev: TensorLike,
    shape: int | Sequence[int],
    *,
    dtype: DTypeLike | None = None,
) -> RandomNormalResult:
    """Normally distributed floats, by the Box-Muller transform.

    Args:
        shape: The shape of the result.
        dtype: By default, the default float.
    """
    return RandomNormalResult(
        *_run_many("random_normal", (state, mean, stddev), (("shape", shape), ("dtype", dtype)), 2)
    )


class RandomPermutationResult(NamedTuple):
    values: Tensor
    state: Tensor


def random_permutation(state: TensorLike, like: TensorLike) -> RandomPermutationResult:
    """The integers below the length of the vector `like`, in random order."""
    return RandomPermutationResult(*_run_many("random_permutation", (state, like), (), 2))


class RandomShuffleResult(NamedTuple):
    values: Tensor
    state: Tensor


def random_shuffle(state: TensorLike, x: TensorLike) -> RandomShuffleResult:
    """The rows of `x`, in random order."""
    return RandomShuffleResult(*_run_many("random_shuffle", (state, x), (), 2))


class RandomUniformResult(NamedTuple):
    values: Tensor
    state: Tensor


def random_uniform(
    state: TensorLike,
    low: TensorLike,
    high: TensorLike,
    shape: int | Sequence[int],
    *,
    dtype: DTypeLike | None = None,
) -> RandomUniformResult:
    """Floats spread evenly from `low` up to, and not including, `high`.

    Args:
        shape: The shape of the result.
        dtype: By default, the default float.
    """
    return RandomUniformResult(
        *_run_many("random_uniform", (state, low, high), (("shape", shape), ("dtype", dtype)), 2)
    )


class RandomUnitResult(NamedTuple):
    values: Tensor
    state: Tensor


def random_unit(state: TensorLike, like: TensorLike, dtype: DTypeLike) -> RandomUnitResult:
    """Evenly spaced random floats from 0 up to 1, with the shape of `like`.

    Args:
        dtype: The dtype of the values.
    """
    return RandomUnitResult(*_run_many("random_unit", (state, like), (("dtype", dtype),), 2))


def ravel_index(like: TensorLike, indices: Sequence[TensorLike], axis: int) -> Tensor:
    """Turns indices into neighbouring axes of `like` into indices into the axis that merges
    them.

    Args:
        axis: The first of the axes.
    """
    return _run("ravel_index", (like, *indices), (("axis", axis),))


def read_assigned(value: TensorLike, initial: TensorLike) -> Tensor:
    """A variable's `value` after an assignment. The gradient goes to its `initial` value, which
    stands for the variable."""
    return _run("read_assigned", (value, initial), ())


def reduce_scatter(
    xs: Sequence[TensorLike],
    size: int,
    *,
    group: str | None = None,
    instance: int = 0,
    timeout: float = 120,
    contents: str = "",
) -> tuple[Tensor, ...]:
    """Gives each member its share, on axis 0, of the sum of all the members' tensors.

    Args:
        size: How many members meet.
        group: Their key; by default, they are a parallel device's.
        instance: A label on which they must agree. With 0, they must call from one line.
        timeout: Seconds to wait, or 0 for ever.
        contents: What the tensors are. They must agree on it.
    """
    return tuple(
        _run_many(
            "reduce_scatter",
            (*xs,),
            (
                ("size", size),
                ("group", group),
                ("instance", instance),
                ("timeout", timeout),
                ("contents", contents),
            ),
            None,
        )
    )


def refuse_unless(x: TensorLike, condition: TensorLike, message: str) -> Tensor:
    """`x`, if every element of `condition` is true, and otherwise an error.

    Args:
        message: What the error says.
    """
    return _run("refuse_unless", (x, condition), (("message", message),))


def repeat(
    x: TensorLike, repeats: TensorLike, *, axis: int | None = None, size: int | None = None
) -> Tensor:
    """Repeats each element as often as its entry in `repeats` says.

    Args:
        axis: The axis to repeat along; by default, the flattened tensor.
        size: The sum of the repeats; by default, measured.
    """
    return _run("repeat", (x, repeats), (("axis", axis), ("size", size)))


def repeat_each(x: TensorLike, repeats: int, *, axis: int | None = None) -> Tensor:
    """Repeats every element the same number of times.

    Args:
        repeats: How often.
        axis: The axis to repeat along; by default, the flattened tensor.
    """
    return _run("repeat_each", (x,), (("repeats", repeats), ("axis", axis)))


def reshape_like(x: TensorLike, like: TensorLike) -> Tensor:
    """Reshapes `x` to the shape of `like`."""
    return _run("reshape_like", (x, like), ())


def reshape_to_extents(
    x: TensorLike, extents: Sequence[TensorLike], shape: int | Sequence[int | None]
) -> Tensor:
    """`reshape`, with some sizes given by extents.

    Args:
        shape: The sizes, with null where the next extent goes.
    """
    return _run("reshape_to_extents", (x, *extents), (("shape", shape),))


def resize_like(x: TensorLike, like: TensorLike, axis: int, like_axis: int) -> Tensor:
    """Trims an axis of `x`, or pads its end with zeros, to the size of an axis of `like`.

    Args:
        axis: The axis of `x`.
        like_axis: The axis of `like`.
    """
    return _run("resize_like", (x, like), (("axis", axis), ("like_axis", like_axis)))


class ScaledDeviationsResult(NamedTuple):
    deviations: Tensor
    scale: Tensor


def scaled_deviations(
    x: TensorLike, *, axis: int | Sequence[int] | None = None
) -> ScaledDeviationsResult:
    """Each element's distance from the mean, times a `scale` that keeps its square in range. The
    scale passes no gradient.

    Args:
        axis: The axes to reduce; by default, all of them.
    """
    return ScaledDeviationsResult(*_run_many("scaled_deviations", (x,), (("axis", axis),), 2))


class ScaledNormResult(NamedTuple):
    root: Tensor
    unit: Tensor


def scaled_norm(
    xs: Sequence[TensorLike],
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    ord: float = 2,
) -> ScaledNormResult:
    """A norm as `root * unit`, both in range even if their product is not. The unit passes no
    gradient.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
        ord: The order.
    """
    return ScaledNormResult(
        *_run_many("scaled_norm", (*xs,), (("axis", axis), ("keepdims", keepdims), ("ord", ord)), 2)
    )


def searchsorted(
    x1: TensorLike, x2: TensorLike, *, side: Literal["left", "right"] = "left"
) -> Tensor:
    """Where each element of `x2` would go in the ascending vector `x1`.

    Args:
        side: Before or after its equals.
    """
    return _run("searchsorted", (x1, x2), (("side", side),))


def shape(x: TensorLike) -> Tensor:
    """The sizes of `x` as an int64 vector, even those that are unknown while tracing."""
    return _run("shape", (x,), ())


def sigmoid_slope(x: TensorLike) -> Tensor:
    """The derivative of `sigmoid`, accurate where that has rounded to 1."""
    return _run("sigmoid_slope", (x,), ())


def slice(
    x: TensorLike,
    axes: int | Sequence[int],
    starts: int | Sequence[int | None],
    stops: int | Sequence[int | None],
    steps: int | Sequence[int],
) -> Tensor:
    """Python slices with fixed bounds. They work on axes of unknown size.

    Args:
        axes: The axes to slice.
        starts: For each of them, the first index, as in a Python slice.
        stops: For each of them, the index to stop before.
        steps: For each of them, the step, which must not be 0.
    """
    return _run(
        "slice", (x,), (("axes", axes), ("starts", starts), ("stops", stops), ("steps", steps))
    )


def slice_at(x: TensorLike, start: TensorLike, axis: int, length: int, *, step: int = 1) -> Tensor:
    """A slice of one axis whose start is data, so that moving it needs no new signature.

    Args:
        axis: The axis to slice.
        length: The number of entries to take.
        step: The step between them.
    """
    return _run("slice_at", (x, start), (("axis", axis), ("length", length), ("step", step)))


def split_like(x: TensorLike, likes: Sequence[TensorLike], axis: int) -> tuple[Tensor, ...]:
    """Splits `x` along an axis into parts with the shapes of `likes`, which undoes `concat`.

    Args:
        axis: The axis to split.
    """
    return tuple(_run_many("split_like", (x, *likes), (("axis", axis),), None))


class StandardizeResult(NamedTuple):
    values: Tensor
    factor: Tensor


def standardize(
    x: TensorLike, *, axis: int | Sequence[int] = -1, epsilon: float = 0.00001, centre: bool = True
) -> StandardizeResult:
    """`(x - mean) * factor`, and that factor, `1 / sqrt(variance + epsilon)`.

    Args:
        axis: The axes to normalise over.
        epsilon: Added to the variance.
        centre: If not, the mean counts as 0.
    """
    return StandardizeResult(
        *_run_many(
            "standardize", (x,), (("axis", axis), ("epsilon", epsilon), ("centre", centre)), 2
        )
    )


def steps_from(start: TensorLike, length: int, step: int) -> Tensor:
    """The int64 vector `start, start + step, ...` of a fixed length.

    Args:
        length: The number of entries.
        step: The step.
    """
    return _run("steps_from", (start,), (("length", length), ("step", step)))


def sum_like(x: TensorLike, like: TensorLike) -> Tensor:
    """Sums `x` down to the shape of `like`, which undoes a broadcast."""
    return _run("sum_like", (x, like), ())


def sum_of_taps(x: TensorLike, rank: int, *, factor: float = 1) -> Tensor:
    """The sum of each window of `patches`.

    Args:
        rank: The number of spatial axes.
        factor: Multiplies each tap first.
    """
    return _run("sum_of_taps", (x,), (("rank", rank), ("factor", factor)))


def tensordot(
    x1: TensorLike, x2: TensorLike, axes1: int | Sequence[int], axes2: int | Sequence[int]
) -> Tensor:
    """Sums products over pairs of axes. The result has the other axes of `x1`, then those of
    `x2`.

    Args:
        axes1: The axes of `x1` to sum over.
        axes2: Their partners in `x2`.
    """
    return _run("tensordot", (x1, x2), (("axes1", axes1), ("axes2", axes2)))


def undefined_where(condition: TensorLike, x: TensorLike, tolerance: TensorLike) -> Tensor:
    """Marks a gradient that has no value. Where `condition` holds, `x` becomes 0 if its size is
    at most `tolerance`, and NaN if not."""
    return _run("undefined_where", (condition, x, tolerance), ())


def undiagonal(x: TensorLike, like: TensorLike, *, offset: int = 0) -> Tensor:
    """Zeros with the shape of `like`, and `x` in the place that `diagonal` would read.

    Args:
        offset: Which diagonal; above the main one is positive.
    """
    return _run("undiagonal", (x, like), (("offset", offset),))


def unpack(
    x: TensorLike, parallel: str, *, sizes: int | Sequence[int] | None = None
) -> tuple[Tensor, ...]:
    """The components of a parallel tensor, each on its own device.

    Args:
        parallel: The full name of a parallel device.
        sizes: Their shapes end to end, if they differ.
    """
    return tuple(_run_many("unpack", (x,), (("parallel", parallel), ("sizes", sizes)), None))


def unpatch(
    x: TensorLike,
    like: TensorLike,
    window: int | Sequence[int],
    strides: int | Sequence[int],
    padding: str | int | Sequence[int | Sequence[int]],
) -> Tensor:
    """Zeros with the shape of `like`, plus `x` in the places that `patches` would read.

    Args:
        window: The window's size along each spatial axis.
        strides: The step between windows.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
    """
    return _run(
        "unpatch", (x, like), (("window", window), ("strides", strides), ("padding", padding))
    )


def unslice(
    x: TensorLike,
    like: TensorLike,
    axes: int | Sequence[int],
    starts: int | Sequence[int | None],
    stops: int | Sequence[int | None],
    steps: int | Sequence[int],
) -> Tensor:
    """Zeros with the shape of `like`, and `x` in the place that `slice` would read.

    Args:
        axes: The axes to slice.
        starts: For each of them, the first index, as in a Python slice.
        stops: For each of them, the index to stop before.
        steps: For each of them, the step, which must not be 0.
    """
    return _run(
        "unslice",
        (x, like),
        (("axes", axes), ("starts", starts), ("stops", stops), ("steps", steps)),
    )


def untake(
    x: TensorLike, indices: TensorLike, like: TensorLike, *, axis: int | None = None
) -> Tensor:
    """Zeros with the shape of `like`, plus `x` in the places that `take` would read.

    Args:
        axis: The axis to index. Only a vector may leave it out.
    """
    return _run("untake", (x, indices, like), (("axis", axis),))


def weighted_factors(x: TensorLike, weights: TensorLike, axis: int) -> Tensor:
    """The derivative of `sum(weights * cumulative_prod(x))` by each element of `x`.

    Args:
        axis: The axis to run along.
    """
    return _run("weighted_factors", (x, weights), (("axis", axis),))


def with_gradient_of(x: TensorLike, formula: TensorLike) -> Tensor:
    """`x`, whose gradient goes to `formula`: a plainer way to the same values, which need not be
    computed."""
    return _run("with_gradient_of", (x, formula), ())


def zeros_of_extents(extents: Sequence[TensorLike], shape: int | Sequence[int | None]) -> Tensor:
    """Bool zeros, with some sizes given by extents.

    Args:
        shape: The sizes, with null where the next extent goes.
    """
    return _run("zeros_of_extents", (*extents,), (("shape", shape),))
