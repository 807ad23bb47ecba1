"""The functions that give named tuples, or whose arguments have no one type on the wire."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tensorwire._tensor import Tensor, TensorLike

from . import _ops


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def eig(x: TensorLike, /) -> EigResult:
    """The complex eigenvalues of each matrix, and its eigenvectors as columns of length 1."""
    return EigResult(*_ops.eig(x))


def eigh(x: TensorLike, /) -> EigResult:
    """As `eig`, for Hermitian matrices. It reads the lower triangle, and the values ascend."""
    return EigResult(*_ops.eigh(x))


def qr(x: TensorLike, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Orthonormal columns `Q`, square if `complete`, and upper triangular `R`: `Q @ R = x`."""
    return QRResult(*_ops.qr(x, mode=mode))


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return SlogdetResult(*_ops.slogdet(x))


def svd(x: TensorLike, /, *, full_matrices: bool = True) -> SVDResult:
    """The singular values, descending, and vectors. Without `full_matrices`, `(U * S) @ Vh = x`."""
    return SVDResult(*_ops.svd(x, full_matrices=full_matrices))


def matrix_rank(x: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """How many singular values exceed `rtol` times the greatest; by default `max(M, N) * eps`."""
    return _ops.matrix_rank(x, () if rtol is None else (rtol,))


def pinv(x: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """The Moore-Penrose pseudo-inverse of each matrix. `rtol` is as in `matrix_rank`."""
    return _ops.pinv(x, () if rtol is None else (rtol,))


def matrix_norm(
    x: TensorLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Tensor:
    """A norm of each matrix.

    Args:
        keepdims: Keep the last two axes, with size 1.
        ord: Frobenius, nuclear, or the greatest column sum (1), singular value (2) or row sum
            (inf). Their negatives give the least.
    """
    name = "fro" if ord is None else ord if isinstance(ord, str) else f"{ord:g}"
    return _ops.matrix_norm(x, keepdims=keepdims, ord=name)  # type: ignore[arg-type]
