import numpy as np

from . import NUMBERS, Sample, row, values

SHAPES = [
    ((3,), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 4, 3), (3,)),
    ((1, 5), (5, 4)),
    ((4, 1), (1, 3)),
    ((2, 1, 3, 4), (5, 4, 2)),
    ((2, 3, 4), (4, 5)),
    ((3, 4), (2, 4, 5)),
    ((3, 0), (0, 2)),
    ((0, 3), (3, 2)),
    ((53, 300), (300, 37)),
]

row(
    "matmul",
    np.matmul,
    *(Sample(values(7, 5, dtype=dtype), values(5, 19, dtype=dtype)) for dtype in NUMBERS),
    *(Sample(values(*left), values(*right)) for left, right in SHAPES),
    Sample(values(2, 2), values(3, 2)).refused(
        r"columns as x2 has rows, got shapes \[2, 2\] and \[3, 2\]"
    ),
    Sample(values(), values(3)).refused("x1 must have rank 1 or more"),
    slack=16,
)
