"""The benchmarks. Each gives a state and a step from one state to the next and a scalar.

The scalar is read at every step and depends on all its work, so no engine can put work off.
"""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from engines import Engine, load
from timing import Timings, median_ms

WARM_UP_SECONDS, TIMED_SECONDS = 1.5, 1.0

Shape = tuple[int, ...]
Program = tuple[Any, Callable[[Any], tuple[Any, Any]]]


def _random(engine: Engine, seed: int, *shape: int) -> Any:
    values = np.random.default_rng(seed).normal(0, math.prod(shape[:-1]) ** -0.5, shape)
    return engine.xp.asarray(values.astype("float32"))


def _normed(xp: Any, x: Any) -> Any:
    return x / xp.sqrt(xp.mean(x * x, axis=1, keepdims=True) + 1e-6)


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
        y = engine.softmax(xp.tanh(_normed(xp, x + offsets)))
        return y, xp.sum(y * y)

    return offsets, step


def _descent(engine: Engine, loss: Callable[[list[Any]], Any], shapes: Iterable[Shape]) -> Program:
    def step(weights: list[Any]) -> tuple[Any, Any]:
        value, gradients = engine.value_and_grad(loss)(weights)
        return [w - 0.01 * g for w, g in zip(weights, gradients, strict=True)], value

    return [_random(engine, seed, *shape) for seed, shape in enumerate(shapes, 1)], step


def _mean_loss(engine: Engine, logits: Any, labels: Any) -> Any:
    return engine.xp.mean(engine.cross_entropy(logits, labels))


def perceptron(engine: Engine) -> Program:
    """A step of gradient descent on a perceptron with two hidden layers."""
    inputs = _random(engine, 0, 200, 600)
    labels = engine.xp.asarray(np.arange(200) % 20)

    def loss(weights: list[Any]) -> Any:
        x = inputs
        for matrix in weights[:-1]:
            x = engine.relu(x @ matrix)
        return _mean_loss(engine, x @ weights[-1], labels)

    return _descent(engine, loss, itertools.pairwise([600, 500, 400, 20]))


def convolution(engine: Engine) -> Program:
    """The same on three convolutions: one before pooling, one with a stride, and a residual one."""
    images = _random(engine, 0, 48, 40, 40, 3)
    labels = engine.xp.asarray(np.arange(48) % 10)

    def loss(weights: list[Any]) -> Any:
        first, second, third, classes = weights
        x = engine.max_pool(engine.relu(engine.conv2d(images, first, 1)))
        x = engine.relu(engine.conv2d(x, second, 2))
        x = engine.relu(x + engine.conv2d(x, third, 1))
        return _mean_loss(engine, engine.xp.reshape(x, (48, -1)) @ classes, labels)

    return _descent(engine, loss, [(5, 5, 3, 24), (3, 3, 24, 48), (3, 3, 48, 48), (4800, 10)])


def transformer(engine: Engine) -> Program:
    """The same on a causal language model: three blocks, with RMS norm and gated feed-forwards."""
    xp, (batch, length, heads, width, words) = engine.xp, (6, 100, 4, 192, 800)
    tokens = xp.asarray(np.arange(batch * length) * 7 % words)
    labels = xp.asarray(np.arange(batch * length) * 11 % words)
    future = xp.asarray(np.triu(np.full((length, length), -1e9, "float32"), 1))

    def by_head(x: Any) -> Any:
        return xp.permute_dims(xp.reshape(x, (batch, length, heads, -1)), (0, 2, 1, 3))

    def attend(x: Any, *weights: Any) -> Any:
        queries, keys, values = (by_head(x @ matrix) for matrix in weights)
        scores = queries @ xp.permute_dims(keys, (0, 1, 3, 2)) * (width / heads) ** -0.5
        mixed = xp.permute_dims(engine.softmax(scores + future) @ values, (0, 2, 1, 3))
        return xp.reshape(mixed, (batch * length, width))

    block = [*[(width, width)] * 4, *[(width, 3 * width)] * 2, (3 * width, width)]

    def loss(weights: list[Any]) -> Any:
        x = engine.lookup(weights[0], tokens)
        for at in range(1, len(weights) - 1, len(block)):
            *attention, out, gate, up, down = weights[at : at + len(block)]
            x = x + attend(_normed(xp, x), *attention) @ out
            normed = _normed(xp, x)
            x = x + (xp.tanh(normed @ gate) * (normed @ up)) @ down
        return _mean_loss(engine, _normed(xp, x) @ weights[-1], labels)

    return _descent(engine, loss, [(words, width), *block * 3, (width, words)])


def dispatch(engine: Engine) -> Program:
    """600 dependent ops on 10 numbers, which times the cost of an op and not its arithmetic."""
    drift = _random(engine, 0, 10)

    def step(x: Any) -> tuple[Any, Any]:
        for _ in range(300):
            x = 0.99 * x + drift
        return x, engine.xp.sum(x)

    return drift, step


PROGRAMS = {
    program.__name__: program
    for program in (matmul, rows, perceptron, convolution, transformer, dispatch)
}


def _time(engine: Engine, program: Callable[[Engine], Program]) -> tuple[float, float]:
    state, plain = program(engine)
    compiled, scalars = engine.compile(plain), []

    def step() -> None:
        nonlocal state
        state, scalar = compiled(state)
        scalars.append(float(scalar))

    median_ms(step, WARM_UP_SECONDS)
    return median_ms(step, TIMED_SECONDS), scalars[0]


def time_engine(name: str) -> Timings:
    engine = load(name)
    return {title: _time(engine, program) for title, program in PROGRAMS.items()}
