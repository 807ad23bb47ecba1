import numpy as np
from scipy import special

from . import FLOATS, NUMBERS, Sample, row, unary_row, values

HUGE = np.array([[1000.0, 0.0, -1000.0], [-1e4, -1e4 + 1, -1e4]])
MASKED = np.array([[0.0, -np.inf, 1.0]])


def logit_samples():
    yield from (Sample(values(3, 21, dtype=dtype), axis=-1) for dtype in FLOATS)
    yield Sample(values(4, 3, 2), axis=1)
    yield Sample(values(2, 5000), axis=-1)
    yield Sample(HUGE, axis=-1).values_only()
    yield Sample(MASKED, axis=-1).values_only()
    yield Sample(values(3, dtype="int32"), axis=0).refused("floating-point dtype, got int32")


def cross_entropy(logits, labels):
    return -np.take_along_axis(special.log_softmax(logits, -1), labels[..., None], -1)[..., 0]


unary_row("relu", lambda x: np.maximum(x, 0), dtypes=NUMBERS, signed_zeros=False)
row("softmax", special.softmax, *logit_samples(), slack=4)
row("log_softmax", special.log_softmax, *logit_samples(), slack=4)
row(
    "logsumexp",
    special.logsumexp,
    *logit_samples(),
    Sample(np.array([[-np.inf, -np.inf], [np.inf, 0.0]]), axis=1).values_only(),
    slack=4,
)
row(
    "sparse_softmax_cross_entropy",
    cross_entropy,
    *(Sample(values(3, 21, dtype=dtype), np.array([20, 0, 7])) for dtype in FLOATS),
    Sample(np.array([[1.0, 2, 3], [-5, -4, -3], [2, 0, -1]]), np.array([1, 0, 1], "int32")),
    Sample(values(2, 2, 3), np.array([[0, 1], [2, 2]])),
    Sample(HUGE, np.array([2, 1])).values_only(),
    Sample(MASKED, np.array([2])).values_only(),
    Sample(values(2, 3), np.array([0, 3])).refused("index 3 is out of range for an axis of size 3"),
    Sample(values(2, 3), np.array([0, -1])).refused("index -1 is out of range"),
    Sample(values(2, 3), np.array([0])).refused(r"labels must have shape \[2\]"),
    slack=4,
)
row(
    "label_mask",
    lambda x, labels: np.eye(x.shape[-1])[labels],
    Sample(values(2, 3), np.array([2, 0])),
)
