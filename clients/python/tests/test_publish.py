"""Published functions: from Python, plain JSON and an unmodified Triton client."""

import json
import urllib.error
import urllib.request
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from conftest import running_server
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import tensorwire as tw

FIXTURES = Path(__file__).parent / "fixtures" / "published"
WEIGHTS = np.arange(6, dtype="float32").reshape(3, 2) / 4
X = np.array([[1, -2, 3], [0, 1, 0]], "float32")
ROWS = tw.TensorSpec([None, 3])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("storage")


@pytest.fixture(scope="module")
def server(root):
    with running_server("--storage", root) as process:
        yield process


def http(url, body=None, method=None, token=None):
    headers = {"Content-Type": "application/json"} if body is not None else {}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    data = None if body is None else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, data, headers, method=method)
        ) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        with error:
            return {"status": error.code, **json.load(error)["error"]}


def publish_classifier(name, **options):
    weights = tw.Variable(WEIGHTS)

    def classify(x, shift):
        logits = x @ weights + shift
        return {"logits": logits, "best": tw.argmax(logits, axis=1), "kind": "linear"}

    return tw.publish(name, classify, ROWS, tw.TensorSpec([]), **options), weights


def test_plain_json_calls_a_snapshot_of_the_weights(server):
    version, weights = publish_classifier("plain")
    weights.assign(0.0)
    url = f"{server.url}/v1/functions/plain"
    assert http(url) == {
        "version": version,
        "shared": False,
        "inputs": [
            {"name": "x", "dtype": "float32", "shape": [None, 3]},
            {"name": "shift", "dtype": "float32", "shape": []},
        ],
        "outputs": {
            "logits": {"dtype": "float32", "shape": [None, 2]},
            "best": {"dtype": "int64", "shape": [None]},
            "kind": "linear",
        },
    }
    rows = X.astype(int).tolist()
    for inputs in ([rows, 1], {"shift": 1, "x": rows}):
        outputs = http(f"{url}/call", {"inputs": inputs})["outputs"]
        assert outputs["logits"]["data"] == (X @ WEIGHTS + 1).ravel().tolist()
        assert (outputs["best"]["data"], outputs["kind"]) == ([1, 1], "linear")
    for inputs, message in [
        ([rows], "needs the inputs (x, shift)"),
        ({"x": rows, "shfit": 1}, 'got "shfit"'),
        ([rows[0], 1], "x: must be float32[?, 3], got float32[3]"),
        ([{"dtype": "int64", "shape": [1, 3], "data": [1, 2, 3]}, 1], "got int64[1, 3]"),
    ]:
        assert message in http(f"{url}/call", {"inputs": inputs})["message"].replace("null", "?")
    assert {"name": "plain", "versions": [1]} in http(f"{server.url}/v1/functions")["functions"]


def test_versions_are_added_pinned_and_deleted():
    def publish(k, **options):
        return tw.publish("times", lambda x: x * k, tw.TensorSpec([], tw.int32), **options)

    assert publish(2) == 1
    latest = tw.published("times")
    with pytest.raises(tw.AlreadyExistsError, match="overwrite"):
        publish(3)
    assert [publish(3, overwrite=True), publish(4, overwrite=True)] == [2, 3]
    assert (latest(5), latest.version, tw.published("times", 2)(x=5)) == (20, 3, 15)
    with pytest.raises(tw.Error, match="must be int32, got float64"):
        latest(0.5)
    tw.published("times", 1).delete()
    with pytest.raises(tw.NotFoundError, match="no version 1; its latest is 3"):
        tw.published("times", 1)
    latest.delete()
    with pytest.raises(tw.NotFoundError, match="no function is published"):
        latest(5)


def test_a_version_number_is_never_used_again(start_server, tmp_path):
    def publish():
        return tw.publish("once", lambda: tw.ones(1), overwrite=True)

    folder = tmp_path / ".tensorwire" / "functions" / "once"
    with tw.connect(start_server("--storage", tmp_path).url):
        assert [publish(), publish()] == [1, 2]
        tw.published("once").delete()
        assert tw.publish("once", lambda: tw.ones(1)) == 3
        tw.published("once", 3).delete()
    other = start_server("--storage", tmp_path).url
    with tw.connect(other):
        assert http(f"{other}/v1/functions") == {"functions": []}
        assert publish() == 4
        (folder / "4.twfn").unlink()
        assert publish() == 5


def test_a_damaged_latest_version_can_be_deleted(root):
    whole = (FIXTURES / "format-1.twfn").read_bytes()
    place(root, "cut", whole)
    (root / ".tensorwire" / "functions" / "cut" / "2.twfn").write_bytes(whole[:100])
    with pytest.raises(tw.DataLossError):
        tw.published("cut")
    tw.unpublish("cut", 2)
    check_everything(tw.published("cut"))
    assert tw.publish("cut", lambda: tw.ones(1), overwrite=True) == 3


def test_callers_never_see_a_half_replaced_function(server):
    def publish(k):
        a, b = tw.full((200_000,), float(k)), tw.full((200_000,), float(k))
        return tw.publish("swap", lambda: [tw.min(a), tw.max(b)], overwrite=True)

    def call(_):
        reply = http(f"{server.url}/v1/functions/swap/call", {})
        return reply["version"], *(each["data"][0] for each in reply["outputs"])

    publish(1)
    with ThreadPoolExecutor(3) as pool:
        replies = []
        for k in range(2, 12):
            replies.append(pool.map(call, range(12)))
            assert publish(k) == k
        seen = {reply for some in replies for reply in some}
    assert len(seen) > 1 and all(version == low == high for version, low, high in seen)


def test_constants_come_back_as_they_were_or_are_refused():
    tw.publish("keys", lambda x: {"dtype": "int8", "shape": x, "n": 2**40}, tw.TensorSpec([]))
    assert tw.published("keys")(3) == {"dtype": "int8", "shape": 3, "n": 2**40}
    for constant in (np.inf, 2**60 + 1):
        with pytest.raises(ValueError, match="return it as a tensor"):
            tw.publish("wide", lambda constant=constant: {"n": constant})


def test_what_cannot_be_published_is_refused(session):
    counter = tw.Variable(0.0)
    with pytest.raises(ValueError, match="cannot assign to a Variable"):
        tw.publish("counts", lambda: counter.assign_add(1.0))
    with pytest.raises(ValueError, match="name has up to 100"):
        tw.publish("../up", lambda: 1)
    with pytest.raises(TypeError, match="TensorSpec"):
        tw.publish("values", tw.tanh, X)
    spoiled = tw.take(tw.ones(2), tw.asarray([5]))
    with pytest.raises(IndexError, match="index 5"):
        tw.publish("spoiled", lambda: spoiled)
    with pytest.raises(tw.NotFoundError):
        tw.published("spoiled")


Pair = namedtuple("Pair", "doubled positive")


def publish_everything(name):
    """Has each kind of attr, weight and nesting that the format can hold."""
    weights, phases = tw.Variable(WEIGHTS), tw.asarray(np.array([1j, -1], "complex128"))

    def everything(x, options):
        _, doubled = tw.while_loop(
            lambda i, y: i < options["turns"], lambda i, y: (i + 1, y * 2), (0, x @ weights)
        )
        odd = tw.maximum(x[0], -np.inf) * -0.0, tw.arange(2**60, 2**60 + 2), phases * 2
        return [Pair(doubled, x[x > 0]), *odd, None]

    return tw.publish(name, everything, ROWS, {"turns": tw.TensorSpec([], tw.int64)})


def check_everything(f):
    pair, zeros, large, phases, nothing = f(X, 3)
    np.testing.assert_array_equal(pair["doubled"], 8 * X @ WEIGHTS)
    np.testing.assert_array_equal(pair["positive"], X[X > 0])
    assert np.signbit(zeros).tolist() == [True, False, True]
    assert (large.tolist(), phases.tolist(), nothing) == ([2**60, 2**60 + 1], [2j, -2], None)


def test_a_function_outlives_its_server(start_server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    first = start_server()
    with tw.connect(first.url):
        publish_everything("kept")
    first.kill()
    with tw.connect(start_server().url):
        check_everything(tw.published("kept"))


def place(root, name, data):
    folder = root / ".tensorwire" / "functions" / name
    folder.mkdir(parents=True)
    (folder / "1.twfn").write_bytes(data)


def test_format_1_still_opens(root):
    place(root, "stored", (FIXTURES / "format-1.twfn").read_bytes())
    check_everything(tw.published("stored"))


def test_damage_is_data_loss_that_names_the_file(root):
    whole, random = (FIXTURES / "format-1.twfn").read_bytes(), np.random.default_rng(0)
    for case in range(60):
        data, at = bytearray(whole), random.integers(8, len(whole)) if case % 3 else -case - 1
        data[at] ^= 1 << random.integers(8)
        place(root, f"damaged{case}", data if case % 2 else whole[:at])
        with pytest.raises(tw.Error, match=rf"damaged{case}/1\.twfn") as caught:
            tw.published(f"damaged{case}")
        assert caught.value.code == "DATA_LOSS"
    place(root, "newer", whole[:4] + b"\3" + whole[5:])
    with pytest.raises(tw.Error, match="upgrade the server"):
        tw.published("newer")


def test_only_a_shared_function_is_seen_by_another_tenant(start_server, tmp_path):
    (tmp_path / "tokens").write_text("red token-1\nblue token-2\n")
    url = start_server("--tokens-file", tmp_path / "tokens", "--storage", tmp_path / "all").url
    with tw.connect(url, "token-1"):
        publish_classifier("private")
        publish_classifier("open", shared=True)
        tw.published("private")(X, 0)
    with tw.connect(url, "token-2"):
        np.testing.assert_array_equal(tw.published("Red:open")(X, 0)["logits"], X @ WEIGHTS)
        for name in ("open", "red:private", "red:absent", "green:open"):
            with pytest.raises(tw.NotFoundError, match=f'published as "{name}"'):
                tw.published(name)
        with pytest.raises(tw.Error):
            tw.published("red:open").delete()


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as client:
        yield client


def triton_input(name, array, binary=True):
    given = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return given.set_data_from_numpy(array, binary_data=binary)


@pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])
def test_tritonclient_gets_the_right_answer(client, binary):
    version, _ = publish_classifier("model", overwrite=True)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("model")
    assert not client.is_model_ready("absent")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("model")["outputs"] == [
        {"name": "logits", "datatype": "FP32", "shape": [-1, 2]},
        {"name": "best", "datatype": "INT64", "shape": [-1]},
    ]
    inputs = [triton_input("shift", np.array(2, "float32"), False), triton_input("x", X, binary)]
    result = client.infer("model", inputs, request_id="7")
    np.testing.assert_array_equal(result.as_numpy("logits"), X @ WEIGHTS + 2)
    assert (result.as_numpy("best").tolist(), result.get_response()["id"]) == ([1, 1], "7")
    only = client.infer(
        "model", inputs, str(version), [triton.InferRequestedOutput("best", binary)]
    )
    assert (only.as_numpy("best").tolist(), only.as_numpy("logits")) == ([1, 1], None)
    with pytest.raises(InferenceServerException, match='got no "x"'):
        client.infer("model", inputs[:1])


def test_tritonclient_round_trips_every_shared_dtype(client):
    names = [
        "bool",
        *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
        "float16",
        "float32",
        "float64",
    ]
    arrays = {name: np.array([[0, 1, 100]]).astype(name) for name in names}
    specs = {name: tw.TensorSpec(None, name) for name in names}
    tw.publish("flip", lambda given: {name: tw.flip(x) for name, x in given.items()}, specs)
    result = client.infer(
        "flip", [triton_input(f"given[{name!r}]", x) for name, x in arrays.items()]
    )
    for name, array in arrays.items():
        np.testing.assert_array_equal(result.as_numpy(name), np.flip(array), strict=True)


def exchange(server, method, path, body=None, headers=None):
    """Unlike urllib, it adds no Content-Type."""
    connection = HTTPConnection(server.url.removeprefix("http://"))
    connection.request(method, path, body, headers or {})
    with connection.getresponse() as reply:
        data = reply.read()
    connection.close()
    return reply, data


def test_inference_takes_and_gives_the_numbers_that_python_writes(server, client):
    arrays = {
        "a": np.array([2**53 + 1, -(2**63), 7], "int64"),
        "b": np.array([2**64 - 1], "uint64"),
        "c": np.array([np.inf, -np.inf, np.nan, 0.12345678901234568, 1e22], "float64"),
    }
    specs = [tw.TensorSpec([None], x.dtype) for x in arrays.values()]
    tw.publish("same", lambda a, b, c: {"a": a, "b": b, "c": c}, *specs)
    result = client.infer(
        "same",
        [triton_input(name, x, False) for name, x in arrays.items()],
        outputs=[triton.InferRequestedOutput(name, False) for name in arrays],
        request_id='a \\" NaN, 12345678901234567890',
    )
    response = result.get_response()
    assert response["id"] == 'a \\" NaN, 12345678901234567890'
    assert repr([x["data"] for x in response["outputs"]]) == repr(
        [x.tolist() for x in arrays.values()]
    )
    assert json.loads(exchange(server, "GET", "/v2/")[1])["name"] == "tensorwire"


def test_a_raw_binary_request(server):
    def infer(model, body):
        headers = {"Inference-Header-Content-Length": "0"}
        return exchange(server, "POST", f"/v2/models/{model}/infer", body, headers)

    tw.publish("raw", lambda x: x @ WEIGHTS, ROWS)
    reply, data = infer("raw", X.tobytes())
    length = int(reply.headers["Inference-Header-Content-Length"])
    assert json.loads(data[:length])["outputs"][0]["shape"] == [2, 2]
    assert data[length:] == (X @ WEIGHTS).tobytes()
    assert b"20 bytes do not make a float32" in infer("raw", X.tobytes()[:20])[1]
    tw.publish("grid", tw.tanh, tw.TensorSpec([None, None]))
    assert b"one size unknown" in infer("grid", X.tobytes())[1]
    publish_classifier("two")
    assert b"a model of one input" in infer("two", X.tobytes())[1]


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "text/plain;charset=UTF-8"}])
def test_json_needs_no_content_type(server, headers):
    tw.publish("negate", lambda x: -x, tw.TensorSpec([None]), overwrite=True)
    body = json.dumps({"inputs": [[1, np.inf]]})
    _, data = exchange(server, "POST", "/v1/functions/negate/call", body, headers)
    assert json.loads(data)["outputs"]["data"] == [-1, "-Infinity"]
    reply, _ = exchange(server, "POST", "/v1/sessions", '{"protocols": [1]}', headers)
    assert reply.status < 300


def test_named_sizes_are_published_and_tied():
    rows = tw.TensorSpec(["batch", "length"])
    tw.publish("tied", lambda ids, mask: ids * mask + tw.arange(tw.shape(ids)[1]), rows, rows)
    tied = tw.published("tied")
    assert tied.inputs == {"ids": rows, "mask": rows}
    ones = np.ones((2, 3), "float32")
    np.testing.assert_array_equal(tied(ones, ones), [[1, 2, 3]] * 2)
    with pytest.raises(tw.Error, match='"batch" is 2 on axis 0 of ids, but 1 on axis 0 of mask'):
        tied(ones, ones[:1])
