"""All that the device suite uses of `scipy.special`, for a host that has no SciPy."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

erf = np.vectorize(math.erf, otypes=[float])
erfc = np.vectorize(math.erfc, otypes=[float])


def ndtr(x: Array) -> Array:
    return np.asarray(erfc(-x / math.sqrt(2)) / 2)


def log_expit(x: Array) -> Array:
    return np.asarray(-np.logaddexp(0, -x))


def expit(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def huber(delta: float, x: Array) -> Array:
    return np.where(abs(x) <= delta, x * x / 2, delta * (abs(x) - delta / 2))


def logsumexp(x: Array, axis: int | None = None) -> Array:
    return np.asarray(np.logaddexp.reduce(x, axis))


def log_softmax(x: Array, axis: int | None = None) -> Array:
    shifted = x - np.max(x, axis, keepdims=True)
    return np.asarray(shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True)))


def softmax(x: Array, axis: int | None = None) -> Array:
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return np.asarray(weights / np.sum(weights, axis, keepdims=True))
