"""Runs 64 sessions of mixed work, kills some midway, and checks each value and the memory left."""

import argparse
import mmap
import multiprocessing
import re
import subprocess
import sys
import threading
import time
import traceback
import urllib.request
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

import tensorwire as tw

SERVER = Path(__file__).parents[1] / "dist" / "cli" / "main.js"
PROCESSES, THREADS = 16, 4
LEASE_SECONDS = 6
# The allocator keeps idle buffers for five seconds.
SETTLING_SECONDS = 6
CHECKED, FAILED = 0, 1

# In shared memory. Each thread has a row, so there is no lock for a kill to leave held.
Tally = NDArray[np.int64]
Job = Callable[[np.random.Generator], None]


def jobs() -> list[Job]:
    """For the newest session. Each job starts from these tensors, and so stays in that session."""
    counter, zero = tw.Variable(0), tw.asarray(np.float32(0))
    count = 0

    def put(array: np.ndarray) -> tw.Tensor:
        return zero + array

    @tw.function
    def layer(x: tw.Tensor, w: tw.Tensor) -> tw.Tensor:
        return tw.tanh(x @ w)

    def products(random: np.random.Generator) -> None:
        size = int(random.choice([8, 50, 300]))
        x, w = random.normal(0, size**-0.5, (2, size, size)).astype("float32")
        assert_allclose(layer(put(x), put(w)), np.tanh(x @ w), atol=1e-5)

    def gradients(random: np.random.Generator) -> None:
        x = random.normal(size=random.integers(1, 40)).astype("float32")
        assert_allclose(tw.grad(lambda t: tw.sum(t * t * t))(put(x)), 3 * x * x, rtol=1e-5)

    def counting(random: np.random.Generator) -> None:
        nonlocal count
        for step in random.integers(0, 9, 20).tolist():
            counter.assign_add(step)
            count += step
        assert int(counter) == count

    def transfers(random: np.random.Generator) -> None:
        x = random.random(1_200_000, "float32")
        assert_array_equal(put(x)[::-1], x[::-1])

    def loops(random: np.random.Generator) -> None:
        turns = float(random.integers(1, 50))
        assert float(tw.while_loop(lambda i: i < turns, lambda i: (i + 1,), (zero,))[0]) == turns

    def faults(random: np.random.Generator) -> None:
        try:
            np.asarray(tw.take(put(np.ones(3, "float32")), random.integers(3, 9, 2)))
        except IndexError:
            return
        raise AssertionError("an index was out of range, and nothing said so")

    return [products, gradients, counting, transfers, loops, faults]


def client(url: str, seed: int, deadline: float, tally: Tally) -> None:
    def work(thread: int, mixed: list[Job]) -> None:
        random = np.random.default_rng([seed, thread])
        while time.time() < deadline:
            try:
                mixed[random.integers(len(mixed))](random)
                tally[thread, CHECKED] += 1
            except Exception:
                traceback.print_exc()
                tally[thread, FAILED] += 1
                return

    sessions, threads = [], []
    for thread in range(THREADS):
        sessions.append(tw.connect(url, lease=LEASE_SECONDS, timeout=120))
        threads.append(threading.Thread(target=work, args=(thread, jobs())))
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    for session in sessions:
        session.close()


def metric(url: str, name: str) -> float:
    with urllib.request.urlopen(f"{url}/metrics") as reply:
        values = re.findall(rf"^tensorwire_{name}(?:{{.*}})? (\S+)", reply.read().decode(), re.M)
    return sum(map(float, values))


def soak(url: str, seconds: float) -> tuple[int, int, int]:
    """Gives how many jobs were checked, how many failed, and how many sessions were killed."""
    context, deadline = multiprocessing.get_context("fork"), time.time() + seconds
    tallies: list[Tally] = []

    def start() -> multiprocessing.process.BaseProcess:
        tallies.append(np.ndarray((THREADS, 2), "int64", mmap.mmap(-1, 16 * THREADS)))
        process = context.Process(target=client, args=(url, len(tallies), deadline, tallies[-1]))
        process.start()
        return process

    processes, random, kills = [start() for _ in range(PROCESSES)], np.random.default_rng(0), 0
    while time.time() + 3 < deadline:
        time.sleep(random.uniform(1, 3))
        victim = int(random.integers(PROCESSES))
        processes[victim].kill()
        processes[victim].join()
        processes[victim], kills = start(), kills + 1
    for process in processes:
        process.join()
    checked, failed = np.sum(tallies, (0, 1)).tolist()
    return checked, failed + sum(process.exitcode != 0 for process in processes), kills * THREADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    command = [str(SERVER), "serve", "--port", "0", "--exit-with-stdin", "--log-level", "error"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        url = server.stdout.readline().split()[-1].decode()
        status = Path(f"/proc/{server.pid}/status")
        before = status.read_text()
        checked, failed, killed = soak(url, parser.parse_args().seconds)
        time.sleep(LEASE_SECONDS + SETTLING_SECONDS)
        left = {name: metric(url, name) for name in ("sessions", "handles", "memory_bytes")}
        errors = metric(url, 'request_errors_total{code="(?:INTERNAL|UNAVAILABLE|DATA_LOSS)"}')
        after = status.read_text()

    def megabytes(text: str, field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", text)[0]) >> 10

    print(f"{checked} jobs checked, {failed} failed, {killed} sessions killed, {errors:.0f} 5xx")
    print("left on the server: " + ", ".join(f"{value:.0f} {name}" for name, value in left.items()))
    resident = [megabytes(before, "VmRSS"), megabytes(after, "VmHWM"), megabytes(after, "VmRSS")]
    print("resident memory: {}M at the start, {}M at most, {}M at the end".format(*resident))
    sys.exit(int(not checked or not killed or bool(failed or errors or any(left.values()))))


if __name__ == "__main__":
    main()
