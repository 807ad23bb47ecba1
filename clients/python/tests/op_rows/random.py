"""The reference is Threefry in NumPy; `test_random.py` holds it to the published vectors."""

import numpy as np

from . import Sample, row, values

# The counter's low word overflows within these samples.
STATE = np.array([0x0123456789ABCDEF, 2**32 - 5], "uint64")


def bits(state, like):
    key, counter = map(int, state)
    keys = [key % 2**32, key >> 32]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    counters = np.arange(like.size, dtype="uint64") + np.uint64(counter)
    x, y = counters.astype("uint32") + keys[0], (counters >> 32).astype("uint32") + keys[1]
    for group in range(5):
        for turn in [(13, 15, 26, 6), (17, 29, 16, 24)][group % 2]:
            x = x + y
            y = (y << turn | y >> 32 - turn) ^ x
        x, y = x + keys[(group + 1) % 3], y + keys[(group + 2) % 3] + (group + 1)
    drawn = y.astype("uint64") << 32 | x
    return drawn.reshape(like.shape), np.array([key, (counter + like.size) % 2**64], "uint64")


def unit(state, like, dtype):
    drawn, state = bits(state, like)
    if dtype == "float64":
        return (drawn >> 32) % 2**26 / 2**26 + drawn % 2**27 / 2**53, state
    return ((drawn >> 32) % 2**24 / 2**24).astype(dtype), state


def uniform(state, low, high, shape, dtype):
    drawn, state = unit(state, np.empty(shape), dtype)
    return low + drawn * (high - low), state


def normal(state, mean, stddev, shape, dtype):
    area, state = unit(state, np.empty(shape), dtype)
    turn, state = unit(state, np.empty(shape), dtype)
    return mean + stddev * np.sqrt(-2 * np.log1p(-area)) * np.cos(2 * np.pi * turn), state


def integers(state, low, high, shape):
    drawn, state = bits(state, np.empty(shape))
    return low + (drawn % (high - low)).astype("int64"), state


def permutation(state, like):
    drawn, state = bits(state, like)
    return np.argsort(drawn), state


def shuffle(state, x):
    order, state = permutation(state, np.empty(len(x)))
    return x[order], state


def categorical(state, logits):
    drawn, state = unit(state, logits, "float64")
    return np.argmax(logits - np.log(-np.log(drawn)), -1), state


def dropout(state, x, rate):
    drawn, state = unit(state, x, "float32")
    return np.where(drawn >= rate, x / (1 - rate), 0), state


row(
    "random_bits",
    bits,
    *(Sample(STATE, np.empty(shape, bool)) for shape in [(3, 7), (0,), (9000,)]),
    Sample(values(2), values(2)).refused(r"state must be uint64\[2\]"),
)
row("random_unit", unit, *(Sample(STATE, values(21), dtype) for dtype in ["float32", "float64"]))
row(
    "random_uniform",
    uniform,
    Sample(STATE, values(high=0), values(3, low=1), (7, 3), dtype="float64"),
    slack=2,
)
row(
    "random_normal",
    normal,
    Sample(STATE, values(), values(3), (7, 3), dtype="float64"),
    slack=8,
)
row("random_integers", integers, Sample(STATE, -3, 10, (21,)), check_gradient=False)
row("random_permutation", permutation, Sample(STATE, values(21)), check_gradient=False)
row("random_shuffle", shuffle, Sample(STATE, values(7, 3)))
row("random_categorical", categorical, Sample(STATE, values(9, 4)), check_gradient=False)
row("random_dropout", dropout, Sample(STATE, values(21), 0.25))
