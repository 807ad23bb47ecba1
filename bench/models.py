"""Imported ONNX models through HTTP, beside ONNX Runtime in process. It downloads 110M.

Both take NumPy arrays and give one. Arguments are further models, which take 224 x 224 images.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import tensorwire as tw

ROUNDS = 5
Inputs = list[NDArray[Any]]
Run = Callable[[Inputs], NDArray[Any]]

random = np.random.default_rng(0)


def text(batch: int, length: int) -> Inputs:
    ids = random.integers(1000, 20_000, (batch, length))
    return [ids, np.ones_like(ids), np.zeros_like(ids)]


def workloads() -> Iterator[tuple[str, Path, list[Inputs]]]:
    floats, quantised = (
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))
        for name in ("model", "model_quantized")
    )
    yield "MiniLM, a text of 8 to 60 tokens", floats, [text(1, n) for n in range(8, 61, 4)]
    yield "MiniLM, 12 texts of 100 tokens", floats, [text(12, 100)] * 3
    yield "the same in int8", quantised, [text(12, 100)] * 3
    for path in map(Path, sys.argv[1:]):
        for batch in (1, 6):
            images = random.standard_normal((batch, 3, 224, 224), dtype=np.float32)
            yield f"{path.stem}, a batch of {batch}", path, [[images]] * 3


def engines(path: Path) -> tuple[Run, Run]:
    model, session = tw.onnx.load(path), onnxruntime.InferenceSession(path)
    return (
        lambda inputs: next(iter(model(*inputs).values())).numpy(),
        lambda inputs: session.run(None, dict(zip(model.inputs, inputs, strict=True)))[0],
    )


def milliseconds(run: Run, calls: list[Inputs]) -> float:
    # The other engine's threads spin for a while after their work.
    time.sleep(0.3)
    start = time.perf_counter()
    for inputs in calls:
        run(inputs)
    return (time.perf_counter() - start) / len(calls) * 1e3


def main() -> None:
    print("| Model | tensorwire | ONNX Runtime | Ratio |\n|---|---|---|---|")
    for title, path, calls in workloads():
        ours, theirs = engines(path)
        # A profile waits for fused kernels, and the calls after it pack the weights.
        with tw.profile():
            results = [ours(inputs) for inputs in calls * 2]
        wanted = theirs(calls[0])
        error = np.linalg.norm(results[0] - wanted) / np.linalg.norm(wanted)
        # Rounding to bytes is chaotic: with its optimiser off, ONNX Runtime itself moves by 0.1.
        if not error < (0.2 if "int8" in title else 1e-4):
            sys.exit(f"{title}: the engines disagree, by {error:.2g}")
        rounds = [(milliseconds(ours, calls), milliseconds(theirs, calls)) for _ in range(ROUNDS)]
        a, b = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(mine / other for mine, other in rounds)
        print(f"| {title} | {a:.3g} | {b:.3g} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
