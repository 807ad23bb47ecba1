"""Buffers that nothing else refers to are updated in place, and no other is."""

import numpy as np
import pytest

import tensorwire as tw

SHAPE = (512, 256)

UPDATES = {
    "a row": lambda t: t.__setitem__(3, 1.5),
    "a block": lambda t: t.__setitem__((slice(2, 9), slice(None, None, 2)), 1.5),
    "listed rows": lambda t: t.__setitem__(np.array([5, 1]), 1.5),
}


def fresh():
    array = np.random.default_rng(0).standard_normal(SHAPE, "float32")
    return array, tw.asarray(array)


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_assignment_touches_only_its_part_unless_the_buffer_is_shared(update):
    array, t = fresh()
    with tw.profile() as unshared:
        update(t)
    update(array)
    np.testing.assert_array_equal(t, array)
    assert not any(k.name == f"copy {array.size}" for k in unshared.kernels)

    array, t = fresh()
    earlier = tw.reshape(t, (-1,))
    tw.default_session().sync()
    update(t)
    np.testing.assert_array_equal(earlier, array.ravel())
    update(array)
    np.testing.assert_array_equal(t, array)


def test_an_update_may_read_what_it_overwrites():
    array, t = fresh()
    for x in (array, t):
        x[1:] = x[:-1]
        x += x[::-1]
        x[:, :2] = x[:, 1:3] * 2
        x -= x[0]
    np.testing.assert_array_equal(t, array)


def test_a_tape_keeps_the_values_that_it_saw():
    array, t = fresh()
    with tw.GradientTape() as tape:
        tape.watch(t)
        source = t[...]
        tape.watch(source)
        total = tw.sum(source * source)
    t *= 0.0
    np.asarray(t)
    np.testing.assert_array_equal(tape.gradient(total, source), 2 * array)
