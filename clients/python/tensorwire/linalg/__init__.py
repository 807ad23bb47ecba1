"""Linear algebra: the array API's `linalg` extension."""

from .._errors import LinAlgError as LinAlgError
from .._ops import (
    matmul as matmul,
    matrix_transpose as matrix_transpose,
    tensordot as tensordot,
    vecdot as vecdot,
)
from ._norm import norm as norm
from ._ops import *
