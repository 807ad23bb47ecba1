import numpy as np
from scipy import special

import tensorwire as tw

from . import Sample, row, values
from .layers import batch_norm, layer_norm

row(
    "linear",
    lambda x, weight, bias=0: x @ weight.T + bias,
    Sample(values(2, 3, 4), values(5, 4), values(5)),
    Sample(values(4), values(5, 4)),
    Sample(values(2, 3), values(5, 4)).refused(r"must have 4 features .*, got \[2, 3\]"),
    slack=4,
)


def cross_entropy(logits, labels, weight=None, label_smoothing=0):
    classes = logits.shape[-1]
    weight = np.ones(classes) if weight is None else weight
    kept = labels != -100
    chances = np.eye(classes)[labels[kept]] * (1 - label_smoothing) + label_smoothing / classes
    total = -np.sum(chances * weight * special.log_softmax(logits[kept], -1))
    return total / weight[labels[kept]].sum() if kept.any() else np.float64(0)


row(
    "cross_entropy",
    cross_entropy,
    Sample(values(3, 4), np.array([3, -100, 0]), values(4, low=0.5), label_smoothing=0.1),
    Sample(values(2, 4), np.array([-100, -100])),
    Sample(values(2, 4), np.array([1, 4])).refused("4 is out of range"),
    Sample(values(2, 4), values(2)).refused("floats must be probabilities"),
    Sample(values(2, 4), np.array([1, 2]), values(3)).refused("weight: shapes must agree"),
    slack=8,
)
row(
    "group_norm",
    lambda x, scale, groups: (
        layer_norm(x.reshape(2, 3, groups, -1), axis=(1, 3)).reshape(x.shape) * scale
    ),
    Sample(values(2, 3, 4), values(4), groups=2),
    Sample(values(2, 3, 4), values(4), groups=3).refused("do not divide into 3"),
    slack=8,
)
row(
    "batch_norm_training",
    lambda x, mean, variance: (
        batch_norm(x, x.mean(0), x.var(0)),
        0.9 * mean + 0.1 * x.mean(0),
        0.9 * variance + 0.1 * x.var(0, ddof=1),
    ),
    # The running statistics pass no gradient.
    Sample(values(3, 4), values(4), values(4, low=0.5)),
    Sample(values(1, 4), values(4), values(4)).refused("more than one value"),
    check_gradient=False,
    slack=8,
)
row(
    "to_heads",
    lambda x, heads: x.reshape(2, 3, heads, -1).swapaxes(1, 2),
    Sample(values(2, 3, 4), 2),
    Sample(values(2, 3, 4), 1),
    Sample(values(2, 3, 4), 3).refused("do not divide into 3"),
)
row("from_heads", lambda x: x.swapaxes(0, 1).reshape(3, -1), Sample(values(2, 3, 4)))


def layer_mask(query, key, mask, key_mask):
    hidden = False if mask.dtype == bool else np.array(-np.inf, mask.dtype)
    return np.where(key_mask[:, None, None], mask, hidden)


HEADS, KEPT = np.ones((2, 1, 3, 2), "float32"), np.array([[True, True, True], [True, False, False]])
row(
    "layer_mask",
    layer_mask,
    Sample(HEADS, HEADS, np.tri(3, dtype=bool)[None, None], KEPT),
    Sample(HEADS, HEADS, np.eye(3)[None, None], KEPT | True),
    Sample(HEADS, HEADS, KEPT, KEPT).refused("needs all 4 axes"),
    Sample(HEADS, HEADS, KEPT[:, None, None], KEPT.T).refused(r"here \[2, 3\], got \[3, 2\]"),
    Sample(HEADS, HEADS, KEPT[:, None, None], KEPT * 1.0).refused("must be bool"),
)


def rotary(x, positions, dims, interleaved=False):
    first, second = (
        np.arange(dims).reshape(-1, 2).T if interleaved else np.arange(dims).reshape(2, -1)
    )
    angles = positions[:, None] / 10000 ** (np.arange(0, dims, 2) / dims)
    turned, result = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles), x.copy()
    result[..., first], result[..., second] = turned.real, turned.imag
    return result


row(
    "rotary_embedding",
    rotary,
    Sample(values(2, 3, 4), np.array([0, 1, 7]), dims=4),
    Sample(values(3, 6), np.array([0, 1, 7]), dims=4, interleaved=True),
    Sample(values(3, 5), np.arange(3)).refused("needs an even number"),
    slack=8,
)


def lstm_cell(given, heard, hidden, cell):
    admit, keep, fresh, show = np.split(given + heard, 4, -1)
    cell = special.expit(keep) * cell + special.expit(admit) * np.tanh(fresh)
    return special.expit(show) * np.tanh(cell), cell


def gru_cell(given, heard, hidden):
    reset, keep, _ = np.split(special.expit(given + heard), 3, -1)
    fresh = np.tanh(np.split(given, 3, -1)[2] + reset * np.split(heard, 3, -1)[2])
    return [(1 - keep) * fresh + keep * hidden]


def recurrence(inputs, weight, bias, mask, state, cell, reverse=False):
    outputs, mask = np.zeros((*inputs.shape[:2], 2)), np.broadcast_to(mask, inputs.shape[:2])
    step = {"lstm": lstm_cell, "gru": gru_cell}[cell]
    for at in range(inputs.shape[1])[:: -1 if reverse else 1]:
        moved, counts = step(inputs[:, at], state[0] @ weight.T + bias, *state), mask[:, at, None]
        outputs[:, at] = moved[0] * counts
        state = [np.where(counts, new, old) for new, old in zip(moved, state, strict=True)]
    return outputs, *state


MASK = np.array([[True, True], [True, False]])

for name, rows, parts in (("lstm", 8, 2), ("gru", 6, 1)):

    def layer(x, w_ih, w_hh, b_ih=0, b_hh=0, mask=True, *state, name=name, parts=parts, **options):
        state = state or np.zeros((parts, len(x), 2))
        return recurrence(x @ w_ih.T + b_ih, w_hh, b_hh, mask, state, name, **options)

    weights = values(rows, 1), values(rows, 2)
    row(
        name,
        layer,
        Sample(
            values(2, 2, 1), *weights, *values(2, rows), MASK, *values(parts, 2, 2), reverse=True
        ),
        Sample(values(2, 0, 1), *weights).values_only(),
        Sample(values(2, 2, 1), weights[0], values(rows, 3)).refused(
            "weight_hh: shapes must agree"
        ),
        slack=8,
    )

row(
    "open_recurrence",
    lambda x, w_ih, w_hh, b_ih, *rest: recurrence(x @ w_ih.T + b_ih, w_hh, *rest),
    Sample(values(2, 2, 1), *weights, *values(2, 6), MASK, [values(2, 2)], "gru"),
    slack=8,
)


def rmsprop(p, g, second, velocity, first, lr):
    second = 0.99 * second + 0.01 * g * g
    return p - lr * g / (np.sqrt(second) + 1e-8), second, velocity, first


def adafactor(p, g, rows, columns, step, lr):
    share = step**-0.8
    rows = rows + share * (np.mean(g * g, 1, keepdims=True) - rows)
    columns = columns + share * (np.mean(g * g, 0, keepdims=True) - columns)
    update = g / np.sqrt(rows @ columns / rows.mean())
    update /= max(1, np.sqrt(np.mean(update**2)))
    return p - lr * np.sqrt(np.mean(p * p)) * update, rows, columns


def muon(p, g, moment, lr):
    moment = 0.95 * moment + 0.05 * g
    left, sizes, right = np.linalg.svd(0.95 * moment + 0.05 * g, full_matrices=False)
    sizes /= np.linalg.norm(sizes)
    for _ in range(5):
        sizes = 3.4445 * sizes - 4.775 * sizes**3 + 2.0315 * sizes**5
    return p * (1 - 0.1 * lr) - lr * 1.5**0.5 * left * sizes @ right, moment


for name, reference, sample in (
    ("rmsprop_step", rmsprop, Sample(*values(2, 5), *values(3, 5, low=0.1), 0.1)),
    (
        "lion_step",
        lambda p, g, m, lr: (p - lr * np.sign(0.9 * m + 0.1 * g), 0.99 * m + 0.01 * g),
        Sample(*values(3, 5), 0.1),
    ),
    (
        "adafactor_step",
        adafactor,
        Sample(*values(2, 3, 2), values(3, 1, low=0.1), values(1, 2, low=0.1), 3, 0.01),
    ),
    ("muon_step", muon, Sample(*values(3, 3, 2), 0.1)),
):
    row(name, reference, sample, call=getattr(tw.optim, name), check_gradient=False, slack=64)
