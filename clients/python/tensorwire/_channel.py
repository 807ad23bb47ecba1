"""A session's queue of commands, which goes out as numbered batches."""

from __future__ import annotations

import itertools
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import msgpack

from . import _errors
from ._transport import Transport

Command: TypeAlias = tuple[object, ...]
Listener: TypeAlias = Callable[[Any], None]

FULL_AT_COMMANDS = 4096
FULL_AT_BYTES = 16 << 20
MOST_UNRAISED = 16


class Channel:
    def __init__(self, transport: Transport, path: str) -> None:
        self.transport = transport
        self.path = path
        self.queue: list[Command] = []
        # Finalizers run at any moment, so all that they do is append here.
        self.freed: list[int] = []
        self.ids = itertools.count()
        self.lock = threading.RLock()
        self.closed = False
        self._listeners: dict[int, Listener] = {}
        # `packb` would allocate a fresh buffer for each batch.
        self._packer = msgpack.Packer()
        self._sequence = 0
        self._unanswered: tuple[bytes, list[Command]] | None = None
        self._queued_bytes = 0
        self._unraised: dict[str, _errors.Error] = {}
        self._failed_step: _errors.Error | None = None

    def reserve_ids(self, count: int) -> int:
        """The first of `count` consecutive ids."""
        # One call into C draws them all, so no other thread can draw between them.
        return min(itertools.islice(self.ids, max(count, 1)))

    def post(self, *command: object, size: int = 0) -> None:
        """Queues a command. `size` is the bytes of tensor data in it."""
        self.queue.append(command)
        self._queued_bytes += size
        if len(self.queue) >= FULL_AT_COMMANDS or self._queued_bytes >= FULL_AT_BYTES:
            self.flush()

    def listen(self, command: Command, listener: Listener) -> None:
        """`listener` will get the command's value or error, once the command has been sent."""
        self._listeners[id(command)] = listener

    def ask(self, *command: object, before: tuple[Command, ...] = ()) -> Any:
        """Sends the queue and then the command, and gives the command's value."""
        answers: list[Any] = []
        with self.lock:
            self.listen(command, answers.append)
            self.flush(*before, command)
        if isinstance(answers[0], _errors.Error):
            raise self.raising(answers.pop())
        return answers[0]

    def flush(self, *last: Command) -> None:
        with self.lock:
            if self.closed:
                raise _errors.SessionLost("the session is closed; open a new one with tw.connect")
            # A batch that was interrupted, as by Ctrl-C, may or may not have run. It runs once.
            self._send()
            # Frees are taken first: every use of a freed id is then already in the queue.
            freed = _drain(self.freed)
            commands = _drain(self.queue)
            if freed:
                commands.append(("free", *freed))
            commands += last
            self._queued_bytes = 0
            if commands:
                body = self._packer.pack({"sequence": self._sequence + 1, "commands": commands})
                self._sequence, self._unanswered = self._sequence + 1, (body, commands)
                self._send()

    def raising(self, error: _errors.Error) -> _errors.Error:
        """Notes that the user is about to see `error`."""
        self._unraised.pop(str(error), None)
        if str(self._failed_step) == str(error):
            self._failed_step = None
        return error

    def raise_failed_step(self) -> None:
        if self._failed_step:
            raise self.raising(self._failed_step)

    def raise_unraised(self) -> None:
        errors, self._unraised = list(self._unraised.values()), {}
        if errors:
            raise self.raising(errors[0])

    def _send(self) -> None:
        if self._unanswered is None:
            return
        body, commands = self._unanswered
        reply = self.transport.request("POST", f"{self.path}/batches", body)
        self._unanswered = None
        for result in reply["results"]:
            command = commands[result["at"]]
            outcome = result.get("value")
            if "error" in result:
                outcome = _errors.from_wire(result["error"])
                if len(self._unraised) < MOST_UNRAISED:
                    self._unraised.setdefault(str(outcome), outcome)
                if command[0] == "assign":
                    self._failed_step = outcome
            if listener := self._listeners.pop(id(command), None):
                listener(outcome)
        for message in reply.get("warnings", ()):
            warnings.warn(message, RuntimeWarning, stacklevel=_user_level())


def _user_level() -> int:
    """The `stacklevel` at which the caller's warning names the user's line."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tensorwire."):
        level, frame = level + 1, frame.f_back
    return level


def _drain(items: list[Any]) -> list[Any]:
    """Other threads and finalizers may append meanwhile, so the list is never replaced."""
    taken = items[:]
    del items[: len(taken)]
    return taken
