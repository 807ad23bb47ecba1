import numpy as np

from . import Sample, row, values
from .indexing import REPEATED


def scatter(x, indices, updates, axis=0, mode="set"):
    result, key = x.copy(), (slice(None),) * (axis % x.ndim) + (indices,)
    if mode == "set":
        result[key] = updates
    else:
        np.add.at(result, key, updates)
    return result


def segment_sum(x, ids, count):
    return scatter(np.zeros((count, *x.shape[ids.ndim :]), x.dtype), ids, x, mode="add")


def fit_like(x, like, dtype):
    result = np.empty(like.shape, dtype)
    result[...] = x
    return result


row(
    "scatter",
    scatter,
    *(
        sample
        for mode in ["set", "add"]
        for sample in [
            Sample(values(4, 2), REPEATED, values(5, 2), mode=mode),
            Sample(values(2, 3, dtype="complex128"), REPEATED, values(5), axis=-1, mode=mode),
            Sample(values(2, 4, 300, dtype="int32"), REPEATED, 7, axis=1, mode=mode),
            Sample(values(3), np.zeros(0, "int64"), values(), mode=mode),
        ]
    ),
    Sample(values(4, 19, dtype="bool"), REPEATED, values(5, 19, dtype="bool")),
    Sample(values(4, dtype="int64"), REPEATED, 2.0**24 + 1),
    Sample(values(4), np.array([4]), 0).refused("index 4 is out of range"),
    Sample(values(4), REPEATED, values(2)).refused(r"\[2\] must broadcast to \[5\]"),
    Sample(values(4), REPEATED, 1j).refused("cannot become float64"),
    slack=2,
)
row(
    "segment_sum",
    segment_sum,
    Sample(values(4, 3), np.array([2, 0, 2, 2]), 4),
    Sample(values(2, 2, dtype="int32"), np.array([[1, 0], [1, 1]]), 2),
    Sample(values(0, 3), np.zeros(0, "int64"), 2),
    Sample(values(2), np.array([0, -1]), 2).refused("index -1 is out of range"),
    Sample(values(3), np.array([0, 1]), 2).refused("shapes must agree"),
)
row(
    "fit_like",
    fit_like,
    Sample(values(1, 1, 3), values(2, 3), "float64"),
    Sample(2.7, values(2), "int32").values_only(),
    Sample(values(2, 3), values(3), "float64").refused(r"\[2, 3\] must broadcast to \[3\]"),
)
row("merge_axes", lambda x, *_: x.reshape(2, 6, 1), Sample(values(2, 3, 2, 1), 1, 2))
row(
    "ravel_index",
    lambda like, indices, axis: np.ravel_multi_index(indices, like.shape[axis:], "wrap"),
    Sample(values(2, 3, 4), [REPEATED[:, None], np.array([3, -4])], 1),
    Sample(values(2, 3), [np.array([0]), np.array([3])], 0).refused("index 3 is out of range"),
)
