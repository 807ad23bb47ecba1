"""Linear algebra: the array API's `linalg` extension."""

from tensorwire._errors import LinAlgError as LinAlgError
from tensorwire._ops import matmul as matmul, matrix_transpose as matrix_transpose, vecdot as vecdot
from tensorwire._products import tensordot as tensordot

from ._ops import (
    cholesky as cholesky,
    cross as cross,
    det as det,
    diagonal as diagonal,
    eigvals as eigvals,
    eigvalsh as eigvalsh,
    inv as inv,
    matrix_power as matrix_power,
    outer as outer,
    solve as solve,
    svdvals as svdvals,
    trace as trace,
    vector_norm as vector_norm,
)
from ._wrappers import (
    eig as eig,
    eigh as eigh,
    matrix_norm as matrix_norm,
    matrix_rank as matrix_rank,
    pinv as pinv,
    qr as qr,
    slogdet as slogdet,
    svd as svd,
)
