# Generated from the op table by `npm run generate`. Do not edit.
"""Ops for neural nets. Channels come last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorwire._tensor import Tensor, TensorLike, run as _run, run_many as _run_many

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv1d_transpose",
    "conv2d",
    "conv2d_transpose",
    "elu",
    "embedding",
    "gelu",
    "huber_loss",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "max_pool1d",
    "max_pool2d",
    "moments",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid_cross_entropy",
    "silu",
    "softmax",
    "softmax_cross_entropy",
    "softplus",
    "sparse_softmax_cross_entropy",
    "squared_error",
]


def avg_pool1d(
    x: TensorLike,
    window: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    padding: str | int | Sequence[int | Sequence[int]] = "VALID",
) -> Tensor:
    """The mean of each window, not counting padding.

    Args:
        window: The window's size.
        strides: The step between windows; by default, their size.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
    """
    return _run(
        "avg_pool1d", (x,), (("window", window), ("strides", strides), ("padding", padding))
    )


def avg_pool2d(
    x: TensorLike,
    window: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    padding: str | int | Sequence[int | Sequence[int]] = "VALID",
) -> Tensor:
    """The mean of each window, not counting padding.

    Args:
        window: The window's size.
        strides: The step between windows; by default, their size.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
    """
    return _run(
        "avg_pool2d", (x,), (("window", window), ("strides", strides), ("padding", padding))
    )


def batch_norm(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    scale: TensorLike | None = None,
    offset: TensorLike | None = None,
    epsilon: float = 0.00001,
) -> Tensor:
    """Normalises each channel with the given statistics: the batch's `moments` in training, and
    their running averages afterwards.

    Args:
        epsilon: Added to the variance.
    """
    return _run(
        "batch_norm",
        (x, mean, variance, 1 if scale is None else scale, 0 if offset is None else offset),
        (("epsilon", epsilon),),
    )


def conv1d(
    x: TensorLike,
    filters: TensorLike,
    strides: int | Sequence[int] = 1,
    padding: str | int | Sequence[int | Sequence[int]] = "SAME",
    dilations: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates `[batch, width, in]` with filters `[width, in / groups, out]`.

    Args:
        strides: The step between windows.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
        dilations: The step within a window.
        groups: Splits the channels into groups that do not mix.
    """
    return _run(
        "conv1d",
        (x, filters),
        (("strides", strides), ("padding", padding), ("dilations", dilations), ("groups", groups)),
    )


def conv1d_transpose(
    x: TensorLike,
    filters: TensorLike,
    strides: int | Sequence[int] = 1,
    padding: str | int | Sequence[int | Sequence[int]] = "SAME",
    dilations: int | Sequence[int] = 1,
    output_size: int | Sequence[int] | None = None,
) -> Tensor:
    """The transpose of `conv1d` with the same filters, which here read `[width, out, in]`.

    Args:
        strides: The step between windows.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
        dilations: The step within a window.
        output_size: The spatial sizes of the result, where strides leave a choice.
    """
    return _run(
        "conv1d_transpose",
        (x, filters),
        (
            ("strides", strides),
            ("padding", padding),
            ("dilations", dilations),
            ("output_size", output_size),
        ),
    )


def conv2d(
    x: TensorLike,
    filters: TensorLike,
    strides: int | Sequence[int] = 1,
    padding: str | int | Sequence[int | Sequence[int]] = "SAME",
    dilations: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates `[batch, height, width, in]` with filters `[height, width, in / groups, out]`.

    Args:
        strides: The step between windows.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
        dilations: The step within a window.
        groups: Splits the channels into groups that do not mix.
    """
    return _run(
        "conv2d",
        (x, filters),
        (("strides", strides), ("padding", padding), ("dilations", dilations), ("groups", groups)),
    )


def conv2d_transpose(
    x: TensorLike,
    filters: TensorLike,
    strides: int | Sequence[int] = 1,
    padding: str | int | Sequence[int | Sequence[int]] = "SAME",
    dilations: int | Sequence[int] = 1,
    output_size: int | Sequence[int] | None = None,
) -> Tensor:
    """The transpose of `conv2d` with the same filters, which here read `[height, width, out,
    in]`.

    Args:
        strides: The step between windows.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
        dilations: The step within a window.
        output_size: The spatial sizes of the result, where strides leave a choice.
    """
    return _run(
        "conv2d_transpose",
        (x, filters),
        (
            ("strides", strides),
            ("padding", padding),
            ("dilations", dilations),
            ("output_size", output_size),
        ),
    )


def elu(x: TensorLike, alpha: float = 1) -> Tensor:
    """`x` where it is positive, and `alpha * expm1(x)` elsewhere.

    Args:
        alpha: The limit below zero, negated.
    """
    return _run("elu", (x,), (("alpha", alpha),))


def embedding(table: TensorLike, ids: TensorLike) -> Tensor:
    """The rows of `table` at `ids`. An id out of range is an error."""
    return _run("embedding", (table, ids), ())


def gelu(x: TensorLike, approximate: bool = False) -> Tensor:
    """`x` times the standard normal distribution function at `x`.

    Args:
        approximate: Use the tanh formula, as GPT-2 does.
    """
    return _run("gelu", (x,), (("approximate", approximate),))


def huber_loss(predictions: TensorLike, targets: TensorLike, delta: float = 1) -> Tensor:
    """For each element, half the squared error up to `delta`, and linear beyond.

    Args:
        delta: Where the loss turns linear.
    """
    return _run("huber_loss", (predictions, targets), (("delta", delta),))


def layer_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    offset: TensorLike | None = None,
    axis: int | Sequence[int] = -1,
    epsilon: float = 0.00001,
) -> Tensor:
    """Gives each row mean 0 and variance 1, then multiplies by `scale` and adds `offset`.

    Args:
        axis: The axes to normalise over.
        epsilon: Added to the variance.
    """
    return _run(
        "layer_norm",
        (x, 1 if scale is None else scale, 0 if offset is None else offset),
        (("axis", axis), ("epsilon", epsilon)),
    )


def leaky_relu(x: TensorLike, alpha: float = 0.2) -> Tensor:
    """`x` where it is positive, and `alpha * x` elsewhere.

    Args:
        alpha: The slope below zero.
    """
    return _run("leaky_relu", (x,), (("alpha", alpha),))


def log_sigmoid(x: TensorLike) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return _run("log_sigmoid", (x,), ())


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


def max_pool1d(
    x: TensorLike,
    window: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    padding: str | int | Sequence[int | Sequence[int]] = "VALID",
) -> Tensor:
    """The greatest element of each window. In a tie the gradient goes to the first.

    Args:
        window: The window's size.
        strides: The step between windows; by default, their size.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
    """
    return _run(
        "max_pool1d", (x,), (("window", window), ("strides", strides), ("padding", padding))
    )


def max_pool2d(
    x: TensorLike,
    window: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    padding: str | int | Sequence[int | Sequence[int]] = "VALID",
) -> Tensor:
    """The greatest element of each window. In a tie the gradient goes to the first.

    Args:
        window: The window's size.
        strides: The step between windows; by default, their size.
        padding: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a count or
            a pair (before, after).
    """
    return _run(
        "max_pool2d", (x,), (("window", window), ("strides", strides), ("padding", padding))
    )


class MomentsResult(NamedTuple):
    mean: Tensor
    variance: Tensor


def moments(x: TensorLike, axis: int | Sequence[int] | None = None) -> MomentsResult:
    """The mean and the variance, for `batch_norm`.

    Args:
        axis: The axes to reduce; by default, all but the channels.
    """
    return MomentsResult(*_run_many("moments", (x,), (("axis", axis),), 2))


def relu(x: TensorLike) -> Tensor:
    """`maximum(x, 0)` for each element. Its gradient at 0 is 0."""
    return _run("relu", (x,), ())


def relu6(x: TensorLike) -> Tensor:
    """`x` clipped to the range 0 to 6."""
    return _run("relu6", (x,), ())


def rms_norm(
    x: TensorLike,
    scale: TensorLike | None = None,
    axis: int | Sequence[int] = -1,
    epsilon: float = 0.00001,
) -> Tensor:
    """Divides each row by its root mean square, then multiplies by `scale`.

    Args:
        axis: The axes to normalise over.
        epsilon: Added to the variance.
    """
    return _run(
        "rms_norm", (x, 1 if scale is None else scale), (("axis", axis), ("epsilon", epsilon))
    )


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    mask: TensorLike | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale) @ value` on `[..., length, depth]`. A bool `mask` is
    true, and an integer one 1, where a query may look; a float one is added to the scores. A
    query that may look nowhere gives zeros.

    Args:
        causal: Hide later keys. The last query lines up with the last key, as a cache of keys
            needs.
        scale: By default, 1 / sqrt(depth).
    """
    return _run(
        "scaled_dot_product_attention",
        (query, key, value, True if mask is None else mask),
        (("causal", causal), ("scale", scale)),
    )


def selu(x: TensorLike) -> Tensor:
    """The self-normalising, scaled `elu`."""
    return _run("selu", (x,), ())


def sigmoid_cross_entropy(logits: TensorLike, labels: TensorLike) -> Tensor:
    """For each element, the binary cross-entropy of a logit with the probability in `labels`."""
    return _run("sigmoid_cross_entropy", (logits, labels), ())


def silu(x: TensorLike) -> Tensor:
    """`x * sigmoid(x)`, also called swish."""
    return _run("silu", (x,), ())


def softmax(x: TensorLike, axis: int | Sequence[int] = -1) -> Tensor:
    """Turns logits into probabilities: `exp(x) / sum(exp(x))`, without overflow.

    Args:
        axis: The axis of the classes.
    """
    return _run("softmax", (x,), (("axis", axis),))


def softmax_cross_entropy(logits: TensorLike, labels: TensorLike) -> Tensor:
    """For each row of `logits`, the cross-entropy with the probabilities in `labels`."""
    return _run("softmax_cross_entropy", (logits, labels), ())


def softplus(x: TensorLike) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    return _run("softplus", (x,), ())


def sparse_softmax_cross_entropy(logits: TensorLike, labels: TensorLike) -> Tensor:
    """For each row of `logits`, the negative log-probability of its label. A label out of range
    is an error."""
    return _run("sparse_softmax_cross_entropy", (logits, labels), ())


def squared_error(predictions: TensorLike, targets: TensorLike) -> Tensor:
    """`(predictions - targets) ** 2` for each element."""
    return _run("squared_error", (predictions, targets), ())
