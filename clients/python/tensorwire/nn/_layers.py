"""Linear layers, embedding, dropout and activations. Names and first values follow PyTorch."""

from __future__ import annotations

import math
from typing import Any, Literal

from .. import _errors, random
from .._creation import asarray
from .._ops import reshape, sigmoid, stop_gradient, tanh, where
from .._tensor import Tensor, TensorLike
from .._variable import Variable
from ..raw import shape as shape_of
from . import _ops
from ._dropout import dropout
from ._module import Module

__all__ = [
    "GELU",
    "Dropout",
    "Embedding",
    "Flatten",
    "Identity",
    "Linear",
    "ReLU",
    "SiLU",
    "Sigmoid",
    "Tanh",
]


def uniform(shape: tuple[int, ...], fan_in: int) -> Variable:
    bound = max(fan_in, 1) ** -0.5
    return Variable(random.uniform(shape, -bound, bound))


def require_batch_first(batch_first: bool) -> None:
    if not batch_first:
        raise _errors.InvalidArgumentError("the batch always comes first; permute the input")


def size_of(x: Tensor, axis: int) -> int | Tensor:
    """Also in a trace that does not know it."""
    known: int | None = x.shape[axis]
    return shape_of(x)[axis] if known is None else known


class Linear(Module):
    """`x @ weight.T + bias`."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = uniform((out_features, in_features), in_features)
        self.bias = uniform((out_features,), in_features) if bias else None

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.linear(x, self.weight, self.bias)


class Embedding(Module):
    """The rows of `weight` at integer ids. The row `padding_idx` starts at 0 and is not trained."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        table = random.normal((num_embeddings, embedding_dim))
        self.padding_idx = None if padding_idx is None else range(num_embeddings)[padding_idx]
        if self.padding_idx is not None:
            table[self.padding_idx] = 0
        self.weight = Variable(table)

    def forward(self, ids: TensorLike) -> Tensor:
        rows = _ops.embedding(self.weight, ids)
        if self.padding_idx is None:
            return rows
        return where((asarray(ids) == self.padding_idx)[..., None], stop_gradient(rows), rows)


class Dropout(Module):
    """In training, zeroes each element with probability `p`, and scales the rest."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def forward(self, x: TensorLike) -> Tensor:
        return dropout(x, self.p, self.training and self.p != 0)


class Flatten(Module):
    """Joins all axes but the first."""

    def forward(self, x: Tensor) -> Tensor:
        sizes = [size_of(x, axis) for axis in range(x.ndim)]
        return reshape(x, (sizes[0], math.prod(sizes[1:])))


class Identity(Module):
    def forward(self, x: Any) -> Any:
        return x


class ReLU(Module):
    def forward(self, x: TensorLike) -> Tensor:
        return _ops.relu(x)


class GELU(Module):
    def __init__(self, approximate: Literal["none", "tanh"] | bool = "none") -> None:
        if approximate not in ("none", "tanh", True, False):
            raise _errors.InvalidArgumentError(
                f'GELU: approximate is "none" or "tanh", got {approximate!r}'
            )
        self.approximate = approximate in ("tanh", True)

    def forward(self, x: TensorLike) -> Tensor:
        return _ops.gelu(x, self.approximate)


class SiLU(Module):
    def forward(self, x: TensorLike) -> Tensor:
        return _ops.silu(x)


class Sigmoid(Module):
    def forward(self, x: TensorLike) -> Tensor:
        return sigmoid(x)


class Tanh(Module):
    def forward(self, x: TensorLike) -> Tensor:
        return tanh(x)
