"""The op table on a GPU, which may not fall back. `scripts/device-suite.sh` runs this.

Samples in float64 are narrowed to float32, so that every row's awkward shapes are tried.
"""

import contextlib
import copy
import os
import re
import subprocess
import sys
import warnings

import accuracy
import numpy as np
import op_rows
import pytest
from conftest import ROOT, running_server
from test_ops import DIFFERENTIABLE, bind

import tensorwire as tw

DEVICE = os.environ["TENSORWIRE_TEST_DEVICE"]
EPS, TINY = np.finfo("float32").eps, np.finfo("float32").tiny

# The manual's list is the one that is checked.
SECTION = (ROOT / "docs" / "gpu.md").read_text().split("### Left to the CPU")[1].split("\n#")[0]
LEFT_TO_CPU = {
    name
    for line in re.findall(r"^\|.*", SECTION, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", line)
}

# Their float64 references are not roundings of their float32 results.
EXACT_IN_FLOAT32 = {"nextafter", "remainder", "untake"}


@pytest.fixture(scope="module")
def working_server():
    """A fault loses the GPU until the server restarts, which must not fail the tests after it."""
    with running_server() as probe, tw.connect(probe.url):
        try:
            tw.zeros(1, device=DEVICE)
        except tw.NotFoundError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))

    def servers():
        while True:
            with running_server("--device", DEVICE, "--fallback", "refuse") as process:
                yield process
                while has_its_device(process):
                    yield process

    with contextlib.closing(servers()) as each:
        yield each


def has_its_device(process):
    try:
        with tw.connect(process.url):
            tw.asarray(np.float32([1])).numpy()
    except tw.UnavailableError:
        return False
    return True


@pytest.fixture
def server(working_server):
    return next(working_server)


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
    def single(value):
        return "float32" if isinstance(value, str) and value == "float64" else value

    for index, given in enumerate(row.samples):
        sample = copy.copy(given)
        sample.args = tuple(map(single, given.args))
        sample.kwargs = {name: single(value) for name, value in given.kwargs.items()}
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


@pytest.mark.parametrize("name", op_rows.ROWS)
def test_values(name):
    row, checked, refused = op_rows.ROWS[name], 0, 0
    for index, sample, arrays, call in real_samples(row):
        if needs_wider_dtypes(call, narrowed(arrays)):
            continue
        arguments = narrowed(
            list(sample.args), "float32" if name in EXACT_IN_FLOAT32 else "float64"
        )
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            expected = row.reference(*arguments, **sample.kwargs)
        try:
            got = listed(call(*map(tw.asarray, narrowed(arrays))))
            values = [part.numpy() for part in got]
        except tw.UnimplementedError:
            refused += 1
            continue
        assert not any("CPU" in part.device for part in got)
        for part, expected_part in zip(values, listed(expected), strict=True):
            assert_close(part, expected_part, 2 * row.slack, f"sample {index}")
        checked += 1
    if refused or not checked:
        assert name in LEFT_TO_CPU
    elif "WEBGPU" in got[0].device:
        assert name not in LEFT_TO_CPU


def gradients_of(call, moved):
    def gradients(*xs):
        sources = [xs[at] for at in moved]
        with tw.GradientTape() as tape:
            tape.watch(sources)
            targets = [
                tw.tanh(y) for y in listed(call(*xs)) if tw.isdtype(y.dtype, "real floating")
            ]
        return tape.gradient(targets, sources, unconnected="zero")

    return gradients


@pytest.mark.parametrize("name", sorted(set(DIFFERENTIABLE) - LEFT_TO_CPU - {"imag"}))
def test_gradients(name):
    checked = 0
    for index, sample, arrays, call in real_samples(op_rows.ROWS[name]):
        moved = [at for at, array in enumerate(arrays) if array.dtype == "float64"]
        if not sample.smooth or not moved or needs_wider_dtypes(call, narrowed(arrays)):
            continue
        gradients = gradients_of(call, moved)
        with tw.device("CPU:0"):
            expected = [y.numpy() for y in gradients(*map(tw.asarray, narrowed(arrays, "float64")))]
        got = gradients(*map(tw.asarray, narrowed(arrays)))
        for part, expected_part in zip(got, expected, strict=True):
            assert_close(part.numpy(), expected_part, 100, f"sample {index}")
        checked += 1
    assert checked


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


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_an_optimiser_follows_a_schedule(name):
    def trained(device):
        with tw.device(device):
            weights = tw.Variable(np.float32([1, -2, 3]))
            optimizer = getattr(tw.optim, name)([weights], lr=0.1)
            for step in range(1, 4):
                optimizer.lr = 0.1 / step
                optimizer.step([2 * weights])
            return weights.numpy()

    np.testing.assert_allclose(trained(DEVICE), trained("CPU:0"), rtol=1e-5)


def test_an_optimiser_with_every_option():
    def trained(device):
        with tw.device(device):
            weights = tw.Variable(np.float32([1, -2, 3]))
            options = {"groups": {"0": {"lr_scale": 2}}, "clip_norm": 1, "accumulate": 2}
            schedule = tw.optim.warmup_cosine(0.1, 1, 4)
            optimizer = tw.optim.AdamW([weights], schedule, average=0.5, **options)
            for _ in range(6):
                optimizer.step([2 * weights])
            with optimizer.averaged():
                return weights.numpy()

    np.testing.assert_allclose(trained(DEVICE), trained("CPU:0"), rtol=1e-5)


def test_maths_functions_are_accurate_on_normal_numbers():
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        (x,) = accuracy.floats(65537)
        errors = dict(accuracy.errors_on(x, random, normal=True))
    # Near 0, logaddexp's error is small only beside its operands. Its row covers that.
    del errors["logaddexp"]
    assert {name: error for name, error in errors.items() if error > 8} == {}
