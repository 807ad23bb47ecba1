import numpy as np

from . import Sample, row, values


def arange(*bounds, dtype=None):
    exact = np.arange(*bounds, dtype=dtype if dtype == "uint64" else None)
    return exact.astype(dtype or ("float32" if exact.dtype.kind == "f" else "int64"))


def linspace(start, stop, num, dtype=None, **options):
    default = start.dtype if isinstance(start, np.ndarray) else np.result_type("float32", stop)
    return np.linspace(start, stop, num, dtype=dtype or default, **options)


def one_hot(indices, num_classes, axis=-1, dtype="float32"):
    return np.moveaxis(np.eye(num_classes, dtype=dtype)[indices], -1, axis)


row(
    "arange",
    arange,
    Sample(5),
    Sample(5.0),
    Sample(10, -3, -4),
    Sample(3, 2),
    Sample(0, 1, 0.1),
    Sample(-5, 5, 3, dtype="int8"),
    Sample(2**53, 2**53 + 3),
    Sample(2**62, 2**62 + 3),
    Sample(2**64 - 4, 2**64 - 1, dtype="uint64"),
    Sample(0, 5, 0).refused("step must not be 0"),
    Sample(np.inf).refused("cannot count"),
    Sample(300, dtype="uint8").refused("299 is outside the range of uint8"),
)
row(
    "linspace",
    linspace,
    Sample(0, 1, 7),
    Sample(values(), values(), 5),
    Sample(values(), values(), 4, endpoint=False),
    Sample(0.1, 0.7, 1, dtype="float64"),
    Sample(0, 1, 0),
    Sample(0, 1 + 2j, 3),
    Sample(-5, 5, 4, dtype="int32"),
    Sample(values(2), 1, 3).refused("start must have rank 0"),
)
row(
    "meshgrid",
    np.meshgrid,
    Sample(values(2), values(3), values(4)),
    Sample(values(2), values(0), indexing="ij"),
    Sample(values(3)),
    Sample(values(2, 2)).refused("must have rank 1"),
)
row(
    "eye",
    lambda *sizes, k=0, dtype="float32": np.eye(*sizes, k=k, dtype=dtype),
    Sample(3),
    Sample(2, 5, k=1, dtype="bool"),
    Sample(4, 2, k=-3, dtype="complex64"),
    Sample(0),
    Sample(2, k=2**53),
    Sample(2, k=10**30),
)
for name in ["tril", "triu"]:
    row(
        name,
        getattr(np, name),
        Sample(values(2, 3, 4)),
        Sample(values(4, 3, dtype="complex128"), k=-1),
        Sample(np.full((3, 3), np.nan, "float32"), k=1),
        Sample(values(3, 3, dtype="bool"), k=9),
        Sample(values(3)).refused("rank 2 or more"),
    )
row(
    "one_hot",
    one_hot,
    Sample(np.array([[2, 0], [1, 2]]), 3),
    Sample(np.array([2, 0], "int32"), 4, axis=0, dtype="bool"),
    Sample(np.array([3]), 3).refused("index 3 is out of range"),
    Sample(np.array([-1]), 3).refused("index -1 is out of range"),
)
row("empty", lambda shape: np.zeros(shape, "float32"), Sample((2, 3)))
row("empty_like", np.zeros_like, Sample(values(2, 3)), Sample(values(2), dtype="int32"))
row(
    "full_like",
    np.full_like,
    Sample(values(2, 3), values()),
    Sample(values(2), 0.1),
    Sample(values(2, dtype="int64"), 2.0**24 + 1),
    Sample(values(2), values(dtype="complex64")).refused("cannot become float64"),
    Sample(values(2), 2**53 + 1, dtype="int64").values_only(),
    Sample(values(2, dtype="uint8"), 300).refused("300 is outside the range of uint8"),
)
row("shape", lambda x: np.array(x.shape, "int64"), Sample(values(2, 0, 3)), Sample(values()))
row(
    "positions",
    lambda x, axis=None: (
        np.arange(x.size).reshape(x.shape) if axis is None else np.arange(x.shape[axis])
    ),
    Sample(values(2, 3)),
    Sample(values(2, 3), axis=-1),
)
