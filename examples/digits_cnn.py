"""Trains a small convolutional net on handwritten digits. `digits.csv` credits the data."""

from pathlib import Path

import numpy as np

import tensorwire as tw
from tensorwire import nn

EPOCHS, BATCH, TRAINING = 15, 32, 1440

tw.random.seed(0)
model = nn.Sequential(
    nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.relu, nn.MaxPool2d(2)),
    nn.Sequential(nn.Conv2d(16, 32, 3, padding=1), nn.relu, nn.MaxPool2d(2)),
    nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(2 * 2 * 32, 10)),
)
optimizer = tw.optim.Adam(model, lr=3e-3)


@tw.function
def train_step(images: tw.Tensor, labels: tw.Tensor) -> tw.Tensor:
    with tw.GradientTape() as tape:
        loss = nn.cross_entropy(model(images), labels)
    optimizer.step(tape.gradient(loss, model))
    return loss


def main() -> None:
    table = np.loadtxt(Path(__file__).with_name("digits.csv"), delimiter=",", dtype=np.int64)
    table = np.random.default_rng(0).permutation(table)
    images, labels = (table[:, :-1].reshape(-1, 8, 8, 1) / 8 - 1).astype(np.float32), table[:, -1]
    rows = tw.data.from_tensor_slices((images[:TRAINING], labels[:TRAINING]))
    batches = rows.shuffle(seed=0).batch(BATCH)

    for epoch in range(1, EPOCHS + 1):
        losses = [train_step(*batch) for batch in batches]
        print(f"epoch {epoch:2}/{EPOCHS}  loss {tw.mean(losses):.4f}")

    correct = model.eval()(images[TRAINING:]).argmax(1) == labels[TRAINING:]
    print(f"test accuracy: {tw.mean(correct):.4f}")


if __name__ == "__main__":
    main()
