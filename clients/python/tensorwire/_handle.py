"""The client's end of a tensor: an id, a spec, and a promise to free it."""

from __future__ import annotations

from ._spec import Spec


class Handle:
    __slots__ = ("__weakref__", "_id", "_spec")

    _id: int
    _spec: Spec

    def __del__(self) -> None:
        try:
            self._spec.freed.append(self._id)
        except AttributeError:  # The constructor raised.
            return
