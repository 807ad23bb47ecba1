"""NumPy's names for what the array API spells otherwise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

from . import _errors, _ops
from ._creation import asarray
from ._dtypes import DTypeLike
from ._hints import hinted
from ._tensor import Tensor, TensorLike

__all__ = ["cumprod", "cumsum", "ravel", "squeeze", "swapaxes", "transpose", "where"]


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
