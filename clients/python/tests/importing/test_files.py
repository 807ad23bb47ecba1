"""Where models come from, and what is wrong with the files that people have."""

import runpy

import numpy as np
import pytest
from conftest import ROOT
from models import assert_agrees, expected, model, normal, random

import onnx
import tensorwire as tw

X = normal(2, 6)


def linear(**weights):
    text = "g (float[N, 6] x) => (float[N, 5] y) { y = Gemm(x, w, b) }"
    return model(text, **{"w": normal(6, 5), "b": normal(5)} | weights)


def saved_apart(proto, path):
    onnx.save(proto, path, save_as_external_data=True, location="my weights.bin", size_threshold=0)
    return onnx.load(path, load_external_data=False)


def test_a_model_loads_from_bytes_a_path_and_storage(start_server, tmp_path):
    proto, path = linear(), tmp_path / "model.onnx"
    whole, wanted = proto.SerializeToString(), expected(proto, X)[0]
    saved_apart(proto, path)
    with tw.connect(start_server("--storage", tmp_path).url) as session:
        for source in (whole, bytearray(whole), path, str(path), path.as_uri(), "model.onnx"):
            np.testing.assert_allclose(tw.onnx.load(source)(x=X)["y"], wanted, rtol=1e-5)
        with pytest.raises(tw.NotFoundError, match="my weights"):
            tw.onnx.load(path.read_bytes())
        assert session.stats().bytes_in_use == 0


@pytest.mark.parametrize(
    "location", ["../secret", "a/../../secret", "/etc/hostname", "..\\secret", "link"]
)
def test_external_data_must_lie_in_the_models_folder(tmp_path, location):
    path = tmp_path / "inner" / "model.onnx"
    path.parent.mkdir()
    proto = saved_apart(linear(), path)
    (tmp_path / "secret").write_bytes(bytes(1000))
    (path.parent / "link").symlink_to(tmp_path / "secret")
    proto.graph.initializer[0].external_data[0].value = location
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(tw.PermissionDeniedError, match="lies outside"):
        tw.onnx.load(path)


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90387606\n"


@pytest.mark.parametrize(
    ("data", "message"), [(POINTER, "Git LFS pointer"), (b"1234", "cut short")]
)
def test_a_damaged_file_of_weights_is_named(tmp_path, data, message):
    saved_apart(linear(), tmp_path / "model.onnx")
    (tmp_path / "my weights.bin").write_bytes(data)
    with pytest.raises(tw.Error, match=f"my weights.bin: .*{message}"):
        tw.onnx.load(tmp_path / "model.onnx")


def changed(change):
    proto = linear()
    change(proto.graph)
    return proto.SerializeToString()


def graph(body, opset=21):
    return model(f"g (float[N] x) => (float[N] y) {{ {body} }}", opset).SerializeToString()


RECURSIVE = """g (float[N] x) => (float[N] y) { y = local.F(x) }
    <domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }"""

BAD = {
    "Git LFS pointer": POINTER,
    "web page": b"<!DOCTYPE html><html>",
    "zip archive": b"PK\x03\x04" + bytes(60),
    "it has no graph": b"",
    "cut short": linear().SerializeToString()[:-70],
    r'weight "w": float32\[6, 5\] needs 120 bytes, but it has 8': changed(
        lambda g: setattr(g.initializer[0], "raw_data", bytes(8))
    ),
    "needs 120000000000000 bytes": changed(lambda g: g.initializer[0].dims.append(10**12)),
    "cycle through the (Add|Neg) node": graph("y = Add(x, z) z = Neg(y)"),
    '"z", which nothing gives': graph("y = Add(x, z)"),
    "only opsets 7 to 29": graph("y = Neg(x)", 99),
    "cannot call themselves": model(RECURSIVE).SerializeToString(),
    "too many fields": b"\x08\x0a\x3a\x80\x80\x80\x04" + b"\x0a\x00" * (1 << 22),
    "the Gemm node .*as many columns": linear(w=normal(7, 5)).SerializeToString(),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_file_is_refused_by_its_cause(session, message):
    with pytest.raises(tw.Error, match=message):
        tw.onnx.load(BAD[message])
    assert session.stats().bytes_in_use == 0


def test_all_that_is_unsupported_is_listed_at_once():
    proto = model("""g (float[N] x, string[N] words) => (float[N] y) {
        a = Frobnicate(x)
        b = local.Custom(a)
        c = Cast<to=17>(b)
        y = Relu<leak=1>(c)
    }""")
    with pytest.raises(tw.UnimplementedError) as caught:
        tw.onnx.load(proto)
    for part in ("Frobnicate", "local.Custom", "float8e4m3fn", "leak", '"words"'):
        assert part in str(caught.value)


def test_damage_anywhere_gives_a_model_or_a_clear_error(session):
    text = """g (float[N, 2, 5, 5] x) => (float[] y) {
        c = Conv<strides=[1,2], pads=[1,1,1,1]>(x, w)
        p = MaxPool<kernel_shape=[2,2]>(c)
        s = Shape<end=2>(p)
        t = Concat<axis=0>(s, rest)
        y = Reshape(p, t)
    }"""
    whole = model(text, w=normal(1, 2, 1, 1), rest=[-1]).SerializeToString()
    for _ in range(400):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.choice([0, 1, 2, 3, 7, 127, 255])
        try:
            np.asarray(tw.onnx.load(damaged)(normal(1, 2, 5, 5)).popitem()[1])
        except (tw.Error, KeyError) as error:
            assert not isinstance(error, tw.InternalError), bytes(damaged)
    assert session.stats().bytes_in_use == 0


def test_names_stay_text():
    proto, name = linear(), '__proto__ */ "$0"\n<b>'
    proto.graph.input[0].name = proto.graph.node[0].input[0] = name
    proto.graph.output[0].name = proto.graph.node[0].output[0] = "__proto__"
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "2 * n <= 1"
    loaded = assert_agrees(proto, [X])
    assert list(loaded(**{name: X})) == ["__proto__"]


def test_weights_in_typed_lists_and_of_four_bits_load():
    proto = model("""g (float[3] x) => (float[3] y)
        <float16[3] h = {15360, 49152, 0}, float s = {0.5}> {
        wide = Cast<to=1>(h)
        codes = DequantizeLinear(q, s)
        y = Sum(x, wide, codes)
    }""")
    proto.graph.initializer.append(
        onnx.helper.make_tensor("q", onnx.TensorProto.INT4, [3], [-8, 7, -1])
    )
    assert_agrees(proto, [normal(3)])


def test_a_wrong_call_names_the_input():
    loaded = tw.onnx.load(linear())
    with pytest.raises(ValueError, match=r"x: must be float32\[\?, 6\], got float32\[2, 7\]"):
        loaded(normal(2, 7))
    with pytest.raises(ValueError, match=r"takes each of \['x'\] once, got \['z'\]"):
        loaded(z=X)
    np.testing.assert_allclose(loaded(X.tolist())["y"], loaded(X.astype("float64"))["y"])


def test_the_shipped_function_bodies_are_the_standards():
    script = runpy.run_path(ROOT / "scripts" / "onnx-functions.py")
    assert script["TARGET"].read_bytes() == script["functions"]()


def test_outputs_keep_their_order_whatever_their_names():
    proto = model("g (float[N] x) => (float[N] a, float[N] b) { a = Neg(x) b = Exp(x) }")
    for node, output, name in zip(proto.graph.node, proto.graph.output, ["10", "9"], strict=True):
        node.output[0] = output.name = name
    assert list(assert_agrees(proto, [normal(3)]).outputs) == ["10", "9"]


def test_a_mistyped_path_is_named():
    with pytest.raises(tw.NotFoundError, match="no local file 'modle"):
        tw.onnx.load("modle.onnx")
