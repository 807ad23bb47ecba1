"""Lines that users of NumPy, PyTorch and TensorFlow type by reflex."""

# ruff: noqa: E501

import copy
import pickle
import re

import numpy as np
import pytest

import tensorwire as tw
from tensorwire import _spellings

pytestmark = pytest.mark.unfused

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
x.dot(v); xp.dot(v, v); xp.dot(x, x.T); xp.dot(v, 2); xp.outer(x, v); x.nbytes; v.round(1)
x.diagonal(); x.trace(1); xp.trace(x[None], 0, 1, 2); xp.diag(v); xp.diag(x, 1); xp.round(v, 1)
xp.median(x); xp.median(x, 0); xp.median(i); xp.quantile(x, 0.25); xp.quantile(x, [0.1, 0.9], 1)
xp.percentile(i, 90); xp.percentile(x, [25, 75], axis=0, keepdims=True); xp.median(v[0])
[xp.quantile(i, [0.3, 0.5], method=m) for m in ("lower", "higher", "nearest", "midpoint")]
xp.bincount(i); xp.bincount(i, minlength=5); xp.bincount(i, i); xp.bincount(i > 0)
xp.histogram(x); xp.histogram(i, 2); xp.histogram(x, [0, 1, 5]); xp.histogram(x, 2, (0, 4))
xp.histogram(x, bins=3, density=True); xp.histogram(v[:0], 2); xp.histogram(i, 2, weights=i)
xp.allclose(x, x + 1e-7); xp.allclose(x, x + 1, atol=0.5); xp.isclose(v, 1); xp.array_equal(x, v)
xp.array_equal(x, x); xp.nan_to_num(xp.where(x > 0, x, xp.nan)); xp.interp(x, [0, 4], [1, 3])
xp.split(i, 2); xp.split(x, [1], 1); xp.split(x, 3, axis=1); xp.array_split(i, 3); xp.split(i, [])
xp.vstack([x, v]); xp.hstack([v, v]); xp.hstack([x, x]); xp.atleast_2d(v); xp.argwhere(x > 1)
xp.unique(i); xp.unique(i, return_counts=True); xp.unique(x, True, True); xp.deg2rad(x)
xp.linalg.norm(x); xp.linalg.norm(v, 1); xp.linalg.norm(x, 1); xp.linalg.norm(x, axis=1)
xp.linalg.norm(x[None], xp.inf, (2, 1), True); xp.linalg.norm(x, "fro"); xp.linalg.norm(x[None])
xp.average(x, 1, v); xp.average(i, weights=i); xp.cov(x); xp.corrcoef(v, v * v); xp.nanmean(x, 0)
xp.nanstd(x, ddof=1); xp.fft.rfft(v, 4); xp.fft.fftfreq(4, 0.5); xp.linspace(0, 1, 3)
"""

# Each is refused, and the error has the text after the arrow.
HINTED = """
x.view(-1) -> x.reshape; x.permute(1, 0) -> x.transpose; x.unsqueeze(0) -> tw.expand_dims
x.float() -> x.astype; x.long() -> x.astype; x.to("cpu") -> to_device; x.cuda() -> GPU:0
x.cpu() -> x.numpy(); x.detach() -> tw.stop_gradient; x.clone() -> x.copy(); x.numel() -> x.size
x.dim() -> x.ndim; x.t() -> x.T; x.contiguous() -> x itself; x.expand(2, 3) -> tw.broadcast_to
x.backward() -> tw.grad; x.grad -> tw.grad; x.requires_grad_() -> tw.Variable; x.data -> assign
x.exp() -> tw.exp; x.abs() -> tw.abs; x.softmax(-1) -> tw.nn.softmax; x.norm() -> tw.linalg.norm
x.topk(2) -> tw.top_k; x.clamp(0, 1) -> tw.clip; x.masked_fill(x > 0, 0) -> tw.where
x.gather(1, i) -> take_along_axis; x.add_(1) -> +=; x.chunk(2) -> tw.split; x.eq(1) -> ==
x.get_shape() -> x.shape; x.at[0] -> x[key] = value; x.assign(x) -> tw.Variable; v.T -> .mT
x.split(2) -> not their size; tw.split(v, 2) -> not their size; x.max(1).values -> tw.argmax
x[None].transpose(0, 1) -> swapaxes; tw.transpose(x, 0, 1) -> swapaxes; x.flatten(1) -> x.reshape
x.repeat(2, 3) -> tw.tile; x.repeat(1, 1, 2) -> tw.tile; x.flatten(start_dim=1) -> x.reshape
tw.max(x, x) -> tw.maximum; tw.max(x, i[1::2]) -> tw.maximum; tw.min(x, 0.5) -> tw.minimum
x.sum(dim=0) -> axis=; x.mean(1, keepdim=True) -> keepdims=; x.std(unbiased=False) -> correction=
x.squeeze(dim=0) -> axis=; x.cumsum(dim=0) -> axis=; tw.stack([x], dim=0) -> axis=
tw.nn.softmax(x, dim=-1) -> axis=; tw.linalg.norm(x, p=2) -> ord=; tw.triu(x, diagonal=1) -> k=
tw.transpose(x, perm=[1, 0]) -> axes=; tw.clip(x, a_min=0) -> min=; tw.sum(x, out=x) -> y[...]
tw.zeros(2, 3) -> tw.zeros((2, 3)); tw.ones(2, 3, 4) -> tw.ones((2, 3, 4)); x.mean(dtype=int) -> astype
tw.asarray(x, requires_grad=True) -> tw.Variable; tw.Variable(x, trainable=False) -> optimiser
tw.tensor -> tw.asarray; tw.constant -> tw.asarray; tw.from_numpy -> tw.asarray; tw.cat -> tw.concat
tw.reduce_sum -> tw.sum; tw.reduce_logsumexp -> tw.nn.logsumexp; tw.cast -> astype; tw.range -> arange
tw.randn -> tw.random.normal; tw.manual_seed -> tw.random.seed; tw.no_grad -> tapes; tw.long -> int64
tw.relu -> tw.nn.relu; tw.topk -> tw.top_k; tw.svd -> tw.linalg.svd; tw.save -> tw.io.save
tw.compile -> tw.function; tw.math.log -> tw itself; tw.is_nan -> tw.isnan; tw.bmm -> @
tw.nn.functional -> tw.nn itself; tw.nn.sigmoid -> tw.sigmoid; tw.nn.Parameter -> tw.Variable
tw.nn.mse_loss -> squared_error; tw.nn.softmax_cross_entropy_with_logits -> (logits, labels)
tw.nn.interpolate -> tw.nn.resize; tw.nn.one_hot -> tw.one_hot; tw.nn.layer_norm(x, eps=1) -> epsilon=
tw.random.rand -> uniform; tw.random.randint -> integers; tw.random.default_rng -> tw.random.seed
tw.random.choice -> permutation; tw.random.normal(size=3) -> shape=; tw.random.uniform(maxval=2) -> high=
tw.random.normal(0, 1, 100) -> shape comes first; tw.random.uniform(-1, 1, (2, 3)) -> shape comes first
tw.random.integers(0, 10, (5,)) -> shape comes first; tw.random.normal(0.0, 1.0) -> shape comes first
tw.linalg.lstsq -> pinv; tw.linalg.diag -> tw.diag; tw.data.DataLoader -> from_tensor_slices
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


@pytest.mark.parametrize("line", lines(HINTED))
def test_a_line_is_refused_with_our_spelling(line):
    code, spelling = line.split(" -> ")
    with pytest.raises((AttributeError, TypeError, ValueError), match=re.escape(spelling)):
        run(code, tw)


def test_a_hinted_name_is_absent():
    w = tw.Variable(1.0)
    assert not any(hasattr(x, "view") for x in (w, tw.Tensor, tw, tw.nn))
    assert "view" not in dir(w) and "reshape" in dir(w)
    with pytest.raises(AttributeError, match=r"use a tw\.Variable"):
        w.requires_grad = True
    with pytest.raises(AttributeError, match=r"has no attribute 'nonsense'$"):
        _ = tw.nn.nonsense


def test_hints_name_only_what_exists():
    tables = _spellings._ANYWHERE + _spellings._OF_TENSORS + _spellings._OF_MODULES
    for path in set(re.findall(r"\b(?:tw|x)(?:\.\w+)+", tables)):
        run(path, tw)


def test_a_subclass_may_use_a_hinted_name():
    class Parameter(tw.Variable):
        pass

    w = Parameter(1.0)
    w.grad = 2
    assert w.grad == 2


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
