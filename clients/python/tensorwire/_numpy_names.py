"""NumPy's names for what the array API spells otherwise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from . import _errors, _ops, linalg
from ._creation import asarray
from ._dtypes import DTypeLike
from ._hints import hinted
from ._tensor import Tensor, TensorLike

__all__ = [
    "allclose",
    "argwhere",
    "array_equal",
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "cumprod",
    "cumsum",
    "deg2rad",
    "diagonal",
    "histogram",
    "hstack",
    "outer",
    "rad2deg",
    "ravel",
    "round",
    "split",
    "squeeze",
    "swapaxes",
    "trace",
    "transpose",
    "unique",
    "vstack",
    "where",
]


@hinted
def ravel(x: TensorLike, /) -> Tensor:
    """All the elements as a vector."""
    return _ops.reshape(x, -1)


@hinted
def transpose(x: TensorLike, /, axes: int | Sequence[int] | None = None) -> Tensor:
    """Reorders all the axes, by default in reverse. `swapaxes` swaps two."""
    x = asarray(x)
    return _ops.permute_dims(x, tuple(range(x.ndim))[::-1] if axes is None else axes)


def swapaxes(x: TensorLike, /, axis1: int, axis2: int) -> Tensor:
    """Swaps two axes."""
    x = asarray(x)
    axes = list(range(x.ndim))
    try:
        axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    except IndexError:
        raise _errors.AxisError(
            f"swapaxes: axes {axis1} and {axis2} must be those of shape {x.shape}"
        ) from None
    return _ops.permute_dims(x, tuple(axes))


@hinted
def squeeze(x: TensorLike, /, axis: int | Sequence[int] | None = None) -> Tensor:
    """Removes axes of size 1, by default all of them."""
    if axis is None:
        x = asarray(x)
        if None in x.shape:
            raise _errors.InvalidArgumentError(
                f"squeeze: needs an axis, since an unknown size of {x.shape} may be 1"
            )
        axis = tuple(at for at, size in enumerate(x.shape) if size == 1)
    return _ops.squeeze(x, axis)


@overload
def where(condition: TensorLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: TensorLike, x1: TensorLike, x2: TensorLike, /) -> Tensor: ...
def where(
    condition: TensorLike, x1: TensorLike | None = None, x2: TensorLike | None = None, /
) -> Tensor | tuple[Tensor, ...]:
    """`x1` where `condition` is true, and `x2` elsewhere. With neither, it is `nonzero`."""
    if x1 is not None and x2 is not None:
        return _ops.where(condition, x1, x2)
    if x1 is not x2:
        raise _errors.DTypeError("where: needs both x1 and x2, or neither")
    return _ops.nonzero(condition)


@hinted
def cumsum(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`cumulative_sum`, which with no axis is that of the flattened tensor."""
    return _ops.cumulative_sum(ravel(x) if axis is None else x, axis, dtype=dtype)


@hinted
def cumprod(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`cumulative_prod`, which with no axis is that of the flattened tensor."""
    return _ops.cumulative_prod(ravel(x) if axis is None else x, axis, dtype=dtype)


def atleast_1d(x: TensorLike, /) -> Tensor:
    """A scalar as a vector, and any other tensor as it is."""
    x = asarray(x)
    return x if x.ndim else x[None]


def atleast_2d(x: TensorLike, /) -> Tensor:
    """A scalar or a vector as a row, and any other tensor as it is."""
    x = atleast_1d(x)
    return x if x.ndim > 1 else x[None]


def vstack(arrays: Sequence[TensorLike], /) -> Tensor:
    """Joins tensors along their first axis. A vector counts as a row."""
    return _ops.concat([atleast_2d(x) for x in arrays])


def hstack(arrays: Sequence[TensorLike], /) -> Tensor:
    """Joins vectors end to end, and other tensors along their second axis."""
    parts = [atleast_1d(x) for x in arrays]
    return _ops.concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def _split(x: TensorLike, how: Any, axis: int, uneven: bool) -> list[Tensor]:
    sections, indices = (None, how) if np.ndim(how) else (how, None)
    return list(_ops.split(x, axis, sections=sections, indices=indices, uneven=uneven))


@hinted
def split(x: TensorLike, /, indices_or_sections: int | TensorLike, axis: int = 0) -> list[Tensor]:
    """Cuts a tensor into that many equal parts or, given a list, at those indices."""
    return _split(x, indices_or_sections, axis, False)


@hinted
def array_split(
    x: TensorLike, /, indices_or_sections: int | TensorLike, axis: int = 0
) -> list[Tensor]:
    """`split`, but the first parts may be longer by one."""
    return _split(x, indices_or_sections, axis, True)


def round(x: TensorLike, /, decimals: int = 0) -> Tensor:
    """Rounds each element to some decimal places, with ties to even. The dtype stays."""
    return _ops.around(x, decimals) if decimals else _ops.round(x)


def deg2rad(x: TensorLike, /) -> Tensor:
    """Degrees as radians."""
    return _ops.multiply(x, math.pi / 180)


def rad2deg(x: TensorLike, /) -> Tensor:
    """Radians as degrees."""
    return _ops.multiply(x, 180 / math.pi)


def allclose(
    x1: TensorLike,
    x2: TensorLike,
    /,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `isclose` holds everywhere, as a bool scalar."""
    return _ops.all(_ops.isclose(x1, x2, rtol, atol, equal_nan))


def array_equal(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether the shapes and all the elements are equal, as a bool scalar."""
    x1, x2 = asarray(x1), asarray(x2)
    if None in x1.shape + x2.shape:
        raise _errors.InvalidArgumentError("array_equal: needs known sizes; use tw.all(x1 == x2)")
    return _ops.all(x1 == x2) if x1.shape == x2.shape else asarray(False)


def argwhere(x: TensorLike, /) -> Tensor:
    """A row of indices for each element that is not zero."""
    return _ops.stack(_ops.nonzero(x), 1)


@hinted
def unique(
    x: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """`unique_values` or, if more is asked for, a tuple of those parts of `unique_all`.

    Each NaN is distinct, as with NumPy's `equal_nan=False`.
    """
    if not (return_index or return_inverse or return_counts):
        return _ops.unique_values(x)
    wanted = (True, return_index, return_inverse, return_counts)
    return tuple(part for part, keep in zip(_ops.unique_all(x), wanted, strict=True) if keep)


def histogram(
    x: TensorLike,
    /,
    bins: int | TensorLike = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:
    """How many elements lie in each bin, and the bins' edges.

    Args:
        bins: A count of equal bins, or their ascending edges.
        range: The outer edges for a count; by default, the least and greatest elements.
        density: Scale the result so that its integral is 1.
        weights: What each element adds to its bin.
    """
    if np.ndim(bins) > 0:
        edges = asarray(bins)
        return _ops.bin_counts(x, edges, weights, density=density), edges
    count: Any = bins
    return _ops.histogram(x, weights=weights, bins=count, range=range, density=density)


def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`linalg.outer` of the flattened tensors."""
    return linalg.outer(ravel(x1), ravel(x2))


def diagonal(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A diagonal across two axes, as a new last axis. `linalg.diagonal` takes the last two."""
    return linalg.diagonal(_ops.moveaxis(x, (axis1, axis2), (-2, -1)), offset=offset)


def trace(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of `diagonal`."""
    return _ops.sum(diagonal(x, offset, axis1, axis2), -1)
