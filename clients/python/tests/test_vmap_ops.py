"""`vmap` of each op equals a loop.

`EVERY_SAMPLE=1` tries all the samples, with unknown sizes and gradients too.
"""

import os

import numpy as np
import op_rows
import pytest
from test_ops import DIFFERENTIABLE, PRECISE, bind, with_unknown_sizes

import tensorwire as tw

EVERY_SAMPLE = bool(os.environ.get("EVERY_SAMPLE"))
EXAMPLES = 3

REFUSED = {
    **dict.fromkeys([n for n, row in op_rows.ROWS.items() if row.measured], "depends on values"),
    **dict.fromkeys(["with_read_sizes", "index", "index_put", "repeat"], "depends on values"),
    "read_assigned": "cannot be assigned",
}
# Their rows run on a parallel device. `test_transforms.py` has that refusal.
COLLECTIVES = {
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "group_rank",
    "pack",
    "unpack",
}
# The examples' seeds are mixed into one, so only the distribution is that of a loop.
SEEDED = {"attention_dropout", "random_attention"}

pytestmark = [pytest.mark.slow, pytest.mark.unfused]


def examples_of(array):
    """They differ, but a definite matrix stays definite and indices stay in range."""
    if array.dtype.kind in "fc":
        return np.stack([array * array.dtype.type(1 - at / 8) for at in range(EXAMPLES)])
    return np.stack([np.roll(array, at) for at in range(EXAMPLES)])


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def samples_of(row):
    usable = [(*bind(row, sample), sample.smooth) for sample in row.samples if not sample.message]
    usable = [each for each in usable if each[0] and all(np.isfinite(a).all() for a in each[0])]
    return usable if EVERY_SAMPLE else usable[:1]


def mixes(count):
    """All inputs batched, and some alone."""
    alone = [tuple(at == each for at in range(count)) for each in range(count)]
    return dict.fromkeys([(True,) * count, *(alone if EVERY_SAMPLE else alone[:2])])


def looped(call, batch, mix):
    results = [
        listed(call(*(x[at] if is_mapped else x for x, is_mapped in zip(batch, mix, strict=True))))
        for at in range(EXAMPLES)
    ]
    return [tw.stack(parts) for parts in zip(*results, strict=True)]


def assert_alike(got, expected, label):
    for part, wanted in zip(got, expected, strict=True):
        assert (part.dtype, part.shape) == (wanted.dtype, wanted.shape), label
        if not tw.isdtype(part.dtype, ("real floating", "complex floating")):
            np.testing.assert_array_equal(part.numpy(), wanted.numpy(), label)
            continue
        wanted = wanted.numpy()
        tolerance = 64 * float(tw.finfo(part.dtype).eps)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(part.numpy(), wanted, tolerance, tolerance * scale, True, label)


def gradient_of(f):
    def gradients(*xs):
        sources = [x for x in xs if x.dtype in PRECISE]
        with tw.GradientTape() as tape:
            tape.watch(sources)
            targets = [tw.sin(tw.real(y)) for y in listed(f(*xs)) if y.dtype in PRECISE]
        return tape.gradient(targets, sources, unconnected="zero")

    return gradients


def check(row, arrays, call, is_smooth, mix):
    given = [examples_of(a) if is_mapped else a for a, is_mapped in zip(arrays, mix, strict=True)]
    batch, axes = list(map(tw.asarray, given)), [0 if each else None for each in mix]
    mapped, label = tw.vmap(call, axes), f"in_axes={axes}, shapes={[a.shape for a in arrays]}"
    try:
        got = listed(mapped(*batch))
    except tw.InvalidArgumentError as error:
        assert row.name in REFUSED and REFUSED[row.name] in str(error), label
        return
    expected = looped(call, batch, mix)
    assert_alike(got, expected, label)
    if not (EVERY_SAMPLE and is_smooth and all(a.size for a in arrays)):
        return
    assert_alike(listed(with_unknown_sizes(mapped, given)(*batch)), expected, f"unknown, {label}")
    if row.name in DIFFERENTIABLE and any(a.dtype in PRECISE for a in arrays):
        each = gradient_of(call)
        assert_alike(tw.vmap(each, axes)(*batch), looped(each, batch, mix), f"of grad, {label}")
        outside = gradient_of(lambda *xs: looped(call, xs, mix))(*batch)
        assert_alike(gradient_of(mapped)(*batch), outside, f"under grad, {label}")


@pytest.mark.parametrize("name", [n for n in op_rows.ROWS if n not in COLLECTIVES | SEEDED])
def test_it_equals_a_loop(name):
    row = op_rows.ROWS[name]
    for arrays, call, is_smooth in samples_of(row):
        for mix in mixes(len(arrays)):
            check(row, arrays, call, is_smooth, mix)
