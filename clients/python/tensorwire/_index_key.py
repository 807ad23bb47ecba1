"""Reads what stands between the brackets of `tensor[key]`, by NumPy's rules."""

from __future__ import annotations

from dataclasses import dataclass
from operator import index
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import _dispatch, _tensor, _transfer
from ._errors import InvalidArgumentError, OutOfRangeError

if TYPE_CHECKING:
    from ._tensor import Tensor

# No axis is this long, so clipping a slice's bounds to it changes nothing.
_FARTHEST = 1 << 52


@dataclass
class Array:
    """Integer indices of rank 1 or more, in a tensor or a NumPy array."""

    indices: Any


@dataclass
class Mask:
    mask: Any
    rank: int


# A tensor among these has rank 0, and acts as an int does.
Item: TypeAlias = "int | Tensor | slice | Array | Mask"


class Key(NamedTuple):
    # They cover every axis, once `new_axes` have been added and all are put in `order`.
    items: list[Item]
    new_axes: tuple[int, ...]
    # Empty if the axes stay as they are.
    order: tuple[int, ...]


def parse(key: Any, shape: tuple[int | None, ...]) -> Key:
    given = [_classify(item) for item in (key if isinstance(key, tuple) else (key,))]
    ellipses = [at for at, item in enumerate(given) if item is Ellipsis]
    if len(ellipses) > 1:
        raise OutOfRangeError("an index can have only one ellipsis")
    used = sum(map(_axes_used, given))
    if used > len(shape):
        raise OutOfRangeError(
            f"a tensor of rank {len(shape)} takes at most {len(shape)} indices, got {used}"
        )
    scattered = _arrays_are_apart(given)
    at = ellipses[0] if ellipses else len(given)
    given[at : at + 1] = [slice(None)] * (len(shape) - used)

    spans: list[tuple[Item, range]] = []
    new_axes: list[int] = []
    axis = 0
    for item in given:
        count = _axes_used(item)
        _require_fit(item, shape[axis - len(new_axes) :][:count])
        if count == 0:
            new_axes.append(axis)
            item = slice(None) if item is None else Mask(_as_vector(item.mask), 1)
        spans.append((item, range(axis, axis := axis + max(count, 1))))
    if scattered:
        spans.sort(key=lambda span: isinstance(span[0], slice))
    order = tuple(axis for _, axes in spans for axis in axes) if scattered else ()
    return Key([item for item, _ in spans], tuple(new_axes), order)


def basic_items(key: Any) -> list[Any] | None:
    """The key's parts, if they are only ints, slices, None and at most one ellipsis."""
    items = key if isinstance(key, tuple) else (key,)
    if not all(type(item) in (int, slice, NoneType, EllipsisType) for item in items):
        return None
    return [_classify(item) for item in items] if items.count(...) <= 1 else None


def _classify(item: Any) -> Any:
    if type(item) is int or item is None or item is Ellipsis:
        return item
    if isinstance(item, slice):
        start, stop, step = (
            None if bound is None else min(max(index(bound), -_FARTHEST), _FARTHEST)
            for bound in (item.start, item.stop, item.step)
        )
        if step == 0:
            raise InvalidArgumentError("a slice's step must not be 0")
        return slice(start, stop, step)
    if isinstance(item, list | tuple) and any(isinstance(x, _tensor.Tensor) for x in item):
        item = _transfer.to_tensor(item, None, _dispatch.session_of(item))
    array: Any
    if isinstance(item, _tensor.Tensor):
        array, kind = item, item.dtype.host.kind
    elif hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
        return index(item)
    else:
        host = np.asarray(item)
        untyped = host.size == 0 and not isinstance(item, np.ndarray)
        array, kind = (host.astype(np.int64), "i") if untyped else (host, host.dtype.kind)
    if kind == "b":
        return Mask(array, array.ndim)
    if kind not in "iu":
        raise OutOfRangeError(
            "an index must be an int, a slice, an ellipsis, None, or an array of ints or bools, "
            f"got {type(item).__name__} of dtype {array.dtype}"
        )
    if array.ndim > 0:
        return Array(array)
    return array if isinstance(array, _tensor.Tensor) else int(array)


def _axes_used(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.rank if isinstance(item, Mask) else 1


def _arrays_are_apart(items: list[Any]) -> bool:
    """If so, the axes that they give come first. Next to an array, an int counts as one."""
    if not any(isinstance(item, Array | Mask) for item in items):
        return False
    places = [
        at
        for at, item in enumerate(items)
        if not (item is None or item is Ellipsis or isinstance(item, slice))
    ]
    return places[-1] - places[0] >= len(places)


def _require_fit(item: Any, sizes: tuple[int | None, ...]) -> None:
    """Checks all that the client can see, since a fault on the server would spoil an assignee."""
    for extreme in _extremes(item):
        if sizes[0] is not None and not -sizes[0] <= extreme < sizes[0]:
            raise OutOfRangeError(f"index {extreme} is out of range for an axis of size {sizes[0]}")
    if isinstance(item, Mask) and any(
        own not in (None, 0, size) and size is not None
        for own, size in zip(item.mask.shape, sizes, strict=True)
    ):
        raise OutOfRangeError(f"a mask of shape {item.mask.shape} cannot index axes of {sizes}")


def _extremes(item: Any) -> tuple[int, ...]:
    if isinstance(item, Array) and isinstance(item.indices, np.ndarray) and item.indices.size:
        return int(item.indices.min()), int(item.indices.max())
    return (item,) if isinstance(item, int) else ()


def _as_vector(mask: Any) -> Any:
    if isinstance(mask, np.ndarray):
        return mask.reshape(1)
    return _dispatch.run("reshape", (mask,), (("shape", 1),))
