import numpy as np

import tensorwire as tw

from . import ALL, EDGES, Sample, row, values


def cast(x, dtype):
    """NumPy's cast, with the saturation that NumPy leaves undefined."""
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x.astype(dtype)
    info = np.iinfo(dtype)
    whole = [0 if v != v else int(min(max(v, info.min), info.max)) for v in x.ravel().tolist()]
    return np.array(whole, dtype).reshape(x.shape)


row(
    "astype",
    cast,
    *(
        Sample(values(19, dtype=source, low=-300, high=300), target).values_only()
        for source in ALL
        for target in ["bool", "int32", "int64", "float32", "float64"]
    ),
    *(Sample(np.array(EDGES, "float32"), target) for target in ALL),
    Sample(values(3), "float64"),
    Sample(values(3), "str").refused("needs one of"),
    call=tw.raw.astype,
)
row("identity", lambda x: x, Sample(values(2, 3)))
row("identity_n", tuple, Sample([values(2), values(3, dtype="int32"), values()]))
row("stop_gradient", lambda x: x, Sample(values(2, 3)))
row("read_assigned", lambda value, _: value, Sample(values(3), values(3)), check_gradient=False)
row(
    "ensure_shape",
    lambda x, _: x,
    Sample(values(2, 3), (2, None)),
    Sample(values(2, 3), None),
    Sample(values(2, 3), (3, None)).refused(r"\[2, 3\] and \[3, \?\]"),
)
row(
    "conform",
    lambda x, dtype, shape: np.broadcast_to(x, shape).astype(dtype),
    Sample(values(2), "float64", (2,)),
    Sample(values(), "float64", (2, 3)),
    Sample(values(2, dtype="int32"), "float32", (2,)),
    Sample(values(2), "int32", (2,)).refused("float64 value cannot be assigned to int32"),
    Sample(values(2), "float64", (3,)).refused(r"must have shape \[3\], got \[2\]"),
)
row(
    "broadcast_to",
    np.broadcast_to,
    Sample(values(3, 1), (2, 3, 4)),
    Sample(values(), (0, 2)),
    Sample(values(3), (3, 2)).refused(r"\[3\] must broadcast to \[3, 2\]"),
)
row(
    "broadcast_like",
    lambda x, y: np.broadcast_to(x, y.shape),
    Sample(values(3, 1), values(2, 3, 4)),
)
row("sum_like", lambda x, _: x.sum((0, 2))[:, None], Sample(values(2, 3, 4), values(3, 1)), slack=8)
row(
    "reshape",
    np.reshape,
    Sample(values(2, 3, 4), (4, -1)),
    Sample(values(1, 1), ()),
    Sample(values(0, 3), (3, 0)),
    Sample(values(2, 3), (4, -1)).refused(r"cannot reshape \[2, 3\] to \[4, -1\]"),
    Sample(values(2, 3), (-1, -1)).refused("at most one -1"),
)
row("reshape_like", lambda x, like: x.reshape(like.shape), Sample(values(2, 6), values(3, 4)))
row("expand_dims", np.expand_dims, Sample(values(2, 3), axis=1), Sample(values(2), axis=(0, -1)))
row("squeeze", np.squeeze, Sample(values(1, 3, 1), (0, -1)), Sample(values(2), 0).refused("size 1"))
row(
    "permute_dims",
    np.permute_dims,
    *(Sample(values(2, 19, 5, dtype=dtype), (2, 0, 1)) for dtype in ALL),
    Sample(values(130, 70), (-1, 0)),
    Sample(values(2, 3), (0,)).refused("must have rank 1"),
)
row(
    "matrix_transpose",
    np.matrix_transpose,
    Sample(values(2, 3, 4)),
    Sample(values(3)).refused("rank 2 or more"),
)
row(
    "concat",
    np.concatenate,
    Sample([values(2, 3), values(0, 3), values(4, 3)]),
    Sample([values(2, 3, 2), values(2, 1, 2)], axis=-2),
    Sample([values(2, 3), values(4)], axis=None),
    Sample([values(2, dtype="int32"), values(3, dtype="int64")]),
    Sample([values(2, 3), values(2, 4)]).refused("equal except along axis 0"),
    Sample([]).refused("at least one tensor"),
)
row(
    "split_like",
    lambda x, likes, axis: tuple(np.split(x, [likes[0].shape[axis]], axis)),
    Sample(values(2, 5), [values(2, 2), values(2, 3)], 1),
)

for name in ["zeros", "ones"]:
    row(
        name,
        lambda shape, dtype="float32", name=name: getattr(np, name)(shape, dtype),
        Sample((2, 3)),
        Sample(0),
        *(Sample((19,), dtype=dtype) for dtype in ALL),
        Sample((-1,)).refused("non-negative integers"),
    )
    like = f"{name}_like"
    row(like, getattr(np, like), Sample(values(2, 3)), Sample(values(2), dtype="int32"))

row(
    "full",
    np.full,
    Sample((2, 3), values()),
    Sample((2,), 0.1, dtype="float64"),
    Sample((2,), 2**53 + 1),
    Sample((2,), True),
    Sample((2,), 300, dtype="uint8").refused("300 is outside the range of uint8"),
)
row("constant", lambda: np.float32(2.5), Sample(), call=tw.function(lambda: tw.add(2.5, 0.0)))
row(
    "call",
    lambda x, y: np.tanh(x) * y,
    Sample(values(2, 3), values(3)),
    call=tw.function(lambda x, y: tw.tanh(x) * y),
)
