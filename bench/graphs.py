"""Measures long functions: their first and later calls, and what their planning does to others."""

import http.client
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from urllib.parse import urlsplit

import numpy as np
from scaling import ROUNDS, new_server, report, seconds_of

import tensorwire as tw

PROBE_SECONDS = 0.005


def chain(ops: int) -> Callable[[], object]:
    """Traces so many ops, constants included, on a few numbers. Gives a call that waits."""

    @tw.function
    def long(x: tw.Tensor) -> tw.Tensor:
        y = x
        for _ in range(ops // 5 - 1):
            y = tw.tanh(y @ x) * 0.5 + x
        return tw.sum(y)

    x = tw.asarray(np.eye(4, dtype="float32"))
    long.graph(x)
    tw.default_session().sync()
    return lambda: float(long(x))


def probe(url: str, pipe: Connection) -> None:
    """Times each probe from when it was sent and from when it was due, which counts a backlog."""
    link, delays = http.client.HTTPConnection(urlsplit(url).netloc), []
    pipe.send(None)
    due = time.perf_counter()
    while not pipe.poll(max(0, due - time.perf_counter())):
        sent = time.perf_counter()
        link.request("GET", "/healthz")
        link.getresponse().read()
        delays.append([time.perf_counter() - start for start in (sent, due)])
        due += PROBE_SECONDS
    pipe.send(delays)


def health_while_planning(ops: int) -> list[float]:
    """The 99th percentile of each kind of delay, in milliseconds."""
    with tempfile.TemporaryDirectory() as cache, new_server("--cache-dir", cache):
        chain(16)()
        call, (ours, theirs) = chain(ops), multiprocessing.Pipe()
        multiprocessing.Process(target=probe, args=(tw.default_session().url, theirs)).start()
        ours.recv()
        call()
        ours.send(None)
        return list(1e3 * np.percentile(ours.recv(), 99, axis=0))


def first_and_later(ops: int) -> tuple[float, float]:
    """Seconds. A plan on disk would spare the first call its planning, so there is none."""
    with tempfile.TemporaryDirectory() as cache, new_server("--cache-dir", cache):
        chain(400)()
        call = chain(ops)
        first = seconds_of(call)
        for _ in range(3):
            time.sleep(0.5 + first / 10)
            call()
        return first, statistics.median(seconds_of(call) for _ in range(2 * ROUNDS + 1))


if __name__ == "__main__":
    for ops in map(int, sys.argv[1:] or (33_000, 50_000, 250_000, 1_000_000)):
        first, later = first_and_later(ops)
        print(f"{ops:,} ops: first call {first:.1f} s, later ones {1e3 * later:.2f} ms", flush=True)
    sent, due = zip(*(health_while_planning(50_000) for _ in range(ROUNDS)), strict=True)
    report("/healthz while 50,000 ops are planned, p99 in ms", sent.__getitem__)
    report("the same, from when each probe was due", due.__getitem__)
