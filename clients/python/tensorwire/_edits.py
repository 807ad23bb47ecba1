"""What a traced function does to its arguments is done again to those of each call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _errors, _nest
from ._tensor import Tensor


@dataclass(frozen=True)
class _Kept:
    """Stands for the item that a container had under this key."""

    key: Any


def _items(container: Any) -> dict[Any, Any]:
    if not isinstance(container, list | dict):
        return _nest.attributes_of(container)
    return dict(container if isinstance(container, dict) else enumerate(container))


class Watch:
    """Make it before the function runs. `edits` then gives a nest to add to its results."""

    def __init__(self, containers: Sequence[Any], leaves: Sequence[Any]) -> None:
        self._containers = [(each, _items(each)) for each in containers]
        self._tensors = {at: (x, x._id) for at, x in enumerate(leaves) if type(x) is Tensor}

    def edits(self) -> tuple[dict[int, Tensor], dict[int, dict[Any, Any]]] | None:
        tensors = {at: x for at, (x, before) in self._tensors.items() if x._id != before}
        contents = {}
        for at, (container, before) in enumerate(self._containers):
            now = _items(container)
            if list(now) != list(before) or any(now[key] is not before[key] for key in now):
                keys = {id(item): _Kept(key) for key, item in before.items()}
                contents[at] = {
                    key: _Kept(key) if before.get(key, self) is item else keys.get(id(item), item)
                    for key, item in now.items()
                }
        return (tensors, contents) if tensors or contents else None


def require_distinct(written: Sequence[int], leaves: Sequence[Any]) -> None:
    for at in written:
        if isinstance(leaves[at], Tensor) and sum(leaf is leaves[at] for leaf in leaves) > 1:
            raise _errors.InvalidArgumentError(
                "the function changes an argument in place, and that tensor is passed twice; "
                "pass a copy, `tw.asarray(t, copy=True)`"
            )


def apply(edits: Any, containers: Sequence[Any], leaves: Sequence[Any]) -> None:
    """A NumPy array was copied to the server, and stays as it is."""
    tensors, contents = edits
    for at, value in tensors.items():
        if isinstance(leaves[at], Tensor):
            leaves[at]._replace(value)
    for at, new in contents.items():
        container, old = containers[at], _items(containers[at])
        items = {key: old[x.key] if isinstance(x, _Kept) else x for key, x in new.items()}
        if isinstance(container, list):
            container[:] = items.values()
            continue
        if not isinstance(container, dict):
            for name in old.keys() - items.keys():
                object.__delattr__(container, name)
            for name, item in items.items():
                object.__setattr__(container, name, item)
            continue
        try:
            container.clear()
        finally:
            container.update(items)
