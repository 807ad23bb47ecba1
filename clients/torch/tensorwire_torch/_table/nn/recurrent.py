"""The cells of LSTM and GRU, which PyTorch calls on every accelerator."""

from __future__ import annotations

from typing import Any

import torch

from ..rows import decomposes

Tensor = torch.Tensor


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@decomposes("_thnn_fused_lstm_cell")
def lstm_cell(
    of_input: Tensor,
    of_hidden: Tensor,
    cell: Tensor,
    input_bias: Any = None,
    hidden_bias: Any = None,
) -> tuple[Tensor, ...]:
    """The last result keeps the gates for the gradient."""
    enter, keep, new, leave = (
        _biased(of_input, input_bias) + _biased(of_hidden, hidden_bias)
    ).chunk(4, 1)
    enter, keep, new, leave = enter.sigmoid(), keep.sigmoid(), new.tanh(), leave.sigmoid()
    cell = keep * cell + enter * new
    return leave * cell.tanh(), cell, torch.cat([enter, keep, new, leave], 1)


@decomposes("_thnn_fused_lstm_cell_backward_impl")
def lstm_cell_backward(
    of_hidden: Any, of_cell: Any, before: Tensor, cell: Tensor, gates: Tensor, has_bias: bool
) -> tuple[Any, ...]:
    if of_hidden is None and of_cell is None:
        return None, None, None
    of_hidden = torch.zeros_like(cell) if of_hidden is None else of_hidden
    enter, keep, new, leave = gates.chunk(4, 1)
    shown = cell.tanh()
    total = _biased(torch.ops.aten.tanh_backward(of_hidden * leave, shown), of_cell)
    slopes = [
        torch.ops.aten.sigmoid_backward(total * new, enter),
        torch.ops.aten.sigmoid_backward(total * before, keep),
        torch.ops.aten.tanh_backward(total * enter, new),
        torch.ops.aten.sigmoid_backward(of_hidden * shown, leave),
    ]
    of_gates = torch.cat(slopes, 1)
    return of_gates, total * keep, of_gates.sum(0) if has_bias else None


@decomposes("_thnn_fused_gru_cell")
def gru_cell(
    of_input: Tensor,
    of_hidden: Tensor,
    hidden: Tensor,
    input_bias: Any = None,
    hidden_bias: Any = None,
) -> tuple[Tensor, ...]:
    """The last result keeps what the gradient needs."""
    given, recalled = (
        _biased(of_input, input_bias).chunk(3, 1),
        _biased(of_hidden, hidden_bias).chunk(3, 1),
    )
    reset, keep = (given[0] + recalled[0]).sigmoid(), (given[1] + recalled[1]).sigmoid()
    new = (given[2] + reset * recalled[2]).tanh()
    return new + keep * (hidden - new), torch.cat([reset, keep, new, hidden, recalled[2]], 1)


@decomposes("_thnn_fused_gru_cell_backward")
def gru_cell_backward(upstream: Tensor, kept: Tensor, has_bias: bool) -> tuple[Any, ...]:
    reset, keep, new, hidden, recalled = kept.chunk(5, 1)
    of_new = torch.ops.aten.tanh_backward(upstream * (1 - keep), new)
    of_reset = torch.ops.aten.sigmoid_backward(of_new * recalled, reset)
    of_keep = torch.ops.aten.sigmoid_backward(upstream * (hidden - new), keep)
    gates = [torch.cat([of_reset, of_keep, last], 1) for last in (of_new, of_new * reset)]
    return *gates, upstream * keep, *(each.sum(0) if has_bias else None for each in gates)
