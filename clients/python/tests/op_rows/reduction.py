import numpy as np

import tensorwire as tw

from . import ALL, FLOATS, NUMBERS, Sample, row, values

WITH_NAN = np.array([[1.0, np.nan, 3.0, np.nan], [2.0, 5.0, 5.0, -np.inf]])


def samples(dtypes, several_axes=True, **limits):
    yield from (
        Sample(values(3, 21, dtype=d, **limits), axis=axis) for d in dtypes for axis in (0, 1)
    )
    yield Sample(values(2, 3, 4, **limits))
    yield Sample(values(2, 3, 4, **limits), axis=-2, keepdims=True)
    yield Sample(values(2, 1, 4, **limits), keepdims=True)
    yield Sample(values(**limits))
    yield Sample(values(0, 3, **limits), axis=1)
    yield Sample(WITH_NAN, axis=1).values_only()
    yield Sample(WITH_NAN, axis=0).values_only()
    yield Sample(values(2, 3), axis=2).refused("axis 2 is out of range for a tensor of rank 2")
    if several_axes:
        yield Sample(values(2, 3, 4, **limits), axis=(0, 2))
        yield Sample(values(2, 3, **limits), axis=())
        yield Sample(values(2, 3), axis=(0, -2)).refused("must be distinct")


def spaced(x):
    """Evenly, in the same order, so that no two are within a step of finite differences."""
    return np.linspace(-2, 2, x.size)[x.argsort(None).argsort()].reshape(x.shape)


LONG = [Sample(spaced(values(2, 9001)), axis=1), Sample(spaced(values(700, 3)), axis=0)]
EMPTY = Sample(values(0, 3), axis=0)
NO_ANSWER = Sample(values(0, 3), axis=0).refused("must not be empty")

row(
    "sum",
    np.sum,
    *samples(ALL),
    *LONG,
    EMPTY,
    Sample(values(4, dtype="int8"), dtype="int8"),
    slack=8,
)
row(
    "prod",
    np.prod,
    *samples(ALL, low=0.5, high=1.5),
    EMPTY,
    Sample(np.array([[2.0, 0.0, 3.0], [0.0, 4.0, 0.0], [0.0, 0.0, 0.0]]), axis=1),
    slack=8,
)
row("mean", np.mean, *samples(FLOATS), *LONG, Sample(values(0, 3), axis=0).values_only(), slack=8)
row("max", np.max, *samples(ALL), *LONG, NO_ANSWER)
row("min", np.min, *samples(ALL), *LONG, NO_ANSWER)
row("all", np.all, *samples(ALL), EMPTY, Sample(np.array([[1, 1], [1, 0]]), axis=1))
row("any", np.any, *samples(ALL), EMPTY, Sample(np.array([[0, 0], [1, 0]]), axis=1))
row("argmax", np.argmax, *samples(["bool", *NUMBERS], several_axes=False), *LONG, NO_ANSWER)
row("argmin", np.argmin, *samples(["bool", *NUMBERS], several_axes=False), *LONG, NO_ANSWER)
row(
    "count",
    lambda x, axis: np.int64(np.size(x, axis)),
    Sample(values(2, 5), axis=1),
    call=tw.raw.count,
)
