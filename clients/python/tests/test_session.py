import gc
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import SERVER

import tensorwire as tw
from tensorwire import _session


def training_step():
    """A step on a moving minibatch, with a changing rate."""
    random = np.random.default_rng(0)
    images, labels = tw.asarray(random.normal(size=(64, 8))), tw.asarray(random.integers(0, 3, 64))
    weights = tw.Variable(random.normal(size=(8, 3)))

    def update(x, y, rate):
        with tw.GradientTape() as tape:
            loss = tw.mean(tw.nn.sparse_softmax_cross_entropy(tw.tanh(x @ weights), y))
        weights.assign_sub(rate * tape.gradient(loss, weights))
        return loss

    def step(number, update):
        batch = slice(number % 48, number % 48 + 16)
        return float(update(images[batch], labels[batch], 1 / (2 + number)))

    return step, update


@pytest.mark.parametrize(
    ("wrap", "trips"), [(tw.function, 1), (lambda f: f, 2)], ids=["traced", "eager"]
)
def test_round_trips_of_a_steady_step(session, wrap, trips):
    step, update = training_step()
    update = wrap(update)
    step(0, update)
    before = session.stats().round_trips
    for number in range(1, 21):
        step(number, update)
    assert session.stats().round_trips - before == 20 * trips


def resident_bytes(process):
    return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)]))


@pytest.mark.slow
def test_memory_stays_flat_over_ten_thousand_eager_steps(start_server):
    server = start_server()
    with tw.connect(server.url) as session:
        step, update = training_step()
        marks = []
        for number in range(10_000):
            step(number, update)
            if number % 2000 == 1999:
                marks.append((session.stats(), resident_bytes(server)))
    print([(stats.live_tensors, stats.bytes_in_use, resident >> 20) for stats, resident in marks])
    assert len({(stats.live_tensors, stats.bytes_in_use) for stats, _ in marks}) == 1
    # The JavaScript heap takes a while to find its size. A leak of 4k a step would still show.
    assert marks[-1][1] - marks[1][1] < 24 << 20


def test_all_that_is_dropped_is_freed(session):
    step, update = training_step()
    step(0, tw.function(update))
    with pytest.raises(ValueError):
        tw.function(lambda x: x @ tw.asarray([[1.0]]))(np.ones((2, 2)))
    del step, update
    gc.collect()
    assert (session.stats().live_tensors, session.stats().bytes_in_use) == (0, 0)


def test_more_signatures_than_slots(session):
    vars(session)["signatures"] = type(session.signatures)(3)
    for size in [*range(8), *range(8)]:
        assert float(tw.sum(tw.ones(size) + 1)) == 2 * size
    assert len(session.signatures) <= 3


def test_a_deferred_step_with_more_ops_than_slots_comes_to_be_prepared(server):
    with tw.connect(server.url, check="deferred") as session:
        vars(session)["signatures"] = type(session.signatures)(32)
        for _ in range(4):
            x = tw.ones(2)
            for scale in [2] * 20 + [0.5] * 20:
                x = -x * scale
            is_prepared = x._spec.known() is not None
            assert x.tolist() == [1, 1]
        assert is_prepared


def test_a_fault_spoils_only_what_depends_on_it():
    x = tw.asarray([1.0, 2.0])
    bad = tw.take(x, [0, 7]) + 1
    line = sys._getframe().f_lineno - 1
    good = x * 2
    assert good.tolist() == [2, 4]
    for spoiled in (bad, bad * 2):
        with pytest.raises(
            IndexError, match=rf"^take: index 7 .* size 2 \(at .*test_session.py:{line}\)"
        ):
            spoiled.numpy()


def test_an_unread_fault_is_raised_by_sync_or_by_leaving(server, session):
    tw.take(tw.ones(2), [2])
    with pytest.raises(tw.OutOfRangeError):
        session.sync()
    session.sync()
    with pytest.raises(tw.OutOfRangeError), tw.connect(server.url):
        tw.take(tw.ones(2), [2])
    assert tw.default_session() is session


def test_deferred_checks_wait_only_for_shapes_and_reads(server):
    with tw.connect(server.url, check="deferred") as session:
        before = session.stats().round_trips
        x = tw.asarray([[1.0, 2.0]])
        wrong = (x @ x) + 1
        assert float(tw.sum(tw.concat([x, x * 2]))) == 9
        assert session.stats().round_trips - before == 1
        with pytest.raises(ValueError, match=r"^matmul"):
            _ = wrong.shape
        assert tw.exp(x).shape == (1, 2)


def test_memory_limits_are_named_and_survived(start_server):
    with tw.connect(start_server("--session-memory-limit", "10M").url):
        with pytest.raises(MemoryError, match=r"zeros: .*3.6T.*--session-memory-limit is 10M"):
            tw.zeros(10**12)
        with pytest.raises(MemoryError, match="--session-memory-limit"):
            tw.asarray(np.zeros(40 << 20, "uint8"))
        first, second, third = (tw.full(1 << 20, value) for value in (1.0, 2.0, 3.0))
        with pytest.raises(MemoryError, match=r"^full: needs 4M.*test_session.py"):
            third.numpy()
        total = tw.sum(first * second)
        assert float(total) == 2 << 20


def test_sessions_do_not_mix(server):
    outer = tw.asarray(1.0)
    with tw.connect(server.url):
        inner = tw.asarray(1.0)
        with pytest.raises(ValueError, match="different sessions"):
            outer + inner
        assert float(outer + np.ones(1)) == 2
    with pytest.raises(tw.SessionLost):
        float(inner)


def test_an_expired_lease_is_session_lost(server):
    session = tw.connect(server.url, lease=0.001)
    with pytest.raises(tw.SessionExpired, match="open a new one"):
        for _ in range(100):
            time.sleep(0.05)
            session.sync()
    session.close()


def test_connection_problems_say_what_to_do(start_server, server, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="start one with `tensorwire serve`"):
            tw.connect(f"127.0.0.1:{unused.getsockname()[1]}")
    guarded = start_server("--token", "secret").url
    with pytest.raises(PermissionError, match=r"token is wrong.*TENSORWIRE_TOKEN"):
        tw.connect(guarded, "guess")
    with tw.connect(guarded + "/", "secret\n"):
        assert int(tw.add(1, 2)) == 3
    with pytest.raises(PermissionError, match=r"needs a token.*TENSORWIRE_TOKEN"):
        tw.connect(guarded)
    for version, older in [(0, "client"), (999, "server")]:
        monkeypatch.setattr(_session, "PROTOCOLS", [version])
        with pytest.raises(tw.FailedPreconditionError, match=f"upgrade the {older}"):
            tw.connect(server.url)


def test_the_first_op_starts_a_private_server_that_ends_with_the_process(tmp_path):
    (tmp_path / "tensorwire").symlink_to(SERVER)
    env = {**os.environ, "TENSORWIRE_URL": "", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    program = "import tensorwire as tw; print(int(tw.add(1, 2)))"
    # The server inherits standard error, so this returns only once it has ended too.
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, timeout=60)
    assert (done.stdout, done.stderr) == (b"3\n", b"")
