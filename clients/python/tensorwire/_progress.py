"""A line in the terminal or notebook that follows a long transfer, load or save."""

from __future__ import annotations

import contextlib
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TextIO

from . import _errors
from ._session import Session

# What ends sooner shows nothing.
QUIET_SECONDS = 0.5
REDRAW_SECONDS = 0.2
BAR_WIDTH = 20

Measure = Callable[[], tuple[int, int]]


def _line(label: str, done: int, total: int) -> str:
    bar = ("#" * (BAR_WIDTH * done // total)).ljust(BAR_WIDTH, "-")
    figures = f" [{bar}] {100 * done // total:3}% of {total / 2**20:,.0f}M"
    # A line that wrapped could not be drawn over.
    room = max(shutil.get_terminal_size().columns - len(figures) - 1, 0)
    return "".join(filter(str.isprintable, label))[:room] + figures


def _follow(label: str, measure: Measure, stream: TextIO, busy: threading.Lock) -> None:
    # Spaces clear the line, since a notebook knows no escape codes for that.
    width, pause = 0, QUIET_SECONDS
    while not busy.acquire(timeout=pause):
        pause = REDRAW_SECONDS
        with contextlib.suppress(_errors.Error):
            done, total = measure()
            if total and busy.locked():
                line = _line(label, done, total).ljust(width)
                print(f"\r{line}", end="", file=stream, flush=True)
                width = len(line)
    if width:
        print(f"\r{' ' * width}\r", end="", file=stream, flush=True)


def _is_watched(stream: TextIO) -> bool:
    return type(stream).__module__.startswith("ipykernel.") or stream.isatty()


@contextlib.contextmanager
def showing(label: str, measure: Measure) -> Iterator[None]:
    """`measure` gives the bytes that are done, and their total."""
    if sys.stderr is None or not _is_watched(sys.stderr):
        yield
        return
    # Unlike an Event, a lock's `with` tells the thread to end wherever Ctrl-C lands.
    busy = threading.Lock()
    thread = threading.Thread(target=_follow, args=(label, measure, sys.stderr, busy), daemon=True)
    try:
        with busy:
            thread.start()
            yield
    finally:
        if thread.is_alive():
            thread.join()


def on_wire(session: Session) -> Measure:
    return lambda: session.channel.transport.connection.progress


def on_server(session: Session) -> Measure:
    def measure() -> tuple[int, int]:
        channel = session.channel
        reply = channel.transport.request_aside("GET", f"{channel.path}/progress", 1.0)
        return int(reply["done"]), int(reply["total"])

    return measure
