"""Checks the server, and then the SDK, against api/wire-vectors.json."""

import json
import subprocess
import sys
import urllib.error
import urllib.request

import msgpack
import numpy as np
import pytest
from conftest import ROOT

import tensorwire as tw

TEXT = (ROOT / "api" / "wire-vectors.json").read_text()
JSON, MSGPACK = "application/json", "application/msgpack"
either_format = pytest.mark.parametrize("form", [JSON, MSGPACK])


def each(group):
    return pytest.mark.parametrize("vector", json.loads(TEXT)[group], ids=lambda v: v["name"])


def post(server, path, body, accept=MSGPACK):
    """Bytes go as msgpack, and anything else as JSON."""
    sent = MSGPACK if isinstance(body, bytes) else JSON
    data = body if sent == MSGPACK else json.dumps(body).encode()
    request = urllib.request.Request(
        server.url + path, data, {"Content-Type": sent, "Accept": accept}
    )
    with urllib.request.urlopen(request) as reply:
        return (msgpack.unpackb if accept == MSGPACK else json.loads)(reply.read())


def run_batch(server, body, accept=MSGPACK):
    session = post(server, "/v1/sessions", {"protocols": [1], "lease": 5})["session"]
    results = post(server, f"/v1/sessions/{session}/batches", body, accept)["results"]
    assert [result for result in results if "error" in result] == []
    return results[-1]["value"]


def batch_with(vector, form, commands):
    """`commands` makes a batch's commands from the vector, whose own encoding is kept."""
    if form == JSON:
        return {"sequence": 1, "commands": commands(vector["json"])}
    body = msgpack.packb({"sequence": 1, "commands": commands("VECTOR")})
    return body.replace(msgpack.packb("VECTOR"), bytes.fromhex(vector["msgpack"]))


def unpacked(vector):
    return msgpack.unpackb(bytes.fromhex(vector["msgpack"]))


def array_of(fields):
    number = {
        "b": bool,
        "i": int,
        "u": int,
        "f": float,
        "c": lambda pair: complex(*map(float, pair)),
    }
    dtype = np.dtype(fields["dtype"].replace("bfloat16", "float32"))
    return np.array([*map(number[dtype.kind], fields["data"])], dtype).reshape(fields["shape"])


def test_the_file_is_what_numpy_and_msgpack_give():
    assert (
        subprocess.check_output([sys.executable, ROOT / "api/wire_vectors.py"], text=True) == TEXT
    )


@each("tensors")
@either_format
def test_the_server_keeps_tensors(server, vector, form):
    body = batch_with(vector, form, lambda tensor: [["tensor", 0, tensor], ["read", 0]])
    assert run_batch(server, body) == unpacked(vector)
    as_json = run_batch(server, body, JSON)
    assert as_json == vector["json"]
    assert array_of(as_json).tobytes() == array_of(vector["json"]).tobytes()  # -0.0 == 0.0


@each("scalars")
@either_format
def test_the_server_takes_scalars(server, vector, form):
    zeros = ["op", 0, "zeros", [], {"attrs": {"shape": [], "dtype": vector["dtype"]}}]
    body = batch_with(
        vector, form, lambda x: [zeros, ["op", 1, "where", [{"bool": True}, x, 0]], ["read", 1]]
    )
    assert run_batch(server, body)["data"].hex() == vector["bytes"]


@each("errors")
def test_the_server_gives_errors(server, vector):
    body = {"inputs": vector["inputs"], "attrs": vector["attrs"]}
    with pytest.raises(urllib.error.HTTPError) as caught:
        post(server, f"/v1/ops/{vector['op']}", body)
    error = msgpack.unpackb(caught.value.read())["error"]
    assert vector["op"] in error.pop("message")
    assert (caught.value.code, error) == (vector["status"], vector["error"])


@each("batches")
def test_the_server_runs_batches(server, vector):
    for body in (vector["json"], bytes.fromhex(vector["msgpack"])):
        assert run_batch(server, body) == unpacked(vector["read"])


@each("tensors")
def test_the_sdk_sends_and_reads_tensors(session, vector):
    array = array_of(vector["json"])
    tensor = tw.asarray(array, dtype=getattr(tw, vector["json"]["dtype"]))
    assert session.channel.ask("read", tensor._id) == unpacked(vector)
    read = tensor.numpy()
    assert (read.dtype, read.shape, read.tobytes()) == (array.dtype, array.shape, array.tobytes())


@each("scalars")
def test_the_sdk_sends_scalars(vector):
    [(kind, value)] = unpacked(vector).items()
    scalar = complex(*value) if kind == "complex" else value
    y = tw.zeros((), dtype=getattr(tw, vector["dtype"]))
    for _ in ("checked", "prepared"):
        assert tw.where(True, scalar, y).numpy().tobytes().hex() == vector["bytes"]


@each("errors")
def test_the_sdk_raises_errors(vector):
    inputs = [tw.asarray(array_of(x)) if isinstance(x, dict) else x for x in vector["inputs"]]
    with pytest.raises(tw.Error) as caught:
        tw._tensor.run(vector["op"], tuple(inputs), tuple(vector["attrs"].items())).numpy()
    assert caught.value.code == vector["error"]["code"]
    narrowed = {"dtype": TypeError, "overflow": OverflowError, "axis": IndexError}
    kind = {**narrowed, "linalg": np.linalg.LinAlgError, None: tw.Error}
    assert isinstance(caught.value, kind[vector["error"].get("reason")])
