"""The parts of numbers: the common factors of integers, and the exponents of floats."""

from __future__ import annotations

import math

import tensorwire as tw

from ..rows import Out, Tensor, cast, is_whole, lowers

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@lowers("gcd")
def gcd(out: Out, a: Tensor, b: Tensor) -> Tensor:
    if not is_whole(out.dtype) or out.dtype is tw.bool:
        raise NotImplementedError(f"gcd and lcm are not implemented for {out.dtype}")
    a, b = tw.abs(cast(a, out.dtype)), tw.abs(cast(b, out.dtype))
    # Euclid's algorithm takes longest on Fibonacci numbers. A remainder by zero is zero.
    for _ in range(math.ceil(8 * out.dtype.host.itemsize / math.log2(_GOLDEN_RATIO)) + 1):
        a, b = tw.where(b == 0, a, b), a % b
    return a


@lowers("lcm")
def lcm(out: Out, a: Tensor, b: Tensor) -> Tensor:
    return tw.abs(cast(a, out.dtype) // gcd(out, a, b) * cast(b, out.dtype))


@lowers("frexp.Tensor")
def frexp(outs: list[Out], x: Tensor) -> list[Tensor]:
    wide = cast(x, tw.float64)
    # One power of two cannot reach the least and the greatest floats.
    coarse = tw.raw.binade(wide)
    fine = tw.raw.binade(wide / coarse) * 2
    is_plain = tw.isfinite(wide) & (wide != 0)
    mantissa = tw.where(is_plain, wide / coarse / fine, wide)
    exponent = tw.where(is_plain, tw.round(tw.log2(coarse) + tw.log2(fine)), 0)
    return [outs[0].fit(mantissa), outs[1].fit(exponent)]
