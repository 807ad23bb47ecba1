import numpy as np

import tensorwire as tw

from . import Sample, row, values


def pad_with(module, x, widths, mode="constant", fill=None):
    options = {} if fill is None else {"constant_values": fill}
    return module.pad(x, widths, mode, **options)


row(
    "stack",
    np.stack,
    Sample([values(2, 3), values(2, 3)]),
    Sample([values(2), values(2), values(2)], axis=-1),
    Sample([values(dtype="int32"), values(dtype="int64")]),
    Sample([values(2), values(3)]).refused(r"shapes must agree, got \[2\] and \[3\]"),
    Sample([]).refused("at least one tensor"),
)
row(
    "unstack",
    np.unstack,
    Sample(values(2, 3), axis=-1),
    Sample(values(0, 3), axis=1),
    Sample(values(2, 3), axis=2).refused("axis 2 is out of range"),
    call=lambda x, axis: tw.unstack(tw.ensure_shape(x, (None, 3)), axis=axis),
)
row(
    "flip",
    np.flip,
    Sample(values(2, 3)),
    Sample(values(2, 3, 19, dtype="complex64"), axis=(0, -1)),
    Sample(values(0, 2), axis=0),
    Sample(values()),
)
row(
    "moveaxis",
    np.moveaxis,
    Sample(values(2, 3, 4), 0, -1),
    Sample(values(2, 3, 4, 1), (3, 0), (0, 2)),
    Sample(values(2, 3), (0, 1), 0).refused("equally long"),
)
row(
    "roll",
    np.roll,
    Sample(values(2, 3), 4),
    Sample(values(4, 3), (-5, 1, 2), axis=(0, 1, 0)),
    Sample(values(2, 3), 1, axis=(0, 1)),
    Sample(values(0, 3), 1, axis=0),
    Sample(values(2, 3), (1, 2, 3), axis=(0, 1)).refused("one for each of 2 axes"),
)
row(
    "broadcast_arrays",
    np.broadcast_arrays,
    Sample(values(2, 1), values(3, dtype="int32"), values()),
    Sample(values(2), values(3)).refused("broadcast together"),
)
row(
    "tile",
    np.tile,
    Sample(values(2, 3), (2, 1, 2)),
    Sample(values(2, 3), (2,)),
    Sample(values(2), (0,)),
    Sample(values(), ()),
)
row(
    "repeat_each",
    np.repeat,
    Sample(values(2, 3), 2),
    Sample(values(2, 3), 3, axis=0),
    Sample(values(2, 3), 0, axis=-1),
    Sample(values(2), -1).refused("non-negative"),
    call=tw.repeat,
)
row(
    "repeat",
    np.repeat,
    Sample(values(2, 4), np.array([0, 3, 0, 1]), axis=1),
    Sample(values(2, 2), np.array([2], "int32")),
    Sample(values(0), np.array([2])),
    Sample(values(2), np.array([0, 0])),
    Sample(values(2), np.array([1, 2, 3])).refused("1 or 2 entries"),
    Sample(values(2), np.array([-1, 2])).refused("-1 is out of range"),
    measured=True,
)
row(
    "pad",
    lambda *args, **options: pad_with(np, *args, **options),
    Sample(values(2, 1), (1, 2), "constant", values()),
    Sample(values(2, 3), 1),
    Sample(values(2, dtype="int64"), 1, fill=2.0**24 + 1),
    Sample(values(2, 3), ((0, 2), (3, 1)), fill=0.1),
    Sample(values(0, 2, dtype="bool"), (1, 2), fill=True),
    Sample(values(2, dtype="complex128"), (1, 0)),
    *(
        Sample(values(*shape), widths, mode)
        for mode in ["edge", "reflect", "symmetric", "wrap"]
        for shape, widths in [((3, 4), ((2, 1), (0, 3))), ((1, 3), (7, 9))]
    ),
    Sample(values(0), 1, "edge").refused("cannot extend an empty axis"),
    Sample(values(2), -1).refused("non-negative"),
    Sample(values(2), (1, 2, 3)).refused("a pair for each axis"),
    Sample(values(2), ((1, 2), (1, 2))).refused("for each axis of shape"),
    call=lambda *args, **options: pad_with(tw, *args, **options),
)
row(
    "crop",
    lambda x, *_: x[1:-2, :-1],
    Sample(values(5, 3), (1, 0), (2, 1)),
    Sample(values(2), 2, 1).refused("cannot remove 3"),
)
