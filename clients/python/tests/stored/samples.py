"""The values in the fixtures. They follow from arithmetic alone, so no release can change them."""

from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parent / "fixtures"

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
LACKED = {"tensorflow": None, "safetensors": "complex128", "npz": "bfloat16", "npy": "bfloat16"}

STRINGS = np.array([[b"a", b"bc"], [b"", "é\0".encode() * 100]], dtype=object)
GRID = np.arange(70 * 6 * 3, dtype=np.float32).reshape(70, 6, 3)


def sample(dtype):
    """With the dtype's extremes. bfloat16 is given as the float32 that holds it exactly."""
    if dtype == "bool":
        return np.array([[True, False, True], [False, False, True]])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.array([[limits.min, limits.max, 0], [1, 2, 100]], dtype)
    real = np.array([[1.5, -0.0, np.inf], [np.nan, -320.0, 2.0**-14]])
    if dtype.startswith("complex"):
        return np.stack([real, real[::-1] / 3], -1).view(complex)[..., 0].astype(dtype)
    return real.astype("float32") if dtype == "bfloat16" else (real / 3).astype(dtype)


def samples(format):
    """By name. A tensor that is named after a dtype has that dtype."""
    return {
        **{dtype: sample(dtype) for dtype in DTYPES if dtype != LACKED[format]},
        "scalar": np.array(7.25, np.float32),
        "empty": np.zeros((16, 0, 18), np.int32),
        # UTF-16 would put these two in the other order.
        "layer/\uff21": np.arange(3, dtype=np.int16),
        "layer/\U0001f600": np.arange(5, dtype=np.uint8),
    }


def assert_same_bits(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, wanted in expected.items():
        got = np.asarray(actual[name])
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        assert got.tobytes() == wanted.tobytes(), name


class Holder:
    def __init__(self, state):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state
