"""Exported models: their names, sizes, weights and files. ONNX Runtime runs each."""

import runpy

import numpy as np
import pytest
from conftest import ROOT
from test_onnx_export_ops import assert_agree, run_model

import onnx
import tensorwire as tw

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def spec(*shape, dtype=tw.float32):
    return tw.TensorSpec(shape, dtype)


def assert_same(f, specs, *calls):
    model = tw.onnx.export(f, *specs)
    for arrays in calls:
        assert_agree(run_model(model, *arrays), f(*map(tw.asarray, arrays)), 16, "")
    return model


def op_types(model):
    return {node.op_type for node in onnx.load_from_string(model).graph.node}


def test_names_and_sizes():
    def f(state, weight_0):
        return {"state": state * 2, "same": weight_0, "pair": (weight_0, 7)}

    model = tw.onnx.export(f, spec("batch<=8", None, 3), spec("batch"))
    graph = onnx.load_from_string(model).graph
    assert [x.name for x in graph.input] == ["state", "weight_0"]
    assert sorted(x.name for x in graph.output) == ["pair.0", "same", "state_out"]
    dims = graph.input[0].type.tensor_type.shape.dim
    assert [x.dim_param or x.dim_value for x in dims] == ["batch", "state_1", 3]
    assert len(run_model(model, floats(2, 5, 3), floats(2))) == 3


def test_variables_have_their_present_values():
    w, unused = tw.Variable([1.0, 2.0]), tw.Variable(floats(1000))
    f = tw.function(lambda x: (unused + 1, x * w)[1], [spec(2)])
    w.assign([3.0, 4.0])
    model = tw.onnx.export(f)
    assert run_model(model, np.float32([1, 10]))[0].tolist() == [3, 40]
    assert len(model) < 1000


def sized(x):
    n, m = tw.shape(x)
    return [
        tw.reshape(x, (m, n)),
        tw.reshape(x, (n * m, -1)),
        x[n // 2 :, : m - 1],
        x[n - 9 :: -1, None, (n - 7) % m :],
        x[: tw.argmax(x[0]), -1],
        tw.zeros((n + 1, tw.minimum(n, m))),
        tw.full((n,), 2.5) + tw.arange(n) + tw.linspace(0, 1, n),
        tw.arange(n, -m, -2),
        tw.eye(n, m, k=n - m),
        tw.tril(x, k=m - n),
        tw.tile(x, (m, 1)),
        tw.pad(x, ((0, m), (n, 1))),
        tw.broadcast_to(x, (m, n, m)),
        tw.one_hot(tw.argmax(x, axis=1), m),
        tw.raw.repeat_each(x, n, axis=1),
    ]


def assigned(x):
    y = x * 1
    y[1 : tw.shape(x)[0] - 1, : tw.shape(x)[1] // 2] = 5.0
    return [y]


def branching(x):
    doubled = tw.while_loop(lambda y: tw.shape(y)[0] < 9, lambda y: tw.concat([y, y * 2]), x)
    return [doubled, tw.cond(tw.shape(x)[0] > 2, lambda: x[2:], lambda: x * 3)]


def gradient_of(f):
    return tw.grad(lambda x: sum(tw.sum(tw.sin(y)) for y in f(x) if y.dtype == tw.float32))


def masked(x):
    return [tw.sum(x[x > 0] ** 2)]


@pytest.mark.parametrize(
    "f",
    [sized, assigned, branching, *map(gradient_of, [sized, assigned, masked])],
    ids=["sized", "assigned", "branching", "of sized", "of assigned", "of masked"],
)
def test_sizes_become_shape_arithmetic(f):
    assert_same(f, [spec("n", "m")], [floats(2, 3)], [floats(5, 4)])


def test_layers_are_whole():
    filters, scale = tw.Variable(floats(3, 3, 2, 4)), tw.Variable(floats(4))

    def f(x):
        x = tw.nn.max_pool2d(tw.nn.gelu(tw.nn.conv2d(x, filters)), 2)
        return tw.nn.softmax(tw.nn.layer_norm(tw.nn.avg_pool2d(x, 2), scale, scale))

    model = assert_same(f, [spec(None, None, None, 2)], [floats(2, 9, 8, 2)], [floats(1, 4, 5, 2)])
    whole = {"Conv", "Gelu", "MaxPool", "AveragePool", "LayerNormalization", "Softmax"}
    assert whole <= op_types(model)


@pytest.mark.parametrize(
    "how",
    [
        {"coordinates": "half_pixel_symmetric", "mode": "cubic", "scale": 1.7},
        {"coordinates": "pytorch_half_pixel", "size": 1},
        {"coordinates": "tf_half_pixel_for_nn", "mode": "nearest", "rounding": "ceil", "size": 3},
        {"mode": "nearest", "rounding": "round_prefer_floor", "scale": 2},
        {"coordinates": "tf_crop_and_resize", "region": [-0.1, 0.8], "size": 3, "antialias": True},
    ],
)
def test_the_resizing_of_imported_models(how):
    assert_same(lambda x: tw.raw.resize_taps(x, 0, **how), [spec(None)], [floats(7)], [floats(4)])


def test_nan_and_infinity_pass_through_pooling():
    x = np.float32([np.nan, 1, 2, np.nan, -np.inf, -np.inf, np.inf, 3]).reshape(1, 8, 1)
    [got] = run_model(tw.onnx.export(lambda x: tw.nn.max_pool1d(x, 2), spec(1, 8, 1)), x)
    np.testing.assert_array_equal(got.ravel(), [np.nan, np.nan, -np.inf, np.inf])


@pytest.mark.parametrize("dtype", [tw.float16, tw.bfloat16])
def test_half_floats(dtype):
    w = tw.Variable(floats(4, 4), dtype=dtype)

    def f(x):
        y = tw.nn.silu(tw.astype(x, dtype) @ w)
        return tw.astype(tw.concat([tw.nn.softmax(y), tw.tril(y), tw.sort(y)]), tw.float32)

    x = floats(3, 4)
    [got] = run_model(tw.onnx.export(f, spec(None, 4)), x)
    np.testing.assert_allclose(got, f(tw.asarray(x)), 0.02, 0.02)


@pytest.mark.parametrize(
    "f",
    [
        lambda i: tw.one_hot(i, 3),
        lambda i: tw.nn.sparse_softmax_cross_entropy(tw.ones((1, 3)), i),
        lambda i: tw.segment_sum(tw.ones(1), i, 3),
        lambda i: tw.raw.refuse_unless(i, i == 2, "not two"),
    ],
)
def test_a_bad_index_stops_the_run(f):
    model = assert_same(f, [spec(1, dtype=tw.int64)], [np.int64([2])])
    for index in (-1, 3):
        with pytest.raises(Exception, match=r"ONNXRuntimeError.*(out of|Out of)"):
            run_model(model, np.int64([index]))


def test_every_op_in_the_way_is_listed():
    def f(x):
        tw.linalg.qr(x)
        wide = tw.astype(x, tw.float64)
        inner = tw.cond(x[0, 0] > 0, lambda: tw.linalg.inv(x), lambda: x)
        return tw.linalg.cholesky(inner), tw.nn.gelu(wide)

    with pytest.raises(tw.UnimplementedError, match=r": cholesky; gelu on float64; inv$"):
        tw.onnx.export(f, spec(2, 2))


def test_refusals():
    count = tw.Variable(0.0)
    for f, given, message in [
        (lambda x: count.assign_add(x), spec(), "cannot assign to a Variable"),
        (lambda x: x + 1, tw.TensorSpec(None, tw.float32), "known rank"),
        (lambda x: x, spec(dtype=tw.complex64), "must be real"),
        (lambda x: None, spec(), "at least one tensor"),
        (lambda x: x, floats(2), "needs a tw.TensorSpec"),
    ]:
        with pytest.raises(tw.Error, match=message):
            tw.onnx.export(f, given)


@pytest.mark.parametrize("in_storage", [False, True])
def test_files(start_server, tmp_path, in_storage):
    w, b, x = floats(40, 30), floats(30, 30), floats(2, 40)
    path = tmp_path / "new" / "a 100% model.onnx"
    with tw.connect(start_server("--storage", tmp_path).url) if in_storage else tw.device("CPU:0"):
        weights = [tw.Variable(w), tw.asarray(b), tw.Variable(1.0)]
        for external_data, files in [(False, 1), (True, 2)]:
            tw.onnx.export(
                lambda x: x @ weights[0] @ weights[1] + weights[2],
                spec(None, 40),
                to=path.as_uri() if in_storage else path,
                external_data=external_data,
            )
            assert len(list(path.parent.iterdir())) == files
            assert (path.stat().st_size < 1000) == external_data
            np.testing.assert_allclose(run_model(str(path), x)[0], x @ w @ b + 1, 1e-4, 1e-4)


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def digits(*shape):
    table = np.loadtxt(ROOT / "examples" / "digits.csv", delimiter=",", dtype=np.int64)[:64]
    return np.float32(table[:, :-1] / 16).reshape(-1, *shape), table[:, -1]


@pytest.mark.slow
def test_the_digit_classifier():
    model, (images, labels) = example("digits"), digits(64)
    for _ in range(20):
        model["train_step"](images, labels)
    assert_same(model["model"], [spec("batch", 64)], [images], [images[:1]])


@pytest.mark.slow
def test_the_convolutional_classifier():
    model, (images, labels) = example("digits_cnn"), digits(8, 8, 1)
    for _ in range(20):
        model["train_step"](images, labels)
    assert_same(model["model"].eval(), [spec(64, 8, 8, 1)], [images])


@pytest.mark.slow
def test_the_character_transformer():
    model, text = example("char_transformer"), np.int64(list(b"to be or not to be, " * 16))
    optimizer = tw.optim.AdamW(model["model"])
    for _ in range(5):
        model["train_step"](optimizer, text)
    assert_same(model["model"], [spec(10, 32, dtype=tw.int64)], [text.reshape(10, 32)])
