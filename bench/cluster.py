"""Times a cluster of two tasks: training beside one task and beside DDP, and MPI beside mpi4py."""

import argparse
import contextlib
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tensorwire as tw
from tensorwire.distribute import ParallelDevice

ROOT = Path(__file__).parents[1]
SERVER = ROOT / "dist" / "cli" / "main.js"
ON_HOSTS = ["mpiexec", "-hosts", "host0,host1", "-n", "2"]
STEPS, REDUCTIONS = 10, 40
BATCH, LENGTH, HEADS, WIDTH, WORDS = 8, 128, 4, 256, 1000
BLOCK = [*[(WIDTH, WIDTH)] * 4, (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
SHAPES = [(WORDS, WIDTH), *BLOCK, *BLOCK, (WIDTH, WORDS)]
SIZES = {"4 bytes": 1, "8M": 2 << 20, "64M": 16 << 20}


def median_seconds(action: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(3 + count):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


@contextlib.contextmanager
def cluster(tasks: int, *more: str, launcher: list[str] | None = None) -> Iterator[str]:
    flags = ["--port", "0", "--threads", "1", "--log-level", "warn", "--exit-with-stdin", *more]
    launcher = launcher or ["mpiexec", "-n", str(tasks)]
    command = [*launcher, str(SERVER), "serve", "--cluster", "mpi", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout
        try:
            yield min(job.stdout.readline() for _ in range(tasks)).split()[-1]
        finally:
            job.terminate()


@contextlib.contextmanager
def cluster_on_hosts() -> Iterator[tuple[str, str]]:
    token = secrets.token_hex(16)
    with tempfile.NamedTemporaryFile("w", buffering=1) as tokens:
        print("default", token, file=tokens)
        flags = ["--host", "0.0.0.0", "--tokens-file", tokens.name]
        with cluster(2, *flags, launcher=ON_HOSTS) as url:
            yield f"http://host0:{url.split(':')[-1]}", token


def loss_of(weights: list[tw.Variable], tokens: tw.Tensor, labels: tw.Tensor) -> tw.Tensor:
    """A causal language model of two layers."""
    future = tw.triu(tw.full((LENGTH, LENGTH), -1e9), k=1)

    def by_head(x: tw.Tensor) -> tw.Tensor:
        return tw.permute_dims(tw.reshape(x, (BATCH, LENGTH, HEADS, -1)), (0, 2, 1, 3))

    x = tw.take(weights[0], tokens, axis=0)
    for *attention, out, up, down in weights[1:7], weights[7:13]:
        normed = tw.nn.layer_norm(x)
        queries, keys, values = (by_head(normed @ matrix) for matrix in attention)
        mixed = tw.nn.softmax(queries @ keys.mT * (WIDTH / HEADS) ** -0.5 + future) @ values
        x = x + tw.reshape(tw.permute_dims(mixed, (0, 2, 1, 3)), (-1, WIDTH)) @ out
        x = x + tw.nn.gelu(tw.nn.layer_norm(x) @ up) @ down
    return tw.mean(tw.nn.sparse_softmax_cross_entropy(tw.nn.layer_norm(x) @ weights[-1], labels))


def training(replicas: ParallelDevice | None) -> Callable[[], float]:
    """Each step uploads a new batch, and reads its loss."""
    random = np.random.default_rng(0)
    place: Any = replicas.replicate if replicas else tw.asarray
    share: Any = replicas.shard if replicas else tw.asarray
    drawn = (random.normal(0, shape[0] ** -0.5, shape).astype("float32") for shape in SHAPES)
    weights = [tw.Variable(place(values)) for values in drawn]

    @tw.function
    def step(tokens: tw.Tensor, labels: tw.Tensor) -> tw.Tensor:
        results: tuple[tw.Tensor, list[tw.Tensor]]
        results = tw.value_and_grad(loss_of)(weights, tokens, labels)
        loss, gradients = replicas.all_reduce(results, "mean") if replicas else results
        for variable, gradient in zip(weights, gradients, strict=True):
            variable.assign_sub(0.02 * gradient)
        return loss

    count = BATCH * LENGTH * (replicas.size if replicas else 1)
    return lambda: float(step(*map(share, random.integers(0, WORDS, (2, count)))))


def reducing(replicas: ParallelDevice, count: int) -> Callable[[], None]:
    x = replicas.pack([np.full(count, rank + 1, "float32") for rank in range(replicas.size)])
    session = tw.default_session()
    assert float(tw.min(replicas.all_reduce(x))) == 3

    def reduce() -> None:
        total = replicas.all_reduce(x)
        session.sync()
        del total

    return reduce


def time_mpi4py(count: int) -> None:
    """Runs under mpiexec. Both buffers are made beforehand."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    given, total = np.full(count, world.rank + 1, "float32"), np.zeros(count, "float32")
    seconds = median_seconds(lambda: world.Allreduce(given, total), REDUCTIONS)
    assert total.min() == 3
    if world.rank == 0:
        print(seconds)


def mpi4py_seconds(count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        # The wheel of mpi4py does not know Debian's name for MPICH.
        for library in Path("/usr/lib").glob("*/libmpich.so.12"):
            Path(folder, "libmpi.so.12").symlink_to(library)
        launch = ["mpiexec", "-n", "2", "-env", "LD_LIBRARY_PATH", folder, sys.executable]
        return float(subprocess.check_output([*launch, __file__, "--mpi4py", str(count)]))


def report(name: str, pairs: list[tuple[float, float]], scale: int = 1) -> None:
    first, second = (1e3 * statistics.median(times) for times in zip(*pairs, strict=True))
    ratios = [scale * a / b for a, b in pairs]
    ratio = f"{statistics.median(ratios):.2f} x ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"{name}: {first:.3g} and {second:.3g} ms, {ratio}", flush=True)


def warmed(step: Callable[[], float]) -> list[float]:
    """A profile waits for the fused kernels of this task, and the other's come as soon."""
    with tw.profile():
        return [step() for _ in range(3)]


def beside_one_task(rounds: int) -> None:
    def step_seconds(url: str, shared: bool) -> float:
        with tw.connect(url):
            step = training(ParallelDevice() if shared else None)
            warmed(step)
            return median_seconds(step, STEPS)

    with cluster(1) as alone, cluster(2) as pair:
        steps = [(step_seconds(alone, False), step_seconds(pair, True)) for _ in range(rounds)]
    report("a step on one task and on two, and their samples a second", steps, 2)


def beside_mpi4py(rounds: int) -> None:
    with cluster(2) as pair:
        for name, count in SIZES.items():
            with tw.connect(pair):
                reduce = reducing(ParallelDevice(), count)
                times = [
                    (median_seconds(reduce, REDUCTIONS), mpi4py_seconds(count))
                    for _ in range(rounds)
                ]
            report(f"an all-reduce of {name}, here and in mpi4py", times)


def beside_ddp(
    rounds: int, peer: list[str], trainer: Callable[[ParallelDevice], Callable[[], float]]
) -> None:
    """Runs under `scripts/hosts.sh`. Both sides must find the same losses."""
    pairs = []
    with cluster_on_hosts() as (url, token), tw.connect(url, token):
        step = trainer(ParallelDevice())
        losses = warmed(step)
        for _ in range(rounds):
            ours = median_seconds(step, STEPS)
            printed = subprocess.check_output([*ON_HOSTS, *peer, str(STEPS)])
            theirs, expected = json.loads(printed.splitlines()[-1])
            np.testing.assert_allclose(losses, expected, rtol=1e-3)
            pairs.append((ours, theirs))
    rate = os.environ.get("RATE", "1gbit")
    report(f"a step on two hosts over {rate}, here and in PyTorch's DDP", pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["scaling", "all-reduce", "ddp"])
    parser.add_argument("--torch", metavar="PYTHON", help="has PyTorch, for the row of DDP")
    parser.add_argument("--mpi4py", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--on-hosts", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.mpi4py:
        return time_mpi4py(options.mpi4py)
    if options.on_hosts:
        peer = [options.torch, str(ROOT / "bench" / "cluster_ddp.py")]
        return beside_ddp(options.rounds, peer, training)
    if options.only == "ddp" and not options.torch:
        parser.error("--only ddp needs --torch")
    if options.only in (None, "scaling"):
        beside_one_task(options.rounds)
    if options.only in (None, "all-reduce"):
        beside_mpi4py(options.rounds)
    if options.only in (None, "ddp") and options.torch:
        again = [sys.executable, *sys.argv, "--on-hosts"]
        subprocess.run([str(ROOT / "scripts" / "hosts.sh"), *again], check=True)


if __name__ == "__main__":
    main()
