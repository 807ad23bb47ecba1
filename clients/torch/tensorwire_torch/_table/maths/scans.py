"""Running results that the server has no op for. Each takes a logarithmic number of steps."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import tensorwire as tw

from ..rows import Out, Tensor, cast, lowers, require_floats

Parts = Sequence[Tensor]


def scan(combine: Callable[[Parts, Parts], Parts], parts: Parts, axis: int, length: int) -> Parts:
    """Hillis and Steele's scan. `combine` takes earlier and later elements, and is associative."""

    def cut(start: int, stop: int) -> Parts:
        return [tw.raw.slice(x, axis, start, stop, 1) for x in parts]

    reach = 1
    while reach < length:
        combined = combine(cut(0, length - reach), cut(reach, length))
        parts = [tw.concat(pair, axis=axis) for pair in zip(cut(0, reach), combined, strict=True)]
        reach *= 2
    return parts


def _running_best(
    is_as_good: Callable[..., Tensor], outs: list[Out], x: Tensor, dim: int
) -> list[Tensor]:
    if x.ndim == 0 or 0 in x.shape:
        return [x, outs[1].full(0)]

    def better(earlier: Parts, later: Parts) -> Parts:
        is_later = is_as_good(later[0], earlier[0]) | (later[0] != later[0])
        return [tw.where(is_later, b, a) for a, b in zip(earlier, later, strict=True)]

    axis, length = dim % x.ndim, int(x.shape[dim])
    places = tw.reshape(tw.raw.arange(length), (length, *[1] * (x.ndim - 1 - axis)))
    keys = cast(x, tw.uint8) if x.dtype is tw.bool else x
    values, indices = scan(better, [keys, outs[1].spread(places)], axis, length)
    return [tw.astype(values, x.dtype), indices]


lowers("cummax")(functools.partial(_running_best, tw.greater_equal))
lowers("cummin")(functools.partial(_running_best, tw.less_equal))


@lowers("logcumsumexp")
def logcumsumexp(out: Out, x: Tensor, dim: int) -> Tensor:
    require_floats("logcumsumexp", x)
    if x.ndim == 0:
        return x
    # The gradient takes differences of these totals, so they are rounded only once.
    wide = cast(x, tw.float64)
    (totals,) = scan(lambda a, b: [tw.logaddexp(a[0], b[0])], [wide], dim, int(x.shape[dim]))
    return tw.astype(totals, out.dtype)
