import numpy as np

from . import ALL, Sample, row, values


def key_of(rank, axes, starts, stops, steps):
    key = [slice(None)] * rank
    for axis, *bounds in zip(axes, starts, stops, steps, strict=True):
        key[axis] = slice(*bounds)
    return tuple(key)


def unslice(x, like, *ranges):
    result = np.zeros_like(like)
    result[key_of(like.ndim, *ranges)] = x
    return result


def untake(x, indices, like, axis):
    result = np.zeros_like(like)
    np.add.at(result, (slice(None),) * axis + (indices,), x)
    return result


REPEATED = np.array([2, 0, -1, 2, 2])

row(
    "slice",
    lambda x, *ranges: x[key_of(x.ndim, *ranges)],
    Sample(values(5, 6), [0, -1], [1, None], [None, -1], [2, 1]),
    Sample(values(5, 6), [1], [100], [None], [-2]),
    Sample(values(5, 6), [0], [4], [2], [1]),
    Sample(values(5), [0], [0], [1], [0]).refused("must not be 0"),
)
row(
    "unslice", unslice, Sample(values(2, 3), values(5, 6), [0, 1], [1, None], [None, None], [2, -2])
)
row(
    "take",
    np.take,
    *(Sample(values(4, 19, dtype=dtype), REPEATED, axis=0) for dtype in ALL),
    Sample(values(2, 4, 3), REPEATED.astype("int32"), axis=1),
    Sample(values(3, 4), np.array([[0, 1], [3, 3]], "uint8"), axis=-1),
    Sample(values(4), np.zeros(0, "int64")),
    Sample(values(4), np.array([0, 4])).refused("index 4 is out of range for an axis of size 4"),
    Sample(values(4), np.array([-5])).refused("index -5 is out of range"),
    Sample(values(0), np.array([0])).refused("index 0 is out of range"),
    Sample(values(4), values(2)).refused("indices must have an integer dtype"),
)
row(
    "untake",
    untake,
    Sample(values(5, 300), REPEATED, values(4, 300), axis=0),
    Sample(values(2, 5), REPEATED, values(2, 3), axis=1),
)
row("steps_from", lambda start, n, step: start + step * np.arange(n), Sample(7, 4, -2))
row(
    "slice_at",
    lambda x, start, axis, n, step=1: np.take(x, start + step * np.arange(n), axis),
    Sample(values(6, 3), 2, 0, 3),
    Sample(values(2, 7), 6, 1, 3, step=-3),
    Sample(values(4), 2, 0, 3).refused("index 4 is out of range"),
)


def spelled(key, indices):
    """The key as Python reads it."""
    given = iter(indices)
    return eval(f"np.s_[{key.replace('?', 'next(given)')}]", {"np": np, "given": given})


def index_put(x, key, indices, value):
    result = x.copy()
    result[spelled(key, indices)] = value
    return result


row(
    "index",
    lambda x, key, indices: x[spelled(key, indices)],
    Sample(values(4, 3, 5), "1:, None, ..., ::-2", []),
    Sample(values(4, 3, 5), "-1, :, ?", [REPEATED]),
    Sample(values(4, 3, 5), "?, 1:, ?", [REPEATED, np.array([[1], [4]])]),
    Sample(values(4), "4", []).refused("index 4 is out of range for an axis of size 4"),
    Sample(values(4), "::0", []).refused("step must not be 0"),
    Sample(values(4), "?", []).refused("needs 1 indices, got 0"),
    Sample(values(4), "1;2", []).refused("is not an int, a slice"),
    Sample(values(4), "?", [values(2)]).refused("must hold ints or bools"),
)
row(
    "index_put",
    index_put,
    Sample(values(4, 3, 5), "1:, ..., ::-2", [], values(3)),
    Sample(values(4, 3, 5), "-1, :, ?", [REPEATED], values(5, 3)),
    Sample(values(4, 3), "?", [np.array([True, False, True, True])], values(3)),
    Sample(values(4, 3), "0", [], values(2)).refused(r"\[2\] must broadcast to \[3\]"),
)
