import numpy as np
import pytest

import tensorwire as tw

GRID = np.arange(24, dtype="float32").reshape(2, 3, 4)


@pytest.mark.parametrize(
    "array",
    [
        GRID,
        GRID.T,
        GRID[:, ::-2],
        GRID.astype(">f8"),
        np.broadcast_to(np.int32(7), (2, 3)),
        np.zeros((0, 3), "int64"),
        np.array(True),
        np.array([2**64 - 1], "uint64"),
        np.arange(3_000_000, dtype="float32").reshape(1000, -1).T,
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_numpy_round_trip(array):
    back = np.asarray(tw.asarray(array))
    np.testing.assert_array_equal(back, array.astype(array.dtype.name), strict=True)
    assert back.flags.writeable


def test_arrays_are_copied_at_the_call():
    array = np.ones(2)
    tensor = tw.asarray(array) + array
    array[0] = 5
    assert tensor.tolist() == [2, 2]


def test_default_dtypes(server):
    def dtypes():
        ints = tw.asarray([1, 2])
        return [
            t.dtype.name for t in (ints, tw.asarray([1, 2.0]), ints / 2, ints * 0.5, tw.zeros(1))
        ]

    assert dtypes() == ["int64"] + ["float32"] * 4
    with tw.connect(server.url, default_float=tw.float64):
        assert dtypes() == ["int64"] + ["float64"] * 4
    assert (tw.asarray([1]) + tw.asarray([1.0])).dtype == tw.float32
    assert (tw.asarray([1.0]) * np.float64(2)).dtype == tw.float64


def test_scalars_travel_at_full_precision_and_round_once():
    assert float(tw.asarray(np.float64(0)) + 0.1) == 0.1
    assert int(tw.asarray(0) + (2**62 + 1)) == 2**62 + 1
    assert float(tw.asarray(0.0) + (2**60 + 2**36 + 1)) == 2**60 + 2**37
    assert float(tw.asarray(np.float64(1)) * 10**30) == 1e30
    small = tw.asarray(np.int32(1))
    assert int(small + 1) == 2
    with pytest.raises(OverflowError, match="add: 2147483648 is outside the range of int32"):
        small + 2**31


def test_operators_agree_with_numpy():
    def formula(a, b):
        return [(a + b) * 2 - b / a, -a @ b.T, 1 / abs(a), (a < b) & ~(a == 2) | (b <= 3), a != b]

    a, b = GRID[0] + 1, GRID[1][::-1] - 12
    for left, right in [(tw.asarray(a), tw.asarray(b)), (a, tw.asarray(b))]:
        for got, expected in zip(formula(left, right), formula(a, b), strict=True):
            np.testing.assert_array_equal(np.asarray(got), expected, strict=True)
    assert isinstance(a + tw.asarray(b), tw.Tensor)


def test_in_place_operators_swap_the_handle():
    t = tw.asarray([1.0, 2.0])
    alias, earlier = t, t[:]
    t += np.array([1.0, 1.0])
    assert (alias.tolist(), alias.dtype, earlier.tolist()) == ([2, 3], tw.float32, [1, 2])
    with pytest.raises(ValueError, match=r"must have shape \[2\], got \[2, 2\]"):
        t += np.ones((2, 2))


@pytest.mark.parametrize(
    "key",
    [
        1,
        -1,
        (0, 2, 3),
        np.s_[:, 1:],
        np.s_[..., ::-2],
        np.s_[None, 1, :, None],
        np.s_[5:],
        (),
        ([1, 0, 1],),
    ],
    ids=str,
)
def test_indexing_agrees_with_numpy(key):
    for index in (lambda x: x[key], tw.function(lambda x: x[key])):
        np.testing.assert_array_equal(index(tw.asarray(GRID)).numpy(), GRID[key], strict=True)


def test_lists_of_tensors_are_joined_on_the_server():
    assert tw.grad(lambda x: tw.sum(tw.asarray([[x, 2.0], [x * x, x]])))(3.0).tolist() == 8


def test_a_tensor_describes_itself():
    t = tw.ones((3, 2), dtype=tw.int32, device="CPU:0")
    assert (t.shape, t.ndim, t.size, len(t), t.device) == ((3, 2), 2, 6, 3, tw.devices()[0])
    assert t.debug_info()["layout"] == [3, 2]
    assert tw.asarray(1.0).debug_info()["layout"] == []
    assert repr(t[0]) == "Tensor([1, 1], shape=(2,), dtype=int32)"
    assert f"{tw.asarray(0.5):.2f}" == "0.50"


def test_long_sums_do_not_drift():
    tenth, count = np.float32(0.1), 20_000_001
    assert float(tw.sum(tw.full(count, tenth))) == pytest.approx(count * float(tenth), rel=1e-5)
    columns = tw.sum(tw.full((count // 2, 2), tenth), axis=0)
    assert columns.tolist() == pytest.approx([count // 2 * float(tenth)] * 2, rel=1e-5)


@pytest.mark.parametrize(
    ("value", "error"),
    [("text", TypeError), (None, TypeError), ([[1], [1, 2]], ValueError), (10**30, OverflowError)],
)
def test_values_that_are_not_tensors_are_refused(value, error):
    with pytest.raises(error, match="asarray") as raised:
        tw.asarray(value)
    assert isinstance(raised.value, tw.Error)
