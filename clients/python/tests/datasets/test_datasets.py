import contextlib
import copy
import io
import os
import re
import shutil
import signal
import threading

import numpy as np
import pytest
from conftest import running_server
from elements import COMPRESSIONS, FIXTURES, assert_same, every_dtype, nested, rows_of

import tensorwire as tw

slices = tw.data.from_tensor_slices


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("storage")
    shutil.copytree(FIXTURES, folder, dirs_exist_ok=True)
    return folder


@pytest.fixture(scope="module")
def server(root):
    flags = ["--storage", root, "--session-memory-limit", "24M", "--cpu-devices", "2"]
    with running_server(*flags) as process:
        yield process


def listed(dataset):
    return [element.tolist() for element in dataset]


def numbers(count):
    return slices(np.arange(count))


def test_slices_keep_their_nesting_and_dtypes():
    dataset = slices(nested())
    assert_same(list(dataset), rows_of(nested(), 5))
    assert dataset.element_spec[0]["z"] == tw.TensorSpec([2, 3], tw.float32)
    assert dataset.element_spec[0]["a"].first[1] == tw.TensorSpec([0], tw.int8)
    assert dataset.spec.element_spec == dataset.element_spec
    assert_same(next(iter(dataset.batch(5))), nested())
    assert listed(slices([[1, 2], [3, 4]])) == [[1, 2], [3, 4]]
    assert listed(slices(tw.reshape(tw.asarray(2) + 1, (1,)))) == [3]


def test_transformations():
    five = numbers(5)
    for dataset, expected in [
        (five.batch(2), [[0, 1], [2, 3], [4]]),
        (five.batch(2, drop_remainder=True), [[0, 1], [2, 3]]),
        (five.batch(9, drop_remainder=True).repeat(), []),
        (five.repeat(2).batch(4), [[0, 1, 2, 3], [4, 0, 1, 2], [3, 4]]),
        (five.batch(3).repeat(2), [[0, 1, 2], [3, 4]] * 2),
        (five.take(4).batch(2).batch(2), [[[0, 1], [2, 3]]]),
        (five.repeat().skip(8).take(3), [3, 4, 0]),
        (five.take(9), [0, 1, 2, 3, 4]),
        (five.skip(9), []),
        (five.repeat(0), []),
        (numbers(0).shuffle().batch(2), []),
    ]:
        assert listed(dataset) == expected
        assert (len(dataset), bool(dataset)) == (len(expected), bool(expected))
    assert five.batch(2).element_spec.shape == (None,)
    assert five.batch(2, drop_remainder=True).element_spec.shape == (2,)


def test_a_seed_fixes_every_epoch_and_each_is_different():
    def epochs(dataset):
        return [next(iter(dataset.batch(50))).tolist() for _ in range(3)]

    orders = epochs(numbers(50).shuffle(seed=1))
    assert all(sorted(order) == list(range(50)) for order in orders)
    assert len({tuple(order) for order in orders}) == 3
    assert epochs(numbers(50).shuffle(seed=1)) == orders
    assert epochs(numbers(50).shuffle(seed=-1)) != orders
    assert epochs(numbers(50).shuffle(seed=1, reshuffle_each_iteration=False)) == orders[:1] * 3
    assert listed(numbers(50).shuffle(seed=1).repeat().batch(50).skip(1).take(2)) == orders[1:]
    tw.random.seed(3)
    unseeded = epochs(numbers(50).shuffle())
    assert epochs(numbers(50).shuffle()) != unseeded
    tw.random.seed(3)
    assert epochs(numbers(50).shuffle()) == unseeded


def test_shuffling_is_uniform_and_keeps_within_its_buffer():
    orders = next(iter(numbers(4).shuffle(seed=0).batch(4).repeat(2400).batch(2400))).numpy()
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 24
    # The 99.9th percentile of chi-squared with 23 degrees of freedom.
    assert ((counts - 100) ** 2 / 100).sum() < 49.7
    order = next(iter(numbers(9000).shuffle(10, seed=0).batch(9000))).numpy()
    assert sorted(order) == list(range(9000))
    assert (order - np.arange(9000)).max() == 9


def test_later_writes_do_not_reach_a_dataset():
    tensor, variable = tw.zeros((2, 4096)) + 1, tw.Variable(np.ones((2, 4096)))
    dataset = slices((tensor, variable))
    tensor += 1
    variable.assign_add(1)
    assert float(tw.sum(tensor)) == float(tw.sum(variable)) == 4 * 4096
    assert [float(tw.sum(x)) + float(tw.sum(y)) for x, y in dataset] == [2 * 4096] * 2


@pytest.mark.parametrize("wrap", [tw.function, lambda f: f], ids=["traced", "eager"])
def test_training_takes_few_round_trips_and_matches_numpy(session, wrap):
    x = np.random.default_rng(0).normal(size=(403, 3))
    y = x @ [1.0, -2.0, 3.0]
    weights = tw.Variable(np.zeros(3))

    @wrap
    def step(x, y):
        with tw.GradientTape() as tape:
            loss = tw.mean((x @ weights - y) ** 2)
        weights.assign_sub(0.001 * tape.gradient(loss, weights))

    batches = slices((x, y)).batch(4)
    for _ in range(3):
        before = session.stats()
        for batch in batches:
            step(*batch)
    after = session.stats()
    # An eager `gradient` waits, whatever its data comes from.
    waits = 0 if wrap is tw.function else len(batches)
    assert after.round_trips - before.round_trips <= 3 + waits
    assert after.live_tensors == before.live_tensors
    expected = np.zeros(3)
    for at in [*range(0, 403, 4)] * 3:
        rows, targets = x[at : at + 4], y[at : at + 4]
        expected -= 0.002 * rows.T @ (rows @ expected - targets) / len(rows)
    np.testing.assert_allclose(weights, expected, rtol=1e-10)


def test_elements_go_to_the_device_of_the_scope():
    with tw.device("CPU:1"):
        elements = iter(numbers(3))
    first = next(elements)
    assert first.device == first.debug_info()["device"] == "/task:0/device:CPU:1"


def test_an_abandoned_pass_frees_all_that_it_held(session):
    next(iter(tw.data.load("tensorflow/gzip").repeat().shuffle(50, seed=0).batch(7)))
    next(iter(numbers(1000).shuffle(seed=0).batch(3)))
    assert (session.stats().live_tensors, session.stats().bytes_in_use) == (0, 0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: slices({"x": [1, 2], "y": [1]}), r'tensors\["y"\] has shape \[1\]'),
        (lambda: slices((3.0,)), "needs an axis"),
        (lambda: slices(()), "at least one tensor"),
        (lambda: slices({1: [1]}), "keys must be strings"),
        (lambda: slices(["a"]), "needs numbers"),
        (lambda: numbers(3).batch(0), "batch: batch_size: needs a positive integer, got 0"),
        (lambda: numbers(3).batch(2.0), "batch_size must be an integer"),
        (lambda: numbers(3).take(-1), "non-negative"),
        (lambda: numbers(3).repeat().shuffle(), "needs a buffer size"),
        (lambda: numbers(3).repeat(2**52), r"at most 2\^53"),
        (lambda: len(numbers(3).repeat()), "no length"),
        (lambda: numbers(3).repeat().save("endless"), "no end cannot be saved"),
        (lambda: numbers(3).save("x", "zip"), "GZIP"),
        (lambda: list(numbers(3).batch(2).batch(2)), r"one shape in a batch, got \[2\] and \[1\]"),
        (lambda: list(numbers(3).repeat().batch(10**12)), "memory"),
        (lambda: tw.function(lambda: next(iter(numbers(3))))(), "while tracing"),
        (lambda: tw.function(slices)(tw.ones(3)), "trac"),
        (lambda: copy.deepcopy(numbers(3)), "cannot be copied"),
        (lambda: tw.data.load("nowhere"), "nowhere: it does not exist"),
        (lambda: tw.data.load("tensorflow/nexted"), 'did you mean "nested"'),
        (lambda: tw.data.load("tensorflow"), "not a saved dataset"),
        (lambda: tw.data.load("tensorflow/strings"), "no tensor can hold what it has: string"),
        (lambda: tw.data.load("../outside"), "outside your storage"),
    ],
)
def test_mistakes_are_named(session, mistake, message):
    with pytest.raises(tw.Error, match=message):
        mistake()
    session.sync()


@pytest.mark.parametrize(
    "name",
    [f"tensorflow/{name}" for name in [*COMPRESSIONS, "zlib", "typed"]]
    + [f"ours/{name}" for name in COMPRESSIONS],
)
def test_every_dtype_is_read(name):
    dataset = tw.data.load(name)
    assert dataset.element_spec == {name: tw.TensorSpec([2], name) for name in every_dtype()}
    assert_same(list(dataset), rows_of(every_dtype(), 3))


@pytest.mark.parametrize("writer", ["tensorflow", "ours"])
def test_nests_are_read(writer):
    assert_same(list(tw.data.load(f"{writer}/nested")), rows_of(nested(), 5))


def test_shards_and_varying_shapes_are_read():
    assert listed(tw.data.load("tensorflow/sharded")) == [0, 7, 1, 8, 2, 9, 3, 4, 5, 6]
    assert listed(tw.data.load("tensorflow/checkpointed")) == [0, 1, 2, 3, 5, 6, 7, 8]
    assert listed(tw.data.load("tensorflow/empty")) == []
    varying = tw.data.load("tensorflow/varying")
    assert varying.element_spec == (tw.TensorSpec([None], tw.int64), tw.TensorSpec(None))
    assert_same(list(varying), [(np.arange(n), np.ones([1] * n, np.float32)) for n in range(4)])


def test_what_no_tensor_can_hold_is_an_error_unless_it_is_left_out():
    with pytest.raises(
        tw.UnimplementedError, match=r'"0/id" \(string\).*ragged.*"1" \(a sparse'
    ) as caught:
        tw.data.load("tensorflow/mixed")
    odd = re.findall(r'"(\S+)" \(', str(caught.value))
    with pytest.raises(tw.InvalidArgumentError, match=r'no part "0/lable".*did you mean "0/label"'):
        tw.data.load("tensorflow/mixed", exclude=[*odd, "0/lable"])
    only = tw.data.load("tensorflow/mixed", exclude=["0", "1"])
    assert_same(next(iter(only)), ({}, None, None, np.float32(0.5)))
    dataset = tw.data.load("tensorflow/mixed", exclude=odd)
    expected = [({"label": np.int32(7 + at)}, None, None, np.float32(0.5 + at)) for at in range(2)]
    assert_same(list(dataset), expected)
    dataset.save("unmixed")
    assert_same(list(tw.data.load("unmixed")), expected)


@pytest.mark.parametrize("name", ["plain", "nested", "varying"])
def test_we_write_the_records_that_tensorflow_does(root, name):
    tw.data.load(f"tensorflow/{name}").save(root / "again")
    [ours], [theirs] = (
        (root / folder).glob("*/*/*.snapshot") for folder in ("again", f"tensorflow/{name}")
    )
    assert ours.read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize("compression", COMPRESSIONS.values())
def test_a_dataset_larger_than_memory_streams(session, compression):
    rows = np.arange(64 * 4096, dtype=np.int32).reshape(64, 4096) % 7
    slices(rows).repeat(50).save("large", compression)
    total = tw.asarray(0)
    for batch in tw.data.load("large").shuffle(100, seed=0).batch(32):
        total = total + tw.sum(batch)
    assert int(total) == 50 * rows.sum()
    with pytest.raises(tw.ResourceExhaustedError, match="24M"):
        next(iter(tw.data.load("large").shuffle(seed=0)))


def test_saving_replaces_a_dataset_even_with_itself(root):
    slices(nested()).save("replaced")
    numbers(4).save("replaced", "gzip")
    earlier = tw.data.load("replaced")
    earlier.batch(2).save("replaced")
    assert listed(tw.data.load("replaced")) == [[0, 1], [2, 3]]
    assert len(list((root / "replaced").glob("*/*.shard"))) == 1
    with pytest.raises(tw.NotFoundError, match="replaced or deleted since"):
        list(earlier)


def test_damage_is_raised_by_the_loop_when_it_is_reached(root):
    slices({"x": np.arange(100)}).save("damaged")
    [path] = (root / "damaged").glob("*/*/*.snapshot")
    content = bytearray(path.read_bytes())
    content[len(content) // 2 + 20] ^= 1
    path.write_bytes(content)
    seen = []
    with pytest.raises(tw.DataLossError, match=r'00000000.snapshot: element 50\["x"\]: .*checksum'):
        for element in tw.data.load("damaged"):
            seen.append(element)
    assert len(seen) == 50


@contextlib.contextmanager
def interrupted(after=0.2):
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        yield
    timer.join()


def test_a_filtered_dataset_is_saved_with_its_count():
    numbers(9).filter(lambda x: x > 5).prefetch().save("filtered")
    loaded = tw.data.load("filtered")
    assert (len(loaded), listed(loaded)) == (3, [6, 7, 8])


def test_ctrl_c_stops_a_pass_and_a_save_that_shows_progress(session, root, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    numbers(3).save("kept")
    with interrupted():
        next(iter(numbers(3).repeat().skip(2**50)))
    with interrupted():
        next(iter(numbers(3).repeat().filter(lambda x: x < 0).prefetch()))
    with interrupted(after=1.5):
        numbers(3).repeat(2**40).save("kept", "GZIP")
    assert "saving kept [" in terminal.getvalue()
    session.sync()
    assert listed(tw.data.load("kept")) == [0, 1, 2]
    assert len(list((root / "kept").iterdir())) == 3
    assert session.stats().bytes_in_use == 0


@pytest.mark.parametrize("cut", [lambda rows: rows, lambda rows: rows.take(7)])
def test_an_iterator_resumes_in_a_pipeline_that_drew_other_seeds(cut):
    def pipeline():
        return cut(tw.data.from_tensor_slices(np.arange(10)).shuffle())

    def following(iterator):
        return [next(iterator).tolist() for _ in range(12)]

    rows = pipeline()
    list(rows)
    first, second = iter(rows.repeat().batch(2)), iter(pipeline().repeat().batch(2))
    following(first)
    next(second)
    second.load_state_dict(first.state_dict())
    assert following(second) == following(first)
    with pytest.raises(ValueError, match=r"had 1 shuffles.* this has 2"):
        iter(pipeline().shuffle().repeat()).load_state_dict(first.state_dict())
