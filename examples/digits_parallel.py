"""`digits.py`, with each batch shared among the tasks of a cluster."""

import itertools
import sys
from pathlib import Path

import numpy as np

import tensorwire as tw

WIDTHS = [64, 128, 64, 10]
EPOCHS = 40
BATCH = 32
HELD_OUT = 360

random = np.random.default_rng(0)
replicas = tw.distribute.ParallelDevice()
with replicas:
    layers = [
        (
            tw.Variable(random.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)), dtype=tw.float32),
            tw.Variable(tw.zeros(outputs)),
        )
        for inputs, outputs in itertools.pairwise(WIDTHS)
    ]
parameters = [parameter for layer in layers for parameter in layer]


def logits(x: tw.Tensor) -> tw.Tensor:
    for weights, bias in layers[:-1]:
        x = tw.nn.relu(x @ weights + bias)
    weights, bias = layers[-1]
    return x @ weights + bias


@tw.function
def train_step(images: tw.Tensor, labels: tw.Tensor, rate: float) -> tw.Tensor:
    with tw.GradientTape() as tape:
        loss = tw.mean(tw.nn.sparse_softmax_cross_entropy(logits(images), labels))
    loss, gradients = replicas.all_reduce((loss, tape.gradient(loss, parameters)), "mean")
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.assign_sub(rate * gradient)
    return loss


def main() -> None:
    table = np.loadtxt(Path(__file__).with_name("digits.csv"), delimiter=",", dtype=np.int64)
    pixels, digits = table[:, :-1], table[:, -1]
    images, labels = tw.asarray(pixels / 16, dtype=tw.float32), tw.asarray(digits)
    held_out, training = np.split(random.permutation(len(digits)), [HELD_OUT])

    for epoch in range(1, EPOCHS + 1):
        order = tw.asarray(random.permutation(training))
        rate = 0.2 * (1 - (epoch - 1) / EPOCHS)
        batches = [order[at : at + BATCH] for at in range(0, len(training) - BATCH + 1, BATCH)]
        shards = [(replicas.shard(images[rows]), replicas.shard(labels[rows])) for rows in batches]
        losses = [train_step(*shard, rate) for shard in shards]
        progress = f"epoch {epoch:2}/{EPOCHS}  loss {tw.mean(losses):.4f}"
        print(progress, end="\r" if sys.stdout.isatty() and epoch < EPOCHS else "\n", flush=True)

    scores = logits(replicas.replicate(images[held_out]))
    correct = tw.argmax(replicas.unpack(scores)[0], axis=1) == labels[held_out]
    print(f"test accuracy: {tw.mean(correct):.4f}")


if __name__ == "__main__":
    main()
