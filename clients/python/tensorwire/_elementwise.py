"""Elementwise functions whose arguments choose the op."""

from __future__ import annotations

from ._tensor import Tensor, TensorLike, run


def pow(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 ** x2` for each element. An integer to a negative power is truncated, mostly to 0."""
    return run("pow", (x1, x2))


def clip(x: TensorLike, /, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Limits each element to `[min, max]`, where None is no limit. NaN propagates."""
    if min is not None and max is not None:
        return run("clip", (x, min, max))
    if min is not None:
        return run("maximum", (x, min))
    if max is not None:
        return run("minimum", (x, max))
    return run("identity", (x,))
