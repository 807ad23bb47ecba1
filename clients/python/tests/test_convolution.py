"""Convolutions with awkward channels, against NumPy, and programs whose channels come first."""

import numpy as np
import pytest
from op_rows.windows import conv, pooled

import tensorwire as tw


def integers(*shape):
    """Small ones, so that every sum is exact."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype("float32")


@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "options"),
    [
        (1, 1, 1, {}),
        (3, 1, 1, {"dilations": 2}),
        (3, 1, 1, {"strides": 2}),
        (1, 3, 5, {"strides": (1, 2)}),
        (5, 4, 4, {"strides": 2, "padding": "VALID"}),
        (1, 17, 2, {"dilations": (2, 1)}),
        (1, 17, 3, {"padding": ((3, 0), (0, 4))}),
        (1, 2, 17, {"padding": "VALID"}),
    ],
)
@pytest.mark.parametrize("rank", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_values_and_gradients(groups, inputs, outputs, options, rank):
    options = {k: v[-rank:] if isinstance(v, tuple) else v for k, v in options.items()}
    x = integers(2, *(7, 11)[-rank:], groups * inputs)
    w = integers(*(2, 3)[-rank:], inputs, groups * outputs)
    expected = conv(x, w, groups=groups, **options)
    upstream, sources = integers(*expected.shape), [tw.asarray(x), tw.asarray(w)]
    with tw.GradientTape() as tape:
        tape.watch(sources)
        y = getattr(tw.nn, f"conv{rank}d")(*sources, groups=groups, **options)
    of_x, of_w = (each.numpy() for each in tape.gradient(y, sources, tw.asarray(upstream)))
    np.testing.assert_array_equal(y, expected)
    # A gradient is the transpose of a linear map, which any direction tests.
    dx, dw = (np.random.default_rng(0).integers(-99, 99, each.shape) for each in (x, w))
    assert np.sum(of_x * dx) == np.sum(conv(dx, w, groups=groups, **options) * upstream)
    assert np.sum(of_w * dw) == np.sum(conv(x, dw, groups=groups, **options) * upstream)


def network(xp, convolve, pool, channels):
    """With its channels along the axis `channels`."""

    def layer(op, x, *others):
        return xp.moveaxis(op(xp.moveaxis(x, channels, -1), *others), -1, channels)

    def run(x, w, joined, bias):
        h = xp.maximum(layer(convolve, x, w) + xp.reshape(bias, (-1, *[1] * (3 - channels))), 0)
        h = xp.concat([h, layer(convolve, h, w) - h], axis=channels)
        return layer(pool, layer(convolve, h, joined) * 2, 2)

    return run


def test_channels_first_costs_no_kernel_between_layers():
    x, others = integers(2, 6, 8, 12), [integers(3, 3, 12, 12), integers(1, 1, 24, 9), integers(12)]
    expected = network(np, conv, pooled(np.max), 3)(x, *others)

    def kernels(channels):
        run = network(tw, tw.nn.conv2d, tw.nn.max_pool2d, channels)
        traced = tw.function(
            lambda x, *others: tw.moveaxis(run(tw.moveaxis(x, 3, channels), *others), channels, 3)
        )
        inputs = [tw.asarray(each) for each in (x, *others)]
        with tw.profile() as profile:
            np.testing.assert_array_equal(traced(*inputs), expected)
        return sorted((kernel.name, kernel.calls) for kernel in profile.kernels)

    assert kernels(1) == kernels(3)
