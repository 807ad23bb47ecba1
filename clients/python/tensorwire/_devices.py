"""Device scopes. The server places ops; the client only says which scope each one is in."""

from __future__ import annotations

import contextlib
from contextvars import ContextVar
from typing import Any, TypeVar

from ._connect import default_session

# A full name. Each thread and each asyncio task has its own.
scope: ContextVar[str | None] = ContextVar("device", default=None)
# For each `with` that is open: the scope around it, and the same for that one.
_around: ContextVar[Any] = ContextVar("scopes around")

S = TypeVar("S", bound="Scope")


class Scope:
    # Ctrl-C can land after any call, but not after a property that is C code.
    _innermost: Any = property(_around.get)

    def _full_name(self) -> str | None:
        raise NotImplementedError

    def __enter__(self: S) -> S:
        name, outer, rest = self._full_name(), scope.get(), _around.get(None)
        try:
            _around.set((outer, rest))
            scope.set(name)
        except BaseException:
            scope.set(outer)
            _around.set(rest)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        outer, rest = self._innermost
        try:
            scope.set(outer)
        finally:
            _around.set(rest)


class device(Scope, contextlib.ContextDecorator):
    """Runs the ops inside the `with` on a device, such as "GPU:0", and makes tensors there.

    Outside any scope, or in `device(None)`, an op runs where its inputs are.
    """

    def __init__(self, name: str | None) -> None:
        self._name = name

    def _full_name(self) -> str | None:
        return None if self._name is None else default_session().find_device(self._name)


def if_given(name: str | None) -> contextlib.AbstractContextManager[object]:
    """The scope of a `device` argument, for which None changes nothing."""
    return contextlib.nullcontext() if name is None else device(name)


def is_parallel(name: str | None) -> bool:
    return name is not None and name.startswith("parallel(")
