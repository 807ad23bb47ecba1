"""Quantised weights on a GPU, which keeps them as they lie and multiplies in float32."""

import numpy as np
import pytest
from check_table import DEVICE, server, working_server  # noqa: F401

import tensorwire as tw


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


@pytest.mark.parametrize(
    ("bits", "axis", "made_on"), [(8, 1, DEVICE), (4, 0, DEVICE), (4, 1, "CPU:0")]
)
def test_products_lookups_and_gradients(session, bits, axis, made_on):
    w = normal(96, 160)
    with tw.device(made_on):
        q = tw.quantize(w, bits, axis=axis)
    values = q.numpy()
    assert np.abs(values - w).max() < np.abs(w).max() / (240 if bits == 8 else 7.5)
    with tw.device(DEVICE):
        right, dense = (q, values) if axis == 0 else (q.T, values.T)
        for x in (normal(1, len(dense)), normal(13, len(dense))):
            np.testing.assert_allclose(x @ right, x @ dense, atol=1e-4)
        gradient = tw.grad(lambda x: tw.sum(x @ right))(tw.asarray(x))
        np.testing.assert_allclose(gradient[0], dense.sum(1), atol=1e-4)
        np.testing.assert_array_equal(tw.nn.embedding(q, np.array([95, 3])), values[[95, 3]])
    del gradient
    session.sync()
    assert session.stats().bytes_in_use < w.nbytes / 3
