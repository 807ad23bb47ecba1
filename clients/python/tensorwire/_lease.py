"""Keeps an idle session's lease alive for as long as this process lives."""

from __future__ import annotations

import contextlib
import queue
import threading

from . import _errors
from ._transport import Transport

# Two renewals in a row can then be lost.
RENEWALS_PER_LEASE = 3
SHORTEST_INTERVAL = 0.05
# The server pauses the work of a client that it has not heard for 40 seconds.
LONGEST_INTERVAL = 10.0
LONGEST_REPLY = 10.0


class Lease:
    def __init__(self, transport: Transport, path: str, seconds: float) -> None:
        self._transport, self._path = transport, f"{path}/lease"
        self._interval = min(max(seconds / RENEWALS_PER_LEASE, SHORTEST_INTERVAL), LONGEST_INTERVAL)
        # Ctrl-C inside an Event's `set`, which is Python code, could leave its lock held.
        self._stop: queue.SimpleQueue[None] = queue.SimpleQueue()

    def keep_alive(self) -> None:
        threading.Thread(target=self._renew, name="tensorwire lease", daemon=True).start()

    def let_lapse(self) -> None:
        self._stop.put(None)

    def _renew(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._stop.get(timeout=self._interval)
            try:
                self._transport.request_aside("POST", self._path, LONGEST_REPLY)
            except _errors.SessionLost:
                return
            except _errors.Error:
                continue
