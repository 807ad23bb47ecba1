"""Single operations, on tensorwire, PyTorch and NumPy. Each is waited for before the next."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from engines import imported, on_gpu
from timing import Timings, median_ms

ENGINES = ("tensorwire-eager", "torch-eager", "numpy-eager")

Operation = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    shapes: list[tuple[int, ...]]
    # It takes the library, and then the inputs.
    operation: Operation
    # If PyTorch spells it otherwise.
    in_torch: Operation | None = None
    in_numpy: bool = True
    dtype: str = "float32"
    # Its first input is made symmetric and positive definite.
    is_definite: bool = False


def _linear(rows: int, dtype: str) -> Case:
    def product(xp: Any, x: Any, w: Any) -> Any:
        return x @ w.T

    return Case([(rows, 3072), (5000, 3072)], product, in_numpy=dtype == "float32", dtype=dtype)


def _convolution(side: int, channels: int, groups: int) -> Case:
    def theirs(xp: Any, x: Any, filters: Any) -> Any:
        image, weights = x.permute(0, 3, 1, 2), filters.permute(3, 2, 0, 1)
        return xp.nn.functional.conv2d(image, weights, padding=1, groups=groups).permute(0, 2, 3, 1)

    shapes = [(6, side, side, channels), (3, 3, channels // groups, channels)]
    return Case(
        list(shapes), lambda xp, x, w: xp.nn.conv2d(x, w, groups=groups), theirs, in_numpy=False
    )


def _attend(xp: Any, *operands: Any) -> Any:
    if xp.__name__ == "torch":
        return xp.nn.functional.scaled_dot_product_attention(*operands, is_causal=True)
    return xp.nn.scaled_dot_product_attention(*operands, causal=True)


def _attention_gradient(xp: Any, query: Any, key: Any, value: Any) -> Any:
    grad = xp.func.grad if xp.__name__ == "torch" else xp.grad
    return grad(lambda query: xp.sum(_attend(xp, query, key, value) * value))(query)


def _factorisation(
    name: str, shape: tuple[int, int], part: int | None = None, **options: Any
) -> Case:
    def factor(xp: Any, a: Any) -> Any:
        result = getattr(xp.linalg, name)(a, **options)
        return result if part is None else result[part]

    return Case([shape], factor, is_definite=shape[0] == shape[1])


HEADS = [(2, 6, 1500, 64)] * 3

CASES = {
    "a row times a matrix": _linear(1, "float32"),
    "the same in bfloat16": _linear(1, "bfloat16"),
    "300 rows in bfloat16": _linear(300, "bfloat16"),
    "causal attention": Case(list(HEADS), _attend, in_numpy=False),
    "its gradient": Case(list(HEADS), _attention_gradient, in_numpy=False),
    "convolution": _convolution(40, 96, 1),
    "the same in 4 groups": _convolution(40, 96, 4),
    "the same, depthwise": _convolution(80, 96, 96),
    "sort": Case([(1_500_000,)], lambda xp, x: xp.sort(x), lambda xp, x: xp.sort(x).values),
    "top_k": Case(
        [(20, 100_000)],
        lambda xp, x: xp.top_k(x, 40)[0],
        lambda xp, x: xp.topk(x, 40)[0],
        in_numpy=False,
    ),
    "argmax": Case([(100, 100_000)], lambda xp, x: xp.argmax(x, axis=1)),
    "rfft": Case([(4000, 512)], lambda xp, x: xp.fft.rfft(x)),
    "inv": _factorisation("inv", (900, 900)),
    "cholesky": _factorisation("cholesky", (1500, 1500)),
    "qr": _factorisation("qr", (1500, 500), 1),
    "eigh": _factorisation("eigh", (600, 600), 0),
    "svd": _factorisation("svd", (900, 400), 1, full_matrices=False),
}


def _inputs(xp: Any, case: Case) -> list[Any]:
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, "float32") for shape in case.shapes]
    if case.is_definite:
        arrays[0] = arrays[0] @ arrays[0].T / len(arrays[0]) + np.eye(
            len(arrays[0]), dtype="float32"
        )
    return [xp.asarray(array, dtype=getattr(xp, case.dtype)) for array in arrays]


def time_engine(name: str) -> Timings:
    library = name.removesuffix("-eager")
    xp, timings = imported(library), {}
    for title, case in CASES.items():
        operation = (library == "torch" and case.in_torch) or case.operation
        if library != "numpy" or case.in_numpy:
            timings[title] = _time(xp, operation, _inputs(xp, case))
    return timings


def _time(xp: Any, operation: Operation, inputs: list[Any]) -> tuple[float, float]:
    is_remote = xp.__name__ == "tensorwire"

    def step() -> Any:
        result = operation(xp, *inputs)
        if is_remote:
            xp.default_session().sync()
        elif on_gpu():
            xp.accelerator.synchronize()
        return result

    size = float(xp.sum(xp.asarray(abs(step()), dtype=xp.float64)))
    step()
    # Kernels are compiled in the background.
    time.sleep(0.5 * is_remote)
    return median_ms(step, 0.25), size
