"""Roots, powers, exponentials and trigonometry."""

import math

import numpy as np

import tensorwire as tw

from . import EDGES, FLOATS, Sample, binary_row, complex_samples, row, unary_row, values

PARTS = [0.0, -0.0, 0.5, -2.0, np.inf, -np.inf, np.nan]
SPECIAL = np.array([complex(re, im) for re in PARTS for im in PARTS])
TINY = np.array([1e-20 + 3e-20j, -1e-9 + 1e-12j])

DOMAINS = {
    "sqrt": (0.1, 50),
    "exp": (-5, 5),
    "log": (0.1, 50),
    "log2": (0.1, 50),
    "log10": (0.1, 50),
    "sin": (-9, 9),
    "cos": (-9, 9),
    "tan": (-1.3, 1.3),
    "asin": (-0.9, 0.9),
    "acos": (-0.9, 0.9),
    "atan": (-4, 4),
    "sinh": (-4, 4),
    "cosh": (-4, 4),
    "tanh": (-4, 4),
    "asinh": (-4, 4),
    "acosh": (1.1, 9),
    "atanh": (-0.9, 0.9),
}


def precisely(f):
    """Computes in double precision, and rounds to the dtype of the arguments."""

    def reference(*args):
        dtype = np.result_type(*args)
        wide = np.promote_types(dtype, np.float64)
        return np.asarray(f(*(np.asarray(x, wide) for x in args))).astype(dtype)

    return reference


for name, (low, high) in DOMAINS.items():
    special = Sample(SPECIAL).values_only()
    unary_row(name, precisely(getattr(np, name)), *complex_samples(), special, low=low, high=high)


def with_series_near_zero(f, second):
    """NumPy's complex expm1 and log1p lose small arguments."""
    return precisely(lambda x: np.where((abs(x) < 1e-8) & (x != 0), x + second * x * x, f(x)))


for name, second in [("expm1", 0.5), ("log1p", -0.5)]:
    reference = with_series_near_zero(getattr(np, name), second)
    unary_row(name, reference, *complex_samples(), Sample(TINY).values_only(), low=-0.9)

unary_row("rsqrt", lambda x: 1 / np.sqrt(x), low=0.1, high=50)
unary_row("sigmoid", precisely(lambda x: 1 / (1 + np.exp(-x))), low=-9, high=9)
for name in ["erf", "erfc"]:
    unary_row(name, precisely(np.vectorize(getattr(math, name), [float])), low=-4, high=4)

binary_row("atan2", np.atan2)
binary_row("hypot", np.hypot, Sample(np.array([3e300, 3e-300]), 4e300).values_only())
binary_row("logaddexp", precisely(np.logaddexp), low=0)

binary_row(
    "pow",
    np.pow,
    *(Sample(values(5, 1, dtype=d), np.arange(70, dtype=d)) for d in ["int8", "uint32", "int64"]),
    Sample(values(3, 7, dtype="complex64"), values(7, dtype="complex64", low=-0.5, high=0.5)),
    Sample(values(3, 7, dtype="complex128"), values(7, dtype="complex128", low=-0.5, high=0.5)),
    Sample(np.array([0j]), np.array([0, 2, 1 + 1j])).values_only(),
    *(
        Sample(np.array(EDGES, d)[:, None], np.array([-3, 2, 3, 1e9], d)).values_only()
        for d in FLOATS
    ),
    Sample(values(5, low=0.5), 1.7),
    Sample(2, values(5)),
    low=0.5,
)

row(
    "pow_by",
    # An array exponent keeps NumPy from its own short cut to sqrt, which differs at -0 and -inf.
    lambda x, e: np.pow(x, np.full(x.shape, e, np.result_type(x, e))),
    *(
        sample
        for e in [-2, -1, -0.5, 0.5, 1, 2, 2.0, 3, 4]
        for sample in [Sample(values(5, low=0.5), e), Sample(np.array(EDGES, "float32"), e)]
    ),
    *(Sample(values(5, dtype="complex128"), e) for e in [-1, 0.5, 3]),
    Sample(np.array([0.0, -1.0]), 2),
    Sample(values(5, dtype="int16"), 3),
    call=tw.pow,
    signed_zeros=True,
)
