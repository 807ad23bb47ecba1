"""What `GradScaler` and the assertions of graphs call."""

from __future__ import annotations

import torch

from ..rows import decomposes

Tensor = torch.Tensor


@decomposes("_amp_foreach_non_finite_check_and_unscale_")
def unscale(gradients: list[Tensor], has_overflowed: Tensor, factor: Tensor) -> None:
    for gradient in gradients:
        has_overflowed.masked_fill_(~gradient.isfinite().all(), 1)
        gradient.mul_(factor.reshape(()))


@decomposes("_amp_update_scale_")
def update_scale(
    scale: Tensor,
    streak: Tensor,
    has_overflowed: Tensor,
    growth: float,
    backoff: float,
    interval: int,
) -> Tensor:
    failed, is_due = has_overflowed.reshape(()) != 0, streak + 1 == interval
    grown = torch.where(is_due & (scale * growth).isfinite(), scale * growth, scale)
    streak.copy_(torch.where(failed | is_due, 0, streak + 1))
    return scale.copy_(torch.where(failed, scale * backoff, grown))


@decomposes("_assert_async _assert_async.msg", reads=True)
def assert_(condition: Tensor, message: str = "Expected a tensor with one true element") -> None:
    if not condition:
        raise RuntimeError(message)
