"""Trains a small convolutional net on handwritten digits. `digits.csv` credits the data."""

from pathlib import Path

import numpy as np

import tensorwire as tw

EPOCHS = 15
BATCH = 32
HELD_OUT = 360


def weights(*shape: int) -> tw.Variable:
    return tw.Variable(tw.random.normal(shape, stddev=float(2 / np.prod(shape[:-1])) ** 0.5))


tw.random.seed(0)
filters = [weights(3, 3, 1, 16), weights(3, 3, 16, 32)]
classifier = weights(2 * 2 * 32, 10)
parameters = [*filters, classifier]
optimizer = tw.optim.Adam(parameters, lr=3e-3)


def logits(x: tw.Tensor, training: bool) -> tw.Tensor:
    for layer in filters:
        x = tw.nn.max_pool2d(tw.nn.relu(tw.nn.conv2d(x, layer)), 2)
    return tw.nn.dropout(tw.reshape(x, (x.shape[0], -1)), 0.1, training) @ classifier


@tw.function
def train_step(images: tw.Tensor, labels: tw.Tensor) -> tw.Tensor:
    with tw.GradientTape() as tape:
        loss = tw.mean(tw.nn.sparse_softmax_cross_entropy(logits(images, True), labels))
    optimizer.step(tape.gradient(loss, parameters))
    return loss


def main() -> None:
    table = np.loadtxt(Path(__file__).with_name("digits.csv"), delimiter=",", dtype=np.int64)
    pixels, digits = table[:, :-1], table[:, -1]
    images = tw.asarray(pixels.reshape(-1, 8, 8, 1) / 8 - 1, dtype=tw.float32)
    labels, shuffled = tw.asarray(digits), tw.random.permutation(len(digits))
    held_out, training = shuffled[:HELD_OUT], shuffled[HELD_OUT:]

    for epoch in range(1, EPOCHS + 1):
        order = tw.random.permutation(training)
        batches = [order[at : at + BATCH] for at in range(0, len(order) - BATCH + 1, BATCH)]
        losses = [train_step(images[rows], labels[rows]) for rows in batches]
        print(f"epoch {epoch:2}/{EPOCHS}  loss {tw.mean(losses):.4f}")

    correct = tw.argmax(logits(images[held_out], False), axis=1) == labels[held_out]
    print(f"test accuracy: {tw.mean(correct):.4f}")


if __name__ == "__main__":
    main()
