"""Mapping, filtering, padding, sharding and prefetching, and resuming through them all."""

import itertools
import random
import time

import numpy as np
import pytest

import tensorwire as tw


def numbers(count):
    return tw.data.from_tensor_slices(np.arange(count))


def listed(elements, count=None):
    return [x.tolist() for x in itertools.islice(elements, count)]


def noisy(x):
    return x * 1000 + tw.random.integers(x.shape if x.ndim == 0 else tw.shape(x), 1000)


def test_map_takes_and_gives_nests():
    x, y = np.arange(12, dtype=np.float32).reshape(4, 3), np.arange(4)
    pairs = tw.data.from_tensor_slices((x, {"y": y}))
    mapped = pairs.map(lambda x, rest: {"sum": x.sum(), "pair": (rest["y"] + 1, None), "one": 1})
    assert mapped.element_spec["pair"] == (tw.TensorSpec([], tw.int64), None)
    [batch] = mapped.batch(4)
    assert (len(mapped), batch["one"].tolist()) == (4, [1] * 4)
    assert (batch["sum"].tolist(), batch["pair"][0].tolist()) == ([3, 12, 21, 30], [1, 2, 3, 4])
    assert listed(numbers(5).batch(2).map(lambda x: x * x)) == [[0, 1], [4, 9], [16]]


def test_map_sees_variables_as_they_were_and_cannot_assign_them():
    w, table = tw.Variable(2), tw.asarray([5, 6, 7])
    scaled = numbers(3).map(lambda x: table[x] * w)
    w.assign(100)
    table[0] = 0
    assert listed(scaled) == [10, 12, 14]
    with pytest.raises(ValueError, match="map: the function cannot assign a variable"):
        numbers(3).map(w.assign_add)


@pytest.mark.parametrize("finish", [lambda x: x, lambda x: x.prefetch(3)])
def test_a_fault_comes_after_the_elements_before_it_and_spoils_nothing_else(finish, session):
    table = tw.arange(5)
    elements = iter(finish(numbers(9).map(lambda x: table[x])))
    assert listed(elements, 5) == [0, 1, 2, 3, 4]
    with pytest.raises(IndexError, match=r"map: .*out of range"):
        next(elements)
    session.sync()


def test_draws_differ_by_element_and_pass_and_follow_the_seed():
    def passes(dataset):
        return [listed(dataset) for _ in range(2)]

    first, second = both = passes(numbers(40).map(noisy, seed=1))
    assert [x // 1000 for x in first] == list(range(40))
    assert len({x % 1000 for x in first}) > 30 and len(set(first) & set(second)) < 3
    assert both == passes(numbers(40).map(noisy, seed=1).prefetch(7))
    assert both != passes(numbers(40).map(noisy, seed=2))
    tw.random.seed(0)
    drawn = numbers(9).map(noisy)
    state = tw.random.get_state().tolist()
    first = listed(drawn)
    assert tw.random.get_state().tolist() == state
    tw.random.seed(0)
    assert listed(numbers(9).map(noisy)) == first


def test_filter():
    odd = numbers(9).filter(lambda x: x % 2 == 1)
    assert listed(odd.batch(3)) == [[1, 3, 5], [7]]
    assert listed(odd.repeat().skip(3), 3) == [7, 1, 3]
    assert (listed(odd.skip(6)), listed(odd.take(6))) == ([], [1, 3, 5, 7])
    assert listed(numbers(9).filter(lambda x: x < 0).repeat()) == []
    with pytest.raises(TypeError, match="is filtered"):
        len(odd)
    with pytest.raises(ValueError, match=r"filter: .* bool scalar, got int64"):
        numbers(3).filter(lambda x: x % 2)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x.shuffle(seed=0).map(noisy).prefetch(),
        lambda x: x.filter(lambda x: x % 3 > 0).map(noisy).shuffle(seed=0),
        lambda x: x.shuffle(seed=0).shard(2, 1).map(noisy),
    ],
)
def test_a_split_holds_and_its_draws_are_fresh(build):
    whole = build(numbers(30))
    train, test = (
        [x for _ in range(4) for x in listed(part)] for part in (whole.take(8), whole.skip(8))
    )
    assert test and not {x // 1000 for x in train} & {x // 1000 for x in test}
    assert len(set(train)) > len(train) - 3


def test_a_split_that_could_not_hold_is_refused():
    for dataset in (numbers(9).shuffle(), numbers(9).map(noisy)):
        with pytest.raises(ValueError, match="filter before those"):
            dataset.filter(lambda x: x > 1).batch(2).skip(1)


def test_padded_batches():
    texts = tw.data.from_sequences({"ids": [[1, 2, 3], [], [4], [5, 6]], "label": [7, 8, 9, 0]})
    assert texts.element_spec["ids"] == tw.TensorSpec([None], tw.int64)

    def ids(*args, **options):
        return [batch["ids"].tolist() for batch in texts.padded_batch(*args, **options)]

    assert ids(3) == [[[1, 2, 3], [0, 0, 0], [4, 0, 0]], [[5, 6]]]
    assert ids(2, padding_values={"ids": -1}, pad_to_multiple_of=2) == [
        [[1, 2, 3, -1], [-1] * 4],
        [[4, -1], [5, 6]],
    ]
    fixed = texts.padded_batch(3, {"ids": [4]}, drop_remainder=True)
    assert [x["ids"].shape for x in fixed] == [fixed.element_spec["ids"].shape] == [(3, 4)]
    for build, message in [
        (lambda: ids(2, {"ids": [2]}), r'element\["ids"\] has shape \[3\], .* padded to \[2\]'),
        (lambda: ids(2, {"id": [2]}), "nested as an element is"),
        (lambda: ids(2, padding_values=0.5), "cannot pad int64 with 0.5"),
        (lambda: list(texts.batch(2)), "padded_batch pads them"),
        (lambda: tw.data.from_sequences(([[1], [2]], [1])), "has 2 sequences"),
    ]:
        with pytest.raises(ValueError, match=message):
            build()


def test_padding_every_axis_agrees_with_numpy():
    images = np.random.default_rng(0).random((3, 4, 90, 2), np.float32)
    sizes = np.array([[2, 90], [4, 3], [0, 1]])
    crops = tw.data.from_tensor_slices((images, sizes)).map(lambda x, n: x[: n[0], : n[1]])
    [batch] = crops.padded_batch(3, padding_values=-1.5)
    expected = np.full_like(images, -1.5)
    for at, (height, width) in enumerate(sizes):
        expected[at, :height, :width] = images[at, :height, :width]
    np.testing.assert_array_equal(batch.numpy(), expected, strict=True)


def test_shards_share_out_each_pass():
    shards = [numbers(11).shuffle(seed=3).shard(3, index) for index in range(3)]
    assert [len(shard) for shard in shards] == [4, 4, 3]
    for _ in range(2):
        assert sorted(x for shard in shards for x in listed(shard)) == list(range(11))
    assert listed(numbers(11).shard(3, 1, drop_remainder=True)) == [1, 4, 7]
    with pytest.raises(ValueError, match="give shuffle a seed, or shard first"):
        numbers(11).shuffle().shard(3, 0)
    with pytest.raises(ValueError, match="index must be below num_shards"):
        numbers(11).shard(3, 3)


def test_prefetch_works_ahead_and_frees_what_it_made(session):
    def settles(condition):
        deadline = time.monotonic() + 20
        while not condition(session.stats().bytes_in_use):
            assert time.monotonic() < deadline

    elements = iter(numbers(99).map(lambda x: tw.full(1 << 15, x)).repeat().prefetch(8))
    assert listed(x[0] for x in itertools.islice(elements, 8)) == list(range(8))
    settles(lambda used: used >= 8 << 18)
    next(elements)
    del elements
    settles(lambda used: used == 0)


STEPS = [
    lambda x: x.shuffle(5),
    lambda x: x.map(noisy).map(lambda x: x % 997),
    lambda x: x.filter(lambda x: x.sum() % 5 > 0),
    lambda x: x.padded_batch(2),
    lambda x: x.repeat(2),
    lambda x: x.take(9),
    lambda x: x.prefetch(3),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_any_pipeline_resumes_exactly(seed):
    choose = random.Random(seed)
    steps, stop = choose.sample(STEPS, 4), choose.randrange(40)

    def build():
        dataset = numbers(23).shard(2, 1)
        for step in steps:
            dataset = step(dataset)
        return dataset

    tw.random.seed(seed)
    dataset = build()
    listed(dataset)
    elements = iter(dataset.repeat())
    listed(elements, stop)
    state = elements.state_dict()
    # Another pass in between, as for an evaluation, changes nothing.
    listed(dataset)
    resumed = iter(build().repeat())
    resumed.load_state_dict(state)
    assert listed(resumed, 30) == listed(elements, 30)


def test_resuming_computes_no_skipped_element_and_needs_the_same_steps():
    table = tw.arange(4)
    elements = iter(numbers(8).map(lambda x: table[7 - x]).batch(2))
    elements.load_state_dict({**elements.state_dict(), "position": 2})
    assert listed(elements) == [[3, 2], [1, 0]]
    with pytest.raises(ValueError, match=r"saved in \(8 elements, batch 2\)"):
        iter(numbers(8).batch(4)).load_state_dict({**elements.state_dict(), "position": 1})
