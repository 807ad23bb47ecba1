"""Spells what stands between the brackets of `tensor[key]`. The server has NumPy's rules."""

from __future__ import annotations

from operator import index
from typing import Any

import numpy as np

from . import _dispatch
from ._errors import OutOfRangeError
from ._handle import Handle, is_traced


def spell(x: Handle, key: Any, fills: bool = False) -> tuple[str, list[Any]]:
    """The attr `key` and the operands of the op `index`. `fills` says that a scalar is assigned.

    Whatever may vary in a loop is an operand, so that the loop meets one signature.
    """
    items = [_plain(item) for item in (key if isinstance(key, tuple) else (key,))]
    parts: list[str] = []
    operands: list[Any] = []
    for at, item in enumerate(items):
        given: tuple[Any, ...] = ()
        if item is None or item is ...:
            part = "None" if item is None else "..."
        elif isinstance(item, slice):
            part, given = _slice(item, _size_at(x, items, at))
        elif isinstance(item, np.ndarray) and item.dtype == bool:
            is_alone = sum(isinstance(other, Handle | np.ndarray) for other in items) == 1
            part, given = "?" if fills and is_alone else f"?#{np.count_nonzero(item)}", (item,)
        elif isinstance(item, np.ndarray) and item.size:
            part, given = "?(?..?)", (item, int(item.min()), int(item.max()))
        else:
            part, given = "?", (item,)
        parts.append(part)
        operands += given
    return ",".join(parts), operands


def _plain(item: Any) -> Any:
    if type(item) is int or item is None or item is ... or isinstance(item, Handle):
        return item
    if isinstance(item, slice):
        return slice(*map(_bound, (item.start, item.stop, item.step)))
    if isinstance(item, list | tuple) and any(isinstance(x, Handle) for x in item):
        return _dispatch.convert(Handle, item, None, _dispatch.session_of(item))
    if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
        return index(item)
    array = np.asarray(item)
    if array.size == 0 and not isinstance(item, np.ndarray):
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise OutOfRangeError(
            "an index must be an int, a slice, an ellipsis, None, or an array of ints or bools, "
            f"got {type(item).__name__} of dtype {array.dtype}"
        )
    return array


def _bound(value: Any) -> Any:
    if isinstance(value, Handle) and is_traced(value):
        return value
    return None if value is None else index(value)


def _can_move(item: slice) -> bool:
    """Whether the slice could start elsewhere and keep its length. Others are free views."""
    if item.start is None or item.step == 0:
        return False
    if item.stop is None:
        return item.step not in (None, 1, -1)
    return bool(item.start < 0 or item.stop >= 0)


def _slice(item: slice, size: int | None) -> tuple[str, tuple[int, ...]]:
    if size is None or not _can_move(item):
        bounds = _dispatch.as_attr((item.start, item.stop, item.step), "index")
        return ":".join("" if x is None else str(x) for x in bounds), ()
    taken = range(size)[item]
    return f"?:#{len(taken)}:{taken.step if len(taken) > 1 else 1}", (taken.start,)


def _size_at(x: Handle, items: list[Any], at: int) -> int | None:
    """The size of the axis that an item indexes, if it is known and `x` is not being traced."""
    spec = x._spec.known()
    if spec is None or spec.shape is None or spec.session.traces:
        return None
    if any(item is ... for item in items[:at]):
        axis = len(spec.shape) - sum(map(_axes_used, items[at:]))
    else:
        axis = sum(map(_axes_used, items[:at]))
    return spec.shape[axis] if 0 <= axis < len(spec.shape) else None


def _axes_used(item: Any) -> int:
    if isinstance(item, Handle) and (spec := item._spec.wait()).dtype.name == "bool":
        return len(spec.shape or ())
    if isinstance(item, np.ndarray) and item.dtype == bool:
        return item.ndim
    return 0 if item is None or item is ... else 1
