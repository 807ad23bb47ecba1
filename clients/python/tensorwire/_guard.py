"""A trace holds the Python values that its function read. A guard tells when one has changed."""

from __future__ import annotations

from collections.abc import Sequence
from operator import is_
from typing import Any

from ._reach import Reach, Reader, is_same


class Guard:
    """It keeps only leaves, so that it keeps no model alive.

    Args:
        roots: The function, and the objects that it is given.
        names: What messages call each of them.
        enter_code: Also follow closures, globals and classes.
    """

    def __init__(
        self, roots: Sequence[Any], names: Sequence[str], reach: Reach, enter_code: bool = True
    ) -> None:
        known = -1
        # A function that is met late can name an attribute of an object that was met early.
        while known < (known := len(reach.names) + len(reach.called)):
            self._walk(list(roots), list(names), reach, enter_code)

    def _walk(self, values: list[Any], paths: list[str], reach: Reach, enter_code: bool) -> None:
        self._steps: list[tuple[int, Reader, int]] = []
        self._leaves: list[int] = []
        self._aliases: list[tuple[int, int]] = []
        seen: dict[int, int] = {}
        for at, value in enumerate(values):
            if (first := seen.get(id(value))) is not None:
                self._aliases.append((at, first))
            elif reader := reach.reader_of(value, enter_code):
                seen[id(value)] = at
                held = reader.read(value)
                values += held
                labels = [*reader.labels, *[""] * len(held)][: len(held)]
                paths += [each[1:] if each[:1] == " " else paths[at] + each for each in labels]
                self._steps.append((at, reader, len(values)))
            else:
                self._leaves.append(at)
        self._paths = paths
        self._types = list(map(type, values))
        self._expected = [values[at] for at in self._leaves]

    def changed(self, roots: Sequence[Any]) -> str | None:
        """The name of a value that is not as it was, if there is one."""
        values, types = list(roots), self._types
        for at, reader, end in self._steps:
            if type(values[at]) is not types[at]:
                return self._paths[at]
            values += reader.read(values[at])
            if len(values) != end:
                return self._paths[at]
        for at, first in self._aliases:
            if values[at] is not values[first]:
                return self._paths[at]
        if all(map(is_, map(values.__getitem__, self._leaves), self._expected)):
            return None
        pairs = zip(self._leaves, self._expected, strict=True)
        return next((self._paths[at] for at, was in pairs if not is_same(values[at], was)), None)
