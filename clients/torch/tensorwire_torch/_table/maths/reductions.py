"""Reductions, scans and sorting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorwire as tw

from ..rows import (
    Number,
    Out,
    Sizes,
    Tensor,
    axes_of,
    axis_of,
    cast,
    is_float,
    is_whole,
    lowers,
    narrowed,
    working,
)

Dims = int | Sizes | None


def _accumulate(
    fold: Callable[..., Tensor],
    out: Out,
    x: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    **_: object,
) -> Tensor:
    axis = axes_of(x, dim)
    x = cast(x, out.dtype)
    if is_whole(out.dtype) and out.dtype is not tw.int64:
        return tw.astype(fold(x, axis=axis, keepdims=keepdim), out.dtype)
    return fold(x, axis=axis, keepdims=keepdim)


for _names, _fold in {
    "sum sum.dim_IntList": tw.sum,
    "prod prod.dim_int": tw.prod,
    "mean mean.dim": tw.mean,
    "max amax": tw.max,
    "min amin": tw.min,
}.items():
    lowers(_names)(functools.partial(_accumulate, _fold))


def _test(
    fold: Callable[..., Tensor], out: Out, x: Tensor, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    found = fold(x, axis=() if dim == [] else axes_of(x, dim), keepdims=keepdim)
    return found if out.dtype is tw.bool else tw.astype(found, out.dtype)


lowers("all all.dim all.dims")(functools.partial(_test, tw.all))
lowers("any any.dim any.dims")(functools.partial(_test, tw.any))


def _position(
    find: Callable[..., Tensor], out: Out, x: Tensor, dim: int | None = None, keepdim: bool = False
) -> Tensor:
    if x.ndim == 0:
        return out.full(0)
    return find(cast(x, tw.uint8) if x.dtype is tw.bool else x, axis=dim, keepdims=keepdim)


lowers("argmax")(functools.partial(_position, tw.argmax))
lowers("argmin")(functools.partial(_position, tw.argmin))


@lowers("max.dim")
def greatest(outs: list[Out], x: Tensor, *along: Any) -> list[Tensor]:
    return [_accumulate(tw.max, outs[0], x, *along), _position(tw.argmax, outs[1], x, *along)]


@lowers("min.dim")
def least(outs: list[Out], x: Tensor, *along: Any) -> list[Tensor]:
    return [_accumulate(tw.min, outs[0], x, *along), _position(tw.argmin, outs[1], x, *along)]


@lowers("logsumexp")
def logsumexp(out: Out, x: Tensor, dim: Sizes, keepdim: bool = False) -> Tensor:
    return _accumulate(tw.nn.logsumexp, out, x, dim, keepdim)


def _spread(
    measure: Callable[..., Tensor],
    out: Out,
    x: Tensor,
    dim: Dims = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> Tensor:
    axis, correction = axes_of(x, dim), 1 if correction is None else correction
    if math.prod(x.shape[at] for at in axis) <= correction:
        # With no degrees of freedom, PyTorch divides by zero.
        return measure(x, axis=axis, keepdims=keepdim) / 0.0
    return measure(x, axis=axis, correction=correction, keepdims=keepdim)


lowers("var.correction")(functools.partial(_spread, tw.var))
lowers("std.correction")(functools.partial(_spread, tw.std))


@lowers("linalg_vector_norm")
def vector_norm(
    out: Out, x: Tensor, order: Number = 2, dim: Dims = None, keepdim: bool = False, **_: object
) -> Tensor:
    axis = axes_of(x, dim)
    x = cast(x, working(out.dtype)) if is_float(x.dtype) else tw.astype(tw.abs(x), out.dtype)
    return narrowed(
        tw.linalg.vector_norm(x, axis=axis, keepdims=keepdim, ord=order.real), out.dtype
    )


def _scan(scan: Callable[..., Tensor], out: Out, x: Tensor, dim: int, **_: object) -> Tensor:
    if x.ndim == 0:
        return cast(x, out.dtype)
    scanned = scan(cast(x, out.dtype), axis=dim)
    return tw.astype(scanned, out.dtype) if is_whole(out.dtype) else scanned


lowers("cumsum")(functools.partial(_scan, tw.cumulative_sum))
lowers("cumprod")(functools.partial(_scan, tw.cumulative_prod))


def _order(x: Tensor, axis: int, descending: bool) -> Tensor:
    """It is stable, and a NaN is the greatest."""
    return tw.top_k(x, int(x.shape[axis]), axis=axis)[1] if descending else tw.argsort(x, axis=axis)


@lowers("sort sort.stable")
def sort(
    outs: list[Out], x: Tensor, dim: int = -1, descending: bool = False, **_: object
) -> list[Tensor]:
    if x.ndim == 0 or 0 in x.shape:
        return [x, outs[1].full(0)]
    keys = cast(x, tw.uint8) if x.dtype is tw.bool else x
    order = _order(keys, axis_of(x, dim), descending)
    return [tw.take_along_axis(x, order, axis=dim), order]


@lowers("topk")
def topk(
    outs: list[Out], x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Tensor]:
    if x.ndim == 0:
        return [x, outs[1].full(0)]
    if largest:
        return list(tw.top_k(x, int(k), axis=dim))
    order = tw.raw.slice(tw.argsort(x, axis=dim), dim, 0, int(k), 1)
    return [tw.take_along_axis(x, order, axis=dim), order]
