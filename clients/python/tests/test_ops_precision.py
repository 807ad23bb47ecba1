"""Two properties of every op, of its gradient and of its tangent.

In a half float it is within rounding of the same in float32. At huge, tiny and tied inputs, float32
agrees with float64, and that with the row's reference. Each row's first real sample is tried,
and its first complex one;
`PRECISION_SAMPLES=all` tries them all.
"""

import copy
import itertools
import json
import os
import warnings

import numpy as np
import pytest
from op_rows import ROWS
from test_ops import OPS, bind

import tensorwire as tw

pytestmark = [
    pytest.mark.slow,
    pytest.mark.unfused,
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

PRECISE = ("float64", "complex128")
SINGLE = np.finfo("float32")

# Each maps an array of ordinary values to another.
HALF_INPUTS = {
    "ordinary": ("bfloat16", lambda x: x),
    "large": ("float16", lambda x: x * 150),
    "small": ("float16", lambda x: x / 150),
}
EDGE_INPUTS = {
    "saturating": lambda x: x * 12,
    "huge": lambda x: x * 1e25,
    "greatest": lambda x: x / np.abs(x).max() * 3e38,
    "tiny": lambda x: x * 1e-25,
    "close": lambda x: x + 1e6,
    "tied": lambda x: np.full_like(x, -1e9 / 3),
}

ATTENTION = "attention attention_gradients random_attention scaled_dot_product_attention"
TRANSFORMS = "fft fft_adjoint fftn hfft ifft ifftn ihfft irfft irfftn rfft rfftn"

# The ops, the inputs on which they need not agree, and why.
EXCEPTIONS = [
    ("nextafter", HALF_INPUTS, "the step is the dtype's own"),
    ("all_reduce reduce_scatter", HALF_INPUTS, "gradients travel in their own dtype"),
    (
        "scaled_norm",
        HALF_INPUTS,
        "its row multiplies its two rounded outputs, as `p_norm` does not",
    ),
    ("binade", ["greatest"], "its limits are the dtype's own"),
    (
        "adam_step adamw_step rmsprop_step",
        ["huge", "greatest"],
        "a gradient counts as at most 2^63",
    ),
    ("adafactor_step muon_step", ["tiny"], "a size counts as at least `eps`"),
    ("linear", HALF_INPUTS, "it is a product and then a sum, so that weights stay narrow"),
    ("adjugate", ["tiny"], "its gradient is made from its value, which underflows"),
    ("cross matrix_norm pinv qr svd", ["close"], "ill-conditioned: nearly parallel or singular"),
    ("matrix_norm", ["greatest"], "infinite row sums tie, and share the gradient"),
    ("eig eigh eigvals qr svd", ["tied"], "the matrix is singular, and its vectors are arbitrary"),
    ("atan2 div_no_nan divide", ["close"], "the two terms of the tangent cancel"),
    ("average", ["close", "tied"], "the terms of the weights' gradient cancel"),
    ("cross_entropy", ["greatest"], "class weights of 1e38 overflow the sum that it divides by"),
    ("clip_to_norm", ["greatest"], "the tangent of the factor underflows"),
    (f"pow cross_entropy softmax_cross_entropy {ATTENTION}", ["tied"], "terms cancel"),
    (ATTENTION, ["saturating"], "the terms of softmax's gradient cancel"),
    ("random_attention", ["close"], "they cancel too, once dropout's factor has rounded them"),
    (ATTENTION, ["huge", "greatest"], "a score that overflows to -inf hides its key"),
]

# These may give NaN or infinity there, but no wrong number: a product or partial sum overflows.
MAY_OVERFLOW = [
    (f"all_reduce reduce_scatter pinv qr trace {TRANSFORMS}", ["greatest"]),
    ("average bin_counts interp", ["greatest"]),
    ("adafactor_step cross_entropy gru lstm", ["huge", "greatest"]),
]

# These run functions of other ops, each of which rounds. `test_half_floats.py` tries them.
PROGRAMS = {"call", "cond", "custom_gradient", "vjp", "while_loop", "with_gradient_of"}
PROGRAMS |= {"checkpoint", "jacobian", "open_recurrence", "scan", "vmap"}

# These rows wrap their op in others, whose rounding is not the op's.
BARE = {
    "qr": tw.linalg.qr,
    "svd": lambda x, full_matrices=False: tw.linalg.svd(x, full_matrices=False),
    "eigh": tw.linalg.eigh,
    "eigvalsh": tw.linalg.eigvalsh,
    "eig": lambda x: tw.linalg.eig(x).eigenvalues,
    "eigvals": tw.linalg.eigvals,
    "cholesky": lambda x, **options: tw.linalg.cholesky(tw.flip(x, axis=-2), **options),
}


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def samples_of(row, dtypes):
    seen = set()
    for sample in row.samples:
        arrays, _ = bind(row, sample)
        moved = [a for a in arrays if a.dtype.name in dtypes]
        if sample.message or not sample.smooth or not moved or not all(a.size for a in arrays):
            continue
        if len(moved) != sum(a.dtype.name in PRECISE for a in arrays):
            continue
        kind = max(a.dtype.name for a in moved)
        if kind not in seen or os.environ.get("PRECISION_SAMPLES") == "all":
            seen.add(kind)
            yield sample


def with_arrays(sample, change):
    def changed(value):
        if isinstance(value, list):
            return [changed(item) for item in value]
        is_moved = isinstance(value, np.ndarray) and value.dtype.name in PRECISE
        return np.asarray(change(value), value.dtype) if is_moved else value

    result = copy.copy(sample)
    result.args = tuple(map(changed, sample.args))
    return result


def weights(like, seed):
    """Seeded, and exact in every float dtype."""
    eighths = np.random.default_rng(seed).integers(1, 16, like.shape) / 8
    return tw.asarray(eighths * (-1) ** np.arange(like.size).reshape(like.shape), dtype=like.dtype)


def is_inexact(x):
    return tw.isdtype(x.dtype, ("real floating", "complex floating"))


def differentiated(name, call, is_source):
    """A function of tensors that gives the op's values, gradients and tangents, by name."""

    def evaluate(*tensors):
        if not OPS.get(name, {}).get("differentiable"):
            return {f"value {at}": y for at, y in enumerate(listed(call(*tensors)))}
        sources = list(itertools.compress(tensors, is_source))
        directions = [weights(x, at) for at, x in enumerate(sources)]
        with tw.ForwardAccumulator(sources, directions) as accumulator, tw.GradientTape() as tape:
            tape.watch(sources)
            results = listed(call(*tensors))
        targets = [y for y in results if is_inexact(y)]
        seeds = [weights(y, 9 + at) for at, y in enumerate(targets)]
        found = {
            "value": results,
            "gradient": tape.gradient(targets, sources, seeds, unconnected="zero"),
            "tangent": accumulator.jvp(targets, unconnected="zero"),
        }
        return {f"{kind} {at}": y for kind, each in found.items() for at, y in enumerate(each)}

    return evaluate


def runner(row, sample):
    """Runs variants of the sample in given dtypes. It gives None if the op refuses the values."""
    bare = copy.copy(row)
    bare.call = BARE.get(row.name, row.call)
    arrays, call = bind(bare, sample)
    evaluate = differentiated(row.name, call, [a.dtype.name in PRECISE for a in arrays])

    def run(variant, dtypes):
        tensors = [tw.asarray(a, dtype=dtypes.get(a.dtype.name)) for a in bind(row, variant)[0]]
        try:
            return {name: y.numpy() for name, y in evaluate(*tensors).items()}
        except (tw.linalg.LinAlgError, tw.InvalidArgumentError):
            return None

    return run


def largest(x):
    return np.abs(x[np.isfinite(x)]).max(initial=0)


def disagreement(got, expected, info, relative, absolute, may_overflow=False):
    """What is out of range, or undefined, must not be finite. The rest must be close."""
    if expected.dtype.kind not in "fc":
        return None if np.array_equal(got, expected) else f"{got} for {expected}"
    got, expected = np.asarray(got, "complex128"), np.asarray(expected, "complex128")
    size = np.maximum(abs(expected.real), abs(expected.imag))
    is_close = abs(got - expected) <= relative * size + absolute
    is_beyond = ~(size < float(info.max) * (1 - relative))
    wrong = ~np.where(np.isfinite(got), is_close & np.isfinite(expected), is_beyond | may_overflow)
    if wrong.any():
        return f"{np.real_if_close(got[wrong][0])} for {np.real_if_close(expected[wrong][0])}"
    return None


def rows_with(dtypes):
    rows = [
        row for row in ROWS.values() if row.name not in PROGRAMS and any(samples_of(row, dtypes))
    ]
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def listed_in(table, row, case):
    return any(row.name in names.split() and case in cases for names, cases, *_ in table)


def in_half(x, half):
    if half == "float16":
        return np.asarray(x, half)
    return (np.asarray(x, "float32").view("uint32") & 0xFFFF0000).view("float32")


def half_faults(run, sample, case, half):
    got, expected = (run(sample, {"float64": dtype}) for dtype in (half, "float32"))
    if got is None or expected is None:
        if got is not expected or case == "ordinary":
            yield "refusal", "of values that the op takes in another dtype or size"
        return
    info = tw.finfo(half)
    for name, wanted in expected.items():
        # Half a unit in the last place, and float32's own error where terms cancel.
        absolute = info.smallest_normal * info.eps + 1e-6 * largest(wanted)
        yield name, disagreement(got[name], wanted, info, 0.51 * info.eps, absolute)


@rows_with(["float64"])
def test_a_half_float_is_within_rounding_of_float32(row):
    faults = {}
    for at, given in enumerate(samples_of(row, ["float64"])):
        # A plain number takes the dtype of the tensor that it meets, so these fit every dtype.
        sample = copy.copy(given)
        sample.args = [float(in_half(a, "bfloat16")) if type(a) is float else a for a in given.args]
        run = runner(row, sample)
        for case, (half, change) in HALF_INPUTS.items():
            if listed_in(EXCEPTIONS, row, case):
                continue
            moved = with_arrays(sample, lambda x, f=change, d=half: in_half(f(x), d))
            for name, fault in half_faults(run, moved, case, half):
                if fault:
                    faults[f"sample {at}, {case}, {name}"] = fault
    assert not faults, json.dumps(faults)


def fits_single(x):
    return (np.abs(x) < SINGLE.max).all()


def edge_faults(row, run, sample, case):
    narrow = {"float64": "float32", "complex128": "complex64"}
    got, expected = run(sample, narrow), run(sample, {})
    if got is None or expected is None:
        if got is not expected:
            yield "refusal", "of values that the op takes in another dtype or size"
        return
    values = [y for name, y in expected.items() if name.startswith("value")]
    overflows = listed_in(MAY_OVERFLOW, row, case) or not all(map(fits_single, values))
    for name, wanted in expected.items():
        # Terms that overflow may cancel in float64. That shows as NaN or infinity, never quietly.
        may_overflow = overflows or not fits_single(wanted)
        absolute = float(SINGLE.tiny) + (1e-5 * largest(wanted) if row.slack > 1 else 0)
        yield name, disagreement(got[name], wanted, SINGLE, 1e-4, absolute, may_overflow)


def reference_faults(row, sample):
    arrays, call = bind(row, sample)
    try:
        got = [y.numpy() for y in listed(call(*map(tw.asarray, arrays)))]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = listed(row.reference(*sample.args, **sample.kwargs))
    except (np.linalg.LinAlgError, tw.InvalidArgumentError):
        return
    for at, (y, wanted) in enumerate(zip(got, map(np.asarray, expected), strict=True)):
        absolute = 1e-300 + 1e-8 * largest(wanted)
        yield f"reference {at}", disagreement(y, wanted, np.finfo(float), 1e-8, absolute)


def in_single(x):
    return np.asarray(x).astype("complex64" if np.iscomplexobj(x) else "float32")


@rows_with(PRECISE)
def test_float32_agrees_with_float64_at_the_edges(row):
    faults = {}
    for at, sample in enumerate(samples_of(row, PRECISE)):
        run = runner(row, sample)
        for case, change in EDGE_INPUTS.items():
            if listed_in(EXCEPTIONS, row, case):
                continue
            moved = with_arrays(sample, lambda x, f=change: in_single(f(x)))
            for name, fault in [*edge_faults(row, run, moved, case), *reference_faults(row, moved)]:
                if fault:
                    faults[f"sample {at}, {case}, {name}"] = fault
    assert not faults, json.dumps(faults)
