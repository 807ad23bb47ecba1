"""What a Python function can read beside its tensors: attributes, closures and globals.

Each value is either a leaf or has a reader, which gives the values that it holds. Only the
attributes that reachable code names are followed, so a list of losses beside a model is not.
"""

from __future__ import annotations

import array
import dis
import functools
import itertools
import os
import sys
import sysconfig
import weakref
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from . import _nest
from ._handle import Handle
from ._module_tree import Node
from ._session import LeakedSpec
from ._variable import Variable, is_frozen

PLAIN = frozenset({bool, int, float, complex, str, bytes, type(None)})

# Code that names one of these may read any attribute.
_REFLECTIVE = frozenset({"vars", "__dict__", "getattr", "asdict", "astuple"})
# Code that names one of these may spell an attribute as a string.
_BY_STRING = frozenset({"getattr", "hasattr", "attrgetter", "methodcaller"})
_PREPARING = frozenset({"PRECALL", "PUSH_NULL", "EXTENDED_ARG"})
_VIEWS: tuple[type[Any], ...] = (type({}.keys()), type({}.values()))
_NEVER_TRACED = frozenset({"__init__", "__post_init__", "__repr__", "__str__", "__del__"})
_WRAPPED = ("__wrapped__", "__self__", "__func__")
_HELD_BY = {
    MethodType: ("__self__", "__func__"),
    BuiltinMethodType: ("__self__",),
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
        if kind in (bytearray, array.array):
            return Reader(lambda data: (bytes(data),))
        if kind is ContextVar:
            return Reader(lambda variable: (variable.get(None),))
        if items := _items_reader(value):
            # A subclass has methods and attributes too. Like its base, it counts by what it holds.
            rest = kind.__module__ != "builtins" and self._object_reader(value, by_identity=False)
            return _joined(rest, items) if rest else items
        if kind is CellType:
            return Reader(_read_cell)
        if kind is BuiltinMethodType and isinstance(value.__self__, ModuleType | None):
            return None
        if names := _HELD_BY.get(kind):
            return Reader(lambda holder: [getattr(holder, name) for name in names])
        if kind is type({}.items()):
            return Reader(lambda view: (view.mapping,))
        if isinstance(value, FunctionType | ModuleType | type):
            return self._code_reader(value) if enter_code else None
        return self._module_reader(value) if isinstance(value, Node) else self._object_reader(value)

    def _module_reader(self, module: Node) -> Reader:
        """Our own code reads a module's parts, its mode and the settings of its layers."""
        read_by_us = _read_by_layer(type(module)) | {"training", "_buffers"}
        names = [
            name
            for name, held in vars(module).items()
            if name in read_by_us or _holds_parts(held) or self._follows(name, held)
        ]

        def read(x: Node) -> Sequence[Any]:
            held = x.__dict__
            return (*map(held.get, names), tuple(held) == spelt, type(x), weakref.ref(x))

        spelt = tuple(vars(module))
        return Reader(read, [f".{name}" for name in names])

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
        absent = (self.names | self.called) - vars(value).keys()
        return Reader(
            lambda scope: (
                *map(vars(scope).get, names),
                *getattr(scope, "__bases__", ()),
                absent.isdisjoint(vars(scope)),
            ),
            [f".{name}" for name in names],
        )

    def _function_reader(self, function: FunctionType, is_users: bool) -> Reader | None:
        code = function.__code__
        if not is_users:
            # A library's decorator may hold the user's function.
            return Reader(lambda f: (f.__code__, *f.__closure__)) if code.co_freevars else None
        found = _names_in(code)
        self.names |= found.attributes | found.reflective
        self.called |= found.methods
        if not _BY_STRING.isdisjoint(found.globals | found.attributes | found.methods):
            self.names |= found.strings
        modules = [name for name in found.imports if name in sys.modules and self._is_users(name)]
        own = [name for name, held in vars(function).items() if self._follows(name, held)]
        names = [name for name in found.globals if name in function.__globals__]
        return Reader(
            lambda f: (
                *map(f.__globals__.get, names),
                *(f.__closure__ or ()),
                *map(sys.modules.get, modules),
                *map(vars(f).get, own),
                f.__code__,
                f.__defaults__,
                f.__kwdefaults__,
            ),
            [f" {name}" for name in (*names, *code.co_freevars, *modules, *own)],
        )

    def _object_reader(self, value: object, by_identity: bool = True) -> Reader | None:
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
        is_users = self._is_users(kind.__module__)
        # A library's container keeps its items under names that only its own code spells.
        is_opaque = by_identity and any(map(self._is_library_container, kind.__mro__))
        names = [
            name
            for name, held in own.items()
            if is_opaque or name in _WRAPPED or self._follows(name, held)
        ]
        if not kind.__dictoffset__ and not own and not slots and not is_users:
            return None
        # An attribute that is absent now could later hide the class's own, or a default.
        absent = (self.names | self.called) - own.keys()
        identify: Callable[[Any], object] = weakref.ref if kind.__weakrefoffset__ else _Pinned
        reads_any = not _REFLECTIVE.isdisjoint(self.names)

        def read(x: Any) -> Sequence[Any]:
            held = getattr(x, "__dict__", {})
            return (
                *map(held.get, names),
                *[getattr(x, name, None) for name in slots],
                absent.isdisjoint(held),
                reads_any and len(held),
                type(x),
                by_identity and identify(x),
            )

        return Reader(read, [f".{name}" for name in (*names, *slots)])

    def _is_library_container(self, kind: type) -> bool:
        has_lookup = "__getitem__" in vars(kind) or "__getattr__" in vars(kind)
        return has_lookup and not self._is_users(kind.__module__)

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
    if type(a) is type(b) is int:
        return a == b
    is_value = type(a) in PLAIN or isinstance(a, np.generic | _Pinned)
    return is_value and type(a) is type(b) and repr(a) == repr(b)


@functools.cache
def _installed_under() -> tuple[str, ...]:
    folders = [p for p in sys.path if os.path.basename(p) in ("site-packages", "dist-packages")]
    return (sysconfig.get_path("purelib"), *folders)


def _is_callable(held: object) -> bool:
    return callable(held) or type(held) in _HELD_BY


def _is_hook(name: str, held: object) -> bool:
    """Python, or a module, calls these with no name in the caller's code."""
    if name == "forward":
        return True
    return name.startswith("__") and isinstance(held, FunctionType) and name not in _NEVER_TRACED


def _read_by_layer(kind: type) -> frozenset[str]:
    ours = [base for base in kind.__mro__ if base.__module__.partition(".")[0] == __package__]
    methods = [x for base in ours for x in vars(base).values() if isinstance(x, FunctionType)]
    return frozenset(name for x in methods for name in _names_in(x.__code__).attributes)


def _holds_parts(held: object) -> bool:
    leaves = _nest.flatten(held, lambda _: True)[0]
    return any(
        isinstance(x, Node | Variable) or callable(x) or _nest.kind_of(type(x)) for x in leaves
    )


def _items_reader(value: object) -> Reader | None:
    if isinstance(value, (list, tuple, set, frozenset, deque, *_VIEWS)):
        return Reader(lambda items: (len(items), *items))
    if isinstance(value, dict | MappingProxyType):
        labels = ["", *(f"[{key!r}]" for key in value)]
        return Reader(lambda items: (len(items), *items.values(), *items), labels)
    return None


def _joined(first: Reader, second: Reader) -> Reader:
    """What `first` reads is one value, so that the labels of `second` stay in step."""
    return Reader(lambda x: (first.read(x), *second.read(x)), ["", *second.labels])


def _read_handle(tensor: Handle) -> Sequence[Any]:
    spec = tensor._spec
    return () if isinstance(spec, LeakedSpec) else (tensor._id, spec.session, is_frozen(tensor))


def _read_array(values: np.ndarray[Any, Any]) -> Sequence[Any]:
    data, mask = np.asarray(values), getattr(values, "_mask", None)
    if data.dtype.hasobject:
        return (str(data.shape), mask, *data.flat)
    return (str(data.shape), mask, data.dtype.str, zlib.crc32(data.ravel().view(np.uint8).data))


def _read_cell(cell: CellType) -> Sequence[Any]:
    try:
        return (cell.cell_contents,)
    except ValueError:
        return ()


class _Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    methods: frozenset[str]
    imports: frozenset[str]
    strings: frozenset[str]
    reflective: frozenset[str]


@functools.lru_cache(4096)
def _names_in(code: CodeType) -> _Names:
    kinds = ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "IMPORT_NAME", "LOAD_CONST")
    found: dict[str, set[str]] = {kind: set() for kind in kinds}
    instructions = [each for each in _instructions(code) if each.opname not in _PREPARING]
    reflective = set()
    for at, each in enumerate(instructions):
        if each.opname == "LOAD_GLOBAL" and each.argval in _REFLECTIVE:
            is_plain = each.argval == "getattr" and _spells_attribute(instructions[at + 1 :])
            reflective |= set() if is_plain else {each.argval}
        # Since Python 3.12, loading a method is a form of loading an attribute.
        is_method = each.opname.endswith("_ATTR") and "NULL|self" in each.argrepr
        kind = "LOAD_METHOD" if is_method else each.opname.replace("_SUPER", "")
        kind = kind.replace("IMPORT_FROM", "LOAD_ATTR")
        if kind in found and isinstance(each.argval, str):
            found[kind].add(each.argval)
    return _Names(*map(frozenset, (*found.values(), reflective)))


def _spells_attribute(following: Sequence[dis.Instruction]) -> bool:
    """Whether a call's arguments are like `a.b, "name"`, and perhaps a plain default."""
    steps = (each for each in following[1:] if each.opname != "LOAD_ATTR")
    head = list(itertools.islice(steps, 3))
    if len(head) < 3 or not _is_one_load(following[0]) or head[0].opname != "LOAD_CONST":
        return False
    count, call = (3, head[2]) if _is_one_load(head[1]) else (2, head[1])
    return call.opname in ("CALL", "CALL_FUNCTION") and call.arg == count


def _is_one_load(each: dis.Instruction) -> bool:
    return each.opname.startswith("LOAD_") and not isinstance(each.argval, tuple)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
