"""Layer, group and batch norm, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

import tensorwire as tw

from ..rows import (
    Axes,
    Out,
    Sizes,
    Tensor,
    channels_first,
    channels_last,
    decomposes,
    defines,
    lowers,
    narrowed,
    operand,
    require_floats,
    reshape,
    widened,
    working,
)

Maybe = Tensor | None


def _affine(x: Tensor, dtype: tw.DType, weight: Maybe, bias: Maybe) -> Tensor:
    x = x if weight is None else x * weight
    return narrowed(x if bias is None else x + bias, dtype)


def _parameters(x: Tensor, *given: Maybe) -> list[Maybe]:
    require_floats("a norm", x)
    if any(each is not None and each.dtype not in (x.dtype, working(x.dtype)) for each in given):
        raise RuntimeError(f"a norm's parameters must be {x.dtype}, as its input is")
    return [None if each is None else widened(each) for each in given]


def _input_gradient(upstream: Tensor, standard: Tensor, factor: Tensor, axis: Axes) -> Tensor:
    """Of `standard`, which is `(x - mean) * factor` with both measured over `axis`."""
    along = standard * tw.mean(upstream * standard, axis=axis, keepdims=True)
    return (upstream - tw.mean(upstream, axis=axis, keepdims=True) - along) * factor


def _parameter_gradients(
    outs: list[Out], wanted: Sequence[bool], upstream: Tensor, standard: Tensor, axis: Axes
) -> list[Maybe]:
    return [
        outs[at].fit(tw.sum(upstream * standard if at == 1 else upstream, axis=axis))
        if wanted[at] and outs[at]
        else None
        for at in (1, 2)
    ]


@lowers("native_layer_norm")
def layer_norm(
    outs: list[Out], x: Tensor, shape: Sizes, weight: Maybe, bias: Maybe, epsilon: float
) -> list[Tensor]:
    axis, wide = tuple(range(-len(shape), 0)), widened(x)
    standard, factor = tw.raw.standardize(wide, axis=axis, epsilon=epsilon)
    mean = tw.mean(wide, axis=axis, keepdims=True)
    y = _affine(standard, x.dtype, *_parameters(x, weight, bias))
    return [y, narrowed(mean, outs[1].dtype), narrowed(factor, outs[2].dtype)]


@lowers("native_layer_norm_backward")
def layer_norm_backward(
    outs: list[Out],
    upstream: Tensor,
    x: Tensor,
    shape: Sizes,
    mean: Tensor,
    factor: Tensor,
    weight: Maybe,
    bias: Maybe,
    wanted: Sequence[bool],
) -> list[Maybe]:
    axes, outer = tuple(range(x.ndim)), x.ndim - len(shape)
    upstream, factor = widened(upstream), widened(factor)
    standard = (widened(x) - widened(mean)) * factor
    scaled = upstream if weight is None else upstream * widened(weight)
    of_x = narrowed(_input_gradient(scaled, standard, factor, axes[outer:]), x.dtype)
    others = _parameter_gradients(outs, wanted, upstream, standard, axes[:outer])
    return [of_x if wanted[0] else None, *others]


def _grouped(x: Tensor, batch: int, channels: int, cells: int, groups: int) -> Tensor:
    return reshape(widened(x), (batch, groups, channels // groups, cells))


def _for_groups(parameter: Maybe, groups: int) -> Maybe:
    return None if parameter is None else reshape(parameter, (groups, -1, 1))


@lowers("native_group_norm")
def group_norm(outs: list[Out], x: Tensor, weight: Maybe, bias: Maybe, *rest: Any) -> list[Tensor]:
    *sizes, epsilon = rest
    grouped = _grouped(x, *sizes)
    standard, factor = tw.raw.standardize(grouped, axis=(2, 3), epsilon=epsilon)
    parameters = [_for_groups(each, sizes[3]) for each in _parameters(x, weight, bias)]
    y = reshape(_affine(standard, x.dtype, *parameters), x.shape)
    return [y, outs[1].fit(tw.mean(grouped, axis=(2, 3))), outs[2].fit(factor)]


@lowers("native_group_norm_backward")
def group_norm_backward(
    outs: list[Out],
    upstream: Tensor,
    x: Tensor,
    mean: Tensor,
    factor: Tensor,
    weight: Maybe,
    *rest: Any,
) -> list[Maybe]:
    *sizes, wanted = rest
    mean, factor = (tw.expand_dims(widened(each), axis=(2, 3)) for each in (mean, factor))
    upstream, standard = _grouped(upstream, *sizes), (_grouped(x, *sizes) - mean) * factor
    scaled = upstream if weight is None else upstream * reshape(widened(weight), (sizes[3], -1, 1))
    of_x = outs[0].fit(_input_gradient(scaled, standard, factor, (2, 3))) if wanted[0] else None
    return [of_x, *_parameter_gradients(outs, wanted, upstream, standard, (0, 3))]


def _normalized(x: torch.Tensor, *_: object) -> tuple[torch.Tensor, ...]:
    dtype = torch.promote_types(x.dtype, torch.float32)
    return torch.empty_like(x), *(x.new_empty(x.shape[1], dtype=dtype) for _ in range(3))


@defines(
    "batch_norm(Tensor x, Tensor? weight, Tensor? bias, Tensor? mean, Tensor? variance, "
    "float epsilon) -> (Tensor y, Tensor mean, Tensor variance, Tensor factor)",
    _normalized,
)
def batch_norm(
    outs: list[Out],
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    mean: Maybe,
    variance: Maybe,
    epsilon: float,
) -> list[Tensor]:
    """With no statistics given, it takes the batch's. Channels go last, as a convolution's lie."""
    weight, bias, mean, variance = _parameters(x, weight, bias, mean, variance)
    wide = channels_last(widened(x), x.ndim)
    if mean is None or variance is None:
        mean, variance = tw.nn.moments(wide, axis=tuple(range(x.ndim - 1)))
    factor = tw.rsqrt(variance + epsilon)
    scale = factor if weight is None else factor * weight
    return [
        channels_first(_affine(wide - mean, x.dtype, scale, bias), x.ndim),
        mean,
        variance,
        factor,
    ]


@decomposes("_native_batch_norm_legit_functional")
def functional_batch_norm(
    x: torch.Tensor,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_variance: Any,
    training: bool,
    momentum: float,
    epsilon: float,
) -> tuple[Any, ...]:
    given = (None, None) if training else (running_mean, running_variance)
    y, mean, variance, factor = torch.ops.tensorwire.batch_norm(x, weight, bias, *given, epsilon)
    if not training:
        return y, mean.new_empty(0), mean.new_empty(0), running_mean, running_variance
    if running_mean is not None:
        count = math.prod(x.shape) // x.shape[1]
        unbiased = variance * count / (count - 1)
        running_mean = torch.lerp(running_mean, mean.to(running_mean.dtype), momentum)
        running_variance = torch.lerp(
            running_variance, unbiased.to(running_variance.dtype), momentum
        )
    return y, mean, factor, running_mean, running_variance


@decomposes("native_batch_norm _native_batch_norm_legit")
def updating_batch_norm(x: torch.Tensor, weight: Any, bias: Any, *rest: Any) -> tuple[Any, ...]:
    results = functional_batch_norm(x, weight, bias, *rest)
    for running, new in zip(rest[:2], results[3:], strict=True):
        if new is not running:
            running.copy_(new)
    return results[:3]


@decomposes("_native_batch_norm_legit.no_stats")
def plain_batch_norm(x: torch.Tensor, weight: Any, bias: Any, *rest: Any) -> tuple[Any, ...]:
    return functional_batch_norm(x, weight, bias, None, None, *rest)[:3]


@decomposes("_native_batch_norm_legit_no_training")
def frozen_batch_norm(*args: Any) -> tuple[Any, ...]:
    return functional_batch_norm(*args[:5], False, *args[5:])[:3]  # type: ignore[call-arg]


@decomposes("_batch_norm_with_update")
def batch_norm_with_update(*args: Any) -> tuple[Any, ...]:
    reserve = args[0].new_empty(0, dtype=torch.uint8)
    return *updating_batch_norm(*args[:5], True, *args[5:]), reserve


@lowers("native_batch_norm_backward batch_norm_backward")
def batch_norm_backward(
    outs: list[Out],
    upstream: Tensor,
    x: Tensor,
    weight: Maybe,
    running_mean: Tensor,
    running_variance: Tensor,
    mean: Tensor,
    factor: Tensor,
    training: bool,
    epsilon: float,
    wanted: Sequence[bool],
    reserve: Maybe = None,
) -> list[Maybe]:
    if training:
        mean, factor = widened(mean), widened(factor)
    else:
        mean, factor = widened(running_mean), tw.rsqrt(widened(running_variance) + epsilon)
    axis, upstream = tuple(range(x.ndim - 1)), channels_last(widened(upstream), x.ndim)
    standard = (channels_last(widened(x), x.ndim) - mean) * factor
    scale = factor if weight is None else factor * widened(weight)
    of_bias, of_weight = tw.sum(upstream, axis=axis), tw.sum(upstream * standard, axis=axis)
    if training:
        count = operand(math.prod(x.shape) // x.shape[1], working(x.dtype))
        upstream = upstream - of_bias / count - standard * (of_weight / count)
    gradients = channels_first(narrowed(upstream * scale, x.dtype), x.ndim), of_weight, of_bias
    return [
        (gradient if out is outs[0] else narrowed(gradient, out.dtype))
        if is_wanted and out
        else None
        for out, gradient, is_wanted in zip(outs, gradients, wanted, strict=True)
    ]
