"""Tapes, functions, optimisers and datasets on the server, which are freed as tensors are."""

from collections.abc import Iterable
from typing import Any

from . import _errors
from ._dispatch import require_session
from ._handle import Handle
from ._session import Session


class Remote:
    def __init__(self, session: Session, id: int | None = None) -> None:
        self.session = session
        self.id = next(session.channel.ids) if id is None else id

    def __del__(self) -> None:
        self.session.channel.freed.append(self.id)

    def __reduce__(self) -> Any:
        raise _errors.DTypeError("it lives on the server, and cannot be copied or pickled")


def ids_in(session: Session, tensors: Iterable[Handle | None]) -> list[int | None]:
    """For a command of `session`. None stays."""
    given = list(tensors)
    for tensor in given:
        if tensor is not None:
            require_session(tensor, session)
    return [None if tensor is None else tensor._id for tensor in given]
