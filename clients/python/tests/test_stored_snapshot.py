"""A snapshot of format 1 opens whole. `stored/snapshot.py` has the commands that led to it."""

import shutil
import time

import pytest
from conftest import running_server
from stored import snapshot as saved
from stored.samples import FIXTURES

import tensorwire as tw

FOLDER = FIXTURES / "snapshot-1"
[SESSION] = {file.stem for file in FOLDER.iterdir()} - {"named"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("storage")
    folder = shutil.copytree(FOLDER, root / saved.SNAPSHOTS)
    (folder / f"{SESSION}.twss").rename(folder / f"{int(time.time()) + 3600}.{SESSION}.twss")
    with running_server("--storage", root) as process:
        yield process


def test_a_session_goes_on(server):
    def send(sequence, *commands):
        batch = {"sequence": sequence, "commands": commands}
        return saved.post(f"{server.url}/v1/sessions/{SESSION}/batches", batch)["results"]

    # The last batch is answered again, and not run.
    assert send(1, *saved.COMMANDS)[-1]["value"]["data"] == [1.5, -2, 3]
    results = send(
        2,
        ["op", 30, "multiply", [saved.SQUARE, saved.TENSOR]],
        ["exit", saved.TAPE],
        ["gradient", 31, saved.TAPE, [30], [saved.WEIGHT]],
        ["op", 32, "call", [{"float": 4}], {"attrs": {"function": saved.FUNCTION}}],
        ["step", saved.OPTIMIZER, [saved.GRADIENT]],
        [saved.TIMES, 33, saved.TENSOR, 10],
        ["next", 34, saved.ITERATOR, {"most": 1}],
        ["random_state", 35],
    )
    assert [each for each in results if "error" in each] == []
    # One step took the weight from [1.5, -2, 3] to [-0.5, -6, 5]. The next is 1.25 times as long.
    expected = {
        saved.TENSOR: [1.5, -2, 3],
        saved.LARGE: [str(2**62 + 1)],
        saved.SQUARE: [0.25, 36, 25],
        saved.COUNT: [9, -12, 18],
        saved.WEIGHT: [-3, -11, 7.5],
        saved.RATE: [0.5],
        31: [-1.5, 24, 30],
        32: [15],
        33: [15, -20, 30],
        34: [-2],
        35: [5, 0],
    }
    *reads, spoiled = send(3, *[["read", id] for id in (*expected, saved.SPOILED)])
    assert [each["value"]["data"] for each in reads] == list(expected.values())
    assert "id 99 was freed or never made" in spoiled["error"]["message"]
    # The kept variable is still the session's own.
    assert tw.attach("model")["w"].tolist() == [-3, -11, 7.5]
