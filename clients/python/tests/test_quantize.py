"""Quantised weights, against NumPy on the values that they stand for."""

import functools
import json

import numpy as np
import pytest
import safetensors.numpy
from conftest import running_server

import tensorwire as tw


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server(
        "--storage", tmp_path_factory.getbasetemp(), "--cpu-devices", "2"
    ) as process:
        yield process


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def rounded(x):
    """As a product on the CPU rounds its rows."""
    spans = x.astype("float64").reshape(*x.shape[:-1], -1, 32)
    scales = np.abs(spans).max(-1, keepdims=True) / 127
    return (np.round(spans / scales) * scales).reshape(x.shape)


def assert_product(got, x, q):
    np.testing.assert_allclose(got, rounded(x) @ np.asarray(q), atol=2e-4, rtol=1e-5)


@pytest.mark.parametrize(("bits", "block", "axis"), [(8, 32, 0), (4, 32, 1), (4, 48, 0)])
def test_each_element_moves_by_at_most_its_block_s_step(session, bits, block, axis):
    w = normal(96, 75) * np.logspace(-30, 30, 75, dtype="float32")
    w[:block, 3] = 0
    q = tw.quantize(w if axis == 0 else w.T, bits, block, axis=axis)
    assert (q.dtype, q.debug_info()["quantization"]) == (
        tw.float32,
        {"bits": bits, "block": block, "axis": axis},
    )
    got = (q.numpy() if axis == 0 else q.numpy().T).reshape(-1, block, 75)
    blocks = w.reshape(got.shape)
    size = np.abs(blocks).max(1, keepdims=True)
    assert np.all(np.abs(got - blocks) <= 1.04 * size / (254 if bits == 8 else 8))
    assert max(len(set(column)) for column in got[0].T) <= 2**bits


@pytest.mark.parametrize("bits", [8, 4])
def test_it_takes_its_bits_and_a_scale_even_after_it_was_read(session, bits):
    q = tw.quantize(normal(512, 256), bits)
    assert_product(normal(3, 512) @ q, normal(3, 512), q)
    repr(q)
    session.sync()
    assert session.stats().bytes_in_use == 512 * 256 * (bits + 0.5) / 8


@pytest.mark.parametrize(("bits", "dtype"), [(8, "float16"), (4, "float16"), (4, "float32")])
def test_the_greatest_floats_stay_finite(bits, dtype):
    w = np.full((32, 2), np.finfo(dtype).max, dtype) * np.array([1, -1], dtype)
    np.testing.assert_allclose(tw.quantize(w, bits), w, rtol=2 ** (1.1 - bits))


def test_products_in_every_form_have_the_same_bits():
    x, w = normal(2, 9, 64, seed=1), normal(64, 40)
    unread = (x @ tw.quantize(w, 4)).numpy()
    q, turned = tw.quantize(w, 4), tw.quantize(w.T, 4, axis=1)
    assert_product(unread, x, q)
    stored = turned.T
    stored.numpy()
    traced = tw.function(lambda rows: rows @ q, [tw.TensorSpec([None, None, 64])])
    for got in [
        x @ q,
        x @ turned.T,
        x @ stored,
        (turned @ tw.asarray(x).mT).mT,
        traced(x),
        x @ tw.Variable(q),
    ]:
        np.testing.assert_array_equal(got, unread)
    np.testing.assert_array_equal(x[1, 4] @ q, unread[1, 4])
    with tw.device("CPU:1"):
        np.testing.assert_array_equal(x @ q, unread)


def test_a_product_over_the_other_axis_and_any_other_op_see_its_values():
    q, x = tw.quantize(normal(64, 40)), normal(5, 40)
    values = q.numpy()
    np.testing.assert_allclose(x @ q.T, x @ values.T, atol=1e-5)
    np.testing.assert_allclose(
        normal(5, 64).astype("float64") @ q, normal(5, 64) @ values, atol=1e-5
    )
    np.testing.assert_array_equal(q[3:9, ::2] + 1, values[3:9, ::2] + 1)
    q[0] = values[0] = 0.125
    np.testing.assert_array_equal(q, values)


@pytest.mark.parametrize(
    ("bits", "axis", "dtype"), [(8, 1, tw.float32), (4, 0, tw.float32), (4, 1, tw.bfloat16)]
)
def test_a_lookup_reads_only_its_rows(start_server, bits, axis, dtype):
    table = tw.astype(tw.asarray(normal(992, 160)), dtype)
    q, ids = tw.quantize(table, bits, axis=axis), np.array([[991, 0], [37, 37]])
    values = q.numpy()
    with tw.profile() as profile:
        rows = tw.nn.embedding(q, ids)
        rows.numpy()
    assert rows.dtype == dtype
    np.testing.assert_array_equal(rows, values[ids])
    assert sum(kernel.bytes for kernel in profile.kernels) < values.nbytes / 2
    with pytest.raises(IndexError, match="index 992 is out of range"):
        tw.nn.embedding(q, np.array([992])).numpy()


def test_gradients_reach_x_and_pass_through_the_rounding():
    x, w, weights = normal(5, 64, seed=1), normal(64, 40), normal(5, 40, seed=2)
    q = tw.quantize(w)
    to_x = tw.grad(lambda x: tw.sum((x @ q) * weights))(tw.asarray(x))
    np.testing.assert_allclose(to_x, weights @ q.numpy().T, atol=1e-5)
    to_w = tw.grad(lambda w: tw.sum((x @ tw.quantize(w)) * weights))(tw.asarray(w))
    np.testing.assert_allclose(to_w, x.T @ weights, atol=1e-5)


def test_a_gradient_decodes_one_layer_at_a_time(start_server):
    with tw.connect(start_server("--session-memory-limit", "3M").url):
        layers = [tw.quantize(normal(256, 256, seed=at) / 16, 4) for at in range(24)]
        values, x = [layer.numpy() for layer in layers], tw.asarray(normal(2, 256))
        gradient = tw.function(tw.grad(lambda x: tw.sum(functools.reduce(tw.matmul, layers, x))))
        expected = functools.reduce(np.matmul, values).sum(1)
        np.testing.assert_allclose(gradient(x)[0], expected, atol=1e-4)


def test_rows_that_are_not_finite_zero_or_extreme_stay_apart():
    q, x = tw.quantize(normal(64, 40)), normal(5, 64, seed=1)
    plain = (x @ q).numpy()
    x[0, 7], x[1, 40], x[2] = np.nan, np.inf, 0
    x[3] *= 2.0**-90
    x[4] *= 2.0**90
    got = (x @ q).numpy()
    assert not np.isfinite(got[:2]).any() and not got[2].any()
    np.testing.assert_array_equal(got[3:], plain[3:] * np.float32([[2.0**-90], [2.0**90]]))


@pytest.mark.parametrize(
    ("w", "options", "message"),
    [
        (
            normal(40, 64),
            {},
            r"blocks of 32 do not fit the axis of size 40 in w, float32\[40, 64\] with axis=0",
        ),
        (normal(64, 4), {"block": 8}, "a block must be a multiple of 16, got 8"),
        (normal(64, 4), {"bits": 3}, "bits must be 8 or 4, got 3"),
        (normal(64), {}, "w must have rank 2"),
        (np.ones((32, 2), "int8"), {}, "floating-point"),
        *(
            (
                np.where(np.eye(64, 4) > 0, bad, normal(64, 4)),
                {"bits": bits},
                r"float32\[64, 4\] holds NaN or infinity.*test_quantize.py",
            )
            for bad, bits in [(np.nan, 4), (np.inf, 8), (-np.inf, 4)]
        ),
    ],
)
def test_what_cannot_be_quantised_is_named(w, options, message):
    with pytest.raises(tw.InvalidArgumentError, match=message):
        tw.quantize(w, **options).numpy()


@pytest.mark.parametrize("name", ["q.safetensors", "q.safetensors.index.json"])
def test_safetensors_keeps_it_quantised(tmp_path, name):
    saved = {
        "a": tw.quantize(normal(256, 70), 4),
        "b": tw.quantize(tw.astype(tw.asarray(normal(9, 64)), tw.float16), axis=1),
    }
    tw.io.save(tmp_path / name, {**saved, "plain": normal(3)}, metadata={"mine": "kept"})
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 256 * 70
    reader, loaded = tw.io.CheckpointReader(tmp_path / name), tw.io.load(tmp_path / name)
    assert (reader.metadata, reader.get_variable_to_shape_map()["a"]) == (
        {"mine": "kept"},
        [256, 70],
    )
    for key, q in saved.items():
        assert (loaded[key].dtype, loaded[key].debug_info()) == (q.dtype, q.debug_info())
        np.testing.assert_array_equal(loaded[key], q)


def test_a_resumed_run_has_it_quantised(tmp_path):
    x, v = normal(2, 64), tw.Variable(tw.quantize(normal(64, 40), 4))
    before, manager = (x @ v).numpy(), tw.io.CheckpointManager(tmp_path, {"frozen": v})
    manager.save(1)
    v.assign(tw.zeros((64, 40)))
    manager.restore()
    np.testing.assert_array_equal(x @ v, before)
    assert tw.io.load(tmp_path)["frozen"].debug_info()["quantization"]["bits"] == 4


def test_other_formats_get_its_values(tmp_path):
    q = tw.quantize(normal(64, 40))
    tw.io.save(tmp_path / "q.npz", {"q": q})
    np.testing.assert_array_equal(np.load(tmp_path / "q.npz")["q"], q)


@pytest.mark.parametrize(
    "change", [{"shape": [64, 400]}, {"dtype": "int8"}, {"axis": 2}, {"quantization": None}]
)
def test_a_note_that_does_not_fit_its_words_is_refused(tmp_path, change):
    path = tmp_path / "q.safetensors"
    tw.io.save(path, {"q": tw.quantize(normal(64, 40))})
    with safetensors.safe_open(path, "numpy") as file:
        ((key, note),), words = file.metadata().items(), file.get_tensor("q")
    safetensors.numpy.save_file(
        {"q": words}, path, {key: json.dumps({**json.loads(note), **change})}
    )
    with pytest.raises(tw.DataLossError, match='tensor "q"'):
        tw.io.load(path)


def test_a_published_function_keeps_it_quantised(tmp_path_factory):
    q, x = tw.quantize(normal(512, 256), 4), normal(3, 512)
    tw.publish("quantized", tw.function(lambda x: x @ q, [tw.TensorSpec([None, 512])]))
    (file,) = tmp_path_factory.getbasetemp().rglob("quantized/1.twfn")
    assert file.stat().st_size < 512 * 256
    np.testing.assert_array_equal(tw.published("quantized")(x), x @ q)
