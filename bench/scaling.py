"""Measures large transfers and the first call. It reads memory from Linux's /proc."""

import contextlib
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import engines
import numpy as np
from numpy.typing import NDArray
from programs import transformer

import tensorwire as tw

SERVER = Path(__file__).parents[1] / "dist" / "cli" / "main.js"
TENSOR_BYTES = 1 << 30
ROUNDS = 5

# Takes the bytes into one buffer, then sends them back.
BARE_PEER = f"""
import socket, sys
buffer = bytearray({TENSOR_BYTES})
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as link:
    while link.recv_into(buffer, 0, socket.MSG_WAITALL):
        link.sendall(b".")
        link.recv(1)
        link.sendall(buffer)
"""


@contextlib.contextmanager
def new_server(*flags: str) -> Iterator[Callable[[], int]]:
    """Connects to it, and gives a way to read its peak resident bytes."""
    command = [str(SERVER), "serve", "--port", "0", "--exit-with-stdin", "--log-level", "error"]
    with subprocess.Popen(
        [*command, *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        assert server.stdout
        status = Path(f"/proc/{server.pid}/status")
        with tw.connect(server.stdout.readline().split()[-1].decode()):
            yield lambda: 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0])


def report(what: str, measure: Callable[[int], float]) -> None:
    """`measure` is given the number of the round."""
    figures = sorted(map(measure, range(ROUNDS)))
    print(f"{what}: {statistics.median(figures):.2f} ({figures[0]:.2f} to {figures[-1]:.2f})")


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def transfers() -> None:
    array = np.ones(TENSOR_BYTES // 4, "float32")
    with socket.create_server(("127.0.0.1", 0)) as listener, new_server() as peak_bytes:
        peer = subprocess.Popen([sys.executable, "-c", BARE_PEER, str(listener.getsockname()[1])])
        link, _ = listener.accept()
        held: list[tw.Tensor] = []

        def bare(sent: NDArray[Any], received: NDArray[Any]) -> None:
            link.sendall(sent.data)
            link.recv_into(received.data, 0, socket.MSG_WAITALL)

        ways: dict[str, Callable[[], object]] = {
            "bare up": lambda: bare(array, np.empty(1, "uint8")),
            "bare down": lambda: bare(np.ones(1, "uint8"), np.empty_like(array)),
            "up": lambda: held.append(tw.asarray(array)),
            "down": lambda: np.asarray(held.pop()),
        }
        rounds = [{way: seconds_of(move) for way, move in ways.items()} for _ in range(ROUNDS)]
        link.close()
        peer.wait()
        rates = {
            way: TENSOR_BYTES / 1e9 / statistics.median(r[way] for r in rounds) for way in ways
        }
        for way in ("up", "down"):
            ratio = rates[way] / rates[f"bare {way}"]
            print(f"1 GiB {way}: {rates[way]:.2f} GB/s, {ratio:.2f} x a bare socket")
        print(f"the server's peak memory: {peak_bytes() / TENSOR_BYTES:.2f} x the tensor")


def first_call() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for kind in ("an empty", "a warm"):
            with new_server("--cache-dir", cache) as peak_bytes:
                state, step = transformer(engines.load("tensorwire-traced"))
                step = tw.function(step)
                start = time.perf_counter()
                state, loss = step(state)
                float(loss)
                took = time.perf_counter() - start
                # A profile waits for the fused kernels, which the next server should find.
                with tw.profile():
                    for _ in range(ROUNDS):
                        state, loss = step(state)
                        float(loss)
                peak = f"peak memory {peak_bytes() >> 20}M"
                print(f"transformer with {kind} kernel cache: first call {took:.2f} s, {peak}")


if __name__ == "__main__":
    for measure in (transfers, first_call):
        if measure.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            measure()
