"""Linear maps of an image, axis by axis: each output is a weighted sum of a few inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import tensorwire as tw

from ..rows import Out, Tensor, channels_first, channels_last, sized, sized_all, working


class Taps(NamedTuple):
    """For one axis. Each is `[outputs, taps]`, but `cells` is `[outputs]` if it has no weights."""

    cells: Tensor
    weights: Tensor | None = None
    # A weight of 0 would not keep out an infinity.
    used: Tensor | None = None


def as_images(x: Tensor, ndim: int, rank: int) -> Tensor:
    """`[batch, ...spatial, channels]` from PyTorch's order, where the batch is optional."""
    return channels_last(x if ndim == rank + 2 else tw.expand_dims(x, axis=0), rank + 2)


def from_images(x: Tensor, ndim: int, rank: int) -> Tensor:
    x = channels_first(x, rank + 2)
    return x if ndim == rank + 2 else tw.squeeze(x, axis=0)


def counting(size: int) -> Tensor:
    return tw.raw.arange(sized(size))


def column(x: Tensor) -> Tensor:
    return tw.expand_dims(x, axis=-1)


def _weighted(x: Tensor, taps: Taps, later_axes: int) -> Tensor:
    later = tuple(range(2, 2 + later_axes))
    x = x if taps.weights is None else x * tw.expand_dims(taps.weights, axis=later)
    return x if taps.used is None else tw.where(tw.expand_dims(taps.used, axis=later), x, 0)


def apply_taps(out: Out, x: Tensor, axes: Sequence[Taps], as_bytes: bool = False) -> Tensor:
    """`x` and the result are in the weights' dtype. `as_bytes` rounds and clips after each axis."""
    ndim, rank = len(out.shape), len(axes)
    x = as_images(x, ndim, rank)
    for at, taps in reversed(list(enumerate(axes))):
        x = tw.take(x, taps.cells, axis=at + 1)
        if taps.weights is not None:
            x = tw.sum(_weighted(x, taps, rank - at), axis=at + 2)
        if as_bytes:
            x = tw.clip(tw.floor(x + 0.5), 0, 255)
    return from_images(x, ndim, rank)


def transpose_taps(out: Out, upstream: Tensor, axes: Sequence[Taps]) -> Tensor:
    """The gradient of `apply_taps`. `upstream` must be an argument."""
    ndim, rank, dtype = len(out.shape), len(axes), working(out.dtype)
    batch, channels, *sizes = (1, *upstream.shape)[-rank - 2 :]
    x = as_images(tw.astype(upstream, dtype), ndim, rank)
    for at, taps in enumerate(axes):
        if taps.weights is not None:
            x = _weighted(tw.expand_dims(x, axis=at + 2), taps, rank - at)
        sizes[at] = out.shape[at - rank]
        like = tw.zeros(sized_all((batch, *sizes, channels)), dtype=dtype)
        x = tw.raw.untake(x, taps.cells, like, axis=at + 1)
    return tw.astype(from_images(x, ndim, rank), out.dtype)
