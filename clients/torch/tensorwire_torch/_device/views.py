"""Reads and writes a strided view of a dense value."""

from __future__ import annotations

import math

import tensorwire as tw
from tensorwire._tensor import run

from . import strides
from .permuted import permuted
from .strides import Step, View


def _follow(x: tw.Tensor, steps: list[Step]) -> tw.Tensor:
    for op, attrs, _ in steps:
        x = permuted(x, attrs[0][1]) if op == "permute_dims" else run(op, (x,), attrs)
    return x


def _positions(view: View) -> tw.Tensor:
    shape, steps, offset = view
    positions = tw.full((), offset)
    for length, step in zip(shape, steps, strict=True):
        positions = tw.expand_dims(positions, axis=-1) + tw.arange(length) * step
    return positions


def flattened(value: tw.Tensor, base: View) -> tw.Tensor:
    return _follow(value, strides.in_memory_order(base, (math.prod(base[0]),)))


def read(value: tw.Tensor, base: View, view: View) -> tw.Tensor:
    """`value` has the elements of `base`, which covers the storage."""
    steps = strides.reading(base, view)
    if steps is None:
        return tw.take(flattened(value, base), _positions(view))
    return _follow(value, steps)


def without_repeats(value: tw.Tensor, view: View) -> tuple[tw.Tensor, View]:
    """Keeps one element along each axis that is broadcast."""
    shape, steps, offset = view
    for axis, (length, step) in enumerate(zip(shape, steps, strict=True)):
        if length > 1 and not step:
            value = tw.raw.slice(value, axis, 0, 1, 1)
    return value, (
        tuple(n if step else 1 for n, step in zip(shape, steps, strict=True)),
        steps,
        offset,
    )


def write(value: tw.Tensor, base: View, view: View, new: tw.Tensor) -> tuple[tw.Tensor, View]:
    """The storage's next value, and the view that it has the elements of."""
    box = strides.box_of(base, view)
    if box is None or math.prod(box.shape) != math.prod(view[0]):
        flat = tw.scatter(flattened(value, base), _positions(view), new)
        return flat, strides.contiguous((math.prod(base[0]),))
    frame = _follow(value, strides.in_memory_order(base, box.frame))
    new = _follow(new, strides.in_memory_order(view, box.shape))
    key = ", ".join(f"{x.start}:{x.stop}:{x.step}" for x in box.slices)
    return tw.raw.index_put(frame, key, (), new), strides.contiguous(box.frame)
