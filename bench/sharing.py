"""Times other clients' requests beside a long matmul, and a cancel of that matmul."""

import argparse
import http.client
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import tensorwire as tw

SERVER = Path(__file__).parents[1] / "dist" / "cli" / "main.js"
PAUSE = 0.005
CANCELS = 5


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def matrix(size: int, session: tw.Session) -> tw.Tensor:
    """Stored, so that the product's time is all its own."""
    x = tw.random.uniform((size, size))
    session.sync()
    return x


def size_lasting(seconds: float, session: tw.Session) -> int:
    x = matrix(3072, session)

    def multiply() -> tw.Tensor:
        product = x @ x
        session.sync()
        return product

    best = min(seconds_of(multiply) for _ in range(3))
    return int(3072 * (seconds / best) ** (1 / 3))


def latencies(probes: dict[str, Callable[[], object]], seconds: float) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in probes}
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for name, probe in probes.items():
            time.sleep(PAUSE)
            times[name].append(seconds_of(probe))
    return times


def report(title: str, times: dict[str, list[float]]) -> None:
    for name, each in times.items():
        cuts = statistics.quantiles(each, n=100, method="inclusive")
        median, p99, worst = (1e3 * value for value in (cuts[49], cuts[98], max(each)))
        figures = f"median {median:.1f} ms, p99 {p99:.1f} ms, worst {worst:.1f} ms"
        print(f"{title}, {name}: {figures}, of {len(each)}")


def measure(url: str, seconds: float) -> None:
    connection = http.client.HTTPConnection(urlsplit(url).netloc)

    def ask(method: str, path: str) -> None:
        connection.request(method, path)
        reply = connection.getresponse()
        if reply.read() and reply.status != 200:
            raise RuntimeError(f"{path} gave HTTP {reply.status}")

    with tw.connect(url):
        small = tw.ones(64)
        probes: dict[str, Callable[[], object]] = {
            "/healthz": lambda: ask("GET", "/healthz"),
            "a small op": lambda: float(tw.sum(small * 2.0)),
        }
        latencies(probes, 1)
        report("idle", latencies(probes, 2))
        with tw.connect(url) as busy:
            size = size_lasting(seconds, busy)
            x = matrix(size, busy)
            start, product = time.perf_counter(), x @ x
            # The first product of a size is sent at once, and starts after 50 ms of silence.
            report("beside the matmul", latencies(probes, 0.8 * seconds))
            waited = seconds_of(busy.sync)
            took = time.perf_counter() - start
            print(f"the matmul, of size {size}, took {took:.1f} s; {waited:.1f} s of it was alone")
            stops = []
            for turn in range(CANCELS):
                product = x @ x
                busy.channel.flush()
                time.sleep(0.3 + 0.17 * turn)
                stops.append(seconds_of(lambda: ask("POST", f"{busy.channel.path}/cancel")))
                try:
                    float(product[0, 0])
                except tw.CancelledError:
                    continue
                raise RuntimeError("the matmul ended before it was cancelled")
            print(f"a cancel stops it within {1e3 * max(stops):.0f} ms, the worst of {CANCELS}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="how long the matmul should be")
    seconds = parser.parse_args().seconds
    command = [str(SERVER), "serve", "--port", "0", "--log-level", "warn", "--exit-with-stdin"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        if server.stdout:
            measure(server.stdout.readline().split()[-1], seconds)


if __name__ == "__main__":
    main()
