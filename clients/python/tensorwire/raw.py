# Generated from the op table by `npm run generate`. Do not edit.
"""The ops behind indexing, gradients and tracing. Few programs need them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from tensorwire._dispatch import run as _run, run_many as _run_many
from tensorwire._dtypes import DTypeLike
from tensorwire._tensor import Tensor, TensorLike

__all__ = [
    "astype",
    "broadcast_like",
    "clip",
    "complex",
    "conform",
    "count",
    "identity",
    "identity_n",
    "label_mask",
    "pow",
    "pow_by",
    "read_assigned",
    "reshape_like",
    "slice",
    "slice_at",
    "split_like",
    "steps_from",
    "sum_like",
    "unslice",
    "untake",
]


def astype(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """Converts to another dtype. A float becomes an integer by truncation and saturation, with
    NaN as 0. A complex number becomes real by losing its imaginary part.

    Args:
        dtype: The dtype of the result.
    """
    return _run("astype", (x,), (("dtype", dtype),))


def broadcast_like(x: TensorLike, like: TensorLike) -> Tensor:
    """Broadcasts `x` to the shape of `like`."""
    return _run("broadcast_like", (x, like), ())


def clip(x: TensorLike, min: TensorLike, max: TensorLike) -> Tensor:
    """Limits each element to `[min, max]`. NaN propagates, and at a limit the gradient goes to
    `x`."""
    return _run("clip", (x, min, max), ())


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


def count(x: TensorLike, *, axis: int | Sequence[int] | None = None) -> Tensor:
    """How many elements a reduction over `axis` folds into each result.

    Args:
        axis: The axes to reduce; by default, all of them.
    """
    return _run("count", (x,), (("axis", axis),))


def identity(x: TensorLike) -> Tensor:
    """A new tensor with the same values."""
    return _run("identity", (x,), ())


def identity_n(xs: Sequence[TensorLike]) -> tuple[Tensor, ...]:
    """New tensors with the same values, from one op."""
    return tuple(_run_many("identity_n", (*xs,), (), None))


def label_mask(logits: TensorLike, labels: TensorLike) -> Tensor:
    """A tensor like `logits` that is 1 at each row's label and 0 elsewhere."""
    return _run("label_mask", (logits, labels), ())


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


def read_assigned(value: TensorLike, initial: TensorLike) -> Tensor:
    """A variable's `value` after an assignment. The gradient goes to its `initial` value, which
    stands for the variable."""
    return _run("read_assigned", (value, initial), ())


def reshape_like(x: TensorLike, like: TensorLike) -> Tensor:
    """Reshapes `x` to the shape of `like`."""
    return _run("reshape_like", (x, like), ())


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
