"""The functions of NumPy that the array API lacks."""

import numpy as np

import tensorwire as tw

from . import Sample, row, values

GAPS = np.array([[1, np.nan, 4, 2.5], [np.nan] * 4, [np.inf, 3, -1, 7]])
SOME_GAPS = np.array([[1, np.nan, 4, 2.5], [0.5, 3, np.nan, np.nan]])
WHOLE = np.array([4, 0, 1, 4, 9, 1])


def in_float32(reference):
    """Integers give the default float."""

    def call(x, *args, **kwargs):
        result = np.asarray(reference(x, *args, **kwargs))
        return result.astype("float32") if x.dtype.kind == "i" and result.dtype == "d" else result

    return call


for name in ("median", "nanmedian"):
    row(
        name,
        in_float32(getattr(np, name)),
        Sample(values(3, 4), axis=1),
        Sample(values(3, 2, 3), axis=(2, 0), keepdims=True),
        Sample(WHOLE),
        Sample(GAPS, axis=-1).values_only(),
        Sample(values(0)).refused("must not be empty"),
        slack=2,
    )
for name, whole in [("quantile", 1), ("percentile", 100)]:
    for prefix in ("", "nan"):
        row(
            prefix + name,
            getattr(np, prefix + name),
            Sample(values(3, 4), np.array([0.1, 0.8]) * whole, axis=1, keepdims=True),
            Sample(SOME_GAPS, 0.3 * whole, axis=1).values_only(),
            Sample(values(4), whole + 0.5).refused(f"q must be from 0 to {whole}"),
            slack=2,
        )

for name in ("nansum", "nanmean", "nanmax", "nanmin", "nanvar", "nanstd"):
    row(
        name,
        in_float32(getattr(np, name)),
        Sample(values(3, 4), axis=1),
        Sample(GAPS, axis=1, keepdims=True).values_only(),
        Sample(WHOLE),
        slack=2,
    )

row(
    "average",
    np.average,
    Sample(values(3, 4), 0, values(3, low=0.5)),
    Sample(values(3, 4), None, values(3, 4, low=0.5)),
    Sample(values(3, 4)),
    Sample(values(3, 4), 1, values(3)).refused("weights must have the shape"),
    slack=4,
)
row(
    "cov",
    np.cov,
    Sample(values(3, 4)),
    Sample(values(4), values(4, 3), rowvar=False, ddof=0),
    Sample(values(4)),
    slack=4,
)
row("corrcoef", np.corrcoef, Sample(values(4), values(4)), slack=4)

row(
    "bincount",
    lambda x, weights=None, minlength=0, size=0: np.bincount(x, weights, minlength or size),
    Sample(WHOLE, values(6)),
    Sample(WHOLE, minlength=12),
    Sample(WHOLE, size=11),
    Sample(WHOLE[:0]),
    Sample(WHOLE - 1).refused("out of range"),
    measured=True,
)
row(
    "bin_counts",
    lambda x, edges, weights=None, density=False: np.histogram(x, edges, None, density, weights)[0],
    Sample(values(6), np.array([-1.5, 0, 0.5, 1.5]), values(6)),
    Sample(GAPS, np.array([1, 2.5, 4]), density=True).values_only(),
    Sample(values(6), np.array([1.0, 0])).refused("must ascend"),
    slack=2,
)
row(
    "histogram",
    np.histogram,
    Sample(values(6), 3, (-1, 1), False, values(6)),
    Sample(values(3, 4), 3).values_only(),
    Sample(np.ones(6), 3, density=True).values_only(),
    Sample(GAPS).refused("give a range"),
    slack=2,
)
row(
    "interp",
    np.interp,
    Sample(values(3, 4), np.array([-1.5, 0, 0.5, 1.5]), values(4)),
    Sample(GAPS, np.array([1, 2.5, 2.5, 4]), values(4), left=8, right=9).values_only(),
    Sample(values(4), values(4), values(3)).refused(r"\[4\] and \[3\]"),
    slack=2,
)

row(
    "isclose",
    np.isclose,
    Sample(GAPS, GAPS[2] + 1e-6),
    Sample(GAPS, GAPS * 1.5, rtol=0.4, equal_nan=True),
    Sample(WHOLE + 2**40, 2**40, 0, 1),
)
row(
    "around",
    np.around,
    Sample(values(3, 4), 2),
    Sample(GAPS * 10, -1),
    Sample(WHOLE * 5, -1),
    signed_zeros=True,
)
row(
    "nan_to_num",
    np.nan_to_num,
    Sample(values(3, 4)),
    Sample(-GAPS.astype("float32")).values_only(),
    Sample(GAPS, nan=5, posinf=6).values_only(),
)

row(
    "split",
    np.split,
    Sample(values(3, 4), 2, 1),
    Sample(values(3, 4), [1, 9]),
    Sample(values(3, 4), [-1, 1], -1),
    Sample(values(3, 4), 3, 1).refused("does not divide into 3 parts"),
    call=lambda x, *args: tuple(tw.split(tw.ensure_shape(x, (None, 4)), *args)),
)
row(
    "dot",
    np.dot,
    Sample(values(3, 4), values(4)),
    Sample(values(3, 4), values(2, 4, 3)),
    Sample(values(), values(4)),
    slack=4,
)
row("diag", np.diag, Sample(values(3), -1), Sample(values(3, 4), 1), Sample(WHOLE))
