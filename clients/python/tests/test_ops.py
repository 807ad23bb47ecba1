"""Runs the rows of `op_rows`."""

import importlib
import json
import pkgutil
import warnings

import numpy as np
import op_rows
import pytest
from conftest import ROOT

import tensorwire as tw

pytestmark = pytest.mark.unfused

for module in pkgutil.iter_modules(op_rows.__path__):
    importlib.import_module(f"op_rows.{module.name}")

OPS = {op["name"]: op for op in json.loads((ROOT / "api" / "ops.json").read_text())["ops"]}
PRECISE = [tw.float64, tw.complex128]
ROWS = pytest.mark.parametrize("row", op_rows.ROWS.values(), ids=op_rows.ROWS)

DIFFERENTIABLE = [
    n
    for n, row in op_rows.ROWS.items()
    if row.check_gradient and OPS.get(n, {}).get("differentiable")
]


def bind(row, sample):
    """The sample's arrays, and the op as a function of them."""

    def substitute(value, replace):
        if isinstance(value, list):
            return [substitute(item, replace) for item in value]
        return replace(value) if isinstance(value, np.ndarray) else value

    def call(*tensors):
        given = iter(tensors)
        return row.function()(
            *substitute(list(sample.args), lambda _: next(given)), **sample.kwargs
        )

    arrays = []
    substitute(list(sample.args), arrays.append)
    return arrays, call


def with_unknown_sizes(call, arrays):
    return tw.function(call, [tw.TensorSpec([None] * a.ndim, a.dtype) for a in arrays])


MODES = {
    "eager": lambda call, _: call,
    "traced": lambda call, _: tw.function(call),
    "unknown sizes": with_unknown_sizes,
}


def through_fixed_size(trace, call, arrays, room=64):
    """Carries results of any size out of a trace, flat and padded, beside their shapes."""

    def padded(*xs):
        results = call(*xs)
        return [
            (tw.take(tw.pad(tw.reshape(y, -1), (0, room)), tw.arange(room)), tw.shape(y))
            for y in (results if isinstance(results, tuple) else [results])
        ]

    parts = trace(padded, arrays)(*map(tw.asarray, arrays))
    return [tw.reshape(flat[: tw.prod(shape)], shape.tolist()) for flat, shape in parts]


def assert_matches(row, got, expected, label):
    if isinstance(expected, tuple | list):
        for got_part, expected_part in zip(got, expected, strict=True):
            assert_matches(row, got_part, expected_part, label)
        return
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), label
    got = got.numpy()
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, expected, label)
        return
    info = np.finfo(expected.dtype)
    tolerance = 4 * row.slack * info.eps
    # Sums cancel, so their error follows the size of their terms, not of the result.
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1) if row.slack > 1 else info.tiny
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * scale, err_msg=label)
    if row.signed_zeros and expected.dtype.kind == "f":
        zero = expected == 0
        np.testing.assert_array_equal(np.signbit(got[zero]), np.signbit(expected[zero]), label)


def test_every_op_has_a_row():
    # Only an imported model runs this one, so `importing/test_graphs.py` tries it.
    assert sorted(set(OPS) - set(op_rows.ROWS)) == ["onnx_graph"]


@ROWS
@pytest.mark.parametrize(
    "mode", [pytest.param(x, marks=() if x == "eager" else pytest.mark.slow) for x in MODES]
)
def test_values(row, mode):
    for index, sample in enumerate(row.samples):
        if sample.message:
            continue
        arrays, call = bind(row, sample)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            expected = row.reference(*sample.args, **sample.kwargs)
        if row.measured and mode != "eager":
            got = through_fixed_size(MODES[mode], call, arrays)
            expected = expected if isinstance(expected, tuple | list) else [expected]
        else:
            got = MODES[mode](call, arrays)(*map(tw.asarray, arrays))
        assert_matches(row, got, expected, f"sample {index}")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.slow
def test_gradients(name, mode):
    row, checked = op_rows.ROWS[name], 0
    for sample in row.samples:
        arrays, call = bind(row, sample)
        if sample.message or not sample.smooth or not any(a.dtype in PRECISE for a in arrays):
            continue
        tensors = list(map(tw.asarray, arrays))
        if mode == "eager":
            tw.check_gradients(call, tensors, order=2)
        else:
            assert_traced_gradient_matches(call, arrays, tensors, MODES[mode])
        checked += 1
    assert checked, "needs a float64 or complex128 sample"


def assert_traced_gradient_matches(call, arrays, tensors, trace):
    """The eager gradient has passed the checker, so it is the reference for a tape in a trace."""

    def gradients(*xs):
        sources = [x for x in xs if x.dtype in PRECISE]
        with tw.GradientTape() as tape:
            tape.watch(sources)
            results = call(*xs)
            results = results if isinstance(results, tuple | list) else [results]
            targets = [tw.tanh(tw.real(y) - tw.imag(y)) for y in results if y.dtype in PRECISE]
        return tape.gradient(targets, sources, unconnected="zero")

    for got, expected in zip(trace(gradients, arrays)(*tensors), gradients(*tensors), strict=True):
        np.testing.assert_allclose(
            got.numpy(), expected.numpy(), rtol=1e-9, atol=1e-11, strict=True
        )


@pytest.mark.parametrize(
    "name", [n for n, r in op_rows.ROWS.items() if any(s.message for s in r.samples)]
)
def test_refusals(name):
    row = op_rows.ROWS[name]
    for sample in (sample for sample in row.samples if sample.message):
        arrays, call = bind(row, sample)
        with pytest.raises(tw.Error, match=f"^{name}: .*{sample.message}"):
            result = call(*map(tw.asarray, arrays))
            np.asarray(result[0] if isinstance(result, tuple) else result)


def first_smooth_sample(row):
    for sample in row.samples:
        arrays, call = bind(row, sample)
        if (
            not sample.message
            and sample.smooth
            and any(a.dtype in PRECISE and a.size for a in arrays)
        ):
            return arrays, call
    raise AssertionError("needs a float64 or complex128 sample")


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.slow
def test_forward_mode_matches_finite_differences(name):
    arrays, call = first_smooth_sample(op_rows.ROWS[name])
    moved = [at for at, array in enumerate(arrays) if array.dtype in PRECISE]
    random = np.random.default_rng(1)
    tangents = [random.normal(size=arrays[at].shape).astype(arrays[at].dtype) for at in moved]

    def f(*xs):
        given = dict(zip(moved, xs, strict=True))
        results = call(*(tw.asarray(given.get(at, array)) for at, array in enumerate(arrays)))
        results = results if isinstance(results, tuple | list) else [results]
        return [y for y in results if y.dtype in PRECISE]

    ahead, behind = (
        f(*(np.asarray(arrays[at] + step * t) for at, t in zip(moved, tangents, strict=True)))
        for step in (1e-6, -1e-6)
    )
    _, slopes = tw.jvp(f, [arrays[at] for at in moved], tangents)
    for slope, high, low in zip(slopes, ahead, behind, strict=True):
        np.testing.assert_allclose(
            slope.numpy(), (high.numpy() - low.numpy()) / 2e-6, rtol=1e-4, atol=1e-5
        )


# The rank decides how many outputs these have, or which axes they reduce or index.
NEED_A_RANK = ["nonzero", "moments", "index", "index_put", "grid_sample", "dot", "cov", "corrcoef"]
NEED_A_RANK += ["group_norm", "batch_norm_training", "layer_mask"]
NEED_A_RANK += [p + name for p in ("", "nan") for name in ("median", "quantile", "percentile")]


@ROWS
@pytest.mark.slow
def test_unknown_ranks(row):
    arrays, call = bind(row, next(sample for sample in row.samples if not sample.message))

    def without_ranks(f, arrays):
        return tw.function(f, [tw.TensorSpec(None, a.dtype) for a in arrays])

    if row.name in NEED_A_RANK:
        with pytest.raises(ValueError, match="rank"):
            without_ranks(call, arrays)(*arrays)
        return
    got = (
        through_fixed_size(without_ranks, call, arrays)
        if row.measured
        else without_ranks(call, arrays)(*arrays)
    )
    results = (got, call(*map(tw.asarray, arrays)))
    for pair in zip(*(x if isinstance(x, tuple | list) else [x] for x in results), strict=True):
        np.testing.assert_array_equal(*map(np.asarray, pair), strict=True)
