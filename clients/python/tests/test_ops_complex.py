"""Runs each op's row on complex operands, which lowerings handle without naming them."""

import numpy as np
import pytest
from op_rows import ROWS, values
from test_ops import OPS, bind

import tensorwire as tw

pytestmark = pytest.mark.unfused


def first_float_sample(row):
    for sample in row.samples:
        arrays, call = bind(row, sample)
        if sample.smooth and not sample.message and any(a.dtype == "float64" for a in arrays):
            return arrays, call
    return None


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


FLOAT_ROWS = pytest.mark.parametrize(
    "row",
    [row for row in ROWS.values() if first_float_sample(row) and row.name != "nextafter"],
    ids=lambda row: row.name,
)


@FLOAT_ROWS
@pytest.mark.slow
def test_complex_operands_are_refused_or_have_the_right_gradient(row):
    arrays, call = first_float_sample(row)
    arrays = [a + 0.1j * values(*a.shape) if a.dtype == "float64" else a for a in arrays]
    tensors = list(map(tw.asarray, arrays))
    try:
        results = listed(call(*tensors))
    except tw.DTypeError as error:
        assert "complex" in str(error)
        return
    assert all(np.asarray(y).shape == y.shape for y in results)
    if row.check_gradient and OPS.get(row.name, {}).get("differentiable"):
        tw.check_gradients(call, tensors)
