"""Lines that users of NumPy, PyTorch and TensorFlow type by reflex."""

import copy
import pickle

import numpy as np
import pytest

import tensorwire as tw

ARRAYS = {
    "x": np.array([[3, -1, 4], [1, 5, -9]], np.float32),
    "v": np.array([2.5, -7.25, 1], np.float32),
    "i": np.array([2, 0, 2, 1]),
}

# Each gives the same with `xp` as NumPy and as tensorwire.
AS_IN_NUMPY = """
x.sum(); x.sum(0); x.sum(axis=1, keepdims=True); x.sum((0, 1)); x.mean(1); x.prod(0)
x.max(); x.max(1); x.min(-1); x.argmax(); x.argmax(1); x.argmin(axis=0); x.argsort(0)
x.std(); x.std(0, ddof=1); x.var(1); (x > 0).all(); (x > 0).any(0); (x > 0).sum()
x.reshape(3, 2); x.reshape((3, 2)); x.reshape(-1); x.reshape([1, -1]); x.flatten(); x.ravel()
x.transpose(); x.transpose(1, 0); x.transpose((1, 0)); x.transpose(0, 1); x[None].swapaxes(0, -1)
x[None, :, None].squeeze(); x[None].squeeze(0); x.astype(int); x.astype("int64"); x.copy()
x.clip(0, 2); x.clip(min=0); x.clip(max=1); v.round(); round(v[1].sum()); x.real; x.imag; x.conj()
x.cumsum(); x.cumsum(1); x.cumprod(0); x.repeat(2); x.repeat(2, 1); x.take(i); x.take(i, 1)
i.nonzero(); xp.sort(v).searchsorted(2.0); x.itemsize; x.size
4 in x; 7 in x; 7 not in i; "a" in x; [3, 0, 0] in x
xp.sum(x, 0); xp.mean(x, 1); xp.max(x, 0); xp.argmax(x, 1); xp.std(x, 1, ddof=1); xp.all(x, 0)
xp.concatenate([x, x]); xp.concatenate([x, x], 1); xp.stack([v, v], 1); xp.transpose(x)
xp.flip(x, 1); xp.roll(x, 1, 0); xp.sort(x, 0); xp.take(x, i, 1); xp.repeat(x, 2, 0)
xp.diff(x, 1, 0); xp.triu(x, 1); xp.cumsum(x); xp.squeeze(x[None]); xp.ravel(x); xp.where(x > 1)
xp.array([1, 2]); xp.array([1, 2], xp.float32); xp.zeros((2, 3), xp.int64); xp.full(2, 7, "int64")
xp.power(x, 2); xp.absolute(x); xp.arctan2(x, v); xp.mod(i, 2); xp.amax(x); xp.tensordot(x, v, 1)
"""


def lines(text):
    return [line.strip() for row in text.strip().splitlines() for line in row.split(";")]


def run(line, xp):
    return eval(line, {"xp": xp, "tw": tw, **{k: xp.asarray(a) for k, a in ARRAYS.items()}})


def assert_same(got, expected):
    if isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
        return
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.shape, got.dtype.kind) == (expected.shape, expected.dtype.kind)
    np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("line", lines(AS_IN_NUMPY))
def test_a_line_works_as_in_numpy(line):
    assert_same(run(line, tw), run(line, np))


def test_sort_and_fill_work_in_place():
    x, w = tw.asarray([3, 1, 2]), tw.Variable([3, 1, 2])
    assert (x.sort(), w.sort(), x.tolist(), w.tolist()) == (None, None, [1, 2, 3], [1, 2, 3])
    w.fill(7)
    assert w.tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    "name", ["sum", "mean", "std", "amax", "all", "argmax", "cumsum", "squeeze", "around", "ravel"]
)
def test_numpys_own_functions_give_arrays(name):
    got = getattr(np, name)(tw.asarray(ARRAYS["x"]))
    assert isinstance(got, np.ndarray | np.generic)
    assert_same(got, getattr(np, name)(ARRAYS["x"]))


def test_numpy_cannot_write_to_a_tensor():
    with pytest.raises(TypeError):
        np.copyto(tw.zeros(2), np.ones(2))


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda x: x.copy(), lambda x: pickle.loads(pickle.dumps(x))],
)
@pytest.mark.parametrize("make", [tw.asarray, tw.Variable])
def test_a_copy_is_of_the_same_kind_and_apart(make, duplicate):
    original = make([1.0, 2.0], dtype=tw.bfloat16)
    twin = duplicate(original)
    twin[0] = 5
    assert (type(twin), twin.dtype) == (type(original), tw.bfloat16)
    assert (original.tolist(), twin.tolist()) == ([1, 2], [5, 2])


def test_copies_keep_ties_and_a_deep_one_reads_nothing(monkeypatch):
    w = tw.Variable([1.0])
    model = {"a": w, "b": [w], "c": tw.Variable([1.0])}
    pickled = pickle.loads(pickle.dumps(model))
    monkeypatch.delattr(tw.Tensor, "numpy")
    for twin in (pickled, copy.deepcopy(model)):
        assert twin["a"] is twin["b"][0]
        assert twin["a"] is not w and twin["a"] is not twin["c"]


def test_a_copy_by_asarray_is_a_plain_tensor():
    assert type(tw.asarray(tw.Variable(1.0), copy=True)) is tw.Tensor
