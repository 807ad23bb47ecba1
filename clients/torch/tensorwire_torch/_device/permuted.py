"""A permutation that is put off, so that values can stay in the order that suits the server.

A convolution wants channels last, and PyTorch has them first. Its images and filters are kept as it
wants them, and elementwise ops, such as an optimiser's, work on them in that order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorwire as tw
from tensorwire._session import Spec

Axes = tuple[int, ...]


def inverse(axes: Sequence[int]) -> Axes:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def reordered(sizes: Sequence[int], axes: Sequence[int]) -> tuple[int, ...]:
    return tuple([sizes[axis] for axis in axes])


def filter_axes(ndim: int) -> Axes:
    return *range(2, ndim), 1, 0


class Permuted(tw.Tensor):
    """`permute_dims(source, axes)`, which is queued only if it is used as it is."""

    __slots__ = ("_queued", "axes", "source")

    def __init__(self, source: tw.Tensor, axes: Axes) -> None:
        self.source, self.axes = source, axes
        self._queued: tw.Tensor | None = None
        # It owns no id.
        self.__del__ = tuple

    def queued(self) -> tw.Tensor:
        if self._queued is None:
            self._queued = tw.permute_dims(self.source, self.axes)
        return self._queued

    @property
    def _id(self) -> int:  # type: ignore[override]
        return self.queued()._id

    @property
    def _spec(self) -> Spec:
        return self.queued()._spec

    @_spec.setter
    def _spec(self, spec: Spec) -> None:
        self.queued()._spec = spec

    @property
    def dtype(self) -> tw.DType:
        return self.source.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return reordered(self.source.shape, self.axes)


def permuted(x: tw.Tensor, axes: Sequence[int]) -> tw.Tensor:
    if type(x) is Permuted:
        axes, x = reordered(x.axes, axes), x.source
    return x if list(axes) == sorted(axes) else Permuted(x, tuple(axes))


def in_stored_order(
    lower: Callable[..., tw.Tensor], out: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> tw.Tensor:
    """Lowers an elementwise op in the order that a permuted operand lies in."""
    axes = next((x.axes for x in args if type(x) is Permuted), None)
    rank = len(out.shape)
    if axes is None or any(isinstance(x, tw.Tensor) and 0 < x.ndim < rank for x in args):
        return lower(out, *args, **kwargs)
    back = inverse(axes)
    args = [permuted(x, back) if isinstance(x, tw.Tensor) and x.ndim else x for x in args]
    return permuted(lower(out._replace(shape=reordered(out.shape, back)), *args, **kwargs), axes)
