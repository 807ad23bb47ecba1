"""What one tenant sees beside another. Name the trials to run, or none for all."""

import asyncio
import contextlib
import json
import os
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

import numpy as np
from neighbours import beside
from servers import Server, serving, token_of

import tensorwire as tw

ANN, BOB = token_of("ann"), token_of("bob")
MB = 1 << 20


def times(action: Callable[[], object], seconds: float, pause: float = 0) -> list[float]:
    """In milliseconds."""
    taken, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        action()
        taken.append(1e3 * (time.perf_counter() - start))
        if pause:
            time.sleep(pause)
    return taken


def median(action: Callable[[], object], seconds: float = 3, pause: float = 0) -> float:
    return statistics.median(times(action, seconds, pause))


def trainer(rows: int = 512) -> Callable[[], float]:
    chance = np.random.default_rng(0)
    shapes = (784, 1024), (1024, 512), (512, 10)
    weights = [tw.Variable(chance.normal(0, 0.03, shape).astype("float32")) for shape in shapes]
    x = tw.asarray(chance.random((rows, 784), "float32"))
    labels = tw.asarray(chance.integers(0, 10, rows))
    optimizer = tw.optim.SGD(weights, lr=0.01)

    def loss_of(w: list[tw.Tensor], x: tw.Tensor) -> tw.Tensor:
        return tw.nn.cross_entropy(tw.nn.relu(tw.nn.relu(x @ w[0]) @ w[1]) @ w[2], labels)

    @tw.function
    def step(x: tw.Tensor) -> tw.Tensor:
        loss, gradients = tw.value_and_grad(loss_of)(weights, x)
        optimizer.step(gradients)
        return tw.asarray(loss)

    return lambda: float(step(x))


def publish_model(width: int) -> None:
    w = tw.random.normal((width, width)) / width
    model = lambda x: tw.sum(tw.tanh(tw.tanh(x @ w) @ w), axis=1)  # noqa: E731
    tw.publish("model", model, tw.TensorSpec([None, width]))


def crashes() -> None:
    with serving() as server, tw.connect(server.url, ANN):
        step, losses, done = trainer(64), [], threading.Event()

        def kill_often() -> None:
            for turn in range(100):
                with contextlib.suppress(tw.SessionLost), tw.connect(server.url, BOB) as session:
                    x = tw.ones((512, 512)) @ tw.ones((512, 512))
                    session.sync()
                    pid = (server.tenant("bob") or {})["pid"]
                    os.kill(pid, signal.SIGKILL if turn % 2 else signal.SIGSEGV)
                    while True:
                        x.numpy()
            done.set()

        killer = threading.Thread(target=kill_often)
        killer.start()
        while killer.is_alive():
            losses.append(step())
            time.sleep(0.02)
        assert done.is_set()
        alone = trainer(64)
        same = losses == [alone() for _ in losses]
        print(f"{len(losses)} losses beside 100 kills: {'the same' if same else 'OTHER'} bits")


def latency() -> None:
    for name, count in ("multiplies", 1), ("plans", 50_000), ("compiles", 500), ("posts", 60):
        with serving() as server, tw.connect(server.url, ANN):
            small = tw.ones(64)

            def op(x: tw.Tensor = small) -> float:
                return float(tw.sum(x * 2.0))

            times(op, 2)
            with beside(server, name, count):
                taken = times(op, 10, 0.005)
            p99 = statistics.quantiles(taken, n=100, method="inclusive")[98]
            print(f"a small op beside one that {name}: p99 {p99:.1f} ms, worst {max(taken):.1f} ms")


def cores() -> None:
    for sessions in 1, 32:
        with serving() as server, tw.connect(server.url, ANN):
            publish_model(512)
            model, x, step = tw.published("model"), np.ones((64, 512), "float32"), trainer()
            work: dict[str, Callable[[], object]] = {
                "a training step": step,
                "a published call": partial(model, x),
            }
            alone = {name: [median(run), median(run)][1] for name, run in work.items()}
            with beside(server, "multiplies", sessions):
                shared = {name: median(run, 5) for name, run in work.items()}
            for name in work:
                figures = f"{alone[name]:.1f} ms alone, {shared[name]:.1f} ms beside {sessions}"
                print(f"{name}: {figures}, {shared[name] / alone[name]:.2f} x")


async def rates_of(server: Server, request: bytes, counts: list[int]) -> list[float]:
    """Answers a second. The counts take short turns, since a machine's speed drifts."""
    address = urlsplit(server.url)
    opening = (asyncio.open_connection(address.hostname, address.port) for _ in range(max(counts)))
    connections = await asyncio.gather(*opening)

    async def call_until(
        end: float, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> int:
        answers = 0
        while time.perf_counter() < end:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            answers += head.startswith(b"HTTP/1.1 200")
        return answers

    async def rate(count: int) -> float:
        start = time.perf_counter()
        callers = (call_until(start + 1, *each) for each in connections[:count])
        return sum(await asyncio.gather(*callers)) / (time.perf_counter() - start)

    rounds = [[await rate(count) for count in counts] for _ in range(12)][1:]
    for _, writer in connections:
        writer.close()
    return list(map(statistics.median, zip(*rounds, strict=True)))


def callers() -> None:
    with serving() as server:
        with tw.connect(server.url, ANN):
            publish_model(1024)
        body = json.dumps({"inputs": [[[1] * 1024]]})
        head = f"POST /v1/functions/model/call HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ANN}"
        request = f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        counts = [1, 32, 64, 128, 256, 400]
        rates = dict(zip(counts, asyncio.run(rates_of(server, request, counts)), strict=True))
        print("answers a second, by callers:", {n: round(rate) for n, rate in rates.items()})
        print(f"400 callers get {rates[400] / max(rates.values()):.0%} of the best rate")


def memory() -> None:
    with serving() as server, tw.connect(server.url, BOB) as hog:
        held: list[tw.Tensor] = []
        start = server.resident()
        with contextlib.suppress(tw.ResourceExhaustedError):
            while True:
                held.append(tw.ones(16 * MB) + len(held))
                hog.sync()
        with tw.connect(server.url, ANN):
            step = trainer()
            first, *_, last = (step() for _ in range(50))
            peak = server.resident()
        taken = f"{64 * (len(held) - 1)}M taken, {(peak - start) // MB}M more resident"
        print(f"a hog: {taken}; another's loss goes from {first:.2f} to {last:.2f}")


def resident() -> None:
    for tenants in True, False:
        with serving("--worker-idle", "5", tenants=tenants) as server:
            start = server.resident()
            with tw.connect(server.url, ANN if tenants else None) as session:
                held = [tw.ones(25_000) + float(at) for at in range(10_000)]
                session.sync()
                peak = server.resident()
            del held
            time.sleep(30)
            sizes = f"{start // MB}M, {peak // MB}M, then {server.resident() // MB}M"
            print(f"resident, {'with' if tenants else 'without'} tenants: {sizes}")


def add_one(x: tw.Tensor) -> float:
    return float(x + 1.0)


def overhead() -> None:
    with serving() as shared, serving(tenants=False) as plain, contextlib.ExitStack() as stack:
        work: list[dict[str, Callable[[], object]]] = []
        for url, token in (shared.url, ANN), (plain.url, None):
            stack.enter_context(tw.connect(url, token))
            one = tw.ones(())
            work.append({"a round trip": partial(add_one, one), "a step": trainer(128)})
        for name in work[0]:
            pairs = [[median(each[name], 0.5) for each in work] for _ in range(21)][1:]
            ratio = statistics.median(a / b for a, b in pairs)
            print(f"{name}: {pairs[-1][1]:.3f} ms without tenants, and {ratio:.2f} x that with")


if __name__ == "__main__":
    trials = latency, cores, callers, overhead, memory, resident, crashes
    for name in sys.argv[1:] or [trial.__name__ for trial in trials]:
        {trial.__name__: trial for trial in trials}[name]()
