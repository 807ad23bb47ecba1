"""einops, which is written for the array API, runs on remote tensors unchanged."""

import einops
import numpy as np
import pytest
from einops import array_api

import tensorwire as tw

X = np.random.default_rng(0).uniform(-1, 1, (2, 4, 6, 3))

CALLS = [
    ("rearrange", ["b h w c -> b c (w h)"], {}),
    ("rearrange", ["b (h p) (w q) c -> b (h w) 1 (p q c)"], {"p": 2, "q": 3}),
    ("repeat", ["b h ... -> b (h times) copies ..."], {"times": 2, "copies": 3}),
    *(
        ("reduce", ["b (h p) w c -> c h b", reduction], {"p": 2})
        for reduction in ["sum", "mean", "max", "min", "prod"]
    ),
]


def assert_agrees(tensor, expected):
    assert isinstance(tensor, tw.Tensor)
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize(("name", "args", "sizes"), CALLS)
def test_agrees_with_numpy(name, args, sizes):
    def call(x):
        return getattr(array_api, name)(x, *args, **sizes)

    expected = getattr(einops, name)(X, *args, **sizes)
    assert_agrees(call(tw.asarray(X)), expected)
    assert_agrees(tw.function(call)(tw.asarray(X)), expected)


def test_rearranges_a_list():
    got = array_api.rearrange([tw.asarray(x) for x in X], "b h w c -> h (b w) c")
    assert_agrees(got, einops.rearrange(list(X), "b h w c -> h (b w) c"))


def test_packs_and_unpacks():
    arrays = [X, X[:, 0], X[:, 1, 2]]
    packed, shapes = array_api.pack([tw.asarray(x) for x in arrays], "b * c")
    assert_agrees(packed, einops.pack(arrays, "b * c")[0])
    for got, expected in zip(array_api.unpack(packed, shapes, "b * c"), arrays, strict=True):
        assert_agrees(got, expected)
