"""Opens sessions, and chooses the default one that ops use."""

from __future__ import annotations

import atexit
import os
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Literal

from . import _errors
from ._dtypes import DTypeLike, as_dtype, float32
from ._session import Session, open_sessions
from ._transport import Transport

# A wrong address should fail sooner than a session that has work to lose.
RETRY_OPENING_FOR = 1.0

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
            transport.connection.close()
            raise
        transport.retry_for = retry_for
        _reopeners[session] = open_session
        open_sessions.append(session)
        session._lease.keep_alive()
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
        if session in open_sessions and not session.traces:
            message = (
                f"{session.channel.lost}; a new session takes its place, with new random state"
            )
            session._lease.let_lapse()
            open_sessions.remove(session)
            session.channel.transport.connection.close()
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        if not (session := _newest()):
            session = (_inherited or connect)()
            session._is_implicit = True
        return session


def _newest() -> Session | None:
    sessions = open_sessions[::-1]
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
    while open_sessions:
        session = open_sessions.pop()
        session.channel.disown()
        # With no signature known, the first op on a parent's tensor raises.
        session.signatures.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)


@atexit.register
def _close_all() -> None:
    for session in open_sessions[:]:
        session.close()
