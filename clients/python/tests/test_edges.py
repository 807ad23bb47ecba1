"""Formulas at the edges of their range, and gradients that do not exist."""

import numpy as np
import pytest
from scipy import special

import tensorwire as tw

MODES = pytest.mark.parametrize("mode", [lambda f: f, tw.function], ids=["eager", "traced"])
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
WEIGHTS = np.random.default_rng(1).normal(size=(3, 3))


def single(*values):
    return tw.asarray(np.float32(values))


def assert_close(got, expected):
    np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-5, equal_nan=False)


@MODES
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64"])
def test_an_integer_attention_mask_hides_keys(mode, dtype):
    zeros, values, mask = tw.zeros((2, 1)), single([1], [100]), np.array([1, 0], dtype)
    assert_close(mode(tw.nn.scaled_dot_product_attention)(zeros, zeros, values, mask), 1)


def test_an_integer_mask_of_other_values_is_refused():
    zeros = tw.zeros((2, 1))
    with pytest.raises(ValueError, match="integer mask must hold only 0 and 1"):
        tw.nn.scaled_dot_product_attention(zeros, zeros, zeros, np.array([0, -9999])).numpy()


def test_losses_and_spreads_of_integers_do_not_wrap_or_round():
    a, b = np.uint8([3, 200]), np.uint8([5, 100])
    assert_close(tw.nn.squared_error(a, b), [4, 10_000])
    assert_close(tw.nn.huber_loss(a, b), special.huber(1, [-2, 100]))
    assert_close(tw.var(tw.asarray(2**40 + np.arange(4))), np.var(np.arange(4)))


@pytest.mark.parametrize("name", ["equal", "less", "greater_equal"])
def test_integers_of_unlike_signs_compare_exactly(name):
    a, b = np.uint64([[0], [2**62], [2**64 - 1]]), np.int64([-1, 0, 2**62, 2**62 + 1])
    for pair in [(a, b), (b, a)]:
        np.testing.assert_array_equal(getattr(tw, name)(*pair).numpy(), getattr(np, name)(*pair))


@MODES
@pytest.mark.parametrize(
    ("size", "limit"),
    [(1, np.inf), (1, 0), (0, 0), (1e20, 1), (8e37, 1e-9), (1e-30, 1e-30), (1e-30, 1)],
)
def test_clipping_by_a_norm(mode, size, limit):
    clip = mode(lambda grads: tw.optim.clip_by_global_norm(grads, limit)[0])
    expected = np.array([3, 4]) * min(size, limit / 5)
    assert_close(np.concatenate(clip([single(3 * size), single(4 * size)])), expected)


def test_a_limit_is_not_rounded_to_the_gradients_dtype():
    (clipped,), norm = tw.optim.clip_by_global_norm([tw.full(4, 6e4, dtype=tw.float16)], 1e5)
    assert_close(norm, 1.2e5)
    assert_close(clipped, np.float16(5e4))


@pytest.mark.parametrize("limit", [-1.0, np.nan])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(ValueError, match="max_norm must not be negative or NaN"):
        tw.optim.clip_by_global_norm([single(3)], tw.asarray(limit))[1].numpy()
    with pytest.raises(ValueError, match="needs limit >= 0"):
        tw.optim.clip_by_value([single(3)], limit)


@MODES
@pytest.mark.parametrize("logit", [-1e9, 3e38, -np.inf])
def test_equal_logits_share_the_gradient_of_logsumexp(mode, logit):
    assert_close(mode(tw.grad(tw.nn.logsumexp))(single(*[logit] * 4)), 0.25)


@MODES
@pytest.mark.parametrize(
    ("size", "dtype"), [(1e20, "f4"), (1e-30, "f4"), (1e300, "f8"), (1e-300, "f8")]
)
def test_norms_and_spreads_of_any_size(mode, size, dtype):
    x = tw.asarray(np.array([3 * size, 4 * size], dtype))
    assert_close(mode(tw.linalg.vector_norm)(x), 5 * size)
    assert_close(mode(tw.grad(tw.linalg.vector_norm))(x), [0.6, 0.8])
    assert_close(tw.linalg.vector_norm(x, ord=3), 91 ** (1 / 3) * size)
    assert_close(tw.std(x), size / 2)
    assert_close(tw.nn.layer_norm(x, epsilon=0), [-1, 1])
    assert_close(tw.nn.rms_norm(x, epsilon=0), np.array([3, 4]) / np.sqrt(12.5))


def test_a_product_whose_partial_products_are_out_of_range():
    x = single(1e30, 1e30, 1e-30, 1e-30)
    assert_close(tw.prod(x), 1)
    assert_close(tw.cumulative_prod(x)[2:], [1e30, 1])
    assert_close(tw.grad(tw.prod)(single(1e-30, 1e-30, 1e10)), [1e-20, 1e-20, 0])


def test_the_gradient_of_a_determinant_that_underflows():
    assert_close(tw.grad(tw.linalg.det)(tw.asarray(1e-200 * np.eye(2))), 1e-200 * np.eye(2))


def test_a_huge_gradient_does_not_stop_adam():
    w = tw.Variable(single(0))
    optimizer = tw.optim.Adam([w], lr=0.1)
    for _ in range(3):
        optimizer.step([single(1e30)])
    assert_close(w, -0.3)


def test_infinite_logits_and_limits():
    assert_close(tw.nn.sigmoid_cross_entropy(single(np.inf, -np.inf), single(1, 0)), 0)
    assert_close(tw.grad(lambda x: tw.nn.huber_loss(x, 0.0, np.inf))(tw.asarray(3.0)), 3)


def weighed(x):
    return tw.sum(x * WEIGHTS)


def rebuilt(x):
    values, vectors = tw.linalg.eigh(x)
    return weighed((vectors * values) @ vectors.mT)


def polar_factor(x):
    u, _, vh = tw.linalg.svd(x)
    return weighed(u @ vh)


def lower_projector(x):
    vectors = tw.linalg.eigh(x).eigenvectors[:, :2]
    return weighed(vectors @ vectors.mT)


TIED = np.diag([2.0, 2.0, 5.0])
TURNED = ROTATION @ TIED @ ROTATION.T

UNDEFINED = {
    "left singular vectors": (lambda x: weighed(tw.linalg.svd(x).U), TIED),
    "right singular vectors": (lambda x: weighed(tw.linalg.svd(x).Vh), TURNED),
    "eigh's vectors": (lambda x: weighed(tw.linalg.eigh(x).eigenvectors), TURNED),
    "eig's vectors": (lambda x: weighed(tw.real(tw.linalg.eig(x).eigenvectors)), TIED),
    "one singular value": (lambda x: tw.linalg.svdvals(x)[2], TIED),
    "one eigenvalue": (lambda x: tw.linalg.eigvalsh(x)[0], TIED),
    "values with vectors": (rebuilt, TIED),
    "the vector of a zero": (lambda x: tw.sum(tw.linalg.svd(x).U[:, 1]), np.eye(3, 2) * [1, 0]),
    "a phase": (
        lambda x: weighed(tw.imag(tw.linalg.eigh(x).eigenvectors)),
        WEIGHTS + 1j * ROTATION,
    ),
    "the exponent of a negative base": (lambda x: (-2.0) ** x, np.array(2.0)),
}

DEFINED = {
    "the sum of singular values": (lambda x: tw.sum(tw.linalg.svd(x).S), TIED),
    "the sum of squared eigenvalues": (lambda x: tw.sum(tw.linalg.eigvalsh(x) ** 2), TURNED),
    "the vector of a single value": (lambda x: tw.linalg.svd(x).U[0, 0] ** 2, TURNED),
    "the span of tied vectors": (lower_projector, TURNED),
    "the polar factor": (polar_factor, TIED),
}


@MODES
@pytest.mark.parametrize("name", UNDEFINED)
def test_an_undefined_gradient_is_nan(mode, name):
    f, x = UNDEFINED[name]
    assert np.isnan(mode(tw.grad(f))(tw.asarray(x)).numpy()).any()


@pytest.mark.parametrize("name", DEFINED)
def test_a_gradient_at_a_tie_matches_finite_differences(name):
    f, x = DEFINED[name]
    direction = WEIGHTS if f is polar_factor else WEIGHTS + WEIGHTS.T
    ahead, behind = (float(f(tw.asarray(x + step * direction))) for step in (1e-6, -1e-6))
    assert_close(np.sum(tw.grad(f)(tw.asarray(x)).numpy() * direction), (ahead - behind) / 2e-6)


def test_tied_vectors_have_no_tangent():
    _, (values, vectors) = tw.jvp(lambda x: tuple(tw.linalg.eigh(x)), [TIED], [WEIGHTS])
    assert np.isnan(vectors.numpy()).all(0).tolist() == [True, True, False]
    assert_close(tw.sum(values), np.trace(WEIGHTS))
