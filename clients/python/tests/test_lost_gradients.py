"""A gradient is right or refused, and never quietly short of a part."""

import math

import numpy as np
import pytest

import tensorwire as tw


def tripled_square(x):
    x *= 3
    return x * x


@pytest.mark.parametrize("f", [tripled_square, tw.function(tripled_square)])
def test_a_function_may_change_its_argument(f):
    x = tw.asarray(2.0)
    assert float(tw.grad(f)(x)) == float(tw.jvp(f, [x], [1.0])[1]) == 36
    assert (float(tw.grad(tw.grad(f))(x)), float(x)) == (18, 2)
    tw.check_gradients(f, [np.array(2.0)], order=2)


def test_a_function_may_write_into_its_arguments():
    def f(params):
        params["x"][0] = 0
        params["y"] = params["y"] * 3
        return tw.sum(params["x"] * params["y"])

    gradient = tw.grad(f)({"x": [tw.asarray(1.0)][0] * tw.ones(2), "y": 2.0})
    assert (gradient["x"].tolist(), float(gradient["y"])) == ([0, 6], 3)


def test_a_custom_gradient_s_function_may_change_its_argument():
    f = tw.custom_gradient(lambda x: (tripled_square(x), lambda upstream: 5 * upstream))
    assert float(tw.grad(f)(2.0)) == 5


def test_a_source_that_changed_after_it_was_watched_is_refused():
    x = tw.asarray(2.0)
    with tw.GradientTape() as tape:
        tape.watch(x)
        y = tripled_square(x)
    with pytest.raises(RuntimeError, match="changed in place"):
        tape.gradient(y, x)


@pytest.mark.parametrize("outer", [lambda f: f, tw.function])
@pytest.mark.parametrize("inner", [lambda f: f, tw.function])
def test_no_gradient_passes_through_an_assignment_in_a_loop(outer, inner):
    w = tw.Variable(1.0)

    def turn(i, total):
        w.assign(w * 2)
        return i + 1, total + 3 * w

    loop = inner(lambda: tw.while_loop(lambda i, _: i < 3, turn, (0, 0.0))[1])

    def both():
        with tw.ForwardAccumulator(w, 1.0) as forward, tw.GradientTape() as tape:
            total = loop()
        return total, tape.gradient(total, w), forward.jvp(total)

    assert [float(x) for x in outer(both)()] == [42, 9, 9]


@pytest.mark.parametrize("traced", [lambda f: f, tw.function])
def test_a_custom_gradient_refuses_to_drop_what_it_closes_over(traced):
    w, x = tw.Variable(1.0), tw.asarray(2.0)
    f = traced(tw.custom_gradient(lambda x: (x * w, lambda g: g * w)))
    with tw.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = f(x) + w
    assert float(tape.gradient(y, x)) == 1
    with pytest.raises(ValueError, match="not one of its positional arguments"):
        tape.gradient(y, w)
    with pytest.raises(ValueError, match="not one of its positional arguments"):
        with tw.ForwardAccumulator(w, 1.0) as forward:
            y = f(x)
        forward.jvp(y).item()
    by_keyword = tw.custom_gradient(lambda x, k: (x * k, lambda g: g * k))
    with pytest.raises(ValueError, match="not one of its positional arguments"):
        tw.grad(traced(lambda t: by_keyword(t, k=t)))(2.0)


def test_custom_gradients_nest_and_follow_each_other():
    inner = tw.custom_gradient(lambda x: (x * x, lambda g: 3 * g))
    outer = tw.custom_gradient(lambda x: (inner(x) + x, lambda g: 5 * g))

    def f(x):
        return outer(inner(x) + outer(x))

    assert float(tw.grad(f)(1.0)) == float(tw.jvp(f, [1.0], [1.0])[1]) == 40


def math_beside_a_read(w):
    float(w[1])
    return math.exp(w[0])


def math_under_a_local_name(w):
    from math import exp

    return exp(w[0])


@pytest.mark.parametrize(
    "leak",
    [
        math_beside_a_read,
        math_under_a_local_name,
        np.exp,
        np.sum,
        np.asarray,
        lambda w: np.concatenate([w, w])[:2],
        lambda w: math.exp(w[0]),
        lambda w: tw.nn.leaky_relu(-tw.ones(2), w[0]),
        lambda w: tw.arange(w[0], 3),
    ],
)
def test_what_is_differentiated_cannot_slip_into_numpy(leak):
    w = tw.Variable([1.0, 2.0])
    with tw.GradientTape(), pytest.raises(TypeError, match="gradient would be lost"):
        tw.sum(w * leak(w))
    with pytest.raises(TypeError, match="gradient would be lost"):
        tw.jvp(leak, [w], [[1.0, 1.0]])
    leak(w)


def test_constants_and_explicit_reads_are_free_under_a_tape():
    w, x = tw.Variable([1.0, 2.0]), tw.asarray([0.0, 0.0])
    with tw.GradientTape() as tape:
        loss = tw.sum(w * np.exp(x) * np.sign(tw.stop_gradient(w)))
        assert (float(loss), loss.numpy(), f"{loss:.1f}") == (3, 3, "3.0")
    assert tape.gradient(loss, w).tolist() == [1, 1]


def test_grad_refuses_a_function_that_ignores_its_argument_for_the_variable():
    w, calls = tw.Variable(3.0), tw.Variable(0.0)
    with pytest.raises(ValueError, match="reads a variable directly"):
        tw.grad(lambda params: w * w)([w])

    def counting(params):
        calls.assign_add(1)
        return params[0] * w

    assert [float(g) for g in tw.grad(counting)([w, calls])] == [3, 0]
