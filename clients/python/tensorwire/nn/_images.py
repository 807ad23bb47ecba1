"""Convolutions, pooling and resizing of `[batch, ...spatial, channels]`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from .. import _errors
from .._creation import asarray
from .._ops import pad, permute_dims
from .._tensor import Tensor, TensorLike, run
from . import _ops
from ._layers import uniform
from ._module import Module

__all__ = [
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Upsample",
]

Sizes: TypeAlias = "int | Sequence[int]"


def _each(sizes: Any, rank: int) -> tuple[Any, ...]:
    return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,) * rank


class _Conv(Module):
    """`weight` is PyTorch's, `[out, in / groups, ...kernel]`. `padding` may be "same"."""

    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        if in_channels % groups or out_channels % groups:
            raise _errors.InvalidArgumentError(
                f"{groups} groups must divide {in_channels} and {out_channels} channels evenly"
            )
        self.stride, self.dilation, self.groups = stride, dilation, groups
        self.padding = padding.upper() if isinstance(padding, str) else padding
        shape = (out_channels, in_channels // groups, *_each(kernel_size, self._rank))
        self.weight = uniform(shape, math.prod(shape[1:]))
        self.bias = uniform((out_channels,), math.prod(shape[1:])) if bias else None

    def forward(self, x: TensorLike) -> Tensor:
        return self._convolved(f"conv{self._rank}d", x)

    def _convolved(self, op: str, x: TensorLike, **more: object) -> Tensor:
        filters = permute_dims(self.weight, (*range(2, self._rank + 2), 1, 0))
        attrs = {"strides": self.stride, "padding": self.padding, "dilations": self.dilation}
        y = run(op, (x, filters), (*attrs.items(), ("groups", self.groups), *more.items()))
        return y if self.bias is None else y + self.bias


class _ConvTranspose(_Conv):
    """`weight` is PyTorch's, `[in, out / groups, ...kernel]`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
    ) -> None:
        super().__init__(
            out_channels, in_channels, kernel_size, stride, padding, dilation, groups, False
        )
        self.bias = uniform((out_channels,), math.prod(self.weight.shape[1:])) if bias else None
        kernel, steps, pads, extras, gaps = (
            _each(x, self._rank) for x in (kernel_size, stride, padding, output_padding, dilation)
        )
        margins = zip(kernel, pads, extras, gaps, strict=True)
        self._steps = steps
        self._ends = [gap * (size - 1) + 1 - 2 * pad + extra for size, pad, extra, gap in margins]
        self._is_extended = any(extras)

    def forward(self, x: TensorLike) -> Tensor:
        sizes = None
        if self._is_extended:
            _require_known(self, spatial := asarray(x).shape[1:-1])
            along = zip(spatial, self._steps, self._ends, strict=False)
            sizes = [(size - 1) * step + end for size, step, end in along]
        return self._convolved(f"conv{self._rank}d_transpose", x, output_size=sizes)


def _require_known(layer: Module, spatial: tuple[int | None, ...]) -> None:
    if None in spatial:
        raise _errors.InvalidArgumentError(
            f"{type(layer).__name__}: needs known spatial sizes, got {spatial}; give them in the "
            "signature, or with tw.ensure_shape"
        )


class _Pool(Module):
    _op: ClassVar[str]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def forward(self, x: TensorLike) -> Tensor:
        attrs = (("window", self.kernel_size), ("strides", self.stride))
        if self._op.startswith("max") or not self.padding:
            return run(self._op, (x,), (*attrs, ("padding", self.padding)))
        # As in PyTorch, a mean counts the padding.
        widths = [(each, each) for each in (0, *_each(self.padding, int(self._op[-2])), 0)]
        return run(self._op, (pad(x, widths),), attrs)


class Conv1d(_Conv):
    _rank = 1


class ConvTranspose1d(_ConvTranspose):
    _rank = 1


class MaxPool1d(_Pool):
    _op = "max_pool1d"


class AvgPool1d(_Pool):
    _op = "avg_pool1d"


class Conv2d(_Conv):
    _rank = 2


class ConvTranspose2d(_ConvTranspose):
    _rank = 2


class MaxPool2d(_Pool):
    _op = "max_pool2d"


class AvgPool2d(_Pool):
    _op = "avg_pool2d"


class Conv3d(_Conv):
    _rank = 3


class ConvTranspose3d(_ConvTranspose):
    _rank = 3


class MaxPool3d(_Pool):
    _op = "max_pool3d"


class AvgPool3d(_Pool):
    _op = "avg_pool3d"


class Upsample(Module):
    """Resizes to `size`, or by `scale_factor`. PyTorch's names for the modes do too."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool = False,
        antialias: bool = False,
    ) -> None:
        if (size is None) == (scale_factor is None):
            raise _errors.InvalidArgumentError("Upsample: needs either size or scale_factor")
        self.size, self.scale_factor = size, scale_factor
        self.mode: Any = mode.removeprefix("bi").removeprefix("tri")
        self.align_corners, self.antialias = align_corners, antialias

    def forward(self, x: TensorLike) -> Tensor:
        size, spatial = self.size, asarray(x).shape[1:-1]
        if size is None:
            _require_known(self, spatial)
            factors = _each(self.scale_factor, len(spatial))
            size = [int(each * factor) for each, factor in zip(spatial, factors, strict=True)]
        return _ops.resize(x, size, self.mode, self.align_corners, self.antialias)
