"""Collectives through MPI, between sessions and between the components of a parallel device."""

import itertools
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from clusters import (
    eventually,
    in_sessions,
    require_no_tensors,
    running_cluster,
)
from op_rows import COMPLEX, NUMBERS, values

import tensorwire as tw
from tensorwire.distribute import Group, ParallelDevice

pytestmark = pytest.mark.slow

keys = itertools.count()

# In the second, MPI's ranks are not the members', and in the third a task has several members.
LAYOUTS = pytest.mark.parametrize("tasks", [(0, 1, 2), (2, 1), (1, 0, 1, 2, 1)], ids=str)


@pytest.fixture(scope="module")
def server():
    with running_cluster(3) as cluster:
        yield cluster
        require_no_tensors(cluster.urls)


def over(tasks):
    return ParallelDevice([f"/task:{task}" for task in tasks])


def stacked(device, x):
    return np.stack([part.numpy() for part in device.unpack(x)])


@LAYOUTS
@pytest.mark.parametrize("reduction", ["sum", "prod", "min", "max", "mean"])
def test_all_reduce_agrees_with_numpy(tasks, reduction):
    floats = ["float16", "float32", "float64"]
    dtypes = floats if reduction == "mean" else ["float16", *NUMBERS]
    dtypes = dtypes if reduction in ("min", "max") else dtypes + COMPLEX
    arrays = [values(len(tasks), 37, dtype=dtype) for dtype in dtypes]
    for array in (x for x in arrays if x.dtype in floats):
        np.fill_diagonal(array, np.nan)
    device = over(tasks)
    results = device.all_reduce([device.pack(list(x)) for x in arrays], reduction)
    for array, result in zip(arrays, results, strict=True):
        wide = array.astype("float32") if array.dtype == "float16" else array
        expected = getattr(np, reduction)(wide, axis=0).astype(array.dtype)
        found = stacked(device, result)
        assert found.dtype == array.dtype
        if array.dtype.kind in "iu":
            np.testing.assert_array_equal(found, [expected] * len(tasks), strict=True)
        else:
            close = 8 * np.finfo(array.dtype).eps
            np.testing.assert_allclose(found, [expected] * len(tasks), rtol=close, atol=close)


@LAYOUTS
def test_all_gather_and_broadcast_follow_the_ranks(tasks):
    device = over(tasks)
    arrays = [values(len(tasks), *shape, dtype="int16") for shape in [(2, 3), (0,), (400_001,)]]
    given = [device.pack(list(x)) for x in arrays]
    for array, result in zip(arrays, device.all_gather(given), strict=True):
        np.testing.assert_array_equal(result.numpy(), np.concatenate(array))
    for root in range(len(tasks)):
        for array, result in zip(arrays, device.broadcast(given, root), strict=True):
            np.testing.assert_array_equal(result.numpy(), array[root])


@pytest.mark.parametrize("traced", [False, True])
def test_gradients_match_finite_differences(traced):
    device = over((2, 0))

    def mixed(x):
        own = device.shard(x)
        reduced = [device.all_reduce(own, how) for how in ("sum", "prod", "min", "max", "mean")]
        whole = tw.concat([*reduced, device.all_gather(own), device.broadcast(own, 1)])
        return tw.stack(device.unpack(tw.sin(whole * own[0])))

    tw.check_gradients(tw.function(mixed) if traced else mixed, [tw.asarray(values(4))])


def test_members_that_tie_share_the_gradient():
    device = over((0, 1, 2))
    gradient = tw.grad(lambda x: device.all_reduce(x, "max"))(device.pack([5.0, 1.0, 5.0]))
    assert stacked(device, gradient).tolist() == [1.5, 0, 1.5]


def test_small_gradients_share_a_buffer(server):
    device = over((0, 1))
    shapes = [(200_000,), (3, 5), (), *[(16, 64)] * 40]
    arrays = {f"{at}": values(2, *shape) for at, shape in enumerate(shapes)}
    given = {name: device.pack(list(x)) for name, x in arrays.items()}
    before = server.metric(1, "tensorwire_mpi_calls_total")
    results = device.all_reduce({**given, "unconnected": None})
    assert results.pop("unconnected") is None
    for name, result in results.items():
        np.testing.assert_array_equal(result.numpy(), arrays[name].sum(0))
    assert server.metric(1, "tensorwire_mpi_calls_total") - before == 2


@LAYOUTS
def test_long_sums_go_in_the_order_of_the_tasks(tasks):
    device, array = over(tasks), values(len(tasks), 1_400_003, dtype="float32")
    merged = [sum(array[np.equal(tasks, task)]) for task in sorted(set(tasks))]
    total = device.all_reduce(device.pack(list(array)))
    np.testing.assert_array_equal(total.numpy(), sum(merged))


def deep_gradients(weights, x):
    def loss_of(weights):
        h = x
        for matrix in weights:
            h = tw.tanh(h @ matrix)
        return tw.sum(h)

    return tw.grad(loss_of)(weights)


DEEP = [x / 20 for x in values(4, 384, 384, dtype="float32")]


@pytest.mark.parametrize("traced", [False, True])
def test_buckets_travel_while_the_backward_pass_goes_on(server, traced):
    device, batches = over((0, 1)), values(2, 8, 384, dtype="float32")
    weights, x = [device.replicate(w) for w in DEEP], device.pack(list(batches))

    def step(rows):
        first, *rest = deep_gradients(weights, x)
        return device.all_reduce([tw.take(first, rows, axis=0), *rest])

    step = tw.function(step) if traced else step
    alone = [deep_gradients([*map(tw.asarray, DEEP)], tw.asarray(own)) for own in batches]
    for found, *parts in zip(step(device.replicate(np.arange(384))), *alone, strict=True):
        np.testing.assert_array_equal(found.numpy(), parts[0].numpy() + parts[1].numpy())

    # The last bucket is spoiled, so only those that left before it was made can have travelled.
    def sends_some():
        before = server.metric(1, "tensorwire_mpi_calls_total")
        with pytest.raises(tw.OutOfRangeError):
            step(device.replicate(np.arange(384) + 1))[1].numpy()
        return server.metric(1, "tensorwire_mpi_calls_total") > before

    # One task may fail before the other has begun.
    assert any(sends_some() for _ in range(20))


def test_members_may_complete_their_buckets_in_any_order(server):
    key = next(keys)

    def work(index):
        group, found = Group(key, 2), []
        for turn in range(3):
            order = [0, 1, 2][:: 1 - 2 * index]
            made = {at: tw.full(200_000, 10.0**at) * (turn + index) for at in order}
            found.append(
                [float(tw.max(x)) for x in group.all_reduce([made[at] for at in range(3)])]
            )
        made[2] = made[2][index:]
        with pytest.raises(tw.InvalidArgumentError, match=r"float32\[199999\] as tensor 2"):
            group.all_reduce([made[at] + 1 for at in range(3)])[0].numpy()
        return found

    assert in_sessions(server.urls[1:], work) == [[[1, 10, 100], [3, 30, 300], [5, 50, 500]]] * 2


def test_a_failure_at_any_moment_leaves_no_buffer_waiting(server):
    def work(index):
        device, random = over((0, 1, 2)), np.random.default_rng(index)
        x = device.replicate(np.ones(140_000, "float32"))
        for _ in range(15):
            rows = random.random((3, 3)) < 0.1
            given = [x * tw.take(x, device.pack(list(row * 999_999))) for row in rows]
            try:
                totals = [float(tw.min(total)) for total in device.all_reduce(given)]
            except tw.OutOfRangeError:
                totals = None
            assert totals == (None if rows.any() else [3, 3, 3])

    assert in_sessions(server.urls, work) == [None] * 3
    require_no_tensors(server.urls)


def test_a_member_may_call_from_another_task(server):
    key = next(keys)

    def work(index):
        group = Group(key, 2)
        given = (tw.asarray(turn + index, device=f"/task:{turn % 3}") for turn in range(4))
        return [int(group.all_reduce(x)) for x in given]

    assert in_sessions(server.urls[:2], work) == [[1, 3, 5, 7]] * 2


def test_repeated_collectives_go_on_while_task_0_is_frozen(server):
    with tw.connect(server.urls[1]):
        device, group = over((1, 2)), Group(next(keys), 2, timeout=20)
        x = device.pack([1.0, 2.0])
        assert float(group.all_reduce(x)) == 3
        os.kill(server.pid(0), signal.SIGSTOP)
        try:
            assert [float(group.all_reduce(x)), float(device.all_reduce(x))] == [3, 3]
        finally:
            os.kill(server.pid(0), signal.SIGCONT)


def test_sessions_meet_by_key_and_are_ranked_by_task(server):
    key = next(keys)

    def work(index):
        group = Group(key, 3)
        step = tw.function(lambda x: group.all_reduce(x, "mean"))
        means = [float(step(tw.asarray(10.0 * index + turn))) for turn in range(3)]
        return int(group.rank()), group.all_gather(tw.asarray([index])).tolist(), means

    results = in_sessions(server.urls[::-1], work)
    assert results == [(rank, [2, 1, 0], [10, 11, 12]) for rank in (2, 1, 0)]


def test_groups_that_overlap_do_not_mix(server):
    layouts = [(0, 1), (1, 2), (2, 0), (0, 1, 2), (1, 0), (2, 1)]

    def work(index):
        device = over(layouts[index])
        x = device.replicate(np.full(1000 + index, index))
        return {int(tw.max(device.all_reduce(x + turn))) / device.size - turn for turn in range(40)}

    assert in_sessions(server.urls * 2, work) == [{index} for index in range(6)]


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (
            {"shape": 3},
            r"disagree: one has float32\[[23]\] as tensor 0, and another float32\[[23]\]",
        ),
        ({"dtype": "float64"}, r"disagree: one has float(32|64)\[2\].*another float(32|64)\[2\]"),
        ({"size": 4}, "disagree on its size: [34] and [34]"),
        ({"reduction": "max"}, "disagree: one has all_reduce by (sum|max), and another"),
        ({"instance": 1}, "disagree: one has instance [01], and another instance [01]"),
    ],
)
def test_members_that_disagree_are_all_told(server, odd, message):
    key = next(keys)

    def member(shape=2, dtype="float32", size=3, **options):
        with pytest.raises(tw.InvalidArgumentError, match=message):
            Group(key, size).all_reduce(tw.ones(shape, dtype=dtype), **options).numpy()
        return "told"

    told = in_sessions(server.urls, lambda index: member(**odd) if index == 1 else member())
    assert told == ["told"] * 3


def test_calls_of_one_shape_are_not_confused(server):
    def swapped(group, index):
        calls = [
            lambda: group.all_reduce(1.0),
            lambda: group.all_reduce(100.0),
        ]
        return [float(call()) for call in calls[:: 1 - 2 * index]]

    def named_otherwise(group, index):
        return float(*group.all_reduce({("loss", "accuracy")[index]: 1.0}).values())

    def skips_a_gradient(group, index):
        def total(x):
            return group.all_reduce(x)

        x = tw.asarray(1.0)
        return float(tw.grad(total)(x) if index else total(total(x)))

    for program, cause in [
        (swapped, r"a call at test_collectives.py:\d+; if the two are meant to meet"),
        (named_otherwise, "the tensors 'accuracy'"),
        (skips_a_gradient, "the gradient of"),
    ]:
        key = next(keys)
        for error in in_sessions(server.urls[:2], lambda at: program(Group(key, 2), at)):  # noqa: B023
            assert isinstance(error, tw.InvalidArgumentError)
            assert re.search(cause, str(error))


def test_dicts_meet_by_key_in_any_order(server):
    key = next(keys)

    def work(index):
        given = dict([("a", 1.0), ("b", 100.0)][:: 1 - 2 * index])
        return [(name, float(x)) for name, x in Group(key, 2).all_reduce(given).items()]

    assert in_sessions(server.urls[:2], work) == [[("a", 2), ("b", 200)], [("b", 200), ("a", 2)]]


def test_a_missing_member_is_a_deadline_and_a_late_one_is_told(server):
    key = next(keys)

    def work(index):
        time.sleep(2.5 * (index == 2))
        return Group(key, 3, timeout=1).all_reduce(tw.ones(2)).numpy()

    for error in in_sessions(server.urls, work):
        assert isinstance(error, tw.DeadlineExceededError)
        assert "waited 1 s, but only" in str(error)


def test_a_key_is_free_again_once_its_sessions_have_closed(server):
    def total(size):
        return lambda _: float(
            Group("again", size, timeout=0.3 if size > 2 else 60).all_reduce(1.0)
        )

    assert all(
        isinstance(x, tw.DeadlineExceededError) for x in in_sessions(server.urls[:2], total(3))
    )
    eventually(lambda: in_sessions(server.urls[:2], total(2)) == [2, 2])


def test_nobody_takes_the_place_of_a_member_that_has_ended(server):
    key = next(keys)

    def total(step):
        return int(Group(key, 2, timeout=20).all_reduce(step))

    def survivor():
        with tw.connect(server.urls[0]):
            assert total(1) == 2
            with pytest.raises(tw.AbortedError, match=f'a member of group "{key}" has ended'):
                total(2)
            # The key is free though this session is open.
            assert in_sessions(server.urls[1:], lambda _: total(5)) == [10, 10]
            with pytest.raises(tw.AbortedError, match="has ended"):
                total(3)

    with ThreadPoolExecutor() as pool:
        surviving = pool.submit(survivor)
        assert in_sessions(server.urls[1:2], lambda _: total(1)) == [2]
        surviving.result()


def test_an_outsider_cannot_join_or_break_a_full_group(server):
    key, device = next(keys), over((1, 2))
    group, x = Group(key, 2), device.pack([1.0, 2.0])
    assert float(group.all_reduce(x)) == 3
    [error] = in_sessions(server.urls[:1], lambda _: float(Group(key, 2).all_reduce(1.0)))
    assert "has its 2 members already" in str(error)
    assert float(group.all_reduce(x)) == 3


def test_abort_fails_waiting_and_later_collectives(server):
    group = Group(next(keys), 2, timeout=0)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(group.all_reduce(tw.ones(2, device="/task:1")).numpy)
        eventually(lambda: server.metric(0, "tensorwire_requests_in_progress") > 0)
        group.abort("the data ran out")
        with pytest.raises(tw.AbortedError, match="was aborted: the data ran out"):
            waiting.result()
    with pytest.raises(tw.AbortedError, match="the data ran out"):
        group.broadcast(tw.ones(2)).numpy()


@pytest.mark.parametrize("traced", [False, True])
def test_a_member_with_a_spoiled_input_tells_the_others(server, traced):
    key = next(keys)

    def work(index):
        reduce = Group(key, 2).all_reduce
        return (tw.function(reduce) if traced else reduce)(tw.take(tw.ones(2), [9 * index])).numpy()

    errors = in_sessions(server.urls[:2], work)
    assert all(isinstance(error, tw.OutOfRangeError) for error in errors)
    assert "failed on task 1: take" in str(errors[0])


def test_a_member_that_gives_up_tells_the_others(server):
    key = next(keys)
    with tw.connect(server.urls[1], timeout=0.5) as impatient:
        with pytest.raises(tw.DeadlineExceededError):
            Group(key, 2).all_reduce(tw.ones(2)).numpy()
        assert float(tw.sum(tw.ones(2))) == 2
        [error] = in_sessions(server.urls[2:], lambda _: Group(key, 2).all_reduce(1.0).numpy())
        impatient.close()
    assert isinstance(error, tw.AbortedError)


def test_tenants_do_not_meet(tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("red red-0123456789abcdef\nblue blue-0123456789abcdef\n")

    def work(task):
        token = ("red", "blue")[task] + "-0123456789abcdef"
        with tw.connect(cluster.urls[task], token), pytest.raises(tw.DeadlineExceededError):
            Group("shared", 2, timeout=1).all_reduce(1.0).numpy()

    with running_cluster(2, "--tokens-file", tokens) as cluster, ThreadPoolExecutor() as pool:
        list(pool.map(work, (0, 1)))
