"""A line in the terminal that follows a long load or save."""

from __future__ import annotations

import contextlib
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TextIO

from .. import _errors
from .._session import Session

# What ends sooner shows nothing.
QUIET_SECONDS = 0.5
REDRAW_SECONDS = 0.2
BAR_WIDTH = 20
CLEAR_LINE = "\r\x1b[K"

Measure = Callable[[], tuple[int, int]]


def _line(label: str, done: int, total: int) -> str:
    bar = ("#" * (BAR_WIDTH * done // total)).ljust(BAR_WIDTH, "-")
    figures = f" [{bar}] {100 * done // total:3}% of {total / 2**20:,.0f}M"
    # A line that wrapped could not be drawn over.
    room = max(shutil.get_terminal_size().columns - len(figures) - 1, 0)
    return "".join(filter(str.isprintable, label))[:room] + figures


def _follow(label: str, measure: Measure, stream: TextIO, busy: threading.Lock) -> None:
    drawn, pause = False, QUIET_SECONDS
    while not busy.acquire(timeout=pause):
        pause = REDRAW_SECONDS
        with contextlib.suppress(_errors.Error):
            done, total = measure()
            if total and busy.locked():
                print(CLEAR_LINE + _line(label, done, total), end="", file=stream, flush=True)
                drawn = True
    if drawn:
        print(CLEAR_LINE, end="", file=stream, flush=True)


@contextlib.contextmanager
def showing(label: str, measure: Measure) -> Iterator[None]:
    """`measure` gives the bytes that are done, and their total."""
    if sys.stderr is None or not sys.stderr.isatty():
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


def on_server(session: Session) -> Measure:
    def measure() -> tuple[int, int]:
        channel = session.channel
        reply = channel.transport.request_aside("GET", f"{channel.path}/progress", 1.0)
        return int(reply["done"]), int(reply["total"])

    return measure
