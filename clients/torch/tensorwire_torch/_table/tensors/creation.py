"""Ops that make a tensor from numbers alone, and conversions."""

from __future__ import annotations

from typing import Any

import torch

import tensorwire as tw

from ..._device.dtypes import TO_TORCH
from ..rows import Operand, Out, Sizes, Tensor, cast, is_whole, lowers, operand, sized


@lowers("zero zeros zeros_like new_zeros empty.memory_format empty_like empty_strided")
@lowers("new_empty new_empty_strided empty_permuted")
def zeros(out: Out, *_: object, **__: object) -> Tensor:
    return out.full(0)


@lowers("ones ones_like new_ones")
def ones(out: Out, *_: object, **__: object) -> Tensor:
    return out.full(1)


@lowers("scalar_tensor fill.Scalar fill.Tensor full full_like new_full", any_float=True)
def full(out: Out, *args: Any, **_: object) -> Tensor:
    if isinstance(args[-1], int | float):
        # It raises for a number that does not fit.
        torch.scalar_tensor(args[-1], dtype=TO_TORCH[out.dtype], device="cpu")
    return out.full(args[-1])


@lowers("arange arange.start arange.start_step")
def arange(out: Out, *bounds: Operand, **_: object) -> Tensor:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    dtype = tw.int64 if is_whole(out.dtype) else tw.float64
    if all(isinstance(x, int | torch.SymInt) for x in (start, step)):
        dtype = tw.int64
    values = tw.raw.arange(sized(out.shape[0]), dtype=dtype)
    if type(step) is not int or step != 1:
        values = values * operand(step, dtype)
    if len(bounds) > 1:
        values = values + operand(start, dtype)
    return values if dtype is out.dtype else tw.astype(values, out.dtype)


@lowers("eye eye.m")
def eye(out: Out, *_: object, **__: object) -> Tensor:
    return tw.eye(*map(sized, out.shape), dtype=out.dtype)


@lowers("clone lift_fresh_copy _to_copy prims::convert_element_type")
def clone(out: Out, x: Tensor, *_: object, **__: object) -> Tensor:
    return cast(x, out.dtype)


@lowers("copy")
def copy(out: Out, target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return out.spread(cast(source, out.dtype))


@lowers("repeat")
def repeat(out: Out, x: Tensor, repeats: Sizes) -> Tensor:
    return tw.tile(x, tuple(map(sized, repeats)))
