"""Optimiser state as a release stores it. Run it with that release's client and server, whose
storage root is the release's folder of fixtures."""

import sys

import numpy as np

import tensorwire as tw

KINDS = {
    "sgd": lambda params: tw.optim.SGD(params, 0.05, momentum=0.8),
    "adam": lambda params: tw.optim.Adam(params, 0.1),
    "adamw": lambda params: tw.optim.AdamW(params, 0.1, weight_decay=0.1),
}


def fresh(name):
    params = {"w": tw.Variable([3.0, -2.0]), 1: [tw.Variable(5.0)], 0: tw.Variable([4.0, 7.0])}
    return params, KINDS[name](params)


def train(params, optimizer):
    leaves = [params["w"], params[1][0], params[0]]
    for _ in range(3):
        with tw.GradientTape() as tape:
            loss = sum(tw.sum(tw.square(leaf - 1)) for leaf in leaves)
        optimizer.step(tape.gradient(loss, params))
    return [leaf.numpy() for leaf in leaves]


if __name__ == "__main__":
    for name in KINDS:
        params, optimizer = fresh(name)
        optimizer.lr = 0.02
        train(params, optimizer)
        tw.io.CheckpointManager(f"optimizers/{name}", [params, optimizer]).save(3)
        tw.io.save(f"optimizers/{name}.safetensors", optimizer.state_dict())
        np.savez(f"{sys.argv[1]}/optimizers/{name}.npz", *train(params, optimizer))
