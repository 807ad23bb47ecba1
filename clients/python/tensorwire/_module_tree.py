"""A module as a nest. Its leaves are its trainable variables, each once, under dotted names.

A copy with other leaves, such as its gradient, shares the frozen variables and the buffers.
"""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Mapping
from itertools import chain
from operator import is_
from typing import Any, NamedTuple, TypeAlias, TypeVar

from . import _closures, _nest
from ._variable import Variable, is_frozen, last_freezing

N = TypeVar("N", bound="Node")

_Split: TypeAlias = tuple[dict[str, Any], _nest.Static]

_SETTINGS = frozenset({bool, int, float, str, type(None), frozenset})


class Node:
    """What `tw.nn.Module` keeps about its own attributes, by their dotted paths."""

    training: bool
    _buffers: frozenset[str]
    # Only in a copy: where its leaves are. A tied leaf has the same token in each place.
    _stand_ins: Mapping[str, object] | None = None

    def __new__(cls: type[N], *args: Any, **kwargs: Any) -> N:
        made = super().__new__(cls)
        made.__dict__.update(training=True, _buffers=frozenset())
        return made

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """Left alone, `deepcopy` would share the modules that a function holds."""
        tree = Tree(self)
        originals = [module for module in tree.modules if id(module) not in memo]
        memo.update({id(module): object.__new__(type(module)) for module in originals})
        copy.deepcopy(tree.values, memo)
        memo.update({id(each): _closures.rebound(each, memo) for each in tree.functions})
        for module in originals:
            vars(memo[id(module)]).update(copy.deepcopy(vars(module), memo))
        return memo[id(self)]


_PARTS = (Variable, Node)


class Place(NamedTuple):
    """A path at which a module holds the value with this number."""

    module: int
    path: str
    value: int


class _Inner(NamedTuple):
    module: int


class _Function(NamedTuple):
    held: Any


def _is_part(value: object) -> bool:
    return _closures.reaches(value, _PARTS)


def is_node(value: object) -> bool:
    return isinstance(value, Node)


class _Look:
    """What some modules held at one time. Comparing it is many times quicker than a walk."""

    def __init__(self, root: Node, inner: list[Node], others: list[Any]) -> None:
        """`others` are the attributes that can change inside, such as lists and functions."""
        self._inner, self._others = inner, others
        self._layout, self._held = self._read(root)

    def _read(self, root: Node) -> tuple[object, list[Any]]:
        modules = (root, *self._inner)
        attributes = list(map(vars, modules))
        held = [*chain(*map(dict.values, attributes)), *last_freezing]
        structure = None
        if self._others:
            leaves, structure = _nest.flatten(self._others, is_node)
            functions = filter(_closures.may_hold, leaves)
            held += leaves + [_is_part(x) and _closures.innermost(x) for x in functions]
        return (structure, *map(tuple, attributes), *map(type, modules)), held

    def is_current(self, root: Node) -> bool:
        layout, held = self._read(root)
        return all(map(is_, held, self._held)) and layout == self._layout


class Tree:
    """One walk through a module, and all the modules that it holds."""

    _look: _Look | None = None

    def __init__(self, root: Node) -> None:
        self.modules: list[Any] = []
        # Empty for the root; the others end in a dot.
        self.prefixes: list[str] = []
        # For a module that is met again: that prefix, and its first one.
        self.shared: list[tuple[str, str]] = []
        self.places: list[Place] = []
        self.values: list[Any] = []
        self.names: list[str] = []
        # The values that are no leaves.
        self.fixed: dict[int, Any] = {}
        # Those that hold modules or variables.
        self.functions: list[Any] = []
        self._numbers: dict[int, int] = {}
        # For each module: its class, its plain attributes, and the structure and parts of others.
        self._plans: list[tuple[type, dict[str, Any], list[Any]]] = []
        self._others: list[Any] = []
        self._visit(root, "")
        self._addresses = tuple(map(id, (*self.modules, *self.values))) if self.functions else ()

    @staticmethod
    def kept(root: Node) -> Tree:
        """While the caller keeps it, the module is walked again only if it has changed."""
        tree = tree_of(root)
        if tree._look is None:
            # It must not keep the root alive.
            del tree.modules[0]
            tree._look = _Look(root, tree.modules, tree._others)
            _kept[id(root)] = tree
        return tree

    @functools.cached_property
    def split(self) -> _Split:
        leaves = self.leaves()
        if len(leaves) + len(self.fixed) < len(self.values):
            twice = next(name for name in leaves if self.names.count(name) > 1)
            raise ValueError(f"two of a module's variables are named {twice!r}")
        is_cyclic = any(not first for _, first in self.shared)
        return leaves, _Plans((self._plans, self.fixed, self._addresses, is_cyclic))

    def by_name(self) -> dict[str, Any]:
        return dict(zip(self.names, self.values, strict=True))

    def numbers_by_name(self) -> dict[str, int]:
        """A tied variable has all its names."""
        numbers = {self.prefixes[place.module] + place.path: place.value for place in self.places}
        for again, first in self.shared:
            if not again.startswith(first):
                own = [(name, at) for name, at in numbers.items() if name.startswith(first)]
                numbers.update({again + name[len(first) :]: at for name, at in own})
        return numbers

    def leaves(self) -> dict[str, Any]:
        return {name: self.values[at] for at, name in enumerate(self.names) if at not in self.fixed}

    def _visit(self, module: Node, prefix: str) -> _Inner:
        number = self._numbers.setdefault(id(module), len(self.modules))
        if number < len(self.modules):
            self.shared.append((prefix, self.prefixes[number]))
            return _Inner(number)
        plain, links = module.__dict__.copy(), list[Any]()
        stand_ins = plain.pop("_stand_ins", ())
        self.modules.append(module)
        self.prefixes.append(prefix)
        self._plans.append((type(module), plain, links))
        for name, held in plain.items():
            if type(held) in _SETTINGS and name not in stand_ins:
                continue
            if isinstance(held, _PARTS) or name in stand_ins:
                structure, parts = None, [self._part(number, name, held, stand_ins)]
            elif type(held) is tuple and not stand_ins and _SETTINGS.issuperset(map(type, held)):
                continue
            else:
                self._others.append(held)
                leaves, structure = _nest.flatten(held, is_node)
                if not any(map(_is_part, leaves)) and not any(
                    path.startswith(f"{name}.") for path in stand_ins
                ):
                    continue
                paths = [".".join(map(str, (name, *path))) for path in _nest.paths(structure)]
                pairs = zip(paths, leaves, strict=True)
                parts = [self._part(number, path, x, stand_ins) for path, x in pairs]
            plain[name] = None
            links.append((name, structure, parts))
        return _Inner(number)

    def _part(self, number: int, path: str, held: Any, stand_ins: Any) -> Any:
        name, module = self.prefixes[number] + path, self.modules[number]
        if path in stand_ins:
            identity, is_fixed = id(stand_ins[path]), False
        elif isinstance(held, Variable):
            # A copy keeps the leaves that it was made with, whatever is unfrozen later.
            is_fixed = is_frozen(held) or path in module._buffers or module._stand_ins is not None
            identity, is_fixed = id(held), is_fixed or held.dtype.host.kind in "biu"
        elif isinstance(held, Node):
            return self._visit(held, f"{name}.")
        elif _is_part(held):
            self.functions.append(held)
            if isinstance(inner := _closures.innermost(held), Node):
                self._visit(inner, f"{name}.")
            return _Function(held)
        else:
            return held
        at = self._numbers.setdefault(identity, len(self.values))
        if at == len(self.values):
            self.values.append(held)
            self.names.append(name)
        if is_fixed:
            self.fixed[at] = held
        self.places.append(place := Place(number, path, at))
        return place


class _Plans(_nest.Static):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Plans)

    __hash__ = _nest.Static.__hash__


# By the root's address.
_kept: weakref.WeakValueDictionary[int, Tree] = weakref.WeakValueDictionary()
# What each copy was joined from, so that a gradient needs no walk.
_joined: dict[int, tuple[_Look, _Split, object]] = {}


def tree_of(root: Node) -> Tree:
    tree = _kept.get(id(root))
    return tree if tree and tree._look and tree._look.is_current(root) else Tree(root)


def _split(module: Node) -> _Split:
    if (joined := _joined.get(id(module))) and joined[0].is_current(module):
        return joined[1]
    return tree_of(module).split


def _join(_: type, static: Any, leaves: dict[str, Any]) -> Any:
    plans, fixed, addresses, is_cyclic = static
    given = iter(leaves.values())
    values = [fixed[at] if at in fixed else next(given) for at in range(len(fixed) + len(leaves))]
    is_copy = not all(isinstance(x, Variable) for x in leaves.values())
    tokens = {at: object() for at in range(len(values)) if is_copy and at not in fixed}
    modules: list[Any] = [object.__new__(cls) for cls, _, _ in plans]
    new = dict(zip(addresses, (*modules, *values), strict=False))

    def filled(part: Any, stand_ins: dict[str, object]) -> Any:
        if type(part) is _Function:
            return _closures.rebound(part.held, new)
        if type(part) is not Place:
            return modules[part.module] if type(part) is _Inner else part
        if part.value in tokens:
            stand_ins[part.path] = tokens[part.value]
        return values[part.value]

    containers = []
    for module, (_, plain, links) in zip(modules, plans, strict=True):
        held, stand_ins = module.__dict__, dict[str, object]()
        held.update(plain)
        for name, structure, parts in links:
            if structure is None:
                held[name] = filled(parts[0], stand_ins)
            else:
                held[name] = _nest.unflatten(structure, [filled(x, stand_ins) for x in parts])
                containers.append(held[name])
        if tokens:
            held["_stand_ins"] = stand_ins
    root, key = modules[0], id(modules[0])
    # A function or an inner module that held the root would keep it alive for ever.
    if tokens and not addresses and not is_cyclic:
        forget = weakref.ref(root, lambda _: _joined.pop(key, None))
        _joined[key] = _Look(root, modules[1:], containers), (leaves, _Plans(static)), forget
    return root


class Parameters(tuple[Any, ...]):
    """A module's trainable variables, which know their names."""

    names: tuple[str, ...]
    # Lets an optimiser see what has been frozen or replaced since.
    _module: weakref.ref[Node] | None = None

    def __reduce__(self) -> Any:
        return Parameters.named, (dict(zip(self.names, self, strict=True)),)

    @classmethod
    def named(cls, leaves: Mapping[str, Any]) -> Parameters:
        made = cls(leaves.values())
        made.names = tuple(leaves)
        return made


def owners(nest: Any) -> list[Node]:
    """The modules that a nest has, or has the parameters of."""
    leaves = _nest.flatten(nest, lambda x: isinstance(x, Node | Parameters))[0]
    found = [x._module() if isinstance(x, Parameters) and x._module else x for x in leaves]
    return [x for x in found if isinstance(x, Node)]


_nest.register(Node, _nest.Kind(_split, _join, lambda module: module._stand_ins is None))
_nest.register(
    Parameters,
    _nest.Kind(
        lambda x: (dict(zip(x.names, x, strict=True)), _nest.Static(None)),
        lambda cls, _, leaves: Parameters.named(leaves),
        lambda _: False,
    ),
)
