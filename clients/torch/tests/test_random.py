"""Draws cannot equal the CPU's, so they are held against SciPy's distributions."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from opinfo_comparisons import RANDOM
from scipy import stats

COUNT = 20_000
LEAST_P_VALUE = 1e-4


def filled(value=0.0, shape=(COUNT,)):
    return torch.full(shape, value, device="tw")


def is_dropped(x):
    """Of a tensor of ones, dropout of any kind leaves two values, and the lesser marks a drop."""
    return x == x.min()


WEIGHTS = [0.1, 0.0, 0.6, 0.3]
CATEGORIES = stats.rv_discrete(values=(range(4), WEIGHTS))


def weights():
    return torch.tensor(WEIGHTS, device="tw") * 7


DRAWS = [
    ("bernoulli", lambda: torch.bernoulli(filled(0.3)), stats.bernoulli(0.3)),
    ("bernoulli", lambda: filled().bernoulli_(0.8), stats.bernoulli(0.8)),
    ("cauchy", lambda: filled().cauchy_(1, 2), stats.cauchy(1, 2)),
    ("exponential", lambda: filled().exponential_(4), stats.expon(scale=1 / 4)),
    ("geometric", lambda: filled().geometric_(0.2), stats.geom(0.2)),
    ("log_normal", lambda: filled().log_normal_(1, 0.5), stats.lognorm(0.5, scale=np.e)),
    ("multinomial", lambda: weights().multinomial(COUNT, True), CATEGORIES),
    ("multinomial", lambda: weights().expand(COUNT, 4).multinomial(2)[:, 0], CATEGORIES),
    ("normal", lambda: torch.normal(filled(1.0), filled(2.0)), stats.norm(1, 2)),
    ("normal.in_place", lambda: filled().normal_(-1, 3), stats.norm(-1, 3)),
    ("normal.number_mean", lambda: torch.normal(2.0, filled(0.5)), stats.norm(2, 0.5)),
    ("rand_like", lambda: torch.rand_like(filled()), stats.uniform()),
    ("randint", lambda: torch.randint(-3, 9, (COUNT,), device="tw"), stats.randint(-3, 9)),
    ("randint_like", lambda: torch.randint_like(filled(), 5), stats.randint(0, 5)),
    ("randint_like", lambda: torch.randint_like(filled(), 2, 7), stats.randint(2, 7)),
    ("randn", lambda: torch.randn(COUNT, device="tw"), stats.norm()),
    ("randn_like", lambda: torch.randn_like(filled()), stats.norm()),
    ("uniform", lambda: filled().uniform_(-2, 3), stats.uniform(-2, 5)),
    (
        "nn.functional.rrelu",
        lambda: F.rrelu(filled(-1.0), 0.1, 0.4, training=True),
        stats.uniform(-0.4, 0.3),
    ),
    (
        "trunc_normal",
        lambda: torch.nn.init.trunc_normal_(filled(), a=-1, b=2),
        stats.truncnorm(-1, 2),
    ),
    (
        "dirichlet",
        lambda: torch._sample_dirichlet((weights() + 0.5).expand(COUNT, 4))[:, 0],
        stats.beta(1.2, 7.8),
    ),
    *[
        ("gamma", lambda shape=shape: torch._standard_gamma(filled(shape)), stats.gamma(shape))
        for shape in (0.2, 1.0, 30.0)
    ],
    *[
        ("poisson", lambda rate=rate: torch.poisson(filled(rate)), stats.poisson(rate))
        for rate in (0.5, 9.9, 10.0, 3000.0)
    ],
]

# With the shape of what is kept or dropped as one.
DROPOUTS = {
    "nn.functional.dropout": (F.dropout, ()),
    "nn.functional.alpha_dropout": (F.alpha_dropout, ()),
    "nn.functional.dropout2d": (F.dropout2d, (2, 2)),
    "nn.functional.dropout3d": (F.dropout3d, (2, 1, 2)),
    "nn.functional.feature_alpha_dropout.with_train": (F.feature_alpha_dropout, (2, 2)),
}


def p_value(drawn, distribution):
    drawn = drawn.cpu().double().numpy()
    if hasattr(distribution, "pmf"):
        # Spreading each count evenly over its step makes the distribution continuous.
        within = np.random.default_rng(0).random(len(drawn)) * distribution.pmf(drawn)
        return stats.kstest(distribution.cdf(drawn) - within, "uniform").pvalue
    return stats.kstest(drawn, distribution.cdf).pvalue


def test_every_op_whose_values_the_samples_skip_is_here():
    assert set(RANDOM.split()) <= {name for name, *_ in DRAWS} | set(DROPOUTS)


def test_the_check_rejects_a_slightly_wrong_distribution():
    assert p_value(torch.randn(COUNT), stats.norm(0.06)) < LEAST_P_VALUE
    assert p_value(torch.poisson(torch.full((COUNT,), 10.0)), stats.poisson(10.2)) < LEAST_P_VALUE


@pytest.mark.parametrize(("name", "draw", "distribution"), DRAWS, ids=[row[0] for row in DRAWS])
def test_draws_follow_their_distribution_and_the_seed(name, draw, distribution):
    first, second = draw(), draw()
    assert p_value(first, distribution) > LEAST_P_VALUE
    assert not torch.equal(first, second)
    torch.manual_seed(0)
    assert torch.equal(draw(), first)


@pytest.mark.parametrize("name", DROPOUTS)
def test_dropout_has_its_rate_and_the_values_of_the_cpu(name):
    dropout, together = DROPOUTS[name]
    ones = torch.ones(100, COUNT // 100, *together)
    found = dropout(ones.to("tw"), 0.3, training=True).cpu()
    torch.testing.assert_close(found.unique(), dropout(ones, 0.3, training=True).unique())
    groups = is_dropped(found).reshape(COUNT, -1)
    assert (groups == groups[:, :1]).all()
    assert p_value(groups[:, 0], stats.bernoulli(0.3)) > LEAST_P_VALUE


def test_a_gamma_draw_moves_with_its_shape_as_its_quantile_does():
    shapes = torch.tensor([0.1, 0.9, 3.0, 500.0], dtype=torch.float64).repeat(50)
    remote = shapes.to("tw").requires_grad_()
    drawn = torch._standard_gamma(remote)
    drawn.sum().backward()
    chances, step = stats.gamma(shapes).cdf(drawn.detach().cpu()), shapes.numpy() * 1e-5
    above, below = (stats.gamma(shapes.numpy() + each).ppf(chances) for each in (step, -step))
    np.testing.assert_allclose(remote.grad.cpu(), (above - below) / (2 * step), rtol=1e-5)
