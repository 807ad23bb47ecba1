"""Resizing, sampling on a grid, and padding with an image's own cells."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorwire as tw

from ..rows import (
    Out,
    Sizes,
    Tensor,
    cast,
    channels_first,
    channels_last,
    is_whole,
    lowers,
    narrowed,
    operand,
    pull_back,
    require_floats,
    require_one_dtype,
    sized,
    sized_all,
    surely,
    widened,
    working,
)
from .taps import Taps, apply_taps, column, counting, transpose_taps

# From an axis's old and new sizes, the dtype, `align_corners` and the caller's scale factor.
Rule: TypeAlias = Callable[[int, int, tw.DType, bool, float | None], Taps]


def _step(old: int, new: int, is_aligned: bool, scale: float | None) -> float:
    """The distance between outputs, in inputs."""
    if is_aligned:
        return (old - 1) / (new - 1) if new > 1 else 0.0
    return 1 / scale if scale else old / new


def _nearest(
    offset: float, old: int, new: int, dtype: tw.DType, is_aligned: bool, scale: float | None
) -> Taps:
    """In float32 as PyTorch has it, since the rounding decides which cell is read."""
    step = operand(_step(old, new, False, scale), tw.float32)
    cells = tw.astype((tw.astype(counting(new), tw.float32) + offset) * step, tw.int64)
    return Taps(tw.minimum(cells, sized(old - 1)))


def _interpolating(
    mode: Any, old: int, new: int, dtype: tw.DType, is_aligned: bool, scale: float | None
) -> Taps:
    if mode == "linear" and scale and old == new:
        # PyTorch copies an axis that keeps its size, whatever the scale.
        scale = None
    cells, weights, _ = tw.raw.resize_taps(
        tw.zeros((sized(old),), dtype=dtype),
        0,
        size=sized(new),
        scale=float(scale) if scale else None,
        mode=mode,
        coordinates="align_corners" if is_aligned else "half_pixel",
    )
    return Taps(cells, weights)


def _triangle(distance: Tensor) -> Tensor:
    return 1 - distance


def _cubic(distance: Tensor) -> Tensor:
    """Keys' cubic, with the slope -0.5 at a distance of 1."""
    near = (1.5 * distance - 2.5) * distance * distance + 1
    return tw.where(distance < 1, near, ((2.5 - 0.5 * distance) * distance - 4) * distance + 2)


def _lanczos(distance: Tensor) -> Tensor:
    angle = distance * math.pi
    return tw.where(distance == 0, 1, 3 * tw.sin(angle) * tw.sin(angle / 3) / (angle * angle))


def _normalized(cells: Tensor, weights: Tensor, used: Tensor, old: int) -> Taps:
    used = used & (cells >= 0) & (cells < old)
    weights = tw.where(used, weights, 0)
    weights = tw.div_no_nan(weights, tw.sum(weights, axis=1, keepdims=True))
    return Taps(tw.clip(cells, 0, old - 1), weights, used)


def _antialiased(
    kernel: Callable[[Tensor], Tensor],
    radius: int,
    old: int,
    new: int,
    dtype: tw.DType,
    is_aligned: bool,
    scale: float | None,
) -> Taps:
    """The filter widens by as much as the image shrinks."""
    step = float(_step(old, new, is_aligned, scale))
    width = max(step, 1.0)
    centres = column(tw.astype(counting(new), dtype) + 0.5) * step
    firsts = tw.astype(tw.floor(centres - radius * width + 0.5), tw.int64)
    cells = firsts + counting(math.ceil(2 * radius * width) + 1)
    distances = tw.abs(tw.astype(cells, dtype) + 0.5 - centres) / width
    return _normalized(cells, kernel(distances), distances < radius, int(old))


def _area(old: int, new: int, dtype: tw.DType, step: float, shrinks: bool) -> Taps:
    """OpenCV's INTER_AREA. Unless every axis shrinks, an output reads only two inputs."""
    starts = [at * step for at in range(int(new))]
    firsts = column(tw.asarray([math.floor(start) for start in starts]))
    # Relative to the first cell, so that float32 is enough on a long axis.
    skipped = column(tw.asarray([start % 1 for start in starts], dtype=dtype))
    taps = counting(math.ceil(step) + 1 if shrinks else 2)
    at = tw.astype(taps, dtype)
    if shrinks:
        weights = tw.minimum(at + 1, skipped + step) - tw.maximum(at, skipped)
        return _normalized(firsts + taps, weights, weights > 1e-3, int(old))
    beyond = [(at + 1) - (math.floor(start) + 1) / step for at, start in enumerate(starts)]
    second = column(tw.asarray([max(each, 0) % 1 for each in beyond], dtype=dtype))
    return Taps(tw.minimum(firsts + taps, int(old) - 1), tw.where(at == 0, 1 - second, second))


def _computed_in(dtype: tw.DType) -> tw.DType:
    return tw.float32 if is_whole(dtype) else working(dtype)


def _resized(out: Out, x: Tensor, axes: Sequence[Taps]) -> Tensor:
    if axes[0].weights is None:
        return apply_taps(out, x, axes)
    if x.dtype is tw.uint8:
        return tw.astype(apply_taps(out, cast(x, tw.float32), axes, as_bytes=True), tw.uint8)
    require_floats("aten::upsample", x)
    return narrowed(apply_taps(out, widened(x), axes), x.dtype)


def _axes(rule: Rule, old: Sizes, new: Sizes, dtype: tw.DType, options: Any) -> list[Taps]:
    """`options` has `align_corners`, if the op takes that, and then any scales."""
    has_flag = bool(options) and isinstance(options[0], bool)
    is_aligned, scales = has_flag and options[0], [*options[has_flag:], None, None, None]
    return [
        rule(before, after, _computed_in(dtype), is_aligned, scale)
        for before, after, scale in zip(old[2:], new[2:], scales, strict=False)
    ]


def upsample(rule: Rule, out: Out, x: Tensor, sizes: Sizes, *options: Any) -> Tensor:
    return _resized(out, x, _axes(rule, x.shape, out.shape, x.dtype, options))


def upsample_backward(
    rule: Rule, out: Out, upstream: Tensor, new: Sizes, old: Sizes, *options: Any
) -> Tensor:
    return transpose_taps(out, upstream, _axes(rule, out.shape, upstream.shape, out.dtype, options))


_RULES: dict[str, Rule] = {
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d": functools.partial(_nearest, 0.0),
    "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d": (
        functools.partial(_nearest, 0.5)
    ),
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d": (
        functools.partial(_interpolating, "linear")
    ),
    "upsample_bicubic2d": functools.partial(_interpolating, "cubic"),
    "_upsample_bilinear2d_aa": functools.partial(_antialiased, _triangle, 1),
    "_upsample_bicubic2d_aa": functools.partial(_antialiased, _cubic, 2),
    "_upsample_lanczos2d_aa": functools.partial(_antialiased, _lanczos, 3),
}
for _names, _rule in _RULES.items():
    for _name in _names.split():
        lowers(_name)(functools.partial(upsample, _rule))
        lowers(f"{_name}_backward")(functools.partial(upsample_backward, _rule))


@lowers("_upsample_inter_area2d")
def inter_area(out: Out, x: Tensor, sizes: Sizes, *scales: float | None) -> Tensor:
    axes = list(zip(x.shape[2:], out.shape[2:], [*scales, None, None], strict=False))
    steps = [1 / float(scale or new / old) for old, new, scale in axes]
    dtype, shrinks = _computed_in(x.dtype), min(steps) >= 1
    return _resized(out, x, [_area(*axes[at][:2], dtype, steps[at], shrinks) for at in (0, 1)])


def _sampled(x: Tensor, grid: Tensor, mode: int, padding: int, is_aligned: bool) -> Tensor:
    modes: Any = "linear", "nearest", "cubic"
    paddings: Any = "zeros", "border", "reflection"
    images = channels_last(widened(x), x.ndim)
    y = tw.nn.grid_sample(images, widened(grid), modes[mode], paddings[padding], is_aligned)
    return channels_first(narrowed(y, x.dtype), x.ndim)


@lowers("grid_sampler_2d grid_sampler_3d")
def grid_sample(out: Out, x: Tensor, grid: Tensor, *options: Any) -> Tensor:
    require_one_dtype("grid_sampler", x, grid)
    return _sampled(x, grid, *options)


@lowers("grid_sampler_2d_backward grid_sampler_3d_backward")
def grid_sample_backward(
    outs: list[Out], upstream: Tensor, x: Tensor, grid: Tensor, *rest: Any
) -> list[Tensor | None]:
    *options, wanted = rest
    of_x, of_grid = pull_back(lambda x, grid: _sampled(x, grid, *options), [x, grid], upstream)
    return [of_x if wanted[0] else None, of_grid]


def _padding_taps(mode: str, old: Sizes, new: Sizes, widths: Sizes) -> list[Taps]:
    axes = []
    for at, before in enumerate(widths[::2]):
        cells, last = counting(new[-1 - at]) - sized(before), sized(old[-1 - at] - 1)
        is_edge = mode == "edge"
        axes.append(Taps(tw.clip(cells, 0, last) if is_edge else last - abs(last - abs(cells))))
    return axes[::-1]


def pad(mode: Any, out: Out, x: Tensor, widths: Sizes) -> Tensor:
    if not all(surely(width >= 0) for width in widths):
        return apply_taps(out, x, _padding_taps(mode, x.shape, out.shape, widths))
    widths = [*widths, *[0] * (2 * x.ndim - len(widths))]
    return tw.raw.pad(x, False, sized_all(widths[-2::-2]), sized_all(widths[::-2]), mode=mode)


def pad_backward(mode: str, out: Out, upstream: Tensor, x: Tensor, widths: Sizes) -> Tensor:
    return transpose_taps(out, upstream, _padding_taps(mode, x.shape, upstream.shape, widths))


for _name, _mode in ("reflection", "reflect"), ("replication", "edge"):
    for _rank in 1, 2, 3:
        lowers(f"{_name}_pad{_rank}d")(functools.partial(pad, _mode))
        lowers(f"{_name}_pad{_rank}d_backward")(functools.partial(pad_backward, _mode))
