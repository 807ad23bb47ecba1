"""The one layer that has state: the session's random numbers."""

from .._creation import asarray
from .._tensor import Tensor, TensorLike, run


def dropout(x: TensorLike, rate: TensorLike, training: bool = True) -> Tensor:
    """Zeroes each element with probability `rate`, and scales the rest to keep the mean."""
    return run("random_dropout", (x, rate)) if training else asarray(x)
