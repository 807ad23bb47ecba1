"""Requests to a server, with msgpack bodies, typed errors and retries."""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgpack

from . import _errors
from ._http import EVENTS, Connection, Reply

MSGPACK = "application/msgpack"

FIRST_PAUSE = 0.002
LONGEST_PAUSE = 1.0
# A connection that lasted this long was cut for its silence, as proxies do, and is no outage.
LONG_WAIT = 20.0
# A server that has said it is restarting may take this long to save sessions and start again.
RESTART = 300.0
# When one task dies, mpiexec kills the rest, and nobody is left to say so.
REFUSED_BY_TASK_FOR = 1.0


def _events(chunks: Iterable[bytes]) -> Iterator[Any]:
    import json

    rest = b""
    for chunk in chunks:
        *events, rest = (rest + chunk).split(b"\n\n")
        yield from (json.loads(event.removeprefix(b"data:")) for event in events)


class Transport:
    def __init__(
        self,
        url: str,
        token: str | None,
        timeout: float | None,
        ca_file: str | None,
        retry_for: float,
    ) -> None:
        self.url = url if "://" in url else f"http://{url}"
        self.round_trips = 0
        self.retry_for = retry_for
        self.is_task = False
        self.awaits_restarts = False
        headers = {"Accept": MSGPACK}
        if token:
            headers["Authorization"] = f"Bearer {token.strip()}"
        try:
            self.connection = Connection(self.url, headers, timeout, ca_file)
        except ValueError as error:
            raise _errors.InvalidArgumentError(f"connect: {error}") from None

    def request(
        self,
        method: str,
        path: str,
        body: bytes | memoryview = b"",
        content_type: str = MSGPACK,
        into: memoryview | None = None,
    ) -> Any:
        """Gives the decoded reply or, with `into`, writes the reply's bytes there.

        Every request is safe to repeat, and is repeated until `retry_for` seconds have gone by.
        The first retry is always made, since the server closes a connection that sits idle.
        """
        pause, failing_since, least_patience = 0.0, None, 0.0
        while True:
            self.round_trips += 1
            start, asked_pause, patience = time.monotonic(), 0.0, self.retry_for
            try:
                reply = self.connection.exchange(method, path, body, content_type, into)
            except OSError as cause:
                error = self._failure(cause)
                if self.is_task and isinstance(cause, ConnectionRefusedError):
                    error, patience = self._ended(), min(patience, REFUSED_BY_TASK_FOR)
            else:
                if reply.status == 200 and into is not None:
                    return None
                if reply.status == 200 and reply.content_type.startswith(MSGPACK):
                    return msgpack.unpackb(reply.content)
                error, asked_pause = self._refusal(reply), reply.retry_after
                if reply.status == 503 and self.awaits_restarts:
                    least_patience = RESTART
            now = time.monotonic()
            if failing_since is None or now - start > LONG_WAIT:
                pause, failing_since = 0.0, now
            wait = max(pause, asked_pause)
            if now - failing_since + wait > max(patience, least_patience):
                raise error
            time.sleep(wait)
            pause = min(max(2 * pause, FIRST_PAUSE), LONGEST_PAUSE)

    def request_aside(self, method: str, path: str, seconds: float, body: bytes = b"") -> Any:
        """A brief request on a connection of its own, which any thread may make at any time."""
        aside = copy.copy(self)
        aside.connection, aside.retry_for = self.connection.twin(seconds), 0.1
        aside.awaits_restarts = False
        with contextlib.closing(aside.connection):
            return aside.request(method, path, body)

    def request_once(self, path: str, body: bytes) -> Iterator[Any]:
        """Gives the reply or its events, for a POST that is not safe to repeat.

        It has a connection of its own, and hangs up when the iterator is closed.
        """
        with contextlib.closing(self.connection.twin(self.connection.timeout)) as connection:
            try:
                reply = connection.exchange("POST", path, body, MSGPACK, None)
                if reply.status == 200 and reply.content_type.startswith(MSGPACK):
                    yield msgpack.unpackb(reply.content)
                elif reply.status == 200 and reply.content_type.startswith(EVENTS):
                    yield from _events(reply.chunks or [reply.content])
                else:
                    raise self._refusal(reply)
            except _errors.Error:
                raise
            except OSError as cause:
                raise self._failure(cause) from None
            except ValueError:
                raise self._unreachable("its reply was cut off") from None

    def _failure(self, cause: OSError) -> _errors.Error:
        """Gives an error that is worth a retry, and raises any other."""
        if isinstance(cause, TimeoutError) and cause.errno is None:
            message = f"the server at {self.url} did not answer within {self.connection.timeout} s"
            raise _errors.DeadlineExceededError(message) from None
        # Of the errors of a connection, only that of a certificate is also a ValueError.
        if isinstance(cause, ValueError):
            raise _errors.UnavailableError(
                f"cannot trust the server at {self.url} ({cause}); give connect its `ca_file`"
            ) from None
        return self._unreachable(str(cause))

    def _refusal(self, reply: Reply) -> _errors.Error:
        """Gives an error that is worth a retry, and raises any other."""
        if not reply.content_type.startswith(MSGPACK):
            return self._unreachable(
                f"something else answered there, with HTTP status {reply.status}"
            )
        fields = msgpack.unpackb(reply.content)["error"]
        if not fields.get("retryable"):
            raise _errors.from_wire(fields)
        return _errors.from_wire(fields)

    def _ended(self) -> _errors.Error:
        return _errors.UnavailableError(
            f"the cluster at {self.url} has ended, as it does when any task dies; "
            "launch it again, and resume from a checkpoint"
        )

    def _unreachable(self, cause: str) -> _errors.Error:
        return _errors.UnavailableError(
            f"cannot reach a tensorwire server at {self.url} ({cause}); start one with "
            "`tensorwire serve`, or set TENSORWIRE_URL to the right address (https:// for TLS)"
        )
