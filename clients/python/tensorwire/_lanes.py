"""Each thread has a lane, so that its tapes and traces see only its own ops."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TypeAlias

Command: TypeAlias = tuple[object, ...]


class Lane:
    """All lanes feed one queue, so what one thread has made, another can use at once."""

    __slots__ = (
        "append",
        "autocast",
        "caller",
        "number",
        "recorders",
        "trace_starts",
        "traces",
    )

    def __init__(self, number: int, queue: list[Command]) -> None:
        self.number = number
        # How many tapes and accumulators are open.
        self.recorders = 0
        # The half float that products run in, if any.
        self.autocast: str | None = None
        # Set while another framework translates an op that it has checked, so that nothing waits.
        # It gives the line of that framework's user.
        self.caller: Callable[[], str | None] | None = None
        # For each trace in progress, the tensors that it has made, by address.
        # `trace_starts` has the first id of each, after which come its uploads.
        self.traces: list[weakref.WeakValueDictionary[int, object]] = []
        self.trace_starts: list[int] = []
        self.append: Callable[[Command], None] = (
            (lambda command: queue.append(("in", number, command))) if number else queue.append
        )

    def tagged(self, command: Command) -> Command:
        """The first lane is the server's default, and needs no tag."""
        return ("in", self.number, command) if self.number else command


def untagged(command: Command) -> Command:
    return command[2] if command[0] == "in" else command  # type: ignore[return-value]


class Local(threading.local):
    """Its `lane` is that of the thread that asks."""

    def __init__(self, numbers: Iterator[int], queue: list[Command]) -> None:
        self.lane = Lane(next(numbers), queue)
