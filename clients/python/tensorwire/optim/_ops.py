# Generated from the op table by `npm run generate`. Do not edit.
"""Optimiser steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorwire._tensor import Tensor, TensorLike, run_many as _run_many

__all__ = ["adam_step", "adamw_step", "clip_to_norm", "sgd_step"]


class AdamStepResult(NamedTuple):
    parameter: Tensor
    first_moment: Tensor
    second_moment: Tensor


def adam_step(
    parameter: TensorLike,
    gradient: TensorLike,
    first_moment: TensorLike,
    second_moment: TensorLike,
    step: TensorLike,
    lr: TensorLike,
    /,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0,
) -> AdamStepResult:
    """A step of Adam (Kingma and Ba, 2015). `step` counts from 1.

    Args:
        beta1: How much of the first moment is kept.
        beta2: How much of the second moment is kept.
        eps: Added to the root of the corrected second moment.
        weight_decay: This much of the parameter is added to its gradient.
    """
    return AdamStepResult(
        *_run_many(
            "adam_step",
            (parameter, gradient, first_moment, second_moment, step, lr),
            (("beta1", beta1), ("beta2", beta2), ("eps", eps), ("weight_decay", weight_decay)),
            3,
        )
    )


class AdamwStepResult(NamedTuple):
    parameter: Tensor
    first_moment: Tensor
    second_moment: Tensor


def adamw_step(
    parameter: TensorLike,
    gradient: TensorLike,
    first_moment: TensorLike,
    second_moment: TensorLike,
    step: TensorLike,
    lr: TensorLike,
    /,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0.01,
) -> AdamwStepResult:
    """A step of Adam with decoupled weight decay (Loshchilov and Hutter, 2019). `step` counts
    from 1.

    Args:
        beta1: How much of the first moment is kept.
        beta2: How much of the second moment is kept.
        eps: Added to the root of the corrected second moment.
        weight_decay: The parameter shrinks by `lr` times this.
    """
    return AdamwStepResult(
        *_run_many(
            "adamw_step",
            (parameter, gradient, first_moment, second_moment, step, lr),
            (("beta1", beta1), ("beta2", beta2), ("eps", eps), ("weight_decay", weight_decay)),
            3,
        )
    )


def clip_to_norm(max_norm: TensorLike, gradients: Sequence[TensorLike], /) -> tuple[Tensor, ...]:
    """Scales gradients down together, so that their joint norm is at most `max_norm`. The last
    output is that norm before clipping."""
    return tuple(_run_many("clip_to_norm", (max_norm, *gradients), (), None))


class SgdStepResult(NamedTuple):
    parameter: Tensor
    velocity: Tensor


def sgd_step(
    parameter: TensorLike,
    gradient: TensorLike,
    velocity: TensorLike,
    lr: TensorLike,
    /,
    *,
    momentum: float = 0,
    nesterov: bool = False,
    weight_decay: float = 0,
) -> SgdStepResult:
    """A step of gradient descent with momentum: `velocity = momentum * velocity + gradient`.

    Args:
        momentum: How much of the velocity is kept.
        nesterov: Look one step ahead.
        weight_decay: This much of the parameter is added to its gradient.
    """
    return SgdStepResult(
        *_run_many(
            "sgd_step",
            (parameter, gradient, velocity, lr),
            (("momentum", momentum), ("nesterov", nesterov), ("weight_decay", weight_decay)),
            2,
        )
    )
