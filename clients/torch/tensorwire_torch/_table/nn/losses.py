"""Losses that stay whole, and their gradients."""

from __future__ import annotations

import tensorwire as tw

from ..rows import Out, Tensor, cast, lowers, narrowed, require_one_dtype, widened, working

_NONE, _MEAN, _SUM = range(3)


def _reduced(out: Out, losses: Tensor, reduction: int) -> Tensor:
    losses = losses if reduction == _NONE else (tw.mean if reduction == _MEAN else tw.sum)(losses)
    return narrowed(losses, out.dtype)


def _labels(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> tuple[Tensor, ...]:
    """Which targets count, their classes, and their weights."""
    counts = cast(target, tw.int64) != int(ignored)
    labels = tw.where(counts, cast(target, tw.int64), 0)
    labels = tw.raw.refuse_unless(labels, labels >= 0, "a target is negative, and so out of range")
    dtype = working(x.dtype)
    weights = tw.astype(counts, dtype)
    return counts, labels, weights if weight is None else weights * tw.take(widened(weight), labels)


@lowers("nll_loss_forward nll_loss2d_forward")
def nll_loss(
    outs: list[Out], x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> list[Tensor]:
    require_one_dtype("nll_loss", x, weight)
    counts, labels, weights = _labels(x, target, weight, ignored)
    if x.ndim == 1:
        picked = tw.take(widened(x), labels)
    else:
        picked = tw.take_along_axis(widened(x), tw.expand_dims(labels, axis=1), axis=1)
        picked = tw.squeeze(picked, 1)
    losses, total = tw.where(counts, -picked * weights, 0), tw.sum(weights)
    if reduction == _NONE:
        return [outs[0].fit(losses), outs[1].fit(total) if x.ndim == 1 else outs[1].full(0)]
    loss = tw.sum(losses) / total if reduction == _MEAN else tw.sum(losses)
    return [narrowed(loss, outs[0].dtype), narrowed(total, outs[1].dtype)]


@lowers("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(
    out: Out,
    upstream: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total: Tensor,
) -> Tensor:
    counts, labels, weights = _labels(x, target, weight, ignored)
    share = widened(upstream) / widened(total) if reduction == _MEAN else widened(upstream)
    slopes = tw.where(counts, -share * weights, 0)
    axis = min(x.ndim - 1, 1)
    classes = tw.reshape(tw.raw.positions(x, axis=axis), (-1, *[1] * (x.ndim - 1 - axis)))
    if x.ndim > 1:
        labels, slopes = tw.expand_dims(labels, axis=1), tw.expand_dims(slopes, axis=1)
    return narrowed(tw.where(classes == labels, slopes, 0), out.dtype)


@lowers("mse_loss")
def mse_loss(out: Out, x: Tensor, target: Tensor, reduction: int = _MEAN) -> Tensor:
    dtype = working(out.dtype)
    return _reduced(out, tw.nn.squared_error(cast(x, dtype), cast(target, dtype)), reduction)


@lowers("binary_cross_entropy")
def binary_cross_entropy(
    out: Out, x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = _MEAN
) -> Tensor:
    require_one_dtype("binary_cross_entropy", x, target)
    is_valid = (x >= 0) & (x <= 1) & (target >= 0) & (target <= 1)
    message = "all elements of input and target should be between 0 and 1"
    x, target = tw.raw.refuse_unless(widened(x), is_valid, message), widened(target)
    # PyTorch bounds the logarithms.
    losses = (target - 1) * tw.maximum(tw.log1p(-x), -100) - target * tw.maximum(tw.log(x), -100)
    losses = losses if weight is None else losses * cast(weight, working(out.dtype))
    return _reduced(out, losses, reduction)
