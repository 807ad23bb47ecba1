"""A size that a trace does not know is None, and Python reads `table[:None]` as the whole table.

Only the caller's code tells that from `table[:]`. So once a trace has taken a None from a shape,
each None in a slice must be one that the code spells.
"""

from __future__ import annotations

import dis
import functools
import re
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from . import _errors
from ._connect import default_session
from ._session import Session

P = ParamSpec("P")
R = TypeVar("R")

_IS_NONE = (
    "is None, as x.shape gives for a size that this trace does not know; take the size from "
    "tw.shape(x), or leave the bound out if you mean none"
)
_SLICING = frozenset({"BINARY_SLICE", "STORE_SLICE"})
_NONES_IN_NAME = {"newaxis": 1, "slice": 2}


class TracedShape(tuple[Any, ...]):
    """Notes in the thread's outermost trace that an unknown size was taken from it."""

    session: Session

    def __getitem__(self, at: Any) -> Any:
        taken = super().__getitem__(at)
        if None in (taken if isinstance(at, slice) else (taken,)):
            lane = self.session.channel.local.lane
            lane.took_unknown_size = next(iter(lane.trace_starts), None)
        return taken

    def __iter__(self) -> Iterator[Any]:
        yield from self[:]

    def __reduce__(self) -> Any:
        return tuple, (self[:],)


def traced_shape(sizes: tuple[Any, ...], session: Session) -> TracedShape:
    shape = TracedShape(sizes)
    shape.session = session
    return shape


def require_spelt_bounds(session: Session, key: Any, caller: FrameType) -> None:
    if not _took_unknown_size(session) or not (count := _nones(key)):
        return
    code = _code_of_key(caller)
    spelt = sum(_nones(each.argval) for each in code if each.opname == "LOAD_CONST")
    spelt += sum(_NONES_IN_NAME.get(str(each.argval), 0) for each in code)
    if count > spelt and any(each.opname in (*_SLICING, "BUILD_SLICE") for each in code):
        raise _errors.InvalidArgumentError(f"a slice's bound {_IS_NONE}")


def refusing_unknown_sizes(f: Callable[P, R]) -> Callable[P, R]:
    """For a function to which None means no bound, so that `arange(0, None)` would be empty."""

    @functools.wraps(f)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if any(each is None for each in args) and _took_unknown_size(default_session()):
            raise _errors.InvalidArgumentError(f"{f.__name__}: a bound {_IS_NONE}")
        return f(*args, **kwargs)

    return call


def _took_unknown_size(session: Session) -> bool:
    lane = session.channel.local.lane
    return lane.trace_starts[:1] == [lane.took_unknown_size]


def _nones(key: Any) -> int:
    if isinstance(key, slice):
        return (key.start is None) + (key.stop is None)
    return sum(map(_nones, key)) if isinstance(key, tuple) else key is None


def _code_of_key(caller: FrameType) -> list[dis.Instruction]:
    """The running subscript, and back from it the instructions that pushed its key."""
    *before, last = (x for x in dis.get_instructions(caller.f_code) if x.offset <= caller.f_lasti)
    code, wanted = [last], 2 if last.opname in _SLICING else 1
    while before and wanted > 0:
        code.append(each := before.pop())
        wanted -= dis.stack_effect(each.opcode, each.arg, jump=False)
    # Past a branch, or the shuffles of `x[key] += y`, counting back does not find the key.
    is_plain = not any(re.search("JUMP|COPY|SWAP|DUP|ROT", each.opname) for each in code)
    return code if is_plain and not any(each.is_jump_target for each in code[:-1]) else []
