"""Times per-example gradients beside JAX, and weighs `checkpoint` on a transformer. Needs Linux."""

import argparse
import contextlib
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from timing import Timings, median_ms

SERVER = Path(__file__).parents[1] / "dist" / "cli" / "main.js"
EXAMPLES = 64

# The shapes of the weights, and that of one example.
MODELS: dict[str, tuple[list[tuple[int, ...]], tuple[int, ...]]] = {
    "perceptron": ([(784, 256), (256,), (256, 128), (128,), (128, 10), (10,)], (784,)),
    "convolutional": (
        [(3, 3, 1, 16), (16,), (3, 3, 16, 32), (32,), (1568, 10), (10,)],
        (28, 28, 1),
    ),
}

BLOCKS, BATCH, LENGTH, WIDTH, HEADS = 12, 8, 256, 256, 4


def normal(*shape: int, scale: float = 1) -> Any:
    return (scale * np.random.default_rng(sum(shape)).normal(size=shape)).astype("float32")


def per_example(xp: Any, nn: Any, convolved: Any, batched: Any, seconds: float) -> Timings:
    """`batched` makes a step that gives each example's gradients, and waits for them."""

    def loss(weights: list[Any], x: Any, label: Any) -> Any:
        for w, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            x = nn.relu(x @ w + b) if w.ndim == 2 else convolved(x[None], w, b)[0]
        return -nn.log_softmax(xp.reshape(x, (-1,)) @ weights[-2] + weights[-1])[label]

    timings = {}
    for name, (shapes, example) in MODELS.items():
        weights = [xp.asarray(normal(*shape, scale=0.05)) for shape in shapes]
        data = xp.asarray(normal(EXAMPLES, *example)), xp.asarray(np.arange(EXAMPLES) % 10)
        step = batched(loss, weights, *data)
        check = sum(float(np.abs(np.asarray(gradient)).sum()) for gradient in step())
        median_ms(step, 2 * seconds)
        timings[name] = (median_ms(step, seconds), check)
    return timings


def in_jax(seconds: float) -> Timings:
    import jax

    def convolved(x: Any, w: Any, b: Any) -> Any:
        layout, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)
        y = jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout)
        return jax.lax.reduce_window(
            jax.nn.relu(y + b), -np.inf, jax.lax.max, window, window, "VALID"
        )

    def batched(loss: Any, *args: Any) -> Callable[[], Any]:
        gradients = jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0)))
        return lambda: jax.block_until_ready(gradients(*args))

    return per_example(jax.numpy, jax.nn, convolved, batched, seconds)


@contextlib.contextmanager
def new_server() -> Iterator[tuple[Any, Path]]:
    """A session, and the server's folder in `/proc`."""
    import tensorwire as tw

    command = [str(SERVER), "serve", "--port", "0", "--log-level", "error", "--exit-with-stdin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout
        with tw.connect(run.stdout.readline().split()[-1]) as session:
            yield session, Path(f"/proc/{run.pid}")


def waiting(session: Any, f: Any, *args: Any) -> Callable[[], Any]:
    def step() -> Any:
        results = f(*args)
        session.sync()
        return results

    return step


def in_tensorwire(traced: bool, seconds: float) -> Timings:
    import tensorwire as tw

    def convolved(x: Any, w: Any, b: Any) -> Any:
        return tw.nn.max_pool2d(tw.nn.relu(tw.nn.conv2d(x, w) + b), 2)

    def batched(loss: Any, *args: Any) -> Callable[[], Any]:
        gradients = tw.vmap(tw.grad(loss), (None, 0, 0))
        return waiting(session, tw.function(gradients) if traced else gradients, *args)

    with new_server() as (session, _):
        return per_example(tw, tw.nn, convolved, batched, seconds)


def transformer(traced: bool, saving: bool, batch: int, seconds: float) -> tuple[float, int, float]:
    """A step's milliseconds, the most bytes that it adds to the server's, and a check."""
    import tensorwire as tw

    def block(x: Any, mix: Any, out: Any, up: Any, down: Any) -> Any:
        heads = tw.reshape(tw.nn.layer_norm(x) @ mix, (batch, LENGTH, 3, HEADS, -1))
        query, key, value = tw.unstack(tw.permute_dims(heads, (2, 0, 3, 1, 4)))
        heard = tw.nn.scaled_dot_product_attention(query, key, value, causal=True)
        x = x + tw.nn.dropout(tw.reshape(tw.moveaxis(heard, 1, 2), x.shape) @ out, 0.1)
        return x + tw.nn.dropout(tw.nn.gelu(tw.nn.layer_norm(x) @ up) @ down, 0.1)

    def gradients(x: Any) -> Any:
        with tw.GradientTape() as tape:
            for weights in layers:
                x = (tw.checkpoint(block) if saving else block)(x, *weights)
            loss = tw.mean(x * x)
        return tape.gradient(loss, layers)

    def status(field: str) -> int:
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", (process / "status").read_text())[0])

    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    with new_server() as (session, process):
        layers = [[tw.Variable(normal(*s, scale=0.02)) for s in shapes] for _ in range(BLOCKS)]
        x = tw.asarray(normal(batch, LENGTH, WIDTH))
        step = waiting(session, tw.function(gradients) if traced else gradients, x)
        tw.random.seed(0)
        session.sync()
        before = status("VmRSS")
        check = float(np.abs(step()[0][0].numpy()).sum())
        median_ms(step, seconds)
        return median_ms(step, seconds), status("VmHWM") - before, check


def activations(traced: bool, saving: bool, seconds: float) -> tuple[float, int, float]:
    """As `transformer`, with only the bytes that grow with the batch."""
    ms, whole, check = transformer(traced, saving, BATCH, seconds)
    _, least, _ = transformer(traced, saving, 1, 0)
    return ms, (whole - least) * BATCH // (BATCH - 1), check


def compare_vmap(peer: str, seconds: float) -> None:
    command = [peer, __file__, "--as-peer", "--seconds", str(seconds)]
    theirs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for traced in (True, False):
        for name, (ms, check) in in_tensorwire(traced, seconds).items():
            peer_ms, expected = theirs[name]
            assert abs(check / expected - 1) < 1e-3, (name, check, expected)
            mode = "traced" if traced else "eager"
            print(f"vmap, {name}, {mode}: {ms:.1f} ms, {ms / peer_ms:.2f} x JAX's {peer_ms:.1f} ms")


def compare_checkpoint(seconds: float) -> None:
    for traced in (True, False):
        plain, saving = (activations(traced, saving, seconds) for saving in (False, True))
        assert abs(saving[2] / plain[2] - 1) < 1e-4, (plain, saving)
        print(
            f"checkpoint, {'traced' if traced else 'eager'}: "
            f"{saving[1] / plain[1]:.2f} x the activations of {plain[1] >> 20}M, "
            f"in {saving[0] / plain[0]:.2f} x the time of {plain[0]:.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has JAX")
    parser.add_argument("--only", choices=["vmap", "checkpoint"])
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        print(json.dumps(in_jax(options.seconds)))
        return
    if options.only != "checkpoint":
        compare_vmap(options.peer, options.seconds)
    if options.only != "vmap":
        compare_checkpoint(options.seconds)


if __name__ == "__main__":
    main()
