"""torchvision's ops for detectors: non-maximum suppression and RoI Align."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

import tensorwire as tw

from ..rows import Out, decomposes, defines, widened

Tensor = torch.Tensor

# Regions go in batches that read about this many elements, which bounds the memory.
_MOST_READ_AT_ONCE = 1 << 24


@defines(
    "survivors(Tensor boxes, float overlap) -> Tensor",
    lambda boxes, _: boxes.new_empty(boxes.shape[0], dtype=torch.bool),
)
def survivors(out: Out, boxes: tw.Tensor, overlap: float) -> tw.Tensor:
    """Whether each box overlaps no earlier survivor by more than `overlap`."""
    scores = tw.expand_dims(tw.astype(out.full(True), tw.float32), axis=(0, 1))
    rows = tw.nn.non_max_suppression(tw.expand_dims(widened(boxes), axis=0), scores, float(overlap))
    return tw.scatter(out.full(False), tw.take(rows, 2, axis=1), True)


@decomposes("torchvision::nms", reads=True)
def nms(boxes: Tensor, scores: Tensor, overlap: float) -> Tensor:
    if boxes.shape[1:] != (4,) or scores.shape != boxes.shape[:1]:
        raise RuntimeError(
            "nms: needs boxes of shape [N, 4] and scores of shape [N], "
            f"got {list(boxes.shape)} and {list(scores.shape)}"
        )
    order = scores.argsort(descending=True, stable=True)
    boxes = boxes[order]
    # An inverted box overlaps nothing, but the server would put its corners in order.
    boxes = torch.where((boxes[:, 2:] >= boxes[:, :2]).all(1, keepdim=True), boxes, 0)
    return order[torch.ops.tensorwire.survivors(boxes, overlap)]


class _Axis(NamedTuple):
    """What each bin reads along an axis. Both are `[regions, bins, taps]`."""

    cells: Tensor
    weights: Tensor


def _axis(start: Tensor, end: Tensor, size: int, bins: int, ratio: int, aligned: bool) -> _Axis:
    """A bin is the mean of evenly spaced samples, each between two cells."""
    length = (end - start if aligned else (end - start).clamp(min=1))[:, None, None] / bins
    samples = torch.full_like(length, ratio) if ratio > 0 else length.ceil()
    # With no ratio given, the number of samples depends on the regions' sizes.
    most = ratio if ratio > 0 else max(int(samples.max()), 1)
    at, sample = (torch.arange(n, device=start.device, dtype=start.dtype) for n in (bins, most))
    samples_or_one = samples.clamp(min=1)
    places = start[:, None, None] + at[:, None] * length + (sample + 0.5) * length / samples_or_one
    share = ((places >= -1) & (places <= size) & (sample < samples)) / samples_or_one
    places = places.clamp(0, size - 1)
    low, after = places.long(), places.frac()
    cells = torch.cat([low, (low + 1).clamp(max=size - 1)], 2)
    return _Axis(cells, torch.cat([(1 - after) * share, after * share], 2))


def _batches(
    regions: Tensor, shape: Any, scale: float, bins: tuple[int, int], ratio: int, aligned: bool
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Some regions, the pixels that they read as `[regions, *bins, taps]`, and their weights."""
    _, channels, height, width = shape
    regions = regions.to(torch.promote_types(regions.dtype, torch.float32))
    left, top, right, bottom = (regions[:, 1:] * scale - (0.5 if aligned else 0)).unbind(1)
    down = _axis(top, bottom, height, bins[0], ratio, aligned)
    across = _axis(left, right, width, bins[1], ratio, aligned)
    rows = (regions[:, :1, None].long() * height + down.cells) * width
    each = channels * down.cells.shape[1:].numel() * across.cells.shape[1:].numel()
    count = max(_MOST_READ_AT_ONCE // each, 1)
    for first in range(0, len(regions), count):
        some = slice(first, first + count)
        pixels = rows[some, :, None, :, None] + across.cells[some, None, :, None]
        weights = down.weights[some, :, None, :, None] * across.weights[some, None, :, None]
        yield some, pixels.flatten(3), weights.flatten(3)[..., None]


@decomposes("torchvision::roi_align")
def roi_align(
    x: Tensor, regions: Tensor, scale: float, height: int, width: int, ratio: int, aligned: bool
) -> Tensor:
    """He et al. (2017)."""
    if x.ndim != 4 or regions.shape[1:] != (5,):
        raise RuntimeError(
            "roi_align: needs an input of shape [N, C, H, W] and regions of shape [K, 5], "
            f"got {list(x.shape)} and {list(regions.shape)}"
        )
    if 0 in (shape := (regions.shape[0], x.shape[1], height, width)):
        return x.new_zeros(shape)
    table = x.permute(0, 2, 3, 1).reshape(-1, x.shape[1])
    batches = _batches(regions, x.shape, scale, (height, width), ratio, aligned)
    parts = [(torch.embedding(table, pixels) * weights).sum(3) for _, pixels, weights in batches]
    return torch.cat(parts).to(x.dtype).permute(0, 3, 1, 2).contiguous()


@decomposes("torchvision::_roi_align_backward")
def roi_align_backward(upstream: Tensor, regions: Tensor, scale: float, *rest: Any) -> Tensor:
    bins, shape, (ratio, aligned) = rest[:2], rest[2:6], rest[6:]
    if upstream.numel() == 0:
        return upstream.new_zeros(shape)
    batch, channels, height, width = shape
    dtype = torch.promote_types(upstream.dtype, torch.float32)
    total = upstream.new_zeros(batch * height * width, channels, dtype=dtype)
    of_bins = upstream.permute(0, 2, 3, 1).unsqueeze(3)
    for some, pixels, weights in _batches(regions, shape, scale, bins, ratio, aligned):
        shares = (of_bins[some] * weights).to(dtype).reshape(-1, channels)
        total = total.index_add(0, pixels.flatten(), shares)
    total = total.view(batch, height, width, channels).permute(0, 3, 1, 2)
    return total.to(upstream.dtype).contiguous()
