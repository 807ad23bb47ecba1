"""Times a training step written with modules, as a ratio to the same step written by hand."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorwire as tw
from tensorwire import nn

Weights = dict[str, tw.Variable]
# A model, the same as a function of its weights, and the shape of its input.
Case = tuple[nn.Module, Callable[[Weights, tw.Tensor], tw.Tensor], tuple[int, ...]]

ROUND = 4


def dense(w: Weights, name: str, x: tw.Tensor) -> tw.Tensor:
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def perceptron() -> Case:
    def by_hand(w: Weights, x: tw.Tensor) -> tw.Tensor:
        return dense(w, "4", nn.relu(dense(w, "2", nn.relu(dense(w, "0", x)))))

    layers = nn.Linear(784, 256), nn.relu, nn.Linear(256, 256), nn.relu, nn.Linear(256, 10)
    return nn.Sequential(*layers), by_hand, (128, 784)


def convolutions() -> Case:
    def by_hand(w: Weights, x: tw.Tensor) -> tw.Tensor:
        for name in ("0.0", "1.0"):
            x = nn.max_pool2d(nn.relu(nn.conv2d(x, w[f"{name}.weight"]) + w[f"{name}.bias"]), 2)
        return dense(w, "3", x.reshape(len(x), -1))

    stages = [
        nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.relu, nn.MaxPool2d(2))
        for a, b in ((3, 32), (32, 64))
    ]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(4096, 10)), by_hand, (32, 32, 32, 3)


def transformer() -> Case:
    def norm(w: Weights, name: str, x: tw.Tensor) -> tw.Tensor:
        return nn.layer_norm(x, w[f"{name}.weight"], w[f"{name}.bias"])

    def by_hand(w: Weights, x: tw.Tensor) -> tw.Tensor:
        for at in range(4):
            q, k, v = (
                dense(w, f"{at}.self_attn.{part}_proj", x).reshape(8, 64, 4, -1).swapaxes(1, 2)
                for part in "qkv"
            )
            heard = nn.scaled_dot_product_attention(q, k, v).swapaxes(1, 2).reshape(x.shape)
            x = norm(w, f"{at}.norm1", x + dense(w, f"{at}.self_attn.out_proj", heard))
            hidden = nn.relu(dense(w, f"{at}.linear1", x))
            x = norm(w, f"{at}.norm2", x + dense(w, f"{at}.linear2", hidden))
        return dense(w, "4", x)

    blocks = [nn.TransformerBlock(128, 4, 512, 0) for _ in range(4)]
    return nn.Sequential(*blocks, nn.Linear(128, 10)), by_hand, (8, 64, 128)


def compare(case: Case, wrap: Callable[[Any], Any], seconds: float) -> tuple[float, float]:
    """The milliseconds by hand, and the median ratio of rounds that are timed in turn."""
    model, by_hand, shape = case
    # By hand, a weight lies as the ops take it.
    weights = {
        name: tw.Variable(np.moveaxis(x.numpy(), [0, 1], [-1, -2]) if x.ndim > 1 else x)
        for name, x in model.named_parameters()
    }
    inputs = tw.random.normal(shape)
    labels = tw.random.integers(model(inputs).shape[:-1], 10)

    def stepper(params: Any, loss_of: Callable[[tw.Tensor], tw.Tensor]) -> Callable[[], float]:
        optimizer = tw.optim.AdamW(params, 1e-5)

        def step(x: tw.Tensor) -> tw.Tensor:
            with tw.GradientTape() as tape:
                loss = loss_of(x)
            optimizer.step(tape.gradient(loss, params))
            return loss

        wrapped = wrap(step)
        return lambda: float(wrapped(inputs))

    steps = [
        stepper(weights, lambda x: nn.cross_entropy(by_hand(weights, x), labels)),
        stepper(model, lambda x: nn.cross_entropy(model(x), labels)),
    ]
    session, compiled = tw.default_session(), -1
    # Fused kernels are compiled in the background, so wait until no more come.
    while compiled < (compiled := session.stats().kernels_compiled):
        for _ in range(10):
            np.testing.assert_allclose(steps[0](), steps[1](), rtol=1e-2)
        time.sleep(2)
    rounds: list[list[float]] = [[], []]
    while sum(map(sum, rounds)) < seconds:
        for times, step in zip(rounds, steps, strict=True):
            start = time.perf_counter()
            for _ in range(ROUND):
                step()
            times.append(time.perf_counter() - start)
    ratio = statistics.median(ours / plain for plain, ours in zip(*rounds, strict=True))
    return 1e3 * statistics.median(rounds[0]) / ROUND, ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="for each row")
    seconds = parser.parse_args().seconds
    modes: dict[str, Callable[[Any], Any]] = {"traced": tw.function, "eager": lambda f: f}
    print(f"{'':22}by hand  modules / by hand")
    for make in (perceptron, convolutions, transformer):
        for mode, wrap in modes.items():
            plain, ratio = compare(make(), wrap, seconds)
            print(f"{make.__name__:13}{mode:7}{plain:6.2f} ms  {ratio:.3f}", flush=True)


if __name__ == "__main__":
    main()
