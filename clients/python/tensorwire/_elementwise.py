"""Elementwise functions whose arguments choose the op."""

from __future__ import annotations

from . import _dispatch
from ._tensor import Tensor, TensorLike


def pow(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 ** x2` for each element. An integer to a negative power is truncated, mostly to 0."""
    return _dispatch.power(x1, x2)


def clip(x: TensorLike, /, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Limits each element to `[min, max]`, where None is no limit. NaN propagates."""
    if min is not None and max is not None:
        return _dispatch.run("clip", (x, min, max))
    if min is not None:
        return _dispatch.run("maximum", (x, min))
    if max is not None:
        return _dispatch.run("minimum", (x, max))
    return _dispatch.run("identity", (x,))
