"""LU factors, which the server does not give. They take a few ops for each column."""

from __future__ import annotations

import torch

import tensorwire as tw

from ..rows import Out, Tensor, decomposes, defines
from .matrices import (
    checked,
    first_zero_pivot,
    identity_like,
    no_failures,
    require_matrices,
    require_system,
)
from .triangular import Triple, solution_like, solve_triangular

# A wider matrix is split, so that most of the work is in matrix products.
_WIDEST_PANEL = 128


def _rows(x: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
    return x.gather(-2, order[..., None].expand(x.shape))


def _swap(rows: Tensor, at: int, pivot: Tensor) -> Tensor:
    return tw.where(rows == at, pivot, tw.where(rows == pivot, at, rows))


def _in_order(x: torch.Tensor) -> torch.Tensor:
    return torch.arange(x.shape[-2], device=x.device).expand(x.shape[:-1])


def _eliminated(a: torch.Tensor, pivot: bool) -> Triple:
    pivots = a.new_empty((*a.shape[:-2], min(a.shape[-2:])), dtype=torch.int64)
    return a.new_empty(a.shape), pivots, pivots.new_empty(a.shape[:-1])


@defines("eliminate(Tensor a, bool pivot) -> (Tensor, Tensor, Tensor)", _eliminated)
def eliminate(outs: list[Out], a: Tensor, pivot: bool) -> list[Tensor]:
    """A column at a time. Masks keep each step's shapes the same, so its kernels are reused."""
    rows, columns = (tw.raw.arange(int(size)) for size in a.shape[-2:])
    order, pivots = outs[2].spread(rows), []
    for at in range(int(outs[1].shape[-1])):
        column = tw.take(a, at, axis=-1)
        # LAPACK measures a complex number so.
        sizes = tw.abs(tw.real(column)) + tw.abs(tw.imag(column))
        sizes = tw.where(rows >= at if pivot else rows == at, sizes, -1)
        pivots.append(tw.argmax(sizes, axis=-1, keepdims=True))
        swap = _swap(rows, at, pivots[-1])
        order = tw.take_along_axis(order, swap)
        a = tw.take_along_axis(a, tw.expand_dims(swap, axis=-1), axis=-2)
        top = tw.expand_dims(tw.take(a, at, axis=-2), axis=-2)
        head, column = (tw.expand_dims(tw.take(x, at, axis=-1), axis=-1) for x in (top, a))
        multiples = column / tw.where(head == 0, 1, head)
        is_open = tw.expand_dims(rows > at, axis=-1) & (columns >= at)
        a = tw.where(is_open, tw.where(columns == at, multiples, a - multiples * top), a)
    return [a, tw.concat(pivots, axis=-1), order]


def _eliminate(a: torch.Tensor, pivot: bool) -> Triple:
    """Toledo's recursive LU. Gives the packed factors, the pivots from 0, and the rows' order."""
    if min(a.shape[-2:]) <= _WIDEST_PANEL:
        return torch.ops.tensorwire.eliminate(a, pivot)  # type: ignore[no-any-return]
    half = min(a.shape[-2:]) // 2
    left, early, order = _eliminate(a[..., :half], pivot)
    right = _rows(a[..., half:], order)
    corner, below = left[..., :half, :], left[..., half:, :]
    beside = solve_triangular(corner, right[..., :half, :], upper=False, unitriangular=True)
    rest, late, reorder = _eliminate(right[..., half:, :] - below @ beside, pivot)
    packed = [torch.cat([corner, beside], -1), torch.cat([_rows(below, reorder), rest], -1)]
    order = torch.cat([order[..., :half], order[..., half:].gather(-1, reorder)], -1)
    return torch.cat(packed, -2), torch.cat([early, late + half], -1), order


@decomposes("linalg_lu_factor_ex")
def lu_factor(a: torch.Tensor, *, pivot: bool = True, check_errors: bool = False) -> Triple:
    require_matrices("linalg.lu_factor", a)
    if a.numel() == 0:
        return a, a.new_zeros((*a.shape[:-2], min(a.shape[-2:])), dtype=torch.int32), no_failures(a)
    packed, pivots, _ = _eliminate(a, pivot)
    info = checked("torch.linalg.lu_factor_ex", first_zero_pivot(packed), check_errors)
    return packed, pivots.int() + 1, info


@defines("apply_swaps(Tensor order, Tensor pivots) -> Tensor", lambda x, _: x.new_empty(x.shape))
def apply_swaps(out: Out, order: Tensor, pivots: Tensor) -> Tensor:
    rows = tw.raw.arange(int(order.shape[-1]))
    for at in range(int(pivots.shape[-1])):
        pivot = tw.expand_dims(tw.take(pivots, at, axis=-1), axis=-1)
        order = tw.take_along_axis(order, _swap(rows, at, pivot))
    return order


def _order_of(packed: torch.Tensor, pivots: torch.Tensor) -> torch.Tensor:
    return torch.ops.tensorwire.apply_swaps(_in_order(packed), pivots.long() - 1)  # type: ignore[no-any-return]


@decomposes("lu_unpack")
def lu_unpack(
    packed: torch.Tensor, pivots: torch.Tensor, has_factors: bool = True, has_order: bool = True
) -> Triple:
    permutation = lower = upper = packed.new_empty(0)
    if has_order:
        is_moved = _in_order(packed)[..., None] == _order_of(packed, pivots)[..., None, :]
        permutation = is_moved.to(packed.dtype)
    if has_factors:
        size = min(packed.shape[-2:])
        lower = packed[..., :size].tril(-1) + identity_like(packed[..., :size])
        upper = packed[..., :size, :].triu()
    return permutation, lower, upper


@decomposes("linalg_lu")
def lu(a: torch.Tensor, *, pivot: bool = True) -> Triple:
    return lu_unpack(*lu_factor(a, pivot=pivot)[:2], True, pivot)


@decomposes("linalg_lu_solve")
def lu_solve(
    packed: torch.Tensor,
    pivots: torch.Tensor,
    b: torch.Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
) -> torch.Tensor:
    require_system("linalg.lu_solve", packed, b, left)
    if not left:
        return lu_solve(packed, pivots, b.mH, adjoint=not adjoint).mH
    order, b = _order_of(packed, pivots), b.expand_as(solution_like(packed, b))
    if adjoint:
        halfway = solve_triangular(packed.mH, b, upper=False)
        x = solve_triangular(packed.mH, halfway, upper=True, unitriangular=True)
        return _rows(x, order.argsort())
    halfway = solve_triangular(packed, _rows(b, order), upper=False, unitriangular=True)
    return solve_triangular(packed, halfway, upper=True)
