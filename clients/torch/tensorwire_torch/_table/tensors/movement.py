"""Ops that move elements. The rows of views serve graphs; on the device, a view is only strides."""

from __future__ import annotations

import itertools
from typing import Any

import torch

import tensorwire as tw

from ..._device.permuted import Permuted, permuted
from ..rows import (
    Number,
    Out,
    Sizes,
    Tensor,
    axes_of,
    axis_of,
    cast,
    lowers,
    operand,
    reshape,
    sized,
    sized_all,
    surely,
)


@lowers("detach")
def detach(out: Out, x: Tensor) -> Tensor:
    if type(x) is Permuted:
        return permuted(tw.stop_gradient(x.source), x.axes)
    return tw.stop_gradient(x)


@lowers("alias lift_fresh")
def same(out: Out, x: Tensor) -> Tensor:
    return x


@lowers("view _unsafe_view _reshape_alias unsqueeze squeeze squeeze.dim squeeze.dims")
def view(out: Out, x: Tensor, *_: object) -> Tensor:
    return reshape(x, out.shape)


@lowers("expand")
def expand(out: Out, x: Tensor, *_: object, **__: object) -> Tensor:
    return out.spread(x)


@lowers("permute")
def permute(out: Out, x: Tensor, dims: Sizes) -> Tensor:
    return permuted(x, tuple(axis_of(x, dim) for dim in dims))


@lowers("t transpose.int")
def transpose(out: Out, x: Tensor, a: int = 0, b: int = -1) -> Tensor:
    swap = {axis_of(x, a): axis_of(x, b), axis_of(x, b): axis_of(x, a)}
    return permuted(x, tuple(swap.get(axis, axis) for axis in range(x.ndim)))


def _part(x: Tensor, dim: int, start: int, length: int, step: int = 1) -> Tensor:
    return tw.raw.slice(x, dim, sized(start), sized(start + length * step), int(step))


@lowers("slice.Tensor")
def slice_(
    out: Out, x: Tensor, dim: int = 0, start: Any = None, stop: Any = None, step: int = 1
) -> Tensor:
    return tw.raw.slice(x, dim, [sized(start)], [sized(stop)], int(step))


@lowers("select.int")
def select(out: Out, x: Tensor, dim: int, index: int) -> Tensor:
    return reshape(_part(x, dim, index if index >= 0 else index + x.shape[dim], 1), out.shape)


@lowers("split.Tensor split_with_sizes unsafe_split.Tensor")
def split(outs: list[Out], x: Tensor, sizes: object, dim: int = 0) -> list[Tensor]:
    lengths = [out.shape[dim] for out in outs]
    starts = itertools.accumulate(lengths, initial=0)
    return [_part(x, dim, start, length) for start, length in zip(starts, lengths, strict=False)]


@lowers("unbind.int")
def unbind(outs: list[Out], x: Tensor, dim: int = 0) -> list[Tensor]:
    return [select(out, x, dim, at) for at, out in enumerate(outs)]


@lowers("view_as_real")
def view_as_real(out: Out, x: Tensor) -> Tensor:
    return tw.stack([tw.real(x), tw.imag(x)], axis=-1)


@lowers("view_as_complex")
def view_as_complex(out: Out, x: Tensor) -> Tensor:
    return reshape(tw.raw.complex(_part(x, -1, 0, 1), _part(x, -1, 1, 1)), out.shape)


def _bound(bound: Any) -> str:
    bound = sized(bound)
    if isinstance(bound, Tensor):
        return f"${bound._id}"
    return "" if bound is None or bound >= 2**53 else str(bound)


@lowers("slice_scatter")
def slice_scatter(
    out: Out,
    x: Tensor,
    new: Tensor,
    dim: int = 0,
    start: Any = None,
    stop: Any = None,
    step: int = 1,
) -> Tensor:
    key = ":, " * axis_of(x, dim) + f"{_bound(start)}:{_bound(stop)}:{int(step)}"
    return tw.raw.index_put(x, key, (), cast(new, out.dtype))


@lowers("select_scatter")
def select_scatter(out: Out, x: Tensor, new: Tensor, dim: int, index: int) -> Tensor:
    return tw.raw.index_put(x, ":, " * axis_of(x, dim) + str(int(index)), (), cast(new, out.dtype))


@lowers("slice_backward")
def slice_backward(
    out: Out, upstream: Tensor, sizes: Sizes, dim: int, start: int, stop: int, step: int
) -> Tensor:
    return tw.raw.unslice(upstream, out.full(0), dim, [sized(start)], [sized(stop)], int(step))


@lowers("select_backward")
def select_backward(out: Out, upstream: Tensor, sizes: Sizes, dim: int, index: int) -> Tensor:
    start = index if index >= 0 else index + sizes[dim]
    row = tw.expand_dims(upstream, axis=dim % len(sizes))
    return slice_backward(out, row, sizes, dim, start, start + 1, 1)


@lowers("cat")
def cat(out: Out, parts: list[Tensor], dim: int = 0) -> Tensor:
    parts = [cast(x, out.dtype) for x in parts if not any(surely(n == 0) for n in x.shape)]
    return tw.concat(parts, axis=dim) if len(parts) > 1 else parts[0]


@lowers("stack")
def stack(out: Out, parts: list[Tensor], dim: int = 0) -> Tensor:
    return tw.stack([cast(x, out.dtype) for x in parts], axis=dim)


@lowers("flip")
def flip(out: Out, x: Tensor, dims: Sizes) -> Tensor:
    return tw.flip(x, axis=axes_of(x, dims)) if dims else x


@lowers("tril")
def tril(out: Out, x: Tensor, diagonal: int = 0) -> Tensor:
    return tw.tril(x, k=sized(diagonal))


@lowers("triu")
def triu(out: Out, x: Tensor, diagonal: int = 0) -> Tensor:
    return tw.triu(x, k=sized(diagonal))


def _at_least_0(size: Any) -> Any:
    return torch.sym_max(size, 0)


@lowers("constant_pad_nd", any_float=True)
def constant_pad(out: Out, x: Tensor, widths: Sizes, value: Number = 0) -> Tensor:
    widths = [*widths, *[0] * (2 * x.ndim - len(widths))]
    sides = widths[-2::-2], widths[::-2]
    added = [sized_all([_at_least_0(n) for n in side]) for side in sides]
    x = tw.raw.pad(x, operand(value, out.dtype), *added)
    if all(surely(n >= 0) for n in widths):
        return x
    return tw.raw.crop(x, *(sized_all([_at_least_0(-n) for n in side]) for side in sides))
