"""Bags of embeddings, and the limit on an embedding's norm."""

from __future__ import annotations

from typing import Any

import torch

from ..rows import decomposes

aten = torch.ops.aten
Tensor = torch.Tensor

_SUM, _MEAN, _MAX = range(3)


def _greatest(rows: Tensor, ids: Tensor, bags: Tensor, used: Tensor, count: int) -> list[Tensor]:
    """For each bag and feature, the greatest value and its id. An empty bag has 0 and -1."""
    length, shape = ids.shape[0], (count, rows.shape[1])
    bags, rows = bags[:, None].expand_as(rows), torch.where(used, rows, -torch.inf)
    peaks = rows.new_full(shape, -torch.inf).scatter_reduce(0, bags, rows, "amax")
    is_peak = used & ((rows == peaks.gather(0, bags)) | rows.isnan())
    places = torch.where(is_peak, torch.arange(length, device=ids.device)[:, None], length)
    firsts = places.new_full(shape, length).scatter_reduce(0, bags, places, "amin")
    return [torch.where(firsts < length, peaks, 0), torch.cat([ids, ids.new_full([1], -1)])[firsts]]


@decomposes("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    ids: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Tensor | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> tuple[Tensor, ...]:
    """Also each id's bag, each bag's size and, for the maximum, the ids that gave it."""
    if weights is not None and weights.dtype != table.dtype:
        raise RuntimeError(
            f"embedding_bag: per_sample_weights must be {table.dtype}, but got {weights.dtype}"
        )
    count, length = offsets.shape[0] - has_last_offset, ids.shape[0]
    if offsets.shape[0]:
        offsets = torch.ops.tensorwire.refuse_unless(
            offsets,
            (offsets[0] == 0) & (offsets[-1] <= length) & (offsets[1:] >= offsets[:-1]).all(),
            "embedding_bag: offsets must ascend from 0 to at most the number of indices",
        )
    places = torch.arange(length, device=ids.device)
    # Ids past the last offset fall in one more bag, which is dropped.
    bags = (torch.searchsorted(offsets, places, right=True) - 1).clamp(min=0)
    used, rows = (ids != padding)[:, None], torch.embedding(table, ids)
    sizes = ids.new_zeros(count + 1).index_add(0, bags, used[:, 0].to(ids.dtype))
    if mode == _MAX:
        result, sources = (x[:count] for x in _greatest(rows, ids, bags, used, count + 1))
    else:
        rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
        rows = torch.where(used, rows if weights is None else rows * weights[:, None], 0)
        result = rows.new_zeros(count + 1, rows.shape[1]).index_add(0, bags, rows)
        result = result / sizes.clamp(min=1)[:, None] if mode == _MEAN else result
        result, sources = result[:count].to(table.dtype), ids.new_empty(0)
    return result, bags.to(ids.dtype), sizes[: offsets.shape[0]], sources


def _for_each_id(of_bags: Tensor, bags: Tensor) -> Tensor:
    return torch.embedding(torch.constant_pad_nd(of_bags, (0, 0, 0, 1)), bags)


@decomposes("_embedding_bag_dense_backward")
def dense_backward(
    upstream: Tensor,
    ids: Tensor,
    bags: Tensor,
    sizes: Tensor,
    sources: Tensor,
    count: int,
    by_frequency: bool,
    mode: int,
    weights: Tensor | None,
    padding: int = -1,
) -> Any:
    if mode == _MAX:
        total = upstream.new_zeros(count, upstream.shape[1])
        shares = torch.where(sources >= 0, upstream, 0)
        return total.scatter_add(0, sources.clamp(min=0).long(), shares)
    if mode == _MEAN:
        upstream = upstream / sizes[: upstream.shape[0], None].clamp(min=1)
    rows = _for_each_id(upstream, bags)
    rows = rows if weights is None else rows * weights[:, None]
    return aten.embedding_dense_backward(rows, ids, count, padding, by_frequency)


@decomposes("_embedding_bag_backward")
def embedding_bag_backward(upstream: Tensor, ids: Tensor, offsets: Tensor, *rest: Any) -> Any:
    *options, sparse = rest[:7]
    if sparse:
        raise NotImplementedError("aten::embedding_bag: the tw device has no sparse gradients")
    return dense_backward(upstream, ids, *options, *rest[7:])


@decomposes("_embedding_bag_per_sample_weights_backward")
def weights_backward(
    upstream: Tensor,
    table: Tensor,
    ids: Tensor,
    offsets: Tensor,
    bags: Tensor,
    mode: int,
    padding: int = -1,
) -> Tensor:
    products = (_for_each_id(upstream, bags) * torch.embedding(table, ids)).sum(1)
    return torch.where(ids != padding, products, 0)


@decomposes("embedding_renorm")
def embedding_renorm(table: Tensor, ids: Tensor, limit: float, order: float) -> Tensor:
    rows = table[ids]
    norms = torch.linalg.vector_norm(rows, order, -1, keepdim=True)
    return table.index_put([ids], torch.where(norms > limit, rows * (limit / (norms + 1e-7)), rows))
