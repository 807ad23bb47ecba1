import numpy as np

import tensorwire as tw

from . import Sample, row, values


def recurrence(start, xs):
    ys = []
    for x in xs:
        ys.append(start * x)
        start = np.tanh(start + x)
    return start, np.stack(ys)


row(
    "vmap",
    lambda x, y: np.stack([np.tanh(each @ y) for each in x]),
    Sample(values(4, 3), values(3, 2)),
    call=lambda x, y: tw.vmap(lambda each: tw.tanh(each @ y))(x),
    slack=4,
)
row(
    "scan",
    recurrence,
    Sample(values(2), values(3, 2)),
    call=lambda start, xs: tw.scan(lambda c, x: (tw.tanh(c + x), c * x), start, xs),
    slack=4,
)
row(
    "jacobian",
    lambda x: np.diag(3 * x**2),
    Sample(values(3)),
    call=tw.jacobian(lambda x: x * x * x),
    slack=2,
)
row(
    "checkpoint",
    lambda x, y: np.tanh(x) * y,
    Sample(values(2, 3), values(3)),
    call=tw.checkpoint(lambda x, y: tw.tanh(x) * y),
    slack=2,
)
row(
    "barrier",
    lambda x: x,
    *(Sample(values(2, 3, dtype=d)) for d in ["float64", "complex128", "int32"]),
)
