"""`tensor[key]` and `tensor[key] = value`, as ops.

A key becomes a chain of steps. Each takes a part of a tensor, and can put a new part back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _dispatch
from ._index_key import Array, Item, Mask, basic_items, parse

if TYPE_CHECKING:
    from ._tensor import Tensor, TensorLike


class Step(NamedTuple):
    part: Tensor
    # Gives the tensor that the part came from, with a new part in its place.
    put_back: Callable[[Tensor], Tensor]


def get_item(x: Tensor, key: Any) -> Tensor:
    if x._spec.known() is None and (items := basic_items(key)):
        return _without_shape(x, items)
    steps = list(_steps(x, key, None))
    return steps[-1].part if steps else _op("identity", x)


def _without_shape(x: Tensor, items: list[Any]) -> Tensor:
    """Spares a deferred session the wait for `x.shape`, and leaves the checks to the server."""

    def numbered(items: list[Any]) -> list[tuple[int, Any]]:
        """Axes after an ellipsis count from the end."""
        cut = items.index(...) if ... in items else len(items)
        return [*enumerate(items[:cut]), *enumerate(items[cut + 1 :], cut + 1 - len(items))]

    used = numbered([item for item in items if item is not None])
    ranges = [item if isinstance(item, slice) else slice(None) for _, item in used]
    x = _op(
        "slice",
        x,
        axes=tuple(axis for axis, _ in used),
        starts=tuple(item.start for item in ranges),
        stops=tuple(item.stop for item in ranges),
        steps=tuple(item.step or 1 for item in ranges),
    )
    # From the middle outwards, so that the other axes keep their numbers.
    for axis, item in sorted(used, key=lambda pair: -abs(pair[0])):
        if isinstance(item, int):
            x = _op("take", x, item, axis=axis)
    kept = numbered([item for item in items if not isinstance(item, int)])
    new_axes = tuple(axis for axis, item in kept if item is None)
    return _op("expand_dims", x, axis=new_axes) if new_axes else x


def with_item(x: Tensor, key: Any, value: TensorLike) -> Tensor:
    """`x` as it would be after `x[key] = value`."""
    if isinstance(value, list | tuple | range):
        value = _dispatch.upload_beside(value, x.dtype, x._spec.session, None, (x,))
    steps = list(_steps(x, key, np.ndim(value)))
    result = _op("fit_like", value, steps[-1].part if steps else x, dtype=x.dtype)
    for step in reversed(steps):
        result = step.put_back(result)
    return result


def _op(name: str, *operands: TensorLike, **attrs: object) -> Tensor:
    return _dispatch.run(name, operands, tuple(attrs.items()))


def _steps(x: Tensor, key: Any, value_rank: int | None) -> Iterator[Step]:
    """`value_rank` is that of the value being assigned, if there is one."""
    items, new_axes, order = parse(key, x.shape)

    def advance(step: Step) -> Step:
        nonlocal x
        x = step.part
        return step

    if new_axes:
        yield advance(_reshaped(x, _op("expand_dims", x, axis=new_axes)))
    if order:
        yield advance(_permuted(x, order))
    arrays_left = sum(isinstance(item, Array | Mask) for item in items)
    # Index arrays wait here, on the axes from `axis` on, to be applied together.
    axis, waiting = 0, list[Any]()
    for at, item in enumerate(items):
        if isinstance(item, slice):
            if item.start is not None or item.stop is not None or item.step is not None:
                yield advance(_sliced(x, axis, item))
            axis += 1
        elif not isinstance(item, Array | Mask):
            yield advance(_taken(x, axis + len(waiting), item))
        elif (
            isinstance(item, Mask)
            and arrays_left == 1
            and not waiting
            and 0 not in item.mask.shape
            and _fills(items[at:], value_rank)
        ):
            yield advance(_masked(x, axis, item))
            axis += item.rank
        else:
            if isinstance(item, Mask) and item.rank > 1:
                merged = _op("merge_axes", x, axis=axis + len(waiting), count=item.rank)
                yield advance(_reshaped(x, merged))
            waiting.append(_flat_nonzero(item.mask) if isinstance(item, Mask) else item.indices)
            arrays_left -= 1
            if arrays_left > 0:
                continue
            indices = waiting[0]
            if len(waiting) > 1:
                indices = _op("ravel_index", x, *waiting, axis=axis)
                yield advance(_reshaped(x, _op("merge_axes", x, axis=axis, count=len(waiting))))
            yield advance(_taken(x, axis, indices))
            axis += indices.ndim
            waiting = []


def _fills(items: list[Item], value_rank: int | None) -> bool:
    """Whether each element that the leading mask picks is given the same value."""
    return value_rank is not None and value_rank <= sum(isinstance(x, slice) for x in items)


def _flat_nonzero(mask: Any) -> Any:
    # A key that is already on the client keeps its size known, in a trace too.
    if isinstance(mask, np.ndarray):
        return np.flatnonzero(mask)
    return _dispatch.run_many("nonzero", (_op("reshape", mask, shape=-1),), (), 1)[0]


def _reshaped(x: Tensor, part: Tensor) -> Step:
    return Step(part, lambda new: _op("reshape_like", new, x))


def _permuted(x: Tensor, order: tuple[int, ...]) -> Step:
    inverse = tuple(map(order.index, range(len(order))))
    return Step(
        _op("permute_dims", x, axes=order), lambda new: _op("permute_dims", new, axes=inverse)
    )


def _taken(x: Tensor, axis: int, indices: TensorLike) -> Step:
    return Step(
        _op("take", x, indices, axis=axis), lambda new: _op("scatter", x, indices, new, axis=axis)
    )


def _masked(x: Tensor, axis: int, item: Mask) -> Step:
    """Assigns everywhere, then keeps what the mask picks. No size depends on its values."""
    later_axes = tuple(range(axis + item.rank - x.ndim, 0))
    mask = _op("expand_dims", item.mask, axis=later_axes) if later_axes else item.mask
    return Step(x, lambda new: _op("where", _op("broadcast_like", mask, x), new, x))


def _can_move(item: slice) -> bool:
    """Whether the slice could start elsewhere and keep its length. Others are free views."""
    if item.start is None:
        return False
    if item.stop is None:
        return item.step not in (None, 1, -1)
    return bool(item.start < 0 or item.stop >= 0)


def _sliced(x: Tensor, axis: int, item: slice) -> Step:
    size = x.shape[axis]
    step = 1 if item.step is None else item.step
    if size is None or x._spec.session.traces or not _can_move(item):

        def cut(whole: Tensor, along: int) -> Tensor:
            bounds = {"starts": (item.start,), "stops": (item.stop,), "steps": step}
            return _op("slice", whole, axes=along, **bounds)
    else:
        # The start is data, so a loop over minibatches meets one signature.
        taken = range(*item.indices(size))

        def cut(whole: Tensor, along: int) -> Tensor:
            stride = step if len(taken) > 1 else 1
            return _op("slice_at", whole, taken.start, axis=along, length=len(taken), step=stride)

    def put_back(new: Tensor) -> Tensor:
        return _op("scatter", x, cut(_op("positions", x, axis=axis), 0), new, axis=axis)

    return Step(cut(x, axis), put_back)
