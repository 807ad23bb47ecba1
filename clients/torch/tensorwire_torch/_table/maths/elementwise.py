"""Arithmetic, comparisons and logic, element by element."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

import tensorwire as tw

from ..rows import (
    F,
    Operand,
    Out,
    Tensor,
    cast,
    common_dtype,
    decomposes,
    is_complex,
    is_whole,
    lowers,
    narrowed,
    operand,
    widened,
    working,
)


def pointwise(names: str) -> Callable[[F], F]:
    """For a formula whose operands all come in the dtype that the result is worked in."""

    def add(formula: F) -> F:
        @lowers(names, any_float=True)
        def lower(out: Out, *args: Any, **kwargs: Any) -> Tensor:
            dtype = working(out.dtype)
            options = {name: operand(x, dtype) for name, x in kwargs.items()}
            return narrowed(formula(*[operand(x, dtype) for x in args], **options), out.dtype)

        return formula

    return add


for _name in """
    acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp expm1 hypot log log10 log1p log2
    logaddexp maximum minimum reciprocal rsqrt sigmoid sin sinh sqrt tan tanh
""".split():  # noqa: SIM905
    pointwise(_name)(getattr(tw, _name))

for _name in "ceil", "floor", "round", "trunc":
    pointwise(_name)(getattr(tw, _name))

for _names, _function in {
    "neg": tw.negative,
    "_conj_physical": tw.conj,
    "copysign.Tensor copysign.Scalar": tw.copysign,
    "div.Tensor div.Scalar": tw.divide,
    "bitwise_not": tw.bitwise_invert,
    "bitwise_and.Tensor bitwise_and.Scalar": tw.bitwise_and,
    "bitwise_or.Tensor bitwise_or.Scalar": tw.bitwise_or,
    "bitwise_xor.Tensor bitwise_xor.Scalar": tw.bitwise_xor,
    "bitwise_left_shift.Tensor __lshift__.Tensor __lshift__.Scalar": tw.bitwise_left_shift,
    "bitwise_right_shift.Tensor __rshift__.Tensor __rshift__.Scalar": tw.bitwise_right_shift,
}.items():
    pointwise(_names)(_function)  # type: ignore[type-var]


def _arithmetic(
    names: str, of_numbers: Callable[..., Tensor], of_bools: Callable[..., Tensor]
) -> None:
    @lowers(names, any_float=True)
    def lower(out: Out, a: Operand, b: Operand, alpha: Operand = 1) -> Tensor:
        dtype = working(out.dtype)
        a, b = operand(a, dtype), operand(b, dtype)
        if dtype is tw.bool:
            return of_bools(a, b if alpha else tw.logical_and(b, False))
        if type(alpha) is not int or alpha != 1:
            b = (
                operand(b * operand(alpha, dtype), dtype)
                if isinstance(b, int)
                else b * operand(alpha, dtype)
            )
        return narrowed(of_numbers(a, b), out.dtype)


_arithmetic("add.Tensor add.Scalar", tw.add, tw.logical_or)
_arithmetic("sub.Tensor sub.Scalar", tw.subtract, tw.logical_xor)
_arithmetic("mul.Tensor mul.Scalar", tw.multiply, tw.logical_and)


@pointwise("rsub.Tensor rsub.Scalar")
def rsub(a: Tensor, b: Operand, alpha: Operand = 1) -> Tensor:
    return tw.subtract(b, a * alpha)


@pointwise("addcmul")
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: Operand = 1) -> Tensor:
    return x + a * value * b


@pointwise("addcdiv")
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: Operand = 1) -> Tensor:
    return x + a * value / b


@pointwise("lerp.Scalar lerp.Tensor")
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """From the nearer end, so that both ends are exact."""
    if isinstance(weight, Tensor):
        gap = end - start
        return tw.where(tw.abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))
    return (
        start + (end - start) * weight if abs(weight) < 0.5 else end - (end - start) * (1 - weight)
    )


@lowers("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar", any_float=True)
def power(out: Out, base: Operand, exponent: Operand) -> Tensor:
    dtype = working(out.dtype)
    base, exponent = operand(base, dtype), operand(exponent, dtype)
    if dtype is tw.bool:
        return tw.logical_or(base, tw.logical_not(exponent))
    return narrowed(base**exponent, out.dtype)


def _divisor(b: Operand, dtype: tw.DType) -> Operand:
    if not is_whole(dtype):
        return b
    if isinstance(b, Tensor):
        return tw.raw.refuse_unless(b, b != 0, "ZeroDivisionError")
    if b == 0:
        raise RuntimeError("ZeroDivisionError")
    return b


def _division(names: str) -> Callable[[F], F]:
    """For a formula that also takes whether its operands are integers."""

    def add(formula: F) -> F:
        @lowers(names, any_float=True)
        def lower(out: Out, a: Operand, b: Operand, **options: Any) -> Tensor:
            dtype = working(out.dtype)
            a, b = operand(a, dtype), _divisor(operand(b, dtype), dtype)
            return narrowed(formula(a, b, is_whole(dtype), **options), out.dtype)

        return formula

    return add


@_division("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")
def remainder(a: Operand, b: Operand, whole: bool) -> Tensor:
    return tw.remainder(a, b)


@_division("fmod.Tensor fmod.Scalar")
def fmod(a: Tensor, b: Operand, whole: bool) -> Tensor:
    if not whole:
        return tw.copysign(
            tw.remainder(tw.abs(a), tw.abs(b) if isinstance(b, Tensor) else abs(b)), a
        )
    rest = a % b
    return tw.where((rest != 0) & ((a < 0) != (rest < 0)), rest - b, rest)


@_division("div.Tensor_mode div.Scalar_mode floor_divide floor_divide.Scalar")
def divide(a: Tensor, b: Operand, whole: bool, rounding_mode: str | None = "floor") -> Tensor:
    if rounding_mode == "trunc":
        return (a - fmod(a, b, whole)) // b if whole else tw.trunc(a / b)
    return a // b if rounding_mode else a / b


@pointwise("clamp clamp.Tensor")
def clamp(x: Tensor, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    x = x if low is None else tw.maximum(x, low)
    return x if high is None else tw.minimum(x, high)


pointwise("clamp_min clamp_min.Tensor")(tw.maximum)
pointwise("clamp_max clamp_max.Tensor")(tw.minimum)


@pointwise("exp2")
def exp2(x: Tensor) -> Tensor:
    return 2.0**x


def _ignoring_nan(choose: Callable[..., Tensor], out: Out, a: Tensor, b: Tensor) -> Tensor:
    a, b = cast(a, out.dtype), cast(b, out.dtype)
    return tw.where(a != a, b, tw.where(b != b, a, choose(a, b)))


lowers("fmax")(functools.partial(_ignoring_nan, tw.maximum))
lowers("fmin")(functools.partial(_ignoring_nan, tw.minimum))


@pointwise("round.decimals")
def round_to(x: Tensor, *, decimals: int) -> Tensor:
    unit: float = 10.0 ** abs(decimals)
    return tw.round(x * unit) / unit if decimals >= 0 else tw.round(x / unit) * unit


@lowers("nextafter")
def nextafter(out: Out, a: Tensor, b: Tensor) -> Tensor:
    return tw.nextafter(cast(a, out.dtype), cast(b, out.dtype))


@lowers("abs")
def absolute(out: Out, x: Tensor) -> Tensor:
    return tw.abs(x)


@lowers("sign sgn")
def sign(out: Out, x: Tensor) -> Tensor:
    if is_whole(x.dtype):
        return x if x.dtype is tw.bool else tw.sign(x)
    return tw.sign(x) if is_complex(x.dtype) else tw.where(tw.isnan(x), 0, tw.sign(x))


@lowers("angle")
def angle(out: Out, x: Tensor) -> Tensor:
    if is_complex(x.dtype):
        return tw.atan2(tw.imag(x), tw.real(x))
    x = cast(x, out.dtype)
    return tw.where(tw.isnan(x), x, tw.astype(x < 0, out.dtype) * math.pi)


@lowers("complex")
def from_parts(out: Out, real: Tensor, imag: Tensor) -> Tensor:
    return tw.raw.complex(real, imag)


@lowers("polar")
def polar(out: Out, length: Tensor, turn: Tensor) -> Tensor:
    return tw.raw.complex(length * tw.cos(turn), length * tw.sin(turn))


@lowers("isnan")
def isnan(out: Out, x: Tensor) -> Tensor:
    return out.full(False) if is_whole(x.dtype) else tw.isnan(x)


@lowers("isinf")
def isinf(out: Out, x: Tensor) -> Tensor:
    return out.full(False) if is_whole(x.dtype) else tw.isinf(x)


@lowers("signbit")
def signbit(out: Out, x: Tensor) -> Tensor:
    return x < False if is_whole(x.dtype) else tw.signbit(widened(x))


def _compare(compare: Callable[..., Tensor], out: Out, a: Operand, b: Operand) -> Tensor:
    dtype = common_dtype(a, b)
    dtype = tw.uint8 if dtype is tw.bool else dtype
    return compare(operand(a, dtype), operand(b, dtype))


for _name, _compared in {
    "eq": tw.equal,
    "ne": tw.not_equal,
    "lt": tw.less,
    "le": tw.less_equal,
    "gt": tw.greater,
    "ge": tw.greater_equal,
}.items():
    lowers(f"{_name}.Tensor {_name}.Scalar", any_float=True)(functools.partial(_compare, _compared))


def _logical(combine: Callable[..., Tensor], out: Out, *operands: Tensor) -> Tensor:
    return combine(*(cast(x, tw.bool) for x in operands))


for _name in "logical_and", "logical_or", "logical_xor", "logical_not":
    lowers(_name)(functools.partial(_logical, getattr(tw, _name)))


@lowers("where.self")
def where(out: Out, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return tw.where(cast(condition, tw.bool), cast(a, out.dtype), cast(b, out.dtype))


@lowers("masked_fill.Scalar masked_fill.Tensor", any_float=True)
def masked_fill(out: Out, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    if mask.dtype is not tw.bool:
        raise RuntimeError(f"masked_fill only supports boolean masks, but got {mask.dtype}")
    return tw.where(mask, operand(value, out.dtype), x)


@decomposes("equal", reads=True)
def equal(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool((a == b).all())
