"""Learning rates that follow the count of steps. They are data, which the server works out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _dispatch, _errors
from .._creation import asarray
from .._dtypes import float64
from .._tensor import Tensor, TensorLike

__all__ = [
    "Schedule",
    "cosine_decay",
    "exponential_decay",
    "join_schedules",
    "linear_schedule",
    "step_decay",
    "warmup_cosine",
]


class Schedule:
    """Give it to an optimiser as `lr`. Calling it gives the rate after any numbers of steps."""

    def __init__(self, kind: str, **fields: Any) -> None:
        self._fields = {"kind": kind, **on_wire(fields)}

    def __call__(self, steps: TensorLike) -> Tensor:
        counts = asarray(steps, dtype=float64) + 0
        channel = counts._spec.session.channel
        rates = _dispatch.new_handle(Tensor, counts._spec, next(channel.ids))
        channel.post("schedule", rates._id, self._fields, counts._id)
        return rates

    def __repr__(self) -> str:
        return f"Schedule({self._fields})"


def on_wire(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: on_wire(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(on_wire, value))
    if callable(value) and not isinstance(value, Schedule):
        raise _errors.DTypeError(
            "a schedule runs on the server, so it cannot be a Python function; build it from "
            "tw.optim's schedules, or set `optimizer.lr` before each step"
        )
    return value._fields if isinstance(value, Schedule) else _dispatch.as_attr(value, "optimizer")


def linear_schedule(start: float, end: float, steps: int, power: float = 1) -> Schedule:
    """From `start` to `end`, where it stays. What is left of the way is raised to `power`."""
    return Schedule("linear", start=start, end=end, steps=steps, power=power)


def cosine_decay(start: float, steps: int, end: float = 0) -> Schedule:
    """From `start` along half a cosine to `end`, where it stays."""
    return Schedule("cosine", start=start, end=end, steps=steps)


def exponential_decay(start: float, factor: float, every: int = 1) -> Schedule:
    """`start * factor ** (step / every)`."""
    return Schedule("exponential", start=start, factor=factor, every=every)


def step_decay(start: float, factor: float, every: int) -> Schedule:
    """`start * factor ** (step // every)`."""
    return Schedule("exponential", start=start, factor=factor, every=every, staircase=True)


def join_schedules(schedules: Sequence[Schedule | float], boundaries: Sequence[int]) -> Schedule:
    """The next schedule or number takes over at each boundary, and counts its steps from there."""
    return Schedule("join", schedules=list(schedules), boundaries=list(boundaries))


def warmup_cosine(peak: float, warmup: int, steps: int, end: float = 0) -> Schedule:
    """A line from 0 to `peak` in `warmup` steps, then a cosine that reaches `end` at `steps`."""
    decay = cosine_decay(peak, steps - warmup, end)
    return join_schedules([linear_schedule(0, peak, warmup), decay], [warmup]) if warmup else decay
