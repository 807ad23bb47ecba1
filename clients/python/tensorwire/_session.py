"""A session, and what its server has said of its tensors and ops."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from dataclasses import dataclass
from typing import Any

import msgpack

from . import _errors
from ._channel import Channel
from ._dtypes import BY_NAME, DType
from ._lease import Lease
from ._sealed import Sealed
from ._signatures import SignatureCache
from ._spec import PartialShape
from ._transport import Transport

PROTOCOLS = [1]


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
        transport.awaits_restarts = not transport.is_task
        self.url = transport.url
        self.default_float = default_float
        self.default_device: str = opened["device"]
        self._device_names: dict[str, str] = {self.default_device: self.default_device}
        self.deferred = deferred
        self.channel = Channel(transport, f"/v1/sessions/{opened['session']}")
        self.signatures = SignatureCache[Prepared](opened["prepared_slots"])
        self._specs: weakref.WeakValueDictionary[object, Spec] = weakref.WeakValueDictionary()
        self._stats_requests = 0
        self._is_implicit = False
        # How often `attach` has put other variables behind the user's objects.
        self._rebindings = 0
        self._is_sharing = False
        self._thread = threading.current_thread()
        self._lease = Lease(transport, self.channel.path, opened["lease"])

    @property
    def traces(self) -> list[weakref.WeakValueDictionary[int, object]]:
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
        """Frees the session's tensors. It stops queued work, unless it has kept variables."""
        try:
            if self._is_sharing:
                self.channel.finish()
        finally:
            self._lease.let_lapse()
            with contextlib.suppress(ValueError):
                open_sessions.remove(self)
            self.signatures.clear()
            self.channel.close()

    def _share(self) -> None:
        """Its assignments now outlive it, so none may be left in the queue."""
        if not self._is_sharing:
            self._is_sharing = True
            send = self.channel.send_when_idle
            threading.Thread(target=send, name="tensorwire sender", daemon=True).start()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None and not self.channel.closed:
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
        return self.spec(BY_NAME[fields["dtype"]], as_shape(fields["shape"]), fields["device"])


def as_shape(sizes: list[float | None] | None) -> PartialShape:
    """The server writes a size past 2**32 as a float."""
    return None if sizes is None else tuple(None if size is None else int(size) for size in sizes)


# Oldest first.
open_sessions: list[Session] = []


class Spec:
    """A session makes one for each dtype, shape and device, so they compare by identity."""

    __slots__ = ("__weakref__", "device", "dtype", "free", "session", "shape")

    def __init__(
        self, session: Session, dtype: DType, shape: PartialShape, device: str | None
    ) -> None:
        self.session = session
        self.free = session.channel.freed.append
        self.dtype = dtype
        self.shape = shape
        self.device = device

    def known(self) -> Spec | None:
        """The spec, if it can be had without waiting."""
        return self

    def wait(self) -> Spec:
        return self


class PendingSpec(Spec):
    """The spec of an op's output, until the server has checked the op."""

    __slots__ = ("outcome",)

    def __init__(self, session: Session) -> None:
        self.session = session
        self.free = session.channel.freed.append
        self.outcome: Spec | _errors.Error | None = None

    def known(self) -> Spec | None:
        return self.outcome if isinstance(self.outcome, Spec) else None

    def wait(self) -> Spec:
        while self.outcome is None:
            self.session.channel.flush()
        if isinstance(self.outcome, _errors.Error):
            raise self.session.channel.raising(self.outcome)
        return self.outcome


class LeakedSpec(Spec):
    """The spec of a traced tensor whose trace has ended."""

    __slots__ = ()

    def known(self) -> Spec:
        raise _errors.InvalidArgumentError(
            "this tensor was made while tracing a function, and has no value outside it; "
            "return it from the function, or assign it to a Variable"
        )


@dataclass(slots=True)
class Prepared:
    slot: int
    outputs: tuple[Spec, ...]
    # For each scalar that becomes an integer: its position, and the least and greatest value.
    ranges: tuple[tuple[int, int, int], ...]
    # The op may fail later, so the server wants to know the user's line.
    located: bool
