"""Keeps an idle session's lease alive for as long as this process lives."""

from __future__ import annotations

import threading

from . import _errors
from ._transport import Transport

# Two renewals in a row can then be lost.
RENEWALS_PER_LEASE = 3
SHORTEST_INTERVAL = 0.05
LONGEST_REPLY = 10.0


def keep_alive(transport: Transport, path: str, lease: float) -> threading.Event:
    """Renews until the event is set or the session is lost."""
    stopped = threading.Event()

    def renew() -> None:
        while not stopped.wait(max(lease / RENEWALS_PER_LEASE, SHORTEST_INTERVAL)):
            try:
                transport.request_aside("POST", f"{path}/lease", LONGEST_REPLY)
            except _errors.SessionLost:
                return
            except _errors.Error:
                continue

    threading.Thread(target=renew, name="tensorwire lease", daemon=True).start()
    return stopped
