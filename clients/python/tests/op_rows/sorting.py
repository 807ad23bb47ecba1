import numpy as np

from . import EDGES, Sample, row, values


def tied(*shape, dtype="float64", distinct=4):
    return np.floor(values(*shape, low=0, high=distinct)).astype(dtype)


def argsort(x, axis=-1, descending=False):
    if descending:
        x = -x if x.dtype.kind in "fc" else ~x
    return np.argsort(x, axis, stable=True)


def top_k(x, k, axis=-1):
    order = np.lexsort([-np.nan_to_num(x, nan=0, posinf=np.inf, neginf=-np.inf), x == x], axis)
    indices = np.take(order, range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def unique_all(x, size=None):
    found = np.unique(x, True, True, True, equal_nan=False)
    if size is None:
        return found
    return tuple(
        part if at == 2 else np.pad(part, (0, size))[:size] for at, part in enumerate(found)
    )


ODD = np.array([*EDGES, -np.nan, 1.0, 0.0])
ODD_COMPLEX = np.array([complex(a, b) for a in [np.nan, 1, -1] for b in [2, np.nan, 0]])

SORTS = [
    Sample(values(3, 7)),
    Sample(values(5, 2, 3), axis=0, descending=True),
    Sample(tied(3, 50, dtype="float32"), descending=True),
    Sample(values(2, 0)),
    Sample(ODD).values_only(),
    Sample(ODD, descending=True).values_only(),
    Sample(ODD_COMPLEX).values_only(),
    *(Sample(values(19, dtype=dtype), descending=True) for dtype in ["bool", "int8", "uint64"]),
    # Long enough to be merged in several passes, with a run left over.
    Sample(tied(2, 41_000, distinct=3000)).values_only(),
    Sample(values()).refused("axis -1 is out of range"),
]

row("argsort", argsort, *SORTS)
row(
    "sort",
    lambda x, axis=-1, **options: np.take_along_axis(x, argsort(x, axis, **options), axis),
    *SORTS,
    signed_zeros=True,
)
row(
    "top_k",
    top_k,
    Sample(values(2, 6), 3),
    Sample(tied(9, 2, dtype="int32"), 5, axis=0),
    Sample(ODD, len(ODD)).values_only(),
    Sample(values(3), 0),
    Sample(values(3), 4).refused("k must be at most"),
)
row(
    "take_along_axis",
    lambda x, indices, axis=-1: np.take_along_axis(x, indices, axis),
    Sample(values(2, 3), np.array([[2, 2, -3, 1], [0, 1, 1, -1]])),
    Sample(values(2, 3, 4), np.array([[[2], [0]]], "int32"), axis=1),
    Sample(values(3, 1), np.array([[2, 0, 2]]), axis=0),
    Sample(values(0, 3), np.array([[1]])),
    Sample(values(2, 3), np.array([[3], [0]])).refused(
        "index 3 is out of range for an axis of size 3"
    ),
    Sample(values(2, 3), np.array([0])).refused("indices must have rank 2"),
)
row(
    "searchsorted",
    np.searchsorted,
    *(Sample(np.sort(ODD), ODD.reshape(-1, 1), side=side) for side in ["left", "right"]),
    Sample(np.sort(values(100, dtype="uint64")), values(30, dtype="uint64")),
    Sample(np.array([3, 1, 2]), 2.5, sorter=[1, 2, 0]),
    Sample(values(0), values(2)),
    Sample(values(2, 2), 1).refused("x1 must have rank 1"),
)
row(
    "isin",
    np.isin,
    Sample(tied(3, 9, dtype="int64", distinct=9), tied(2, 3, dtype="int32", distinct=8)),
    Sample(ODD, np.array([np.nan, -0.0, np.inf]), invert=True),
    Sample(2, np.array([1, 2])),
    Sample(values(2), values(0)),
)
row(
    "count_nonzero",
    np.count_nonzero,
    Sample(ODD),
    Sample(tied(3, 4, dtype="complex64") * 1j, axis=0, keepdims=True),
)
row(
    "nonzero",
    lambda x, size=None: [np.pad(at, (0, size or 0))[:size] for at in np.nonzero(x)],
    Sample(tied(3, 4, 2)),
    Sample(ODD),
    Sample(np.zeros((2, 2), "bool")),
    Sample(values(0, 2)),
    *(Sample(np.array([0, 1, 1, 0, 1]), size=size) for size in [2, 5]),
    Sample(values()).refused("rank 1 or more"),
    measured=True,
)

UNIQUES = [
    Sample(values(2, 3)),
    Sample(tied(4, 5, dtype="int32")),
    Sample(ODD).values_only(),
    Sample(tied(9) + 1j * tied(9, distinct=2)).values_only(),
    Sample(values(0, 2)),
    Sample(values()),
]

row(
    "unique_all",
    unique_all,
    *UNIQUES,
    Sample(values(4), size=2),
    Sample(values(4), size=6),
    measured=True,
)
row("unique_values", lambda x: unique_all(x)[0], *UNIQUES, measured=True)
row("unique_counts", lambda x: unique_all(x)[::3], *UNIQUES, measured=True)
row("unique_inverse", lambda x: unique_all(x)[::2], *UNIQUES, measured=True)
row("count_unique", lambda x: unique_all(x)[0].size, *UNIQUES)
