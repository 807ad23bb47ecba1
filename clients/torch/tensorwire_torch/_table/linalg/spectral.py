"""Orthogonal and spectral factorisations, and what is computed from them."""

from __future__ import annotations

import math

import torch

import tensorwire as tw

from ..rows import Out, Tensor, decomposes, lowers
from .matrices import identity_like, require_matrices, require_square
from .triangular import Pair, solve_triangular

# With a norm of at most 1, the series' remainder is 1 / 19!, which float64 cannot hold beside 1.
_TAYLOR_DEGREE = 18


@lowers("_linalg_svd")
def svd(
    outs: list[Out], a: Tensor, full_matrices: bool = False, compute_uv: bool = True, **_: object
) -> list[Tensor]:
    if compute_uv:
        return list(tw.linalg.svd(a, full_matrices=full_matrices))
    return [outs[0].full(0), tw.linalg.svdvals(a), outs[2].full(0)]


@lowers("_linalg_eigh")
def eigh(outs: list[Out], a: Tensor, triangle: str = "L", compute_v: bool = True) -> list[Tensor]:
    a = a if triangle.upper() == "L" else tw.conj(tw.matrix_transpose(a))
    return list(tw.linalg.eigh(a)) if compute_v else [tw.linalg.eigvalsh(a), outs[1].full(0)]


@lowers("linalg_eig")
def eig(outs: list[Out], a: Tensor) -> list[Tensor]:
    return list(tw.linalg.eig(a))


@lowers("_linalg_eigvals")
def eigvals(out: Out, a: Tensor) -> Tensor:
    return tw.linalg.eigvals(a)


@lowers("linalg_qr")
def qr(outs: list[Out], a: Tensor, mode: str = "reduced") -> list[Tensor]:
    q, r = tw.linalg.qr(a, mode="complete" if mode == "complete" else "reduced")
    return [outs[0].full(0) if mode == "r" else q, r]


@decomposes("linalg_polar")
def polar(a: torch.Tensor) -> Pair:
    require_matrices("linalg.polar", a)
    if a.shape[-2] < a.shape[-1]:
        raise RuntimeError("linalg.polar: input must have at least as many rows as columns")
    u, values, vh = torch.linalg.svd(a, full_matrices=False)
    stretch = vh.mH * values[..., None, :] @ vh
    return u @ vh, (stretch + stretch.mH) / 2


@decomposes("linalg_matrix_sqrth")
def square_root(a: torch.Tensor) -> torch.Tensor:
    require_square("linalg.matrix_sqrth", a)
    values, vectors = torch.linalg.eigh(a)
    root = vectors * values.clamp(min=0).sqrt()[..., None, :] @ vectors.mH
    return (root + root.mH) / 2  # type: ignore[no-any-return]


@decomposes("geqrf")
def geqrf(a: torch.Tensor) -> Pair:
    """Householder reflections as LAPACK packs them. The server's `qr` does not give these."""
    require_matrices("torch.geqrf", a)
    packed, scales = a.clone(), a.new_zeros(*a.shape[:-2], min(a.shape[-2:]))
    for at in range(scales.shape[-1]):
        column, rest = packed[..., at:, at : at + 1], packed[..., at:, at + 1 :]
        head, tail = column[..., :1, :], column[..., 1:, :]
        is_done = (tail == 0).all(-2, keepdim=True) & (head == head.real)
        length = torch.linalg.vector_norm(column, dim=-2, keepdim=True)
        image = head.where(is_done, -length.copysign(head.real))
        scale = (1 - head / image).masked_fill(is_done, 0)
        tail /= (head - image).masked_fill(is_done, 1)
        vector = torch.cat([torch.ones_like(head), tail], -2)
        rest -= scale.conj() * vector * (vector.mH @ rest)
        head.copy_(image)
        scales[..., at] = scale[..., 0, 0]
    return packed, scales


def _reflect(
    packed: torch.Tensor, scales: torch.Tensor, x: torch.Tensor, adjoint: bool
) -> torch.Tensor:
    """Applies Householder reflections at once, as Schreiber and Van Loan's `I - V T V^H`."""
    vectors = packed[..., : scales.shape[-1]]
    vectors = vectors.tril(-1) + identity_like(vectors)
    overlaps = scales[..., None] * (vectors.mH @ vectors)
    t = solve_triangular(overlaps, scales.diag_embed(), upper=True, unitriangular=True)
    return x - vectors @ ((t.mH if adjoint else t) @ (vectors.mH @ x))


@decomposes("linalg_householder_product")
def householder_product(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    require_matrices("linalg.householder_product", packed)
    if not packed.shape[-2] >= packed.shape[-1] >= scales.shape[-1]:
        raise RuntimeError(
            "linalg.householder_product: expected rows >= columns >= reflections, but got shapes "
            f"{list(packed.shape)} and {list(scales.shape)}"
        )
    return _reflect(packed, scales, identity_like(packed), False)


@decomposes("ormqr")
def ormqr(
    packed: torch.Tensor,
    scales: torch.Tensor,
    x: torch.Tensor,
    left: bool = True,
    transpose: bool = False,
) -> torch.Tensor:
    require_matrices("ormqr", packed, x)
    if left:
        return _reflect(packed, scales, x, transpose)
    return _reflect(packed, scales, x.mH, not transpose).mH


@decomposes("linalg_lstsq", reads=True)
def lstsq(
    a: torch.Tensor, b: torch.Tensor, rcond: float | None = None, *, driver: str | None = None
) -> tuple[torch.Tensor, ...]:
    """Every driver works from the SVD. It decides only which results are given, as on the CPU."""
    driver = (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(
            "torch.linalg.lstsq: driver should be one of (gels, gelsy, gelsd, gelss)"
        )
    is_vectors = b.ndim == 1 or b.shape == a.shape[:-1]
    b = b[..., None] if is_vectors else b
    require_matrices("torch.linalg.lstsq", a, b)
    (rows, columns), eps = a.shape[-2:], torch.finfo(a.dtype).eps
    rcond = eps * max(rows, columns) if rcond is None else eps / 2 if rcond < 0 else rcond
    u, values, vh = torch.linalg.svd(a, full_matrices=False)
    is_kept = values > (0 if driver == "gels" else rcond) * values[..., :1]
    x = vh.mH @ (values.reciprocal().where(is_kept, 0)[..., None] * (u.mH @ b))
    rank, nothing = is_kept.sum(-1), values.new_empty(0)
    has_residuals = rows > columns and driver != "gelsy" and bool(is_kept.all())
    return (
        x[..., 0] if is_vectors else x,
        (a @ x - b).abs().square().sum(-2) if has_residuals else nothing,
        rank.new_empty(0) if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else nothing,
    )


@decomposes("linalg_matrix_exp", reads=True)
def matrix_exp(a: torch.Tensor) -> torch.Tensor:
    """Scaling and squaring. It reads how many squarings the largest matrix needs."""
    require_square("linalg.matrix_exp", a.float() if a.is_floating_point() else a)
    if a.numel() == 0:
        return a
    wide = a.to(torch.promote_types(a.dtype, torch.float64))
    norms = wide.abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    halvings = norms.log2().ceil().nan_to_num(0, 0, 0).clamp(min=0)
    small = (wide * torch.exp2(-halvings)).where(norms.isfinite(), math.nan)
    result = identity = identity_like(wide)
    for degree in range(_TAYLOR_DEGREE, 0, -1):
        result = identity + small @ result / degree
    for done in range(int(halvings.max())):
        result = torch.where(halvings > done, result @ result, result)
    return result.to(a.dtype)
