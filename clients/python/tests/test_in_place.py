"""Buffers that nothing else refers to are updated in place, and no other is."""

import contextlib
import time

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


def limited(start_server, bytes):
    server = start_server("--session-memory-limit", str(int(bytes)))
    return tw.connect(server.url, check="deferred")


@pytest.mark.parametrize("traced", [lambda f: f, tw.function], ids=["eager", "traced"])
@pytest.mark.parametrize("dtype", [tw.float32, tw.float16])
def test_a_variable_s_slice_is_assigned_with_no_room_for_a_copy(start_server, traced, dtype):
    array = fresh()[0].astype(dtype.dtype)
    with limited(start_server, 1.2 * array.nbytes):
        v = tw.Variable(array)
        for update in UPDATES.values():
            traced(update)(v)
            update(array)
            v[0, 0] += 1
            array[0, 0] += 1
        np.testing.assert_array_equal(v, array)
        v[tw.asarray(9999)] = 0
        with pytest.raises(IndexError, match="left as they were"):
            v.numpy()
        np.testing.assert_array_equal(v, array)


def test_a_pause_before_the_assignment_does_not_cost_a_copy(start_server):
    array = fresh()[0]
    with limited(start_server, 1.2 * array.nbytes):
        v = tw.Variable(array)
        doubled = v * 2
        assert doubled.shape == SHAPE
        # Longer than the silence after which the server starts what is queued.
        time.sleep(0.2)
        v.assign(doubled)
        np.testing.assert_array_equal(v, 2 * array)


@pytest.mark.parametrize("traced", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_an_adam_step_needs_only_its_parameters_gradients_and_moments(start_server, traced):
    array = fresh()[0]
    with limited(start_server, 1.1 * 4 * 3 * array.nbytes):
        params = [tw.Variable(array) for _ in range(3)]
        gradients = [tw.asarray(array) for _ in params]
        step = traced(tw.optim.Adam(params, 0.1, eps=1e-30).step)
        for _ in range(3):
            step(gradients)
        np.testing.assert_allclose(params[2], array - 0.3 * np.sign(array), atol=1e-5)


@pytest.mark.parametrize("traced", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_a_failed_step_changes_no_variable_and_spoils_nothing_else(traced):
    array = fresh()[0]
    params = [tw.Variable(array), tw.Variable(array)]
    optimizer = tw.optim.SGD(params, 1.0, momentum=0.5)

    def step(index):
        optimizer.step([params[0] * 2, params[1] * tw.take(tw.ones(3), index)])

    step = traced(step)
    for _ in range(3):
        step(tw.asarray(7))
        unrelated = tw.sum(tw.ones(5))
        with pytest.raises(IndexError, match="left as they were"):
            unrelated.item()
        assert unrelated.item() == 5
    step(tw.asarray(1))
    np.testing.assert_array_equal(params, [-array, 0 * array])


def test_earlier_reads_and_other_variables_keep_a_variable_s_old_value():
    array = fresh()[0]
    v, w = tw.Variable(array), tw.Variable(2 * array)
    twin, earlier = tw.Variable(v), w.read_value()
    swap = tw.function(lambda: [x.assign(y) for x, y in [(v, w[::-1] + 1), (w, v[::-1] + 1)]])
    for _ in range(4):
        swap()
        tw.default_session().sync()
    np.testing.assert_allclose(
        [v, w, twin, earlier], [array + 4, 2 * array + 4, array, 2 * array], atol=1e-5
    )


def test_several_slices_of_a_variable_are_assigned_with_no_room_for_a_copy(start_server):
    array = fresh()[0].reshape(2, 256, 256)
    with limited(start_server, 1.2 * array.nbytes):
        cache = tw.Variable(array)

        def write(cache, at):
            cache[0, at] = 1.0
            cache[1, at] = 2.0
            cache[1, at + 2, 4:8] = 3.0
            cache[0, :, at] = 4.0

        step = tw.function(lambda at: write(cache, at))
        for at in (3, 200, 7):
            step(tw.asarray(at))
            write(array, at)
        step(tw.asarray(254))
        with pytest.raises(IndexError, match="left as they were"):
            cache.numpy()
        np.testing.assert_array_equal(cache, array)


def test_a_fault_that_no_variable_follows_from_needs_no_copy_of_one(start_server):
    array = fresh()[0]
    with limited(start_server, 1.2 * array.nbytes):
        v, small = tw.Variable(array), tw.asarray([1.0, 2.0])
        for _ in range(2):
            good, bad = small * 2, tw.take(small, tw.asarray([99]))
            v.assign_add(1.0)
            np.testing.assert_array_equal(good, [2, 4])
            with pytest.raises(IndexError, match="99 is out of range"):
                bad.numpy()
        np.testing.assert_array_equal(v, array + np.float32(1) + np.float32(1))


@pytest.mark.parametrize("how", ["under a tape", "on two devices", "with an open result"])
def test_a_call_that_runs_in_parts_assigns_all_or_nothing(start_server, how):
    array = fresh()[0]
    with tw.connect(start_server("--cpu-devices", "2").url):
        count, large, table = tw.Variable(0.0), tw.Variable(array), tw.Variable([1.0, 2.0])

        @tw.function
        def step(at):
            count.assign_add(1.0)
            large.assign(-large)
            kept = table[table > 1] if how == "with an open result" else None
            with tw.device("CPU:1" if how == "on two devices" else "CPU:0"):
                return table[at], kept

        def call(at):
            with tw.GradientTape() if how == "under a tape" else contextlib.nullcontext():
                return step(tw.asarray(at))[0].item()

        for _ in range(2):
            with pytest.raises(IndexError, match="left as they were"):
                call(9)
        assert (call(1), count.item()) == (2, 1)
        np.testing.assert_array_equal(large, -array)
