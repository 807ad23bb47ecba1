"""A session that a draining server saves goes on in the next one, with nothing run twice."""

import contextlib
import socket
import threading

import numpy as np
import pytest
from conftest import running_server

import tensorwire as tw

pytestmark = pytest.mark.slow


class Restartable:
    def __init__(self, folder, *flags):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        self.folder, self.stack = folder, contextlib.ExitStack()
        self.flags = "--port", str(port), "--storage", folder, "--drain-timeout", "0", *flags
        self.start()

    def start(self):
        self.process = self.stack.enter_context(running_server(*self.flags))
        self.url = self.process.url

    def restart(self, meanwhile=lambda: None):
        self.process.terminate()
        assert self.process.wait(60) == 0
        meanwhile()
        self.start()

    def snapshots(self):
        return sorted(self.folder.rglob("*.twss"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    restartable = Restartable(tmp_path_factory.mktemp("files"))
    with restartable.stack:
        yield restartable


def train(at_step, traced):
    """`at_step` is called inside the tape, if there is one, and after the step."""
    tw.random.seed(0)
    rows = np.random.default_rng(0).normal(size=(40, 32)).astype("float32")
    noisy = lambda x: x + 0.1 * tw.random.normal(tw.shape(x))  # noqa: E731
    data = tw.data.from_tensor_slices(rows).shuffle().map(noisy).batch(8)
    w = tw.Variable(tw.random.normal((32, 32)) / 8)
    optimizer, losses = tw.optim.Adam([w], lr=0.01), []

    def step(x, midway=None):
        with tw.GradientTape() as tape:
            hidden = tw.nn.dropout(tw.tanh(x @ w), 0.2)
            if midway:
                hidden.numpy()
                at_step(midway)
            loss = tw.mean((hidden @ w - x) ** 2)
        optimizer.step(tape.gradient(loss, [w]))
        return loss

    step = tw.function(step) if traced else step
    for _ in range(4):
        for x in data:
            losses.append(float(step(x) if traced else step(x, len(losses) - 0.5)))
            at_step(len(losses))
    return [*losses, w.numpy().tobytes()]


@pytest.mark.parametrize(("traced", "when"), [(True, 7), (False, 6.5)])
def test_a_restart_changes_no_bit(server, traced, when):
    restarts = []

    def restart_once(step):
        if step == when:
            server.restart(lambda: restarts.append(len(server.snapshots())))

    assert train(restart_once, traced) == train(lambda _: None, traced)
    assert (restarts, server.snapshots()) == ([1], [])


def test_a_loop_that_never_waits_counts_each_step_once(tmp_path):
    (tmp_path / "tokens").write_text("ann secret-1\n")
    server = Restartable(tmp_path / "files", "--tokens-file", tmp_path / "tokens")
    with server.stack, tw.connect(server.url, "secret-1"):
        count, sent = tw.Variable(0), 0
        restarter = threading.Thread(target=server.restart)
        while sent < 20 or restarter.is_alive():
            count.assign_add(1)
            sent += 1
            assert int(count) == sent
            if sent == 10:
                restarter.start()
        count.assign_add(1)
        assert int(count) == sent + 1


def test_tensors_of_every_kind_come_back(server, session):
    matrix = tw.random.normal((64, 64))
    tensors = [matrix, tw.reshape(matrix, (-1,)), tw.quantize(matrix, bits=4), tw.zeros((0, 3))]
    tensors += [tw.asarray(2**62), tw.asarray([1j, -0.0]), tw.astype(matrix, tw.bfloat16) > 0]
    before = [x.numpy().tobytes() for x in tensors]
    spoiled = tw.take(matrix, tw.asarray([64]), axis=0)
    used = session.stats()["bytes_in_use"]
    server.restart()
    assert session.stats()["bytes_in_use"] <= used + 64
    assert [x.numpy().tobytes() for x in tensors] == before
    with pytest.raises(IndexError, match="index 64 is out of range"):
        spoiled.numpy()


@pytest.mark.parametrize("place", [30, -40], ids=["header", "tensor"])
def test_a_damaged_snapshot_loses_its_session(server, session, place):
    x = tw.arange(1000.0)
    x.numpy()

    def damage():
        [file] = server.snapshots()
        content = bytearray(file.read_bytes())
        content[place] ^= 1
        file.write_bytes(content)

    server.restart(damage)
    with pytest.raises(tw.SessionLost, match=r"snapshot is damaged .* is corrupt"):
        x.numpy()
    session.close()
    assert server.snapshots() == []


def test_a_disk_that_takes_no_snapshot_loses_only_that(tmp_path):
    (tmp_path / ".tensorwire").write_text("a file, in the place of the folder")
    server = Restartable(tmp_path)
    with server.stack, tw.connect(server.url) as session:
        x = tw.ones(3)
        x.numpy()
        server.restart()
        with pytest.raises(tw.ServerRestarted):
            x.numpy()
        session.close()


def test_a_dataset_whose_files_were_replaced_raises(server):
    tw.data.from_tensor_slices(np.arange(900)).save("rows")
    rows = iter(tw.data.load("rows"))
    next(rows)
    tw.data.from_tensor_slices(np.arange(900) + 10_000).save("rows")
    server.restart()
    with pytest.raises(tw.AbortedError, match="files were replaced"):
        list(rows)


def test_a_session_that_no_longer_fits_comes_back_on_disk(tmp_path):
    server = Restartable(tmp_path, "--memory-limit", "64M")
    with server.stack, tw.connect(server.url) as session:
        held = [tw.ones(1 << 20) * float(at) for at in range(12)]
        session.sync()
        server.restart()
        with tw.connect(server.url) as other:
            taken = tw.ones(10 << 20) + 1.0
            other.sync()
            assert [float(tw.max(x + 1.0)) for x in held] == list(range(1, 13))
            assert float(tw.min(taken)) == 2
