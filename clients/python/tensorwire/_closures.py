"""Functions that hold a module, such as `tw.checkpoint(block)` or a lambda that names `self`.

A module's copy needs functions of its own. With the original's, part of a gradient would be lost.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any


def may_hold(value: object) -> bool:
    if isinstance(value, FunctionType):
        return value.__closure__ is not None
    return isinstance(value, MethodType | partial) or hasattr(type(value), "_rewrapped")


def reaches(value: object, kinds: tuple[type, ...], within: tuple[int, ...] = ()) -> bool:
    """Whether it is of one of these classes, or is a function that holds one."""
    if isinstance(value, kinds):
        return True
    if not callable(value) or not may_hold(value) or id(value) in within:
        return False
    return any(reaches(each, kinds, (*within, id(value))) for each in _held_by(value))


def innermost(value: Any) -> Any:
    """What a function wraps, is a method of, or gives some arguments to."""
    if not may_hold(value):
        return value
    for name in ("__self__", "__wrapped__", "func"):
        if hasattr(value, name):
            return innermost(getattr(value, name))
    return value


def rebound(value: Any, new: Mapping[int, Any], within: tuple[int, ...] = ()) -> Any:
    """With what `new` has for the address of anything that it holds. If nothing, it is itself."""
    if id(value) in new:
        return new[id(value)]
    if not may_hold(value) or id(value) in within:
        return value
    held = _held_by(value)
    fresh = [rebound(each, new, (*within, id(value))) for each in held]
    if all(a is b for a, b in zip(fresh, held, strict=True)):
        return value
    if isinstance(value, MethodType):
        is_alike = isinstance(fresh[1], type(value.__self__))
        return MethodType(*fresh) if is_alike else getattr(fresh[1], value.__name__)
    if isinstance(value, partial):
        count = 1 + len(value.args)
        return partial(
            fresh[0], *fresh[1:count], **dict(zip(value.keywords, fresh[count:], strict=True))
        )
    if not isinstance(value, FunctionType):
        return value._rewrapped(*fresh)
    triples = zip(value.__closure__ or (), held, fresh, strict=False)
    cells = tuple(cell if now is old else CellType(now) for cell, old, now in triples)
    made = FunctionType(value.__code__, value.__globals__, None, value.__defaults__, cells)
    made.__kwdefaults__ = value.__kwdefaults__
    vars(made).update(zip(vars(value), fresh[len(cells) :], strict=True))
    return made


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, FunctionType):
        return [*map(_contents, value.__closure__ or ()), *vars(value).values()]
    return [value.__self__ if hasattr(value, "__self__") else value.__wrapped__]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
