"""`take` and `skip` of shuffled rows never share one."""

import itertools

import numpy as np
import pytest
from conftest import running_server

import tensorwire as tw


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server("--storage", tmp_path_factory.getbasetemp()) as process:
        yield process


def rows():
    return tw.data.from_tensor_slices(np.arange(40))


def order(dataset):
    return [int(x) for element in dataset for x in element.numpy().ravel()]


SPLITS = {
    "rows": lambda s: (s.take(25), s.skip(25)),
    "three parts": lambda s: (s.take(10), s.skip(10).take(15), s.skip(10).skip(15)),
    "a part of a part": lambda s: (s.take(30).take(20), s.take(30).skip(20), s.skip(30)),
    "batches": lambda s: (s.batch(6).take(4), s.batch(6).skip(4)),
    "batches and rows": lambda s: (s.batch(5).batch(2).take(2), s.skip(20)),
    "one repeat": lambda s: (s.repeat(1).take(25), s.repeat(1).skip(25)),
    "endless": lambda s: (s.repeat().batch(5).take(5), s.repeat().batch(5).skip(5).take(3)),
    "shuffled again": lambda s: (s.shuffle(seed=1).take(25), s.shuffle(seed=1).skip(25)),
    "shuffled parts": lambda s: (s.take(25).shuffle(), s.skip(25).shuffle()),
    "shuffled batches": lambda s: (
        (fixed := s.batch(4).shuffle(reshuffle_each_iteration=False)).take(6),
        fixed.skip(6),
    ),
}


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("options", [{}, {"seed": 0}, {"buffer_size": 16, "seed": 0}], ids=str)
def test_parts_hold_each_row_once_on_every_pass(split, options):
    shuffled = rows().shuffle(**options)
    parts = SPLITS[split](shuffled)
    seen = []
    for part in parts:
        next(iter(shuffled))
        passes = [order(part), order(part), order(part.repeat(2))]
        assert sorted(passes[0]) == sorted(passes[1])
        assert sorted(passes[2]) == sorted(passes[0] * 2)
        assert passes[0] != passes[1] or split == "shuffled batches"
        seen += passes[0]
    assert sorted(seen) == list(range(40))


def test_the_first_pass_of_the_parts_is_that_of_the_whole():
    shuffled = rows().shuffle(seed=3)
    assert order(shuffled.take(25)) + order(shuffled.skip(25)) == order(rows().shuffle(seed=3))


def test_a_part_that_is_cut_anew_for_each_epoch_is_batched_anew():
    batches = rows().shuffle(seed=3).batch(5)
    first, second = ({frozenset(x.tolist()) for x in batches.take(4)} for _ in range(2))
    assert first != second and frozenset.union(*first) == frozenset.union(*second)


@pytest.mark.parametrize("cut", [lambda s: s, lambda s: s.take(30)], ids=["whole", "part"])
def test_training_resumes_at_any_step(cut):
    def steps(start, count):
        batches = cut(rows().shuffle(seed=3)).batch(8).repeat().skip(start)
        return [x.tolist() for x in itertools.islice(batches, count)]

    whole = steps(0, 16)
    for step in (1, 4, 5, 11):
        assert steps(step, 16 - step) == whole[step:]


@pytest.mark.parametrize("restores_first", [True, False])
def test_a_resumed_run_cannot_split_by_another_drawn_seed(server, tmp_path, restores_first):
    def run(seed=None):
        with tw.connect(server.url):
            manager = tw.io.CheckpointManager(tmp_path, [tw.Variable(0)])
            if restores_first:
                manager.restore()
            held_out = rows().shuffle(seed=seed).skip(30)
            manager.restore()
            manager.save(1)
            return sorted(order(held_out))

    first = run()
    with pytest.raises(tw.FailedPreconditionError, match=r"give shuffle seed=\d+$") as caught:
        run()
    assert run(int(str(caught.value).rpartition("=")[2])) == first
