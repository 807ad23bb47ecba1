"""A size that is not known yet. The array API makes it None, which also means "no bound".

Nothing that is given a None can tell the two apart. So it is None only for code that just asks
whether it is, and for all other code it is the size itself, as a traced number.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ._bytecode import is_only_tested
from ._session import LeakedSpec


def size_for(caller: FrameType, x: Any, axis: int | None, position: int | None = None) -> Any:
    """The size of an axis or, with none, the number of elements."""
    if isinstance(x._spec, LeakedSpec) or is_only_tested(caller.f_code, caller.f_lasti, position):
        return None
    return x._unknown_size(axis)


class OpenShape(tuple[Any, ...]):
    """It holds None for each unknown size, and gives out what `size_for` does."""

    # A tensor, its axes, and the sizes given out, which an op's attrs need kept alive.
    # A copy that a nest has made has none, and holds what was given out.
    _of: tuple[Any, range, list[Any]] | None = None

    @classmethod
    def of(cls, sizes: tuple[Any, ...], x: Any, axes: range) -> tuple[Any, ...]:
        if None not in sizes:
            return sizes
        shape = cls(sizes)
        shape._of = (x, axes, [])
        return shape

    def _entry(self, at: Any, caller: FrameType, position: int | None = None) -> Any:
        held = super().__getitem__(at)
        if self._of is None:
            return held
        x, axes, given = self._of
        if isinstance(at, slice):
            return self.of(held, x, axes[at])
        if held is None:
            given.append(held := size_for(caller, x, axes[at], position))
        return held

    def __getitem__(self, at: Any) -> Any:
        return self._entry(at, sys._getframe(1))

    def __iter__(self) -> Iterator[Any]:
        for at in range(len(self)):
            yield self._entry(at, sys._getframe(1), at)

    def __add__(self, other: Any) -> Any:
        return (*self, *other) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return (*other, *self) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: Any) -> Any:
        return tuple(self) * count

    __rmul__ = __mul__

    def __hash__(self) -> int:
        """Equal ones give different sizes, so a cache must not take one for another."""
        return id(self)

    def __deepcopy__(self, memo: object = None) -> Any:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> Any:
        return tuple, (super().__getitem__(slice(None)),)
