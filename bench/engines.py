"""The engines that a benchmark can run on, behind one small interface."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Engine:
    # A namespace with NumPy's names: asarray, sum, mean, tanh, sqrt, exp.
    xp: Any
    relu: Function
    softmax: Function
    # One loss for each row of logits.
    cross_entropy: Function
    # Turns a function of a list of tensors into one that gives its value and their gradients.
    value_and_grad: Function
    compile: Function


def _unchanged(f: Function) -> Function:
    return f


def _tensorwire(traced: bool) -> Engine:
    import tensorwire as tw

    losses = tw.nn.sparse_softmax_cross_entropy
    return Engine(
        tw,
        tw.nn.relu,
        tw.nn.softmax,
        losses,
        tw.value_and_grad,
        tw.function if traced else _unchanged,
    )


def _jax(traced: bool) -> Engine:
    import jax

    def losses(logits: Any, labels: Any) -> Any:
        return -jax.nn.log_softmax(logits)[jax.numpy.arange(len(labels)), labels]

    return Engine(
        jax.numpy,
        jax.nn.relu,
        jax.nn.softmax,
        losses,
        jax.value_and_grad,
        jax.jit if traced else _unchanged,
    )


def _tensorflow(traced: bool) -> Engine:
    from types import SimpleNamespace

    import tensorflow as tf

    def value_and_grad(f: Function) -> Function:
        def both(tensors: list[Any]) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(tensors)
                value = f(tensors)
            return value, tape.gradient(value, tensors)

        return both

    def losses(logits: Any, labels: Any) -> Any:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    xp = SimpleNamespace(
        asarray=tf.constant,
        sum=tf.reduce_sum,
        mean=tf.reduce_mean,
        tanh=tf.tanh,
        sqrt=tf.sqrt,
        exp=tf.exp,
    )
    return Engine(
        xp, tf.nn.relu, tf.nn.softmax, losses, value_and_grad, tf.function if traced else _unchanged
    )


LIBRARIES = {"tensorwire": _tensorwire, "jax": _jax, "tensorflow": _tensorflow}


def installed() -> list[str]:
    libraries = [name for name in LIBRARIES if importlib.util.find_spec(name)]
    return [f"{library}-{mode}" for library in libraries for mode in ("traced", "eager")]


def load(name: str) -> Engine:
    library, mode = name.split("-")
    return LIBRARIES[library](mode == "traced")
