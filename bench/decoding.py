"""A decoder of 125M random weights: a prompt, and then tokens at lengths that it has not met.

Its cache grows by concatenation. PyTorch runs it in float32 and bfloat16.
"""

import functools
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from engines import imported
from timing import Timings

ENGINES = ("tensorwire-traced", "tensorwire-eager", "torch-eager")

LAYERS, WIDTH, HEADS, KEY_HEADS, DEPTH, HIDDEN, WORDS = 16, 768, 12, 4, 64, 2048, 32_000
LAYER = [(HEADS * DEPTH, WIDTH), *[(KEY_HEADS * DEPTH, WIDTH)] * 2, (WIDTH, HEADS * DEPTH)]
LAYER += [(HIDDEN, WIDTH), (HIDDEN, WIDTH), (WIDTH, HIDDEN)]
PROMPT, TOKENS = 200, 12

Step = Callable[[Any, list[Any]], tuple[Any, list[Any]]]


@functools.cache
def _random_weights() -> list[Any]:
    random = np.random.default_rng(0)
    shapes = [(WORDS, WIDTH), *LAYER * LAYERS]
    return [(random.random(shape, "float32") - 0.5) * (6 / shape[1]) ** 0.5 for shape in shapes]


def _decoder(xp: Any, weights: list[Any]) -> Step:
    is_torch = xp.__name__ == "torch"
    functions = xp.nn.functional if is_torch else xp.nn

    def swap(x: Any) -> Any:
        return (xp.permute if is_torch else xp.permute_dims)(x, (0, 2, 1, 3))

    def norm(x: Any) -> Any:
        return functions.rms_norm(x, [WIDTH], eps=1e-5) if is_torch else functions.rms_norm(x)

    def attend(query: Any, keys: Any, values: Any) -> Any:
        options = (
            {"is_causal": query.shape[2] > 1, "enable_gqa": True} if is_torch else {"causal": True}
        )
        return functions.scaled_dot_product_attention(query, keys, values, **options)

    def heads(x: Any, count: int) -> Any:
        return swap(xp.reshape(x, (1, -1, count, DEPTH)))

    def step(tokens: Any, cache: list[Any]) -> tuple[Any, list[Any]]:
        x, grown = weights[0][tokens], []
        for start, (keys, values) in zip(itertools.count(1, len(LAYER)), cache):
            query, key, value, out, gate, up, down = (
                w.T for w in weights[start : start + len(LAYER)]
            )
            normed = norm(x)
            keys = xp.concat([keys, heads(normed @ key, KEY_HEADS)], axis=2)
            values = xp.concat([values, heads(normed @ value, KEY_HEADS)], axis=2)
            grown.append((keys, values))
            x = (
                x
                + xp.reshape(swap(attend(heads(normed @ query, HEADS), keys, values)), (-1, WIDTH))
                @ out
            )
            normed = norm(x)
            x = x + (functions.silu(normed @ gate) * (normed @ up)) @ down
        return xp.mean(abs(norm(x[-1:]) @ weights[0].T)), grown

    return step


def _time(xp: Any, step: Step, dtype: Any) -> tuple[float, float, float]:
    empty = xp.zeros((1, KEY_HEADS, 0, DEPTH), dtype=dtype)

    def generate(prompt: int, count: int) -> tuple[float, float, float]:
        cache = [(empty, empty)] * LAYERS
        times: list[float] = []
        for length in [prompt, *[1] * count]:
            start = time.perf_counter()
            result, cache = step(xp.asarray(np.arange(length) * 101 + len(times)), cache)
            size = float(result)
            times.append(1e3 * (time.perf_counter() - start))
        return times[0], statistics.median(times[1:]), size

    for prompt in (100, 110, 120):
        generate(prompt, 4)
        # Kernels are compiled in the background.
        time.sleep(0.7 * (xp.__name__ == "tensorwire"))
    runs = [generate(PROMPT + (TOKENS + 1) * at, TOKENS) for at in range(3)]
    return (
        statistics.median(run[0] for run in runs),
        statistics.median(run[1] for run in runs),
        runs[0][2],
    )


def time_engine(name: str) -> Timings:
    library, mode = name.split("-")
    xp = imported(library)
    timings: Timings = {}
    for kind in ("float32", "bfloat16", *(("8 bits", "4 bits") if library == "tensorwire" else ())):
        dtype = getattr(xp, kind, xp.float32)
        weights = [xp.asarray(array, dtype=dtype) for array in _random_weights()]
        if kind.endswith("bits"):
            weights = [xp.quantize(weight, int(kind[0]), axis=1) for weight in weights]
        step = _decoder(xp, weights)
        if mode == "traced":
            past = xp.TensorSpec([1, KEY_HEADS, None, DEPTH], dtype)
            step = xp.function(step, [xp.TensorSpec([None], xp.int64), [(past, past)] * LAYERS])
        prompt, token, size = _time(xp, step, dtype)
        timings |= {f"a prompt, {kind}": (prompt, size), f"a token, {kind}": (token, size)}
    return timings
