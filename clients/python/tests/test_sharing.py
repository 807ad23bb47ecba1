"""Retries, leases, cancelling, threads, fork, finalizers and exit."""

import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cutting_proxy import cutting_proxy
from probes import eventually, metric

import tensorwire as tw


def once_waiting(server, act):
    channel = tw.default_session().channel

    def watch():
        # The server's count alone may be of an earlier request.
        eventually(lambda: channel._exchanging, seconds=20)
        eventually(lambda: metric(server.url, "tensorwire_requests_in_progress") > 0, seconds=20)
        act()

    threading.Thread(target=watch).start()


def endless():
    return tw.function(lambda x: tw.while_loop(lambda x: x > 0, lambda x: x + 1, x))(tw.ones(()))


def run_program(server, program):
    env = {**os.environ, "TENSORWIRE_URL": ""}
    source = f"import tensorwire as tw\nurl = {server.url!r}\n{program}"
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", source]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.stderr == ""
    return done.stdout


@pytest.mark.slow
def test_the_count_is_exact_over_a_thousand_cut_connections(server):
    with cutting_proxy(server.url, seed=7, most_bytes=2500) as proxy, tw.connect(proxy.url):
        count, added = tw.Variable(0), 0
        while sum(proxy.cuts.values()) < 1000:
            for _ in range(3):
                count.assign_add(1)
            added += 3
            assert int(count) == added
    print(added, proxy.cuts)
    assert min(proxy.cuts.values()) > 200


def test_openings_uploads_and_downloads_are_retried_too(server):
    before = metric(server.url, "tensorwire_sessions")
    with cutting_proxy(server.url, seed=1, most_bytes=1200) as proxy:
        sessions = [tw.connect(proxy.url) for _ in range(20)]
        assert proxy.cuts["reply"] > 0
        assert metric(server.url, "tensorwire_sessions") == before + 20
        proxy.next_allowance = lambda: 1 << 30
        for session in sessions:
            session.close()
    values = np.arange(1_100_000, dtype="int32")
    with cutting_proxy(server.url, seed=2, most_bytes=10 << 20) as proxy, tw.connect(proxy.url):
        while min(proxy.cuts.values()) < 2:
            np.testing.assert_array_equal(tw.asarray(values).numpy(), values)


def test_an_idle_client_keeps_its_lease_and_a_dead_one_loses_it(server):
    before = metric(server.url, "tensorwire_sessions_expired_total")
    with tw.connect(server.url, lease=1):
        x = tw.asarray(2.0)
        assert float(x) == 2
        run_program(server, "import os; tw.connect(url, lease=1.2); os._exit(0)")
        eventually(
            lambda: metric(server.url, "tensorwire_sessions_expired_total") > before, seconds=20
        )
        assert float(x + 1) == 3


def test_a_restart_is_told_from_an_expiry(start_server):
    first = start_server()
    session = tw.connect(first.url)
    x = tw.ones(2)
    first.kill()
    first.wait()
    start_server("--port", first.url.rpartition(":")[2])
    with pytest.raises(tw.ServerRestarted, match=r"restarted.*open a new one"):
        x.numpy()
    session.close()
    with tw.connect(first.url):
        assert float(tw.add(1.0, 2)) == 3


def test_ctrl_c_stops_the_work_and_leaves_the_session_usable(server, session):
    kept, main = tw.Variable(5.0), threading.get_ident()
    result = endless()
    once_waiting(server, lambda: signal.pthread_kill(main, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        float(result)
    assert float(kept + 1) == 6
    session.sync()
    with pytest.raises(tw.CancelledError):
        float(result)


def test_a_timeout_stops_the_work_and_the_next_read_says_what_was_lost(server):
    # Compiles the kernels, which could take longer than the timeout.
    assert float(tw.ones(()) + 1 > 0)
    with tw.connect(server.url, timeout=1):
        kept = tw.Variable(5.0)
        kept.assign(endless())
        with pytest.raises(TimeoutError):
            float(kept)
        with pytest.raises(tw.CancelledError, match="left as they were"):
            float(kept)
        assert float(kept) == 5


def test_closing_stops_the_work_that_another_thread_waits_for(server, session):
    result = endless()
    once_waiting(server, session.close)
    with pytest.raises(tw.CancelledError):
        float(result)


@pytest.fixture
def threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_a_tape_or_a_trace_sees_only_its_own_thread(threads):
    x = tw.asarray(3.0)
    with tw.GradientTape() as tape:
        tape.watch(x)
        y = x * threads.submit(lambda: x * x).result()
    assert float(tape.gradient(y, x)) == 9
    scaled = tw.function(lambda z: z * threads.submit(lambda: float(x + x)).result())
    assert float(scaled(x)) == 18


def test_threads_share_a_session(threads):
    total = tw.Variable(0.0)

    class Model:
        @tw.function
        def power(self, x, n):
            return x**n

    model = Model()

    def work(n):
        x = tw.asarray(2.0)
        for _ in range(25):
            assert float(tw.grad(lambda x: model.power(x, n) + x * x)(x)) == n * 2 ** (n - 1) + 4
            total.assign_add(1.0)
        return [int(tw.random.integers((), 0, 2**62)) for _ in range(10)]

    draws = [draw for some in threads.map(work, range(1, 9)) for draw in some]
    assert (float(total), len(set(draws))) == (200, 80)


def test_many_threads_may_upload_while_one_waits(session):
    block = np.ones(1 << 20, "float32")
    with ThreadPoolExecutor(24) as pool:
        with session.channel.lock:
            uploads = [pool.submit(tw.asarray, block) for _ in range(24)]
            eventually(lambda: len(session.channel.queue) >= 24, seconds=20)
        assert [float(upload.result()[-1]) for upload in uploads] == [1] * 24


def test_more_may_be_freed_at_once_than_a_body_can_hold(session):
    x = tw.ones(2)
    session.sync()
    # As after a loop that kept every result, most of which the server refused.
    session.channel.freed += [1 << 30] * 5_000_001
    del x
    assert session.stats().live_tensors == 0


def test_a_ca_file_that_cannot_be_read_is_named(server, tmp_path):
    with pytest.raises(tw.InvalidArgumentError, match=r"ca_file.*absent\.pem"):
        tw.connect(server.url.replace("http", "https"), ca_file=str(tmp_path / "absent.pem"))


def test_each_thread_has_its_own_default_session(server, session, threads):
    together = threading.Barrier(3)

    def work():
        with tw.connect(server.url) as own:
            together.wait()
            found = tw.default_session() is own
            together.wait()
        return found

    answers = [threads.submit(work) for _ in range(2)]
    together.wait()
    found = tw.default_session()
    together.wait()
    assert [found is session, *(answer.result() for answer in answers)] == [True] * 3


def test_the_collector_may_run_at_any_moment(session):
    class Cycle:
        def __init__(self, tensor):
            self.tensor, self.me = tensor, self

        def __del__(self):
            count.assign_add(1)

    count, x = tw.Variable(0), tw.ones(3)
    count.assign_add(0)
    thresholds = gc.get_threshold()
    gc.set_threshold(1, 1, 1000)
    try:
        for n in range(300):
            assert float(tw.sum(Cycle(x * float(n)).tensor)) == 3 * n
    finally:
        gc.set_threshold(*thresholds)
    gc.collect()
    assert (int(count), session.stats().live_tensors) == (300, 2)


def test_a_forked_child_neither_uses_nor_frees_what_its_parent_holds(server):
    program = """
import os, sys
tw.connect(url)
x = tw.asarray([1.0, 2.0])
(x + x).numpy()
if os.fork() == 0:
    try:
        x + x
    except tw.SessionLost as error:
        print("forked" in str(error))
    del x
    print(float(tw.add(1.0, 2)), tw.default_session().url == url)
    sys.exit()
os.wait()
print((x + x).tolist())
"""
    assert run_program(server, program) == "True\n3.0 True\n[2.0, 4.0]\n"


def test_exit_closes_sessions_even_while_a_thread_waits(server):
    before = metric(server.url, "tensorwire_sessions")
    program = """
import contextlib, threading, time
tw.connect(url)
x = tw.function(lambda x: tw.while_loop(lambda x: x > 0, lambda x: x + 1, x))(tw.ones(()))
def wait():
    with contextlib.suppress(tw.Error):
        float(x)
threading.Thread(target=wait, daemon=True).start()
time.sleep(0.2)
"""
    run_program(server, program)
    assert metric(server.url, "tensorwire_sessions") == before
