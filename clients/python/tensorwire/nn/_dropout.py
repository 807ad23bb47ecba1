"""The one layer that has state: the session's random numbers."""

from .. import _errors, random, raw
from .._creation import asarray
from .._tensor import Tensor, TensorLike


def dropout(x: TensorLike, rate: TensorLike, training: bool = True) -> Tensor:
    """Zeroes each element with probability `rate`, and scales the rest to keep the mean."""
    if isinstance(rate, int | float) and not 0 <= rate <= 1:
        raise _errors.InvalidArgumentError(f"dropout: rate must be from 0 to 1, got {rate}")
    return random._draw(raw.random_dropout, x, rate) if training else asarray(x)
