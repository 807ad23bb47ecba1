"""Turns PyTorch's strided views into the server's ops, which know nothing of strides.

A storage's value is a dense tensor. Most views are a _box_ of it: the value is reshaped to a
_frame_, and each axis of that is sliced. Any other view is gathered element by element.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

Sizes: TypeAlias = tuple[int, ...]
# Shape, strides and offset.
View: TypeAlias = tuple[Sizes, Sizes, int]

cached = functools.lru_cache(1 << 14)


class Step(NamedTuple):
    """An op of one input, and the shape that it gives."""

    op: str
    attrs: tuple[tuple[str, Any], ...]
    shape: Sizes


class Box(NamedTuple):
    frame: Sizes
    slices: tuple[range, ...]

    @property
    def shape(self) -> Sizes:
        return tuple(map(len, self.slices))


def contiguous(shape: Sequence[int]) -> View:
    strides, size = [], 1
    for length in reversed(shape):
        strides.append(size)
        size *= max(length, 1)
    return tuple(shape), tuple(reversed(strides)), 0


@cached
def extent(view: View) -> int:
    """How many elements its storage must have."""
    shape, strides, offset = view
    if 0 in shape:
        return 0
    return offset + 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))


def _memory_order(view: View) -> list[int]:
    """The axes, outermost first. One that does not move through memory keeps its position."""
    shape, strides, _ = view
    moving = [axis for axis, n in enumerate(shape) if n > 1 and strides[axis]]
    outermost = iter(sorted(moving, key=lambda axis: -strides[axis]))
    return [next(outermost) if axis in moving else axis for axis in range(len(shape))]


def _runs(view: View) -> list[tuple[int, int]]:
    """Lengths and strides, outermost first, with axes that follow on from each other merged."""
    shape, strides, _ = view
    runs: list[tuple[int, int]] = []
    for axis in _memory_order(view):
        length, stride = shape[axis], strides[axis]
        if length > 1 and stride:
            outer = runs.pop()[0] if runs and runs[-1][1] == length * stride else 1
            runs.append((outer * length, stride))
    return runs


@cached
def covers(view: View, total: int) -> bool:
    """Whether it has each of a storage's elements once."""
    return math.prod(view[0]) == total and _runs(view) == ([(total, 1)] if total > 1 else [])


@cached
def box_of(base: View, view: View) -> Box | None:
    """`base` covers the storage. The frame keeps its axes where it can, since merging may copy."""
    total, offset = math.prod(base[0]), view[2]
    cuts = sorted({stride for n, stride in zip(*base[:2], strict=True) if n > 1}, reverse=True)
    frame: list[int] = []
    slices: list[range] = []
    outer = total

    def add_axis(unit: int, length: int, step: int) -> bool:
        nonlocal outer
        start = offset % outer // unit
        frame.append(outer // unit)
        slices.append(range(start, start + (length - 1) * step + 1, step))
        outer = unit
        return slices[-1].stop <= frame[-1]

    runs = _runs(view)
    for length, stride in runs if runs and runs[-1][1] == 1 else [*runs, (1, 1)]:
        unit = math.gcd(stride, outer)
        for cut in cuts:
            is_within = offset % cut + (length - 1) * stride < cut
            if unit < cut < outer and outer % cut == cut % unit == 0 and is_within:
                add_axis(cut, 1, 1)
        if not add_axis(unit, length, stride // unit):
            return None
    if outer > 1:
        add_axis(1, 1, 1)
    return Box(tuple(frame), tuple(slices))


class _Path:
    """Steps from one shape on, with those that undo or repeat each other taken out."""

    def __init__(self, shape: Sizes) -> None:
        self.shapes = [tuple(shape)]
        self.steps: list[Step] = []

    def _add(self, op: str, shape: Sizes, /, **attrs: object) -> _Path:
        self.steps.append(Step(op, tuple(attrs.items()), shape))
        self.shapes.append(shape)
        return self

    def _undo(self, op: str) -> Step | None:
        if not self.steps or self.steps[-1].op != op:
            return None
        self.shapes.pop()
        return self.steps.pop()

    def reshape(self, shape: Sizes) -> _Path:
        self._undo("reshape")
        return self if shape == self.shapes[-1] else self._add("reshape", shape, shape=shape)

    def permute(self, axes: Sequence[int]) -> _Path:
        if earlier := self._undo("permute_dims"):
            axes = [earlier.attrs[0][1][axis] for axis in axes]
        if list(axes) == sorted(axes):
            return self
        shape = tuple(self.shapes[-1][axis] for axis in axes)
        return self._add("permute_dims", shape, axes=tuple(axes))

    def slice(self, box: Box) -> _Path:
        cut = [(axis, x) for axis, x in enumerate(box.slices) if len(x) < box.frame[axis]]
        if not cut:
            return self
        axes, starts, stops, steps = zip(*((at, x.start, x.stop, x.step) for at, x in cut))  # noqa: B905
        self.reshape(box.frame)
        return self._add("slice", box.shape, axes=axes, starts=starts, stops=stops, steps=steps)

    def broadcast(self, shape: Sizes) -> _Path:
        return self if shape == self.shapes[-1] else self._add("broadcast_to", shape, shape=shape)


@cached
def in_memory_order(view: View, shape: Sizes) -> list[Step]:
    """From the elements of `view` to the same as they lie, under `shape`."""
    return _Path(view[0]).permute(_memory_order(view)).reshape(shape).steps


@cached
def reading(base: View, view: View) -> list[Step] | None:
    """From the elements of `base` to those of `view`, if that is a box."""
    box = box_of(base, view)
    if box is None:
        return None
    shape, strides, _ = view
    order = _memory_order(view)
    path = _Path(base[0]).permute(_memory_order(base)).slice(box)
    path.reshape(tuple(shape[axis] if strides[axis] else 1 for axis in order))
    return path.permute([order.index(at) for at in range(len(order))]).broadcast(tuple(shape)).steps
