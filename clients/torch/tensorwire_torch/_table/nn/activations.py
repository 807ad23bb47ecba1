"""Activations that the server has whole, and their gradients."""

from __future__ import annotations

import math

import tensorwire as tw

from ..maths.elementwise import pointwise
from ..rows import (
    Operand,
    Out,
    Tensor,
    axes_of,
    cast,
    lowers,
    narrowed,
    pull_back,
    require_floats,
    widened,
    working,
)

pointwise("silu")(tw.nn.silu)


@pointwise("relu")
def relu(x: Tensor) -> Tensor:
    return tw.nn.relu(x)


@pointwise("threshold_backward")
def threshold_backward(upstream: Tensor, x: Tensor, threshold: Operand) -> Tensor:
    return tw.where(x <= threshold, 0, upstream)


@pointwise("gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return tw.nn.gelu(x, approximate=approximate == "tanh")


@lowers("gelu_backward")
def gelu_backward(out: Out, upstream: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    [slope] = pull_back(lambda x: gelu(x, approximate=approximate), [x], cast(upstream, x.dtype))
    return slope


@pointwise("silu_backward")
def silu_backward(upstream: Tensor, x: Tensor) -> Tensor:
    gate = tw.sigmoid(x)
    return upstream * gate * (1.0 + x * (1.0 - gate))


@pointwise("sigmoid_backward")
def sigmoid_backward(upstream: Tensor, y: Tensor) -> Tensor:
    return upstream * tw.conj((1.0 - y) * y)


@pointwise("tanh_backward")
def tanh_backward(upstream: Tensor, y: Tensor) -> Tensor:
    return upstream * tw.conj(1.0 - y * y)


@pointwise("hardshrink_backward")
def hardshrink_backward(upstream: Tensor, x: Tensor, width: float) -> Tensor:
    return tw.where(tw.abs(x) <= width, 0, upstream)


@lowers("_softmax")
def softmax(out: Out, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    require_floats("softmax", x)
    return tw.nn.softmax(cast(x, out.dtype), axis=axes_of(x, dim))


@lowers("_safe_softmax")
def safe_softmax(out: Out, x: Tensor, dim: int, dtype: object = None) -> Tensor:
    axis, x = axes_of(x, dim), cast(x, out.dtype)
    is_hidden = tw.all(x == -math.inf, axis=axis, keepdims=True)
    return tw.where(is_hidden, 0, tw.nn.softmax(x, axis=axis))


@lowers("_log_softmax")
def log_softmax(out: Out, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    require_floats("log_softmax", x)
    return tw.nn.log_softmax(cast(x, out.dtype), axis=axes_of(x, dim))


@lowers("_softmax_backward_data")
def softmax_backward(out: Out, upstream: Tensor, y: Tensor, dim: int, dtype: object) -> Tensor:
    axis, upstream, y = axes_of(y, dim), cast(upstream, working(out.dtype)), widened(y)
    return narrowed(y * (upstream - tw.sum(upstream * y, axis=axis, keepdims=True)), out.dtype)


@lowers("_log_softmax_backward_data")
def log_softmax_backward(out: Out, upstream: Tensor, y: Tensor, dim: int, dtype: object) -> Tensor:
    axis, upstream, y = axes_of(y, dim), cast(upstream, working(out.dtype)), widened(y)
    return narrowed(upstream - tw.exp(y) * tw.sum(upstream, axis=axis, keepdims=True), out.dtype)
