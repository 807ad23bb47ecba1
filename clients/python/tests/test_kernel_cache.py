"""Results stay right whatever happens to the kernel cache."""

import multiprocessing
import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from conftest import SERVER, WHOLE_STEPS

import tensorwire as tw


def compute(url, op="tanh"):
    """Gives how many kernels the server has compiled. A profile goes straight to fused kernels."""
    x = np.linspace(-2, 2, 600, dtype="float32").reshape(20, 30)
    with tw.connect(url) as session, tw.profile():
        got = np.asarray(tw.sum(getattr(tw, op)(tw.asarray(x)) * 2.0, axis=1))
        np.testing.assert_allclose(got, (getattr(np, op)(x) * 2).sum(1), atol=1e-4)
        return session.stats().kernels_compiled


@pytest.fixture
def cache(tmp_path, start_server):
    assert compute(start_server("--cache-dir", tmp_path, *WHOLE_STEPS).url) > 0
    return tmp_path


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: data[:900] + bytes(200) + data[1100:]],
    ids=["truncated", "overwritten"],
)
@pytest.mark.slow
def test_a_corrupt_cache_is_rebuilt(cache, start_server, damage):
    for path in (cache / "kernels").iterdir():
        data = path.read_bytes()
        path.unlink()
        path.write_bytes(damage(data))
    assert compute(start_server("--cache-dir", cache, *WHOLE_STEPS).url) > 0
    assert compute(start_server("--cache-dir", cache, *WHOLE_STEPS).url) == 0


@pytest.mark.slow
def test_a_read_only_cache_is_read_and_not_written(cache):
    before = set((cache / "kernels").iterdir())
    (cache / "kernels").chmod(0o500)
    # Root writes anywhere until it gives up that right.
    plain = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*plain, SERVER, "serve", "--port=0", "--exit-with-stdin", f"--cache-dir={cache}"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as server:
        url = server.stdout.readline().split()[-1]
        assert compute(url) == 0
        assert compute(url, "exp") > 0
        assert "will not outlast this process" in server.communicate()[1]
    assert set((cache / "kernels").iterdir()) == before


@pytest.mark.slow
def test_a_cache_may_go_bad_under_a_server(cache, start_server):
    url = start_server("--cache-dir", cache, *WHOLE_STEPS).url
    shutil.rmtree(cache / "kernels")
    assert compute(url) > 0
    shutil.rmtree(cache / "kernels")
    (cache / "kernels").touch()
    assert compute(url, "exp") > 1


@pytest.mark.slow
def test_two_servers_share_one_cache(tmp_path, start_server):
    names = ["tanh", "exp", "sin", "abs"]
    urls = [start_server("--cache-dir", tmp_path, *WHOLE_STEPS).url for _ in range(2)]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert sum(pool.map(compute, urls * len(names), np.repeat(names, 2).tolist())) > 0
    third = start_server("--cache-dir", tmp_path, *WHOLE_STEPS).url
    assert [compute(third, name) for name in names] == [0] * len(names)
