"""One row for each op: a NumPy reference, samples, and inputs that it must refuse.

`test_ops.py` runs every module in this folder. Each sample runs eagerly, traced, and traced with
unknown sizes; those with float64 or complex128 operands also have their gradients checked to second
order.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import tensorwire as tw

ROWS = {}

FLOATS = ["float32", "float64"]
COMPLEX = ["complex64", "complex128"]
SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
NUMBERS = INTEGERS + FLOATS
ALL = ["bool", *NUMBERS]

EDGES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    1e-30,
    -1e-30,
    1e-42,
    88.5,
    -100.0,
    1e30,
    np.inf,
    -np.inf,
    np.nan,
]

_random = np.random.default_rng(0)


def values(*shape, dtype="float64", low=-2.0, high=2.0):
    """Random values. Integers cover their whole range, so that overflow is tested."""
    if dtype == "bool":
        return np.asarray(_random.random(shape) < 0.5)
    if np.dtype(dtype).kind in "iu":
        info = np.iinfo(dtype)
        return np.asarray(_random.integers(info.min, info.max, shape, dtype, endpoint=True))
    if np.dtype(dtype).kind == "c":
        re, im = _random.uniform(low, high, (2, *shape))
        return np.asarray(re + 1j * im).astype(dtype)
    return np.asarray(_random.uniform(low, high, shape)).astype(dtype)


class Sample:
    """Arguments for an op. Arrays, and lists of arrays, become tensors."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs
        self.smooth = True
        self.message = None

    def values_only(self):
        """For points where finite differences do not apply."""
        self.smooth = False
        return self

    def refused(self, message):
        self.message = message
        return self


@dataclass
class Row:
    name: str
    reference: Callable
    samples: list = field(default_factory=list)
    # By default, the function of the op's name.
    call: Callable | None = None
    # Multiplies the tolerance for the dtype.
    slack: float = 1
    # Whether 0.0 and -0.0 must match too.
    signed_zeros: bool = False
    # For an op that has a gradient of its own making, which finite differences do not show.
    check_gradient: bool = True
    # Its result's size depends on values, so a traced function cannot return it as it is.
    measured: bool = False

    def function(self):
        spaces = [tw.fft, tw.linalg, tw, tw.nn, tw.raw]
        return self.call or next(getattr(s, self.name) for s in spaces if hasattr(s, self.name))


def row(name, reference, *samples, **options):
    assert name not in ROWS
    ROWS[name] = Row(name, reference, list(samples), **options)


def complex_samples(arity=1):
    return [Sample(*values(arity, 3, 7, dtype=dtype)) for dtype in COMPLEX]


def unary_row(name, reference, *extra, dtypes=FLOATS, low=-2.0, high=2.0, **options):
    samples = [Sample(values(3, 19, dtype=dtype, low=low, high=high)) for dtype in dtypes]
    samples += [Sample(values(*s, dtype=dtypes[-1], low=low, high=high)) for s in [(), (0, 3)]]
    samples += [Sample(np.array(EDGES, d)).values_only() for d in dtypes if d in FLOATS]
    if "bool" not in dtypes:
        samples.append(Sample(values(2, dtype="bool")).refused("must have .*, got bool"))
    row(name, reference, *samples, *extra, **{"signed_zeros": True, **options})


def binary_row(name, reference, *extra, dtypes=FLOATS, low=-2.0, high=2.0, **options):
    def pair(left, right, dtype=dtypes[-1]):
        return Sample(*(values(*shape, dtype=dtype, low=low, high=high) for shape in (left, right)))

    samples = [pair((3, 19), (3, 19), dtype) for dtype in dtypes]
    samples += [pair((4, 1, 3), (5, 1)), pair((), (2, 3)), pair((0, 3), (3,))]
    for edges in (np.array(EDGES, dtype) for dtype in dtypes if dtype in FLOATS):
        samples.append(Sample(edges[:, None], edges).values_only())
    samples.append(pair((2, 3), (2,)).refused(r"broadcast together, got \[2, 3\] and \[2\]"))
    row(name, reference, *samples, *extra, **{"signed_zeros": True, **options})
