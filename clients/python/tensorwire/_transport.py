"""HTTP over one kept-alive connection, with msgpack bodies."""

from __future__ import annotations

import http.client
from typing import Any
from urllib.parse import urlsplit

import msgpack

from . import _errors

MSGPACK = "application/msgpack"


class Transport:
    def __init__(
        self, url: str, token: str | None, timeout: float | None, ca_file: str | None
    ) -> None:
        self.url = url if "://" in url else f"http://{url}"
        self.round_trips = 0
        self._connection = _connection(self.url, timeout, ca_file)
        self._prefix = urlsplit(self.url).path.rstrip("/")
        self._headers = {"Accept": MSGPACK}
        if token:
            self._headers["Authorization"] = f"Bearer {token.strip()}"

    def request(
        self,
        method: str,
        path: str,
        body: bytes | memoryview | None = None,
        content_type: str = MSGPACK,
        into: memoryview | None = None,
    ) -> Any:
        """Gives the decoded reply or, with `into`, writes the reply's bytes there."""
        headers = self._headers if body is None else {**self._headers, "Content-Type": content_type}
        # The server may have closed a connection that sat idle. Every request is safe to repeat.
        for may_retry in (self._connection.sock is not None, False):
            try:
                return self._exchange(method, self._prefix + path, body, headers, into)
            except _errors.Error:
                raise
            except BaseException as cause:
                self.close()
                if isinstance(cause, TimeoutError):
                    waited = self._connection.timeout
                    message = f"the server at {self.url} did not answer within {waited} s"
                    raise _errors.DeadlineExceededError(message) from None
                if not isinstance(cause, OSError | http.client.HTTPException):
                    raise
                if not may_retry:
                    raise _errors.UnavailableError(
                        f"cannot reach a tensorwire server at {self.url} ({cause}); start one with "
                        "`tensorwire serve`, or set TENSORWIRE_URL to the right address"
                    ) from None

    def close(self) -> None:
        self._connection.close()

    def _exchange(
        self,
        method: str,
        path: str,
        body: bytes | memoryview | None,
        headers: dict[str, str],
        into: memoryview | None,
    ) -> Any:
        self.round_trips += 1
        self._connection.request(method, path, body, headers)
        response = self._connection.getresponse()
        if into is not None and response.status == 200:
            if response.readinto(into) != len(into):
                raise http.client.IncompleteRead(b"")
            return None
        content = response.read()
        if not response.getheader("Content-Type", "").startswith(MSGPACK):
            raise http.client.HTTPException(f"it answered HTTP {response.status} in another format")
        reply = msgpack.unpackb(content)
        if response.status != 200:
            raise _errors.from_wire(reply["error"])
        return reply


def _connection(url: str, timeout: float | None, ca_file: str | None) -> http.client.HTTPConnection:
    try:
        parts = urlsplit(url)
        if parts.scheme == "http" and parts.hostname:
            return http.client.HTTPConnection(parts.hostname, parts.port or 80, timeout=timeout)
        if parts.scheme == "https" and parts.hostname:
            import ssl

            context = ssl.create_default_context(cafile=ca_file)
            return http.client.HTTPSConnection(
                parts.hostname, parts.port or 443, timeout=timeout, context=context
            )
    except (ValueError, http.client.InvalidURL):
        pass
    raise _errors.InvalidArgumentError(f"needs a URL such as http://127.0.0.1:7420, got {url!r}")
