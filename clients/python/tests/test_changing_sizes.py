"""One plan serves sizes that change, and gives what a plan for each size would."""

import numpy as np
import pytest
from conftest import WHOLE_STEPS, running_server
from probes import metric
from test_ops import ROWS, bind

import tensorwire as tw

WIDTH, HEADS = 32, 4


def plans_made(server):
    return metric(server.url, "tensorwire_plans_made_total")


def encoder(xp, asarray):
    random = np.random.default_rng(0)
    table, places, *weights = (
        asarray(random.standard_normal(shape) / 5)
        for shape in [(100, WIDTH), (256, WIDTH), *[(WIDTH, WIDTH)] * 4]
    )

    def encode(ids):
        batch, length = ids.shape
        x = xp.take(table, ids, axis=0) + places[:length]
        q, k, v = (
            xp.permute_dims(xp.reshape(x @ w, (batch, length, HEADS, -1)), (0, 2, 1, 3))
            for w in weights[:3]
        )
        scores = xp.where(xp.arange(length) < length - 1, q @ k.mT, -9.0)
        chances = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
        heard = chances / xp.sum(chances, axis=-1, keepdims=True) @ v
        x = (
            x
            + xp.reshape(xp.permute_dims(heard, (0, 2, 1, 3)), (batch, length, WIDTH)) @ weights[3]
        )
        x = (x - xp.mean(x, axis=-1, keepdims=True)) / xp.std(x, axis=-1, keepdims=True)
        return xp.mean(xp.tanh(x), axis=1)

    return encode


@pytest.mark.parametrize("traced", [lambda f: f, tw.function], ids=["eager", "traced"])
@pytest.mark.slow
def test_200_lengths_need_few_plans(start_server, traced):
    server, random = start_server(*WHOLE_STEPS), np.random.default_rng(1)
    with tw.connect(server.url):
        ours, numpys = traced(encoder(tw, tw.asarray)), encoder(np, np.asarray)
        for length in random.permutation(np.arange(3, 203)):
            ids = random.integers(0, 100, (2, length))
            np.testing.assert_allclose(ours(tw.asarray(ids)), numpys(ids), atol=1e-12)
    assert plans_made(server) <= 4


def test_a_growing_cache_needs_few_plans(start_server):
    server, rows = (
        start_server(*WHOLE_STEPS),
        np.random.default_rng(0).standard_normal((60, 2, 1, 8)),
    )
    spec = tw.TensorSpec([2, None, 8], tw.float64)

    @tw.function(input_signature=[spec, spec])
    def step(cache, row):
        cache = tw.concat([cache, row], axis=1)
        return cache, tw.nn.scaled_dot_product_attention(row, cache, cache, causal=True)

    with tw.connect(server.url):
        cache = tw.asarray(rows[0])
        for length, row in enumerate(rows[1:], 2):
            cache, heard = step(cache, row)
            keys = np.concatenate(rows[:length], axis=1)
            chances = np.exp(row @ keys.mT / 8**0.5)
            np.testing.assert_allclose(heard, chances / chances.sum(-1, keepdims=True) @ keys)
    assert plans_made(server) <= 5


@pytest.mark.slow
def test_training_on_changing_batches_needs_few_plans(start_server):
    server, random = start_server(*WHOLE_STEPS), np.random.default_rng(0)
    with tw.connect(server.url):
        weights = random.standard_normal((8, 5))
        for rows in range(20, 60):
            x, y = random.standard_normal((rows, 8)), random.integers(0, 5, rows)
            gradient = tw.grad(
                lambda w, x, y: tw.mean(tw.nn.sparse_softmax_cross_entropy(x @ w, y))
            )(weights, x, y)
            chances = np.exp(x @ weights) / np.exp(x @ weights).sum(1, keepdims=True)
            np.testing.assert_allclose(gradient, x.T @ (chances - np.eye(5)[y]) / rows)
    assert plans_made(server) <= 4


def test_a_fault_names_the_size_that_it_met():
    for size in range(5, 12):
        with pytest.raises(IndexError, match=f"index 20 .* of size {size} "):
            tw.take(tw.asarray(np.ones(size)), tw.asarray(20)).item()


@pytest.fixture(scope="module")
def fixed_server(tmp_path_factory):
    """A plugin's pass sees shapes, so this one makes a plan for each."""
    plugin = tmp_path_factory.mktemp("plugin") / "idle.mjs"
    source = (
        'export default (host) => host.registerOptimizer({ deviceType: "CPU", optimize() {} });'
    )
    plugin.write_text(source)
    with running_server("--plugin", plugin, "--max-compiles", "1") as process:
        yield process


def grown(array, by):
    return np.resize(array, [size + by if size > 1 else size for size in array.shape])


def outcome(call, arrays):
    try:
        results = call(*map(tw.asarray, arrays))
        return [y.numpy() for y in (results if isinstance(results, tuple | list) else [results])]
    except tw.InternalError:
        raise
    except (tw.Error, ValueError) as error:
        return type(error)


@ROWS
@pytest.mark.slow
def test_an_op_gives_the_same_bits_with_open_sizes(row, fixed_server):
    for sample in [each for each in row.samples if not each.message][:3]:
        arrays, call = bind(row, sample)
        *_, got = (outcome(call, [grown(a, by) for a in arrays]) for by in (1, 2, 5))
        with tw.connect(fixed_server.url):
            expected = outcome(call, [grown(a, 5) for a in arrays])
        np.testing.assert_equal(got, expected)


def test_a_kernel_of_fixed_size_keeps_its_workspace_clear_of_open_buffers():
    ids, rows = np.arange(3000) % 3, np.ones((3000, 4))
    for size in [10, 20, 30, 40, 50, *range(2000, 9000, 1000)]:
        x = np.arange(size, dtype=float)
        early = tw.cumulative_sum(tw.asarray(x) + 1)
        sums = tw.segment_sum(tw.asarray(rows) * early[0], tw.asarray(ids), 3)
        total = tw.sum(tw.flip(early) * sums[0, 0])
        del early, sums
        assert total.item() == 1000 * np.cumsum(x + 1).sum()


def test_any_of_a_function_s_sizes_may_change_between_calls():
    def f(xp, a, b, c):
        joined = xp.concat([a, b])
        return xp.mean(joined) * c, joined[1:] - xp.mean(c), xp.sum(a[:3, None] * c)

    traced = tw.function(lambda *xs: f(tw, *xs), [tw.TensorSpec([None], tw.float64)] * 3)
    random, sizes = np.random.default_rng(2), [4, 4, 4]
    for _ in range(30):
        sizes[random.integers(3)] = random.choice([1, 2, 3, 4, 7, 9])
        arrays = [random.standard_normal(size) for size in sizes]
        for ours, numpys in zip(traced(*arrays), f(np, *arrays), strict=True):
            np.testing.assert_allclose(ours, numpys, atol=1e-12, strict=True)


def test_roll_and_take_along_axis_need_few_plans(start_server):
    server = start_server(*WHOLE_STEPS)
    with tw.connect(server.url):
        for length in range(6, 26):
            x, order = np.arange(3 * length).reshape(3, -1), np.arange(length)[None, ::-1]
            ours, numpys = (
                xp.take_along_axis(xp.roll(xp.asarray(x), (-4, 3), axis=(0, 1)), order, axis=1)
                for xp in (tw, np)
            )
            np.testing.assert_array_equal(ours, numpys)
    assert plans_made(server) <= 3
