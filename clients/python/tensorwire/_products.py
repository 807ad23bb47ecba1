"""Products whose Python arguments do not map one to one onto their op's."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index

from . import raw
from ._errors import InvalidArgumentError
from ._tensor import Tensor, TensorLike

_MOST_AXES = 32


def einsum(equation: str, /, *operands: TensorLike, optimize: object = None) -> Tensor:
    """A sum of products in Einstein's notation, such as `einsum("ij,jk->ik", a, b)`.

    Args:
        equation: As in NumPy, with `...`, repeated labels, and an output that may be left out.
        operands: One for each term.
        optimize: Has no effect, since the order of the products is always chosen for you.
    """
    return raw.einsum(operands, equation)


def tensordot(
    x1: TensorLike, x2: TensorLike, /, *, axes: int | Sequence[int | Sequence[int]] = 2
) -> Tensor:
    """Sums products over pairs of axes. The result has the other axes of `x1`, then of `x2`.

    Args:
        axes: The axes of `x1` and their partners in `x2`. A count pairs the last with the first.
    """
    if isinstance(axes, Sequence):
        if len(axes) != 2:
            raise InvalidArgumentError(f"tensordot: axes must be a count or a pair, got {axes!r}")
        return raw.tensordot(x1, x2, axes[0], axes[1])
    count = index(axes)
    if not 0 <= count <= _MOST_AXES:
        raise InvalidArgumentError(f"tensordot: axes must be from 0 to {_MOST_AXES}, got {count}")
    return raw.tensordot(x1, x2, range(-count, 0), range(count))
