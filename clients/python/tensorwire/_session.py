"""Sessions, and the default one that ops use."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

import msgpack

from . import _errors
from ._channel import Channel
from ._dtypes import BY_NAME, DType, DTypeLike, as_dtype, float32
from ._lease import keep_alive
from ._sealed import Sealed
from ._signatures import SignatureCache
from ._spec import PartialShape, Spec
from ._transport import Transport

if TYPE_CHECKING:
    from ._tensor import Tensor
    from ._variable import Variable

PROTOCOLS = [1]
# A wrong address should fail sooner than a session that has work to lose.
RETRY_OPENING_FOR = 1.0


@dataclass(frozen=True)
class Stats:
    """What a session has used. `kernels_compiled` counts for the whole server."""

    round_trips: int
    live_tensors: int
    bytes_in_use: int
    kernels_compiled: int

    def __getitem__(self, name: str) -> int:
        return int(vars(self)[name])


class Session(Sealed):
    """A connection to a server, and the tensors made through it. `connect` makes one."""

    def __init__(
        self, transport: Transport, default_float: DType, deferred: bool, **options: object
    ) -> None:
        request = {"protocols": PROTOCOLS, "default_float": default_float.name}
        # The key makes a second attempt give the session of the first.
        request["key"] = os.urandom(16).hex()
        body = msgpack.packb(request | {k: v for k, v in options.items() if v is not None})
        opened = transport.request("POST", "/v1/sessions", body)
        transport.is_task = opened.get("tasks", 1) > 1
        self.url = transport.url
        self.default_float = default_float
        self.default_device: str = opened["device"]
        self._device_names: dict[str, str] = {self.default_device: self.default_device}
        self.deferred = deferred
        self.channel = Channel(transport, f"/v1/sessions/{opened['session']}")
        self.signatures = SignatureCache(opened["prepared_slots"])
        self._specs: weakref.WeakValueDictionary[object, Spec] = weakref.WeakValueDictionary()
        self.random_state: Variable | None = None
        self._stats_requests = 0
        self._is_implicit = False
        self._thread = threading.current_thread()
        self._renewing = keep_alive(transport, self.channel.path, opened["lease"])

    @property
    def traces(self) -> list[weakref.WeakValueDictionary[int, Tensor]]:
        """This thread's traces in progress."""
        return self.channel.local.lane.traces

    def sync(self) -> None:
        """Waits for all queued work, and raises an error that no read has raised."""
        try:
            self.channel.ask("sync")
        except _errors.Error as error:
            if self.channel.unraised and not isinstance(error, ConnectionError | TimeoutError):
                self.channel.raise_unraised(error)
            raise
        self.channel.raise_unraised()

    def stats(self) -> Stats:
        """Waits for queued work, then counts. Its own requests are left out of `round_trips`."""
        counts = self.channel.ask("stats")
        self._stats_requests += 1
        return Stats(
            round_trips=self.channel.transport.round_trips - self._stats_requests, **counts
        )

    def close(self) -> None:
        """Stops queued work and frees the session's tensors."""
        with contextlib.suppress(ValueError):
            _open.remove(self)
        if not self.channel.closed:
            self._renewing.set()
        self.signatures.clear()
        self.channel.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            if kind is None and not self.channel.closed:
                self.sync()
        finally:
            self.close()

    def __repr__(self) -> str:
        return f"<tensorwire session at {self.url}{', closed' if self.channel.closed else ''}>"

    def find_device(self, name: str) -> str:
        """The full name of a device such as "GPU:0". The server opens it if it has not yet."""
        if not isinstance(name, str):
            raise _errors.DTypeError(f'a device is a name such as "GPU:0", got {name!r}')
        if name not in self._device_names:
            found = self.channel.ask("device", name)
            self._device_names.update({name: found, found: found})
        return self._device_names[name]

    def spec(self, dtype: DType, shape: PartialShape, device: str | None = None) -> Spec:
        """Only a traced tensor has no device."""
        key = (dtype.name, shape, device)
        return self._specs.get(key) or self._specs.setdefault(key, Spec(self, dtype, shape, device))

    def spec_from_wire(self, fields: dict[str, Any]) -> Spec:
        shape = None if fields["shape"] is None else tuple(map(_size, fields["shape"]))
        return self.spec(BY_NAME[fields["dtype"]], shape, fields["device"])


def _size(size: float | None) -> int | None:
    return None if size is None else int(size)


_open: list[Session] = []
_connecting = threading.RLock()
# How the default session was opened, so that a forked child can open one like it.
_reopeners: weakref.WeakKeyDictionary[Session, Callable[[], Session]] = weakref.WeakKeyDictionary()
_inherited: Callable[[], Session] | None = None


def connect(
    url: str | None = None,
    token: str | None = None,
    *,
    default_float: DTypeLike = float32,
    check: Literal["call", "deferred"] = "call",
    timeout: float | None = None,
    lease: float | None = None,
    retry_for: float = 10.0,
    ca_file: str | None = None,
    copies: Literal["silent", "warn", "refuse"] | None = None,
    fallback: Literal["cpu", "refuse"] | None = None,
) -> Session:
    """Opens a session and makes it the default until it is closed.

    Args:
        url: The server; by default TENSORWIRE_URL. With neither, a private server is started from
            the `tensorwire` on PATH, and ends with this process.
        token: The bearer token; by default TENSORWIRE_TOKEN.
        default_float: The dtype of Python floats and of integer division.
        check: With "call", an op waits for the server the first time that it meets some dtypes and
            shapes, and raises at once. With "deferred", only `.shape` and reads wait and raise.
        timeout: Seconds to wait for each reply before cancelling the work; by default, for ever.
        lease: Seconds that the session outlives this process's last word; by default 30 minutes.
        retry_for: Seconds to keep trying when the server is out of reach or overloaded.
        ca_file: Certificates to trust for an https URL.
        copies: What to do when an op's input is on another device; by default, copy it silently.
        fallback: What to do with an op or dtype that its device lacks; by default, use the CPU.
    """
    if check not in ("call", "deferred"):
        raise _errors.InvalidArgumentError(f'check must be "call" or "deferred", got {check!r}')
    url = (url or os.environ.get("TENSORWIRE_URL", "")).strip()
    token = token or os.environ.get("TENSORWIRE_TOKEN")
    if not url:
        from ._private_server import private_server

        url, token = private_server()

    def open_session() -> Session:
        transport = Transport(url, token, timeout, ca_file, min(retry_for, RETRY_OPENING_FOR))
        options = {"lease": lease, "copies": copies, "fallback": fallback}
        try:
            session = Session(transport, as_dtype(default_float), check == "deferred", **options)
        except BaseException:
            transport.close()
            raise
        transport.retry_for = retry_for
        _reopeners[session] = open_session
        _open.append(session)
        return session

    return open_session()


def default_session() -> Session:
    """The newest open session: this thread's, or else the main thread's, or else any.

    If there is none, it connects, and connects again if that session is lost.
    """
    session = _newest()
    if session and not (session._is_implicit and session.channel.is_lost()):
        return session
    with _connecting:
        if session in _open and not session.traces:
            message = (
                f"{session.channel.lost}; a new session takes its place, with new random state"
            )
            _open.remove(session)
            session._renewing.set()
            session.channel.transport.close()
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        if not (session := _newest()):
            session = (_inherited or connect)()
            session._is_implicit = True
        return session


def _newest() -> Session | None:
    sessions = _open[::-1]
    if len(sessions) > 1:
        for thread in threading.current_thread(), threading.main_thread():
            for session in sessions:
                if session._thread is thread:
                    return session
    return sessions[0] if sessions else None


def devices() -> list[str]:
    """The full names of the default session's devices."""
    found = default_session().channel.transfer("GET", "/v1/devices")
    return [device["name"] for device in found["devices"]]


def _leave_to_parent() -> None:
    global _connecting, _inherited
    if default := _newest():
        _inherited = _reopeners[default]
    _connecting = threading.RLock()
    while _open:
        session = _open.pop()
        session.channel.disown()
        # With no signature known, the first op on a parent's tensor raises.
        session.signatures.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)


@atexit.register
def _close_all() -> None:
    for session in _open[:]:
        session.close()
