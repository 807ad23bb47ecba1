import numpy as np

from . import COMPLEX, FLOATS, Sample, row, unary_row, values

for name in ["real", "imag", "conj"]:
    unary_row(name, getattr(np, name), dtypes=["int32", *FLOATS, *COMPLEX])

row(
    "complex",
    lambda re, im: re + 1j * im,
    Sample(values(3, 19), values(19)),
    Sample(values(4, dtype="float32"), 2.0),
    Sample(values(2, dtype="int32"), 2).refused("must have a real floating-point dtype"),
)
