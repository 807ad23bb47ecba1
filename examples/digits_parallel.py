"""`digits.py`, with each batch shared among the tasks of a cluster."""

from pathlib import Path

import numpy as np

import tensorwire as tw
from tensorwire import nn

EPOCHS, BATCH, TRAINING = 40, 32, 1440

tw.random.seed(0)
replicas = tw.distribute.ParallelDevice()
with replicas:
    model = nn.Sequential(
        nn.Linear(64, 128), nn.relu, nn.Linear(128, 64), nn.relu, nn.Linear(64, 10)
    )
optimizer = tw.optim.SGD(model, tw.optim.linear_schedule(0.3, 0, EPOCHS * TRAINING // BATCH))


@tw.function
def train_step(images: tw.Tensor, labels: tw.Tensor) -> tw.Tensor:
    with tw.GradientTape() as tape:
        loss = nn.cross_entropy(model(images), labels)
    loss, gradients = replicas.all_reduce((loss, tape.gradient(loss, model)), "mean")
    optimizer.step(gradients)
    return loss


def main() -> None:
    table = np.loadtxt(Path(__file__).with_name("digits.csv"), delimiter=",", dtype=np.int64)
    table = np.random.default_rng(0).permutation(table)
    images, labels = (table[:, :-1] / 16).astype(np.float32), table[:, -1]
    rows = tw.data.from_tensor_slices((images[:TRAINING], labels[:TRAINING]))
    batches = rows.shuffle(seed=0).batch(BATCH)

    for epoch in range(1, EPOCHS + 1):
        losses = [train_step(*replicas.shard(batch)) for batch in batches]
        print(f"epoch {epoch:2}/{EPOCHS}  loss {tw.mean(losses):.4f}")

    correct = model(images[TRAINING:]).argmax(1) == labels[TRAINING:]
    print(f"test accuracy: {tw.mean(correct):.4f}")


if __name__ == "__main__":
    main()
