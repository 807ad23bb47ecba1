"""Sums of many terms. The terms are equal, so the right total is a product."""

import numpy as np
import pytest

import tensorwire as tw

COUNT = 1_000_000
TENTH = np.float32(0.1)


def tenths(*shape):
    return tw.full(shape, 0.1, dtype=tw.float32)


def gradient_of(copy, *shape):
    return tw.grad(lambda x: tw.sum(copy(x) * 0.1))(tw.ones(shape, dtype=tw.float32))


def ids(value=0):
    return tw.full((COUNT,), value)


SUMS = {
    "segment_sum": lambda: tw.segment_sum(tenths(COUNT), ids(), 1),
    "segment_sum of wide rows": lambda: tw.segment_sum(tenths(COUNT, 19), ids(2), 3)[2],
    "more segments than rows": lambda: tw.segment_sum(tenths(COUNT), ids(7), COUNT + 1)[7],
    "scatter": lambda: tw.scatter(tw.zeros((2, 1)), ids(), 0.1, axis=1, mode="add"),
    "take": lambda: gradient_of(lambda x: tw.take(x, ids()), 1),
    "take_along_axis": lambda: gradient_of(lambda x: tw.take_along_axis(x, ids()), 1),
    "embedding": lambda: gradient_of(lambda x: tw.nn.embedding(x, ids()), 1, 3),
    "tile": lambda: gradient_of(lambda x: tw.tile(x, (COUNT,)), 2),
    "repeat": lambda: gradient_of(lambda x: tw.repeat(x, COUNT), 2),
    "pad": lambda: gradient_of(lambda x: tw.pad(x, (0, COUNT - 1), mode="edge"), 1),
    "broadcast": lambda: gradient_of(lambda x: tw.broadcast_to(x, (COUNT, 2)), 2),
    "cumulative_sum": lambda: tw.cumulative_sum(tenths(COUNT))[-1],
    "matmul": lambda: tenths(5, COUNT) @ tw.ones((COUNT, 5)),
    "avg_pool1d": lambda: tw.nn.avg_pool1d(tenths(1, COUNT, 2), COUNT) * COUNT,
}


@pytest.mark.parametrize("name", SUMS)
def test_a_million_tenths(name):
    np.testing.assert_allclose(SUMS[name]().numpy(), COUNT * float(TENTH), rtol=1e-5)


def test_a_very_deep_product():
    depth = 1 << 25
    got = tw.broadcast_to(tenths(), (4, depth)) @ tw.broadcast_to(tw.ones(()), (depth, 4))
    np.testing.assert_allclose(got.numpy(), depth * float(TENTH), rtol=1e-5)


@pytest.mark.parametrize("segments", [2, 3, 2000])
def test_a_long_scatter_keeps_its_rows_apart_and_their_infinities(segments):
    random = np.random.default_rng(0)
    x, rows = random.normal(size=(2, 700, 141)).astype("float32"), random.integers(0, segments, 700)
    x[0, 3, 1], x[1, 5, 2] = np.inf, np.nan
    expected = np.zeros((2, segments, 141))
    np.add.at(expected, (slice(None), rows), x)
    got = tw.scatter(tw.zeros(expected.shape), rows, x, axis=1, mode="add")
    np.testing.assert_allclose(got.numpy(), expected, atol=1e-4)
