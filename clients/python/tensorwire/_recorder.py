"""What tapes and forward accumulators share. Both live on the server."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from . import _dispatch, _errors
from ._lanes import Lane
from ._remote import Remote, ids_in
from ._sealed import Sealed
from ._session import Session
from ._tensor import Tensor

R = TypeVar("R", bound="Recorder")


class Recorder(Sealed):
    def __init__(self, session: Session, command: str, *options: object) -> None:
        self._remote, self._channel = Remote(session), session.channel
        # That of the thread whose ops it is recording, if any.
        self._lane: Lane | None = None
        self._channel.post(command, self._remote.id, *options)

    def __enter__(self: R) -> R:
        if self._lane:
            raise _errors.FailedPreconditionError("this tape is already recording")
        lane = self._channel.local.lane
        self._lane = lane
        lane.append(("enter", self._remote.id))
        lane.recorders += 1
        return self

    def __exit__(self, *exception: object) -> None:
        if lane := self._lane:
            self._lane = None
            lane.recorders -= 1
            lane.append(("exit", self._remote.id))

    def _ids(self, action: str, tensors: Sequence[Any]) -> list[int | None]:
        for x in tensors:
            if not isinstance(x, Tensor):
                kind = type(x).__name__
                raise _errors.DTypeError(f"{action}: needs tensors, got a {kind}; use tw.asarray")
        return ids_in(self._remote.session, tensors)

    def _derivatives(
        self, command: str, likes: Sequence[Tensor], *arguments: object
    ) -> tuple[list[Tensor | None], list[Any]]:
        """Asks for a tensor like each of `likes`. Also gives True, or why not, for each."""
        first = self._channel.reserve_ids(len(likes))
        # They own their ids from the start, and so free them whatever becomes of the command.
        made = [_dispatch.new_handle(Tensor, x._spec, first + at) for at, x in enumerate(likes)]
        found = self._channel.ask(command, first, self._remote.id, *arguments)
        return [x if each is True else None for x, each in zip(made, found, strict=True)], found
