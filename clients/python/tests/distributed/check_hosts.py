"""Clusters whose tasks are on separate hosts. Run it under `scripts/hosts.sh`."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from clusters import running_cluster
from op_rows import COMPLEX, NUMBERS

import tensorwire as tw
from tensorwire.distribute import ParallelDevice

TOKEN = "0123456789abcdef"
LAUNCHERS = {
    "MPICH": {"launch": ("-hosts", "host0,host1")},
    "Open MPI": {
        "mpiexec": str(Path(os.environ["TENSORWIRE_OPEN_MPI"], "mpiexec")),
        "launch": ("--host", "host0,host1", "--bind-to", "none"),
        # Only its first task has a standard input.
        "ends_with_stdin": False,
    },
}


@pytest.fixture
def on_hosts(tmp_path):
    (tmp_path / "tokens").write_text(f"default {TOKEN}\n")
    (tmp_path / "key").write_text("a secret of the cluster\n")
    files = ["--tokens-file", tmp_path / "tokens", "--cluster-key-file", tmp_path / "key"]

    def launch(library):
        flags = ["--host", "0.0.0.0", "--storage", tmp_path / "storage", *files]
        if library == "Open MPI":
            flags += [
                "--mpi-library",
                Path(LAUNCHERS[library]["mpiexec"]).parents[1] / "lib/libmpi.so.40",
            ]
        return running_cluster(2, *flags, **LAUNCHERS[library])

    return launch


def connect(cluster):
    return tw.connect(cluster.url.replace("127.0.0.1", "host0"), TOKEN)


def train(replicas, last, folder, on_step=lambda step: None):
    # Each fills a bucket.
    starts = np.random.default_rng(0).normal(size=(3, 384, 384)).astype("float32") / 20
    weights = [tw.Variable(replicas.replicate(start)) for start in starts]
    optimizer = tw.optim.Adam(weights, 0.01, shard=folder is not None)
    manager = folder and tw.io.CheckpointManager(folder, [weights, optimizer])
    first = (manager and manager.restore()) or 0
    for step in range(first + 1, last + 1):
        on_step(step)
        x = replicas.shard(np.random.default_rng(step).normal(size=(4, 384)).astype("float32"))
        gradients = tw.grad(lambda w, x: tw.mean((x @ w[0] @ w[1] @ w[2]) ** 2))(weights, x)
        optimizer.step(replicas.all_reduce(gradients, "mean"))
        if manager:
            manager.save(step)
    return first, np.stack([w.numpy() for w in weights])


def test_a_killed_job_resumes_under_the_other_library(on_hosts):
    def kill_at_3(step):
        if step == 3:
            os.kill(cluster.pid(1), signal.SIGKILL)

    with on_hosts("MPICH") as cluster:
        doomed = connect(cluster)
        with pytest.raises(tw.UnavailableError, match="resume from a checkpoint"):
            train(ParallelDevice(["/task:0", "/task:1"]), 4, "run", kill_at_3)
        doomed.close()
        assert cluster.launcher.wait(30) != 0

    with on_hosts("Open MPI") as cluster:
        session, replicas = connect(cluster), ParallelDevice(["/task:0", "/task:1"])
        assert '"hostname":"host1"' in cluster.logs()
        resumed_at, resumed = train(replicas, 4, "run")
        assert resumed_at == 2
        # The same steps with no MPI, no shards and no pause.
        np.testing.assert_array_equal(resumed, train(ParallelDevice(["CPU:0"] * 2), 4, None)[1])
        check_every_dtype(replicas)
        os.kill(cluster.pid(1), signal.SIGKILL)
        with pytest.raises(tw.UnavailableError):
            float(replicas.all_reduce(1.0))
        session.close()
        assert cluster.launcher.wait(30) != 0


def check_every_dtype(replicas):
    """Each dtype and reduction is a handle of its own, and small integers must wrap."""
    rows = np.random.default_rng(0).integers(64, 128, (2, 100))
    arrays = [rows.astype(dtype) for dtype in [*NUMBERS, *COMPLEX]]
    for reduction, given in ("sum", arrays), ("prod", arrays), ("min", [rows]), ("max", [rows]):
        results = replicas.all_reduce([replicas.pack(list(x)) for x in given], reduction)
        for array, result in zip(given, results, strict=True):
            expected = getattr(np, reduction)(array, axis=0).astype(array.dtype)
            np.testing.assert_array_equal(result.numpy(), expected, strict=True)
