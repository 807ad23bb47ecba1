"""Optimiser state that the components of a parallel device share out."""

import numpy as np
import pytest
from op_rows import values

import tensorwire as tw
from tensorwire.distribute import ParallelDevice

SHAPES = {"matrix": (5, 4), "bias": (2,), "scale": (), "none": (0, 3)}


def trainer(device, make, traced=False, dtype="float32"):
    place = device.replicate if device else tw.asarray
    starts = {name: np.ones(shape, dtype) for name, shape in SHAPES.items()}
    weights = {name: tw.Variable(place(start)) for name, start in starts.items()}
    optimizer = make(weights)
    step = tw.function(optimizer.step) if traced else optimizer.step

    def train(steps):
        for at in steps:
            random = np.random.default_rng(at)
            given = {name: place(random.normal(size=x).astype(dtype)) for name, x in SHAPES.items()}
            step({**given, "bias": None} if at == 1 else given)
        return {name: x.numpy() for name, x in {**weights, **optimizer.state_dict()}.items()}

    return train, {"weights": weights, "optimizer": optimizer}


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, name, strict=True)


def adam(**options):
    return lambda weights: tw.optim.AdamW(weights, 0.1, **options)


@pytest.mark.parametrize(
    ("options", "traced", "dtype"),
    [
        ({}, False, "float32"),
        ({"clip_norm": 1.0, "accumulate": 2, "average": 0.9}, True, "float32"),
        ({"groups": {"matrix": {"rule": "sgd", "momentum": 0.9}}}, False, "float16"),
        ({"average": 0.5}, False, "complex64"),
    ],
)
@pytest.mark.slow
def test_the_results_are_those_of_one_device(options, traced, dtype):
    sharded, _ = trainer(ParallelDevice(["CPU:0"] * 3), adam(shard=True, **options), traced, dtype)
    plain, _ = trainer(None, adam(**options), traced, dtype)
    assert_same(sharded(range(4)), plain(range(4)))


@pytest.mark.slow
def test_a_checkpoint_resumes_on_any_number_of_components(start_server, tmp_path):
    with tw.connect(start_server("--storage", tmp_path).url):
        pair = ParallelDevice(["CPU:0"] * 2)
        for at, device in enumerate([pair, ParallelDevice([pair, "CPU:0"]), None, pair]):
            train, state = trainer(device, adam(shard=device is not None))
            manager = tw.io.CheckpointManager("run", state)
            assert (manager.restore() or 0) == at
            found = train([at])
            manager.save(at + 1)
        assert_same(found, trainer(None, adam())[0](range(4)))


def test_a_snapshot_loads_from_tensors_or_arrays():
    train, state = trainer(ParallelDevice(["CPU:0"] * 3), adam(shard=True))
    train([0])
    optimizer = state["optimizer"]
    snapshot = optimizer.state_dict()
    arrays = {name: x.numpy() for name, x in snapshot.items()}
    for saved in snapshot, arrays:
        train([2])
        optimizer.load_state_dict(saved)
        assert_same({name: x.numpy() for name, x in optimizer.state_dict().items()}, arrays)


def test_the_components_together_hold_the_state_once(session):
    device = ParallelDevice(["CPU:0"] * 4)
    weights = tw.Variable(device.replicate(values(100_000, dtype="float32")))
    session.sync()
    before = session.stats().bytes_in_use
    optimizer = tw.optim.Adam([weights], 0.1, shard=True)
    optimizer.step([weights * 2])
    session.sync()
    assert session.stats().bytes_in_use - before == pytest.approx(2 * 400_000, rel=0.01)


def test_what_cannot_be_sharded_is_refused():
    device = ParallelDevice(["CPU:0"] * 2)
    plain, parallel = tw.Variable(np.ones((2, 3))), tw.Variable(device.replicate(np.ones((2, 3))))
    with pytest.raises(tw.InvalidArgumentError, match="variables on a parallel device"):
        tw.optim.Adam([plain], 0.1, shard=True)
    with pytest.raises(tw.InvalidArgumentError, match="all the variables on one"):
        tw.optim.Adam([parallel, plain], 0.1, shard=True)
    with pytest.raises(tw.InvalidArgumentError, match="not Adafactor or Muon"):
        tw.optim.Muon([parallel], 0.1, shard=True)
    with pytest.raises(tw.InvalidArgumentError, match="gradient"):
        tw.optim.Adam([parallel], 0.1, shard=True).step([device.replicate(np.ones((3, 2)))])


@pytest.mark.parametrize("traced", [False, True])
def test_gradients_that_were_not_reduced_are_refused(session, traced):
    device = ParallelDevice(["CPU:0"] * 2)
    weights = tw.Variable(device.replicate(np.ones(2, "float32")))
    optimizer = tw.optim.SGD([weights], 1.0, shard=True)
    step = tw.function(optimizer.step) if traced else optimizer.step
    gradients = [device.shard(np.float32([1, 1, 3, 3]))]
    step(device.all_reduce(gradients, "mean"))
    with pytest.raises(tw.InvalidArgumentError, match="needs all-reduced gradients"):
        step(gradients)
        session.sync()
    assert weights.tolist() == [-1, -1]
