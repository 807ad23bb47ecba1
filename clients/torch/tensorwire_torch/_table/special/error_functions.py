"""The scaled and inverse error functions, and the normal distribution's quantiles."""

from __future__ import annotations

import math

import tensorwire as tw

from ..rows import Tensor
from .series import polynomial, special

# The constant of Winitzki's approximation to the inverse, which is good to 2e-3.
_WINITZKI = 0.147
# Each of Newton's steps doubles the digits.
_NEWTON_STEPS = 3
# A little past this, `erfc` underflows.
_ASYMPTOTIC_FROM = 25


@special("special_erfcx")
def erfcx(x: Tensor) -> Tensor:
    """Far out, the asymptotic series (DLMF 7.12.1)."""
    odd_products = [math.prod(range(1, 2 * k, 2)) for k in range(8)]
    far = polynomial(-0.5 / (x * x), odd_products) / (x * math.sqrt(math.pi))
    return tw.where(x < _ASYMPTOTIC_FROM, tw.exp(x * x) * tw.erfc(x), far)


def _inverse(y: Tensor, tail: Tensor) -> Tensor:
    """The `x >= 0` with `erf(x) = y` and `erfc(x) = tail`. The lesser of the two is trusted."""
    is_central = y < 0.5
    log = tw.log(tail * (1 + y))
    middle = log / 2 + 2 / (math.pi * _WINITZKI)
    x = tw.sqrt(tw.maximum(tw.sqrt(middle * middle - log / _WINITZKI) - middle, 0))
    x = tw.where(y < 0.01, y * (math.sqrt(math.pi) / 2), x)
    for _ in range(_NEWTON_STEPS):
        # In the tail it is the logarithm that is nearly straight.
        rest = tw.erfc(x)
        miss = tw.where(is_central, y - tw.erf(x), tw.log(rest / tail) * rest)
        root = tw.exp(x * x / 2)
        x = x + miss * root * root * (math.sqrt(math.pi) / 2)
    return tw.where(tail == 0, math.inf, x)


@special("erfinv")
def erfinv(y: Tensor) -> Tensor:
    size = tw.abs(y)
    return tw.copysign(_inverse(size, 1 - size), y)


@special("special_ndtri")
def ndtri(chance: Tensor) -> Tensor:
    y = 2 * chance - 1
    return tw.copysign(_inverse(tw.abs(y), 2 * tw.minimum(chance, 1 - chance)), y) * math.sqrt(2)
