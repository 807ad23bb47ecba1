import numpy as np

from . import Sample, row


def exact(rows, columns, extreme, dtype="float32"):
    """Each block is whole multiples of one power of two, the greatest of which sets its scale."""
    steps = np.arange(rows * columns).reshape(rows, columns) * 7 % abs(extreme) - 3
    steps[::16] = extreme
    return (steps * 2.0 ** np.arange(columns)).astype(dtype)


row(
    "quantize",
    lambda w, *_, **__: w.astype("float32"),
    Sample(exact(64, 19, 127)),
    Sample(exact(32, 3, -8).T, 4, 16, axis=1),
    Sample(exact(32, 2, 127, "float64")).values_only(),
    Sample(exact(0, 3, 127)),
    Sample(exact(48, 2, 127)).refused("blocks of 32 do not fit the axis of size 48"),
    check_gradient=False,
)
