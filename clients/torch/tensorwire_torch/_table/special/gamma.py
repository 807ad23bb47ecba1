"""The gamma function and its kin. Section numbers are those of NIST's DLMF."""

from __future__ import annotations

import math

import numpy as np
import torch

import tensorwire as tw

from ..rows import Operand, Out, Tensor, cast, decomposes, defines
from .series import polynomial, special

# The Bernoulli numbers by their indices (24.2).
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
# A recurrence moves an argument up by this much, to where the asymptotic series suit float64.
_SHIFT = 10


def _lgamma_of_positive(x: Tensor) -> Tensor:
    """Stirling's series (5.11.1)."""
    rising = x
    for step in range(1, _SHIFT):
        rising = rising * (x + step)
    is_small = x < _SHIFT
    z = tw.where(is_small, x + _SHIFT, x)
    tail = polynomial(1 / (z * z), [b / (n * (n - 1)) for n, b in _BERNOULLI.items()]) / z
    stirling = (z - 0.5) * (tw.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + tail
    return tw.where(is_small, stirling - tw.log(rising), stirling)


def _angle(x: Tensor) -> Tensor:
    """`pi * x`, less whole half turns, which are taken out exactly."""
    return (x - tw.round(x)) * math.pi


@special("lgamma")
def lgamma(x: Tensor) -> Tensor:
    positive = _lgamma_of_positive(tw.where(x < 0, 1 - x, x))
    reflected = math.log(math.pi) - tw.log(tw.abs(tw.sin(_angle(x)))) - positive
    result = tw.where(tw.isinf(x), math.inf, tw.where(x < 0, reflected, positive))
    return tw.where((x == 1) | (x == 2), 0, result)


@special("digamma")
def digamma(x: Tensor) -> Tensor:
    """The derivative of Stirling's series (5.11.2)."""
    start = tw.where(x < 0, 1 - x, x)
    z = start + _SHIFT
    tail = polynomial(1 / (z * z), [0, *(b / n for n, b in _BERNOULLI.items())])
    result = tw.log(z) - 0.5 / z - tail - 1 / start
    for step in range(1, _SHIFT):
        result = result - 1 / (start + step)
    reflected = tw.where(x == tw.round(x), math.nan, result - math.pi / tw.tan(_angle(x)))
    return tw.where(x < 0, reflected, result)


def _zeta_of_positive(s: Operand, q: Tensor) -> Tensor:
    """Ten terms, and the Euler-Maclaurin formula for the rest (25.11.43)."""
    z, power = q + _SHIFT, -s
    tail: Operand = 0.5
    factor = s / z
    for n, b in _BERNOULLI.items():
        tail = factor * (b / math.factorial(n)) + tail
        factor = factor * ((s + (n - 1)) * (s + n)) / (z * z)
    total = tw.raw.pow(z, power) * tail + tw.raw.pow(z, power + 1) / (s - 1)
    for step in reversed(range(_SHIFT)):
        total = total + tw.raw.pow(q + step, power)
    return total


def _zeta(s: Operand, q: Tensor) -> Tensor:
    """The terms below zero mirror a stretch of another series, if `s` is whole."""
    start = tw.where(q < 0, q - tw.floor(q), q)
    mirrored = _zeta_of_positive(s, 1 - start) - _zeta_of_positive(s, 1 - q)
    below = tw.where(q < 0, tw.raw.pow(tw.sign(q), s) * mirrored, 0)
    return tw.where(start == 0, math.inf, _zeta_of_positive(s, start) + below)


@special("special_zeta")
def zeta(s: Tensor, q: Tensor) -> Tensor:
    return tw.where(s == 1, math.inf, tw.where(s < 1, math.nan, _zeta(s, q)))


@special("polygamma")
def polygamma(n: int, x: Tensor) -> Tensor:
    if n == 0:
        return digamma(x)
    return _zeta(n + 1.0, x) * ((-1.0) ** (n + 1) * math.prod(map(float, range(1, n + 1))))


# Below this, 22 terms of the power series suit float64.
_SERIES_BELOW = 1.5
# The quadrature stops where its integrand has fallen by this power of e.
_DECAY = 36


def _lower_by_series(a: Tensor, x: Tensor) -> Tensor:
    """The lower incomplete gamma function over `x**a * exp(-x)` (8.7.1)."""
    total = x / (a + 22) + 1
    for step in range(21, 0, -1):
        total = total * x / (a + step) + 1
    return total / a


def _tail_by_quadrature(a: Tensor, x: Tensor, is_upper: Tensor) -> Tensor:
    """The incomplete gamma function on the far side of `x` from `a`, over `x**a * exp(-x)`.

    With `t = x * exp(u)` the integrand is `exp(a * u - x * expm1(u))`, which falls from 1. Each
    reach solves a quadratic bound on that exponent.
    """
    gap = tw.abs(x - a)
    upward = 2 * _DECAY / (gap + tw.sqrt(gap * gap + 2 * _DECAY * x))
    slope = gap - _DECAY / 2
    downward = 2 * _DECAY / (slope + tw.sqrt(slope * slope + 2 * _DECAY * a))
    reach = tw.where(is_upper, upward, -downward)
    total = tw.zeros_like(reach)
    for node, weight in zip(*np.polynomial.legendre.leggauss(32), strict=True):
        u = reach * float((node + 1) / 2)
        total = total + tw.exp(a * u - x * tw.expm1(u)) * float(weight / 2)
    return total * tw.abs(reach)


def _incomplete(a: Tensor, x: Tensor, is_upper: bool) -> Tensor:
    is_near = x < _SERIES_BELOW
    part = tw.where(is_near, _lower_by_series(a, x), _tail_by_quadrature(a, x, x > a))
    part = part * tw.exp(a * tw.log(x) - x - _lgamma_of_positive(a))
    is_empty = (a == 0) | (x == 0) | tw.isinf(a) | tw.isinf(x)
    part = tw.where(is_empty, 0, part)
    is_above = (x > a) & (is_empty | ~is_near)
    result = tw.where(is_above == is_upper, part, 1 - part)
    return tw.where((a >= 0) & (x >= 0) & ~(is_empty & (a == x)), result, math.nan)


@special("igamma")
def lower_incomplete(a: Tensor, x: Tensor) -> Tensor:
    return _incomplete(a, x, False)


@special("igammac")
def upper_incomplete(a: Tensor, x: Tensor) -> Tensor:
    return _incomplete(a, x, True)


@defines("quantile_slope(Tensor a, Tensor x) -> Tensor", lambda a, x: torch.empty_like(a))
def quantile_slope(out: Out, a: Tensor, x: Tensor) -> Tensor:
    """How a draw `x` moves with the shape `a`: a central difference of the lesser tail."""
    a, x = cast(a, tw.float64), cast(x, tw.float64)
    step = tw.minimum(a / (1 + tw.abs(tw.log(x / a))), tw.sqrt(a)) * 1e-4
    is_near = x < _SERIES_BELOW

    def over_density(shape: Tensor) -> Tensor:
        part = tw.where(is_near, _lower_by_series(shape, x), _tail_by_quadrature(shape, x, x > a))
        ratio = (shape - a) * tw.log(x) + _lgamma_of_positive(a) - _lgamma_of_positive(shape)
        return part * tw.exp(ratio) * x

    slope = (over_density(a + step) - over_density(a - step)) / (2 * step)
    return out.fit(tw.where(x == 0, 0, tw.where((x > a) & ~is_near, slope, -slope)))


# PyTorch cannot work out this op's result without running it, so it has no lowering of its own.
decomposes("_standard_gamma_grad")(torch.ops.tensorwire.quantile_slope)
