"""Recurrent layers, on `[batch, length, features]`, with PyTorch's names for their weights."""

from __future__ import annotations

from typing import Any, ClassVar

from .. import _errors
from .._creation import asarray
from .._ops import concat, stack
from .._tensor import Tensor, TensorLike
from . import _ops
from ._layers import Dropout, require_batch_first, uniform
from ._module import Module

__all__ = ["GRU", "LSTM"]

_KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Module):
    _gates: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = True,
        dropout: float = 0,
        bidirectional: bool = False,
    ) -> None:
        require_batch_first(batch_first)
        self.num_layers, self.dropout = num_layers, Dropout(dropout)
        self._sides = ("", "_reverse") if bidirectional else ("",)
        rows = self._gates * hidden_size
        for layer in range(num_layers):
            width = hidden_size * len(self._sides) if layer else input_size
            shapes = [(rows, width), (rows, hidden_size), *[(rows,)] * (2 if bias else 0)]
            for side in self._sides:
                for kind, shape in zip(_KINDS, shapes, strict=False):
                    setattr(self, f"{kind}_l{layer}{side}", uniform(shape, hidden_size))

    def _run(self, op: Any, x: TensorLike, state: Any, mask: TensorLike | None) -> Any:
        count = self.num_layers * len(self._sides)
        for shape in (asarray(part).shape for part in state):
            if len(shape) != 3 or shape[0] not in (count, None):
                raise _errors.InvalidArgumentError(
                    f"{type(self).__name__}: a state is [layers * directions, batch, hidden_size], "
                    f"so it must start with {count} and have 3 axes, got {shape}"
                )
        finals: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            given, outputs = self.dropout(x) if layer else x, []
            for side in self._sides:
                weights = [getattr(self, f"{kind}_l{layer}{side}", None) for kind in _KINDS]
                initial = [part[len(finals)] for part in state]
                output, *final = op(given, *weights, mask, *initial, reverse=bool(side))
                outputs.append(output)
                finals.append(final)
            x = concat(outputs, axis=-1)
        return x, tuple(stack(parts) for parts in zip(*finals, strict=True))


class LSTM(_Recurrent):
    """Gives `outputs, (hidden, cell)`. States are `[layers * directions, batch, hidden_size]`.

    Where `mask`, `[batch, length]`, is false, the state stays and the output is 0.
    """

    _gates = 4

    def forward(
        self,
        x: TensorLike,
        state: tuple[Tensor, Tensor] | None = None,
        mask: TensorLike | None = None,
    ) -> Any:
        return self._run(_ops.lstm, x, state or (), mask)


class GRU(_Recurrent):
    """As `LSTM`, but gives `outputs, hidden`."""

    _gates = 3

    def forward(
        self, x: TensorLike, hidden: Tensor | None = None, mask: TensorLike | None = None
    ) -> Any:
        outputs, [last] = self._run(_ops.gru, x, () if hidden is None else [hidden], mask)
        return outputs, last
