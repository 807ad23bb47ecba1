import numpy as np
import pytest

import tensorwire as tw

OPTIMIZERS = {
    "sgd": lambda params: tw.optim.SGD(params, 0.1),
    "momentum": lambda params: tw.optim.SGD(params, 0.05, momentum=0.8),
    "adam": lambda params: tw.optim.Adam(params, 0.1),
    "adamw": lambda params: tw.optim.AdamW(params, 0.1, weight_decay=1e-4),
}


def problem(make):
    params = {"w": tw.Variable([3.0, -2.0]), "unused": tw.Variable(1.0)}
    optimizer = make(params)

    def step():
        with tw.GradientTape() as tape:
            loss = tw.sum(tw.square(params["w"] - 1))
        optimizer.step(tw.optim.clip_by_global_norm(tape.gradient(loss, params), 5.0)[0])

    return params, optimizer, step


@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_training_converges_and_resumes_bit_for_bit(make):
    params, optimizer, step = problem(make)
    for _ in range(5):
        step()
    resumed, fresh, resumed_step = problem(make)
    resumed["w"].assign(params["w"])
    fresh.load_state_dict({name: value.numpy() for name, value in optimizer.state_dict().items()})
    traced = tw.function(resumed_step)
    for _ in range(150):
        step()
        traced()
    assert resumed["w"].tolist() == params["w"].tolist() == pytest.approx([1, 1], abs=0.01)
    assert float(params["unused"]) == 1


def test_a_new_rate_reaches_a_traced_step():
    w = tw.Variable(0.0, dtype=tw.float16)
    optimizer = tw.optim.SGD([w], 1.0)
    step = tw.function(lambda: optimizer.step([tw.ones_like(w)]))
    step()
    optimizer.lr = 0.25
    step()
    assert (float(w), w.dtype) == (-1.25, tw.float16)


def test_a_wrong_gradient_or_state_changes_nothing():
    a, b = tw.Variable([1.0]), tw.Variable([1.0, 2.0])
    optimizer = tw.optim.Adam([a, b])
    with pytest.raises(ValueError, match="adam_step: gradient: shapes must agree"):
        optimizer.step([np.ones(1), np.ones(3)])
    with pytest.raises(ValueError, match=r'lacks .*"first_moment/0"'):
        optimizer.load_state_dict({})
    assert (a.tolist(), int(optimizer.state_dict()["step"])) == ([1], 0)


def tied_loss(params):
    return params["embed"] + 2 * params["head"]


def by_tape(params):
    with tw.GradientTape() as tape:
        loss = tied_loss(params)
    return tape.gradient(loss, params)


@pytest.mark.parametrize("traced", [lambda f: f, tw.function])
@pytest.mark.parametrize("gradients", [tw.grad(tied_loss), by_tape])
def test_a_tied_variable_takes_one_step_on_its_whole_gradient(gradients, traced):
    w = tw.Variable(1.0)
    params = {"embed": w, "head": w}
    optimizer = tw.optim.SGD(params, 0.1, momentum=0.5)
    step = traced(lambda: optimizer.step(tw.optim.clip_by_value(gradients(params), 10)))
    step()
    assert float(w) == pytest.approx(0.7)
    step()
    assert float(w) == pytest.approx(0.25)


@pytest.mark.parametrize("name", ["weight_decay", "learning_rate", "momentum", "betas"])
def test_a_setting_that_would_be_ignored_is_refused(name):
    optimizer = tw.optim.AdamW([tw.Variable(1.0)])
    with pytest.raises(AttributeError, match=f"{name} would have no effect"):
        setattr(optimizer, name, 0.0)


@pytest.mark.parametrize("settings", [{"nesterov": True}, {"momentum": -1}, {"lr": np.nan}])
def test_settings_that_make_no_sense_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        tw.optim.SGD([tw.Variable(1.0)], **{"lr": 0.1, **settings})


def test_state_follows_names_and_not_order():
    a, b = tw.Variable(0.0), tw.Variable(0.0)
    first = tw.optim.SGD({"a": a, "b": b}, 1.0, momentum=0.5)
    first.step({"a": 1.0, "b": 100.0})
    second = tw.optim.SGD({"b": b, "a": a}, 1.0, momentum=0.5)
    second.load_state_dict(first.state_dict())
    second.step({"a": 0.0, "b": 0.0})
    assert (float(a), float(b)) == (-1.5, -150)
    with pytest.raises(ValueError, match=r'lacks "skipped/c".*unknown "skipped/b"'):
        tw.optim.SGD({"a": a, "c": b}, 1.0, momentum=0.5).load_state_dict(first.state_dict())


def test_adam_counts_the_steps_of_each_variable():
    busy, idle = tw.Variable(0.0), tw.Variable(0.0)
    optimizer = tw.optim.Adam([busy, idle], 0.1)
    for _ in range(50):
        optimizer.step([1.0, None])
    resumed = tw.optim.Adam([busy, idle])
    resumed.load_state_dict(optimizer.state_dict())
    resumed.step([1.0, 1.0])
    assert (float(busy), float(idle)) == pytest.approx((-5.1, -0.1), rel=1e-5)


@pytest.mark.parametrize("gradients", [tw.grad(tied_loss), by_tape])
@pytest.mark.parametrize("how", ["norm", "value", "option"])
def test_a_tied_variable_is_clipped_once(gradients, how):
    w = tw.Variable(0.0)
    params = {"embed": w, "head": w}
    grads = gradients(params)
    if how == "norm":
        grads, norm = tw.optim.clip_by_global_norm(grads, 2.5)
        assert [float(norm), float(tw.optim.clip_by_global_norm(grads, 9)[1])] == [3, 2.5]
    if how == "value":
        grads = tw.optim.clip_by_value(grads, 2.5)
    tw.optim.SGD(params, 1.0, clip_norm=2.5 if how == "option" else None).step(grads)
    assert float(w) == pytest.approx(-2.5)


def test_complex_parameters_descend_and_are_clipped_by_their_magnitude():
    z = tw.Variable(3 + 4j)
    optimizer = tw.optim.SGD([z], 1.0, clip_norm=1, accumulate=2, average="uniform")
    for _ in range(4):
        optimizer.step([tw.grad(lambda z: tw.abs(z) ** 2)(z)])
    with optimizer.averaged():
        assert complex(z) == pytest.approx(0.7 * (3 + 4j))
    assert complex(z) == pytest.approx(0.6 * (3 + 4j))


def test_a_group_has_its_own_rule_or_rate():
    params = {name: tw.Variable(0.0) for name in "abc"}
    groups = {"a": {"rule": "adam"}, "b": {"lr": tw.optim.step_decay(1, 0.5, 1)}}
    optimizer = tw.optim.SGD(params, 0.1, momentum=0.5, groups=groups)
    for _ in range(2):
        optimizer.step(dict.fromkeys(params, 2.0))
    assert [float(x) for x in params.values()] == pytest.approx([-0.2, -3.5, -0.5])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": {"*bais": {"lr": 1}}}, r'"\*bais" matches none of "bias"'),
        ({"groups": {"bias": {"decay": 1}}}, "decay"),
        ({"groups": [{"params": []}]}, "groups go by names"),
        ({"lr": lambda step: 1}, "cannot be a Python function"),
        ({"lr": tw.optim.warmup_cosine(1, 10, 5)}, "cosine: steps: needs a positive integer"),
        ({"lr": tw.optim.join_schedules([1, 2], [])}, "one boundary fewer"),
        ({"accumulate": 0}, "accumulate"),
        ({"average": 1}, "average"),
        ({"clip": 1}, "clip"),
    ],
)
def test_bad_options_are_refused(settings, message):
    with pytest.raises(tw.InvalidArgumentError, match=message):
        tw.optim.Adam({"bias": tw.Variable(1.0)}, **settings)


def test_a_scheduled_rate_cannot_be_set():
    optimizer = tw.optim.SGD([tw.Variable(1.0)], tw.optim.cosine_decay(1, 9))
    with pytest.raises(AttributeError, match="schedule"):
        optimizer.lr = 0.1
