"""A session's queue of commands, which goes out as numbered batches."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import msgpack

from . import _errors
from ._faults import Faults, together
from ._lanes import Command, Local, untagged
from ._transport import Transport

Listener: TypeAlias = Callable[[Any], None]

FULL_AT_COMMANDS = 4096
# Another framework's op becomes several of ours, and its step should still take one round trip.
FULL_AT_TRANSLATED = 12_288
FULL_AT_BYTES = 16 << 20
# The server would refuse a much larger batch each time that it was sent.
MOST_COMMANDS = 16_384
MOST_BYTES = 32 << 20
MOST_FREED = 65_536
# Seconds that Ctrl-C, a timeout or `close` may spend on telling the server.
LONGEST_GOODBYE = 2.0
# No server restarts in less time.
QUIET_AFTER = 0.05
# A queue that has not grown for this long is not in the middle of a step.
IDLE_AFTER = 0.1


class Channel:
    def __init__(self, transport: Transport, path: str) -> None:
        self.transport = transport
        self.path = path
        self.queue: list[Command] = []
        self.local = Local(itertools.count(), self.queue)
        # Finalizers run at any moment, so all that they do is append here.
        self.freed: list[int] = []
        self.ids = itertools.count()
        self.lock = threading.RLock()
        self.closed = False
        self._why_closed = "the session is closed; open a new one with tw.connect"
        # A flag and no lock: in Python 3.14, Ctrl-C as a `with` begins can leave its lock held.
        self._exchanging = False
        # The last batch whose work is to be stopped, and whether the server has yet to hear of it.
        self._cancelled = 0
        self._owes_cancel = False
        self._listeners: dict[int, Listener] = {}
        # `packb` would allocate a fresh buffer for each batch.
        self._packer = msgpack.Packer()
        self._sequence = 0
        self._unanswered: tuple[bytes, list[Command]] | None = None
        self._queued_bytes = 0
        self.unraised = Faults()
        # Failed assignments, which no tensor shows.
        self.failed_steps = Faults()
        self.lost: _errors.SessionLost | None = None
        self.last_heard = time.monotonic()

    def reserve_ids(self, count: int) -> int:
        """The first of `count` consecutive ids."""
        # One call into C draws them all, so no other thread can draw between them.
        return next(self.ids) if count < 2 else min(itertools.islice(self.ids, count))

    def post(self, *command: object, size: int = 0) -> None:
        """Queues a command. `size` is the bytes of tensor data in it."""
        self.local.lane.append(command)
        self._queued_bytes += size
        if len(self.queue) >= FULL_AT_COMMANDS or self._queued_bytes >= FULL_AT_BYTES:
            self.flush_full()

    def flush_full(self) -> None:
        """Does nothing in a finalizer that has interrupted this thread's own request."""
        has_room = len(self.queue) < FULL_AT_TRANSLATED and self._queued_bytes < FULL_AT_BYTES
        if has_room and self.local.lane.caller:
            return
        with self.lock:
            if not self._exchanging:
                self.flush()

    def listen(self, command: Command, listener: Listener) -> None:
        """`listener` will get the command's value or error, once the command has been sent."""
        self._listeners[id(command)] = listener

    def ask(self, *command: object, before: tuple[Command, ...] = ()) -> Any:
        """Sends the queue and then the command, and gives the command's value, if any."""
        answers: list[Any] = []
        last, address = (*before, self.local.lane.tagged(command)), id(command)
        with self.lock:
            try:
                self.listen(command, answers.append)
                self._exchange(self._send_queue, last)
            finally:
                self._listeners.pop(address, None)
        if answers and isinstance(answers[0], _errors.Error):
            raise self.raising(answers.pop())
        return answers[0] if answers else None

    def flush(self) -> None:
        with self.lock:
            self._exchange(self._send_queue, ())

    def transfer(self, method: str, path: str, *content: Any, **options: Any) -> Any:
        """Sends the queue, and then a request of its own."""
        with self.lock:
            self.flush()
            return self._exchange(lambda: self.transport.request(method, path, *content, **options))

    def send_when_idle(self) -> None:
        """A thread's loop, for a process that may be killed before it next waits."""
        while not (self.closed or self.lost):
            before = self._sequence, len(self.queue)
            time.sleep(IDLE_AFTER)
            if self.queue and before == (self._sequence, len(self.queue)):
                with contextlib.suppress(_errors.Error):
                    self.flush()

    def finish(self) -> None:
        """Waits for all queued work. The session is about to close, so it only warns."""
        if not (self.closed or self.lost):
            try:
                self.ask("sync")
            except _errors.Error as error:
                message = f"kept variables may lack their last assignments: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=_user_level())

    def close(self) -> None:
        """Needs no lock, so it also stops the work that another thread is waiting for."""
        if self.closed:
            return
        self.closed = True
        with contextlib.suppress(_errors.Error):
            self.transport.request_aside("DELETE", self.path, LONGEST_GOODBYE)
        # A request that is under way closes the connection when it ends.
        if not self._exchanging:
            self.transport.connection.close()

    def is_lost(self) -> bool:
        """Asks the server only if it has hung up since it was last heard."""
        if self.lost or time.monotonic() - self.last_heard < QUIET_AFTER:
            return self.lost is not None
        self.last_heard = time.monotonic()
        try:
            if not self._exchanging and self.transport.connection.was_hung_up():
                self.transport.request_aside("POST", f"{self.path}/lease", LONGEST_GOODBYE)
        except _errors.Error as error:
            self.lost = error if isinstance(error, _errors.SessionLost) else None
        return self.lost is not None

    def disown(self) -> None:
        """A forked child shares the socket and the session, and must leave both to its parent."""
        self._why_closed = (
            "the session belongs to the process that this one was forked from; "
            "pass values to a child as NumPy arrays"
        )
        self.closed, self._exchanging, self.lock = True, False, threading.RLock()
        self.transport.connection.disown()

    def raising(self, error: _errors.Error) -> _errors.Error:
        """Notes that the user is about to see `error`."""
        self.unraised.discard(error)
        self.failed_steps.discard(error)
        return error

    def raise_failed_step(self) -> None:
        if self.failed_steps:
            errors = self.failed_steps.take()
            for error in errors:
                self.unraised.discard(error)
            raise together(errors)

    def raise_unraised(self, *others: _errors.Error) -> None:
        self.failed_steps.take()
        if errors := [*self.unraised.take(), *others]:
            raise together(errors)

    def _exchange(self, talk: Callable[..., Any], *arguments: object) -> Any:
        """Whatever talks on the session's connection goes through here, with the lock held."""
        if self._exchanging:
            raise _errors.FailedPreconditionError(
                "a finalizer or a signal handler cannot wait for a session that it has interrupted"
            )
        try:
            self._exchanging = True
            if self.closed:
                raise _errors.SessionLost(self._why_closed)
            return talk(*arguments)
        except _errors.SessionLost as error:
            self.lost = self.lost if self.closed else error
            raise
        except BaseException as error:
            # Anything but our own errors is Ctrl-C, or what another signal's handler has raised.
            is_own = isinstance(
                error, _errors.Error | Warning | TypeError | ValueError | OverflowError
            )
            # Another framework's program counts on each op that it has called, so those run on.
            is_interrupted = not is_own and not self.local.lane.caller
            if is_interrupted or isinstance(error, _errors.DeadlineExceededError):
                self._cancelled, self._owes_cancel = self._sequence, True
                with contextlib.suppress(_errors.Error):
                    self.transport.request_aside("POST", self._cancel_path(), LONGEST_GOODBYE)
                    self._owes_cancel = False
            raise
        finally:
            # Ctrl-C lands at calls, so this comes before any.
            self._exchanging = False
            if self.closed:
                self.transport.connection.close()
            self.last_heard = time.monotonic()

    def _cancel_path(self) -> str:
        return f"{self.path}/cancel?sequence={self._cancelled}"

    def _send_queue(self, last: tuple[Command, ...]) -> None:
        if self._owes_cancel:
            self.transport.request("POST", self._cancel_path())
            self._owes_cancel = False
        # A batch that was interrupted may or may not have run. Under the same number, it runs once.
        self._send()
        while not self._send_head(last):
            pass

    def _send_head(self, last: tuple[Command, ...]) -> bool:
        """Sends as much as fits in a batch, and says whether that was everything."""
        # Frees are taken first: every use of a freed id is then already in the queue.
        freed = self.freed[:MOST_FREED]
        commands = self.queue[:]
        freed_count, queued_count = len(freed), len(commands)
        if freed:
            commands.append(("free", *freed))
        if is_all := freed_count < MOST_FREED:
            commands += last
        if not commands:
            return True
        while True:
            try:
                body = self._packer.pack({"sequence": self._sequence + 1, "commands": commands})
            except (TypeError, ValueError, OverflowError):
                del self.queue[:queued_count]
                raise
            # Each thread that waits for the lock has added to a queue that was already full.
            if queued_count < 2 or (len(body) <= MOST_BYTES and queued_count <= MOST_COMMANDS):
                break
            is_all, freed_count, queued_count = False, 0, queued_count // 2
            del commands[queued_count:]
        # Python takes Ctrl-C at calls and loops, so these happen together. Others may be appending.
        self._sequence, self._unanswered = self._sequence + 1, (body, commands)
        del self.freed[:freed_count], self.queue[:queued_count]
        self._queued_bytes = 0
        self._send()
        return is_all

    def _send(self) -> None:
        if self._unanswered is None:
            return
        body, commands = self._unanswered
        reply = self.transport.request("POST", f"{self.path}/batches", body)
        for result in reply["results"]:
            command = untagged(commands[result["at"]])
            outcome = result.get("value")
            if "error" in result:
                outcome = _errors.from_wire(result["error"])
                # The user has seen the interruption that a cancel comes from.
                if self._sequence != self._cancelled or outcome.code != "CANCELLED":
                    self.unraised.add(outcome)
                if command[0] in ("assign", "step"):
                    self.failed_steps.add(outcome)
            if listener := self._listeners.get(id(command)):
                listener(outcome)
                del self._listeners[id(command)]
        self._unanswered = None
        for message in reply.get("warnings", ()):
            warnings.warn(message, RuntimeWarning, stacklevel=_user_level())


def _user_level() -> int:
    """The `stacklevel` at which the caller's warning names the user's line."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tensorwire."):
        level, frame = level + 1, frame.f_back
    return level
