"""NumPy's one name for both kinds of norm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import InvalidArgumentError
from .._hints import hinted
from .._ops import expand_dims, moveaxis
from .._tensor import Tensor, TensorLike
from ._ops import matrix_norm, vector_norm


@hinted
def norm(
    x: TensorLike,
    /,
    ord: float | str | None = None,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
) -> Tensor:
    """`matrix_norm` for an `ord` and two axes or a matrix, and otherwise `vector_norm`."""
    order: Any = 2 if ord is None else ord
    pair: Any = (0, 1) if axis is None and np.ndim(x) > 1 else axis
    if ord is None or np.size(pair) != 2:
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=order)
    if axis is None and np.ndim(x) > 2:
        raise InvalidArgumentError(
            "norm: with an ord, x must be a vector or a matrix, or have an axis"
        )
    norms = matrix_norm(moveaxis(x, pair, (-2, -1)), ord=order)
    return expand_dims(norms, pair) if keepdims else norms
