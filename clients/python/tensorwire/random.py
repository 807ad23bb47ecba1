"""Counter-based random numbers, made on the server.

Each session has one state, which is a variable, so a traced function draws new numbers on each
call, and the same numbers that it would draw eagerly.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _devices, _dispatch, _errors, _transfer, raw
from ._connect import default_session
from ._creation import asarray
from ._dtypes import DTypeLike, as_dtype, int64, uint64
from ._ops import take, zeros
from ._session import Session
from ._tensor import Tensor, TensorLike
from ._variable import Variable

__all__ = [
    "categorical",
    "get_state",
    "integers",
    "normal",
    "permutation",
    "seed",
    "set_state",
    "uniform",
]


def _state_of(session: Session) -> Variable:
    if session.random_state is None:
        key = int.from_bytes(os.urandom(8), "little")
        # The first draw may come while tracing, where the constructor would refuse.
        state = object.__new__(Variable)
        # On the device of a scope, it would pull every later draw there.
        with _devices.device(None):
            state._hold(_transfer.upload(Tensor, np.array([key, 0], np.uint64), uint64, session))
        session.random_state = state
    return cast(Variable, session.random_state)


def _draw(op: Callable[..., tuple[Tensor, ...]], *inputs: Any, **attrs: Any) -> Tensor:
    session = _dispatch.session_of(inputs)
    # Or two threads could draw from the same state.
    with session.channel.lock:
        state = _state_of(session)
        values, advanced = op(state, *inputs, **attrs)
        state.assign(advanced)
    return values


def seed(value: int) -> None:
    """Makes the default session's draws repeatable. Without it, they start from system entropy."""
    set_state([operator.index(value) % 2**64, 0])


def get_state() -> NDArray[np.uint64]:
    """The default session's key and counter."""
    return _state_of(default_session()).numpy()


def set_state(state: TensorLike) -> None:
    """Returns to a state that `get_state` gave."""
    _state_of(default_session()).assign(asarray(state, dtype=uint64))


def uniform(
    shape: int | Sequence[int] = (),
    low: TensorLike = 0.0,
    high: TensorLike = 1.0,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Floats spread evenly from `low` up to, and not including, `high`."""
    if isinstance(low, int | float) and isinstance(high, int | float) and not low <= high:
        raise _errors.InvalidArgumentError(f"uniform: needs low <= high, got {low} and {high}")
    return _draw(raw.random_uniform, low, high, shape=shape, dtype=dtype)


def normal(
    shape: int | Sequence[int] = (),
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Normally distributed floats."""
    return _draw(raw.random_normal, mean, stddev, shape=shape, dtype=dtype)


def integers(
    shape: int | Sequence[int],
    low: TensorLike,
    high: TensorLike | None = None,
    *,
    dtype: DTypeLike = int64,
) -> Tensor:
    """Integers from `low` up to, and not including, `high`; with one bound, from 0 up to it."""
    if high is None:
        low, high = 0, low
    if isinstance(low, int) and isinstance(high, int) and as_dtype(dtype).host.kind in "iu":
        limits = np.iinfo(as_dtype(dtype).host)
        if not limits.min <= low < high <= limits.max + 1:
            raise _errors.InvalidArgumentError(
                f"integers: needs low < high within {limits.dtype}, got {low} and {high}"
            )
    return _draw(raw.random_integers, low, high, shape=shape, dtype=dtype)


def permutation(x: TensorLike) -> Tensor:
    """The integers below `x` in random order or, for a tensor, its rows in random order."""
    if isinstance(x, int | np.integer):
        if x < 0:
            raise _errors.InvalidArgumentError(f"permutation: needs a count or a tensor, got {x}")
        return _draw(raw.random_permutation, zeros(int(x), dtype=bool))
    return take(x, _draw(raw.random_permutation, raw.extent(x, 0)), axis=0)


def categorical(logits: TensorLike) -> Tensor:
    """For each row of `logits`, an index drawn with the probabilities that `softmax` gives."""
    return _draw(raw.random_categorical, logits)
