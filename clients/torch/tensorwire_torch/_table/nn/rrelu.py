"""The leaky ReLU whose slopes are random in training."""

from __future__ import annotations

from typing import Any

import torch

from ..rows import decomposes

Tensor = torch.Tensor


@decomposes("rrelu_with_noise_functional")
def functional_rrelu(
    x: Tensor,
    noise: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: torch.Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """The second result keeps the slopes for the gradient."""
    if not training:
        return torch.nn.functional.leaky_relu(x, (lower + upper) / 2), noise
    slopes = torch.where(x <= 0, torch.empty_like(x).uniform_(lower, upper, generator=generator), 1)
    return x * slopes, slopes


@decomposes("rrelu_with_noise")
def rrelu(x: Tensor, noise: Tensor, *options: Any) -> Tensor:
    y, slopes = functional_rrelu(x, noise, *options)
    if slopes is not noise:
        noise.copy_(slopes)
    return y
