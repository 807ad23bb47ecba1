"""Max and average pooling: plain, adaptive and fractional."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

import tensorwire as tw

from ..rows import (
    Out,
    Sizes,
    Tensor,
    decomposes,
    lowers,
    narrowed,
    operand,
    require_floats,
    reshape,
    sized,
    surely,
    widened,
    working,
)
from .convolution import for_each_axis
from .taps import Taps, apply_taps, as_images, column, counting, from_images, transpose_taps


class Slide(NamedTuple):
    """How a window moves along an axis of `size` cells, to make its `results`."""

    size: int
    results: int
    window: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    def sides(self) -> tuple[int, int]:
        """In `ceil_mode`, the last window may hang over the padding."""
        if not self.ceil_mode:
            return self.padding, self.padding
        end = (self.results - 1) * self.stride + self.window - self.padding
        return self.padding, max(int(end - self.size), 0)

    def starts(self) -> Tensor:
        return counting(self.results) * self.stride - self.padding

    def cells(self) -> Tensor:
        """`[results, window]`. A tap in the padding repeats the nearest that is not."""
        step, last, starts = self.dilation, sized(self.size - 1), column(self.starts())
        if step > 1 and self.size < step and self._misses():
            raise NotImplementedError("aten::max_pool: the tw device needs a cell in each window")
        return tw.clip(
            starts + counting(self.window) * step, starts % step, last - (last - starts) % step
        )

    def _misses(self) -> bool:
        starts = (at * self.stride - self.padding for at in range(self.results))
        return any(start % self.dilation >= self.size for start in starts)


def _slides(
    rank: int,
    shape: Sizes,
    pooled: Sizes,
    window: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> list[Slide]:
    options = [for_each_axis(x, rank) for x in (window, stride or window, padding, dilation)]
    axes = zip(shape[-rank:], pooled[-rank:], *options, strict=True)
    return [Slide._make((*axis, ceil_mode)) for axis in axes]


def _windows(slides: Sequence[Slide]) -> dict[str, Any]:
    sides = tuple(slide.sides() for slide in slides)
    return {
        "window": tuple(slide.window for slide in slides),
        "strides": tuple(slide.stride for slide in slides),
        "padding": sides if any(map(any, sides)) else "VALID",
    }


def _greatest(x: Tensor, cells: Sequence[Tensor]) -> list[Tensor]:
    """The greatest of each window and its index. Going from the last axis finds the first."""
    ndim, rank = x.ndim, len(cells)
    sizes = x.shape[-rank:]
    places, x = reshape(counting(math.prod(sizes)), (1, *sizes, 1)), as_images(x, ndim, rank)
    for axis in range(rank, 0, -1):
        taps, places = (tw.take(each, cells[axis - 1], axis=axis) for each in (x, places))
        best = tw.argmax(taps, axis=axis + 1, keepdims=True)
        places = tw.squeeze(tw.take_along_axis(places, best, axis=axis + 1), axis=axis + 1)
        x = tw.max(taps, axis=axis + 1)
    return [from_images(each, ndim, rank) for each in (x, places)]


def _to_indices(rank: int, out: Out, upstream: Tensor, indices: Tensor) -> Tensor:
    """Zeros, plus each element of `upstream` at its index in its own plane."""
    planes, cells = out.shape[:-rank], math.prod(out.shape[-rank:])
    firsts = reshape(counting(math.prod(planes)) * sized(cells), (*planes, *[1] * rank))
    total = tw.segment_sum(widened(upstream), firsts + indices, sized(math.prod(out.shape)))
    return out.fit(total)


def max_pool(rank: int, outs: list[Out], x: Tensor, *options: Any) -> list[Tensor]:
    """The values do not depend on the indices, which cost nothing unless they are used."""
    slides = _slides(rank, x.shape, outs[0].shape, *options)
    if any(slide.dilation > 1 for slide in slides):
        return _greatest(x, [slide.cells() for slide in slides])
    images = as_images(x, x.ndim, rank)
    pooled = tw.raw.max_of_windows(images, **_windows(slides))
    return [from_images(each, x.ndim, rank) for each in (pooled, _first_greatest(images, slides))]


def _first_greatest(images: Tensor, slides: Sequence[Slide]) -> Tensor:
    """With no gather, since the server checks a gather's indices even if its result is unused."""
    rank = len(slides)
    taps = tw.raw.patches(images, **_windows(slides), lowest=True)
    order = (0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1)
    best = tw.argmax(tw.raw.merge_axes(tw.permute_dims(taps, order), rank + 1, rank), axis=rank + 1)
    index: Any = 0
    for at, slide in enumerate(slides):
        tap = best // math.prod(later.window for later in slides[at + 1 :]) % slide.window
        starts = tw.reshape(slide.starts(), (-1, *[1] * (rank - at)))
        index = tw.clip(starts + tap, 0, sized(slide.size - 1)) + index * sized(slide.size)
    return index  # type: ignore[no-any-return]


def max_pool_backward(rank: int, out: Out, upstream: Tensor, x: Tensor, *rest: Any) -> Tensor:
    *options, indices = rest
    slides = _slides(rank, x.shape, upstream.shape, *options)
    if any(slide.dilation > 1 for slide in slides):
        return _to_indices(rank, out, upstream, indices)
    images, upstream = (as_images(each, x.ndim, rank) for each in (x, upstream))
    gradient = tw.raw.max_of_windows_gradient(images, upstream, **_windows(slides))
    return from_images(gradient, x.ndim, rank)


def _divisor(
    slides: Sequence[Slide], dtype: tw.DType, counts_padding: bool, given: int | None
) -> Any:
    """A number, or one for each window."""
    if given:
        return int(given)
    if not any(s.ceil_mode or (s.padding and not counts_padding) for s in slides):
        return math.prod(slide.window for slide in slides)
    total: Any = 1
    for at, slide in enumerate(slides):
        starts, margin = slide.starts(), slide.padding if counts_padding else 0
        stops = tw.minimum(starts + slide.window, sized(slide.size + margin))
        counts = stops - tw.maximum(starts, -margin)
        total = tw.reshape(counts, (-1, *[1] * (len(slides) - at))) * total
    return tw.astype(total, dtype)


def avg_pool(
    rank: int,
    out: Out,
    x: Tensor,
    window: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Tensor:
    require_floats(f"aten::avg_pool{rank}d", x)
    slides = _slides(rank, x.shape, out.shape, window, stride, padding, (1,), ceil_mode)
    images, windows = as_images(widened(x), x.ndim, rank), _windows(slides)
    if windows["padding"] == "VALID" and not divisor:
        means = (tw.nn.avg_pool2d, tw.nn.avg_pool3d)[rank - 2](images, **windows)
    else:
        sums = tw.raw.sum_of_taps(tw.raw.patches(images, **windows), rank)
        means = sums / _divisor(slides, working(x.dtype), counts_padding, divisor)
    return narrowed(from_images(means, x.ndim, rank), x.dtype)


def avg_pool_backward(rank: int, out: Out, upstream: Tensor, x: Tensor, *options: Any) -> Tensor:
    window, stride, padding, ceil_mode, *averaging = options
    slides = _slides(rank, x.shape, upstream.shape, window, stride, padding, (1,), ceil_mode)
    like, windows = as_images(widened(x), x.ndim, rank), _windows(slides)
    divisor = _divisor(slides, working(x.dtype), *averaging)
    shares = as_images(widened(upstream), x.ndim, rank) / divisor
    taps = tw.expand_dims(shares, axis=tuple(range(2, 2 * rank + 1, 2)))
    taps = tw.raw.broadcast_like(taps, tw.raw.patches(like, **windows))
    return narrowed(from_images(tw.raw.unpatch(taps, like, **windows), x.ndim, rank), x.dtype)


def _adaptive(size: int, results: int, dtype: tw.DType) -> Taps:
    """Windows that share an axis evenly. A short one repeats its last cell, unused."""
    at, size, results = column(counting(results)), int(size), int(results)
    starts, stops = at * size // results, ((at + 1) * size + results - 1) // results
    longest = (size + results - math.gcd(size, results) - 1) // results + 1
    cells = starts + counting(longest)
    return Taps(tw.minimum(cells, stops - 1), 1 / tw.astype(stops - starts, dtype), cells < stops)


def _adaptive_axes(rank: int, x: Tensor, pooled: Sizes) -> list[Taps]:
    require_floats("adaptive pooling", x)
    axes = zip(x.shape[-rank:], pooled[-rank:], strict=True)
    return [_adaptive(size, results, working(x.dtype)) for size, results in axes]


def _even_window(rank: int, shape: Sizes, pooled: Sizes) -> list[int] | None:
    axes = list(zip(shape[-rank:], pooled[-rank:], strict=True))
    return None if any(n % count for n, count in axes) else [int(n // count) for n, count in axes]


def adaptive_avg_pool(rank: int, out: Out, x: Tensor, sizes: Sizes) -> Tensor:
    if all(surely(size == 1) for size in sizes):
        return out.fit(tw.mean(widened(x), axis=tuple(range(-rank, 0))))
    if window := _even_window(rank, x.shape, out.shape):
        return avg_pool(rank, out, x, window)
    return narrowed(apply_taps(out, widened(x), _adaptive_axes(rank, x, out.shape)), x.dtype)


def adaptive_avg_pool_backward(rank: int, out: Out, upstream: Tensor, x: Tensor) -> Tensor:
    if any(surely(size == 0) for size in upstream.shape):
        return out.full(0)
    if window := _even_window(rank, x.shape, upstream.shape):
        return avg_pool_backward(rank, out, upstream, x, window, (), (0,), False, True, None)
    return transpose_taps(out, upstream, _adaptive_axes(rank, x, upstream.shape))


def adaptive_max_pool(rank: int, outs: list[Out], x: Tensor, sizes: Sizes) -> list[Tensor]:
    if any(surely(size == 0) for size in outs[0].shape):
        return [out.full(0) for out in outs]
    return _greatest(x, [taps.cells for taps in _adaptive_axes(rank, x, outs[0].shape)])


def indexed_backward(rank: int, out: Out, upstream: Tensor, *rest: Any) -> Tensor:
    return _to_indices(rank, out, upstream, rest[-1])


def fractional_max_pool(
    rank: int, outs: list[Out], x: Tensor, window: Sizes, pooled: Sizes, samples: Tensor
) -> list[Tensor]:
    """Graham (2014). Each plane has a sample for each axis, which shifts its windows."""
    planes, sizes = math.prod(x.shape[:-rank]), x.shape[-rank:]
    if any(surely(size == 0) for size in outs[0].shape):
        return [out.full(0) for out in outs]
    batch = x.shape[0] if x.ndim == rank + 2 else 1
    samples = reshape(tw.raw.slice(widened(samples), 0, 0, sized(batch), 1), (planes, rank))
    shifts = tw.unstack(samples, axis=1)
    # In two dimensions, the width's sample comes first.
    axes = zip(sizes, window, pooled, shifts[::-1] if rank == 2 else shifts, strict=True)
    places: Any = 0
    for axis, (size, taps, results, shift) in enumerate(axes):
        at, dtype, room = counting(results), working(x.dtype), int(size - taps)
        step = operand(room / max(int(results) - 1, 1), dtype)
        starts = tw.floor((tw.astype(at, dtype) + column(shift)) * step)
        starts = tw.astype(starts - tw.floor(column(shift) * step), tw.int64)
        cells = column(tw.where(at == int(results) - 1, room, starts)) + counting(taps)
        others = [a for a in range(1, 2 * rank + 1) if a not in (axis + 1, axis + 1 + rank)]
        places = tw.expand_dims(cells, axis=tuple(others)) + places * int(size)
    values = tw.take_along_axis(reshape(x, (planes, -1)), reshape(places, (planes, -1)))
    values, places = (reshape(each, (*outs[0].shape, -1)) for each in (values, places))
    best = tw.argmax(values, axis=-1, keepdims=True)
    return [tw.max(values, axis=-1), outs[1].fit(tw.take_along_axis(places, best))]


def fractional_backward(
    upstream: torch.Tensor, x: torch.Tensor, window: Sizes, pooled: Sizes, indices: torch.Tensor
) -> Any:
    return torch.ops.aten.adaptive_max_pool3d_backward(upstream, x, indices)


# PyTorch cannot work out its result without running it.
decomposes("fractional_max_pool3d_backward")(fractional_backward)
lowers("fractional_max_pool2d_backward")(functools.partial(indexed_backward, 2))

_LOWERINGS: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": max_pool,
    "max_pool{}d_with_indices_backward": max_pool_backward,
    "avg_pool{}d": avg_pool,
    "avg_pool{}d_backward": avg_pool_backward,
    "_adaptive_avg_pool{}d": adaptive_avg_pool,
    "_adaptive_avg_pool{}d_backward": adaptive_avg_pool_backward,
    "adaptive_max_pool{}d": adaptive_max_pool,
    "adaptive_max_pool{}d_backward": indexed_backward,
    "fractional_max_pool{}d": fractional_max_pool,
}
for _rank in 2, 3:
    for _name, _lower in _LOWERINGS.items():
        lowers(_name.format(_rank))(functools.partial(_lower, _rank))
