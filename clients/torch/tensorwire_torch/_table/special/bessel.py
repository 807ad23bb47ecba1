"""Bessel functions of orders 0 and 1. Section numbers are those of NIST's DLMF."""

from __future__ import annotations

import functools
import math

import numpy as np

import tensorwire as tw

from ..rows import Tensor
from .series import polynomial, special

# Past these, the asymptotic series have less error than the power series.
_WAVES_FROM = 13
_GROWTH_FROM = 18
_QUADRATURE_FROM = 2
_POWERS = 32
_ASYMPTOTIC_TERMS = 22


def _hankel(order: int) -> list[float]:
    """The coefficients of every asymptotic series (10.17.1)."""
    return [
        math.prod((4 * order**2 - (2 * j - 1) ** 2) / (8 * j) for j in range(1, k + 1))
        for k in range(_ASYMPTOTIC_TERMS)
    ]


def _digamma(n: int) -> float:
    return sum(1 / k for k in range(1, n)) - np.euler_gamma


def _powers(order: int, x: Tensor, sign: int, weighted: bool = False) -> Tensor:
    """`J` if `sign` is -1 and `I` if it is 1 (10.2.2), or the sum that the second kinds add."""
    coefficients = [
        (_digamma(k + 1) + _digamma(k + order + 1) if weighted else 1)
        / (math.factorial(k) * math.factorial(k + order))
        for k in range(_POWERS)
    ]
    total = polynomial(x * x * (sign / 4), coefficients)
    return total * x / 2 if order else total


def _logarithmic(order: int, x: Tensor, sign: int) -> Tensor:
    """What the series of `Y` (10.8.1) and of `K` (10.31.1) have in common."""
    total = tw.log(x / 2) * _powers(order, x, sign) - _powers(order, x, sign, weighted=True) / 2
    return tw.where(x == 0, sign * math.inf, total + sign / x) if order else total


def _wave(order: int, x: Tensor, lag: float) -> Tensor:
    """Hankel's expansion (10.17.3). `Y` lags `J` by a quarter turn."""
    coefficients, inverse = _hankel(order), -1 / (x * x)
    even, odd = polynomial(inverse, coefficients[::2]), polynomial(inverse, coefficients[1::2]) / x
    phase = x - (order / 2 + 1 / 4 + lag) * math.pi
    return (even * tw.cos(phase) - odd * tw.sin(phase)) * tw.sqrt(2 / math.pi / x)


def _with_parity(order: int, value: Tensor, x: Tensor) -> Tensor:
    return value * tw.sign(x) if order else value


def first_kind(order: int, x: Tensor) -> Tensor:
    far = _with_parity(order, _wave(order, tw.abs(x), 0), x)
    return tw.where(tw.abs(x) < _WAVES_FROM, _powers(order, x, -1), far)


def second_kind(order: int, x: Tensor) -> Tensor:
    near = _logarithmic(order, x, -1) * (2 / math.pi)
    return tw.where(x < _WAVES_FROM, near, _wave(order, x, 1 / 2))


def scaled_growing(order: int, x: Tensor) -> Tensor:
    """`I(x) * exp(-abs(x))`, by 10.40.1 far out."""
    size = tw.abs(x)
    far = polynomial(-1 / size, _hankel(order)) * tw.rsqrt(2 * math.pi * size)
    near = _powers(order, x, 1) * tw.exp(-size)
    return tw.where(size < _GROWTH_FROM, near, _with_parity(order, far, x))


def growing(order: int, x: Tensor) -> Tensor:
    return scaled_growing(order, x) * tw.exp(tw.abs(x))


def scaled_decaying(order: int, x: Tensor) -> Tensor:
    """`K(x) * exp(x)`. Far out it is 10.32.9 with `u**2 = x * (cosh(t) - 1)`, by trapezoids."""
    step, total = 1 / 3, tw.zeros_like(x)
    for at in range(19):
        square = (at * step) ** 2
        term = tw.rsqrt(2 * x + square) * ((2 if at else 1) * step * math.exp(-square))
        total = total + (term * (1 + square / x) if order else term)
    near = _logarithmic(order, x, 1) * tw.exp(x)
    return tw.where(x < _QUADRATURE_FROM, near if order else -near, total)


def decaying(order: int, x: Tensor) -> Tensor:
    return scaled_decaying(order, x) * tw.exp(-x)


for _order in 0, 1:
    for _names, _function in {
        f"special_bessel_j{_order}": first_kind,
        f"special_bessel_y{_order}": second_kind,
        f"special_i{_order}e": scaled_growing,
        f"special_modified_bessel_i{_order} {'special_i1' if _order else 'i0'}": growing,
        f"special_scaled_modified_bessel_k{_order}": scaled_decaying,
        f"special_modified_bessel_k{_order}": decaying,
    }.items():
        special(_names)(functools.partial(_function, _order))


@special("special_spherical_bessel_j0")
def spherical(x: Tensor) -> Tensor:
    return tw.where(x == 0, 1, tw.where(tw.isinf(x), 0, tw.sin(x) / x))
