import numpy as np
import pytest
from scipy import special, stats

import tensorwire as tw

COUNT = 100_000


@pytest.fixture(autouse=True)
def seeded(session):
    tw.random.seed(0)


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        (0, 0, 0x99BA4EFE_6B200159),
        (2**64 - 1, 2**64 - 1, 0xBB002BE7_1CB996FC),
        (0x03707344_13198A2E, 0x85A308D3_243F6A88, 0x483DF7A0_C4923A9C),
    ],
)
def test_threefry_gives_random123s_known_answers(key, counter, expected):
    assert int(tw.raw.random_bits(np.array([key, counter], "uint64"), 0)[0]) == expected


def test_distributions():
    def fits(draws, *distribution):
        return stats.kstest(np.asarray(draws, "float64"), *distribution).pvalue > 1e-3

    assert fits(tw.random.uniform(COUNT, -1, 3), "uniform", (-1, 4))
    assert fits(tw.random.normal(COUNT, 2, 3), "norm", (2, 3))
    assert fits(tw.random.normal(COUNT, dtype=tw.float64), "norm")
    assert float(tw.max(tw.random.uniform(COUNT, dtype=tw.bfloat16))) == 255 / 256
    dice = tw.random.integers(COUNT, 1, 7, dtype=tw.uint8).numpy()
    assert (dice.min(), dice.max()) == (1, 6)
    assert stats.chisquare(np.bincount(dice)[1:]).pvalue > 1e-3
    logits = np.array([0.0, 1.0, 2.0, -np.inf])
    counts = np.bincount(tw.random.categorical(tw.broadcast_to(logits, (COUNT, 4))).numpy())
    assert stats.chisquare(counts, COUNT * special.softmax(logits[:3])).pvalue > 1e-3
    shuffled = tw.random.permutation(50).tolist()
    assert sorted(shuffled) == list(range(50)) != shuffled
    kept = tw.nn.dropout(tw.ones(COUNT), 0.2).numpy()
    assert (set(kept.tolist()), round(float(np.mean(kept == 0)), 2)) == ({0, 1.25}, 0.2)


def test_a_traced_function_draws_what_eager_code_would():
    def draw():
        return tw.concat([tw.random.normal(3), tw.random.uniform(2)])

    state, traced = tw.random.get_state(), tw.function(draw)
    eager = [draw().tolist() for _ in range(3)]
    tw.random.set_state(state)
    assert [traced().tolist() for _ in range(3)] == eager
    assert eager[0] != eager[1]


def test_the_first_draw_may_come_while_tracing(server):
    with tw.connect(server.url):
        draw = tw.function(lambda: tw.random.uniform(4))
        assert draw().tolist() != draw().tolist()


def test_empty_ranges_are_refused():
    for draw in (
        lambda: tw.random.integers(1, 5, 5),
        lambda: tw.random.integers(1, 300, dtype=tw.int8),
    ):
        with pytest.raises(ValueError, match="needs low < high"):
            draw().numpy()


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 3 * 2**61, "int64"), (-(2**63), 2**62, "int64"), (0, 3 * 2**62, "uint64")],
)
def test_integers_in_a_wide_range_are_even(low, high, dtype):
    drawn = tw.random.integers(COUNT, low, tw.asarray(high, dtype=dtype), dtype=dtype).tolist()
    thirds = np.bincount([3 * (x - low) // (high - low) for x in drawn])
    assert len(thirds) == 3
    assert stats.chisquare(thirds).pvalue > 1e-3
    assert stats.chisquare(np.bincount([x % 7 for x in drawn])).pvalue > 1e-3


BAD_TENSORS = {
    "low < high": lambda t: tw.random.integers((3,), 5, t(2)),
    "within int8": lambda t: tw.random.integers(3, 0, t(300), dtype=tw.int8),
    "within uint8": lambda t: tw.random.integers(3, t(-1), 5, dtype=tw.uint8),
    "low <= high": lambda t: tw.random.uniform(3, t(2.0), 1.0),
    "finite in float16": lambda t: tw.random.uniform(3, 0, t(1e5), dtype=tw.float16),
    "a class above -inf": lambda t: tw.random.categorical(t([-np.inf, -np.inf])),
    "no NaN": lambda t: tw.random.categorical(t([0, np.nan])),
    "rate must be from 0 to 1": lambda t: tw.nn.dropout(tw.ones(3), t(1.5)),
}


@pytest.mark.parametrize("message", BAD_TENSORS)
@pytest.mark.parametrize("mode", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_bad_parameters_are_refused_as_tensors_too(mode, message):
    with pytest.raises(ValueError, match=message):
        mode(lambda: BAD_TENSORS[message](tw.asarray))().numpy()


@pytest.mark.parametrize(("limit", "dtype"), [(3e38, "float32"), (6e4, "float16")])
def test_uniform_over_more_than_the_greatest_float(limit, dtype):
    drawn = np.asarray(tw.random.uniform(COUNT, -limit, limit, dtype=dtype), "float64") / limit
    assert stats.kstest(drawn, "uniform", (-1, 2)).pvalue > 1e-3


def test_uniform_half_floats_resolve_small_values_and_stay_below_high():
    drawn = tw.random.uniform(COUNT, dtype=tw.bfloat16).numpy()
    assert stats.binomtest(int(np.sum(drawn < 2**-10)), COUNT, 2**-10).pvalue > 1e-3
    coarse = tw.random.uniform(COUNT, 256, 262, dtype=tw.bfloat16).numpy()
    values, counts = np.unique(coarse, return_counts=True)
    assert values.tolist() == [256, 258, 260]
    assert stats.chisquare(counts).pvalue > 1e-3


def test_huge_equal_logits_are_equally_likely():
    counts = np.bincount(tw.random.categorical(tw.full((COUNT, 3), -1e30)).numpy(), minlength=3)
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_dropout_rate_is_not_rounded_to_a_half_float():
    kept = tw.nn.dropout(tw.ones(COUNT, dtype=tw.bfloat16), 0.999).numpy()
    assert stats.binomtest(np.count_nonzero(kept), COUNT, 0.001).pvalue > 1e-3
    assert kept.max() == 1000
