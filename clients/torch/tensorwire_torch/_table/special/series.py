"""What the special functions share. They work in float64 and round once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorwire as tw

from ..rows import F, Out, Tensor, cast, is_complex, lowers


def special(names: str) -> Callable[[F], F]:
    """For a formula whose tensors all come in float64."""

    def add(formula: F) -> F:
        @lowers(names)
        def lower(out: Out, *args: Tensor | int) -> Tensor:
            if is_complex(out.dtype):
                raise NotImplementedError(f"{names.split()[0]} is not implemented for {out.dtype}")
            wide = [cast(x, tw.float64) if isinstance(x, Tensor) else x for x in args]
            return tw.astype(formula(*wide), out.dtype)

        return formula

    return add


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """By Horner's rule. The constant comes first."""
    total = x * float(coefficients[-1])
    for coefficient in reversed(coefficients[1:-1]):
        total = (total + float(coefficient)) * x
    return total + float(coefficients[0])
