"""Each member's part is a row of one array. `distributed/` tests these ops between tasks."""

import numpy as np

import tensorwire as tw
from tensorwire._devices import scope

from . import COMPLEX, INTEGERS, Sample, row, values

MEMBERS = 3


def on_rows(collective):
    """The components are on the device of the caller's scope."""

    def call(x, **options):
        component = scope.get() or tw.default_session().default_device
        device = tw.distribute.ParallelDevice([component] * MEMBERS)
        rows = [tw.squeeze(tw.take(x, [at], axis=0), 0) for at in range(MEMBERS)]
        with tw.device(None):
            results = device.unpack(collective(device, device.pack(rows), **options))
        return tw.stack(results)

    return call


def for_each(result):
    return np.stack([result] * MEMBERS)


def reduced(x, reduction="sum"):
    keeps_dtype = {"dtype": x.dtype} if reduction in ("sum", "prod") else {}
    return for_each(getattr(np, reduction)(x, axis=0, **keeps_dtype))


def parts(*shape, dtype="float64"):
    return values(MEMBERS, *shape, dtype=dtype)


for name in "pack", "unpack":
    row(name, lambda x: x * x, Sample(parts(2)), Sample(parts()), call=on_rows(lambda _, x: x * x))
row(
    "all_reduce",
    reduced,
    *(Sample(parts(2), reduction=how) for how in ("sum", "prod", "min", "max", "mean")),
    *(Sample(parts(2, dtype=dtype)) for dtype in INTEGERS + COMPLEX),
    Sample(parts(2, dtype="complex128"), reduction="prod"),
    Sample(np.array([[0, 0], [2, 0], [3, 5.0]]), reduction="prod"),
    Sample(np.array([[1, np.nan], [np.nan, 2], [3, 4]]), reduction="min").values_only(),
    Sample(parts(0, 2)),
    Sample(parts(2, dtype="bool")).refused("must have a numeric dtype, got bool"),
    Sample(parts(2, dtype="int32"), reduction="mean").refused("must have a floating-point"),
    call=on_rows(tw.distribute.ParallelDevice.all_reduce),
    slack=4,
)
row(
    "all_gather",
    lambda x: for_each(np.concatenate(x)),
    Sample(parts(2, 2)),
    Sample(parts(2, dtype="bool")),
    Sample(parts()).refused("at least one axis"),
    call=on_rows(tw.distribute.ParallelDevice.all_gather),
)
row(
    "reduce_scatter",
    lambda x: x.sum(0).reshape(MEMBERS, -1),
    Sample(parts(6)),
    Sample(parts(4)).refused("cannot share 4 rows among 3"),
    call=on_rows(lambda _, x: tw.raw.reduce_scatter([x], size=MEMBERS)[0]),
    slack=4,
)
row(
    "broadcast",
    lambda x, root: for_each(x[root]),
    Sample(parts(2), root=0),
    Sample(parts(), root=2),
    Sample(parts(2), root=3).refused("root must be below"),
    call=on_rows(tw.distribute.ParallelDevice.broadcast),
)
row(
    "group_rank",
    lambda x: x + np.arange(MEMBERS),
    Sample(parts(dtype="int64")),
    call=on_rows(lambda device, x: x + device.rank()),
)
