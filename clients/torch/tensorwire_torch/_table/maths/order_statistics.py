"""Medians, modes and other elements that are found by sorting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import torch

from ..rows import decomposes

Found = tuple[torch.Tensor, torch.Tensor]


def _select(
    op: str,
    rank_in: Callable[[torch.Tensor], torch.Tensor],
    x: torch.Tensor,
    dim: int = -1,
    keepdim: bool = False,
) -> Found:
    """`rank_in` takes sorted rows, with NaNs last, and gives a column of positions in them."""
    rows = x.reshape(x.shape or 1).movedim(dim, -1)
    if rows.shape[-1] == 0:
        raise IndexError(f"{op}(): Expected reduction dim {dim} to have non-zero size.")
    ordered, order = rows.sort(stable=True)
    rank = rank_in(ordered)
    values, indices = (each.gather(-1, rank).squeeze(-1) for each in (ordered, order))
    if keepdim and x.ndim:
        return values.unsqueeze(dim), indices.unsqueeze(dim)
    return values, indices


def _count_numbers(rows: torch.Tensor) -> torch.Tensor:
    return (rows == rows).sum(-1, keepdim=True)


def _middle_or_first_nan(rows: torch.Tensor) -> torch.Tensor:
    count = _count_numbers(rows)
    return count.where(count < rows.shape[-1], (count - 1) // 2)


def _middle_number(rows: torch.Tensor) -> torch.Tensor:
    return (_count_numbers(rows) - 1).clamp(min=0) // 2


def _end_of_longest_run(rows: torch.Tensor) -> torch.Tensor:
    differs = rows[..., 1:] != rows[..., :-1]
    runs = torch.nn.functional.pad(differs.cumsum(-1), (1, 0))
    lengths = torch.zeros_like(runs).scatter_add(-1, runs, torch.ones_like(runs))
    return lengths.cumsum(-1).gather(-1, lengths.argmax(-1, keepdim=True)) - 1


def _of_all(op: str, rank_in: Callable[..., torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    if x.numel() == 0:
        return torch.full((), math.nan, device=x.device).to(x.dtype)
    return _select(op, rank_in, x.reshape(-1))[0]


for _name, _rank_in in ("median", _middle_or_first_nan), ("nanmedian", _middle_number):
    decomposes(_name)(functools.partial(_of_all, _name, _rank_in))
    decomposes(f"{_name}.dim")(functools.partial(_select, _name, _rank_in))

decomposes("mode")(functools.partial(_select, "mode", _end_of_longest_run))


@decomposes("kthvalue")
def kthvalue(x: torch.Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Found:
    def rank_in(rows: torch.Tensor) -> torch.Tensor:
        if not 1 <= k <= rows.shape[-1]:
            raise RuntimeError(f"kthvalue(): selected number k out of range for dimension {dim}")
        return rows.new_full((*rows.shape[:-1], 1), k - 1, dtype=torch.int64)

    return _select("kthvalue", rank_in, x, dim, keepdim)
