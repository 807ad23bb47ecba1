"""Draws from further distributions, made of uniform and normal ones."""

from __future__ import annotations

import math

import torch

import tensorwire as tw

from ..._device.dtypes import TO_TORCH
from ..rows import Out, Tensor, cast, decomposes, lowers, require_floats
from ..special.gamma import lgamma
from .random import Generator, normal, uniform

# Rejection cannot loop until all are accepted without a read. These many rounds leave fewer than
# one draw in 1e9 unaccepted, and such a draw keeps a typical value.
_GAMMA_ROUNDS = 7
_POISSON_ROUNDS = 16
# Hoermann's method holds from this rate up. Below it, a count is past the greatest once in 1e12.
_REJECTION_FROM = 10
_GREATEST_INVERTED = 40


def _wide(out: Out) -> Out:
    return out._replace(dtype=tw.float64)


def _open_unit(out: Out, generator: Generator) -> Tensor:
    """In float64, and never 0."""
    return 1 - uniform(_wide(out), None, generator=generator)


@lowers("cauchy")
def cauchy(
    out: Out, x: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator = None
) -> Tensor:
    require_floats("cauchy_", x)
    if not sigma > 0:
        raise RuntimeError(f"cauchy_ expects sigma > 0.0, but found sigma={sigma}")
    return out.fit(tw.tan((_open_unit(out, generator) - 0.5) * math.pi) * sigma + median)


@lowers("geometric")
def geometric(out: Out, x: Tensor, chance: float, *, generator: Generator = None) -> Tensor:
    if not 0 < chance < 1:
        raise RuntimeError(f"geometric_ expects p to be in (0, 1), but got p={chance}")
    return out.fit(tw.floor(tw.log(_open_unit(out, generator)) / math.log1p(-chance)) + 1)


@lowers("log_normal")
def log_normal(
    out: Out, x: Tensor, mean: float = 1, std: float = 2, *, generator: Generator = None
) -> Tensor:
    require_floats("log_normal_", x)
    if not std > 0:
        raise RuntimeError(f"log_normal_ expects std > 0.0, but found std={std}")
    return out.fit(tw.exp(normal(_wide(out), None, mean, std, generator=generator)))


@lowers("_standard_gamma")
def standard_gamma(out: Out, shape: Tensor, generator: Generator = None) -> Tensor:
    """Marsaglia and Tsang (2000), who draw a shape below 1 from that shape plus 1."""
    require_floats("_standard_gamma", shape)
    shape = cast(shape, tw.float64)
    centre = tw.where(shape < 1, shape + 1, shape) - 1 / 3
    spread, drawn = tw.rsqrt(9 * centre), centre
    for _ in range(_GAMMA_ROUNDS):
        z = normal(_wide(out), None, generator=generator)
        cube = (1 + spread * z) ** 3
        bound = z * z / 2 + centre * (1 - cube + tw.log(cube))
        drawn = tw.where(tw.log(_open_unit(out, generator)) < bound, centre * cube, drawn)
    drawn = tw.where(shape < 1, drawn * _open_unit(out, generator) ** (1 / shape), drawn)
    # A density's logarithm must be finite at its own draws.
    return out.fit(tw.maximum(drawn, torch.finfo(TO_TORCH[out.dtype]).tiny))


@decomposes("_sample_dirichlet")
def dirichlet(concentrations: torch.Tensor, generator: Generator = None) -> torch.Tensor:
    drawn = torch._standard_gamma(concentrations.double(), generator)
    limits = torch.finfo(concentrations.dtype)
    shares = (drawn / drawn.sum(-1, keepdim=True)).to(concentrations.dtype)
    return shares.clamp(limits.tiny, 1 - limits.eps / 2)


def _poisson_by_inversion(out: Out, rate: Tensor, generator: Generator) -> Tensor:
    chance, count = tw.exp(-rate), tw.zeros_like(rate)
    rest = _open_unit(out, generator) - chance
    for k in range(1, _GREATEST_INVERTED + 1):
        count = tw.where(rest > 0, k, count)
        chance = chance * rate / k
        rest = rest - chance
    return count


def _poisson_by_rejection(out: Out, rate: Tensor, generator: Generator) -> Tensor:
    """Hoermann's transformed rejection (1993), with the constants of his algorithm PTRS."""
    b = 0.931 + 2.53 * tw.sqrt(rate)
    a, area = 0.02483 * b - 0.059, 1.1239 + 1.1328 / (b - 3.4)
    count, log_rate = tw.round(rate), tw.log(rate)
    for _ in range(_POISSON_ROUNDS):
        u = _open_unit(out, generator) - 0.5
        margin = 0.5 - tw.abs(u)
        k = tw.floor((2 * a / margin + b) * u + rate + 0.43)
        height = _open_unit(out, generator) * area / (a / (margin * margin) + b)
        is_accepted = (k >= 0) & (tw.log(height) <= k * log_rate - rate - lgamma(k + 1))
        count = tw.where(is_accepted, k, count)
    return count


@lowers("poisson")
def poisson(out: Out, rate: Tensor, generator: Generator = None) -> Tensor:
    require_floats("poisson", rate)
    message = "invalid Poisson rate, expected rate to be non-negative"
    rate = tw.raw.refuse_unless(cast(rate, tw.float64), rate >= 0, message)
    few = _poisson_by_inversion(out, rate, generator)
    many = _poisson_by_rejection(out, rate, generator)
    return out.fit(tw.where(rate < _REJECTION_FROM, few, many))
