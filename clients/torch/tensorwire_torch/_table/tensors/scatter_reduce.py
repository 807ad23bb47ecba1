"""Scatters that reduce what meets in one place, and those that see a tensor as flat."""

from __future__ import annotations

import math

import torch

import tensorwire as tw

from ..maths.scans import Parts, scan
from ..rows import (
    Operand,
    Out,
    Sizes,
    Tensor,
    decomposes,
    is_whole,
    lowers,
    reshape,
    sized_all,
    surely,
    working,
)
from .indexing import scattered_to, scattered_values

_OLDER_NAMES = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}


def _multiply_within_runs(earlier: Parts, later: Parts) -> Parts:
    (before, a), (places, b) = earlier, later
    return places, tw.where(before == places, a * b, b)


def _reduced(
    x: Tensor, places: Tensor, values: Tensor, reduce: str, include_self: bool, count: int
) -> Tensor:
    """Of repeated places the last wins, so a sort can put the result there."""
    if reduce in ("sum", "mean"):
        start = x if include_self else tw.scatter(x, places, 0)
        return tw.scatter(start, places, values, mode="add")
    if reduce == "prod":
        order = tw.argsort(places)
        parts = [tw.take(places, order), tw.take(values, order)]
        places, values = scan(_multiply_within_runs, parts, 0, int(count))
        combine = tw.multiply
    else:
        order = tw.argsort(values, descending=reduce == "amin")
        places, values = tw.take(places, order), tw.take(values, order)
        combine = tw.minimum if reduce == "amin" else tw.maximum
    return tw.scatter(x, places, combine(tw.take(x, places), values) if include_self else values)


@lowers("scatter_reduce.two scatter.reduce scatter.value_reduce", any_float=True)
def scatter_reduce(
    out: Out,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Operand,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    if any(surely(size == 0) for size in index.shape):
        return x
    reduce = _OLDER_NAMES.get(reduce, reduce)
    dtype = tw.int32 if out.dtype is tw.bool else working(out.dtype)
    values = scattered_values(source, index, out.dtype)
    if not isinstance(values, Tensor):
        values = tw.full(sized_all(index.shape), values, dtype=out.dtype)
    flat, values = (tw.reshape(tw.astype(each, dtype), (-1,)) for each in (x, values))
    places = tw.reshape(scattered_to(x, dim, index), (-1,))
    result = _reduced(flat, places, values, reduce, include_self, math.prod(index.shape))
    if reduce == "mean":
        counts = tw.full_like(flat, int(include_self), dtype=tw.int64)
        counts = tw.maximum(tw.scatter(counts, places, 1, mode="add"), 1)
        result = result // counts if is_whole(dtype) else result / tw.astype(counts, dtype)
    return reshape(tw.astype(result, out.dtype), out.shape)


@decomposes("index_reduce")
def index_reduce(
    x: torch.Tensor,
    dim: int,
    index: torch.Tensor,
    source: torch.Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> torch.Tensor:
    rows, slices = (each.reshape(each.shape or 1).movedim(dim, -1) for each in (x, source))
    if index.ndim > 1 or slices.shape != (*rows.shape[:-1], index.numel()):
        raise RuntimeError(
            f"index_reduce: source of shape {list(source.shape)} does not fit self of shape "
            f"{list(x.shape)} and index of shape {list(index.shape)}"
        )
    places = index.long().expand(slices.shape)
    reduced = rows.scatter_reduce(-1, places, slices, reduce, include_self=include_self)
    return reduced.movedim(-1, dim).reshape(x.shape).contiguous()


@decomposes("put")
def put(
    x: torch.Tensor, index: torch.Tensor, source: torch.Tensor, accumulate: bool = False
) -> torch.Tensor:
    if index.numel() != source.numel():
        raise IndexError(
            "put_(): Expected source and index to have the same number of elements, but got "
            f"{source.numel()} and {index.numel()}"
        )
    return x.reshape(-1).index_put((index.reshape(-1),), source.reshape(-1), accumulate).view_as(x)


def _turns(mask: torch.Tensor) -> torch.Tensor:
    """For each element, its number from 1 among those that are true, and 0 if it is false."""
    flat = mask.reshape(-1)
    return flat.cumsum(0) * flat


@decomposes("masked_scatter")
def masked_scatter(x: torch.Tensor, mask: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    if mask.dtype is not torch.bool or x.dtype is not source.dtype:
        raise RuntimeError(
            "masked_scatter: expected a boolean mask, and self and source of one dtype, but got "
            f"{mask.dtype}, {x.dtype} and {source.dtype}"
        )
    x, mask = torch.broadcast_tensors(x, mask)
    turns = _turns(mask)
    turns = torch.ops.tensorwire.refuse_unless(
        turns, turns <= source.numel(), "Number of elements of source < number of ones in mask"
    )
    taken = torch.cat([source.new_zeros(1), source.reshape(-1)])[turns]
    return torch.where(mask, taken.view(x.shape), x)


@decomposes("masked_scatter_backward")
def masked_scatter_backward(
    upstream: torch.Tensor, mask: torch.Tensor, sizes: Sizes
) -> torch.Tensor:
    upstream, mask = torch.broadcast_tensors(upstream, mask)
    placed = upstream.new_zeros(math.prod(sizes) + 1).index_copy(
        0, _turns(mask), upstream.flatten()
    )
    return placed[1:].view(sizes)


def _segments(
    data: torch.Tensor, lengths: torch.Tensor | None, offsets: torch.Tensor | None, axis: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The segment of each element, and the lengths. Those in no segment share a spare, last one."""
    if offsets is None:
        if lengths is None:
            raise RuntimeError("segment_reduce(): Either lengths or offsets must be defined.")
        offsets = torch.nn.functional.pad(lengths.cumsum(-1), (1, 0))
    if axis != offsets.ndim - 1:
        raise RuntimeError(f"segment_reduce(): axis must be the last of lengths, but got {axis}")
    places = torch.arange(data.shape[axis], device=data.device).expand(data.shape[: axis + 1])
    ids = (torch.searchsorted(offsets.long(), places, right=True) - 1) % offsets.shape[-1]
    trailing = (..., *[None] * (data.ndim - 1 - axis))
    return ids[trailing].expand(data.shape), offsets.diff()[trailing]


def _by_segment(
    data: torch.Tensor, ids: torch.Tensor, axis: int, count: int, reduce: str, start: float
) -> torch.Tensor:
    starts = data.new_full((*data.shape[:axis], count + 1, *data.shape[axis + 1 :]), start)
    return starts.scatter_reduce(axis, ids, data, reduce)


@decomposes("segment_reduce")
def segment_reduce(
    data: torch.Tensor,
    reduce: str,
    *,
    lengths: torch.Tensor | None = None,
    indices: torch.Tensor | None = None,
    offsets: torch.Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> torch.Tensor:
    axis, reduce = axis % data.ndim, _OLDER_NAMES.get(reduce, reduce)
    if lengths is not None and not unsafe:
        is_valid = (lengths >= 0).all() & (lengths.sum(-1) == data.shape[axis]).all()
        message = "segment_reduce(): lengths must not be negative, and must add up to the size"
        lengths = torch.ops.tensorwire.refuse_unless(lengths, is_valid, message)
    ids, sizes = _segments(data, lengths, offsets, axis)
    neutral = {"amax": -math.inf, "amin": math.inf, "prod": 1}.get(reduce, 0)
    count, start = sizes.shape[axis], neutral if initial is None else initial
    found = _by_segment(data, ids, axis, count, reduce.replace("mean", "sum"), start)
    found = found.narrow(axis, 0, count)
    return found / (sizes if initial is None else sizes.clamp(min=1)) if reduce == "mean" else found


@decomposes("_segment_reduce_backward")
def segment_reduce_backward(
    upstream: torch.Tensor,
    output: torch.Tensor,
    data: torch.Tensor,
    reduce: str,
    *,
    lengths: torch.Tensor | None = None,
    offsets: torch.Tensor | None = None,
    axis: int = 0,
    initial: float | None = None,
) -> torch.Tensor:
    axis = axis % data.ndim
    ids, sizes = _segments(data, lengths, offsets, axis)

    def spread(x: torch.Tensor) -> torch.Tensor:
        spare = x.new_zeros(*x.shape[:axis], 1, *x.shape[axis + 1 :])
        return torch.cat([x, spare], axis).gather(axis, ids)

    def over_segment(x: torch.Tensor, reduce: str, start: float) -> torch.Tensor:
        return _by_segment(x, ids, axis, sizes.shape[axis], reduce, start).gather(axis, ids)

    if reduce in ("sum", "mean"):
        return spread(upstream / sizes if reduce == "mean" else upstream)
    if reduce == "prod":
        is_zero = data == 0
        factors = data.masked_fill(is_zero, 1)
        others = over_segment(factors, "prod", 1 if initial is None else initial) / factors
        has_other_zero = over_segment(is_zero.long(), "sum", 0) > is_zero
        return spread(upstream) * others.masked_fill(has_other_zero, 0)
    is_chosen = (data == spread(output)) | data.isnan()
    shares = spread(upstream)
    # PyTorch divides among ties only a gradient that is positive.
    shares = torch.where(shares > 0, shares / over_segment(is_chosen.long(), "sum", 0), shares)
    return shares.where(is_chosen, 0)
