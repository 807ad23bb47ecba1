"""Large graphs are planned off the event loop, and their plans outlast the server."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import WHOLE_STEPS, running_server
from probes import eventually, metric

import tensorwire as tw


def chain(xp, x, steps=50):
    for step in range(steps):
        x = xp.roll(x, 1) * 3 + xp.sum(xp.arange(4) + step)
    return x


@pytest.mark.slow
def test_a_restarted_server_reuses_its_plans_and_remakes_a_damaged_one(tmp_path):
    def plans_made():
        with (
            running_server("--cache-dir", tmp_path, *WHOLE_STEPS) as server,
            tw.connect(server.url),
        ):
            step = tw.function(lambda x: chain(tw, x), [tw.TensorSpec([None], tw.int64)])
            np.testing.assert_array_equal(step(np.arange(5)), chain(np, np.arange(5)))
            eventually(lambda: [path.name[:4] != "new-" for path in stored()] == [True])
            return metric(server.url, "tensorwire_plans_made_total")

    def stored():
        return list((tmp_path / "plans").iterdir())

    assert plans_made() == 1
    assert plans_made() == 0
    (path,) = stored()
    whole = path.read_bytes()
    middle = len(whole) // 2
    for damaged in (
        whole[:middle],
        whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
    ):
        path.write_bytes(damaged)
        assert plans_made() == 1


def test_closing_a_session_ends_the_thread_that_plans_for_it(start_server):
    server = start_server(*WHOLE_STEPS)

    def threads():
        return len(os.listdir(f"/proc/{server.pid}/task"))

    with tw.connect(server.url) as session, ThreadPoolExecutor(1) as reader:
        inner = tw.function(lambda x: chain(tw, x, 100))
        huge = tw.function(lambda x: functools.reduce(lambda y, _: inner(y), range(600), x))
        idle = threads()
        reading = reader.submit(huge(np.arange(5)).numpy)
        eventually(lambda: threads() > idle, seconds=60)
        session.close()
        assert isinstance(reading.exception(), tw.CancelledError)
    eventually(lambda: threads() == idle)
    with tw.connect(server.url):
        np.testing.assert_array_equal(chain(tw, tw.asarray(np.arange(5))), chain(np, np.arange(5)))


def test_a_fault_in_a_large_graph_names_its_op_and_line():
    @tw.function
    def step(x, at):
        return tw.take(chain(tw, x), at)

    with pytest.raises(IndexError, match=r"take: index 9 is out of range(.|\n)*test_plans\.py"):
        step(tw.arange(5), tw.asarray([9])).numpy()
