"""Has a built checkout's server save a session, for `test_stored_snapshot.py`.

    PYTHONPATH=.. python snapshot.py FOLDER

It speaks the protocol itself: a client would name the lines of this file, with their path.
"""

import json
import shutil
import sys
import tempfile
import urllib.request
from pathlib import Path

from conftest import running_server

SNAPSHOTS = Path(".tensorwire", "snapshots")

TENSOR, LARGE, COUNT, FUNCTION, WEIGHT, OPTIMIZER, RATE, TAPE, SQUARE = range(9)
ROWS, ITERATOR, SPOILED, GRADIENT = range(9, 13)
TIMES = 7


def post(url, body):
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)


def floats(*data):
    return {"dtype": "float32", "data": data}


COMMANDS = [
    ["tensor", TENSOR, floats(1.5, -2, 3)],
    ["tensor", LARGE, {"dtype": "int64", "data": [str(2**62 + 1)]}],
    ["op", 20, "multiply", [TENSOR, {"float": 2}], {"prepare": TIMES}],
    ["variable", COUNT, 20],
    # It adds its argument times a captured tensor to the variable, and gives the sum.
    ["trace", 21, [{"dtype": "float32", "shape": []}]],
    ["op", 22, "multiply", [21, TENSOR]],
    ["op", 23, "add", [COUNT, 22]],
    ["assign", COUNT, 23],
    ["op", 24, "sum", [23]],
    ["end_trace", FUNCTION, [24]],
    ["variable", WEIGHT, TENSOR],
    ["optimizer", OPTIMIZER, "sgd", [["w", WEIGHT]], {"lr": 0.5, "momentum": 0.25}],
    ["tensor", GRADIENT, floats(4, 8, -4)],
    ["step", OPTIMIZER, [GRADIENT]],
    ["keep", "model", [["w", WEIGHT]]],
    ["dataset", ROWS, [TENSOR], 0],
    ["iterate", ITERATOR, ROWS, {}],
    ["next", 25, ITERATOR, {"most": 1}],
    ["seed", 5],
    ["op", SPOILED, "add", [TENSOR, 99]],
    ["tape", TAPE, {}],
    ["enter", TAPE],
    ["op", SQUARE, "multiply", [WEIGHT, WEIGHT]],
    ["free", *range(20, 26)],
    ["read", TENSOR],
]

if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as root, running_server("--storage", root) as server:
        session = post(f"{server.url}/v1/sessions", {"protocols": [1]})["session"]
        batch = {"sequence": 1, "commands": COMMANDS}
        print(post(f"{server.url}/v1/sessions/{session}/batches", batch))
        server.terminate()
        server.wait()
        for file in (root / SNAPSHOTS).iterdir():
            # A session's name begins with when it expires.
            shutil.copy(file, target / ".".join(file.name.split(".")[-2:]))
