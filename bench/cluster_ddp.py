"""The model of `cluster.py` under PyTorch's DistributedDataParallel. It runs under mpiexec."""

import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

BATCH, LENGTH, HEADS, WIDTH, WORDS = 8, 128, 4, 256, 1000
BLOCK = [*[(WIDTH, WIDTH)] * 4, (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
SHAPES = [(WORDS, WIDTH), *BLOCK, *BLOCK, (WIDTH, WORDS)]
# In megabytes. The default holds the whole model, so the smaller ones overlap more.
BUCKET_SIZES = (25, 1)


def loss_of(weights: Any, tokens: Any, labels: Any) -> Any:
    def by_head(x: Any) -> Any:
        return x.reshape(BATCH, LENGTH, HEADS, -1).transpose(1, 2)

    def norm(x: Any) -> Any:
        return functional.layer_norm(x, (WIDTH,))

    x = functional.embedding(tokens, weights[0])
    for *attention, out, up, down in weights[1:7], weights[7:13]:
        normed = norm(x)
        heads = (by_head(normed @ matrix) for matrix in attention)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + mixed.transpose(1, 2).reshape(-1, WIDTH) @ out
        x = x + functional.gelu(norm(x) @ up) @ down
    return functional.cross_entropy(norm(x) @ weights[-1], labels)


def stepper(
    values: list[Any], loss: Callable[..., Any], batch: Callable[[], Any], megabytes: int
) -> Callable[[], float]:
    model = torch.nn.Module()
    model.weights = torch.nn.ParameterList(torch.tensor(x) for x in values)
    model.forward = lambda *inputs: loss(list(model.weights), *inputs)
    shared = torch.nn.parallel.DistributedDataParallel(
        model, bucket_cap_mb=megabytes, gradient_as_bucket_view=True
    )
    optimizer = torch.optim.SGD(shared.parameters(), 0.02)

    def step() -> float:
        optimizer.zero_grad()
        value = shared(*batch())
        value.backward()
        optimizer.step()
        return float(value.item())

    return step


def measure(step_with: Callable[[int, int], Callable[[], float]], steps: int) -> None:
    """Prints the time at the best size of bucket, and the first steps' mean losses."""
    rank = int(os.environ["PMI_RANK"])
    os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", "tcp://host0:29500", rank=rank, world_size=2)
    best = math.inf
    for megabytes in BUCKET_SIZES:
        step, times = step_with(rank, megabytes), []
        losses = torch.tensor([step() for _ in range(3)])
        torch.distributed.all_reduce(losses)
        for _ in range(steps):
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
        best = min(best, statistics.median(times))
    torch.distributed.destroy_process_group()
    if rank == 0:
        print(json.dumps([best, (losses / 2).tolist()]))


def training(rank: int, megabytes: int) -> Callable[[], float]:
    random = np.random.default_rng(0)
    values = [random.normal(0, shape[0] ** -0.5, shape).astype("float32") for shape in SHAPES]

    def batch() -> Any:
        return torch.tensor(random.integers(0, WORDS, (2, 2, BATCH * LENGTH))[:, rank])

    return stepper(values, loss_of, batch, megabytes)


if __name__ == "__main__":
    measure(training, int(sys.argv[1]))
