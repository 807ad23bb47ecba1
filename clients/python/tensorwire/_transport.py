"""Requests to a server, with msgpack bodies and typed errors."""

from __future__ import annotations

from typing import Any

import msgpack

from . import _errors
from ._http import Connection

MSGPACK = "application/msgpack"


class Transport:
    def __init__(
        self, url: str, token: str | None, timeout: float | None, ca_file: str | None
    ) -> None:
        self.url = url if "://" in url else f"http://{url}"
        self.round_trips = 0
        headers = {"Accept": MSGPACK}
        if token:
            headers["Authorization"] = f"Bearer {token.strip()}"
        try:
            self._connection = Connection(self.url, headers, timeout, ca_file)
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
        """Gives the decoded reply or, with `into`, writes the reply's bytes there."""
        # The server may have closed a connection that sat idle. Every request is safe to repeat.
        may_retry = self._connection.is_open
        self.round_trips += 1
        try:
            status, reply_type, content = self._connection.exchange(
                method, path, body, content_type, into
            )
        except TimeoutError:
            message = f"the server at {self.url} did not answer within {self._connection.timeout} s"
            raise _errors.DeadlineExceededError(message) from None
        except OSError as cause:
            if may_retry:
                return self.request(method, path, body, content_type, into)
            raise self._unreachable(str(cause)) from None
        if into is not None and status == 200:
            return None
        if not reply_type.startswith(MSGPACK):
            raise self._unreachable(f"something else answered there, with HTTP status {status}")
        reply = msgpack.unpackb(content)
        if status != 200:
            raise _errors.from_wire(reply["error"])
        return reply

    def close(self) -> None:
        self._connection.close()

    def _unreachable(self, cause: str) -> _errors.Error:
        return _errors.UnavailableError(
            f"cannot reach a tensorwire server at {self.url} ({cause}); start one with "
            "`tensorwire serve`, or set TENSORWIRE_URL to the right address"
        )
