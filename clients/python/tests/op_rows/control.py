import numpy as np

import tensorwire as tw

from . import Sample, row, values


def branch(xp, choose, x, y):
    return choose(xp.sum(x) > 0, lambda: xp.tanh(x) * y, lambda: x * x - y)


def halve(xp, loop, x, y):
    return loop(lambda x: xp.max(xp.abs(x)) > 0.3, lambda x: xp.tanh(x * y), x)


def python_loop(condition, body, x):
    while condition(x):
        x = body(x)
    return x


@tw.custom_gradient
def squared(x):
    return x * x, lambda upstream: 2 * tw.conj(x) * upstream


row(
    "cond",
    lambda x, y: branch(np, lambda holds, f, g: f() if holds else g(), x, y),
    Sample(values(2, 3, low=0.1), values(3)),
    Sample(values(2, 3, high=-0.1), values(3)),
    call=tw.function(lambda x, y: branch(tw, tw.cond, x, y)),
    slack=2,
)
row(
    "while_loop",
    lambda x, y: halve(np, python_loop, x, y),
    Sample(values(3, low=1), values(3, low=0.5, high=0.8)),
    Sample(values(3, low=0, high=0.1), values(3)),
    call=tw.function(lambda x, y: halve(tw, tw.while_loop, x, y)),
    slack=4,
)
row(
    "vjp",
    lambda x: 3 * x**2,
    Sample(values(low=0.1)),
    call=tw.function(tw.grad(lambda x: tw.cond(x > 0, lambda: x * x * x, lambda: x))),
)
row("custom_gradient", np.square, Sample(values(2, 3)), call=squared)
row("custom_gradient_argument", lambda x: x, Sample(np.array([[0.5, -1.5, 2.0]])))
