"""Distances between all pairs of rows, and their gradients."""

from __future__ import annotations

import math

import torch

from ..rows import decomposes

Tensor = torch.Tensor


def _differences(a: Tensor, b: Tensor) -> Tensor:
    return a.unsqueeze(-2) - b.unsqueeze(-3)


@decomposes("_cdist_forward")
def cdist(a: Tensor, b: Tensor, order: float, mode: int | None = None) -> Tensor:
    if not (a.is_floating_point() and a.dtype == b.dtype and order >= 0):
        raise RuntimeError(
            f"cdist: needs floats of one dtype and p >= 0, got {a.dtype}, {b.dtype} and {order}"
        )
    if a.shape[-1] != b.shape[-1]:
        raise RuntimeError(f"cdist: needs rows of one length, got {a.shape[-1]} and {b.shape[-1]}")
    gaps = _differences(a, b).abs()
    if order == 0 or a.shape[-1] == 0:
        return gaps.ceil().clamp(max=1).sum(-1)
    return gaps.amax(-1) if order == math.inf else gaps.pow(order).sum(-1).pow(1 / order)


@decomposes("_cdist_backward")
def cdist_backward(
    upstream: Tensor, a: Tensor, b: Tensor, order: float, distances: Tensor
) -> Tensor:
    """The gradient of `a`. Where two elements are equal, it is 0."""
    gaps, distances = _differences(a, b), distances.unsqueeze(-1)
    if order == 0:
        slopes = torch.zeros_like(gaps)
    elif order == math.inf:
        slopes = gaps.sign() * (gaps.abs() == distances)
    else:
        slopes = gaps.sign() * (gaps.abs() / distances).pow(order - 1)
        slopes = torch.where((gaps == 0) | (distances == 0), 0, slopes)
    return (slopes * upstream.unsqueeze(-1)).sum(-2)


@decomposes("_pdist_forward")
def pdist(x: Tensor, order: float = 2.0) -> Tensor:
    count = x.shape[0]
    if count < 2:
        return x.new_empty(0)
    rows, columns = torch.triu_indices(count, count, 1, device=x.device)
    return cdist(x, x, order)[rows, columns]


@decomposes("_pdist_backward")
def pdist_backward(upstream: Tensor, x: Tensor, order: float, distances: Tensor) -> Tensor:
    count = x.shape[0]
    if count < 2:
        return torch.zeros_like(x)
    at = torch.arange(count, device=x.device)
    low, high = torch.minimum(at, at[:, None]), torch.maximum(at, at[:, None])
    # The diagonal reads some other pair, but has no gaps and so no gradient.
    pairs = low * (2 * count - low - 1) // 2 + high - low - 1
    return cdist_backward(upstream[pairs], x, x, order, distances[pairs])
