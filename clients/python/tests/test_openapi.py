"""A stock generator makes a client from api/openapi.json, and the client works."""

import io
import re
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from conftest import ROOT, running_server


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """The generator's messages. The package `stock` can be imported meanwhile."""
    folder = tmp_path_factory.mktemp("openapi")
    # The hooks would only format the code.
    (folder / "config.json").write_text('{"post_hooks": []}')
    command = [sys.executable, "-m", "openapi_python_client", "generate", "--meta", "none"]
    command += ["--path", ROOT / "api/openapi.json", "--config", "config.json"]
    done = subprocess.run(
        [*command, "--output-path", "stock"], cwd=folder, capture_output=True, text=True, check=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield done.stdout + done.stderr


@pytest.fixture(scope="module")
def call(generated):
    with (
        running_server("--token", "secret") as server,
        import_module("stock").AuthenticatedClient(server.url, "secret") as client,
    ):
        yield lambda operation, *args, **kwargs: import_module(
            f"stock.api.default.{operation}"
        ).sync(*args, client=client, **kwargs)


@pytest.fixture
def models(generated):
    return import_module("stock.models")


def test_nothing_but_msgpack_is_left_out_and_every_type_has_a_name(generated, models):
    warnings = re.findall(r"^(?:WARNING|ERROR|Unable).*\n\n(.*)", generated, re.MULTILINE)
    assert set(warnings) == {"Unsupported content type application/msgpack"}
    assert [name for name in models.__all__ if re.search(r"Response|Body|Item|\d", name)] == []


def test_it_runs_an_op(call, models):
    request = {"inputs": [[[1, 2], [3, 4.5]]], "attrs": {"axis": 1}}
    reply = call("run_op", "sum", body=models.RunRequest.from_dict(request))
    assert reply.outputs == [models.Tensor(models.DType.FLOAT32, [2], [3, 7.5])]

    spec = {"dtype": "int8", "shape": [None, 3]}
    reply = call("infer_op", "abs", body=models.InferRequest(inputs=[spec]))
    assert reply.outputs == [models.Spec(models.DType.INT8, [None, 3])]

    reply = call("run_op", "no_such_op", body=models.RunRequest())
    assert reply.error.code is models.StatusCode.NOT_FOUND


def test_it_runs_a_session(call, models):
    session = call("open_session", body=models.SessionRequest(protocols=[1])).session
    values = np.array([1.5, -2], "<f4")
    file = import_module("stock.types").File(io.BytesIO(values.tobytes()))
    call("upload_tensor", session, "0", body=file, dtype=models.DType.FLOAT32, shape="2")
    call("run_batch", session, body=models.Batch(1, [["op", 1, "square", [0]]]))
    assert call("download_tensor", session, "1").payload.read() == np.square(values).tobytes()
    assert call("close_session", session) == models.Empty()
