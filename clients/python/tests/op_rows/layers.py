import numpy as np
from scipy import special

import tensorwire as tw

from . import Sample, row, values

HUGE = np.array([-800.0, -30.0, 30.0, 800.0])

for name, reference in {
    "gelu": lambda x: x * special.ndtr(x),
    "silu": lambda x: x * special.expit(x),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.2 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "log_sigmoid": special.log_expit,
}.items():
    refused = Sample(values(2, dtype="bool")).refused("must have .*, got bool")
    row(name, reference, Sample(values(3, 7, low=-8, high=8)), Sample(HUGE), refused, slack=2)


def batch_norm(x, mean, variance, scale=1, offset=0):
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + offset


def layer_norm(x, scale=1, offset=0, axis=-1):
    return batch_norm(x, x.mean(axis, keepdims=True), x.var(axis, keepdims=True), scale, offset)


row(
    "layer_norm",
    layer_norm,
    Sample(values(3, 7)),
    Sample(values(3, 7), values(7), values(7)),
    Sample(values(2, 3, 4), axis=(1, 2)),
    slack=8,
)
row(
    "rms_norm",
    lambda x, scale=1: batch_norm(x, 0, np.mean(x * x, -1, keepdims=True), scale),
    Sample(values(3, 7)),
    Sample(values(3, 7), values(7)),
    slack=8,
)
row("moments", lambda x: (x.mean((0, 1)), x.var((0, 1))), Sample(values(3, 2, 4)), slack=8)
row(
    "batch_norm",
    batch_norm,
    Sample(values(3, 4), values(4), values(4, low=0.5), values(4), values(4)),
    slack=8,
)
row(
    "embedding",
    lambda table, ids: table[ids],
    Sample(values(4, 3), np.array([[1, 1], [3, 0]])),
    Sample(values(4, 3), np.array([4])).refused("index 4 is out of range"),
)
row(
    "softmax_cross_entropy",
    lambda x, p: -np.sum(np.where(p == 0, 0, p * special.log_softmax(x, -1)), -1),
    Sample(values(3, 4), values(3, 4, low=0, high=1)),
    Sample(np.array([0.0, -np.inf, 900.0]), np.array([0.5, 0.0, 0.5])).values_only(),
    slack=8,
)
row(
    "sigmoid_cross_entropy",
    lambda x, p: -p * special.log_expit(x) - (1 - p) * special.log_expit(-x),
    Sample(np.array([*HUGE, 0.0, 0.3]), values(6, low=0, high=1)),
    slack=4,
)
row("squared_error", lambda a, b: (a - b) ** 2, Sample(values(5), values(5)))
row("huber_loss", lambda a, b: special.huber(1.0, a - b), Sample(values(9), values(9)), slack=2)


def sgd(p, g, v, lr, momentum, nesterov=False, weight_decay=0):
    g = g + weight_decay * p
    v = momentum * v + g
    return p - lr * (g + momentum * v if nesterov else v), v


def adam(p, g, m, v, step, lr, weight_decay=0):
    g = g + weight_decay * p
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - lr * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8), m, v


def adamw(p, g, m, v, step, lr):
    new, m, v = adam(p, g, m, v, step, lr)
    return new - lr * 0.01 * p, m, v


def clip(limit, gradients):
    norm = np.linalg.norm(np.concatenate(gradients, axis=None))
    return *(g * min(1, limit / norm) for g in gradients), norm


ADAM = (*values(3, 5), values(5, low=0.1), 3, 0.01)

row(
    "sgd_step",
    sgd,
    Sample(*values(3, 5), 0.1, momentum=0.9),
    Sample(*values(3, 5), 0.1, momentum=0.5, nesterov=True, weight_decay=0.1),
    Sample(values(5), values(1), values(5), 0.1).refused(r"gradient: shapes must agree"),
    call=tw.optim.sgd_step,
    slack=4,
)
row(
    "adam_step",
    adam,
    Sample(*ADAM),
    Sample(*ADAM, weight_decay=0.1),
    call=tw.optim.adam_step,
    slack=64,
)
row("adamw_step", adamw, Sample(*ADAM), call=tw.optim.adamw_step, slack=64)
row(
    "clip_to_norm",
    clip,
    *(Sample(limit, [values(2, 3), values(4)]) for limit in (1.0, 99.0)),
    call=tw.optim.clip_to_norm,
    slack=4,
)

for name, size, source in (
    ("with_sizes", '{"of": 0, "axis": 0}', values(2)),
    ("with_read_sizes", '{"of": 0, "entry": 0}', np.int64([2])),
):
    row(
        name,
        lambda args, *_: [np.tile(args[0], 3)],
        Sample(
            [values(2, 2), source], "tile", '{"repetitions": ["$0"]}', f'[["add", {size}, 1]]', 1
        ),
        Sample([source], "zeros", "{}", "[[1]]", 1).refused("is not a size's formula"),
    )
