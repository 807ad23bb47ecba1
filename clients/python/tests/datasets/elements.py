"""The values in the saved datasets of the fixtures, which need only NumPy."""

import collections
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parents[1] / "fixtures" / "datasets"
COMPRESSIONS = {"plain": None, "gzip": "GZIP", "snappy": "SNAPPY"}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

Pair = collections.namedtuple("Pair", ["second", "first"])


def every_dtype():
    """Three rows of each. bfloat16 is held as float32."""
    columns = {"bool": np.array([[True, False], [False, False], [True, True]])}
    for name in INTEGERS:
        low, high = np.iinfo(name).min, np.iinfo(name).max
        columns[name] = np.array([[low, high], [0, 1], [high - 1, low + 1]], name)
    floats = np.array([[-0.0, np.inf], [np.nan, 1.5], [-(2.0**-14), 384.0]])
    for name in ("float16", "float32", "float64"):
        columns[name] = floats.astype(name)
    columns["bfloat16"] = floats.astype(np.float32)
    for name in ("complex64", "complex128"):
        columns[name] = np.array([[1 + 2j, -3j], [0.5, -1 - 1j], [1e10j, 7]], name)
    return columns


def nested():
    """The keys are out of order, and UTF-16 would sort the last two the other way."""
    rows = np.arange(5)
    features = {
        "z": (rows[:, None, None] * np.ones((2, 3))).astype(np.float32),
        "a": Pair(second=rows.astype(np.int32), first=(rows * 2.5, np.zeros((5, 0), np.int8))),
        "\U0001f600": rows.astype(np.uint8),
        "\uff41": rows % 2 == 0,
    }
    return features, rows


def row_of(nest, at):
    if isinstance(nest, dict):
        return {key: row_of(part, at) for key, part in nest.items()}
    if isinstance(nest, tuple):
        parts = [row_of(part, at) for part in nest]
        return type(nest)(*parts) if hasattr(nest, "_fields") else tuple(parts)
    return nest[at]


def assert_same(got, expected):
    """The same nesting, dtypes, shapes and bits."""
    if isinstance(expected, dict):
        assert sorted(got) == sorted(expected)
        for key in expected:
            assert_same(got[key], expected[key])
    elif isinstance(expected, tuple | list):
        assert type(got).__name__ == type(expected).__name__
        assert getattr(got, "_fields", None) == getattr(expected, "_fields", None)
        for part, wanted in zip(got, expected, strict=True):
            assert_same(part, wanted)
    elif expected is None:
        assert got is None
    else:
        got, expected = np.asarray(got), np.asarray(expected)
        got = got.astype(np.float32) if got.dtype.name == "bfloat16" else got
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert got.tobytes() == expected.tobytes(), (got, expected)


def rows_of(nest, count):
    return [row_of(nest, at) for at in range(count)]
