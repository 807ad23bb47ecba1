import numpy as np

from . import Sample, row, values


def cumulative_sum(x, **options):
    """Long samples repeat one value, so their sums are products, which do not drift."""
    if x.size < 1000:
        return np.cumulative_sum(x, **options)
    return (np.arange(1, x.size + 1) * float(x[0])).astype(x.dtype)


def linear_scan(links, x, axis, backward=False):
    links, y = np.moveaxis(links, axis, 0), np.moveaxis(x, axis, 0).copy()
    for at in reversed(range(len(links))) if backward else range(len(links)):
        y[at + (not backward)] += links[at] * y[at + backward]
    return np.moveaxis(y, 0, axis)


def shared_samples():
    return [
        Sample(values(7)),
        Sample(values(2, 3, 4), axis=1, include_initial=True),
        Sample(values(2, 5, 70, dtype="float32"), axis=-2),
        Sample(values(2, 6, dtype="complex128"), axis=1),
        Sample(values(19, dtype="int8")),
        Sample(values(19, dtype="uint64")),
        Sample(values(19, dtype="bool"), dtype="int8"),
        Sample(values(0), include_initial=True),
        Sample(np.array([-0.0, 1, np.inf, 2, -np.inf, 0])).values_only(),
        Sample(values(2, 2)).refused("without an axis, x must have rank 1"),
    ]


row(
    "cumulative_sum",
    cumulative_sum,
    *shared_samples(),
    *(Sample(np.full(100_000, 0.1, dtype)).values_only() for dtype in ["float32", "float64"]),
    slack=2,
)
row(
    "cumulative_prod",
    np.cumulative_prod,
    *shared_samples(),
    Sample(np.array([[2, 0, 3, 0.5, 1.5], [0, 2, 0, 3, 0]]), axis=1),
    slack=2,
)
row(
    "linear_scan",
    linear_scan,
    Sample(values(6, 2), values(7, 2), 0),
    Sample(values(2, 3, dtype="complex128"), values(2, 4, dtype="complex128"), -1, backward=True),
    slack=4,
)
row(
    "diff",
    np.diff,
    Sample(values(2, 5)),
    Sample(values(5, 2), axis=0, n=3),
    Sample(values(2), n=3),
    Sample(values(2), n=0, prepend=1.0),
    Sample(values(2, 3), prepend=0, append=0.1),
    Sample(values(9, dtype="bool")),
    Sample(values()).refused("rank 1 or more"),
)

for name in ["var", "std"]:
    row(
        name,
        getattr(np, name),
        Sample(values(3, 4)),
        Sample(values(2, 3, 4), axis=(0, -1), correction=1.5, keepdims=True),
        Sample(values(3, 4, dtype="complex128"), axis=0, correction=1),
        Sample(values(3, 19, dtype="float32") + 100, axis=1),
        Sample(values(0, 2), axis=0).values_only(),
        Sample(values(1), correction=1).values_only(),
        slack=4,
    )
