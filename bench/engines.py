"""The engines that a benchmark can run on, behind one small interface."""

import importlib.util
import operator
import os
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Engine:
    # A namespace with NumPy's names: asarray, sum, mean, tanh, sqrt, reshape, permute_dims.
    xp: Any
    relu: Function
    softmax: Function
    # One loss for each row of logits.
    cross_entropy: Function
    # Channels last, with SAME padding and a stride.
    conv2d: Function
    # 2 x 2.
    max_pool: Function
    # Rows of a table.
    lookup: Function
    # Turns a function of a list of tensors into one that gives its value and their gradients.
    value_and_grad: Function
    compile: Function


def on_gpu() -> bool:
    return "CPU" not in os.environ.get("TENSORWIRE_DEVICE", "CPU").upper()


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
        tw.nn.conv2d,
        lambda x: tw.nn.max_pool2d(x, 2),
        lambda table, rows: tw.take(table, rows, axis=0),
        tw.value_and_grad,
        tw.function if traced else _unchanged,
    )


def _jax(traced: bool) -> Engine:
    import jax

    def losses(logits: Any, labels: Any) -> Any:
        return -jax.nn.log_softmax(logits)[jax.numpy.arange(len(labels)), labels]

    def conv2d(x: Any, filters: Any, stride: int) -> Any:
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, filters, (stride, stride), "SAME", None, None, layout
        )

    def max_pool(x: Any) -> Any:
        window = (1, 2, 2, 1)
        return jax.lax.reduce_window(x, -jax.numpy.inf, jax.lax.max, window, window, "VALID")

    return Engine(
        jax.numpy,
        jax.nn.relu,
        jax.nn.softmax,
        losses,
        conv2d,
        max_pool,
        operator.getitem,
        jax.value_and_grad,
        jax.jit if traced else _unchanged,
    )


def _tensorflow(traced: bool) -> Engine:
    import tensorflow as tf

    def value_and_grad(f: Function) -> Function:
        def both(tensors: list[Any]) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(tensors)
                value = f(tensors)
            return value, [tf.convert_to_tensor(g) for g in tape.gradient(value, tensors)]

        return both

    def losses(logits: Any, labels: Any) -> Any:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    xp = SimpleNamespace(
        asarray=tf.constant,
        sum=tf.reduce_sum,
        mean=tf.reduce_mean,
        tanh=tf.tanh,
        sqrt=tf.sqrt,
        reshape=tf.reshape,
        permute_dims=tf.transpose,
    )
    return Engine(
        xp,
        tf.nn.relu,
        tf.nn.softmax,
        losses,
        lambda x, filters, stride: tf.nn.conv2d(x, filters, stride, "SAME"),
        lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"),
        tf.gather,
        value_and_grad,
        tf.function if traced else _unchanged,
    )


def imported(library: str) -> Any:
    """PyTorch then runs on the GPU if tensorwire does."""
    module = importlib.import_module(library)
    if library == "torch" and on_gpu():
        module.set_default_device(module.accelerator.current_accelerator())
        # Its convolutions would otherwise round their operands to TF32, which ours do not.
        module.backends.cudnn.allow_tf32 = False
    return module


def _torch(traced: bool) -> Engine:
    torch = imported("torch")
    functional = torch.nn.functional

    def conv2d(x: Any, filters: Any, stride: int) -> Any:
        x, filters, spare = (
            x.permute(0, 3, 1, 2),
            filters.permute(3, 2, 0, 1),
            len(filters) - stride,
        )
        # PyTorch pads evenly by itself, and SAME puts an odd cell at the end.
        x = functional.pad(x, (0, 1, 0, 1)) if spare % 2 else x
        return functional.conv2d(x, filters, None, stride, spare // 2).permute(0, 2, 3, 1)

    def value_and_grad(f: Function) -> Function:
        def both(tensors: list[Any]) -> Any:
            if traced:
                return torch.func.grad_and_value(f)(tensors)[::-1]
            leaves = [tensor.detach().requires_grad_() for tensor in tensors]
            value = f(leaves)
            return value.detach(), torch.autograd.grad(value, leaves)

        return both

    shared = {name: getattr(torch, name) for name in ("sum", "mean", "tanh", "sqrt", "reshape")}
    return Engine(
        SimpleNamespace(asarray=torch.tensor, permute_dims=torch.permute, **shared),
        torch.relu,
        lambda x: torch.softmax(x, -1),
        lambda logits, labels: functional.cross_entropy(logits, labels, reduction="none"),
        conv2d,
        lambda x: functional.max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1),
        lambda table, rows: functional.embedding(rows, table),
        value_and_grad,
        torch.compile if traced else _unchanged,
    )


LIBRARIES = {"tensorwire": _tensorwire, "jax": _jax, "tensorflow": _tensorflow, "torch": _torch}
NAMES = tuple(f"{library}-{mode}" for library in LIBRARIES for mode in ("traced", "eager"))


def _is_usable(library: str) -> bool:
    if not importlib.util.find_spec(library):
        return False
    if not on_gpu() or library == "tensorwire":
        return True
    return library == "torch" and importlib.import_module(library).accelerator.is_available()


def installed() -> list[str]:
    names = [name for name in NAMES if _is_usable(name.split("-")[0])]
    return names if on_gpu() else [*names, "numpy-eager"]


def load(name: str) -> Engine:
    library, mode = name.split("-")
    return LIBRARIES[library](mode == "traced")
