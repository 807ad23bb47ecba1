"""The op table on a GPU, which may not fall back. `scripts/device-suite.sh` runs this.

Samples in float64 are narrowed to float32, so that every row's awkward shapes are tried.
"""

import os
import subprocess
import sys
import warnings

import numpy as np
import op_rows
import pytest
from conftest import ROOT, running_server
from test_ops import DIFFERENTIABLE, bind

import tensorwire as tw

DEVICE = os.environ["TENSORWIRE_TEST_DEVICE"]
EPS, TINY = np.finfo("float32").eps, np.finfo("float32").tiny

FACTORISATIONS = set()
FFT = set()
LEFT_TO_CPU = FACTORISATIONS | FFT


@pytest.fixture(scope="module")
def server():
    with running_server("--device", DEVICE, "--fallback", "refuse") as process:
        yield process


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


@np.errstate(all="ignore")
def narrowed(value, dtype="float32"):
    """Rounds float64 to float32, and holds it as `dtype`. A GPU may take subnormals for 0."""
    if isinstance(value, list):
        return [narrowed(item, dtype) for item in value]
    if not isinstance(value, np.ndarray) or value.dtype not in ("float32", "float64"):
        return value
    single = value.astype("float32")
    normal = np.where(np.abs(single) < TINY, np.copysign(0, single), single)
    return np.asarray(normal, dtype if value.dtype == "float64" else "float32")


def real_samples(row):
    for index, sample in enumerate(row.samples):
        arrays, call = bind(row, sample)
        if not sample.message and not any(a.dtype.kind == "c" for a in arrays):
            yield index, sample, arrays, call


def needs_wider_dtypes(call, arrays):
    with tw.device("CPU:0"):
        results = listed(call(*map(tw.asarray, arrays)))
    return any(y.dtype in (tw.float64, tw.complex64, tw.complex128) for y in results)


@np.errstate(all="ignore")
def assert_close(got, expected, slack, label):
    expected = np.asarray(expected)
    assert got.shape == expected.shape, label
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected, label, strict=True)
        return
    expected = expected.astype(got.dtype)
    tolerance = 4 * slack * np.finfo(got.dtype).eps
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1) if slack > 2 else 0
    atol = float(tolerance * scale + TINY)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=atol, err_msg=label)


@pytest.mark.parametrize("name", sorted(set(op_rows.ROWS) - LEFT_TO_CPU))
def test_values(name):
    row = op_rows.ROWS[name]
    for index, sample, arrays, call in real_samples(row):
        if needs_wider_dtypes(call, narrowed(arrays)):
            continue
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            expected = row.reference(*narrowed(list(sample.args), "float64"), **sample.kwargs)
        got = listed(call(*map(tw.asarray, narrowed(arrays))))
        for part, expected_part in zip(got, listed(expected), strict=True):
            assert part.device.endswith(DEVICE)
            assert_close(part.numpy(), expected_part, 2 * row.slack, f"sample {index}")


def gradients_of(call, moved):
    def gradients(*xs):
        sources = [xs[at] for at in moved]
        with tw.GradientTape() as tape:
            tape.watch(sources)
            targets = [tw.tanh(y) for y in listed(call(*xs)) if tw.isdtype(y.dtype, "real floating")]
        return tape.gradient(targets, sources, unconnected="zero")

    return gradients


@pytest.mark.parametrize("name", sorted(set(DIFFERENTIABLE) - LEFT_TO_CPU))
def test_gradients(name):
    """Eagerly for each sample, and for the first also traced, on fused kernels."""
    fused = False
    for index, sample, arrays, call in real_samples(op_rows.ROWS[name]):
        moved = [at for at, array in enumerate(arrays) if array.dtype == "float64"]
        if not sample.smooth or not moved or needs_wider_dtypes(call, narrowed(arrays)):
            continue
        gradients = gradients_of(call, moved)
        with tw.device("CPU:0"):
            expected = [y.numpy() for y in gradients(*map(tw.asarray, narrowed(arrays, "float64")))]
        tensors = list(map(tw.asarray, narrowed(arrays)))
        runs = [[y.numpy() for y in gradients(*tensors)]]
        if not fused:
            with tw.profile():
                runs.append([y.numpy() for y in tw.function(gradients)(*tensors)])
            fused = True
        for got in runs:
            for part, expected_part in zip(got, expected, strict=True):
                assert_close(part, expected_part, 100, f"sample {index}")


@pytest.mark.parametrize("name", sorted(LEFT_TO_CPU))
def test_an_op_left_to_the_cpu_is_refused(name):
    with pytest.raises(tw.Error, match="refuses to fall back"):
        for _, _, arrays, call in real_samples(op_rows.ROWS[name]):
            for y in listed(call(*map(tw.asarray, narrowed(arrays)))):
                y.numpy()


@pytest.mark.parametrize("name", sorted(set(op_rows.ROWS) - LEFT_TO_CPU))
def test_refusals(name):
    row = op_rows.ROWS[name]
    for sample in (sample for sample in row.samples if sample.message):
        arrays, call = bind(row, sample)
        if any(a.dtype.kind == "c" for a in arrays):
            continue
        messages = []
        for device in (DEVICE, "CPU:0"):
            with pytest.raises(tw.Error) as caught, tw.device(device):
                np.asarray(listed(call(*map(tw.asarray, narrowed(arrays))))[0])
            messages.append(str(caught.value))
        assert messages[0] == messages[1]


def test_the_digit_model_trains(server):
    env = {**os.environ, "TENSORWIRE_URL": server.url}
    output = subprocess.check_output([sys.executable, "examples/digits.py"], cwd=ROOT, env=env)
    assert float(output.split()[-1]) >= 0.96
