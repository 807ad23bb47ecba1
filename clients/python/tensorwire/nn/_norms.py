"""Layers that give their inputs a standard size. Channels come last."""

from __future__ import annotations

from collections.abc import Sequence

from .. import _errors
from .._ops import ones, zeros
from .._tensor import Tensor, TensorLike
from .._variable import Variable
from . import _ops
from ._module import Module

__all__ = ["BatchNorm", "GroupNorm", "InstanceNorm", "LayerNorm", "RMSNorm"]


class _Norm(Module):
    def __init__(self, shape: int | Sequence[int], eps: float, scaled: bool, offset: bool) -> None:
        self.eps = eps
        self.sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        self.axes = tuple(range(-len(self.sizes), 0))
        self.weight = Variable(ones(shape)) if scaled else None
        self.bias = Variable(zeros(shape)) if scaled and offset else None

    def _fitting(self, x: TensorLike) -> TensorLike:
        """The weights would broadcast, where a size is 1."""
        spec = x._spec.known() if isinstance(x, Tensor) else None
        last = spec.shape[-len(self.sizes) :] if spec and spec.shape else (None,)
        if last != self.sizes and None not in last:
            raise _errors.InvalidArgumentError(
                f"{type(self).__name__}: channels come last, so the shape must end in "
                f"{self.sizes}, got {spec and spec.shape}"
            )
        return x


class LayerNorm(_Norm):
    """Gives the last axes, which have `normalized_shape`, mean 0 and variance 1."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, bias)

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.layer_norm(self._fitting(x), self.weight, self.bias, self.axes, self.eps)


class RMSNorm(_Norm):
    """Divides the last axes by their root mean square. `eps` is float32's by default."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 2**-23,
        elementwise_affine: bool = True,
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine, False)

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.rms_norm(self._fitting(x), self.weight, self.axes, self.eps)


class GroupNorm(_Norm):
    """Normalises each group of each item's channels."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        super().__init__(num_channels, eps, affine, True)
        self.num_groups = num_groups

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.group_norm(self._fitting(x), self.weight, self.bias, self.num_groups, self.eps)


class InstanceNorm(GroupNorm):
    """Normalises each channel of each item."""

    def __init__(self, num_features: int, eps: float = 1e-5, affine: bool = False) -> None:
        super().__init__(num_features, num_features, eps, affine)


class BatchNorm(_Norm):
    """Normalises each channel over the batch, and in eval mode by its running statistics."""

    running_mean: Variable
    running_var: Variable
    num_batches_tracked: Variable

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True
    ) -> None:
        super().__init__(num_features, eps, affine, True)
        self.momentum = momentum
        self.register_buffer("running_mean", zeros(num_features))
        self.register_buffer("running_var", ones(num_features))
        self.register_buffer("num_batches_tracked", 0)

    def forward(self, x: TensorLike) -> Tensor:
        given = (self._fitting(x), self.running_mean, self.running_var, self.weight, self.bias)
        if not self.training:
            return _ops.batch_norm(*given, self.eps)
        values, mean, variance = _ops.batch_norm_training(*given, self.momentum, self.eps)
        self.running_mean.assign(mean)
        self.running_var.assign(variance)
        self.num_batches_tracked.assign_add(1)
        return values
