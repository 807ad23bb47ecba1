import itertools

import numpy as np

import tensorwire as tw

from . import Sample, row, values


def window_indices(sizes, window, strides=1, padding="SAME", dilations=1):
    """For each axis, the input index of each position and tap; outside the input is padding."""
    rank = len(sizes)
    window, strides, dilations = (np.broadcast_to(v, rank) for v in (window, strides, dilations))
    for axis, size in enumerate(sizes):
        span = (window[axis] - 1) * dilations[axis] + 1
        if padding == "SAME":
            count = -(-size // strides[axis])
            before = max(0, (count - 1) * strides[axis] + span - size) // 2
        else:
            before, after = (0, 0) if padding == "VALID" else padding[axis]
            count = (before + size + after - span) // strides[axis] + 1
        yield (
            np.add.outer(
                np.arange(count) * strides[axis], np.arange(window[axis]) * dilations[axis]
            )
            - before
        )


def cells(sizes, *options):
    """Each position and tap that lies inside the input, with its cell there."""
    indices = list(window_indices(sizes, *options))
    taps = list(itertools.product(*(range(i.shape[1]) for i in indices)))
    for position in itertools.product(*(range(len(i)) for i in indices)):
        for number, tap in enumerate(taps):
            cell = [i[p, t] for i, p, t in zip(indices, position, tap, strict=True)]
            if all(0 <= at < size for at, size in zip(cell, sizes, strict=True)):
                yield (slice(None), *position, number), (slice(None), *cell)


def patches(x, window, strides=1, dilations=1, padding="SAME", fill=0):
    options = (window, strides, padding, dilations)
    counts, taps = zip(*(i.shape for i in window_indices(x.shape[1:-1], *options)), strict=True)
    result = np.full((len(x), *counts, np.prod(taps), x.shape[-1]), fill, x.dtype)
    for slot, cell in cells(x.shape[1:-1], *options):
        result[slot] = x[cell]
    return result


def unpatch(x, like, window, strides, dilations, padding):
    result = np.zeros_like(like)
    for slot, cell in cells(like.shape[1:-1], window, strides, padding, dilations):
        result[cell] += x[slot]
    return result


def conv(x, w, strides=1, padding="SAME", dilations=1, groups=1):
    windows = np.split(patches(x, w.shape[:-2], strides, dilations, padding), groups, -1)
    filters = np.split(w.reshape(-1, *w.shape[-2:]), groups, -1)
    return np.concatenate(
        [np.tensordot(a, b, 2) for a, b in zip(windows, filters, strict=True)], -1
    )


def conv_transpose(x, w, strides):
    like = np.zeros((len(x), *(size * strides for size in x.shape[1:-1]), w.shape[-2]))
    windows = np.einsum("...i,toi->...to", x, w.reshape(-1, *w.shape[-2:]))
    return unpatch(windows, like, w.shape[:-2], strides, 1, "SAME")


def pooled(reduce):
    def pool(x, window, strides=None, padding="VALID"):
        return reduce(patches(x, window, strides or window, 1, padding, np.nan), axis=-2)

    return pool


def with_known_filters(op, like):
    """Filters cannot have unknown sizes, so a trace that hides them is told."""

    def call(x, w, *args, **kwargs):
        return op(x, tw.ensure_shape(w, like.shape), *args, **kwargs)

    return call


W1, W2 = values(3, 2, 4), values(3, 2, 2, 4)

row(
    "patches",
    patches,
    Sample(values(2, 5, 4, 2), (3, 2), 2, 1, "SAME"),
    Sample(values(1, 7, 1), (2,), 1, 3, "VALID"),
    Sample(values(1, 2, 1), (3,), 1, 1, "VALID").refused("spans 3 does not fit an axis of 2"),
    Sample(values(1, 2, 1), (1,), 0, 1, "VALID").refused("strides: needs a positive integer"),
)
row(
    "unpatch",
    unpatch,
    Sample(values(2, 3, 2, 6, 2), values(2, 5, 4, 2), (3, 2), 2, 1, "SAME"),
    Sample(values(1, 2, 2, 1), values(1, 7, 1), (2,), 3, 2, "VALID"),
    Sample(values(1, 5, 2, 1), values(1, 7, 1), (2,), 1, 2, "VALID"),
    slack=4,
)
row(
    "unpatched_zeros",
    lambda *_: np.zeros((1, 7, 2)),
    Sample(values(1, 3, 3, 2), (3,), 2, 1, "VALID"),
)
row("reshape_last", lambda x, _, shape: x.reshape(2, *shape), Sample(values(2, 3, 4), 2, (2, 6)))
row("max_of_taps", lambda x, _: x.max(-2), Sample(values(2, 4, 3), 4))
row(
    "conv1d",
    conv,
    Sample(values(2, 7, 2), W1, 2),
    Sample(values(1, 7, 4), W1, padding="VALID", dilations=2, groups=2),
    call=with_known_filters(tw.nn.conv1d, W1),
    slack=8,
)
row(
    "conv2d",
    conv,
    Sample(values(2, 6, 5, 2), W2, 2),
    Sample(values(1, 4, 4, 8), W2, (1, 2), ((1, 0), (2, 1)), groups=4),
    Sample(values(0, 4, 4, 2), W2),
    Sample(values(1, 4, 4, 3), W2).refused("x must have 2 channels"),
    Sample(values(1, 4, 4, 2), W2, padding="FULL").refused("padding: needs one of"),
    call=with_known_filters(tw.nn.conv2d, W2),
    slack=8,
)
for name, x, w in [
    ("conv1d_transpose", values(2, 3, 4), W1),
    ("conv2d_transpose", values(1, 3, 2, 4), W2),
]:
    row(
        name,
        conv_transpose,
        Sample(x, w, 2),
        call=with_known_filters(getattr(tw.nn, name), w),
        slack=8,
    )
for name, reduce in [("max", np.nanmax), ("avg", np.nanmean)]:
    row(f"{name}_pool1d", pooled(reduce), Sample(values(2, 7, 2), 3, 2, "SAME"), slack=4)
    samples = [Sample(values(2, 5, 4, 3), 2), Sample(values(1, 6, 5, 2), (3, 2), 2, "SAME")]
    row(f"{name}_pool2d", pooled(reduce), *samples, slack=4)
