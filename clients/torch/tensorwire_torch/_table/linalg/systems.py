"""Square systems, inverses and determinants.

PyTorch's gradients of these read LU factors, which the server does not give and which take many ops
to make. So the public ops bring gradients of their own, and the factors serve only what is left.
"""

from __future__ import annotations

from typing import Any

import torch

import tensorwire as tw

from ..rows import Out, Tensor, decomposes, defines
from .lu import lu_factor, lu_solve
from .matrices import (
    checked,
    has_failed,
    identity_like,
    no_failures,
    require_square,
    require_system,
)
from .triangular import Pair, Triple, solution_like

ours = torch.ops.tensorwire


@defines("solve(Tensor a, Tensor b) -> Tensor", solution_like)
def solve(out: Out, a: Tensor, b: Tensor) -> Tensor:
    return tw.linalg.solve(a, b)


@defines("det(Tensor a) -> Tensor", lambda a: a.new_empty(a.shape[:-2]))
def det(out: Out, a: Tensor) -> Tensor:
    return tw.linalg.det(a)


@defines("adjugate(Tensor a) -> Tensor", lambda a: a.new_empty(a.shape))
def adjugate(out: Out, a: Tensor) -> Tensor:
    return tw.raw.adjugate(a)


@defines(
    "slogdet(Tensor a) -> (Tensor, Tensor)",
    lambda a: (a.new_empty(a.shape[:-2]), a.new_empty(a.shape[:-2], dtype=a.dtype.to_real())),
)
def slogdet(outs: list[Out], a: Tensor) -> list[Tensor]:
    return list(tw.linalg.slogdet(a))


def _solution_or_failure(a: torch.Tensor, b: torch.Tensor) -> Pair:
    x = ours.solve(a, b)
    # With nothing to solve for, the server would not look at `a`.
    if not (has_failed(x) if x.numel() else a.numel()):
        return x, no_failures(a)
    packed, pivots, info = lu_factor(a)
    return lu_solve(packed, pivots, b), info


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: torch.Tensor, b: torch.Tensor) -> Pair:
        x, info = _solution_or_failure(a, b)
        ctx.save_for_backward(a, x)
        ctx.mark_non_differentiable(info)
        return x, info

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor, _: object) -> tuple[torch.Tensor | None, ...]:
        a, x = ctx.saved_tensors
        of_b = _Solve.apply(a.mH, upstream)[0]
        return -of_b @ x.mH if ctx.needs_input_grad[0] else None, of_b


def _is_vectors(a: torch.Tensor, b: torch.Tensor) -> bool:
    return b.ndim == 1 or b.shape == a.shape[:-1]


def _solve(a: torch.Tensor, b: torch.Tensor, left: bool) -> Pair:
    is_vectors = _is_vectors(a, b)
    b = b[..., None] if is_vectors else b
    require_system("linalg.solve", a, b, left)
    x, info = _Solve.apply(a, b) if left else _Solve.apply(a.mH, b.mH)
    x = x if left else x.mH.resolve_conj()
    return x[..., 0] if is_vectors else x, info


@decomposes("linalg_solve_ex")
def solve_ex(
    a: torch.Tensor, b: torch.Tensor, *, left: bool = True, check_errors: bool = False
) -> Pair:
    x, info = _solve(a, b, left)
    return x, checked("torch.linalg.solve_ex", info, check_errors)


@decomposes("linalg_solve")
def solve_or_raise(a: torch.Tensor, b: torch.Tensor, *, left: bool = True) -> torch.Tensor:
    x, info = _solve(a, b, left)
    checked("torch.linalg.solve", info, True)
    return x


@decomposes("_linalg_solve_ex")
def solve_with_factors(a: torch.Tensor, b: torch.Tensor, **options: bool) -> tuple[Any, ...]:
    x, info = solve_ex(a, b, **options)
    return x, *lu_factor(a)[:2], info


@decomposes("linalg_inv_ex")
def inverse(a: torch.Tensor, *, check_errors: bool = False) -> Pair:
    require_square("linalg.inv", a)
    x, info = _solution_or_failure(a, identity_like(a))
    return x, checked("linalg.inv_ex", info, check_errors)


class _Determinant(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: torch.Tensor) -> Any:
        result = ours.det(a)
        ctx.save_for_backward(a, result)
        return result

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        a, result = ctx.saved_tensors
        if torch.is_grad_enabled():
            # This form can be differentiated again, but not at a singular matrix.
            return (upstream * result.conj())[..., None, None] * torch.linalg.inv(a).mH
        return upstream[..., None, None] * ours.adjugate(a).mH


class _LogDeterminant(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: torch.Tensor) -> Any:
        sign, size = ours.slogdet(a)
        ctx.save_for_backward(a, sign)
        return sign, size

    @staticmethod
    def backward(ctx: Any, of_sign: torch.Tensor, of_size: torch.Tensor) -> Any:
        a, sign = ctx.saved_tensors
        scale = torch.complex(of_size, (of_sign * sign.conj()).imag) if a.is_complex() else of_size
        return scale[..., None, None] * torch.linalg.inv_ex(a)[0].mH


@decomposes("linalg_det")
def determinant(a: torch.Tensor) -> Any:
    require_square("linalg.det", a)
    return _Determinant.apply(a)


@decomposes("linalg_slogdet")
def log_determinant(a: torch.Tensor) -> Any:
    require_square("linalg.slogdet", a)
    return _LogDeterminant.apply(a)


@decomposes("_linalg_det")
def determinant_with_factors(a: torch.Tensor) -> Triple:
    require_square("linalg.det", a)
    return ours.det(a), *lu_factor(a)[:2]


@decomposes("_linalg_slogdet")
def log_determinant_with_factors(a: torch.Tensor) -> tuple[torch.Tensor, ...]:
    require_square("linalg.slogdet", a)
    return *ours.slogdet(a), *lu_factor(a)[:2]
