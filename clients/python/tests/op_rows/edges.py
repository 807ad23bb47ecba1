"""The parts that keep formulas and gradients right at the edges of their range."""

import numpy as np
from scipy import special

import tensorwire as tw

from . import Sample, row, unary_row, values
from .elementary import precisely

MASK = np.array([True, False, True, True])

row(
    "refuse_unless",
    lambda x, *_: x,
    Sample(values(3), np.array([True, True]), "bad"),
    Sample(values(3), MASK, "not this one").refused("not this one"),
)
row("ensure_replicated", lambda x, _: x, Sample(values(3), "bad"))
row(
    "undefined_where",
    lambda condition, x, tolerance: np.where(
        condition, np.where(abs(x) <= tolerance, 0, np.nan), x
    ),
    Sample(np.zeros(4, bool), values(4), 0.5),
    Sample(MASK, np.array([0.1, 3, -2, np.nan]), 0.5).values_only(),
)
row(
    "with_gradient_of",
    np.square,
    Sample(values(3)),
    call=lambda x: tw.raw.with_gradient_of(tw.stop_gradient(tw.square(x)), x * x),
)
row(
    "binade",
    lambda x: np.ldexp(np.full_like(x, 0.5), np.frexp(x)[1]).clip(max=1 / np.finfo(x.dtype).tiny),
    Sample(values(9)),
    Sample(np.float32([2e-38, 3e38, -4])),
)
unary_row(
    "sigmoid_slope", precisely(lambda x: special.expit(x) * special.expit(-x)), low=-40, high=40
)


def other_factors(x):
    return np.array([np.prod(np.delete(x, at)) for at in range(len(x))])


def weighted_factors(x, weights, _axis):
    return np.array(
        [
            weights[at:] @ np.cumprod(np.where(np.arange(len(x)) == at, 1, x))[at:]
            for at in range(len(x))
        ]
    )


row("other_factors", other_factors, Sample(values(5)), Sample(np.array([2.0, 0, 3])), slack=4)
row("weighted_factors", weighted_factors, Sample(values(5), values(5), 0), slack=4)


def deviations(x, axis):
    scaled, scale = tw.raw.scaled_deviations(x, axis=axis)
    return scaled / scale


def norm(xs, **options):
    root, unit = tw.raw.scaled_norm(xs, **options)
    return root * unit


def standardize(x, centre=True):
    x = x - centre * x.mean(-1, keepdims=True)
    factor = 1 / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5)
    return x * factor, factor


row(
    "scaled_deviations",
    lambda x, axis: x - x.mean(axis, keepdims=True),
    Sample(values(3, 4), axis=1),
    call=deviations,
    slack=4,
)
row(
    "scaled_norm",
    lambda xs, **options: np.linalg.vector_norm(np.concatenate(xs, axis=None), **options),
    Sample([values(2, 3), values(4)]),
    Sample([values(4)], ord=3),
    Sample([values(2), values(2)], ord=3).refused("needs one tensor, or several for one 2-norm"),
    call=norm,
    slack=4,
)
row(
    "p_norm",
    np.linalg.vector_norm,
    Sample(values(3, 4), axis=0, ord=0.5),
    Sample(values(3, 4, dtype="complex128"), axis=1, ord=3, keepdims=True),
    slack=8,
)
row("standardize", standardize, Sample(values(3, 7)), Sample(values(3, 7), centre=False), slack=8)
