"""The same tests run on one server's devices, and on those of three tasks."""

import numpy as np
import pytest
from clusters import require_no_tensors, running_cluster
from conftest import running_server
from probes import metric

import tensorwire as tw
from tensorwire.distribute import Group, ParallelDevice

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["one server", "three tasks"])
def server(request, tmp_path_factory):
    flags = ("--storage", tmp_path_factory.mktemp("files"))
    if request.param == "one server":
        with running_server("--cpu-devices", "3", *flags) as process:
            process.urls = [process.url]
            yield process
            require_no_tensors(process.urls)
    else:
        with running_cluster(3, *flags) as cluster:
            yield cluster
            require_no_tensors(cluster.urls)


@pytest.fixture
def cpus():
    return [name for name in tw.devices() if ":CPU:" in name]


@pytest.fixture
def pair(cpus):
    return ParallelDevice(cpus[1:])


def parts(device, x):
    return [part.tolist() for part in device.unpack(x)]


def test_ops_run_on_every_component_and_unpack_to_its_device(pair, cpus):
    product = pair.pack([1.0, 2.0]) * 3
    assert product.device == pair.name
    assert parts(pair, product) == [3, 6]
    assert [part.device for part in pair.unpack(product)] == cpus[1:]
    assert repr(product) == "Tensor({3., 6.}, shape=(), dtype=float32)"


def test_devices_nest(cpus):
    inner = ParallelDevice(cpus[:2])
    outer = ParallelDevice([inner, cpus[2]])
    x = outer.pack([inner.pack([1.0, 2.0]), 3.0])
    first, second = outer.unpack(x * 3)
    assert (parts(inner, first), float(second)) == ([3, 6], 9)
    assert float(outer.all_reduce(x)) == 6
    assert outer.all_gather(outer.rank()[None]).tolist() == [0, 1, 2]
    assert outer.all_gather(outer.shard(np.arange(6))).tolist() == list(range(6))


def test_each_component_knows_its_position(pair):
    assert parts(pair, pair.rank()) == [0, 1]


@pytest.mark.parametrize("keyed", [False, True])
def test_collectives_cannot_deadlock(pair, keyed):
    members = Group("both", 2) if keyed else pair
    assert parts(pair, members.all_reduce(pair.pack([1.0, 2.0]))) == [3, 3]
    product = tw.function(lambda x: members.all_reduce(x, "prod"))
    assert parts(pair, product(pair.pack([7.0, 9.0]))) == [63, 63]


def test_variables_have_a_value_on_each_component(pair):
    variable = tw.Variable(pair.pack([20.0, 3.0]))
    tw.function(lambda step: variable.assign_add(step))(pair.pack([1.0, -2.0]))
    assert parts(pair, variable) == [21, 1]
    variable.assign(tw.asarray(5.0))
    assert parts(pair, variable) == [5, 5]


def test_each_component_takes_its_own_branch_and_its_own_turns(pair):
    doubled = tw.function(lambda x: tw.while_loop(lambda x: x < 10, lambda x: x * 2, x))
    assert parts(pair, doubled(pair.pack([1.0, 7.0]))) == [16, 14]
    branch = tw.function(lambda x: tw.cond(x > 0, lambda: x + 1, lambda: x * 5))
    assert parts(pair, branch(pair.pack([-1.0, 7.0]))) == [-5, 8]


def test_a_replicated_source_gets_the_sum_of_the_gradients(pair):
    def loss(w, x):
        return sum(pair.unpack(tw.sum(pair.replicate(w) * pair.shard(x))))

    w, x = tw.asarray([1.0, 2.0]), tw.asarray([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    for run in tw.grad(loss, (0, 1)), tw.function(tw.grad(loss, (0, 1))):
        for_w, for_x = run(w, x)
        assert (for_w.tolist(), for_x.tolist()) == ([9, 12], [[1, 2]] * 3)
    assert tw.grad(loss)(w, x).device == w.device


def test_sizes_that_differ_are_unknown(pair):
    x = pair.shard(np.array([[1, 0], [3, 4], [0, 0]], "float32"))
    assert x.shape == (None, 2)
    with pytest.raises(tw.UnimplementedError, match="no one value"):
        x[: x.shape[0]]
    assert parts(pair, tw.sum(x @ x.mT)) == [32, 0]
    assert parts(pair, x + 1) == [[[2, 1], [4, 5]], [[1, 1]]]
    assert parts(pair, tw.nonzero(x)[1]) == [[0, 0, 1], []]
    with pytest.raises(tw.UnimplementedError, match="no one value"):
        x.numpy()
    with pytest.raises(tw.InvalidArgumentError, match="components of one shape"):
        tw.Variable(x).numpy()


def test_a_tensor_can_be_read_only_if_its_components_are_equal(pair, cpus):
    assert pair.replicate([1, 2]).tolist() == [1, 2]
    assert float(ParallelDevice(cpus[2:]).pack([4.0])) == 4
    with pytest.raises(tw.UnimplementedError, match="components of a parallel tensor differ"):
        float(pair.pack([1.0, 2.0]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128"])
def test_the_signs_of_nans_and_zeros_do_not_keep_a_tensor_from_being_read(pair, dtype):
    x = np.array([np.nan, 0, 0], dtype)
    np.testing.assert_array_equal(pair.pack([x, -x]).numpy(), x)
    with pytest.raises(tw.UnimplementedError, match="differ"):
        pair.pack([x, x[::-1]]).numpy()


def test_a_save_names_the_tensor_whose_components_differ(pair):
    with pytest.raises(tw.UnimplementedError, match=r'"norm/mean": the components'):
        tw.io.save("odd.npz", {"w": pair.replicate(1.0), "norm": {"mean": pair.pack([1.0, 2.0])}})


def test_a_datasets_batches_are_sharded_as_nests(pair):
    x, y = np.arange(4.0), np.arange(4.0) * 10
    batches = tw.data.from_tensor_slices((x, {"y": y})).batch(4)
    first, rest = pair.shard(next(iter(batches)))
    assert (parts(pair, first), parts(pair, rest["y"])) == ([[0, 1], [2, 3]], [[0, 10], [20, 30]])
    assert [parts(pair, each) for each in pair.replicate((1, [2]))] == [[1, 1], [[2], [2]]]
    with pair, pytest.raises(tw.InvalidArgumentError, match="outside the device's scope"):
        pair.shard(next(iter(batches)))


def test_components_on_one_device_share_a_mirror(server, cpus):
    crowd = ParallelDevice([cpus[1]] * 4)
    x = crowd.replicate(tw.asarray(np.ones(1_000_000, "float32")))
    assert float(tw.sum(x)) == 1e6
    assert sum(metric(url, "tensorwire_memory_bytes") for url in server.urls) < 9e6


def test_plain_tensors_are_refused_but_constants_are_not(pair):
    x, plain = pair.pack([[1.0], [2.0]]), tw.asarray([1.0])
    assert parts(pair, x + tw.ones(1) + np.float32([1]) + 1) == [[4], [5]]
    with pytest.raises(tw.InvalidArgumentError, match=r"input 1 is on CPU:0; pack, shard or rep"):
        x * plain
    with pytest.raises(tw.UnimplementedError, match="pack, shard or replicate"):
        plain.to_device(pair.name)
    count = tw.Variable(0)
    with pytest.raises(tw.InvalidArgumentError, match=r"the int64\[\] that it takes or captures"):
        tw.function(lambda x: x * count)(x)
    watched = tw.ones(1)
    with tw.GradientTape() as tape, pytest.raises(tw.InvalidArgumentError, match="input 1"):
        tape.watch(watched)
        x / watched


@pytest.mark.parametrize("size", [2, 1_100_000], ids=["inline", "streamed"])
def test_arrays_in_a_traced_function_are_given_to_every_component(pair, size):
    table = np.arange(size, dtype="float32")
    scaled = tw.function(lambda x: tw.take(x * table, [1]))
    assert parts(pair, scaled(pair.pack([2.0, 3.0]))) == [[2], [3]]


def test_packing_and_unpacking_are_checked(pair):
    x = pair.pack([1.0, 2.0])
    for error, message, call in [
        (tw.InvalidArgumentError, "needs 2 components, got 3", lambda: pair.pack([1, 2, 3])),
        (tw.InvalidArgumentError, "parallel tensor already", lambda: pair.pack([x, x])),
        (tw.InvalidArgumentError, "got one on CPU:0", lambda: pair.unpack(tw.asarray(1.0))),
        (tw.DTypeError, "one dtype, got float32 and int64", lambda: pair.pack([1.0, 2])),
        (tw.UnimplementedError, "one rank", lambda: pair.pack([1.0, [2.0]])),
        (tw.NotFoundError, "no device 'CPU:9'", lambda: ParallelDevice(["CPU:0", "CPU:9"])),
        (tw.InvalidArgumentError, "needs a list", lambda: ParallelDevice("CPU:0")),
        (tw.InvalidArgumentError, "named as in", lambda: tw.ones(1, device="parallel(CPU:0,)")),
        (tw.InvalidArgumentError, "at most 1024", lambda: ParallelDevice(["CPU:0"] * 1025)),
        (tw.InvalidArgumentError, "CPU:0 65 times", lambda: ParallelDevice(["CPU:0"] * 65)),
        (tw.InvalidArgumentError, "needs a list", lambda: ParallelDevice(2)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_fault_in_one_component_leaves_every_replica_as_it_was(pair):
    weights = tw.Variable(pair.replicate([1.0, 2.0]))

    @tw.function
    def step(row):
        weights.assign_add(pair.all_reduce(tw.take(weights, row)))

    step(pair.pack([[0], [7]]))
    with pytest.raises(IndexError, match=r"index 7 is out of range.*test_parallel_device.py"):
        tw.default_session().sync()
    step(pair.pack([[0], [1]]))
    assert parts(pair, weights) == [[4, 5], [4, 5]]


def test_a_cancel_stops_a_loop_of_collectives_and_the_device_goes_on(server, cpus):
    with tw.connect(server.url, timeout=1):
        pair = ParallelDevice(cpus[1:])
        x = pair.pack([1.0, 3.0])
        with pytest.raises(tw.DeadlineExceededError):
            float(
                tw.function(tw.while_loop)(lambda x: x > 0, lambda x: pair.all_reduce(x, "mean"), x)
            )
        assert float(pair.all_reduce(x)) == 4


def under_a_tape(draw):
    def run(x):
        with tw.GradientTape() as tape:
            tape.watch(x)
            return tw.function(draw)(x)

    return run


def in_a_loop(draw):
    def body(turn, x):
        return turn + 1, tw.cond(turn < 1, lambda: draw(x), lambda: x)

    return tw.function(lambda x: tw.while_loop(lambda turn, _: turn < 2, body, (0, x))[1])


WAYS = pytest.mark.parametrize("way", [lambda draw: draw, tw.function, under_a_tape, in_a_loop])
DRAWS = [
    lambda x: tw.nn.dropout(x, 0.5),
    lambda x: x + tw.random.normal(64),
    lambda x: x * (tw.random.uniform(64) < 0.5),
    lambda x: x + tw.astype(tw.random.integers(64, 9), "float32"),
    lambda x: x + tw.astype(tw.random.permutation(64), "float32"),
    lambda x: tw.astype(tw.random.categorical(x[:, None] * tw.ones(9)), "float32"),
]


@WAYS
def test_each_component_draws_its_own_numbers_repeatably(cpus, way):
    inner = ParallelDevice(cpus[:2])
    outer = ParallelDevice([cpus[2], inner])
    ones = np.ones(64, "float32")

    def leaves(draw):
        tw.random.seed(3)
        with outer:
            first, rest = outer.unpack(draw(tw.asarray(ones)))
        return [first.tolist(), *parts(inner, rest)], tw.random.get_state().tolist()

    for draw in DRAWS:
        tw.random.seed(3)
        alone, state = draw(tw.asarray(ones)).tolist(), tw.random.get_state().tolist()
        drawn, after = leaves(way(draw))
        assert len(set(map(tuple, drawn))) == 3
        assert (drawn[0], after) == (alone, state)
        assert leaves(draw) == (drawn, state)


@WAYS
def test_a_gradient_uses_its_own_components_mask(pair, way):
    x = pair.replicate(np.ones(64, "float32"))
    with tw.GradientTape() as tape:
        tape.watch(x)
        dropped = way(DRAWS[0])(x)
    masks = parts(pair, dropped)
    assert masks[0] != masks[1]
    assert parts(pair, tape.gradient(dropped, x)) == masks


@pytest.mark.parametrize("way", [lambda make: make, tw.function])
def test_variables_made_from_draws_stay_replicas(cpus, way):
    device = ParallelDevice([ParallelDevice(cpus[:2]), cpus[2]])
    tw.random.seed(3)
    start, noise = tw.random.normal(5) * 0.5 + 1, tw.random.normal(5)
    tw.random.seed(3)
    one = device.replicate(tw.asarray(1.0))
    with device:
        w = tw.Variable(way(lambda: tw.random.normal(5) * 0.5 + one)())
        assert w.tolist() == start.tolist()
        way(lambda x: w.assign_add(device.all_reduce(x) + tw.random.normal(5)))(device.rank() * 1.0)
    assert w.tolist() == (start + (3 + noise)).tolist()


def test_a_trace_cannot_use_draws_that_eager_code_would_have_made_equal(pair):
    def step(x, settle):
        w.assign_add(settle(tw.random.normal(5)))
        return pair.all_reduce(w * x)

    with pair:
        w = tw.Variable(tw.zeros(5))
        x = pair.rank() * 1.0
        with pytest.raises(ValueError, match="assign them last"):
            tw.function(step)(x, lambda noise: noise)
        assert w.tolist() == [0] * 5
        assert tw.function(step)(x, pair.broadcast).tolist() == w.tolist() != [0] * 5
        assert step(x, lambda noise: noise).tolist() == w.tolist()


def test_a_shuffle_in_the_scope_has_one_seed(pair):
    rows = tw.data.from_tensor_slices(np.arange(5))
    with pair:
        shuffled = rows.shuffle()
    assert sorted(map(int, shuffled)) == list(range(5))


def test_variables_with_values_of_their_own_keep_their_own_draws(pair):
    chains = tw.Variable(pair.pack([0.0, 0.0]))
    with pair:
        chains.assign_add(tw.random.normal())
    assert len(set(parts(pair, chains))) == 2


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("sizes", [(3, 2), (2, 3)], ids=str)
def test_draws_on_uneven_shards_go_on_from_the_furthest(pair, traced, sizes):
    tw.random.seed(3)
    x = pair.pack([np.ones((size, 8), "float32") for size in sizes])
    (tw.function(DRAWS[0]) if traced else DRAWS[0])(x)
    assert tw.random.get_state().tolist() == [3, 3 * 8]


def test_a_pair_of_uint64_is_no_random_state(server, cpus, pair):
    ids = pair.pack([np.uint64([1, 2]), np.uint64([1, 5])])
    plain = tw.asarray(np.uint64([1, 2]))
    with pytest.raises(tw.UnimplementedError, match="components of a parallel tensor differ"):
        ids.numpy()
    for add in tw.add, tw.function(tw.add):
        with pytest.raises(tw.InvalidArgumentError, match="pack, shard or replicate"):
            add(ids, plain)
    with pair:
        _, state = tw.raw.random_uniform(plain, 0, 1, shape=[7])
    assert state.tolist() == [1, 9]
    with tw.connect(server.url, copies="refuse"):
        plain = tw.asarray(np.uint64([1, 2]))
        with tw.device(cpus[1]):
            twice = under_a_tape(lambda x: x + tw.random.normal(2) + tw.random.normal(2))
            assert twice(tw.ones(2)).numpy().shape == (2,)
            with pytest.raises(tw.InvalidArgumentError, match="refuses copies"):
                plain + plain


@pytest.mark.parametrize("way", [lambda step: step, tw.function])
def test_a_mean_of_uneven_shards_is_refused_and_their_sum_is_right(pair, way):
    rows = np.float32([1, 2, 9])
    w, x = tw.Variable(pair.replicate(2.0)), pair.shard(rows)
    gradient = tw.grad(lambda w, x: tw.mean(w * x))
    total = tw.Variable(pair.replicate(0.0))
    for local in tw.mean, lambda x: gradient(w, x), lambda x: total.assign_add(tw.mean(x)):
        with pytest.raises(tw.InvalidArgumentError, match="shards of different sizes"):
            way(lambda x, local=local: pair.all_reduce(local(x), "mean"))(x)
    w.assign(way(lambda x: pair.all_reduce(tw.sum(x)) / 3)(x))
    assert float(pair.all_reduce(w, "mean")) == rows.mean()


def test_collectives_in_different_branches_meet_only_by_instance(pair):
    x, reduce = pair.pack([-1.0, 5.0]), pair.all_reduce

    def either(x, n):
        return tw.cond(x > 0, lambda: reduce(x, instance=n), lambda: reduce(x * 0, instance=n))

    assert float(tw.function(either)(x, 1)) == 5
    with pytest.raises(tw.InvalidArgumentError, match="give both the same instance"):
        float(tw.function(either)(x, 0))


def test_a_traced_collective_meets_across_tasks(cpus):
    everywhere = ParallelDevice(cpus)
    total = tw.function(lambda x: everywhere.all_reduce(x))
    assert int(tw.function(lambda x: total(x + 1))(everywhere.rank())) == 6


def train(place, share, merge, steps=20):
    random = np.random.default_rng(0)
    weights = [tw.Variable(place(random.normal(0, 0.5, shape))) for shape in [(6, 9), (9, 3)]]
    optimizer = tw.optim.Adam(weights, 0.01)

    def loss(weights, x, labels):
        logits = tw.tanh(x @ weights[0]) @ weights[1]
        return tw.mean(tw.nn.sparse_softmax_cross_entropy(logits, labels))

    def step(x, labels):
        value, gradients = merge(tw.value_and_grad(loss)(weights, x, labels))
        optimizer.step(gradients)
        return value

    runs = [step, tw.function(step)] * (steps // 2)
    batches = [(random.normal(size=(8, 6)), random.integers(0, 3, 8)) for _ in runs]
    losses = [float(run(*map(share, batch))) for run, batch in zip(runs, batches, strict=True)]
    return losses, weights, optimizer


def test_data_parallel_training_matches_one_device_on_the_whole_batch(cpus):
    pair = ParallelDevice(cpus[:2])
    losses, weights, _ = train(tw.asarray, tw.asarray, lambda results: results)
    shared, replicas, _ = train(pair.replicate, pair.shard, lambda x: pair.all_reduce(x, "mean"))
    np.testing.assert_allclose(shared, losses, rtol=1e-13)
    for replica, expected in zip(replicas, weights, strict=True):
        np.testing.assert_allclose(replica.numpy(), expected.numpy(), rtol=1e-11)


def test_replicas_are_saved_once_and_restored_everywhere(pair):
    _, *state = train(pair.replicate, pair.shard, lambda x: pair.all_reduce(x, "mean"), 2)
    manager = tw.io.CheckpointManager("replicas", state)
    manager.save(2)
    weights = state[0][0]
    saved = weights.tolist()
    weights.assign(0.0)
    assert manager.restore() == 2
    assert parts(pair, weights) == [saved, saved]


def test_every_task_gets_its_memory_back(server, cpus):
    everywhere = ParallelDevice(cpus)
    x = everywhere.all_gather(everywhere.all_reduce(everywhere.shard(np.ones(600_000))))
    assert float(tw.sum(x)) == 1_800_000
    assert all(metric(url, "tensorwire_memory_bytes") > 0 for url in server.urls)
    del x
    assert (
        tw.default_session().stats().live_tensors,
        tw.default_session().stats().bytes_in_use,
    ) == (0, 0)
    require_no_tensors(server.urls)
