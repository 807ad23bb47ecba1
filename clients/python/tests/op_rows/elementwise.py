import numpy as np

from . import ALL, NUMBERS, Sample, binary_row, row, unary_row, values

unary_row("positive", np.positive, dtypes=NUMBERS)
unary_row("negative", np.negative, dtypes=NUMBERS)
unary_row("abs", np.abs, dtypes=NUMBERS)
unary_row("square", np.square, dtypes=NUMBERS)
unary_row("sqrt", np.sqrt, low=0.1, high=50)
unary_row("exp", np.exp, low=-5, high=5)
unary_row("expm1", np.expm1)
unary_row("log", np.log, low=0.1, high=50)
unary_row("log1p", np.log1p, low=-0.9)
unary_row("tanh", np.tanh, low=-4, high=4)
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
    binary_row(name, getattr(np, name), *MIXED, dtypes=NUMBERS)
for name in ["maximum", "minimum"]:
    binary_row(name, getattr(np, name), *MIXED, dtypes=ALL, signed_zeros=False)
for name in ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]:
    binary_row(name, getattr(np, name), *MIXED, dtypes=ALL)
for name in ["logical_and", "logical_or", "logical_xor"]:
    binary_row(name, getattr(np, name), dtypes=["bool"])

binary_row("divide", np.divide, low=0.5)
binary_row("div_no_nan", lambda a, b: np.where(b == 0, 0, a / b).astype(a.dtype), low=0.5)

row(
    "where",
    np.where,
    *(Sample(values(3, 19, dtype="bool"), *values(2, 3, 19, dtype=dtype)) for dtype in ALL),
    Sample(values(4, 1, dtype="bool"), values(3), values(2, 1, 1)),
    Sample(values(4, dtype="bool"), values(4, dtype="float32"), 0.5),
    Sample(values(2), values(2), values(2)).refused("condition must have bool, got float64"),
)
