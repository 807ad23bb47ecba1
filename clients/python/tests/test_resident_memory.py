"""The memory limit bounds the server's process, as the kernel counts it."""

import re
from pathlib import Path

import pytest
from conftest import running_server
from probes import eventually

import tensorwire as tw

MB = 1 << 20
LIMIT = 512 * MB
# Node, the server's code and the handles.
REST = 240 * MB


@pytest.fixture
def server():
    with running_server("--memory-limit", "512M") as process:
        yield process


def resident(server, field="VmRSS"):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def fill(total, each):
    tensors, seed = [], tw.ones(each // 4)
    for at in range(total // each):
        tensors.append(seed + float(at))
        if at % 64 == 63:
            tw.default_session().sync()
    tw.default_session().sync()
    return tensors


@pytest.mark.slow
def test_idle_buffers_count_and_go_back_with_the_session(server):
    with tw.connect(server.url):
        for each in 24_000, 100_000, 108_000, 400_000, 4_000_000:
            fill(400 * MB, each)
    assert resident(server, "VmHWM") < LIMIT + REST
    eventually(lambda: resident(server) < REST, seconds=2)


@pytest.mark.slow
def test_the_gaps_between_tensors_are_given_back(server):
    with tw.connect(server.url):
        survivors = fill(480 * MB, 48_000)[::16]
        large = fill(460 * MB, 4 * MB)
        assert resident(server, "VmHWM") < LIMIT + REST
        assert [float(tw.mean(x)) for x in survivors[:20]] == list(range(1, 320, 16))
        assert float(tw.min(large[-1])) == len(large)
