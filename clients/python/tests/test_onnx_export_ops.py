"""Exports the rows of `op_rows`, and runs them in ONNX Runtime."""

import re
import warnings

import numpy as np
import onnxruntime
import op_rows
import pytest
from test_ops import DIFFERENTIABLE, bind, first_smooth_sample

import onnx
import tensorwire as tw

pytestmark = pytest.mark.unfused


def named(text):
    return set(text.split())


# A new op fails these tests until it has a form in `src/onnx/export/forms/`, or a place here.
NO_FORM = named("""
    random_bits random_unit random_uniform random_normal random_integers random_permutation
    random_shuffle random_categorical random_dropout random_attention attention_dropout
    pack unpack all_reduce all_gather reduce_scatter broadcast group_rank
    complex fft ifft rfft ihfft irfft hfft fftn ifftn rfftn irfftn fft_adjoint
    solve inv slogdet adjugate cholesky qr svd svdvals pinv matrix_rank eigh eigvalsh eig eigvals
    nextafter quantize open_recurrence
""")

# These are unrolled.
NEED_A_LENGTH = named("lstm gru")

# Some attrs make these invert or factorise, or measure.
PARTLY = named("matrix_power matrix_norm bincount")

# These are written out for each position, so their sizes must be known.
ONLY_FIXED = named("scan jacobian")

# ONNX Runtime has no kernel for these in float64, so their samples run in float32.
NOT_IN_FLOAT64 = named("""
    tan asin acos atan atan2 sinh cosh asinh acosh atanh erf erfc gelu det
    conv1d conv2d conv1d_transpose conv2d_transpose conv_to_image conv_to_filters
    conv3d conv3d_transpose non_max_suppression
""")

# The gradient needs a tape, complex numbers an inverse or a measured size.
NO_GRADIENT = named("while_loop vjp imag det bincount") | ONLY_FIXED

# By row and number. ONNX cannot read the sign of a NaN, and its float64 running sum drifts.
# The determinant's sample does not fit in float32.
KNOWN_TO_DIFFER = [("signbit", 8), ("cumulative_sum", 11), ("det", 7)]

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
OPTIONS.log_severity_level = 4

SIZES = {"fixed": lambda array: array.shape, "unknown": lambda array: [None] * array.ndim}


def run_model(model, *arrays):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model, OPTIONS)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def exported(call, arrays, sizes):
    specs = [tw.TensorSpec(SIZES[sizes](array), array.dtype) for array in arrays]
    return run_model(tw.onnx.export(call, *specs), *arrays)


def assert_agree(results, expected, slack, label):
    for got, wanted in zip(results, map(np.asarray, listed(expected)), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), label
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted, label)
            continue
        # ONNX Runtime's sigmoid, erf and their kin are accurate beside 1, not beside their result.
        tolerance = 16 * slack * np.finfo(wanted.dtype).eps
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1) if slack > 1 else 1
        np.testing.assert_allclose(got, wanted, tolerance, tolerance * scale, err_msg=label)


def narrowed(value):
    if isinstance(value, list):
        return [narrowed(item) for item in value]
    is_double = isinstance(value, np.ndarray) and value.dtype == np.float64
    return value.astype(np.float32) if is_double else value


def is_complex(arrays):
    return any(np.iscomplexobj(array) for array in arrays)


def check_sample(row, sample, sizes, label):
    """Says whether the sample was compared, which one of complex numbers is not."""
    arrays, call = bind(row, sample)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        expected = row.reference(*sample.args, **sample.kwargs)
    if is_complex([*arrays, *listed(expected)]):
        return False
    try:
        results = exported(call, arrays, sizes)
    except tw.UnimplementedError as error:
        if row.name in PARTLY:
            return False
        dtype = re.search(r" on (\w+)$", str(error))
        if not dtype or row.name not in NOT_IN_FLOAT64:
            raise
        if dtype[1] != "float64" or not any(array.dtype == np.float64 for array in arrays):
            return False
        with np.errstate(over="ignore"):
            narrow = op_rows.Sample(*narrowed(list(sample.args)), **sample.kwargs)
        arrays, call = bind(row, narrow)
        results, expected = exported(call, arrays, sizes), call(*map(tw.asarray, arrays))
    assert_agree(results, expected, row.slack, label)
    return True


def valid_samples(row):
    return [
        (at, sample)
        for at, sample in enumerate(row.samples)
        if not sample.message and (row.name, at) not in KNOWN_TO_DIFFER
    ]


@pytest.mark.parametrize("sizes", ["fixed", pytest.param("unknown", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [name for name in op_rows.ROWS if name not in NO_FORM])
def test_values(name, sizes):
    row = op_rows.ROWS[name]
    if sizes == "unknown" and name in ONLY_FIXED:
        with pytest.raises(tw.UnimplementedError, match=f"cannot run these ops.*: {name} "):
            check_sample(row, row.samples[0], sizes, name)
        return
    if name in NEED_A_LENGTH and sizes == "unknown":
        with pytest.raises(tw.UnimplementedError, match="cannot run these ops"):
            check_sample(row, row.samples[0], sizes, "")
        return
    assert sum(check_sample(row, x, sizes, f"sample {at}") for at, x in valid_samples(row)) > 0


@pytest.mark.parametrize("name", sorted(NO_FORM))
def test_an_op_with_no_form_is_refused(name):
    row = op_rows.ROWS[name]
    arrays, call = bind(row, valid_samples(row)[0][1])
    with pytest.raises(tw.Error, match=r"cannot run these ops|cannot assign|must be real"):
        exported(call, [narrowed(array) for array in arrays], "fixed")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [x for x in DIFFERENTIABLE if x not in NO_FORM | NO_GRADIENT | NEED_A_LENGTH]
)
def test_gradients(name):
    """Our own gradient is the reference, since `test_ops.py` holds it to finite differences."""
    arrays, call = first_smooth_sample(op_rows.ROWS[name])
    arrays = [narrowed(array.real.copy()) for array in arrays]

    def gradients(*xs):
        sources = [x for x in xs if x.dtype == tw.float32]
        with tw.GradientTape() as tape:
            tape.watch(sources)
            targets = [tw.sin(y) for y in listed(call(*xs)) if tw.isdtype(y.dtype, "real floating")]
        return tape.gradient(targets, sources, unconnected="zero")

    expected = gradients(*map(tw.asarray, arrays))
    assert_agree(exported(gradients, arrays, "unknown"), expected, 16, name)
