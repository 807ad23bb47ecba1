"""What tapes and forward accumulators share. Both live on the server."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from . import _dispatch, _errors
from ._handle import Remote, ids_in
from ._lanes import Command, Lane
from ._sealed import Sealed
from ._session import Session
from ._tensor import Tensor

R = TypeVar("R", bound="Recorder")


class Recorder(Sealed):
    def __init__(self, session: Session, command: str, *options: object) -> None:
        self._remote, self._channel = Remote(session), session.channel
        # While it records: the lane of that thread, and the command that stops it.
        self._open: list[tuple[Lane, Command]] = []
        self._channel.post(command, self._remote.id, *options)

    def __enter__(self: R) -> R:
        if self._open:
            raise _errors.FailedPreconditionError("this tape is already recording")
        lane = self._channel.local.lane
        enter, leave = (lane.tagged((name, self._remote.id)) for name in ("enter", "exit"))
        # Ctrl-C lands at calls, `Sealed`'s among them, so there are none here or in `__exit__`.
        self._open[:] = [(lane, leave)]
        lane.recorders += 1
        self._channel.queue += (enter,)
        return self

    def __exit__(self, *exception: object) -> None:
        [(lane, leave)], self._open[:] = self._open, []
        lane.recorders -= 1
        self._channel.queue += (leave,)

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
        made = [_dispatch.new_handle(Tensor, x._spec, first + at) for at, x in enumerate(likes)]
        found = self._channel.ask(command, first, self._remote.id, *arguments)
        return [x if each is True else None for x, each in zip(made, found, strict=True)], found
