"""The gradient of weight normalization (Salimans and Kingma, 2016)."""

from __future__ import annotations

import torch

from ..rows import decomposes

Tensor = torch.Tensor


@decomposes("_weight_norm_interface_backward")
def weight_norm_backward(
    upstream: Tensor, direction: Tensor, length: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    unit = direction / norms
    others = [axis for axis in range(unit.ndim) if axis != dim]
    along = (upstream * unit).sum(others, keepdim=True) if others else upstream * unit
    of_direction = (upstream - unit * along) * (length / norms)
    return of_direction.to(direction.dtype), along.reshape(length.shape).to(length.dtype)
