"""The steps of `torch.optim` with `fused=True`. Skipping one after an overflow reads nothing."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

import tensorwire as tw

from ..rows import Out, Tensor, cast, decomposes, defines, narrowed, widened, working

Tensors = Sequence[torch.Tensor]


def _like_state(state: Tensors, *_: object) -> list[torch.Tensor]:
    return [torch.empty_like(x) for x in state]


def _stepped(state: Sequence[Tensor], new: Sequence[Tensor], skip: Tensor | None) -> list[Tensor]:
    new = [narrowed(after, before.dtype) for before, after in zip(state, new, strict=True)]
    if skip is None:
        return new
    is_skipped = tw.reshape(skip, ()) != 0
    return [tw.where(is_skipped, before, after) for before, after in zip(state, new, strict=True)]


def _correction(beta: float, step: Tensor) -> Tensor | float:
    """`1 - beta ** step`, which as written would lose most of its digits in the first steps."""
    return -tw.expm1(step * math.log(beta)) if beta else 1.0


@defines(
    "adam(Tensor[] state, Tensor gradient, Tensor step, Tensor rate, Tensor? skip, float beta1, "
    "float beta2, float decay, float epsilon, bool decoupled, bool maximize) -> Tensor[]",
    _like_state,
    any_float=True,
)
def adam(
    outs: list[Out],
    state: Sequence[Tensor],
    gradient: Tensor,
    step: Tensor,
    rate: Tensor,
    skip: Tensor | None,
    beta1: float,
    beta2: float,
    decay: float,
    epsilon: float,
    decoupled: bool,
    maximize: bool,
) -> list[Tensor]:
    """`state` has the parameter, its two moments and, for AMSGrad, the greatest second moment."""
    parameter, first, second, *greatest = map(widened, state)
    step, rate = (cast(x, working(state[0].dtype)) for x in (step, rate))
    gradient = -widened(gradient) if maximize else widened(gradient)
    if decay and decoupled:
        parameter = parameter * (1 - rate * decay)
    elif decay:
        gradient = gradient + parameter * decay
    first = first + (gradient - first) * (1 - beta1)
    second = second * beta2 + gradient * gradient * (1 - beta2)
    greatest = [tw.maximum(x, second) for x in greatest]
    spread = tw.sqrt(greatest[0] if greatest else second) / _correction(beta2, step) ** 0.5
    parameter = parameter - rate / _correction(beta1, step) * first / (spread + epsilon)
    return _stepped(state, [parameter, first, second, *greatest], skip)


@defines(
    "sgd(Tensor[] state, Tensor gradient, Tensor rate, Tensor? skip, float momentum, "
    "float dampening, float decay, bool nesterov, bool is_first, bool maximize) -> Tensor[]",
    _like_state,
    any_float=True,
)
def sgd(
    outs: list[Out],
    state: Sequence[Tensor],
    gradient: Tensor,
    rate: Tensor,
    skip: Tensor | None,
    momentum: float,
    dampening: float,
    decay: float,
    nesterov: bool,
    is_first: bool,
    maximize: bool,
) -> list[Tensor]:
    """`state` has the parameter and, with momentum, its velocity."""
    parameter, *velocity = map(widened, state)
    gradient = -widened(gradient) if maximize else widened(gradient)
    if decay:
        gradient = gradient + parameter * decay
    if velocity:
        velocity = [gradient if is_first else velocity[0] * momentum + gradient * (1 - dampening)]
        gradient = gradient + velocity[0] * momentum if nesterov else velocity[0]
    parameter = parameter - gradient * cast(rate, working(state[0].dtype))
    return _stepped(state, [parameter, *velocity], skip)


def _rate(lr: float | torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    if isinstance(lr, torch.Tensor):
        return lr.reshape(()).to(parameter.device)
    return parameter.new_full((), lr, dtype=torch.promote_types(parameter.dtype, torch.float32))


def _unscale(
    gradients: Tensors, grad_scale: torch.Tensor | None = None, found_inf: Any = None, **_: object
) -> None:
    """`GradScaler` leaves this to a fused optimiser."""
    if grad_scale is None:
        return
    scale = grad_scale if found_inf is None else torch.where(found_inf != 0, 1, grad_scale)
    for gradient in gradients:
        gradient.div_(scale.reshape(()))


def _assign(state: Tensors, new: Tensors) -> None:
    for target, value in zip(state, new, strict=True):
        target.copy_(value)


def fused_adam(
    decoupled: bool, parameters: Tensors, gradients: Tensors, *rest: Tensors, **options: Any
) -> None:
    if not parameters:
        return
    moments, steps = rest[: 3 if options["amsgrad"] else 2], rest[3]
    rate, skip = _rate(options["lr"], parameters[0]), options.get("found_inf")
    numbers = [options[name] for name in ("beta1", "beta2", "weight_decay", "eps")]
    _unscale(gradients, **options)
    for gradient, step, *state in zip(gradients, steps, parameters, *moments, strict=True):
        given = state, gradient, step, rate, skip, *numbers, decoupled, options["maximize"]
        _assign(state, torch.ops.tensorwire.adam(*given))


decomposes("_fused_adam_ _fused_adam_.tensor_lr")(functools.partial(fused_adam, False))
decomposes("_fused_adamw_ _fused_adamw_.tensor_lr")(functools.partial(fused_adam, True))


@decomposes("_fused_sgd_ _fused_sgd_.tensor_lr")
def fused_sgd(parameters: Tensors, gradients: Tensors, velocities: Tensors, **options: Any) -> None:
    if not parameters:
        return
    rate, skip = _rate(options["lr"], parameters[0]), options.get("found_inf")
    names = "momentum", "dampening", "weight_decay", "nesterov", "is_first_step", "maximize"
    settings = [options[name] for name in names]
    _unscale(gradients, **options)
    lists = [parameters, velocities] if velocities else [parameters]
    for gradient, *state in zip(gradients, *lists, strict=True):
        _assign(state, torch.ops.tensorwire.sgd(state, gradient, rate, skip, *settings))
