"""Remote devices, and the life and death of a cluster."""

import difflib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from clusters import require_no_tensors, running_cluster
from conftest import ROOT, SERVER
from probes import eventually

import tensorwire as tw
from tensorwire.distribute import ParallelDevice

pytestmark = pytest.mark.slow

M = np.array([[1, 2], [3, 4]], "float32")
MEMORY = "tensorwire_memory_bytes"
SLOW_DEVICE = """
const handle = (tensor) => ({ tensor, rank: () => 1, size: () => 1 });
export default (host) => host.registerDevice({
  name: `/task:${host.task}/device:SLOW:0`,
  copyIn: handle,
  execute: (op, [{ tensor }]) => [handle(tensor)],
  copyOut({ tensor }) {
    console.error("SLOW:0 copies out");
    return new Promise((resolve) => setTimeout(resolve, 50, tensor));
  },
});
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    plugin = ROOT / "examples" / "plugins" / "logging-device.mjs"
    slow = tmp_path_factory.mktemp("plugin") / "slow.mjs"
    slow.write_text(SLOW_DEVICE)
    flags = (
        "--session-memory-limit",
        "200M",
        "--storage",
        tmp_path_factory.mktemp("files"),
        "--plugin",
        f"{plugin},{slow}",
    )
    with running_cluster(3, *flags) as cluster:
        yield cluster
        require_no_tensors(cluster.urls)
        assert "(node:" not in cluster.logs()


def cpu(task):
    return f"/task:{task}/device:CPU:0"


def test_every_task_lists_every_device(server):
    for task, url in enumerate(server.urls):
        with tw.connect(url):
            assert [name for name in tw.devices() if ":CPU:" in name] == [cpu(0), cpu(1), cpu(2)]
            assert tw.ones(1).device == tw.ones(1, device="CPU:0").device == cpu(task)
            assert tw.ones(1, device="/task:2").device == cpu(2)
    with pytest.raises(tw.NotFoundError, match="no task 3; the cluster has 0 to 2"):
        tw.ones(1, device=cpu(3))
    with pytest.raises(tw.NotFoundError, match="no device 'CPU:1'"):
        tw.ones(1, device="/task:1/CPU:1")


def test_many_inputs_move_at_once(server):
    with tw.connect(server.url):
        parts = [tw.asarray(M * i, device=cpu(i % 2)) for i in range(40)]
        for task in 0, 2:
            with tw.device(cpu(task)):
                total = tw.function(sum)(parts)
            np.testing.assert_array_equal(total, 780 * M)


@pytest.mark.parametrize("task", [0, 1])
@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("check", ["call", "deferred"])
@pytest.mark.parametrize("copies", [0, 50])
def test_inputs_come_from_other_tasks(server, task, traced, check, copies):
    with tw.connect(server.url, check=check):
        near, far = tw.asarray(M), tw.asarray(M, device=cpu(2))
        queued = [near.to_device(cpu(1 + at % 2)) for at in range(copies)]
        with tw.device(cpu(task)):
            product = (tw.function(tw.matmul) if traced else tw.matmul)(near, far)
        assert product.numpy().ravel().tolist() == [7, 10, 15, 22]
        assert (product.device, far.device, len(queued)) == (cpu(task), cpu(2), copies)


def test_results_stay_and_inputs_are_mirrored_once_from_server_to_server(server):
    def held():
        tw.default_session().sync()
        return [int(server.metric(task, MEMORY) // 4e6) for task in range(3)]

    eventually(lambda: held() == [0, 0, 0])
    far = tw.asarray(np.ones(1_000_000, "float32"), device=cpu(2))
    assert held() == [0, 0, 1]
    with tw.profile() as profile, tw.device(cpu(1)):
        assert [float(tw.sum(far)) for _ in range(3)] == [1e6] * 3
    assert held() == [0, 1, 1]
    copies = [k for k in profile.kernels if k.name == f"transfer from {cpu(2)}"]
    assert [(k.device, k.calls) for k in copies] == [(cpu(1), 1)]
    assert "[1., 1., 1., ..., 1., 1., 1.]" in repr(far)
    assert held() == [0, 1, 1]
    with tw.device(cpu(0)):
        assert float(tw.sum(far)) == 1e6
    assert held() == [1, 1, 1]
    del far
    eventually(lambda: held() == [0, 0, 0])


def test_large_tensors_and_every_kind_of_number_arrive_whole():
    array = np.random.default_rng(0).integers(0, 255, 9_000_001, "uint8")
    moved = tw.asarray(array).to_device(cpu(1)).to_device(cpu(2))
    np.testing.assert_array_equal(moved.numpy(), array)
    with tw.device(cpu(1)):
        assert int(tw.zeros((), dtype="uint64") + (2**64 - 1)) == 2**64 - 1
        assert complex(tw.ones((), dtype="complex128") * (0.1 - 2j)) == 0.1 - 2j
        assert tw.zeros((0, 3)).numpy().shape == (0, 3)
        assert tw.unique_values(tw.asarray([3, 1, 3])).tolist() == [1, 3]


def test_the_copy_policy_covers_tasks(server):
    with tw.connect(server.url, copies="refuse"):
        near, far = tw.asarray(M), tw.asarray(M, device=cpu(1))
        with pytest.raises(tw.InvalidArgumentError, match="refuses copies"):
            near @ far
        assert float(tw.sum(near.to_device(cpu(1)) @ far)) == 54


def test_a_model_split_over_tasks_trains_as_on_one():
    def train(first, second):
        weights = [tw.Variable(tw.asarray(M / 9, device=cpu(task))) for task in (first, second)]
        optimizer = tw.optim.SGD(weights, 0.1)

        @tw.function
        def step(x):
            with tw.GradientTape() as tape:
                with tw.device(cpu(first)):
                    hidden = tw.tanh(x @ weights[0])
                with tw.device(cpu(second)):
                    loss = tw.sum((hidden @ weights[1] - 1) ** 2)
            optimizer.step(tape.gradient(loss, weights))
            return loss

        losses = [float(step(M)) for _ in range(5)]
        assert [w.device for w in weights] == [cpu(first), cpu(second)]
        return losses

    assert train(1, 2) == train(0, 0)


def test_a_remote_fault_names_the_line_and_spoils_only_what_depends_on_it():
    with tw.device(cpu(1)):
        x = tw.arange(3)
        bad, good = tw.take(x, [5]), x + 1
    assert good.tolist() == [1, 2, 3]
    with pytest.raises(IndexError, match=r"index 5 is out of range.*test_tasks.py"):
        bad.numpy()


def test_limits_hold_on_other_tasks():
    with pytest.raises(tw.ResourceExhaustedError, match="--session-memory-limit"):
        tw.ones(100_000_000, device=cpu(1)).numpy()
    assert float(tw.ones((), device=cpu(1))) == 1


def test_a_cancel_reaches_other_tasks(server):
    def busy():
        before = server.metric(1, "process_cpu_seconds_total")
        time.sleep(0.5)
        return server.metric(1, "process_cpu_seconds_total") - before > 0.1

    with tw.connect(server.url, timeout=1), tw.device(cpu(1)):
        with pytest.raises(tw.DeadlineExceededError):
            float(tw.function(tw.while_loop)(lambda x: x > 0, lambda x: x * 1, tw.ones(())))
        eventually(lambda: not busy())
        assert float(tw.ones(())) == 1


def test_checkpoints_load_onto_other_tasks_and_custom_devices_work_there():
    tw.io.save("far.safetensors", {"m": tw.asarray(M, device=cpu(1))})
    for device in cpu(2), "/task:1/device:LOGGING:0":
        with tw.device(device):
            loaded = tw.io.load("far.safetensors")["m"]
        assert ((loaded @ loaded).device, (loaded @ loaded).tolist()) == (device, (M @ M).tolist())


def test_another_tasks_custom_device_is_asked_once_for_a_tensor_of_many_chunks(server):
    array = np.arange(1_000_000)
    np.testing.assert_array_equal(tw.asarray(array, device="/task:1/SLOW:0").numpy(), array)
    eventually(lambda: "SLOW:0 copies out" in server.logs())
    assert server.logs().count("SLOW:0 copies out") == 1


def test_idle_tasks_do_not_spin(server):
    def ticks():
        stats = [Path(f"/proc/{server.pid(task)}/stat").read_text().split() for task in range(3)]
        return sum(int(stat[13]) + int(stat[14]) for stat in stats)

    def rests():
        before = ticks()
        time.sleep(1)
        return ticks() - before <= 2

    assert float(ParallelDevice().all_reduce(1.0)) == 3
    assert any(rests() for _ in range(20))


def test_the_data_parallel_example_differs_by_a_few_lines():
    scripts = [ROOT / "examples" / name for name in ("digits.py", "digits_parallel.py")]
    single, parallel = ([line.strip() for line in x.read_text().splitlines()] for x in scripts)
    assert sum(line.startswith("+ ") for line in difflib.ndiff(single, parallel)) <= 10
    with running_cluster(2) as cluster:
        env = {**os.environ, "TENSORWIRE_URL": cluster.url}
        outputs = [
            subprocess.check_output([sys.executable, x], env=env, text=True) for x in scripts
        ]
    alone, shared = ([float(line.split()[-1]) for line in x.splitlines()] for x in outputs)
    np.testing.assert_allclose(shared, alone, atol=0.003)


def run_until(last, on_step=lambda step: None):
    replicas = ParallelDevice()
    weights = tw.Variable(replicas.replicate(np.zeros(3)))
    optimizer = tw.optim.Adam([weights], 0.1)
    manager = tw.io.CheckpointManager("run", {"weights": weights, "optimizer": optimizer})
    first = manager.restore() or 0
    for step in range(first + 1, last + 1):
        on_step(step)
        batch = replicas.shard(np.random.default_rng(step).normal(size=(4, 3)))
        gradient = tw.grad(lambda w, x: tw.mean((x @ w - 1) ** 2))(weights, batch)
        optimizer.step(replicas.all_reduce([gradient], "mean"))
        manager.save(step)
    return first, weights.tolist()


# Without its cleanup, mpiexec leaves the other tasks to notice, as when a machine vanishes.
@pytest.mark.parametrize("launch", [(), ("-disable-auto-cleanup",)], ids=["killed", "left"])
def test_a_death_is_unavailable_and_the_job_resumes_after_a_relaunch(tmp_path, launch):
    def kill_at_4(step):
        if step == 4:
            os.kill(cluster.pid(1), signal.SIGKILL)

    with running_cluster(2, "--storage", tmp_path / "cut", launch=launch) as cluster:
        # A client that went on retrying would outlast the test's limit.
        doomed = tw.connect(cluster.url, retry_for=3600)
        with pytest.raises(tw.UnavailableError, match="resume from a checkpoint"):
            run_until(8, kill_at_4)
        doomed.close()
        cluster.launcher.wait(30)
    with running_cluster(2, "--storage", tmp_path / "cut") as cluster, tw.connect(cluster.url):
        resumed_at, resumed = run_until(8)
    with running_cluster(2, "--storage", tmp_path / "whole") as cluster, tw.connect(cluster.url):
        assert (resumed_at, resumed) == (3, run_until(8)[1])


def test_a_frozen_task_is_a_deadline_and_the_cluster_goes_on_when_it_thaws():
    with running_cluster(2) as cluster, tw.connect(cluster.url):
        replicas = ParallelDevice(timeout=1)
        x = replicas.pack([1.0, 2.0])
        assert float(ParallelDevice().all_reduce(x)) == 3
        os.kill(cluster.pid(1), signal.SIGSTOP)
        try:
            with pytest.raises(tw.DeadlineExceededError, match="only 1 of its 2 members"):
                float(replicas.all_reduce(x))
        finally:
            os.kill(cluster.pid(1), signal.SIGCONT)
        assert float(ParallelDevice().all_reduce(x)) == 3


def test_stopping_one_task_stops_all_in_good_order():
    with running_cluster(3) as cluster:
        os.kill(cluster.pid(2), signal.SIGTERM)
        assert cluster.launcher.wait(30) == 0
        assert cluster.logs().count("draining") == 3
        assert '"level":60' not in cluster.logs()


@pytest.mark.parametrize("library", ["libabsent.so.12", "libm.so.6"])
def test_with_no_mpi_it_says_what_to_install(library):
    command = [SERVER, "serve", "--cluster", "mpi", "--mpi-library", library]
    failed = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert failed.returncode == 1
    assert "apt-get install mpich" in failed.stderr


@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs MPICH's mpiexec")
def test_tasks_that_mpi_leaves_alone_say_so():
    """Without its line to mpiexec, MPICH starts alone, as Ubuntu 24.04's always does."""
    serve = [SERVER, "serve", "--cluster", "mpi", "--port", "0"]
    command = ["mpiexec", "-n", "2", "env", "-u", "PMI_FD", "UCX_TLS=sm,self", *serve]
    failed = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert failed.returncode != 0
    assert "2 tasks were launched, but MPI made each a cluster of one" in failed.stderr
    assert "Ubuntu 24.04" in failed.stderr


def test_another_tasks_device_cannot_be_the_default():
    with (
        pytest.raises(AssertionError, match="--device must name one of each task's own"),
        running_cluster(2, "--device", "/task:1"),
    ):
        pass


def test_a_single_server_says_that_it_has_no_other_task(start_server):
    with tw.connect(start_server().url), pytest.raises(tw.NotFoundError, match="in no cluster"):
        tw.ones(1, device=cpu(1))
