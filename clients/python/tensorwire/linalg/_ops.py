# Generated from the op table by `npm run generate`. Do not edit.
"""Linear algebra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tensorwire._dtypes import DTypeLike
from tensorwire._tensor import Tensor, TensorLike, run as _run, run_many as _run_many

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "trace",
    "vector_norm",
]


def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """The triangular `L` with `L @ L^H = x`. A matrix that is not positive definite is an error.

    Args:
        upper: Give `L^H`, and read the upper triangle of `x`.
    """
    return _run("cholesky", (x,), (("upper", upper),))


def cross(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The cross products of vectors of length 3.

    Args:
        axis: The axis of the vectors, counted from the end. The other axes broadcast.
    """
    return _run("cross", (x1, x2), (("axis", axis),))


def det(x: TensorLike, /) -> Tensor:
    """The determinant of each matrix."""
    return _run("det", (x,), ())


def diagonal(x: TensorLike, /, *, offset: int = 0) -> Tensor:
    """A diagonal of each matrix.

    Args:
        offset: Which diagonal; above the main one is positive.
    """
    return _run("diagonal", (x,), (("offset", offset),))


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def eig(x: TensorLike, /) -> EigResult:
    """The eigenvalues of each matrix, as complex numbers in no set order, and its eigenvectors
    as columns of length 1."""
    return EigResult(*_run_many("eig", (x,), (), 2))


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def eigh(x: TensorLike, /) -> EighResult:
    """The eigenvalues of each Hermitian matrix, ascending, from its lower triangle, and its
    eigenvectors as columns of length 1."""
    return EighResult(*_run_many("eigh", (x,), (), 2))


def eigvals(x: TensorLike, /) -> Tensor:
    """The eigenvalues of each matrix, as complex numbers in no set order."""
    return _run("eigvals", (x,), ())


def eigvalsh(x: TensorLike, /) -> Tensor:
    """The eigenvalues of each Hermitian matrix, ascending, from its lower triangle."""
    return _run("eigvalsh", (x,), ())


def inv(x: TensorLike, /) -> Tensor:
    """The inverse of each matrix. A singular matrix is an error."""
    return _run("inv", (x,), ())


def matrix_norm(
    x: TensorLike,
    /,
    *,
    keepdims: bool = False,
    ord: Literal["1", "2", "fro", "nuc", "-1", "-2", "inf", "-inf"] = "fro",
) -> Tensor:
    """A norm of each matrix: Frobenius, nuclear, or the greatest or least column sum (1),
    singular value (2) or row sum (inf).

    Args:
        keepdims: Keep the reduced axes, with size 1.
        ord: Which norm.
    """
    return _run("matrix_norm", (x,), (("keepdims", keepdims), ("ord", ord)))


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """Each matrix multiplied by itself.

    Args:
        n: The exponent. A negative one inverts first.
    """
    return _run("matrix_power", (x,), (("n", n),))


def matrix_rank(x: TensorLike, rtol: Sequence[TensorLike], /) -> Tensor:
    """How many singular values are not zero. Singular values up to `rtol` times the greatest
    count as zero; without it, `max(M, N)` times the dtype's epsilon, or float32's for a half
    float."""
    return _run("matrix_rank", (x, *rtol), ())


def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    return _run("outer", (x1, x2), ())


def pinv(x: TensorLike, rtol: Sequence[TensorLike], /) -> Tensor:
    """The Moore-Penrose pseudo-inverse of each matrix. Singular values up to `rtol` times the
    greatest count as zero; without it, `max(M, N)` times the dtype's epsilon, or float32's for a
    half float."""
    return _run("pinv", (x, *rtol), ())


class QrResult(NamedTuple):
    Q: Tensor
    R: Tensor


def qr(x: TensorLike, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QrResult:
    """`Q` with orthonormal columns and upper triangular `R`, with `Q @ R = x`.

    Args:
        mode: `complete` makes `Q` square.
    """
    return QrResult(*_run_many("qr", (x,), (("mode", mode),), 2))


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude: 0 and -inf if it is
    singular."""
    return SlogdetResult(*_run_many("slogdet", (x,), (), 2))


def solve(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Solves `x1 @ x = x2`, where `x2` is a stack of matrices or one vector. A singular matrix
    is an error."""
    return _run("solve", (x1, x2), ())


class SvdResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def svd(x: TensorLike, /, *, full_matrices: bool = True) -> SvdResult:
    """The singular values `S`, descending, and orthonormal `U` and `Vh`, with `(U * S) @ Vh =
    x`.

    Args:
        full_matrices: Make `U` and `Vh` square.
    """
    return SvdResult(*_run_many("svd", (x,), (("full_matrices", full_matrices),), 3))


def svdvals(x: TensorLike, /) -> Tensor:
    """The singular values of each matrix, descending."""
    return _run("svdvals", (x,), ())


def trace(x: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of a diagonal of each matrix.

    Args:
        offset: Which diagonal; above the main one is positive.
        dtype: The dtype to work in. By default, integers widen to 64 bits.
    """
    return _run("trace", (x,), (("offset", offset), ("dtype", dtype)))


def vector_norm(
    x: TensorLike,
    /,
    *,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    ord: float = 2,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)`, and its limits.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
        ord: The order. It may be infinite; 0 counts the nonzeros.
    """
    return _run("vector_norm", (x,), (("axis", axis), ("keepdims", keepdims), ("ord", ord)))
