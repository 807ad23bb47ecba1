import numpy as np

import tensorwire as tw

from . import (
    ALL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Sample,
    binary_row,
    complex_samples,
    row,
    unary_row,
    values,
)

SOME = ["int8", "uint16", "int32", "int64", "uint64"]
HALVES = Sample(np.array([-2.5, -1.5, -0.5, -0.2, 0.5, 1.5, 2.5, 2**52 - 0.5, 2**52 + 1]))


for name in ["positive", "negative", "abs", "square"]:
    unary_row(name, getattr(np, name), *complex_samples(), dtypes=NUMBERS)
unary_row(
    "sign", np.sign, *complex_samples(), Sample(np.array([0j])).values_only(), dtypes=SOME + FLOATS
)
unary_row("reciprocal", np.reciprocal, *complex_samples(), low=0.5)
for name in ["floor", "ceil", "trunc"]:
    unary_row(name, getattr(np, name), HALVES, dtypes=["int8", *FLOATS], low=-9, high=9)
unary_row("round", np.round, HALVES, *complex_samples(), dtypes=["int8", *FLOATS], low=-9, high=9)
for name in ["isnan", "isinf", "isfinite"]:
    special = np.array([1j, complex(np.nan, 0), complex(0, np.inf), complex(np.inf, np.nan)])
    unary_row(name, getattr(np, name), Sample(special), dtypes=["bool", "int8", *FLOATS])
unary_row("signbit", np.signbit, Sample(np.array([-np.nan])), dtypes=["int8", *FLOATS])
unary_row("bitwise_invert", np.invert, Sample(values(2)).refused("integer"), dtypes=["bool", *SOME])
unary_row("logical_not", np.logical_not, Sample(values(2)).refused("have bool"), dtypes=["bool"])

MIXED = [
    Sample(values(5, dtype="int32"), values(5, dtype="int64")),
    Sample(values(5, dtype="uint8"), values(5, dtype="int8")),
    Sample(values(5, dtype="float32"), values(5)).values_only(),
    Sample(values(5, dtype="float32"), 0.1),
    Sample(3, values(5, dtype="int16")),
    Sample(0.1, values(5)),
    Sample(values(5, dtype="int8"), 1000).refused("1000 is outside the range of int8"),
]

for name in ["add", "subtract", "multiply"]:
    binary_row(name, getattr(np, name), *MIXED, *complex_samples(2), dtypes=NUMBERS)
for name in ["maximum", "minimum"]:
    binary_row(name, getattr(np, name), *MIXED, dtypes=ALL, signed_zeros=False)
for name in ["equal", "not_equal"]:
    binary_row(name, getattr(np, name), *MIXED, Sample(np.array([1, 1j, 1 + 1j]), 1j), dtypes=ALL)
for name in ["less", "less_equal", "greater", "greater_equal"]:
    unordered = Sample(values(2, dtype="complex64"), 1).refused("real dtype or bool")
    binary_row(name, getattr(np, name), *MIXED, unordered, dtypes=ALL)
for name in ["logical_and", "logical_or", "logical_xor"]:
    binary_row(name, getattr(np, name), dtypes=["bool"])

for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]:
    binary_row(name, getattr(np, name), dtypes=["bool", *SOME])
for name in ["bitwise_left_shift", "bitwise_right_shift"]:
    counts = [Sample(values(4, 1, dtype=d), np.arange(-2, 67).astype(d)) for d in SOME]
    binary_row(name, getattr(np, name), *counts, dtypes=["int64"])


def integer_edges(dtype):
    info = np.iinfo(dtype)
    edges = np.array([info.min, info.max, 0, 1, 2, 7, *([-1, -2, -7] if info.min else [])], dtype)
    return Sample(edges[:, None], edges)


def floor_divide(a, b):
    """With an infinite operand, the standard prefers floor(a / b) to Python's answer."""
    if np.result_type(a, b).kind != "f":
        return a // b
    return np.where(np.isinf(a) | np.isinf(b), np.floor(a / b), a // b)


DIVISIONS = [*map(integer_edges, INTEGERS), Sample(np.array([1.0, -1.0]), 0.1).values_only()]
binary_row("floor_divide", floor_divide, *DIVISIONS, dtypes=SOME + FLOATS)
binary_row("remainder", np.remainder, *DIVISIONS, dtypes=SOME + FLOATS)
binary_row("copysign", np.copysign)

HALF_EDGES = np.array([0, -0.0, 6e-8, -1, 2, 65504, np.inf, -np.inf, np.nan], "float16")
binary_row(
    "nextafter",
    lambda a, b: np.where(a == b, b, np.nextafter(a, b)),
    Sample(HALF_EDGES[:, None], HALF_EDGES),
    slack=0,
)

row(
    "clip",
    lambda x, min=None, max=None: np.clip(x, min, max),
    Sample(values(3, 19), -1, 0.5),
    Sample(values(3, 19), values(19, high=0), values(3, 1, low=0)),
    Sample(values(9, dtype="int8"), min=3),
    Sample(values(9, dtype="float32"), max=np.nan),
    Sample(values(2)),
    call=tw.clip,
)

binary_row(
    "divide",
    np.divide,
    *complex_samples(2),
    Sample(
        np.array([1 + 2j, 0j, 3e300j])[:, None], np.array([0j, 2j, 1e300 + 1e300j])
    ).values_only(),
    low=0.5,
)
binary_row("div_no_nan", lambda a, b: np.where(b == 0, 0, a / b).astype(a.dtype), low=0.5)

row(
    "where",
    np.where,
    *(Sample(values(3, 19, dtype="bool"), *values(2, 3, 19, dtype=dtype)) for dtype in ALL),
    Sample(values(4, 1, dtype="bool"), values(3), values(2, 1, 1)),
    Sample(values(4, dtype="bool"), values(4, dtype="float32"), 0.5),
    Sample(values(2), values(2), values(2)).refused("condition must have bool, got float64"),
)
