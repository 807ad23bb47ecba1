"""Which session and which of its devices a `tw:N` stands for, and how ops are queued there."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, ParamSpec, TypeVar

import torch

import tensorwire as tw
from tensorwire import _devices
from tensorwire._session import PendingSpec, Spec

from .guard import shield_from_signals
from .permuted import Permuted, inverse, reordered

P = ParamSpec("P")
R = TypeVar("R")

NAME = "tw"

_FRAMEWORKS = tuple(
    os.path.dirname(file) + os.sep
    for file in (torch.__file__, tw.__file__, os.path.dirname(__file__))
)
_LIBRARIES = (*_FRAMEWORKS, *map(sysconfig.get_path, ("purelib", "stdlib")), "<frozen")
# Past this many, promises are checked without waiting for a read.
_MOST_PROMISES = 1 << 15


class _Remoteness(dict[str, int]):
    """For each file: 0 if it is the user's, 1 in an installed package, and 2 in a framework."""

    def __missing__(self, file: str) -> int:
        return self.setdefault(file, file.startswith(_LIBRARIES) + file.startswith(_FRAMEWORKS))


_remoteness = _Remoteness()


def users_line() -> str | None:
    """The innermost line that is in no installed package or, failing that, in no framework."""
    frame: FrameType | None = sys._getframe(1)
    found, nearest = None, 2
    while frame and nearest:
        if (remoteness := _remoteness[frame.f_code.co_filename]) < nearest:
            found, nearest = frame, remoteness
        frame = frame.f_back
    return found and f"{found.f_code.co_filename}:{found.f_lineno}"


class Place:
    """One device of one session."""

    def __init__(self, session: tw.Session, index: int, name: str) -> None:
        self.session = session
        self.device = torch.device(NAME, index)
        self.name = name
        self._scope = name if index else None
        self._promises: deque[tuple[PendingSpec, Spec, object]] = deque()
        # The buffers that have been overwritten since the last read, and how many reads there were.
        self.overwritten: weakref.WeakSet[Any] = weakref.WeakSet()
        self.reads = 0

    def waiting(self, f: Callable[[], R]) -> R:
        """Calls `f`, which waits for the server. Ctrl-C stops the wait, and not the work."""
        shield_from_signals()
        with self.session.channel.lock:
            while self.overwritten:
                self.queueing(self.overwritten.pop().commit)
            self.reads += 1
        return self.queueing(f)

    def queueing(self, f: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls `f`, whose ops go to this device and do not wait for the server."""
        lane = self.session.channel.local.lane
        outer, scope = lane.caller, _devices.scope.get()
        try:
            lane.caller = outer or users_line
            if scope is not self._scope:
                _devices.scope.set(self._scope)
            return f(*args, **kwargs)
        finally:
            lane.caller = outer
            if scope is not self._scope:
                _devices.scope.set(scope)

    def known(self, x: tw.Tensor, dtype: tw.DType, shape: Sequence[int], op: object) -> tw.Tensor:
        """Gives `x` the spec that PyTorch has worked out, so that no later op waits for it."""
        if type(x) is Permuted:
            self.known(x.source, dtype, reordered(shape, inverse(x.axes)), op)
            return x
        had = x._spec
        if type(had) is Spec and had.shape == shape and had.dtype is dtype:
            return x
        spec = self.session.spec(dtype, tuple(shape), self.name)
        if not isinstance(had, PendingSpec):
            raise _broken(had, spec, op)
        self._promises.append((had, spec, op))
        if len(self._promises) > _MOST_PROMISES:
            self.check_promises()
        x._spec = spec
        return x

    def check_promises(self) -> None:
        """Holds the specs that `known` gave against those that the server has answered with."""
        while self._promises and self._promises[0][0].outcome is not None:
            pending, spec, op = self._promises.popleft()
            if (found := pending.known()) and (found.dtype, found.shape) != (
                spec.dtype,
                spec.shape,
            ):
                raise _broken(found, spec, op)


def _broken(found: Spec, promised: Spec, op: object) -> tw.InternalError:
    return tw.InternalError(
        f"{op}: the server gives {found.dtype}{list(found.shape or ())}, "
        f"and PyTorch expects {promised.dtype}{list(promised.shape or ())}"
    )


@functools.lru_cache(1)
def device_names(session: tw.Session) -> list[str]:
    """The session's default device comes first."""
    return sorted(session.channel.ask("devices"), key=lambda name: name != session.default_device)


# A place lives as long as a tensor is in it.
_places: weakref.WeakValueDictionary[tuple[tw.Session, int], Place] = weakref.WeakValueDictionary()


def place_at(index: int | None, session: tw.Session | None = None) -> Place:
    session, index = session or tw.default_session(), index or 0
    if place := _places.get((session, index)):
        return place
    names = device_names(session) if index else [session.default_device]
    if index >= len(names):
        raise RuntimeError(f"there is no {NAME}:{index}; the server has {', '.join(names)}")
    # PyTorch starts no backward thread for a second Python device. On the caller's own thread, a
    # fault can also name the caller's line, and the debugger works.
    torch.autograd.set_multithreading_enabled(False)
    place = Place(session, index, session.find_device(names[index]))
    return _places.setdefault((session, index), place)
