"""The benchmarks. Each gives a state and a step from one state to the next and a scalar.

The scalar is read at every step and depends on all its work, so no engine can put work off.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from engines import Engine

Program = tuple[Any, Callable[[Any], tuple[Any, Any]]]


def _random(engine: Engine, seed: int, *shape: int) -> Any:
    values = np.random.default_rng(seed).normal(0, shape[0] ** -0.5, shape)
    return engine.xp.asarray(values.astype("float32"))


def matmul(engine: Engine) -> Program:
    """A square product of an awkward size."""
    mixer = _random(engine, 0, 1500, 1500)

    def step(x: Any) -> tuple[Any, Any]:
        y = x @ mixer
        return y, engine.xp.sum(y * y)

    return _random(engine, 1, 1500, 1500), step


def rows(engine: Engine) -> Program:
    """RMS norm, tanh and softmax along the rows of a matrix that does not fit in L2."""
    xp, offsets = engine.xp, _random(engine, 0, 3000, 1000)

    def step(x: Any) -> tuple[Any, Any]:
        x = x + offsets
        y = engine.softmax(xp.tanh(x / xp.sqrt(xp.mean(x * x, axis=1, keepdims=True) + 1e-6)))
        return y, xp.sum(y * y)

    return offsets, step


def training(engine: Engine) -> Program:
    """A step of gradient descent on a perceptron with two hidden layers."""
    inputs = _random(engine, 0, 200, 600)
    labels = engine.xp.asarray(np.arange(200) % 20)

    def loss(weights: list[Any]) -> Any:
        x = inputs
        for matrix in weights[:-1]:
            x = engine.relu(x @ matrix)
        return engine.xp.mean(engine.cross_entropy(x @ weights[-1], labels))

    def step(weights: list[Any]) -> tuple[Any, Any]:
        value, gradients = engine.value_and_grad(loss)(weights)
        return [w - 0.1 * g for w, g in zip(weights, gradients, strict=True)], value

    shapes = itertools.pairwise([600, 500, 400, 20])
    return [_random(engine, seed, *shape) for seed, shape in enumerate(shapes, 1)], step


def dispatch(engine: Engine) -> Program:
    """600 dependent ops on 10 numbers, which times the cost of an op and not its arithmetic."""
    drift = _random(engine, 0, 10)

    def step(x: Any) -> tuple[Any, Any]:
        for _ in range(300):
            x = 0.99 * x + drift
        return x, engine.xp.sum(x)

    return drift, step


PROGRAMS = {program.__name__: program for program in (matmul, rows, training, dispatch)}
