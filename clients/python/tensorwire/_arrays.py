"""Array functions whose arguments take more forms than one op's do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from . import _devices, _errors, _ops, raw
from ._connect import default_session
from ._creation import asarray
from ._dispatch import as_attr
from ._dtypes import DTypeLike
from ._hints import hinted
from ._spec import plain_sizes
from ._tensor import Tensor, TensorLike, run


def arange(
    start: float | Tensor,
    /,
    stop: float | Tensor | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """Evenly spaced values from `start` up to `stop`, which is left out; `arange(n)` starts at 0.

    By default ints give int64, and any float gives the default float.
    """
    if dtype is None and float in map(type, as_attr((start, stop, step), "arange")):
        dtype = default_session().default_float
    with _devices.if_given(device):
        return raw.arange(start, stop=stop, step=step, dtype=dtype)


@hinted
def clip(x: TensorLike, /, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Limits each element to `[min, max]`, where None is no limit. NaN propagates."""
    if min is not None and max is not None:
        return run("clip", (x, min, max))
    if min is not None:
        return run("maximum", (x, min))
    if max is not None:
        return run("minimum", (x, max))
    return run("identity", (x,))


def einsum(equation: str, /, *operands: TensorLike, optimize: object = None) -> Tensor:
    """A sum of products in Einstein's notation, such as `einsum("ij,jk->ik", a, b)`.

    Args:
        equation: As in NumPy, with `...`, repeated labels, and an output that may be left out.
        operands: One for each term.
        optimize: Has no effect, since the order of the products is always chosen for you.
    """
    return raw.einsum(operands, equation)


def broadcast_shapes(*shapes: Sequence[int | None]) -> tuple[int | None, ...]:
    """The shape that tensors of these shapes would broadcast to. None is an unknown size."""
    shapes = tuple(map(plain_sizes, shapes))
    try:
        known = np.broadcast_shapes(*([1 if n is None else n for n in shape] for shape in shapes))
    except ValueError as error:
        raise _errors.InvalidArgumentError(f"broadcast_shapes: {error}") from None
    unknown = {at - len(shape) for shape in shapes for at, n in enumerate(shape) if n is None}
    return tuple(None if n == 1 and at in unknown else n for at, n in enumerate(known, -len(known)))


@hinted
def repeat(x: TensorLike, repeats: TensorLike, /, axis: int | None = None) -> Tensor:
    """Repeats each element along an axis, or else of the flattened tensor.

    `repeats` is an int, or a vector with a count for each element.
    """
    if isinstance(repeats, int | np.integer):
        return raw.repeat_each(x, int(repeats), axis=axis)
    return raw.repeat(x, repeats, axis=axis)


def searchsorted(
    x1: TensorLike,
    x2: TensorLike,
    /,
    side: Literal["left", "right"] = "left",
    *,
    sorter: TensorLike | None = None,
) -> Tensor:
    """Where each element of `x2` would go in the ascending vector `x1`.

    Args:
        side: Whether it goes before or after its equals.
        sorter: The indices that sort `x1`, if it is not sorted.
    """
    return raw.searchsorted(x1 if sorter is None else _ops.take(x1, sorter), x2, side=side)


@hinted
def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    *,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """The differences of neighbours along an axis, `n` times over. For bools, whether they differ.

    `prepend` and `append` are joined to `x` first. A scalar stands for one slice.
    """
    if n == 0 or (prepend is None and append is None):
        return raw.diff(x, axis=axis, n=n)

    def as_slices(end: Any) -> Any:
        if end is x or np.ndim(end) > 0:
            return end
        one_slice = _ops.any(asarray(x), axis=axis, keepdims=True)
        return _ops.where(False, _ops.zeros_like(one_slice, dtype=asarray(x).dtype), end)

    parts = [as_slices(part) for part in (prepend, x, append) if part is not None]
    return raw.diff(_ops.concat(parts, axis=axis), axis=axis, n=n)
