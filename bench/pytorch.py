"""PyTorch programs in process, on the `tw` device, and compiled for it.

`npm run test:torch -- --bench` runs it. The models have random weights.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers as hf

import tensorwire_torch  # noqa: F401

WARM_STEPS, TIMED_STEPS = 5, 7
Wrap = Callable[[Any], Any]
Step = Callable[[], float]


def training(model: Any, wrap: Wrap, optimizer: Any, **batch: Any) -> Step:
    forward = wrap(model)

    def step() -> float:
        loss = forward(**{name: x.to(model.device) for name, x in batch.items()}).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    return step


def encoder(device: str, wrap: Wrap) -> Step:
    sizes = {"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024}
    model = hf.BertForSequenceClassification(hf.BertConfig(num_hidden_layers=4, **sizes))
    optimizer = torch.optim.AdamW(model.eval().to(device).parameters(), 1e-5)
    ids, labels = torch.randint(30_000, (12, 100)), torch.randint(2, (12,))
    return training(model, wrap, optimizer, input_ids=ids, labels=labels)


def convolutional(device: str, wrap: Wrap) -> Step:
    sizes = {"depths": [1, 2, 2], "hidden_sizes": [64, 128, 256], "layer_type": "basic"}
    model = hf.ResNetForImageClassification(hf.ResNetConfig(**sizes))
    optimizer = torch.optim.SGD(model.train().to(device).parameters(), 1e-4, momentum=0.9)
    images, labels = torch.randn(12, 3, 128, 128), torch.randint(2, (12,))
    return training(model, wrap, optimizer, pixel_values=images, labels=labels)


def decoder(device: str, wrap: Wrap) -> Step:
    model = hf.GPT2LMHeadModel(hf.GPT2Config()).eval().to(device)
    model.forward, lengths = wrap(model.forward), itertools.count(30, 13)

    def step() -> float:
        prompt = torch.randint(50_000, (1, next(lengths))).to(device)
        text = model.generate(prompt, max_new_tokens=12, min_new_tokens=12, pad_token_id=0)
        return float(text.sum().item())

    return step


PROGRAMS = {
    "a step of a 4-layer BERT, with AdamW": encoder,
    "a step of a small ResNet, with SGD": convolutional,
    "`generate` on GPT-2: a prompt of a new length, and 12 tokens": decoder,
}
MODES: list[tuple[str, Wrap]] = [
    ("cpu", lambda f: f),
    ("tw", lambda f: f),
    ("tw", lambda f: torch.compile(f, backend="tensorwire")),
]


def measure(step: Step) -> tuple[float, float]:
    """The median milliseconds, and the first step's result."""
    results, times = [], []
    for at in range(WARM_STEPS + TIMED_STEPS):
        start = time.perf_counter()
        results.append(step())
        times.append(time.perf_counter() - start)
        # Fused kernels are compiled in the background.
        time.sleep(1 if at < WARM_STEPS else 0)
    return 1e3 * statistics.median(times[WARM_STEPS:]), results[0]


def main() -> None:
    print('| program | in process | on `"tw"` | compiled |\n|---|---|---|---|')
    for title, program in PROGRAMS.items():
        rows = []
        for device, wrap in MODES:
            torch.manual_seed(0)
            rows.append(measure(program(device, wrap)))
        (own, expected), *others = rows
        if any(abs(result - expected) > 1e-3 * abs(expected) for _, result in others):
            raise SystemExit(f"{title}: the results differ: {rows}")
        cells = " | ".join(f"{ms:.0f} ({ms / own:.2f})" for ms, _ in others)
        print(f"| {title} | {own:.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
