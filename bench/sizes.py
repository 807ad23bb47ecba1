"""Measures what changing sizes cost, and what an update of a variable costs."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scaling import ROUNDS, new_server, report

import tensorwire as tw

WIDTH, HEADS, LAYERS = 384, 12, 6
Cache = list[tuple[tw.Tensor, tw.Tensor]]


def transformer(traced: bool) -> Callable[[tw.Tensor, Cache], tuple[tw.Tensor, Cache]]:
    """It has MiniLM's sizes, and attends to a cache that grows by concatenation."""
    draw = functools.partial(tw.random.normal, stddev=WIDTH**-0.5)
    shapes = [*[(WIDTH, WIDTH)] * 4, (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    table, layers = draw((1000, WIDTH)), [[draw(s) for s in shapes] for _ in range(LAYERS)]

    def heads(x: tw.Tensor) -> tw.Tensor:
        return tw.permute_dims(tw.reshape(x, (-1, HEADS, WIDTH // HEADS)), (1, 0, 2))

    def step(ids: tw.Tensor, cache: Cache) -> tuple[tw.Tensor, Cache]:
        x, grown = table[ids], []
        for (q, k, v, out, up, down), (keys, values) in zip(layers, cache, strict=True):
            keys = tw.concat([keys, heads(x @ k)], axis=1)
            values = tw.concat([values, heads(x @ v)], axis=1)
            heard = tw.nn.scaled_dot_product_attention(heads(x @ q), keys, values)
            x = tw.nn.layer_norm(
                x + tw.reshape(tw.permute_dims(heard, (1, 0, 2)), (-1, WIDTH)) @ out
            )
            x = tw.nn.layer_norm(x + tw.nn.gelu(x @ up, approximate=True) @ down)
            grown.append((keys, values))
        return tw.sum(x), grown

    past = tw.TensorSpec([HEADS, None, WIDTH // HEADS])
    signature = [tw.TensorSpec([None], tw.int64), [(past, past)] * LAYERS]
    return tw.function(step, signature) if traced else step


def median_seconds(step: Callable[..., Any], lengths: list[int], grows: bool = False) -> float:
    empty = tw.zeros((HEADS, 0, WIDTH // HEADS))
    cache, times = [(empty, empty)] * LAYERS, []
    for length in lengths:
        start = time.perf_counter()
        total, grown = step(tw.asarray(np.arange(length)), cache)
        cache = grown if grows else cache
        del grown
        float(total)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def warmed(step: Callable[..., Any], lengths: list[int], grows: bool = False) -> None:
    """A profile waits for the fused kernels."""
    with tw.profile():
        median_seconds(step, lengths, grows)


def template_to_fixed(traced: bool) -> float:
    times = []
    for others in ([70, 130, 90], []):
        with new_server():
            step = transformer(traced)
            warmed(step, [*others, 100, 100])
            times.append(median_seconds(step, [100] * 40))
    return times[0] / times[1]


def new_to_again(step: Callable[..., Any], lengths: list[int], grows: bool) -> float:
    return median_seconds(step, lengths, grows) / median_seconds(step, lengths, grows)


def row_seconds(rows: int) -> float:
    variable, row = tw.Variable(tw.ones((rows, 1024))), tw.zeros(1024)
    times = []
    for at in range(100):
        start = time.perf_counter()
        variable[at] = row
        tw.default_session().sync()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def adam_peak(traced: bool) -> float:
    """The server's peak resident memory in the steps, over parameters, gradients and moments."""
    shape, count = (4096, 4096), 8
    with new_server() as peak_bytes:

        def steps(shape: tuple[int, int]) -> None:
            params = [tw.Variable(tw.ones(shape)) for _ in range(count)]
            gradients = [tw.full(shape, 0.5 + at) for at in range(count)]
            step = tw.optim.Adam(params).step
            step = tw.function(step) if traced else step
            for _ in range(4):
                tw.default_session().sync()
                step(gradients)
            tw.default_session().sync()

        steps((64, 64))
        idle = peak_bytes()
        steps(shape)
        return (peak_bytes() - idle) / (4 * count * 4 * shape[0] * shape[1])


def main(traced: bool) -> None:
    mode = "traced" if traced else "eager"
    report(f"{mode}, a template to a plan for one length", lambda _: template_to_fixed(traced))
    report(f"{mode}, the peak memory of an Adam step to its state", lambda _: adam_peak(traced))
    with new_server():
        step = transformer(traced)
        warmed(step, [65, 66, 200, 201, 202])
        report(
            f"{mode}, a text of a new length to the same again",
            lambda at: new_to_again(step, list(range(70 + at, 170, ROUNDS)), False),
        )
        warmed(step, [200, *[1] * 8], True)
        report(
            f"{mode}, a token at a new length to the same again",
            lambda at: new_to_again(step, [220 + 30 * at, *[1] * 24], True),
        )


if __name__ == "__main__":
    main(traced=True)
    main(traced=False)
    with new_server():
        report(
            "a row of a 1G variable to one of 1M", lambda _: row_seconds(1 << 18) / row_seconds(256)
        )
