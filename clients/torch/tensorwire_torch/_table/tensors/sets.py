"""Distinct elements, membership and histograms."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import torch

import tensorwire as tw

from ..rows import Operand, Out, Sizes, common_dtype, decomposes, lowers, operand

Distinct = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


@lowers("isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", any_float=True)
def isin(out: Out, x: Operand, members: Operand, *, invert: bool = False, **_: object) -> tw.Tensor:
    dtype = common_dtype(x, members)
    return tw.isin(operand(x, dtype), operand(members, dtype), invert=invert)


def _runs(rows: torch.Tensor) -> Distinct:
    """The first row of each run of equal rows, the run that each row is in, and their lengths."""
    count = len(rows)
    if count == 0:
        return rows, rows.new_empty(0, dtype=torch.int64), rows.new_empty(0, dtype=torch.int64)
    differs = rows[1:] != rows[:-1]
    differs = differs.flatten(1).any(1) if rows.ndim > 1 else differs
    is_first = torch.cat([differs.new_ones(1), differs])
    starts = is_first.nonzero()[:, 0]
    return rows[starts], is_first.cumsum(0) - 1, starts.diff(append=starts.new_full((1,), count))


def _sorted_runs(rows: torch.Tensor, order: torch.Tensor) -> Distinct:
    values, runs, counts = _runs(rows[order])
    return values, runs.scatter(0, order, runs), counts


def _ranks(keys: torch.Tensor) -> torch.Tensor:
    """For each key, how many distinct keys of its column are less."""
    ordered, order = keys.sort(0)
    steps = torch.cat([torch.zeros_like(order[:1]), (ordered[1:] != ordered[:-1]).cumsum(0)])
    return steps.scatter(0, order, steps)


def _lexical_order(rows: torch.Tensor) -> torch.Tensor:
    """Neighbouring columns merge into one of ranks, so a wide row takes few sorts."""
    keys = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    if not keys.numel():
        return torch.arange(len(rows), device=rows.device)
    while keys.shape[1] > 1:
        ranks = torch.nn.functional.pad(_ranks(keys), (0, keys.shape[1] % 2))
        keys = ranks[:, 0::2] * len(rows) + ranks[:, 1::2]
    return keys[:, 0].argsort(stable=True)


def _wanted(found: Distinct, shape: Sizes, has_inverse: bool, has_counts: bool) -> Distinct:
    values, inverse, counts = found
    return (
        values,
        inverse.reshape(shape) if has_inverse else inverse.new_empty(0),
        counts if has_counts else counts.new_empty(0),
    )


@decomposes("_unique2", reads=True)
def unique(
    x: torch.Tensor, sorted: bool = True, has_inverse: bool = False, has_counts: bool = False
) -> Distinct:
    flat = x.reshape(-1)
    return _wanted(_sorted_runs(flat, flat.argsort()), x.shape, has_inverse, has_counts)


@decomposes("_unique", reads=True)
def unique_without_counts(x: torch.Tensor, *options: bool) -> tuple[torch.Tensor, torch.Tensor]:
    return unique(x, *options)[:2]


@decomposes("unique_dim", reads=True)
def unique_slices(x: torch.Tensor, dim: int, *_: bool) -> Distinct:
    rows = x.movedim(dim, 0)
    values, inverse, counts = _sorted_runs(rows, _lexical_order(rows))
    return values.movedim(0, dim).contiguous(), inverse, counts


@decomposes("unique_dim_consecutive", reads=True)
def unique_consecutive_slices(x: torch.Tensor, dim: int, *_: bool) -> Distinct:
    values, inverse, counts = _runs(x.movedim(dim, 0))
    return values.movedim(0, dim).contiguous(), inverse, counts


@decomposes("unique_consecutive", reads=True)
def unique_consecutive(
    x: torch.Tensor, has_inverse: bool = False, has_counts: bool = False, dim: int | None = None
) -> Distinct:
    if dim is None or (dim == 0 and x.ndim == 1):
        return _wanted(_runs(x.reshape(-1)), x.shape, has_inverse, has_counts)
    return unique_consecutive_slices(x, dim)


def _tally(
    bins: torch.Tensor, count: int, weights: torch.Tensor | None, dtype: torch.dtype
) -> torch.Tensor:
    """What falls in bin `count` is left out."""
    weights = torch.ones_like(bins) if weights is None else weights.reshape(-1).to(dtype)
    return weights.new_zeros(count + 1).index_add(0, bins, weights)[:count].to(dtype)


@decomposes("bincount", reads=True)
def bincount(x: torch.Tensor, weights: torch.Tensor | None = None, least: int = 0) -> torch.Tensor:
    if least < 0:
        raise RuntimeError("minlength should be >= 0")
    if x.shape == (0,):
        return x.new_zeros(least, dtype=torch.int64)
    is_valid = x.ndim == 1 and not (x.is_floating_point() or x.is_complex())
    low, high = torch.stack([x.min(), x.max()]).tolist() if is_valid else (-1, -1)
    if low < 0:
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs.")
    if weights is None:
        return _tally(x.long(), max(high + 1, least), None, torch.int64)
    if weights.shape != x.shape:
        raise RuntimeError("weights should be 1-d and have the same length as input")
    dtype = torch.float32 if weights.dtype is torch.float32 else torch.float64
    return _tally(x.long(), max(high + 1, least), weights, dtype)


def _span(
    x: torch.Tensor, bounds: Sequence[float] | None, count: int, margin: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """The ends of a histogram. Where they would meet, each moves out by `margin`."""
    if count <= 0:
        raise RuntimeError(f"histogram: bins must be > 0, but got {count}")
    if bounds is None and x.numel():
        low, high = x.min(), x.max()
    else:
        low, high = (x.new_full((), end) for end in bounds or (0, 1))
    is_valid = low.isfinite() & high.isfinite() & (low <= high)
    low = torch.ops.tensorwire.refuse_unless(
        low, is_valid, "histogram: the range must be finite, and min must not exceed max"
    )
    widening = (low == high).to(x.dtype) * margin
    return low - widening, high + widening


@decomposes("histc")
def histc(x: torch.Tensor, count: int = 100, min: float = 0, max: float = 0) -> torch.Tensor:
    """It takes integers too, as on CUDA, where mixtures of experts count their tokens with it."""
    values = x.reshape(-1).to(torch.float32 if x.dtype is torch.float32 else torch.float64)
    low, high = _span(values, None if min == max else (min, max), count, 1)
    bins = ((values - low) * count / (high - low)).long().clamp(max=count - 1)
    return _tally(bins.where((values >= low) & (values <= high), count), count, None, x.dtype)


@decomposes("_histogramdd_bin_edges")
def bin_edges(
    points: torch.Tensor, counts: Sizes, *, range: Sequence[float] | None = None, **_: object
) -> list[torch.Tensor]:
    if range is not None and len(range) != 2 * len(counts):
        raise RuntimeError(f"histogramdd: range needs {2 * len(counts)} elements, got {len(range)}")
    edges = []
    for at, (x, count) in enumerate(zip(_columns(points, len(counts)), counts, strict=True)):
        low, high = _span(x, range and range[2 * at : 2 * at + 2], count, 0.5)
        shares = torch.arange(count + 1, dtype=torch.float64, device=x.device) / count
        edges.append(torch.lerp(low.double(), high.double(), shares).to(x.dtype))
    return edges


def _columns(points: torch.Tensor, count: int) -> Sequence[torch.Tensor]:
    if points.ndim < 2 or points.shape[-1] != count or not points.is_floating_point():
        raise RuntimeError(
            f"histogramdd: expected points of {count} floats each, but got {points.dtype} of "
            f"shape {list(points.shape)}"
        )
    return points.flatten(0, -2).unbind(1)


@decomposes("_histogramdd_from_bin_tensors")
def histogram_between(
    points: torch.Tensor,
    edges: Sequence[torch.Tensor],
    *,
    weight: torch.Tensor | None = None,
    density: bool = False,
) -> torch.Tensor:
    counts, bins, insides = [len(each) - 1 for each in edges], [], []
    for at, (x, each) in enumerate(zip(_columns(points, len(edges)), edges, strict=True)):
        # The last bin has its right edge too.
        along = (torch.searchsorted(each, x, right=True) - 1).clamp(max=counts[at] - 1)
        bins.append(along * math.prod(counts[at + 1 :]))
        insides.append((x >= each[0]) & (x <= each[-1]))
    size, is_inside = math.prod(counts), functools.reduce(torch.logical_and, insides)
    places = functools.reduce(torch.add, bins).where(is_inside, size)
    totals = _tally(places, size, weight, points.dtype).reshape(counts)
    if not density:
        return totals
    volumes = functools.reduce(lambda a, b: a[..., None] * b, [each.diff() for each in edges])
    return totals / totals.sum() / volumes


@decomposes("_histogramdd_from_bin_cts")
def histogram_of_points(
    points: torch.Tensor,
    counts: Sizes,
    *,
    range: Sequence[float] | None = None,
    weight: torch.Tensor | None = None,
    density: bool = False,
) -> torch.Tensor:
    edges = bin_edges(points, counts, range=range)
    return histogram_between(points, edges, weight=weight, density=density)


@decomposes("histogram.bin_ct histogram.bins_tensor")
def histogram(
    x: torch.Tensor,
    bins: int | torch.Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: torch.Tensor | None = None,
    density: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    points = x.reshape(-1, 1)
    edges = [bins] if isinstance(bins, torch.Tensor) else bin_edges(points, [bins], range=range)
    return histogram_between(points, edges, weight=weight, density=density), edges[0]
