"""Refuses a write to a slice that nothing can read again, since it was meant for the parent."""

from __future__ import annotations

import functools
import sys
from types import CodeType
from typing import Any

from . import _errors
from ._bytecode import dropped_target
from ._dispatch import user_frame

# The ops that give a view in NumPy.
VIEWS = {"index", "permute_dims", "matrix_transpose", "moveaxis", "flip", "real", "imag"}
VIEWS |= {"reshape", "squeeze", "expand_dims"}

# For `_is_view`, where the key has an array, so that NumPy may give a copy.
GATHERED = object()

_PROBES = {
    "": "new(){}",
    "global": "x = new()\nx{}",
    "local": "def f():\n x = new()\n x{}\nf()",
}

# By address, since hashing code reads all of it.
_targets: dict[tuple[int, int, str], tuple[CodeType, str | None]] = {}


class _Counted(Exception):
    pass


def require_kept(view: Any, write: str) -> None:
    """`write` is code that would come here in the same way, such as `[0] = 0`."""
    references = sys.getrefcount(view)
    if view._is_view is _Counted:
        raise _Counted(references)
    if not (frame := user_frame()):
        return
    code = frame.f_code
    if not (known := _targets.get(key := (id(code), frame.f_lasti, write))):
        if len(_targets) > 1024:
            _targets.clear()
        known = _targets[key] = code, dropped_target(code, frame.f_lasti, write)
    if (name := known[1]) is None:
        return
    # NumPy copies these too, so a last `offset += 1` is idle and no mistake.
    if name and (view._is_view is GATHERED or view._spec.wait().shape == ()):
        return
    case: Any = type(view), write, name and ("local" if name in code.co_varnames else "global")
    # Counted again, since a debugger may have added references the first time.
    if references > _if_alone(*case) or references > _if_alone.__wrapped__(*case):
        return
    if "".join(each for each, held in frame.f_locals.items() if held is view) == name:
        raise _errors.FailedPreconditionError(
            "this write would be lost: a slice, transpose or reshape is a value, not a view, and "
            "this one is never read; write to the whole tensor, as in x[0, 1] = 5 or x[i] += 1"
        )


@functools.cache
def _if_alone(kind: Any, write: str, scope: str) -> int:
    """The references to a target that nothing else holds. Python's versions differ."""

    def new() -> Any:
        probe = object.__new__(kind)
        probe._is_view, probe.__del__ = _Counted, int
        return probe

    try:
        exec(_PROBES[scope].format(write), {"new": new})
    except _Counted as counted:
        return int(counted.args[0])
    return 0
