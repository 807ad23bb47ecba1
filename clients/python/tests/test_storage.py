"""Files, the checkpoint manager, and saves that are cut short."""

import os
import pty
import random
import resource
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from conftest import ROOT, running_server

import tensorwire as tw

# Each takes a server's start, so the full count is left to CI.
KILLS = int(os.environ.get("KILLS", 20 if os.environ.get("CI") else 8))

REPLACED = [
    ("bundle", {"format": "tensorflow"}),
    ("x.safetensors", {}),
    ("x.safetensors.index.json", {"shard_bytes": 1 << 20}),
    ("x.npz", {}),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    roots = ["--storage", "mem://files", "--storage", tmp_path_factory.getbasetemp()]
    with running_server(*roots) as process:
        yield process


def test_paths_as_people_type_them(tmp_path, monkeypatch, start_server):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "50% done").write_text("half")
    with tw.connect(start_server("--storage=~/root").url):
        tw.io.upload("~/50% done", ".")
        tw.io.rename("50% done", "moved/")
        [uri] = tw.io.glob("moved/*")
        tw.io.download(uri, "~/new/")
        with pytest.raises(tw.NotFoundError, match='did you mean "moved"'):
            tw.io.download("movde", tmp_path)
    for folder in ("root/moved", "new"):
        assert (tmp_path / folder / "50% done").read_text() == "half"


def test_files(tmp_path):
    contents = {"empty": b"", "in/100% a+b": b"text", "in/large": os.urandom(40 << 20)}
    (tmp_path / "up" / "in").mkdir(parents=True)
    for name, data in contents.items():
        (tmp_path / "up" / name).write_bytes(data)
    tw.io.upload(tmp_path / "up", "folder")
    assert tw.io.list("folder") == ["empty", "in"]
    assert tw.io.glob("*/i?/l*") == ["mem://files/folder/in/large"]
    assert (tw.io.stat("folder/in/large").size, tw.io.stat("folder").kind) == (40 << 20, "folder")
    tw.io.download("folder", tmp_path / "down")
    assert {name: (tmp_path / "down" / name).read_bytes() for name in contents} == contents

    tw.io.rename("folder/in/100% a+b", tmp_path / "moved")
    assert (tmp_path / "moved").read_bytes() == b"text"
    statuses = tw.io.exists(["folder", "folder/in/100% a+b", "mem://other/x"])
    assert [status.code for status in statuses] == ["OK", "NOT_FOUND", "PERMISSION_DENIED"]
    assert [bool(status) for status in statuses] == [True, False, False]
    with pytest.raises(tw.PermissionDeniedError):
        tw.io.upload(tmp_path / "up" / "in" / "large", "mem://other/x")
    with pytest.raises(tw.FailedPreconditionError, match="not empty"):
        tw.io.delete("folder")
    tw.io.delete("folder", recursive=True)
    assert tw.io.exists("folder") is False


def train(folder, until, seed):
    tw.random.seed(seed)
    params = {"w": tw.Variable(tw.random.normal((8, 4))), "b": [tw.Variable(tw.zeros(4))]}
    optimizer = tw.optim.Adam(params, 0.01)
    manager = tw.io.CheckpointManager(folder, {"params": params, "optimizer": optimizer}, keep=2)

    @tw.function
    def step():
        x = tw.random.normal((16, 8))
        with tw.GradientTape() as tape:
            loss = tw.mean((x @ params["w"] + params["b"][0] - x[:, :4]) ** 2)
        optimizer.step(tape.gradient(loss, params))

    for at in range(manager.restore() or 0, until):
        step()
        if (at + 1) % 5 == 0:
            manager.save(at + 1)
    return manager.steps, params["w"].numpy().tobytes() + params["b"][0].numpy().tobytes()


def test_resumed_training_matches_bit_for_bit(tmp_path, start_server):
    uninterrupted = train(tmp_path / "whole", 30, seed=1)
    assert train(tmp_path / "cut", 13, seed=1)[1] != uninterrupted[1]
    with tw.connect(start_server("--storage", tmp_path).url):
        assert train(tmp_path / "cut", 30, seed=2) == uninterrupted
    assert uninterrupted[0] == [25, 30]
    stems = [path.stem for path in sorted((tmp_path / "cut").iterdir())]
    assert stems == ["checkpoint", "ckpt-25", "ckpt-25", "ckpt-30", "ckpt-30"]


def test_a_restore_that_does_not_fit_changes_nothing(tmp_path):
    tw.io.CheckpointManager(tmp_path, {"a": tw.Variable(1.0), "bias": tw.Variable([1.0])}).save(0)
    a = tw.Variable(5.0)
    with pytest.raises(ValueError, match=r"'bias' is float32\[1\], but the state needs float32\[2"):
        tw.io.CheckpointManager(tmp_path, {"a": a, "bias": tw.Variable([0.0, 0.0])}).restore()
    with pytest.raises(tw.NotFoundError, match='did you mean "bias"'):
        tw.io.CheckpointManager(tmp_path, {"a": a, "bais": tw.Variable([0.0])}).restore()
    with pytest.raises(tw.NotFoundError, match=r"no step 3, only \[0\]"):
        tw.io.CheckpointManager(tmp_path, {"a": a}).restore(3)
    assert float(a) == 5


def weights(value):
    return {name: np.full(1 << 18, value, np.int32) for name in "abc"}


def version_in(uri):
    [value] = np.unique([x.numpy() for x in tw.io.load(uri, ["a", "b", "c"]).values()])
    return int(value)


@pytest.mark.slow
def test_a_kill_at_any_moment_leaves_the_latest_whole(tmp_path):
    """Each server is killed within a save, and the next checks what it left."""
    chance, acknowledged, cut_short, took = random.Random(0), {}, 0, 0.0
    for kill in range(KILLS + 1):
        with running_server("--storage", tmp_path) as server:
            session = tw.connect(server.url, retry_for=0)
            for name, (least, most) in acknowledged.items():
                assert least <= version_in(name) <= most, (kill, name)
            if kill == KILLS:
                session.close()
                break
            name, options = REPLACED[kill // 2 % 4] if kill % 2 else ("run", None)
            state = {key: tw.Variable(x) for key, x in weights(0).items()}
            manager = tw.io.CheckpointManager("run", state, keep=1)
            with pytest.raises(tw.UnavailableError):
                for version in range(1000 * kill, 1000 * kill + 1000):
                    for variable in state.values():
                        variable.assign(weights(version)["a"])
                    session.sync()
                    start = time.perf_counter()
                    if version == 1000 * kill + 2:
                        threading.Timer(chance.uniform(0, took), server.kill).start()
                    cut_short += 1
                    manager.save(version) if options is None else tw.io.save(name, state, **options)
                    cut_short -= 1
                    took = time.perf_counter() - start
                    acknowledged[name] = (version, version + 1)
            session.close()
    assert cut_short >= KILLS // 4


def test_a_full_disk_leaves_the_previous_save_whole(tmp_path, start_server):
    server = start_server("--storage", tmp_path)
    with tw.connect(server.url):
        for name, options in REPLACED:
            tw.io.save(name, weights(1), **options)
        state = {key: tw.Variable(x) for key, x in weights(1).items()}
        manager = tw.io.CheckpointManager("run", state, keep=1)
        manager.save(1)
        before = sorted(tmp_path.rglob("*"))
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (3 << 19, 3 << 19))
        for name, options in REPLACED:
            with pytest.raises(tw.ResourceExhaustedError, match="larger than the system allows"):
                tw.io.save(name, {**weights(2), "last": np.zeros(1 << 18)}, **options)
            assert version_in(name) == 1
        with pytest.raises(tw.ResourceExhaustedError):
            manager.save(2)
        with pytest.raises(tw.ResourceExhaustedError):
            tw.io.upload(tmp_path / "x.npz", "x.safetensors")
        assert (version_in("run"), version_in("x.safetensors")) == (1, 1)
        assert sorted(tmp_path.rglob("*")) == before


def test_progress_shows_in_a_terminal_only(server):
    program = """
import tensorwire as tw
tw._progress.QUIET_SECONDS = tw._progress.REDRAW_SECONDS = 0.005
tw.io.save("progress.npz", tw.ones(1 << 25, dtype=tw.uint16))
tw.io.delete("progress.npz")
"""
    env = {**os.environ, "TENSORWIRE_URL": server.url, "PYTHONPATH": f"{ROOT}/clients/python"}
    command = [sys.executable, "-c", program]
    assert subprocess.run(command, env=env, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, env=env, stderr=terminal), open(screen, "rb", 0) as shown:
        os.close(terminal)
        text = b""
        with pytest.raises(OSError):
            while part := shown.read(4096):
                text += part
    assert b"saving progress.npz [#" in text
    assert b"% of 64M" in text
    assert text.endswith(b" \r")
