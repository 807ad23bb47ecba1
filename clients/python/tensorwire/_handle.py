"""The client's end of a tensor: an id, a spec, and a promise to free it."""

from __future__ import annotations

from typing import TypeVar

from ._session import Spec

H = TypeVar("H", bound="Handle")


class Handle:
    __slots__ = ("__weakref__", "_id", "_spec")

    _id: int
    _spec: Spec

    @classmethod
    def _wrap(cls: type[H], spec: Spec, id: int) -> H:
        tensor = object.__new__(cls)
        tensor._id, tensor._spec = id, spec
        return tensor

    def _as_operand(self) -> tuple[object, object]:
        """Its part in an op's signature, and its part in the command."""
        return self._spec, self._id

    def __del__(self) -> None:
        try:
            self._spec.freed.append(self._id)
        except AttributeError:  # The constructor raised.
            return


def mark_traced(tensor: Handle) -> None:
    """If the tensor outlives the trace, using it will raise at once."""
    tensor._spec.session.traces[-1][id(tensor)] = tensor


def is_traced(tensor: Handle) -> bool:
    return any(id(tensor) in made for made in tensor._spec.session.traces)
