"""The CPU's attention kernels, against NumPy."""

import numpy as np
import pytest
from op_rows.attention import attention, dropout_factors, gradients
from op_rows.random import bits

import tensorwire as tw

attend = tw.nn.scaled_dot_product_attention


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype="float32")


def check(q, k, v, mask=True, causal=False):
    got = attend(*map(tw.asarray, (q, k, v, mask)), causal=causal).numpy()
    with np.errstate(invalid="ignore"):
        expected = attention(*(x.astype("float64") for x in (q, k, v)), mask, causal)
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=3e-6)


def differentiate(q, k, v, mask, **options):
    """The output, and the gradients of half its squares for the first three inputs."""
    sources = [tw.asarray(x) for x in (q, k, v)]
    with tw.GradientTape() as tape:
        tape.watch(sources)
        output = attend(*sources, tw.asarray(mask), **options)
    return [output, *tape.gradient(output, sources, output)]


def check_gradients(got, q, k, v, mask=True, causal=False, factors=1):
    inputs = [x.astype("float64") for x in (q, k, v)]
    output = attention(*inputs, mask, causal, factors)
    expected = [output, *gradients(*inputs, mask, output, causal, factors)[:3]]
    for each, wanted in zip(got, expected, strict=True):
        assert each.shape == wanted.shape
        np.testing.assert_allclose(each.numpy(), wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(1, 301), (3, 97), (45, 301), (200, 200), (70, 20)])
def test_grouped_heads_and_masks(queries, keys, causal):
    q, k, v = normal(2, 3, queries, 24), normal(2, 1, keys, 24), normal(2, 1, keys, 70)
    blind_rows = np.arange(queries)[:, None] % 3 != 1
    padding = np.arange(keys) >= np.array([0, keys - 2]).reshape(2, 1, 1, 1)
    for mask in (True, blind_rows, padding, normal(3, queries, keys).astype("float64")):
        check(q, k, v, mask, causal)


@pytest.mark.parametrize("queries", [1, 40])
def test_huge_values_do_not_overflow_on_the_way_to_their_mean(queries):
    check(normal(queries, 8), normal(200, 8), np.full((200, 3), 3e38, "float32"))


@pytest.mark.parametrize("queries", [2, 200])
def test_what_is_not_finite_spreads_as_in_the_formula(queries):
    q, k, v = normal(queries, 8), normal(200, 8), normal(200, 3)
    v[199, 0], v[0, 1] = np.inf, -np.inf
    check(q, k, v, causal=True)
    k[199] = np.nan
    got = attend(*map(tw.asarray, (q, k, normal(200, 3))), causal=True).numpy()
    assert np.isnan(got[-1]).all()
    assert np.isfinite(got[:-1]).all()


@pytest.mark.parametrize(("batch", "queries", "width"), [(0, 3, 2), (2, 0, 2), (2, 3, 0)])
def test_empty_results(batch, queries, width):
    q, k, v = normal(batch, queries, 4), normal(batch, 5, 4), normal(batch, 5, width)
    assert attend(*map(tw.asarray, (q, k, v))).numpy().shape == (batch, queries, width)


def test_a_growing_cache_given_as_views_compiles_nothing(start_server):
    q, cache = normal(4, 1, 16), normal(300, 2, 4, 16)
    with tw.connect(start_server().url) as session:
        stored, compiled = tw.asarray(cache), []
        for length in range(2, 300, 11):
            views = (tw.permute_dims(stored[:length, at], (1, 0, 2)) for at in (0, 1))
            with tw.profile():
                got = attend(tw.asarray(q), *views, causal=True).numpy()
            expected = attention(q, *cache[:length].transpose(1, 2, 0, 3))
            np.testing.assert_allclose(got, expected, atol=3e-6)
            compiled.append(session.stats().kernels_compiled)
        assert compiled[-1] == compiled[0]


def test_memory_is_linear_in_the_length(start_server):
    x = normal(3000, 8)
    visible = np.ones(3000, "int64")
    with tw.connect(start_server("--session-memory-limit", "1M").url):
        got = attend(*map(tw.asarray, (x, x, x, visible)), causal=True).numpy()
    np.testing.assert_allclose(got[-50:], attention(x[-50:], x, x, causal=True), atol=3e-6)


@pytest.mark.parametrize("queries", [3, 45])
def test_the_same_bits_eager_traced_and_with_open_sizes(queries):
    def layer(q, k, v):
        return attend(q * 1.5, k, v, causal=True) + 1

    inputs = [tw.asarray(normal(2, count, 24)) for count in (queries, 300, 300)]
    spec = tw.TensorSpec([None, None, None], tw.float32)
    ways = [layer, tw.function(layer), tw.function(layer, [spec] * 3)]
    assert len({way(*inputs).numpy().tobytes() for way in ways}) == 1


@pytest.mark.parametrize("queries", [3, 45])
def test_half_floats_are_computed_in_float32(queries):
    q, k, v = (normal(2, count, 24).astype("float16") for count in (queries, 300, 300))
    got = attend(*map(tw.asarray, (q, k, v)), causal=True).numpy()
    expected = attention(*(x.astype("float64") for x in (q, k, v)), causal=True)
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, expected, rtol=2**-11, atol=3e-6)


@pytest.mark.slow
def test_the_same_bits_on_any_threads_cold_or_hot(start_server, tmp_path):
    def results():
        k, v = tw.asarray(normal(1, 500, 40)), tw.asarray(normal(1, 500, 24))
        queries = [tw.asarray(normal(5, count, 40)) for count in (3, 300)]
        outputs = [attend(q, k, v, causal=True) for q in queries]
        slopes = differentiate(normal(3, 600, 40), normal(1, 700, 40), normal(1, 700, 24), True)
        return [x.numpy().tobytes() for x in outputs + slopes]

    with tw.connect(start_server("--threads", "1", "--cache-dir", tmp_path).url):
        cold = results()
    with tw.connect(start_server("--threads", "7").url), tw.profile():
        assert results() == cold


def test_no_keys_give_zeros():
    heard = tw.nn.scaled_dot_product_attention(tw.ones((2, 3)), tw.ones((0, 3)), tw.ones((0, 4)))
    np.testing.assert_array_equal(heard, np.zeros((2, 4), "float32"), strict=True)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(2, 97), (45, 301), (70, 20), (530, 610)])
def test_gradients_with_grouped_heads_and_masks(queries, keys, causal):
    q, k, v = normal(2, 4, queries, 24), normal(2, 2, keys, 24), normal(2, 2, keys, 33)
    blind_rows = np.arange(queries)[:, None] % 3 != 1
    for mask in (blind_rows, normal(4, 1, keys)):
        check_gradients(differentiate(q, k, v, mask, causal=causal), q, k, v, mask, causal)


def test_gradients_of_a_row_that_a_large_mask_levels():
    """Its log-sum-exp would round to -1e9, and give each key a weight of 1."""
    q, k, v = normal(20, 8), normal(30, 8), normal(30, 4)
    *_, of_value = differentiate(q, k, v, np.float32(-1e9))
    np.testing.assert_allclose(of_value, np.tile(v.mean(0) * 20 / 30, (30, 1)), atol=1e-6)


def test_the_gradient_of_a_float_mask():
    q, k, v, mask = normal(2, 40, 8), normal(2, 50, 8), normal(2, 50, 4), normal(40, 50)
    got = tw.grad(lambda m: tw.sum(attend(q, k, v, m, causal=True)))(tw.asarray(mask))
    expected = gradients(q, k, v, mask, np.ones((2, 40, 4)), causal=True)[3]
    np.testing.assert_allclose(got, expected, atol=3e-6)


@pytest.mark.parametrize("sizes", ["eager", "known", "unknown"])
def test_dropout_draws_from_the_session_and_is_the_same_backwards(sizes):
    def step(q, k, v):
        return differentiate(q, k, v, True, causal=True, dropout=0.3)

    specs = [tw.TensorSpec([None] * 3, tw.float32)] * 3
    way = {"eager": step, "known": tw.function(step), "unknown": tw.function(step, specs)}[sizes]
    q, k, v = normal(4, 70, 16), normal(2, 131, 16), normal(2, 131, 8)
    tw.random.seed(5)
    seeds, _ = bits(np.array([5, 0], "uint64"), np.empty(2))
    for seed in seeds:
        factors = dropout_factors(np.empty((4, 70, 131)), seed, 0.3)
        assert abs(np.mean(factors == 0) - 0.3) < 0.01
        check_gradients(way(*map(tw.asarray, (q, k, v))), q, k, v, True, True, factors)


def test_dropping_everything_gives_zeros():
    x = normal(20, 8)
    assert not np.any([each.numpy() for each in differentiate(x, x, x, True, dropout=1)])


@pytest.mark.slow
@pytest.mark.parametrize("traced", [False, True])
def test_training_at_length_8192_takes_under_three_times_its_inputs_and_outputs(
    start_server, traced
):
    def step(q, k, v):
        return differentiate(q, k, v, True, causal=True, dropout=0.125)

    q, k, v = normal(3, 2, 8192, 16)
    # Three inputs, the output and three gradients. The scores alone would be 512 times an input.
    limit = 3 * 7 * q.nbytes
    with tw.connect(start_server("--session-memory-limit", str(limit - 1)).url):
        results = (tw.function(step) if traced else step)(*map(tw.asarray, (q, k, v)))
        output, of_query, of_key, of_value = (x.numpy().astype("float64") for x in results)
    # The output is linear in the values, and the scores are in both queries and keys.
    np.testing.assert_allclose(np.sum(of_value * v), np.sum(output**2), rtol=1e-4)
    np.testing.assert_allclose(np.sum(of_query * q), np.sum(of_key * k), rtol=1e-4)
    assert np.sum(of_query * q) > 1


@pytest.mark.parametrize("dtype", [tw.float16, tw.bfloat16])
def test_a_cache_of_half_floats_is_read_as_it_lies(dtype):
    shapes = [(6, 1, 40), (2, 300, 40), (2, 300, 40)]
    q, k, v = (tw.astype(tw.asarray(normal(*shape)), dtype) for shape in shapes)
    q = tw.astype(q, tw.float32)
    expected = attention(*(tw.astype(x, tw.float64).numpy() for x in (q, k, v)))
    with tw.profile() as profile:
        got = attend(q, k, v).numpy()
    np.testing.assert_allclose(got, expected, atol=3e-6)
    assert [kernel.name for kernel in profile.kernels] == ["attention 252", "copy 240"]
