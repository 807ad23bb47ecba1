# Generated from the op table by `npm run generate`. Do not edit.
"""Ops for neural nets. Channels come last."""

from __future__ import annotations

from collections.abc import Sequence

from tensorwire._dispatch import run as _run
from tensorwire._tensor import Tensor, TensorLike

__all__ = ["log_softmax", "logsumexp", "relu", "softmax", "sparse_softmax_cross_entropy"]


def log_softmax(x: TensorLike, axis: int | Sequence[int] = -1) -> Tensor:
    """The logarithm of `softmax`, without overflow or underflow.

    Args:
        axis: The axis of the classes.
    """
    return _run("log_softmax", (x,), (("axis", axis),))


def logsumexp(
    x: TensorLike, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Tensor:
    """`log(sum(exp(x)))`, without overflow.

    Args:
        axis: The axes to reduce; by default, all of them.
        keepdims: Keep the reduced axes, with size 1.
    """
    return _run("logsumexp", (x,), (("axis", axis), ("keepdims", keepdims)))


def relu(x: TensorLike) -> Tensor:
    """`maximum(x, 0)` for each element. Its gradient at 0 is 0."""
    return _run("relu", (x,), ())


def softmax(x: TensorLike, axis: int | Sequence[int] = -1) -> Tensor:
    """Turns logits into probabilities: `exp(x) / sum(exp(x))`, without overflow.

    Args:
        axis: The axis of the classes.
    """
    return _run("softmax", (x,), (("axis", axis),))


def sparse_softmax_cross_entropy(logits: TensorLike, labels: TensorLike) -> Tensor:
    """For each row of `logits`, the negative log-probability of its label. A label out of range
    is an error."""
    return _run("sparse_softmax_cross_entropy", (logits, labels), ())
