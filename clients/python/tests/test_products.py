"""The CPU's kernels for products of few rows, half weights and depthwise filters, against NumPy."""

import numpy as np
import pytest
from op_rows.windows import conv

import tensorwire as tw


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype="float32")


def rounded(x, dtype):
    """`x` as a tensor of `dtype`, and the values that it then holds."""
    tensor = tw.astype(tw.asarray(x), getattr(tw, dtype))
    return tensor, tw.astype(tensor, tw.float64).numpy()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("rows", [1, 7, 20])
def test_rows_times_weights_in_any_layout(rows, dtype):
    x, (w, exact) = normal(rows, 297), rounded(normal(600, 600), dtype)
    for view in (lambda w: w[:297, 1:], lambda w: w[3:, 1:298].T, lambda w: w[:594:2, ::-3]):
        got = (tw.asarray(x) @ view(w)).numpy()
        np.testing.assert_allclose(got, x @ view(exact), atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_deep_weights_times_a_column(dtype):
    x, (w, exact) = normal(3101), rounded(normal(50, 3101), dtype)
    np.testing.assert_allclose((w @ tw.asarray(x)).numpy(), exact @ x, atol=2e-4)


def test_half_weights_are_not_widened_in_memory(start_server):
    x, w = normal(16, 1000), normal(1000, 1000).astype("float16")
    with tw.connect(start_server("--session-memory-limit", "3M").url):
        got = (tw.asarray(x) @ tw.asarray(w)).numpy()
    np.testing.assert_allclose(got, x @ w.astype("float64"), atol=2e-4)


@pytest.mark.parametrize(
    ("image", "taps", "options"),
    [
        ((2, 9, 7, 70), (3, 3), {}),
        ((1, 8, 11, 16), (5, 2), {"strides": (2, 3), "padding": ((4, 0), (1, 6))}),
        ((3, 30, 9), (4,), {"dilations": 2, "padding": "VALID"}),
    ],
)
def test_depthwise_convolution_and_its_gradient(image, taps, options):
    x, w, options = normal(*image), normal(*taps, 1, image[-1]), options | {"groups": image[-1]}
    convolve = tw.nn.conv2d if len(taps) == 2 else tw.nn.conv1d
    expected = conv(x.astype("float64"), w, **options)
    # The channels of this view are not adjacent.
    view = tw.moveaxis(tw.asarray(np.moveaxis(x, -1, 1).copy()), 1, -1)
    np.testing.assert_allclose(convolve(view, w, **options).numpy(), expected, atol=1e-5)

    upstream, direction = normal(*expected.shape), np.cos(x)
    gradient = tw.grad(lambda x: tw.sum(convolve(x, w, **options) * upstream))(tw.asarray(x))
    slope = np.sum(conv(direction.astype("float64"), w, **options) * upstream)
    assert np.sum(gradient.numpy() * direction, dtype="float64") == pytest.approx(slope, abs=1e-3)


@pytest.mark.parametrize(("left", "right"), [("int8", "int8"), ("uint8", "int8")])
def test_bytes_are_summed_in_int32(left, right):
    random = np.random.default_rng(0)
    a = random.integers(0, 256, (2, 11, 700), "uint8").view(left)
    b = random.integers(0, 256, (2, 700, 19), "uint8").view(right)
    np.testing.assert_array_equal(
        tw.matmul(a, b, dtype=tw.int32), np.matmul(a, b, dtype="int32"), strict=True
    )
    np.testing.assert_array_equal(tw.matmul(a, b), a @ b, strict=True)
    with pytest.raises(TypeError, match="dtype must hold float32, which x1 and x2 have, got int32"):
        tw.matmul(a, b.astype("float32"), dtype=tw.int32)


@pytest.mark.parametrize("groups", [1, 3])
def test_a_convolution_of_bytes_is_summed_in_int32(groups):
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (2, 7, 9, 6), "uint8")
    filters = random.integers(-128, 128, (3, 2, 6 // groups, 21), "int8")
    expected = conv(x.astype("int32"), filters.astype("int32"), strides=2, groups=groups)
    got = tw.nn.conv2d(x, filters, strides=2, groups=groups, dtype=tw.int32)
    np.testing.assert_array_equal(got, expected.astype("int32"), strict=True)


def test_many_small_products_have_the_bits_of_each_alone():
    a, b = normal(2, 70, 7, 9), normal(70, 9, 4)
    got = tw.matmul(a, b).numpy()
    np.testing.assert_allclose(got, a @ b, atol=1e-5)
    np.testing.assert_array_equal(got[1, 69], tw.matmul(a[1, 69], b[69]))


def test_an_epilogue_follows_a_product_of_bfloat16():
    a, b = (tw.asarray(normal(*shape), dtype=tw.bfloat16) for shape in [(2, 131, 70), (2, 70, 150)])
    bias, scales = normal(150), normal(131, 1)
    with tw.profile():
        got = (tw.tanh(tw.matmul(a, b, dtype=tw.float32) + bias) * scales).numpy()
    np.testing.assert_allclose(got, np.tanh(a.numpy() @ b.numpy() + bias) * scales, atol=1e-4)
