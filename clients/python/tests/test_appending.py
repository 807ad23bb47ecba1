"""A tensor that is extended, and then dies, is extended in place. No other tensor can tell."""

import numpy as np
import pytest

import tensorwire as tw

MODES = pytest.mark.parametrize("traced", [False, True], ids=["eager", "traced"])


def appender(traced, like, axis):
    def append(cache, new):
        grown = tw.concat([cache, new], axis=axis)
        return grown, grown[(slice(None),) * axis + (slice(-2, None),)] * 1

    shape = [None if at == axis else size for at, size in enumerate(like.shape)]
    return tw.function(append, [tw.TensorSpec(shape, like.dtype)] * 2) if traced else append


def draw(random, shape, dtype="float32"):
    return random.integers(0, 100, shape).astype(dtype)


@MODES
def test_an_append_costs_what_is_appended(traced):
    random = np.random.default_rng(0)
    expected = draw(random, (3, 1000, 64))
    cache, append = tw.asarray(expected), appender(traced, expected, 1)
    moved = []
    for _ in range(8):
        new = draw(random, (3, 1, 64))
        with tw.profile() as profile:
            cache, _ends = append(cache, tw.asarray(new))
        moved.append(sum(kernel.bytes * kernel.calls for kernel in profile.kernels))
        expected = np.concatenate([expected, new], axis=1)
    np.testing.assert_array_equal(cache, expected)
    assert moved[0] > expected.nbytes > 20 * max(moved[1:])


@MODES
@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ((3, 20, 32), 1, "float32"),
        ((40, 32), 0, "float32"),
        ((4, 300), 1, "float16"),
        ((2, 2, 12, 32), 2, "int8"),
        ((3, 20, 32), 1, "complex64"),
    ],
)
@pytest.mark.slow
def test_whatever_else_holds_the_tensor_keeps_its_values(traced, shape, axis, dtype):
    random = np.random.default_rng(1)
    expected = draw(random, shape, dtype)
    cache, append, kept = tw.asarray(expected), appender(traced, expected, axis), []

    def extended(cache, expected):
        new = draw(random, (*shape[:axis], random.choice([1, 1, 2]), *shape[axis + 1 :]), dtype)
        cache, ends = append(cache, tw.asarray(new))
        expected = np.concatenate([expected, new], axis=axis)
        return cache, expected, ends

    def overwritten(cache, expected):
        cache[0] = expected[0] = 7
        return cache, expected

    before_axis = (slice(None),) * axis
    turns = [
        lambda *pair: kept.append(pair),
        lambda cache, expected: kept.append((tw.reshape(cache, (-1,)), expected.ravel())),
        lambda cache, expected: kept.append((tw.Variable(cache), expected)),
        lambda *pair: kept.append(extended(*pair)[:2]),
        lambda *pair: np.testing.assert_array_equal(*pair),
        lambda *pair: tuple(x[(*before_axis, slice(-3))] for x in pair),
        lambda cache, expected: overwritten(tw.asarray(cache, copy=True), expected.copy()),
    ]
    for turn in random.permutation(np.arange(2 * len(turns))) % len(turns):
        for _ in range(3):
            cache, expected, ends = extended(cache, expected)
            np.testing.assert_array_equal(ends, np.take(expected, [-2, -1], axis=axis))
        cache, expected = turns[turn](cache, expected) or (cache, expected)
    for pair in [(cache, expected), *kept]:
        np.testing.assert_array_equal(*pair)


def grown(steps=3):
    """A tensor with room to spare, and its values."""
    rows = draw(np.random.default_rng(2), (2, 40 + steps, 32))
    cache = tw.asarray(rows[:, :40])
    for at in range(40, 40 + steps):
        cache = tw.concat([cache, tw.asarray(rows[:, at : at + 1])], axis=1)
        tw.default_session().sync()
    return cache, rows


def test_a_grown_tensor_is_like_any_other(start_server, tmp_path):
    with tw.connect(start_server("--cpu-devices", "2", "--storage", str(tmp_path)).url):
        cache, rows = grown()
        assert repr(cache) == repr(tw.asarray(rows))
        cache, rows = grown()
        np.testing.assert_array_equal(cache.to_device("CPU:1") + 1, rows + 1)
        cache, rows = grown()
        tw.io.save("cache.safetensors", {"cache": cache})
        np.testing.assert_array_equal(tw.io.load("cache.safetensors")["cache"], rows)
        cache, rows = grown()
        np.testing.assert_array_equal(tw.grad(lambda x: tw.sum(x * x))(cache), 2 * rows)
        cache, rows = grown()
        np.testing.assert_array_equal(tw.function(lambda: cache[cache > 90])(), rows[rows > 90])


def test_a_fault_beside_an_append_names_its_own_op():
    cache, rows = grown()
    cache = tw.concat([cache, tw.asarray(rows[:, :1])], axis=1)
    missing = tw.take(cache, tw.asarray([44]), axis=1)
    with pytest.raises(IndexError, match="take: index 44 is out of range for an axis of size 44"):
        missing.numpy()
    np.testing.assert_array_equal(cache, np.concatenate([rows, rows[:, :1]], axis=1))


def test_room_to_grow_never_takes_memory_that_the_work_needs(start_server):
    rows = draw(np.random.default_rng(3), (2, 1010, 128))
    with tw.connect(start_server("--session-memory-limit", str(int(2.1 * rows.nbytes))).url):
        cache = tw.asarray(rows[:, :1000])
        for at in range(1000, 1010):
            cache = tw.concat([cache, tw.asarray(rows[:, at : at + 1])], axis=1)
            tw.default_session().sync()
        np.testing.assert_array_equal(cache, rows)
