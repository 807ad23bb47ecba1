"""Gathers and scatters, and ops whose results' sizes depend on values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

import tensorwire as tw

from ..rows import (
    Operand,
    Out,
    Tensor,
    at_least_1d,
    axis_of,
    cast,
    common_dtype,
    decomposes,
    defines,
    lowers,
    operand,
    require_one_dtype,
    reshape,
    sized,
    sized_all,
    surely,
)

aten = torch.ops.aten

Indices = Sequence[Tensor | None]


def from_start(index: Tensor) -> Tensor:
    """The server would count a negative index from the end, where these ops refuse it."""
    return tw.raw.refuse_unless(index, index >= 0, "an index is negative, and so out of range")


@lowers("embedding")
def embedding(out: Out, table: Tensor, ids: Tensor, *_: object) -> Tensor:
    return tw.nn.embedding(table, from_start(ids))


@lowers("embedding_dense_backward")
def embedding_backward(
    out: Out, upstream: Tensor, ids: Tensor, count: int, padding: int, by_frequency: bool
) -> Tensor:
    if padding >= 0:
        upstream = tw.where(tw.expand_dims(ids == sized(padding), axis=-1), 0, upstream)
    total = tw.segment_sum(upstream, ids, sized(count))
    if not by_frequency:
        return total
    uses = tw.segment_sum(tw.ones_like(ids, dtype=out.dtype), ids, sized(count))
    return total / tw.expand_dims(tw.maximum(uses, 1), axis=-1)


@lowers("index_select")
def index_select(out: Out, x: Tensor, dim: int, index: Tensor) -> Tensor:
    taken = tw.take(at_least_1d(x), from_start(index), axis=axis_of(x, dim))
    return taken if x.ndim and index.ndim else reshape(taken, out.shape)


def _leading(x: Tensor, shape: Sequence[int], but: int | None = None) -> Tensor:
    """The part of `x` at its origin that has `shape`, with axis `but` left whole."""
    axes = [at for at in range(x.ndim) if at != but and not surely(x.shape[at] == shape[at])]
    stops = sized_all([shape[at] for at in axes])
    return tw.raw.slice(x, axes, [0] * len(axes), stops, [1] * len(axes)) if axes else x


@lowers("gather")
def gather(out: Out, x: Tensor, dim: int, index: Tensor, **_: object) -> Tensor:
    if x.ndim == 0 or index.ndim == 0:
        return tw.take(at_least_1d(x), from_start(index))
    axis = axis_of(x, dim)
    return tw.take_along_axis(_leading(x, index.shape, axis), from_start(index), axis=axis)


def scattered_to(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """For each element of `index`, the place in the flattened `x` that `scatter` would write."""
    if x.ndim == 0 or index.ndim == 0:
        return from_start(index)
    places = [
        from_start(index)
        if at == axis_of(x, dim)
        else reshape(tw.raw.arange(sized(size)), (size, *[1] * (x.ndim - 1 - at)))
        for at, size in enumerate(index.shape)
    ]
    return tw.raw.ravel_index(x, places, 0)


def scattered_values(source: Operand, index: Tensor, dtype: tw.DType) -> Operand:
    if not isinstance(source, Tensor):
        return operand(source, dtype)  # type: ignore[no-any-return]
    if source.ndim and index.ndim:
        return _leading(source, index.shape)
    return tw.raw.slice(tw.reshape(source, (-1,)), 0, 0, 1, 1) if index.ndim else _first(source)


def _first(x: Tensor) -> Tensor:
    return tw.take(tw.reshape(x, (-1,)), 0)


def _add_at(x: Tensor, dtype: tw.DType, places: Tensor, values: Operand, axis: int = 0) -> Tensor:
    if dtype is not tw.bool:
        return tw.scatter(x, places, values, axis=axis, mode="add")
    values = tw.astype(values, tw.int32) if isinstance(values, Tensor) else int(bool(values))
    return tw.scatter(tw.astype(x, tw.int32), places, values, axis=axis, mode="add") != 0


@lowers("scatter.src scatter.value", any_float=True)
def scatter(out: Out, x: Tensor, dim: int, index: Tensor, source: Operand) -> Tensor:
    if any(surely(size == 0) for size in index.shape):
        return x
    places, values = scattered_to(x, dim, index), scattered_values(source, index, out.dtype)
    return reshape(tw.scatter(tw.reshape(x, (-1,)), places, values), out.shape)


@lowers("scatter_add")
def scatter_add(out: Out, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    if any(surely(size == 0) for size in index.shape):
        return x
    places, values = scattered_to(x, dim, index), scattered_values(source, index, out.dtype)
    return reshape(_add_at(tw.reshape(x, (-1,)), out.dtype, places, values), out.shape)


def _slices(x: Tensor, dim: int, index: Tensor, source: Tensor) -> tuple[Tensor, Tensor, int]:
    """The indices, values and axis of an op that writes whole slices."""
    index = at_least_1d(index)
    return from_start(index), at_least_1d(source), axis_of(x, dim)


@lowers("index_add", any_float=True)
def index_add(
    out: Out, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand = 1
) -> Tensor:
    places, values, axis = _slices(x, dim, index, source)
    scale = operand(alpha, out.dtype)
    values = values & scale if out.dtype is tw.bool else values * scale
    return reshape(_add_at(at_least_1d(x), out.dtype, places, values, axis), out.shape)


@lowers("index_copy")
def index_copy(out: Out, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    places, values, axis = _slices(x, dim, index, source)
    return reshape(tw.scatter(at_least_1d(x), places, values, axis=axis), out.shape)


def _key(indices: Indices) -> tuple[str, list[Tensor]]:
    key = ", ".join(":" if index is None else "?" for index in indices)
    return key, [index for index in indices if index is not None]


@defines("pick(Tensor x, Tensor?[] indices) -> Tensor", lambda *args: aten.index.Tensor(*args))
def pick(out: Out, x: Tensor, indices: Indices) -> Tensor:
    """`index`, with no masks."""
    return tw.raw.index(x, *_key(indices))


def _placed(x: torch.Tensor, indices: Any, values: torch.Tensor, accumulate: bool) -> torch.Tensor:
    picked = aten.index.Tensor(x, indices).shape
    # It raises unless the values fit.
    values.view(values.shape[max(values.ndim - len(picked), 0) :]).expand(picked)
    return torch.empty_like(x)


@defines("place(Tensor x, Tensor?[] indices, Tensor values, bool accumulate) -> Tensor", _placed)
def place(out: Out, x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    """`index_put`, with no masks."""
    require_one_dtype("index_put", x, values)
    if not accumulate:
        return tw.raw.index_put(x, *_key(indices), values)
    places = tw.raw.index(tw.raw.positions(x), *_key(indices))
    values = tw.raw.fit_like(values, places, out.dtype)
    return reshape(_add_at(tw.reshape(x, (-1,)), out.dtype, places, values), out.shape)


def _is_mask(index: torch.Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _without_masks(x: torch.Tensor, indices: Sequence[Any]) -> list[torch.Tensor | None]:
    plain: list[torch.Tensor | None] = []
    for index in indices:
        if _is_mask(index):
            if index.shape != x.shape[len(plain) : len(plain) + index.ndim]:
                raise IndexError(
                    f"The shape of the mask {list(index.shape)} does not match the shape of the "
                    f"indexed tensor {list(x.shape)} at index {len(plain)}"
                )
            plain += index.nonzero().unbind(1)
        elif index is not None and index.dtype not in (torch.int32, torch.int64):
            raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
        else:
            plain.append(index)
    if any(index is not None and not (index.is_cpu or index.device == x.device) for index in plain):
        raise RuntimeError(
            f"indices should be on the CPU or on the indexed tensor's device, {x.device}"
        )
    return [index if index is None else index.to(x.device) for index in plain]


@decomposes("index.Tensor _unsafe_index.Tensor")
def index(x: torch.Tensor, indices: Sequence[Any]) -> Any:
    return torch.ops.tensorwire.pick(x, _without_masks(x, indices))


@decomposes("index_put _unsafe_index_put _index_put_impl")
def index_put(
    x: torch.Tensor,
    indices: Sequence[Any],
    values: torch.Tensor,
    accumulate: bool = False,
    *_: object,
) -> Any:
    values = values.to(x.device) if values.ndim == 0 else values
    mask, start = indices[-1], len(indices) - 1
    is_one_mask = _is_mask(mask) and all(index is None for index in indices[:-1])
    if is_one_mask and values.ndim == 0 and mask.shape == x.shape[start : start + mask.ndim]:
        # This needs no count, so nothing waits.
        mask = mask.to(x.device, torch.bool)[(..., *[None] * (x.ndim - start - mask.ndim))]
        return torch.where(mask, x + values if accumulate else values, x)
    return torch.ops.tensorwire.place(x, _without_masks(x, indices), values, accumulate)


@lowers("nonzero_static")
def nonzero_static(out: Out, x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    found = tw.stack(tw.nonzero(x, size=int(size)), axis=1)
    is_found = tw.reshape(tw.raw.arange(int(size)), (-1, 1)) < tw.count_nonzero(x)
    return tw.where(is_found, found, fill_value)


@decomposes("nonzero", reads=True)
def nonzero(x: torch.Tensor) -> torch.Tensor:
    return torch.nonzero_static(x, size=int((x != 0).sum()))


@decomposes("masked_select", reads=True)
def masked_select(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    if mask.dtype is not torch.bool:
        raise RuntimeError("masked_select: expected BoolTensor for mask")
    x, mask = torch.broadcast_tensors(x, mask)
    return x.reshape(-1)[mask.reshape(-1)]


@decomposes("repeat_interleave.Tensor", reads=True)
def repeat_interleave(repeats: torch.Tensor, *, output_size: int | None = None) -> torch.Tensor:
    total, least = torch.stack([repeats.sum(), repeats.min()]).tolist() if len(repeats) else (0, 0)
    if least < 0 or output_size not in (None, total):
        raise RuntimeError(
            f"repeats must not be negative, and must add up to output_size; got {total}"
        )
    places = torch.arange(total, device=repeats.device)
    return torch.searchsorted(repeats.cumsum(0), places, right=True).to(repeats.dtype)


@lowers("searchsorted.Tensor searchsorted.Scalar", any_float=True)
def searchsorted(
    out: Out,
    rows: Tensor,
    values: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    right, dtype, length = right or side == "right", common_dtype(rows, values), rows.shape[-1]
    rank, rows, values = rows.ndim, cast(rows, dtype), operand(values, dtype)
    if length == 0:
        return out.full(0)
    if sorter is not None:
        rows = tw.take_along_axis(rows, from_start(sorter))
    if rank == 1:
        return out.fit(tw.raw.searchsorted(rows, values, side="right" if right else "left"))
    low, high = tw.zeros_like(values, dtype=tw.int64), tw.full_like(values, length, dtype=tw.int64)
    for _ in range(math.ceil(math.log2(length + 1))):
        middle = (low + high) // 2
        found = tw.take_along_axis(rows, tw.minimum(middle, length - 1))
        is_later = ~(found > values if right else found >= values) & (low < high)
        low, high = tw.where(is_later, middle + 1, low), tw.where(is_later, high, middle)
    return out.fit(low)


@decomposes("bucketize.Tensor bucketize.Scalar")
def bucketize(x: Any, boundaries: torch.Tensor, **options: Any) -> torch.Tensor:
    if boundaries.ndim != 1:
        raise RuntimeError(f"boundaries tensor must be 1 dimension, but got dim({boundaries.ndim})")
    return torch.searchsorted(boundaries, x, **options)
