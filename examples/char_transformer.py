"""Trains a small character-level transformer, then samples from it.

The text is the Python language reference, by the Python Software Foundation, as `pydoc` ships it.
"""

import argparse
from pydoc_data.topics import topics
from typing import Any

import numpy as np

import tensorwire as tw

CONTEXT, WIDTH, HEADS, LAYERS, BATCH, ALPHABET = 32, 64, 4, 2, 32, 128


def weights(inputs: int, outputs: int) -> tw.Variable:
    return tw.Variable(tw.random.normal((inputs, outputs), stddev=0.5 * inputs**-0.5))


tw.random.seed(0)
model: dict[str, Any] = {
    "characters": weights(ALPHABET, WIDTH),
    "positions": weights(CONTEXT, WIDTH),
    "blocks": [
        {
            "qkv": weights(WIDTH, 3 * WIDTH),
            "mix": weights(WIDTH, WIDTH),
            "up": weights(WIDTH, 4 * WIDTH),
            "down": weights(4 * WIDTH, WIDTH),
        }
        for _ in range(LAYERS)
    ],
    "output": weights(WIDTH, ALPHABET),
}
optimizer = tw.optim.AdamW(model)


def logits(text: tw.Tensor) -> tw.Tensor:
    x = tw.nn.embedding(model["characters"], text) + model["positions"]
    for block in model["blocks"]:
        qkv = tw.reshape(tw.nn.rms_norm(x) @ block["qkv"], (len(text), CONTEXT, 3, HEADS, -1))
        query, key, value = tw.permute_dims(qkv, (2, 0, 3, 1, 4))
        heard = tw.nn.scaled_dot_product_attention(query, key, value, causal=True)
        x = x + tw.reshape(tw.permute_dims(heard, (0, 2, 1, 3)), x.shape) @ block["mix"]
        x = x + tw.nn.gelu(tw.nn.rms_norm(x) @ block["up"], approximate=True) @ block["down"]
    scores: tw.Tensor = tw.nn.rms_norm(x) @ model["output"]
    return scores


def loss_on(text: tw.Tensor, rows: int) -> tw.Tensor:
    starts = tw.random.integers((rows, 1), len(text) - CONTEXT)
    windows = text[starts + tw.arange(CONTEXT + 1)]
    return tw.mean(tw.nn.sparse_softmax_cross_entropy(logits(windows[:, :-1]), windows[:, 1:]))


@tw.function
def train_step(text: tw.Tensor) -> tw.Tensor:
    with tw.GradientTape() as tape:
        loss = loss_on(text, BATCH)
    optimizer.step(tw.optim.clip_by_global_norm(tape.gradient(loss, model), 1.0)[0])
    return loss


@tw.function
def continued(text: tw.Tensor, length: int) -> tw.Tensor:
    """The whole sampling loop runs on the server."""

    def append(count: tw.Tensor, text: tw.Tensor) -> tuple[tw.Tensor, tw.Tensor]:
        following = tw.random.categorical(logits(text[None, -CONTEXT:])[:, -1] / 0.7)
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
    for step in range(1, steps + 1):
        optimizer.lr = 1e-2 * min(step / 30, 1.05 - step / steps)
        loss = train_step(text)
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
