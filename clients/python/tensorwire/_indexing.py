"""`tensor[key]`, as ops."""

from __future__ import annotations

from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _dispatch, _errors
from ._handle import Handle

if TYPE_CHECKING:
    from ._tensor import Tensor


def get_item(x: Tensor, key: Any) -> Tensor:
    items = _expand(key if isinstance(key, tuple) else (key,), x.ndim)
    picks = [item for item in items if item is not None]
    if sum(isinstance(pick, Handle | np.ndarray | list) for pick in picks) > 1:
        raise _errors.UnimplementedError("index with at most one array; use tw.take for each axis")
    result = x
    new_axes, position = [], 0
    for item in items:
        if item is None:
            new_axes.append(position)
            position += 1
            continue
        axis = position - len(new_axes)
        rank = result.ndim
        result = _pick(result, axis, item)
        position += result.ndim - rank + 1
    if new_axes:
        return _dispatch.run("expand_dims", (result,), (("axis", tuple(new_axes)),))
    return _dispatch.run("identity", (x,)) if result is x else result


def _expand(items: tuple[Any, ...], rank: int) -> list[Any]:
    """Replaces the ellipsis with whole slices."""
    ellipses = [at for at, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1:
        raise _errors.OutOfRangeError("an index can have only one ellipsis")
    if used > rank:
        raise _errors.OutOfRangeError(
            f"a tensor of rank {rank} takes at most {rank} indices, got {used}"
        )
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[slice(None)] * (rank - used), *items[at + 1 :]]


def _pick(x: Tensor, axis: int, item: Any) -> Tensor:
    size = x.shape[axis]
    if isinstance(item, slice):
        return _slice(x, axis, item)
    if isinstance(item, int | np.integer) and size is not None and not -size <= item < size:
        raise _errors.OutOfRangeError(f"index {item} is out of range for an axis of size {size}")
    return _dispatch.run("take", (x, item), (("axis", axis),))


def _slice(x: Tensor, axis: int, item: slice) -> Tensor:
    size = x.shape[axis]
    if item.start is item.stop is item.step is None:
        return x
    if size is None or x._spec.session.traces:
        start, stop, step = (
            None if b is None else index(b) for b in (item.start, item.stop, item.step)
        )
        attrs = (
            ("axes", axis),
            ("starts", (start,)),
            ("stops", (stop,)),
            ("steps", 1 if step is None else step),
        )
        return _dispatch.run("slice", (x,), attrs)
    # The start is data, so a loop over minibatches meets one signature.
    taken = range(*item.indices(size))
    step = taken.step if len(taken) > 1 else 1
    return _dispatch.run(
        "slice_at", (x, taken.start), (("axis", axis), ("length", len(taken)), ("step", step))
    )
