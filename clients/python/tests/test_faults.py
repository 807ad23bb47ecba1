"""No error goes unseen, and a session recovers from a limit or a restart."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from conftest import SERVER

import tensorwire as tw


def fault(index):
    return tw.take(tw.ones(3), tw.asarray(index))


def test_sync_names_every_fault(session):
    spoiled = [fault(index) for index in (11, 22)]
    with pytest.raises(IndexError, match=r"(?s)index 11.*index 22"):
        session.sync()
    session.sync()
    del spoiled


def test_a_fault_behind_many_that_were_read_is_still_raised(session):
    spoiled = [fault(index) for index in range(100, 140)]
    for tensor in spoiled[:-1]:
        with pytest.raises(IndexError):
            tensor.item()
    with pytest.raises(IndexError, match="index 139"):
        session.sync()


def test_the_next_read_names_every_failed_step():
    v, w = tw.Variable(0.0), tw.Variable(0.0)
    v.assign(fault(11))
    w.assign(fault(22))
    with pytest.raises(IndexError, match=r"(?s)index 11.*index 22"):
        tw.ones(()).item()
    assert (v.item(), w.item()) == (0, 0)


def test_sync_names_every_deferred_error(server):
    with tw.connect(server.url, check="deferred") as session:
        for size in range(2, 40):
            tw.ones(size) + tw.ones(size + 1)
        spoiled = fault(77)
        with pytest.raises(ValueError, match=r"(?s)\[2\].*also.*22 more") as caught:
            session.sync()
        assert caught.value.code == "INVALID_ARGUMENT"
        del spoiled


@pytest.mark.parametrize("rows", [700, 2000], ids=["in a batch", "streamed"])
@pytest.mark.parametrize("is_in_use", [False, True])
def test_freed_memory_serves_the_very_next_op(start_server, rows, is_in_use):
    array = np.ones((rows, 1024), np.float32)
    with tw.connect(start_server("--session-memory-limit", str(array.nbytes * 3 // 2)).url):
        for _ in range(3):
            x = tw.asarray(array)
            assert x[0, 0].item() == 1
            total = tw.sum(x) if is_in_use else None
            del x
        assert total is None or total.item() == array.size


def test_freed_handles_serve_the_very_next_op(start_server):
    with tw.connect(start_server("--max-handles", "50").url) as session:
        one = tw.ones(())
        held = [one + 1 for _ in range(40)]
        session.sync()
        del held[:]
        held = [one + 1 for _ in range(40)]
        assert held[-1].item() == 2


@pytest.mark.parametrize("is_old_read_first", [True, False])
@pytest.mark.slow
def test_the_implicit_session_outlives_a_restart(is_old_read_first):
    script = f"""
        import os, subprocess, time, warnings, pytest, tensorwire as tw

        def start(port):
            command = [{str(SERVER)!r}, "serve", "--port", port, "--exit-with-stdin"]
            server = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
            os.environ["TENSORWIRE_URL"] = server.stdout.readline().split()[-1]
            return server

        server, double = start("0"), tw.function(lambda x: 2 * x)
        old = double(tw.asarray(1))
        assert old.item() == 2
        server.kill(), server.wait()
        server = start(os.environ["TENSORWIRE_URL"].rpartition(":")[2])
        if {is_old_read_first}:
            pytest.raises(tw.ServerRestarted, old.item)
        with pytest.warns(RuntimeWarning, match="a new session takes its place"):
            new = double(tw.asarray(3))
        assert new.item() == 6
        pytest.raises(tw.ServerRestarted, old.item)
        pytest.raises(tw.ServerRestarted, lambda: new + old)
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith("TENSORWIRE_")}
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], env=env, check=True)


def test_a_setting_of_a_session_or_a_tape_is_not_quietly_ignored(session):
    with pytest.raises(AttributeError, match="default_float would have no effect"):
        session.default_float = tw.float64
    with pytest.raises(AttributeError, match="persistent would have no effect"):
        tw.GradientTape().persistent = True
