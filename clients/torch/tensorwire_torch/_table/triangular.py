"""Triangular systems, and the Cholesky and LU factors that lead to them."""

from __future__ import annotations

import torch

import tensorwire as tw

from .matrices import (
    checked,
    has_failed,
    identity_like,
    no_failures,
    require_matrices,
    require_square,
    require_system,
)
from .rows import Out, Tensor, cast, decomposes, defines, is_complex

Pair = tuple[torch.Tensor, torch.Tensor]
Triple = tuple[torch.Tensor, torch.Tensor, torch.Tensor]

# The server's solver takes cubic time whatever the matrix, so a larger system is split.
_LARGEST_SOLVED_WHOLE = 256


def solution_like(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])  # type: ignore[no-untyped-call]
    return b.new_empty((*batch, *b.shape[-2:]))


@defines("substitute(Tensor a, Tensor b) -> Tensor", solution_like)
def substitute(out: Out, a: Tensor, b: Tensor) -> Tensor:
    """Solves with the upper triangle of `a`. A zero on its diagonal gives NaN, and no error."""
    wide = tw.complex128 if is_complex(out.dtype) else tw.float64
    size, a, b = int(a.shape[-1]), cast(a, wide), cast(b, wide)
    diagonal = tw.expand_dims(tw.linalg.diagonal(a), axis=-1)
    unit = tw.triu(a / diagonal, k=1) + tw.eye(size, dtype=wide)
    return tw.astype(tw.linalg.solve(unit, b / diagonal), out.dtype)


def _solve_upper(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if a.shape[-1] <= _LARGEST_SOLVED_WHOLE:
        return torch.ops.tensorwire.substitute(a, b)  # type: ignore[no-any-return]
    half = a.shape[-1] // 2
    last = _solve_upper(a[..., half:, half:], b[..., half:, :])
    first = _solve_upper(a[..., :half, :half], b[..., :half, :] - a[..., :half, half:] @ last)
    return torch.cat([first, last], -2)


@decomposes("linalg_solve_triangular")
def solve_triangular(
    a: torch.Tensor, b: torch.Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> torch.Tensor:
    require_system("linalg.solve_triangular", a, b, left)
    if not left:
        return solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    if unitriangular:
        a = a.masked_fill(identity_like(a).bool(), 1)
    return _solve_upper(a, b) if upper else _solve_upper(a.flip(-2, -1), b.flip(-2)).flip(-2)


@decomposes("triangular_solve")
def triangular_solve(
    b: torch.Tensor,
    a: torch.Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> Pair:
    system = a.mT if transpose else a
    x = solve_triangular(system, b, upper=upper != transpose, unitriangular=unitriangular)
    return x, a.expand(*x.shape[:-2], -1, -1)


@defines("cholesky(Tensor a) -> Tensor", lambda a: a.new_empty(a.shape))
def cholesky(out: Out, a: Tensor) -> Tensor:
    return tw.linalg.cholesky(a)


def _cholesky_or_failure(a: torch.Tensor) -> Pair:
    """The server refuses a whole stack, so halving finds each first minor that is not positive."""
    factor = torch.ops.tensorwire.cholesky(a)
    if not has_failed(factor):
        return factor, no_failures(a)
    if a.shape[-1] == 1:
        is_positive = a.real > 0
        return torch.where(is_positive, a.real.sqrt(), a), (~is_positive)[..., 0, 0].int()
    half = a.shape[-1] // 2
    first, early = _cholesky_or_failure(a[..., :half, :half])
    below = solve_triangular(first.mH, a[..., half:, :half], upper=True, left=False)
    rest = a[..., half:, half:] - below @ below.mH
    is_sound = (early == 0)[..., None, None]
    last, late = _cholesky_or_failure(rest.where(is_sound, identity_like(rest)))
    top = torch.cat([first, torch.zeros_like(below.mT)], -1)
    factor = torch.cat([top, torch.cat([below.where(is_sound, 0), last], -1)], -2)
    return factor, torch.where(late > 0, late + half, early)


@decomposes("linalg_cholesky_ex")
def cholesky_ex(a: torch.Tensor, *, upper: bool = False, check_errors: bool = False) -> Pair:
    require_square("linalg.cholesky", a)
    factor, info = _cholesky_or_failure(a.mH if upper else a)
    return factor.mH if upper else factor, checked("linalg.cholesky_ex", info, check_errors)


@decomposes("cholesky")
def older_cholesky(a: torch.Tensor, upper: bool = False) -> torch.Tensor:
    return cholesky_ex(a, upper=upper, check_errors=True)[0]


@decomposes("cholesky_solve")
def cholesky_solve(b: torch.Tensor, factor: torch.Tensor, upper: bool = False) -> torch.Tensor:
    lower = factor.mH if upper else factor
    return solve_triangular(lower.mH, solve_triangular(lower, b, upper=False), upper=True)


@decomposes("cholesky_inverse")
def cholesky_inverse(factor: torch.Tensor, upper: bool = False) -> torch.Tensor:
    require_square("cholesky_inverse", factor)
    checked("cholesky_inverse", _first_zero_pivot(factor), True)
    return cholesky_solve(identity_like(factor), factor, upper)


def _rows(x: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
    return x.gather(-2, order[..., None].expand(x.shape))


def _swapped(order: torch.Tensor, at: int, pivot: torch.Tensor) -> torch.Tensor:
    places = torch.arange(order.shape[-1], device=order.device)
    return order.gather(-1, torch.where(places == at, pivot, places.where(places != pivot, at)))


def _in_order(x: torch.Tensor) -> torch.Tensor:
    return torch.arange(x.shape[-2], device=x.device).expand(x.shape[:-1])


def _eliminate(a: torch.Tensor, pivot: bool) -> Triple:
    """Toledo's recursive LU. Gives the packed factors, the pivots from 0, and the rows' order."""
    if min(a.shape[-2:]) == 1:
        column = a[..., 0]
        # LAPACK measures a complex number so.
        sizes = column.real.abs() + column.imag.abs() if a.is_complex() else column.abs()
        pivots = (sizes if pivot else sizes[..., :1]).argmax(-1, keepdim=True)
        order = _swapped(_in_order(a), 0, pivots)
        a = _rows(a, order)
        top = a[..., :1, :]
        return torch.cat([top, a[..., 1:, :] / top.masked_fill(top == 0, 1)], -2), pivots, order
    half = min(a.shape[-2:]) // 2
    left, early, order = _eliminate(a[..., :half], pivot)
    right = _rows(a[..., half:], order)
    corner, below = left[..., :half, :], left[..., half:, :]
    beside = solve_triangular(corner, right[..., :half, :], upper=False, unitriangular=True)
    rest, late, reorder = _eliminate(right[..., half:, :] - below @ beside, pivot)
    packed = [torch.cat([corner, beside], -1), torch.cat([_rows(below, reorder), rest], -1)]
    order = torch.cat([order[..., :half], order[..., half:].gather(-1, reorder)], -1)
    return torch.cat(packed, -2), torch.cat([early, late + half], -1), order


def _first_zero_pivot(packed: torch.Tensor) -> torch.Tensor:
    """It counts from 1, and is 0 if there is none."""
    return torch.nn.functional.pad(packed.diagonal(0, -2, -1) == 0, (1, 0)).int().argmax(-1).int()


@decomposes("linalg_lu_factor_ex")
def lu_factor(a: torch.Tensor, *, pivot: bool = True, check_errors: bool = False) -> Triple:
    require_matrices("linalg.lu_factor", a)
    if a.numel() == 0:
        return a, a.new_zeros((*a.shape[:-2], min(a.shape[-2:])), dtype=torch.int32), no_failures(a)
    packed, pivots, _ = _eliminate(a, pivot)
    info = checked("torch.linalg.lu_factor_ex", _first_zero_pivot(packed), check_errors)
    return packed, pivots.int() + 1, info


def _order_of(packed: torch.Tensor, pivots: torch.Tensor) -> torch.Tensor:
    order, pivots = _in_order(packed), pivots.long() - 1
    for at in range(pivots.shape[-1]):
        order = _swapped(order, at, pivots[..., at : at + 1])
    return order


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
