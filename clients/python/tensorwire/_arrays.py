"""Array functions whose arguments take more forms than one op's do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from . import _devices, _errors, _ops, raw
from ._connect import default_session
from ._creation import asarray
from ._dtypes import DTypeLike
from ._tensor import Tensor, TensorLike


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """Evenly spaced values from `start` up to `stop`, which is left out; `arange(n)` starts at 0.

    By default ints give int64, and any float gives the default float.
    """
    start, stop, step = map(_as_number, (start, stop, step))
    if dtype is None and any(isinstance(x, float) for x in (start, stop, step)):
        dtype = default_session().default_float
    with _devices.if_given(device):
        return raw.arange(start, stop=stop, step=step, dtype=dtype)


def _as_number(value: Any) -> Any:
    return (
        np.asarray(value).item() if isinstance(value, Tensor | np.ndarray | np.generic) else value
    )


def meshgrid(*arrays: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """Coordinate grids from coordinate vectors. `xy` swaps the first two axes."""
    return raw.meshgrid(arrays, indexing=indexing)


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """Broadcasts tensors against each other."""
    return raw.broadcast_arrays(arrays)


def broadcast_shapes(*shapes: Sequence[int | None]) -> tuple[int | None, ...]:
    """The shape that tensors of these shapes would broadcast to. None is an unknown size."""
    try:
        known = np.broadcast_shapes(*([1 if n is None else n for n in shape] for shape in shapes))
    except ValueError as error:
        raise _errors.InvalidArgumentError(f"broadcast_shapes: {error}") from None
    unknown = {at - len(shape) for shape in shapes for at, n in enumerate(shape) if n is None}
    return tuple(None if n == 1 and at in unknown else n for at, n in enumerate(known, -len(known)))


def pad(
    x: TensorLike,
    /,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
    *,
    constant_values: TensorLike = False,
) -> Tensor:
    """Extends a tensor at both ends of each axis, as NumPy's `pad` does.

    Args:
        pad_width: One width, one `(before, after)` pair, or a pair for each axis.
        mode: Where the new elements come from.
        constant_values: The scalar that mode `constant` fills with; by default, zero.
    """
    widths = np.atleast_2d(np.asarray(pad_width, object))
    if widths.ndim > 2 or widths.shape[1] not in (1, 2):
        raise _errors.InvalidArgumentError(
            f"pad: needs one width, one pair or a pair for each axis, got {pad_width}"
        )
    before, after = tuple(widths[:, 0]), tuple(widths[:, -1])
    return raw.pad(x, constant_values, before, after, mode=mode)


def repeat(x: TensorLike, repeats: TensorLike, /, *, axis: int | None = None) -> Tensor:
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
    *,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
) -> Tensor:
    """Where each element of `x2` would go in the ascending vector `x1`.

    Args:
        side: Whether it goes before or after its equals.
        sorter: The indices that sort `x1`, if it is not sorted.
    """
    return raw.searchsorted(x1 if sorter is None else _ops.take(x1, sorter), x2, side=side)


def diff(
    x: TensorLike,
    /,
    *,
    axis: int = -1,
    n: int = 1,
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
