"""The gradients of the hinge losses over many classes."""

from __future__ import annotations

import torch

from ..rows import decomposes

Tensor = torch.Tensor

_MEAN = 1


def _rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x.reshape(1, -1)


def _scaled(slopes: Tensor, upstream: Tensor, x: Tensor, reduction: int) -> Tensor:
    items, classes = slopes.shape
    count = classes * items if reduction == _MEAN else classes
    return (slopes * upstream.reshape(-1, 1) / count).reshape(x.shape)


@decomposes("multi_margin_loss_backward")
def multi_margin_backward(
    upstream: Tensor,
    x: Tensor,
    target: Tensor,
    power: float,
    margin: float,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    rows, target = _rows(x), target.reshape(-1, 1)
    is_target = torch.arange(rows.shape[1], device=x.device) == target
    excess = margin - rows.gather(1, target) + rows
    slopes = torch.ones_like(excess) if power == 1 else 2 * excess
    slopes = torch.where((excess > 0) & ~is_target, slopes, 0)
    slopes = torch.where(is_target, -slopes.sum(1, keepdim=True), slopes)
    slopes = slopes if weight is None else slopes * weight.reshape(-1)[target]
    return _scaled(slopes, upstream, x, reduction)


@decomposes("multilabel_margin_loss_backward")
def multilabel_margin_backward(
    upstream: Tensor, x: Tensor, target: Tensor, reduction: int, is_target: Tensor
) -> Tensor:
    rows, target = _rows(x), _rows(target)
    # A row's labels end at its first negative one, and may repeat.
    is_label = ((target < 0).cumsum(1) == 0).to(x.dtype)
    uses = torch.zeros_like(rows).scatter_add(1, target.clamp(min=0) * is_label.long(), is_label)
    is_violated = (1 - rows[:, :, None] + rows[:, None] > 0) & (uses == 0)[:, None]
    pairs = is_violated * uses[:, :, None]
    return _scaled(pairs.sum(1) - pairs.sum(2), upstream, x, reduction)
