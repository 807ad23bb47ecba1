"""Modules and other classes as nests. `test_against_pytorch.py` has the layers' values."""

import copy
import dataclasses
import gc
import pickle
import weakref
from functools import partial

import numpy as np
import pytest

import tensorwire as tw
from tensorwire import nn

X = np.float32([[1, 2], [3, 5], [-1, 0]])


@dataclasses.dataclass
class Pair:
    first: object
    second: object = None
    note: str = dataclasses.field(default="", metadata={"static": True})


class Net(nn.Module):
    def __init__(self):
        self.stem = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm(2), tw.tanh)
        self.parts = {"pair": Pair(nn.Linear(2, 2, bias=False), [tw.Variable(2.0), "text"])}
        self.head = nn.Linear(2, 2, bias=False)
        self.head.weight = self.stem[0].weight
        self.shift, self.gain, self.log = tw.ones(2), 1, []

    def forward(self, x):
        pair = self.parts["pair"]
        return self.head(pair.first(self.stem(x)) * pair.second[0]) * self.gain + self.shift


TRAINED = ["stem.0.weight", "stem.0.bias", "stem.1.weight", "stem.1.bias"]
TRAINED += ["parts.pair.first.weight", "parts.pair.second.0"]


def net():
    tw.random.seed(0)
    return Net()


def loss(model, x=X):
    return tw.mean(model(x) ** 2)


def by_tape(model, sources=None):
    with tw.GradientTape() as tape:
        value = loss(model)
    return tape.gradient(value, model if sources is None else sources)


def lists(state):
    return {name: x.tolist() for name, x in dict(state).items()}


def test_variables_are_found_and_named_once():
    model = net()
    assert [name for name, _ in model.named_parameters()] == TRAINED
    buffers = {f"stem.1.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")}
    assert set(model.state_dict()) == {*TRAINED, *buffers}
    lines = model.freeze("stem.*").summary().splitlines()
    assert lines[1].split() == ["stem.0.weight", "Linear", "(2,", "2)", "float32", "no", "4"]
    assert lines[-1] == "20 numbers in 84 bytes; 5 are trained"


STEPS = {
    "grad": lambda model: lambda: tw.grad(loss)(model),
    "traced loss": lambda model: partial(tw.grad(tw.function(loss)), model),
    "returned": lambda model: partial(tw.function(tw.grad(loss)), model),
    "closed over": lambda model: tw.function(lambda: by_tape(model)),
    "parameters": lambda model: lambda: by_tape(model, model.parameters()),
    "clipped": lambda model: lambda: tw.optim.clip_by_global_norm(by_tape(model), 99)[0],
}


@pytest.mark.parametrize("way", STEPS)
def test_every_way_to_a_gradient_trains_as_a_list_of_variables_does(way):
    model, plain = net(), net()
    variables = list(plain.parameters())
    optimizer, by_hand = tw.optim.SGD(model.parameters(), 0.1), tw.optim.SGD(variables, 0.1)
    gradients, apply = STEPS[way](model), tw.function(optimizer.step)
    for _ in range(3):
        apply(gradients())
        by_hand.step(by_tape(plain, variables))
    for name, x in plain.state_dict().items():
        np.testing.assert_allclose(model.state_dict()[name].numpy(), x.numpy(), atol=1e-5)
    assert (apply.trace_count, int(model.stem[1].num_batches_tracked)) == (1, 3)


@pytest.mark.parametrize("way", ["argument", "closure", "itself", "under grad"])
def test_a_trace_follows_modes_and_settings_but_not_logs(way):
    model = net()
    f = tw.function({"closure": lambda: loss(model), "itself": model}.get(way, loss))
    traced = {
        "argument": lambda: f(model),
        "closure": f,
        "itself": lambda: loss(f),
        "under grad": lambda: tw.value_and_grad(f)(model)[0],
    }[way]
    changes = [
        model.stem[1].eval,
        lambda: setattr(model.stem[1], "eps", 0.5),
        lambda: setattr(model, "gain", 3),
        lambda: model.stem.append(nn.Sigmoid()),
        lambda: nn.add_lora(model, "head").head.lora_B.assign(1),
        model.train,
    ]
    seen = [float(traced())]
    for change in changes:
        change()
        seen.append(float(traced()))
        assert seen[-1] == pytest.approx(float(loss(model)), rel=1e-5)
    count = f.trace_count
    if way != "under grad":
        model.log.append(seen)
    traced()
    assert (len(set(seen)), f.trace_count) == (len(seen), count)


def test_freezing_reaches_a_traced_step_and_a_tied_variable():
    model = net()
    optimizer = tw.optim.AdamW(model, 0.1)
    step = tw.function(lambda: optimizer.step(tw.grad(loss)(model)))
    for frozen in (False, True, False):
        model.head.freeze() if frozen else model.unfreeze()
        before = model.state_dict()
        step()
        same = [name for name in TRAINED if tw.all(model.state_dict()[name] == before[name])]
        assert same == (["stem.0.weight"] if frozen else [])


def test_what_is_frozen_has_no_gradient_and_no_state():
    model = net().freeze().unfreeze("*.second.*")
    optimizer = tw.optim.SGD(model, 0.1, momentum=0.5)
    names = [name for name in optimizer.state_dict() if name.startswith("velocity")]
    assert names == ["velocity/parts.pair.second.0"]
    assert len(by_tape(model).parameters()) == 1
    with pytest.raises(ValueError, match="make it after unfreezing"):
        optimizer.step(by_tape(model.unfreeze()))
    with pytest.raises(ValueError, match=r"'stme\.\*' matches none of stem.0.weight"):
        model.freeze("stme.*")


def test_a_load_lists_all_that_is_wrong_and_changes_nothing():
    model = net()
    before = lists(model.state_dict())
    state = {name: x * 2 for name, x in model.state_dict().items()}
    state.update({"stem.1.bias": np.zeros(3), "extra": 1, "head.weight": np.ones((2, 2))})
    del state["stem.0.bias"]
    with pytest.raises(ValueError, match="changed nothing") as caught:
        model.load_state_dict(state)
    assert str(caught.value).splitlines()[1:] == [
        "  missing: stem.0.bias",
        "  unexpected: extra",
        "  misshapen: stem.1.bias is (3,) and needs (2,), head.weight is tied to stem.0.weight and "
        "has other values",
    ]
    with pytest.raises(IndexError):
        model.load_state_dict(
            {"stem.0.bias": X[0], "stem.1.bias": tw.ones(2)[tw.arange(1, 3)]}, False
        )
    assert lists(model.state_dict()) == before
    missing, unexpected = model.load_state_dict({"head.weight": X[:2], "extra": 1}, strict=False)
    assert (model.stem[0].weight.tolist(), unexpected) == (X[:2].tolist(), ["extra"])
    assert "stem.0.weight" not in missing


def test_a_shared_module_loads_by_either_name():
    model = nn.Sequential(*[nn.Linear(2, 3, bias=False)] * 2)
    model.load_state_dict({"1.weight": X})
    assert lists(model.state_dict()) == {"0.weight": X.tolist()}


def test_copies_and_casts_keep_ties_and_freezing():
    model = net().freeze("*.bias")
    twin = copy.deepcopy(model).astype(tw.float16)
    assert twin.head.weight is twin.stem[0].weight is not model.head.weight
    assert (twin.head.weight.dtype, len(twin.parameters())) == (tw.float16, 4)


def test_what_would_be_lost_is_refused():
    model = net()
    with pytest.raises(TypeError, match=r"weight\.assign"):
        model.head.weight = model.head.weight * 2
    with pytest.raises(tw.FailedPreconditionError, match="setting gain would be lost"):
        tw.grad(lambda copied: setattr(copied, "gain", 2))(model)
    with pytest.raises(ValueError, match=r"must end in \(2,\), got \(3, 1\)"):
        nn.LayerNorm(2)(tw.ones((3, 1)))
    with pytest.raises(ValueError, match="got the model"):
        tw.optim.SGD(model, 0.1).step(model)
    with pytest.raises(AttributeError, match="value_and_grad"):
        model.zero_grad()
    model.stem[1].running_mean = model.stem[1].running_mean + 1
    assert model.state_dict()["stem.1.running_mean"].tolist() == [1, 1]


def test_differentiating_keeps_no_frozen_variable_alive():
    model = net().freeze("head.*")
    tw.grad(loss)(model)
    weight = weakref.ref(model.head.weight)
    del model
    gc.collect()
    assert weight() is None


def test_a_module_is_published_under_its_arguments_names():
    model = net().eval()
    tw.publish("net", model, tw.TensorSpec([None, 2]), overwrite=True)
    np.testing.assert_allclose(tw.published("net")(x=X), model(X).numpy(), rtol=1e-6)


def test_a_run_resumes_to_the_same_bits(start_server):
    def start():
        model = nn.Sequential(Net(), nn.Dropout(0.2))
        model[0].parts["pair"].first.freeze()
        optimizer = tw.optim.Adam(model, tw.optim.warmup_cosine(0.1, 2, 9), accumulate=2)
        batches = iter(
            tw.data.from_tensor_slices(np.tile(X, (3, 1)).cumsum(0)).shuffle(9).repeat().batch(3)
        )
        state = {"model": model, "optimizer": optimizer, "data": batches}

        def train(calls):
            for _ in range(calls):
                optimizer.step(tw.grad(loss)(model, next(batches)))
            return lists(model.state_dict())

        return tw.io.CheckpointManager("run", state), train, model

    with tw.connect(start_server("--storage", "mem://files").url):
        manager, train, model = start()
        train(5)
        manager.save(5)
        expected = train(6)
        manager, train, _ = start()
        assert (manager.restore(), train(6)) == (5, expected)
        assert lists(tw.io.load(tw.io.save("net.safetensors", model))) == expected


def test_transforms_take_a_module():
    model = net().eval()
    expected = tw.grad(loss)(model).head.weight.numpy()
    each = tw.vmap(tw.grad(loss), (None, 0))(model, X[:, None]).head.weight
    recomputed = tw.grad(tw.checkpoint(loss))(model).head.weight
    np.testing.assert_allclose([each.mean(0), recomputed], [expected] * 2, atol=1e-6)
    with tw.autocast():
        assert model.head(tw.asarray(X)).dtype == tw.bfloat16


def test_a_dataclass_is_a_nest():
    f = tw.function(lambda pair: Pair(pair.first * pair.second, note=pair.note * 2))
    results = [
        f(Pair(tw.asarray(x), 2.0, note)) for x, note in [(1.0, "a"), (2.0, "a"), (3.0, "b")]
    ]
    assert [(float(x.first), x.note) for x in results] == [(2, "aa"), (4, "aa"), (6, "bb")]
    assert f.trace_count == 2
    gradient = tw.grad(lambda pair: pair.first * pair.second)(Pair(2.0, 3.0))
    assert (float(gradient.first), float(gradient.second)) == (3, 2)


@pytest.mark.parametrize("slots", [False, True])
def test_a_change_to_a_dataclass_is_made_on_each_call(slots):
    state = dataclasses.make_dataclass("State", ["total"], slots=slots)(tw.asarray(1.0))
    double = tw.function(lambda state: setattr(state, "total", state.total * 2))
    for _ in range(3):
        double(state)
    assert (float(state.total), double.trace_count) == (8, 1)


def test_a_dataclass_of_settings_stays_part_of_the_trace():
    f, settings = tw.function(lambda x, pair: x * 2 if pair.first > 0 else x), Pair(0.5)
    settings.second = settings
    assert float(f(1.0, settings)) == 2
    settings.first = 0.0
    assert float(f(1.0, settings)) == 1


def test_a_registered_class_is_a_nest():
    class Power:
        def __init__(self, base, exponent):
            self.base, self.exponent = base, exponent

    tw.register_nest(Power, lambda x: ([x.base], x.exponent), lambda n, parts: Power(*parts, n))
    slope = tw.function(tw.grad(lambda x: x.base**x.exponent))
    assert [float(slope(Power(tw.asarray(2.0), n)).base) for n in (2, 3)] == [4, 12]


def assert_same_leaves(actual, expected):
    assert actual.parameters().names == expected.parameters().names
    for found, wanted in zip(actual.parameters(), expected.parameters(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "wrap", [tw.checkpoint, tw.function, tw.vmap, partial, lambda layer: layer.forward]
)
def test_a_wrapped_module_is_trained_saved_copied_and_adapted(wrap):
    plain = nn.Sequential(nn.Linear(2, 2), tw.tanh, nn.Linear(2, 2))
    model = nn.Sequential(wrap(nn.Linear(2, 2)), tw.tanh, nn.Linear(2, 2))
    model.load_state_dict(plain.state_dict())
    assert_same_leaves(tw.grad(loss)(model), by_tape(plain))
    twin = copy.deepcopy(model)
    tw.optim.SGD(model, lr=1).step(tw.grad(loss)(model))
    np.testing.assert_allclose(twin(X), plain(X), rtol=1e-5)
    assert not np.allclose(model.state_dict()["0.weight"], plain[0].weight)
    assert nn.add_lora(twin, "0").parameters().names == ("0.lora_A", "0.lora_B")
    assert np.any(tw.grad(loss)(twin).parameters()[1].numpy())


def test_a_closure_over_the_module_loses_no_gradient():
    class Tied(nn.Module):
        def __init__(self):
            self.first = nn.Linear(2, 2)
            self.first.forward = tw.checkpoint(self.first.forward)
            self.head = lambda x: x @ self.first.weight

        def forward(self, x):
            return self.head(self.first(x))

    model = Tied()
    assert_same_leaves(tw.grad(loss)(model), by_tape(model))
    twin = copy.deepcopy(model)
    model.first.weight.assign(0)
    weight, bias = (x.numpy() for x in twin.parameters())
    np.testing.assert_allclose(twin(X), (X @ weight.T + bias) @ weight, rtol=1e-5)


@pytest.mark.parametrize("given", [lambda model: model, nn.Module.parameters])
@pytest.mark.parametrize(
    "change", [lambda model: model.astype(tw.float32), lambda x: x.__setitem__(0, nn.Linear(2, 2))]
)
def test_an_optimiser_refuses_variables_that_the_model_no_longer_has(given, change):
    model = nn.Sequential(nn.Linear(2, 2))
    optimizer = tw.optim.SGD(given(model), lr=1)
    change(model)
    with pytest.raises(tw.Error, match=r"0\.weight has been replaced"):
        optimizer.step(tw.grad(loss)(model))


def test_freezing_skips_a_variable_whose_gradient_is_still_given():
    model = nn.Linear(2, 2)
    parameters, before = model.parameters(), model.state_dict()
    optimizer = tw.optim.SGD(parameters, lr=1)
    model.freeze("weight")
    optimizer.step([tw.ones_like(x) for x in parameters])
    np.testing.assert_array_equal(model.weight, before["weight"])
    np.testing.assert_array_equal(model.bias, before["bias"].numpy() - 1)


def with_closure():
    """A model, and what gives its function a layer to hold."""
    model, held = net(), None
    model.hook = lambda: held

    def fill(layer):
        nonlocal held
        model.hook.__wrapped__ = held = layer

    return model, fill


CHANGES = {
    "appended": lambda model, _: model.log.append(nn.Linear(1, 1)),
    "inner list": lambda model, _: model.parts["pair"].second.append(tw.Variable(1.0)),
    "dataclass": lambda model, _: setattr(model.parts["pair"], "first", nn.Linear(2, 2)),
    "key": lambda model, _: model.parts.update(other=model.parts.pop("pair")),
    "deleted": lambda model, _: delattr(model.stem[0], "bias"),
    "renamed": lambda model, _: vars(model).update(last=vars(model).pop("stem")),
    "untied": lambda model, _: vars(model.head).update(weight=model.head.weight.copy()),
    "frozen": lambda model, _: model.stem[1].freeze(),
    "buffer": lambda model, _: model.stem[0].register_buffer("bias", model.stem[0].bias),
    "mode": lambda model, _: model.stem.eval(),
    "closure": lambda _, fill: fill(nn.Linear(1, 1)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_steps_reaches_the_next_gradient(change):
    def described(model):
        gradient = tw.grad(lambda copied: sum(map(tw.sum, copied.parameters())))(model)
        names = [(name, type(x)) for name, x in gradient.named_parameters()]
        return names, [x.training for x in gradient.modules()]

    (model, fill), (twin, fill_twin) = with_closure(), with_closure()
    optimizer = tw.optim.SGD(model, lr=1)
    optimizer.step(by_tape(model))
    before = described(model)
    CHANGES[change](model, fill)
    CHANGES[change](twin, fill_twin)
    assert described(model) == described(twin)
    assert described(model) != before


def test_a_step_takes_the_edits_to_a_gradient():
    model = net()
    optimizer, gradient = tw.optim.SGD(model, lr=1), by_tape(model)
    gradient.parts["pair"].second[0] = tw.asarray(0.5)
    optimizer.step(gradient)
    assert float(model.parts["pair"].second[0]) == 1.5
    gradient, before = by_tape(model), model.stem[1].bias.numpy()
    gradient.stem[1].bias = tw.ones(2)
    optimizer.step(gradient)
    np.testing.assert_array_equal(model.stem[1].bias, before - 1)


def test_steps_do_not_walk_an_unchanged_model(monkeypatch):
    model = net()
    optimizer = tw.optim.SGD(model, lr=1)
    monkeypatch.delattr("tensorwire._module_tree.Tree._visit")
    optimizer.step(by_tape(model))
    optimizer.step(tw.optim.clip_by_value(tw.grad(loss)(model), 1))


@pytest.mark.parametrize("leads_back", [False, True])
def test_a_gradient_is_freed(leads_back):
    model = net()
    model.head.owner = model if leads_back else None
    leaf = weakref.ref(by_tape(model).stem[0].bias)
    if leads_back:
        gc.collect()
    assert leaf() is None


@pytest.mark.parametrize("holds_it", [False, True])
def test_an_optimiser_does_not_keep_its_model_alive(holds_it):
    model = nn.Sequential(nn.Linear(2, 2).freeze(), nn.Linear(2, 2))
    optimizer, bias = tw.optim.SGD(model, lr=1), model[1].bias
    model.optimizer = optimizer if holds_it else None
    before, gradients = bias.numpy(), {"1.weight": tw.ones((2, 2)), "1.bias": tw.ones(2)}
    optimizer.step(gradients)
    frozen = weakref.ref(model[0].weight)
    del model
    assert frozen() is None
    optimizer.step(gradients)
    np.testing.assert_allclose(bias, before - 2, rtol=1e-6)


def test_adapters_of_two_ranks_are_both_trained():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    nn.add_lora(nn.add_lora(model, "0", rank=1), "1", rank=2)
    assert model.parameters().names == ("0.lora_A", "0.lora_B", "1.lora_A", "1.lora_B")


def test_an_array_or_a_number_does_not_take_a_variables_place():
    norm = nn.BatchNorm(2)
    norm.running_mean, norm.num_batches_tracked = np.float32([1, 2]), 5
    state = norm.state_dict()
    assert (state["running_mean"].tolist(), int(state["num_batches_tracked"])) == ([1, 2], 5)
    with pytest.raises(TypeError, match=r"weight\.assign"):
        norm.weight = np.float32([1, 2])


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: nn.GRU(2, 2)(tw.ones((2, 1, 2)), tw.ones((2, 2))), "must start with 1"),
        (lambda: nn.GRU(2, 2)(tw.ones((2, 1, 2)), tw.ones((2, 2, 2))), "must start with 1"),
        (
            lambda: tw.function(nn.Upsample(scale_factor=2), [tw.TensorSpec([1, None, 2])])(
                X[None]
            ),
            "known spatial",
        ),
        (lambda: nn.GELU("Tanh"), '"none" or "tanh"'),
        (lambda: nn.add_lora(nn.Linear(2, 2)), r"nn\.LoRA\(layer\)"),
        (lambda: nn.Linear(2, 2).freeze(["bias"]), r"use \*patterns"),
        (lambda: copy.deepcopy(tw.optim.Adam(nn.Linear(2, 2))), "state_dict"),
    ],
)
def test_a_slip_is_named(slip, message):
    with pytest.raises(tw.Error, match=message):
        slip()


@pytest.mark.parametrize(
    "again",
    [
        lambda x: x,
        copy.deepcopy,
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: x.astype("float32"),
    ],
)
def test_being_frozen_belongs_to_the_variable_and_not_to_its_place(again):
    model = nn.Sequential(nn.Embedding(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model = again(model.freeze())
    assert model.parameters().names == ()
    model[1].unfreeze()
    assert model.parameters().names == ("0.weight", "1.bias")
    model[0].freeze()
    assert model[1].parameters().names == ("bias",)
    model[0].weight = tw.Variable(tw.ones((2, 2)))
    assert model.parameters().names == ("0.weight", "1.bias")


def test_a_gradient_gains_no_leaf_when_the_model_is_unfrozen():
    model = nn.Linear(2, 2)
    optimizer, before = tw.optim.SGD(model, lr=1), model.weight.numpy()
    gradients = tw.grad(loss)(model.freeze("weight"))
    model.unfreeze()
    optimizer.step(gradients)
    np.testing.assert_array_equal(model.weight, before)
