"""Convolutions. The server has channels last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorwire as tw

from ..._device.permuted import filter_axes, inverse, permuted
from ..rows import Out, Sizes, Tensor, channels_first, channels_last, lowers, require_one_dtype


def for_each_axis(sizes: Sizes, rank: int) -> tuple[int, ...]:
    return tuple(map(int, sizes)) * (rank // len(sizes))


def _window(
    rank: int, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int
) -> dict[str, Any]:
    strides, pads, dilations = (for_each_axis(each, rank) for each in (stride, padding, dilation))
    pairs = tuple((pad, pad) for pad in pads)
    return {"strides": strides, "padding": pairs, "dilations": dilations, "groups": int(groups)}


def _filters(weight: Tensor) -> Tensor:
    return permuted(weight, filter_axes(weight.ndim))


def _convolve(x: Tensor, filters: Tensor, rank: int, window: dict[str, Any]) -> Tensor:
    return (tw.nn.conv1d, tw.nn.conv2d, tw.nn.conv3d)[rank - 1](x, filters, **window)


def _short_of_stride(
    rank: int, stride: Sizes, extra: Sizes, window: dict[str, Any]
) -> dict[str, Any]:
    """A dilated, transposed convolution's result may be longer by a whole stride or more."""
    sides = zip(
        window["padding"], for_each_axis(stride, rank), for_each_axis(extra, rank), strict=True
    )
    padding = tuple((pad, pad - more // step * step) for (pad, _), step, more in sides)
    if min(after for _, after in padding) < 0:
        raise NotImplementedError(
            "aten::convolution: the tw device needs output_padding < stride + padding"
        )
    return window | {"padding": padding}


@lowers("convolution")
def convolution(
    out: Out,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    require_one_dtype("convolution", x, weight, bias)
    rank = x.ndim - 2
    window = _window(rank, stride, padding, dilation, groups)
    if transposed:
        window = _short_of_stride(rank, stride, output_padding, window)
        like = channels_last(out.full(0), rank + 2)
        y = tw.raw.conv_to_image(channels_last(x, rank + 2), _filters(weight), like, rank, **window)
    else:
        y = _convolve(channels_last(x, rank + 2), _filters(weight), rank, window)
    return channels_first(y if bias is None else y + bias, rank + 2)


@lowers("convolution_backward")
def convolution_backward(
    outs: list[Out],
    upstream: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    rank = x.ndim - 2
    window = _window(rank, stride, padding, dilation, groups)
    if transposed:
        window = _short_of_stride(rank, stride, output_padding, window)
    x, upstream, filters = (
        channels_last(x, rank + 2),
        channels_last(upstream, rank + 2),
        _filters(weight),
    )
    gradients: list[Tensor | None] = [None, None, None]
    if wanted[0] and transposed:
        gradients[0] = channels_first(_convolve(upstream, filters, rank, window), rank + 2)
    elif wanted[0]:
        gradients[0] = channels_first(
            tw.raw.conv_to_image(upstream, filters, x, rank, **window), rank + 2
        )
    if wanted[1]:
        image, result = (upstream, x) if transposed else (x, upstream)
        of_filters = tw.raw.conv_to_filters(image, result, filters, rank, **window)
        gradients[1] = permuted(of_filters, inverse(filter_axes(rank + 2)))
    if wanted[2]:
        gradients[2] = tw.sum(upstream, axis=tuple(range(rank + 1)))
    return gradients
