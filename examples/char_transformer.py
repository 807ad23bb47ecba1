"""Trains a small character-level transformer, then samples from it.

The text is the Python language reference, by the Python Software Foundation, as `pydoc` ships it.
"""

import argparse
from pydoc_data.topics import topics
from typing import Any

import numpy as np

import tensorwire as tw
from tensorwire import nn

CONTEXT, WIDTH, HEADS, LAYERS, BATCH, ALPHABET = 32, 64, 4, 2, 32, 128


class Transformer(nn.Module):
    def __init__(self) -> None:
        self.characters = nn.Embedding(ALPHABET, WIDTH)
        self.blocks = [
            nn.TransformerBlock(WIDTH, HEADS, 4 * WIDTH, 0, "gelu", norm_first=True, rope=nn.RoPE())
            for _ in range(LAYERS)
        ]
        self.output = nn.Sequential(nn.RMSNorm(WIDTH), nn.Linear(WIDTH, ALPHABET))

    def forward(self, text: tw.Tensor) -> Any:
        x = self.characters(text)
        for block in self.blocks:
            x = block(x, causal=True)
        return self.output(x)


tw.random.seed(0)
model = Transformer()


def loss_on(text: tw.Tensor, rows: int) -> tw.Tensor:
    starts = tw.random.integers((rows, 1), len(text) - CONTEXT)
    windows = text[starts + tw.arange(CONTEXT + 1)]
    return nn.cross_entropy(model(windows[:, :-1]), windows[:, 1:])


@tw.function
def train_step(optimizer: tw.optim.Optimizer, text: tw.Tensor) -> tw.Tensor:
    with tw.GradientTape() as tape:
        loss = loss_on(text, BATCH)
    optimizer.step(tape.gradient(loss, model))
    return loss


@tw.function
def continued(text: tw.Tensor, length: int) -> tw.Tensor:
    """The whole sampling loop runs on the server."""

    def append(count: tw.Tensor, text: tw.Tensor) -> tuple[tw.Tensor, tw.Tensor]:
        following = tw.random.categorical(model(text[None, -CONTEXT:])[:, -1] / 0.7)
        return count + 1, tw.concat([text[1:], following])

    room = tw.concat([tw.zeros(length, dtype=text.dtype), text])
    result: tw.Tensor = tw.while_loop(lambda count, _: count < length, append, (0, room))[1]
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    steps = parser.parse_args().steps
    words = " ".join(dict.fromkeys(topics.values())).split()
    codes = np.array(list(" ".join(words).encode("ascii", "ignore")))
    training, held_out = np.split(codes, [len(codes) * 9 // 10])

    text = tw.asarray(training)
    optimizer = tw.optim.AdamW(model, tw.optim.warmup_cosine(1e-2, steps // 20, steps), clip_norm=1)
    for step in range(1, steps + 1):
        loss = train_step(optimizer, text)
        if step % 100 == 0:
            print(f"step {step}/{steps}  loss {loss:.3f}")
    print(repr(bytes(continued(tw.asarray(held_out[:CONTEXT]), 200).tolist()).decode()))

    pairs = np.full((ALPHABET, ALPHABET), 0.1)
    np.add.at(pairs, (training[:-1], training[1:]), 1)
    baseline = -np.log(pairs / pairs.sum(1, keepdims=True))[held_out[:-1], held_out[1:]].mean()
    print(
        f"held-out loss: {loss_on(tw.asarray(held_out), 256):.3f}; counting pairs: {baseline:.3f}"
    )


if __name__ == "__main__":
    main()
