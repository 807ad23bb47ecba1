"""Counter-based random numbers, made on the server.

Each session has one stream. A traced function draws new numbers on each call, and the same numbers
that it would draw eagerly.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._connect import default_session
from .._creation import asarray
from .._dtypes import DTypeLike, int64, uint64
from .._hints import hinted, shape_first
from .._ops import zeros
from .._tensor import Tensor, TensorLike, run
from .._variable import Variable
from . import _ops
from ._ops import categorical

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


normal = shape_first(_ops.normal)
uniform = shape_first(_ops.uniform)


def _state() -> Variable:
    session = default_session()
    spec = session.spec(uint64, (2,), session.default_device)
    state = Variable._wrap(spec, next(session.channel.ids))
    session.channel.post("random_state", state._id)
    return state


def seed(value: int) -> None:
    """Makes the default session's draws repeatable. Without it, they start from system entropy."""
    default_session().channel.post("seed", operator.index(value) % 2**64)


def get_state() -> NDArray[np.uint64]:
    """The default session's key and counter."""
    return _state().numpy()


def set_state(state: TensorLike) -> None:
    """Returns to a state that `get_state` gave."""
    _state().assign(asarray(state, dtype=uint64))


@shape_first
@hinted
def integers(
    shape: int | Tensor | Sequence[int | Tensor],
    low: TensorLike,
    high: TensorLike | None = None,
    *,
    dtype: DTypeLike = int64,
) -> Tensor:
    """Integers from `low` up to, and not including, `high`; with one bound, from 0 up to it."""
    if high is None:
        low, high = 0, low
    return run("random_integers", (low, high), (("shape", shape), ("dtype", dtype)))


def permutation(x: TensorLike) -> Tensor:
    """The integers below `x` in random order or, for a tensor, its rows in random order."""
    x = int(x) if isinstance(x, int | np.integer) else x
    if isinstance(x, int) or (isinstance(x, Tensor) and x.ndim == 0):
        return run("random_permutation", (zeros(x, dtype=bool),))
    return run("random_shuffle", (x,))
