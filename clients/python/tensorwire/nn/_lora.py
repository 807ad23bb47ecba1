"""Low-rank adaptation (Hu and others, 2021)."""

from __future__ import annotations

from typing import Any, TypeVar

from .. import _errors
from .._creation import astype
from .._ops import zeros
from .._tensor import Tensor, TensorLike
from .._variable import Variable, is_frozen, set_frozen
from . import _ops
from ._layers import Dropout, Linear, uniform
from ._module import Module, matching

__all__ = ["LoRA", "add_lora", "merge_lora"]

M = TypeVar("M", bound=Module)


class LoRA(Module):
    """A linear layer's frozen `weight` and `bias`, plus `alpha / rank * lora_B @ lora_A`."""

    def __init__(self, linear: Linear, rank: int = 8, alpha: float = 8, dropout: float = 0) -> None:
        self.in_features, self.out_features = linear.in_features, linear.out_features
        self.weight, self.bias = linear.weight, linear.bias
        self.freeze()
        self.lora_A = uniform((rank, self.in_features), self.in_features)
        self.lora_B = Variable(zeros((self.out_features, rank)))
        self.scale, self.dropout = alpha / rank, Dropout(dropout)
        self.train(linear.training)

    def forward(self, x: TensorLike) -> Tensor:
        base = _ops.linear(x, self.weight, self.bias)
        change = _ops.linear(_ops.linear(self.dropout(x), self.lora_A), self.lora_B)
        return base + astype(change * self.scale, base.dtype, copy=False)

    def merged(self) -> Linear:
        """A plain layer that gives the same results."""
        layer = Linear.__new__(Linear)
        layer.in_features, layer.out_features = self.in_features, self.out_features
        weight = self.weight + self.lora_B @ self.lora_A * self.scale
        layer.weight, layer.bias = Variable(weight, dtype=self.weight.dtype), self.bias
        set_frozen(layer.weight, is_frozen(self.weight))
        return layer.train(self.training)


def add_lora(model: M, *patterns: str, **settings: Any) -> M:
    """Freezes a model, and makes a `LoRA` of each `Linear` in it whose name matches a pattern.

    Adapters from an earlier call are still trained.
    """
    layers = [name for name, module in model.named_modules() if isinstance(module, Linear)]
    chosen = matching("add_lora", layers, patterns)
    if isinstance(model, Linear):
        raise _errors.InvalidArgumentError("add_lora: for one layer, write nn.LoRA(layer)")
    earlier = [x for x in model.modules() if isinstance(x, LoRA)]
    trained = [(x, name) for x in earlier for name in x.parameters().names if "lora_" in name]
    model.freeze().replace(lambda name, x: LoRA(x, **settings) if name in chosen else x)
    for adapter, name in trained:
        adapter.unfreeze(name)
    return model


def merge_lora(model: M) -> M:
    """Puts a plain layer in the place of each `LoRA` in a model."""
    return model.replace(lambda _, x: x.merged() if isinstance(x, LoRA) else x)
