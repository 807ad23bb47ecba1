"""The corners of `asarray`, and the functions that take no tensor."""

import array

import numpy as np
import pytest

import tensorwire as tw


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([], None, np.zeros(0, "float32")),
        ([[True], [2]], None, np.array([[1], [2]])),
        (range(3), None, np.arange(3)),
        ([2**70, 1.0], None, np.array([2**70, 1], "float32")),
        (2**64 - 1, "uint64", np.array(2**64 - 1, "uint64")),
        (array.array("h", [1, 2]), None, np.array([1, 2], "int16")),
        (np.array([np.nan, 1e30, -1.5]), "int8", np.array([0, 127, -1], "int8")),
    ],
)
def test_asarray_converts(value, dtype, expected):
    np.testing.assert_array_equal(tw.asarray(value, dtype=dtype).numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (None, "float32", TypeError),
        (["1"], "float32", TypeError),
        ([1j], "float32", TypeError),
        (np.array([1j]), "float32", TypeError),
        ([-1, 2**63], None, OverflowError),
        ([[1], [1, 2]], None, ValueError),
    ],
)
def test_asarray_refuses(value, dtype, error):
    with pytest.raises(error, match=r"^asarray: "):
        tw.asarray(value, dtype=dtype)


def test_a_number_beside_a_tensor_keeps_its_precision():
    assert tw.asarray([tw.ones((), dtype=tw.float64), 0.1]).tolist() == [1, 0.1]


def test_broadcast_shapes():
    assert tw.broadcast_shapes() == ()
    assert tw.broadcast_shapes((2, 1), (0,), ()) == np.broadcast_shapes((2, 1), (0,), ())
    assert tw.broadcast_shapes((None, 1, None), (3, 4)) == (None, 3, 4)
    with pytest.raises(tw.InvalidArgumentError, match="cannot be broadcast"):
        tw.broadcast_shapes((2,), (3,))
