import itertools

import numpy as np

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


def conv_transpose(x, w, strides, groups=1):
    if groups > 1:
        parts = zip(np.split(x, groups, -1), np.split(w, groups, -1), strict=True)
        return np.concatenate([conv_transpose(*part, strides) for part in parts], -1)
    like = np.zeros((len(x), *(size * strides for size in x.shape[1:-1]), w.shape[-2]))
    windows = np.einsum("...i,toi->...to", x, w.reshape(-1, *w.shape[-2:]))
    return unpatch(windows, like, w.shape[:-2], strides, 1, "SAME")


def pooled(reduce):
    def pool(x, window, strides=None, padding="VALID"):
        return reduce(patches(x, window, strides or window, 1, padding, np.nan), axis=-2)

    return pool


def interleaved(x, window, strides, padding):
    """`patches` with each axis's tap after its position."""
    flat, rank = patches(x, window, strides, 1, padding), len(window)
    pairs = [axis for at in range(1, rank + 1) for axis in (at, at + rank)]
    return flat.reshape(*flat.shape[:-2], *window, x.shape[-1]).transpose(0, *pairs, -1)


def linear_transpose(f, like, y):
    """The transpose of the linear `f` applied to `y`, element by element."""
    units = np.eye(like.size, dtype=like.dtype).reshape(like.size, *like.shape)
    return np.reshape([np.sum(f(unit) * y) for unit in units], like.shape).astype(y.dtype)


def first_greatest(x, rank):
    assert rank == 1
    return np.arange(x.shape[2])[:, None] == x.argmax(2, keepdims=True)


W1, W2 = values(3, 2, 4), values(3, 2, 2, 4)

# An image's shape, the filters' shape, and the options.
CONVOLUTIONS = [
    ((2, 6, 5, 2), (3, 2, 2, 4), {"strides": 2}),
    ((1, 4, 5, 3), (3, 3, 3, 2), {}),
    ((1, 4, 4, 8), (3, 2, 2, 4), {"strides": (1, 2), "padding": ((1, 0), (2, 1)), "groups": 4}),
    ((2, 5, 4, 3), (2, 3, 1, 6), {"strides": (2, 1), "groups": 3}),
    ((1, 7, 8, 1), (1, 2, 1, 2), {"strides": 3, "padding": "VALID"}),
    ((1, 7, 6, 2), (2, 2, 2, 2), {"strides": (2, 1), "dilations": (3, 2)}),
    ((1, 2, 3, 1), (2, 1, 1, 2), {"strides": 2, "padding": ((4, 3), (0, 5))}),
    ((2, 9, 2), (5, 2, 3), {"strides": 3}),
    ((0, 4, 4, 2), (3, 2, 2, 4), {}),
]


def convolutions(dtype="float64"):
    for image, filters, options in CONVOLUTIONS:
        x, w = values(*image, dtype=dtype), values(*filters, dtype=dtype)
        yield x, w, values(*conv(x, w, **options).shape, dtype=dtype), options


row(
    "patches",
    interleaved,
    Sample(values(2, 5, 4, 2), (3, 2), 2, "SAME"),
    Sample(values(1, 7, 1), (2,), 3, "VALID"),
    Sample(values(1, 2, 1), (3,), 1, "VALID").refused("spans 3 does not fit an axis of 2"),
    Sample(values(1, 2, 1), (1,), 0, "VALID").refused("strides: needs a positive integer"),
)
row(
    "unpatch",
    lambda y, like, *options: linear_transpose(lambda x: interleaved(x, *options), like, y),
    Sample(values(2, 3, 3, 2, 2, 2), values(2, 5, 4, 2), (3, 2), 2, "SAME"),
    Sample(values(1, 2, 2, 1), values(1, 7, 1), (2,), 3, "VALID"),
    Sample(values(1, 4, 5, 1), values(1, 11, 1), (5,), 2, "VALID"),
    Sample(values(1, 3, 34, 1), values(1, 36, 1), (34,), 1, "VALID"),
    slack=4,
)
row("max_of_taps", lambda x, _: x.max(2), *(Sample(values(2, 2, n, 3), 1) for n in (4, 33)))
row("sum_of_taps", lambda x, _: x.sum((2, 4)), Sample(values(2, 2, 3, 1, 2, 3), 2), slack=4)
row(
    "first_greatest_tap",
    first_greatest,
    *(Sample(values(2, 2, n, 3).round(), 1).values_only() for n in (4, 33)),
    Sample(np.reshape([1, np.nan, np.inf, np.nan], (1, 1, 4, 1)), 1).values_only(),
)
row(
    "conv1d",
    conv,
    Sample(values(2, 7, 2), W1, 2),
    Sample(values(1, 7, 4), W1, padding="VALID", dilations=2, groups=2),
    Sample(values(1, 5, 2, dtype="complex128"), values(2, 2, 2, dtype="complex128"), 2),
    slack=8,
)
row(
    "conv2d",
    conv,
    *(Sample(x, w, **options) for x, w, _, options in convolutions() if x.ndim == 4),
    Sample(values(5, 23, 21, 19, dtype="float32"), values(3, 5, 19, 21, dtype="float32")),
    Sample(values(1, 4, 4, 3), W2).refused("x must have 2 channels"),
    Sample(values(1, 4, 4, 2), W2[:0]).refused("must not be empty"),
    Sample(values(1, 4, 4, 2), W2, padding="FULL").refused("padding: needs one of"),
    slack=32,
)
row(
    "conv_to_image",
    lambda y, w, like, _, **options: linear_transpose(lambda x: conv(x, w, **options), like, y),
    *(Sample(y, w, x, x.ndim - 2, **options) for x, w, y, options in convolutions()),
    Sample(values(1, 3, 4), W1, values(1, 7, 2), 1).refused(r"convolves to \[1, 7, 4\]"),
    slack=8,
)
row(
    "conv_to_filters",
    lambda x, y, like, _, **options: linear_transpose(lambda w: conv(x, w, **options), like, y),
    *(Sample(x, y, w, x.ndim - 2, **options) for x, w, y, options in convolutions()),
    # Deep enough to be cut into parts, with a remainder.
    Sample(values(7, 25, 19, 2), values(7, 25, 19, 4), W2, 2).values_only(),
    slack=64,
)
row("conv1d_transpose", conv_transpose, Sample(values(2, 3, 4), W1, 2), slack=8)
row(
    "conv2d_transpose",
    conv_transpose,
    *(Sample(values(1, 3, 2, 4), W2, 2, groups=groups) for groups in (1, 2)),
    slack=8,
)
row(
    "conv3d",
    conv,
    Sample(values(2, 3, 4, 3, 2), values(2, 3, 2, 2, 3), strides=(1, 2, 1)),
    Sample(values(1, 3, 3, 3, 8), values(2, 2, 1, 1, 8), padding="VALID", groups=8),
    Sample(values(2, 5, 6, 7, 9, dtype="float32"), values(3, 3, 3, 9, 17, dtype="float32")),
    slack=64,
)
row(
    "conv3d_transpose",
    conv_transpose,
    Sample(values(1, 2, 1, 2, 2), values(2, 3, 2, 1, 2), 2),
    slack=8,
)
for name, reduce in [("max", np.nanmax), ("avg", np.nanmean)]:
    row(f"{name}_pool1d", pooled(reduce), Sample(values(2, 7, 2), 3, 2, "SAME"), slack=4)
    samples = [Sample(values(2, 5, 4, 3), 2), Sample(values(1, 6, 5, 2), (3, 2), 2, "SAME")]
    row(f"{name}_pool2d", pooled(reduce), *samples, slack=4)
    row(f"{name}_pool3d", pooled(reduce), Sample(values(1, 3, 4, 3, 3), 2, 1, "SAME"), slack=4)


def unpooled(x, upstream, *options):
    taps = patches(x, *options[:2], 1, options[2], -np.inf)
    is_first = np.arange(taps.shape[-2])[:, None] == taps.argmax(-2, keepdims=True)
    return unpatch(is_first * upstream[..., None, :], x, *options[:2], 1, options[2])


row("max_of_windows", pooled(np.nanmax), Sample(values(2, 7, 3), (3,), 2, "SAME"))
row(
    "max_of_windows_gradient",
    unpooled,
    *(Sample(values(2, 7, n), values(2, 4, n), (3,), 2, "SAME") for n in (2, 5)),
    slack=2,
)
