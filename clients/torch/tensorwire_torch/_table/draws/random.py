"""Random draws. They follow the seed, but are not the numbers that the CPU would draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

import tensorwire as tw
from tensorwire._tensor import run_many

from ..._device.dtypes import TO_TORCH
from ..._device.randomness import next_state
from ..rows import (
    Operand,
    Out,
    Sizes,
    Tensor,
    cast,
    decomposes,
    is_complex,
    is_float,
    lowers,
    narrowed,
    operand,
    sized_all,
    working,
)

Generator = torch.Generator | None


def _draw(op: str, operands: Sequence[Operand], generator: Generator, **attrs: object) -> Tensor:
    state = next_state(generator)
    given = operands if state is None else (state, *operands)
    return run_many(op, given, tuple(attrs.items()), 1 if state is None else 2)[0]


def _unit(shape: Sizes, dtype: tw.DType, generator: Generator) -> Tensor:
    return _draw("random_uniform", (0.0, 1.0), generator, shape=sized_all(shape), dtype=dtype)


def _floats(op: str, out: Out, first: float, second: float, generator: Generator) -> Tensor:
    if not is_complex(out.dtype):
        attrs = {"shape": sized_all(out.shape), "dtype": out.dtype}
        return _draw(op, (float(first), float(second)), generator, **attrs)
    part = out._replace(dtype=tw.float32 if out.dtype is tw.complex64 else tw.float64)
    second = second / math.sqrt(2) if op == "random_normal" else second
    return tw.raw.complex(*(_floats(op, part, first, second, generator) for _ in "ri"))


def _require_inexact(op: str, out: Out) -> None:
    if not (is_float(out.dtype) or is_complex(out.dtype)):
        raise NotImplementedError(f"{op} is not implemented for {TO_TORCH[out.dtype]}")


@lowers("uniform")
def uniform(
    out: Out,
    x: object,
    low: float = 0,
    high: float = 1,
    *,
    generator: Generator = None,
    **_: object,
) -> Tensor:
    _require_inexact("uniform_", out)
    if low > high:
        raise RuntimeError(
            f"uniform_ expects to return a [from, to) range, but found {low} > {high}"
        )
    return out.full(low) if low == high else _floats("random_uniform", out, low, high, generator)


lowers("rand rand.generator rand_like")(uniform)


@lowers("normal_ normal_functional randn randn.generator randn_like")
def normal(
    out: Out,
    x: object,
    mean: float = 0,
    std: float = 1,
    *,
    generator: Generator = None,
    **_: object,
) -> Tensor:
    _require_inexact("normal_", out)
    if not std >= 0:
        raise RuntimeError(f"normal expects std >= 0.0, but found std {std}")
    return _floats("random_normal", out, mean, std, generator)


@lowers("normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor")
def normal_about(
    out: Out, mean: Operand, std: Operand = 1, *, generator: Generator = None
) -> Tensor:
    if not isinstance(std, Tensor):
        return normal(out, None, 0, std.real, generator=generator) + operand(mean, out.dtype)  # type: ignore[no-any-return]
    spread = tw.raw.refuse_unless(cast(std, out.dtype), std >= 0, "normal expects std >= 0.0")
    return normal(out, None, generator=generator) * spread + operand(mean, out.dtype)  # type: ignore[no-any-return]


@lowers("random.from")
def integers(
    out: Out, x: object, low: int, high: int | None, *, generator: Generator = None
) -> Tensor:
    if high is None:
        dtype = TO_TORCH[out.dtype]
        exact = (
            2 / torch.finfo(dtype).eps
            if is_float(out.dtype)
            else dtype is torch.bool or torch.iinfo(dtype).max
        )
        high = min(int(exact) + 1, 2**63 - 1)
    if low >= high:
        raise RuntimeError(f"random_ expects 'from' to be less than 'to', but got {low} >= {high}")
    bounds = operand(low, tw.int64), operand(high, tw.int64)
    drawn = _draw("random_integers", bounds, generator, shape=sized_all(out.shape))
    return tw.astype(drawn, out.dtype)


@lowers("random random.to randint_like")
def integers_below(
    out: Out, x: object, high: int | None = None, *, generator: Generator = None, **_: object
) -> Tensor:
    return integers(out, x, 0, high, generator=generator)


@lowers("randint randint.generator randint.low randint.low_generator")
def randint(out: Out, *args: Any, generator: Generator = None, **_: object) -> Tensor:
    return integers(out, None, args[0] if len(args) > 2 else 0, args[-2], generator=generator)


@lowers("randperm randperm.generator")
def randperm(out: Out, count: int, *, generator: Generator = None, **_: object) -> Tensor:
    return tw.astype(_draw("random_permutation", (out.full(0),), generator), out.dtype)


@lowers("bernoulli.p bernoulli.Tensor bernoulli_.float bernoulli_.Tensor")
def bernoulli(out: Out, x: Tensor, chance: Operand = 0.5, *, generator: Generator = None) -> Tensor:
    if isinstance(chance, Tensor):
        is_valid = (chance >= 0) & (chance <= 1)
        chance = tw.raw.refuse_unless(chance, is_valid, "bernoulli expects chances from 0 to 1")
    elif not 0 <= chance.real <= 1:
        raise RuntimeError(f"bernoulli_ expects p to be in [0, 1], but got p={chance}")
    dtype = tw.float64 if out.dtype is tw.float64 else tw.float32
    return tw.astype(_unit(out.shape, dtype, generator) < chance, out.dtype)


@lowers("bernoulli")
def bernoulli_of(out: Out, chance: Tensor, *, generator: Generator = None) -> Tensor:
    return bernoulli(out, chance, chance, generator=generator)


@lowers("exponential")
def exponential(out: Out, x: Tensor, rate: float = 1, *, generator: Generator = None) -> Tensor:
    _require_inexact("exponential_", out)
    if not rate > 0:
        raise RuntimeError(f"exponential_ expects lambda > 0.0, but found lambda={rate}")
    # Sampling divides by these, so none may be zero.
    unit = tw.maximum(_unit(out.shape, working(out.dtype), generator), 2.0**-24)
    return narrowed(-tw.log1p(-unit) / rate, out.dtype)


@lowers("native_dropout")
def dropout(outs: list[Out], x: Tensor, rate: float, train: bool | None) -> list[Tensor]:
    if train is False:
        return [x, outs[1].full(True)]
    is_kept = _unit(x.shape, tw.float32, None) >= rate
    return [dropout_backward(outs[0], x, is_kept, 1 / (1 - rate) if rate < 1 else 0.0), is_kept]


@lowers("native_dropout_backward")
def dropout_backward(out: Out, upstream: Tensor, is_kept: Tensor, scale: float) -> Tensor:
    dtype = working(out.dtype)
    return narrowed(cast(upstream, dtype) * (tw.astype(is_kept, dtype) * scale), out.dtype)


@decomposes("multinomial")
def multinomial(
    weights: torch.Tensor, count: int, replacement: bool = False, *, generator: Generator = None
) -> torch.Tensor:
    if weights.ndim not in (1, 2) or not weights.is_floating_point():
        raise RuntimeError("multinomial needs a vector or a matrix of floats")
    if count <= 0 or (count > weights.shape[-1] and not replacement):
        raise RuntimeError(f"multinomial cannot draw {count} of {weights.shape[-1]} categories")
    weights = weights.to(torch.promote_types(weights.dtype, torch.float32))
    is_valid = ((weights >= 0) & (weights < math.inf)).all() & (weights.sum(-1) > 0).all()
    message = "probability tensor contains either `inf`, `nan` or element < 0, or sums to 0"
    weights = torch.ops.tensorwire.refuse_unless(weights, is_valid, message)
    if not replacement or count == 1:
        # The first to arrive in a race of exponential clocks.
        clocks = torch.ops.aten.exponential(weights, generator=generator)
        return (weights / clocks).topk(count).indices  # type: ignore[no-any-return]
    bounds = weights.cumsum(-1)
    unit = torch.ops.aten.uniform(bounds.new_empty(*bounds.shape[:-1], count), generator=generator)
    return torch.searchsorted(bounds / bounds[..., -1:], unit, right=True)
