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
    with pytest.raises(ValueError, match="lacks 'first_moment/0'"):
        optimizer.load_state_dict({})
    assert (a.tolist(), int(optimizer.state_dict()["step"])) == ([1], 0)
