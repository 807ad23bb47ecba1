"""One kept-alive HTTP/1.1 connection.

`http.client` spends longer on a reply's headers than the server spends on a small step.
"""

from __future__ import annotations

import contextlib
import copy
import io
import os
import selectors
import socket
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, urlsplit

if TYPE_CHECKING:
    import ssl

DEFAULT_PORTS = {"http": 80, "https": 443}
LONGEST_LINE = 65536
# Smaller bodies are joined to their head, so that a request is one packet and one wake-up.
MOST_JOINED_BYTES = 1 << 18
# A long body moves in pieces of this size, so that its progress can be told.
PIECE_BYTES = 1 << 22
LONGEST_CONNECT = 10.0
EVENTS = "text/event-stream"


class Reply(NamedTuple):
    status: int
    content_type: str
    content: bytes
    retry_after: float
    # The content of a stream of events, which is read as it comes.
    chunks: Iterable[bytes] = ()


class Connection:
    def __init__(
        self, url: str, headers: dict[str, str], timeout: float | None, ca_file: str | None
    ) -> None:
        parts = urlsplit(url)
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
            raise ValueError(f"needs a URL such as http://127.0.0.1:7420, got {url!r}")
        headers = {"Host": parts.netloc.rpartition("@")[2], **headers}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise ValueError("the host and the token must be printable ASCII")
        self.timeout = timeout
        # The bytes of a long body that have moved, and their total.
        self.progress = (0, 0)
        self._address = (parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme])
        self._tls = _trusting(ca_file) if parts.scheme == "https" else None
        self._prefix = quote(parts.path.rstrip("/"), safe="/%")
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._open: tuple[socket.socket, io.BufferedReader] | None = None

    def twin(self, timeout: float | None) -> Connection:
        """Another connection to the same server."""
        twin = copy.copy(self)
        twin.timeout, twin._open = timeout, None
        return twin

    def was_hung_up(self) -> bool:
        """Between exchanges, there is nothing to read but the end. Any thread may ask."""
        parts = self._open
        with selectors.DefaultSelector() as selector, contextlib.suppress(OSError, ValueError):
            if parts:
                selector.register(parts[0], selectors.EVENT_READ)
                return bool(selector.select(0))
        return True

    def exchange(
        self,
        method: str,
        path: str,
        body: bytes | memoryview,
        content_type: str,
        into: memoryview | None,
    ) -> Reply:
        """A 200's content goes to `into`, if given."""
        described = (
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n" if body else ""
        )
        head = f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}{described}\r\n".encode()
        try:
            stream, reader = self._open or self._connect()
            if len(body) <= MOST_JOINED_BYTES:
                stream.sendall(head + body)
            else:
                stream.sendall(head)
                for piece in self._pieces(memoryview(body)):
                    stream.sendall(piece)
            return _read_reply(reader, None if into is None else self._pieces(into))
        except BaseException:
            # A reply may be half read, or still to come.
            self.close()
            raise
        finally:
            self.progress = (0, 0)

    def _pieces(self, whole: memoryview) -> Iterator[memoryview]:
        for at in range(0, len(whole), PIECE_BYTES):
            self.progress = (at, len(whole))
            yield whole[at : at + PIECE_BYTES]

    def close(self) -> None:
        parts, self._open = self._open or (), None
        for part in parts:
            part.close()

    def disown(self) -> None:
        """For a forked child. It leaves the reader alone, whose lock a lost thread may hold."""
        if self._open and self._open[0].fileno() >= 0:
            os.close(self._open[0].detach())
        self._parents, self._open = self._open, None

    def _connect(self) -> tuple[socket.socket, io.BufferedReader]:
        try:
            limit = min(self.timeout or LONGEST_CONNECT, LONGEST_CONNECT)
            stream = socket.create_connection(self._address, limit)
        except TimeoutError:
            raise ConnectionError("connecting timed out") from None
        stream.settimeout(self.timeout)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            stream = self._tls.wrap_socket(stream, server_hostname=self._address[0])
        self._open = stream, stream.makefile("rb")
        return self._open


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    import ssl

    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ValueError(f"ca_file needs PEM certificates, got {ca_file!r}: {error}") from None


def _read_reply(reader: io.BufferedReader, into: Iterable[memoryview] | None) -> Reply:
    first = reader.readline(LONGEST_LINE)
    if not first:
        raise ConnectionResetError("the connection was closed")
    headers = {}
    while (line := reader.readline(LONGEST_LINE)) not in (b"\r\n", b"\n"):
        if not line:
            raise ConnectionResetError("the connection was closed in the middle of a reply")
        name, _, value = line.lower().partition(b":")
        headers[name] = value.strip()
    content_type = headers.get(b"content-type", b"").decode("latin-1")
    try:
        status = int(first[9:12])
        chunked = headers.get(b"transfer-encoding") == b"chunked"
        length = 0 if chunked else int(headers[b"content-length"])
        content = b""
        if into is not None and status == 200:
            source = io.BytesIO(b"".join(_read_chunks(reader))) if chunked else reader
            for piece in into:
                _require_whole(source.readinto(piece), len(piece))
        elif chunked and content_type.startswith(EVENTS):
            return Reply(status, content_type, b"", 0, _read_chunks(reader))
        elif chunked:
            content = b"".join(_read_chunks(reader))
        else:
            content = reader.read(length)
            _require_whole(len(content), length)
    except (ValueError, KeyError):
        raise ConnectionError("the reply was not whole HTTP") from None
    pause = headers.get(b"retry-after", b"")
    return Reply(status, content_type, content, int(pause) if pause.isdigit() else 0)


def _read_chunks(reader: io.BufferedReader) -> Iterator[bytes]:
    """The server sends only events in chunks, but a proxy may send anything so."""
    while size := int(reader.readline(LONGEST_LINE).partition(b";")[0], 16):
        yield reader.read(size)
        reader.readline(LONGEST_LINE)
    while reader.readline(LONGEST_LINE).rstrip():
        pass


def _require_whole(got: int, length: int) -> None:
    if got != length:
        raise ConnectionResetError("the connection was closed in the middle of a reply")
