"""Triangular systems, and the Cholesky factors that lead to them."""

from __future__ import annotations

import torch

import tensorwire as tw

from ..rows import Out, Tensor, cast, decomposes, defines, is_complex
from .matrices import (
    checked,
    first_zero_pivot,
    has_failed,
    identity_like,
    no_failures,
    require_square,
    require_system,
)

Pair = tuple[torch.Tensor, torch.Tensor]
Triple = tuple[torch.Tensor, torch.Tensor, torch.Tensor]

# The server's solver takes cubic time whatever the matrix, so a larger system is split.
_LARGEST_SOLVED_WHOLE = 256


def solution_like(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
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
    checked("cholesky_inverse", first_zero_pivot(factor), True)
    return cholesky_solve(identity_like(factor), factor, upper)
