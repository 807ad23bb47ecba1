"""What a Python function can read beside its tensors: attributes, closures and globals.

Each value is either a leaf or has a reader, which gives the values that it holds. Only the
attributes that reachable code names are followed, so a list of losses beside a model is not.
"""

from __future__ import annotations

import dis
import functools
import os
import sys
import sysconfig
import weakref
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ._handle import Handle
from ._session import LeakedSpec

PLAIN = frozenset({bool, int, float, complex, str, bytes, type(None)})

# Code that names one of these may read any attribute.
_REFLECTIVE = frozenset({"vars", "__dict__", "getattr", "asdict", "astuple"})
_NEVER_TRACED = frozenset({"__init__", "__post_init__", "__repr__", "__str__", "__del__"})
_WRAPPED = ("__wrapped__", "__self__", "__func__")
_HELD_BY = {
    MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class Reader(NamedTuple):
    read: Callable[[Any], Sequence[Any]]
    # For messages: the name of each value that it gives.
    labels: Sequence[str] = ()


class Reach:
    """`names` grows as functions are met. Those in `called` matter only for what can be called."""

    def __init__(self, own_module: str | None) -> None:
        self.names: set[str] = set()
        self.called: set[str] = set()
        self._own_package = (own_module or "").partition(".")[0]

    def reader_of(self, value: Any, enter_code: bool) -> Reader | None:
        kind = type(value)
        if kind in PLAIN or isinstance(value, np.generic | weakref.ref | CodeType | _Pinned):
            return None
        if isinstance(value, Handle):
            return Reader(_read_handle)
        if isinstance(value, np.ndarray):
            return Reader(_read_array)
        if kind is bytearray:
            return Reader(lambda data: (bytes(data),))
        if isinstance(value, list | tuple | set | frozenset | deque):
            return Reader(lambda items: (len(items), *items))
        if isinstance(value, dict):
            labels = ["", *(f"[{key!r}]" for key in value)]
            return Reader(lambda items: (len(items), *items.values(), *items), labels)
        if kind is CellType:
            return Reader(_read_cell)
        if names := _HELD_BY.get(kind):
            return Reader(lambda holder: [getattr(holder, name) for name in names])
        if isinstance(value, FunctionType | ModuleType | type):
            return self._code_reader(value) if enter_code else None
        return self._object_reader(value)

    def _code_reader(self, value: FunctionType | ModuleType | type) -> Reader | None:
        is_users = self._is_users(
            value.__name__ if isinstance(value, ModuleType) else value.__module__
        )
        if isinstance(value, FunctionType):
            return self._function_reader(value, is_users)
        if not is_users:
            return None
        names = [
            name
            for name, held in vars(value).items()
            if self._follows(name, held) or (isinstance(value, type) and _is_hook(name, held))
        ]
        return Reader(
            lambda scope: (*map(vars(scope).get, names), *getattr(scope, "__bases__", ())),
            [f".{name}" for name in names],
        )

    def _function_reader(self, function: FunctionType, is_users: bool) -> Reader | None:
        code = function.__code__
        if not is_users:
            # A library's decorator may hold the user's function.
            return Reader(lambda f: (f.__code__, *f.__closure__)) if code.co_freevars else None
        found = _names_in(code)
        self.names |= found.attributes | (found.globals & _REFLECTIVE)
        self.called |= found.methods
        names = [name for name in found.globals if name in function.__globals__]
        return Reader(
            lambda f: (
                *map(f.__globals__.get, names),
                *(f.__closure__ or ()),
                f.__code__,
                f.__defaults__,
                f.__kwdefaults__,
            ),
            [f" {name}" for name in (*names, *code.co_freevars)],
        )

    def _object_reader(self, value: object) -> Reader | None:
        kind, own = type(value), getattr(value, "__dict__", {})
        if kind.__module__.partition(".")[0] == __package__:
            names = [name for name in _WRAPPED if name in own]
            return Reader(lambda x: [getattr(x, name) for name in names]) if names else None
        slots = [
            name
            for base in kind.__mro__
            for name, held in vars(base).items()
            if isinstance(held, MemberDescriptorType) and not name.startswith("__")
            if self._follows(name, getattr(value, name, None))
        ]
        names = [
            name for name, held in own.items() if name in _WRAPPED or self._follows(name, held)
        ]
        if not own and not slots and not self._is_users(kind.__module__):
            return None
        # An attribute that is absent now could later hide the class's own, or a default.
        absent = (self.names | self.called) - own.keys()
        identify: Callable[[Any], object] = weakref.ref if kind.__weakrefoffset__ else _Pinned

        def read(x: Any) -> Sequence[Any]:
            held = getattr(x, "__dict__", {})
            return (
                *map(held.get, names),
                *[getattr(x, name, None) for name in slots],
                absent.isdisjoint(held),
                type(x),
                identify(x),
            )

        return Reader(read, [f".{name}" for name in (*names, *slots)])

    def _follows(self, name: str, held: object) -> bool:
        if name in self.names or (name in self.called and _is_callable(held)):
            return True
        return not _REFLECTIVE.isdisjoint(self.names) and not str(name).startswith("__")

    def _is_users(self, module: str | None) -> bool:
        """Installed libraries keep caches of their own, which mean nothing to a trace."""
        package = (module or "").partition(".")[0]
        if package == __package__ or package in sys.stdlib_module_names:
            return False
        path = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        return package == self._own_package or not path.startswith(_installed_under())


class _Pinned(bytes):
    """Stands for an object that has no weak references, and keeps its address from being reused."""

    value: object

    def __new__(cls, value: object) -> _Pinned:
        pinned = super().__new__(cls, b"%d" % id(value))
        pinned.value = value
        return pinned


def is_same(a: object, b: object) -> bool:
    """For leaves. Their text tells 0.0 from -0.0, and makes NaN equal itself."""
    if a is b:
        return True
    is_value = type(a) in PLAIN or isinstance(a, np.generic | _Pinned)
    return is_value and type(a) is type(b) and repr(a) == repr(b)


@functools.cache
def _installed_under() -> tuple[str, ...]:
    folders = [p for p in sys.path if os.path.basename(p) in ("site-packages", "dist-packages")]
    return (sysconfig.get_path("purelib"), *folders)


def _is_callable(held: object) -> bool:
    return callable(held) or type(held) in _HELD_BY


def _is_hook(name: str, held: object) -> bool:
    """Python calls these with no name in the caller's code."""
    return name.startswith("__") and isinstance(held, FunctionType) and name not in _NEVER_TRACED


def _read_handle(tensor: Handle) -> Sequence[Any]:
    spec = tensor._spec
    return () if isinstance(spec, LeakedSpec) else (tensor._id, spec.session)


def _read_array(array: np.ndarray[Any, Any]) -> Sequence[Any]:
    if array.dtype.hasobject:
        return (str(array.shape), *array.flat)
    return (str(array.shape), array.dtype.str, zlib.crc32(array.ravel().view(np.uint8).data))


def _read_cell(cell: CellType) -> Sequence[Any]:
    try:
        return (cell.cell_contents,)
    except ValueError:
        return ()


class _Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    methods: frozenset[str]


@functools.lru_cache(4096)
def _names_in(code: CodeType) -> _Names:
    found: dict[str, set[str]] = {"LOAD_GLOBAL": set(), "LOAD_ATTR": set(), "LOAD_METHOD": set()}
    for each in _instructions(code):
        # Since Python 3.12, loading a method is a form of loading an attribute.
        is_method = each.opname.endswith("_ATTR") and "NULL|self" in each.argrepr
        kind = "LOAD_METHOD" if is_method else each.opname.replace("_SUPER", "")
        if kind in found:
            found[kind].add(each.argval)
    return _Names(*map(frozenset, found.values()))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
