"""The classical orthogonal polynomials, by their recurrences (DLMF 18.9)."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch

from ..rows import decomposes

# Each degree takes a few ops.
_GREATEST_DEGREE = 4096

# For degree k, the a, b and c of `p[k + 1] = (a * x + b) * p[k] - c * p[k - 1]`.
Recurrence = Callable[[int], tuple[float, float, float]]

_FAMILIES: dict[str, Recurrence] = {
    "chebyshev_polynomial_t": lambda k: (2 if k else 1, 0, 1),
    "chebyshev_polynomial_u": lambda k: (2, 0, 1),
    "chebyshev_polynomial_v": lambda k: (2, 0 if k else -1, 1),
    "chebyshev_polynomial_w": lambda k: (2, 0 if k else 1, 1),
    "hermite_polynomial_h": lambda k: (2, 0, 2 * k),
    "hermite_polynomial_he": lambda k: (1, 0, k),
    "laguerre_polynomial_l": lambda k: (-1 / (k + 1), (2 * k + 1) / (k + 1), k / (k + 1)),
    "legendre_polynomial_p": lambda k: ((2 * k + 1) / (k + 1), 0, k / (k + 1)),
}


def _evaluate(
    op: str, recurrence: Recurrence, is_shifted: bool, x: torch.Tensor, degrees: torch.Tensor
) -> torch.Tensor:
    """It reads the greatest degree. A negative one gives 0."""
    dtype, device = torch.result_type(x, degrees), degrees.device if x.is_cpu else x.device
    degrees = degrees.long()
    greatest = int(degrees.max()) if degrees.numel() else 0
    if greatest > _GREATEST_DEGREE or dtype.is_complex:
        raise NotImplementedError(f"{op} is implemented for reals, to degree {_GREATEST_DEGREE}")
    x, degrees = x.to(device, torch.float64), degrees.to(device)
    x = 2 * x - 1 if is_shifted else x
    before, current = torch.zeros_like(x), torch.ones_like(x)
    result = current.where(degrees == 0, 0)
    for k in range(greatest):
        a, b, c = recurrence(k)
        before, current = current, (a * x + b) * current - c * before
        result = current.where(degrees == k + 1, result)
    return result.to(dtype if dtype.is_floating_point else torch.get_default_dtype())


for _family, _recurrence in _FAMILIES.items():
    for _is_shifted in (False, True) if _family.startswith("chebyshev") else (False,):
        _op = f"special_{'shifted_' * _is_shifted}{_family}"
        decomposes(_op, reads=True)(functools.partial(_evaluate, _op, _recurrence, _is_shifted))
