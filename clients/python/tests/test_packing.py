"""Weights that products read again are packed in their own place, which changes no result."""

import numpy as np
import pytest
from op_rows.windows import conv
from test_quantize import normal

import tensorwire as tw


def is_packed(t):
    return t.debug_info()["packed"]


@pytest.mark.parametrize(
    ("rows", "depth", "dtype", "turn"),
    [
        (1, 298, "float32", True),
        (20, 2070, "float32", False),
        (5, 298, "bfloat16", False),
        (20, 298, "bfloat16", True),
    ],
)
def test_packing_changes_no_bit_and_keeps_no_second_copy(session, rows, depth, dtype, turn):
    w = tw.asarray(normal(*((90, depth) if turn else (depth, 90))), dtype=getattr(tw, dtype))
    x = tw.asarray(normal(rows, depth, seed=1), dtype=w.dtype)
    array = w.numpy()
    first, *later = [tw.matmul(x, w.T if turn else w, dtype=tw.float32).numpy() for _ in range(3)]
    assert is_packed(w)
    exact = x.numpy().astype("float64") @ (array.T if turn else array).astype("float64")
    np.testing.assert_allclose(first, exact, atol=2e-4)
    np.testing.assert_array_equal(later, [first, first])
    np.testing.assert_array_equal(w, array)
    session.sync()
    assert (
        is_packed(w)
        and session.stats().bytes_in_use == (96 + rows) * depth * tw.finfo(w.dtype).bits // 8
    )


@pytest.mark.parametrize(("inputs", "groups"), [(40, 1), (300, 1), (40, 2)])
def test_filters_are_packed_unless_they_are_in_groups(inputs, groups):
    array, x = normal(3, 3, inputs, 76), normal(1, 5, 4, inputs * groups, seed=1)
    filters = tw.asarray(array)
    first, *later = [tw.nn.conv2d(x, filters, groups=groups).numpy() for _ in range(3)]
    assert is_packed(filters) == (groups == 1)
    np.testing.assert_allclose(first, conv(x, array, groups=groups), atol=1e-3)
    np.testing.assert_array_equal(later, [first, first])
    np.testing.assert_array_equal(filters, array)
    np.testing.assert_array_equal(filters[1] + 1, array[1] + 1)


def test_a_table_that_is_also_the_head_is_packed_until_something_else_reads_it():
    array, ids = normal(300, 64), np.array([299, 17])
    table = tw.asarray(array)
    step = tw.function(lambda ids: table[ids] @ table.T)
    for _ in range(3):
        np.testing.assert_allclose(step(ids), array[ids] @ array.T, atol=1e-4)
    assert is_packed(table)
    np.testing.assert_array_equal(table + 1, array + 1)
    for _ in range(3):
        step(ids).numpy()
    assert not is_packed(table)


def test_a_packed_variable_is_assigned_and_trained_as_any_other():
    array, x = normal(256, 64), normal(2, 256, seed=1)
    v = tw.Variable(array)
    for _ in range(9):
        (x @ v).numpy()
    assert is_packed(v)
    v[3] = array[3] = 0
    v -= tw.grad(lambda v: tw.sum(x @ v))(v)
    np.testing.assert_allclose(x @ v, x @ (array - x.sum(0)[:, None]), rtol=1e-4, atol=1e-3)


def test_a_full_session_can_still_use_its_packed_weights(start_server):
    array, x = normal(256, 256), normal(1, 256)
    with tw.connect(start_server("--session-memory-limit", "4M", "--storage", "mem://files").url):
        w = tw.asarray(array)
        for _ in range(3):
            (x @ w).numpy()
        assert is_packed(w)
        filling = tw.asarray(np.zeros(4 * 2**20 - array.nbytes - 4096, "uint8"))
        tw.io.save("w.safetensors", {"w": w})
        np.testing.assert_array_equal(w, array)
        np.testing.assert_array_equal(w[:2], array[:2])
        del filling
        np.testing.assert_array_equal(tw.io.load("w.safetensors")["w"], array)


def test_weights_stay_dense_if_they_are_shared_or_there_is_no_room(start_server):
    array, x = normal(512, 256), normal(1, 512)
    with tw.connect(start_server("--session-memory-limit", "900k").url):
        w = tw.asarray(array)
        for _ in range(3):
            np.testing.assert_allclose(x @ w, x @ array, atol=1e-4)
        assert not is_packed(w)
    w = tw.asarray(array)
    rows = tw.data.from_tensor_slices(w)
    for _ in range(3):
        (x @ w).numpy()
    assert not is_packed(w)
    np.testing.assert_array_equal(next(iter(rows)), array[0])
