"""Device scopes. The server places ops; the client only says which scope each one is in."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from ._connect import default_session

# A full name. Each thread and each asyncio task has its own.
scope: ContextVar[str | None] = ContextVar("device", default=None)


@contextlib.contextmanager
def device(name: str | None) -> Iterator[None]:
    """Runs the ops inside the `with` on a device, such as "GPU:0", and makes tensors there.

    Outside any scope, or in `device(None)`, an op runs where its inputs are.
    """
    token = scope.set(None if name is None else default_session().find_device(name))
    try:
        yield
    finally:
        scope.reset(token)


def if_given(name: str | None) -> contextlib.AbstractContextManager[None]:
    """The scope of a `device` argument, for which None changes nothing."""
    return contextlib.nullcontext() if name is None else device(name)


def is_parallel(name: str | None) -> bool:
    return name is not None and name.startswith("parallel(")
