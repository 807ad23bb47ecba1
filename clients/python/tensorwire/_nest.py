"""Nested containers, taken apart into leaves and put together again."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from ._errors import InvalidArgumentError

# Hashable. None for a leaf; otherwise a container's type, its keys with its factory or its static
# part, and its children.
Structure: TypeAlias = "tuple[Any, Any, tuple[Structure, ...]] | None"


class Kind(NamedTuple):
    """How an object gives its children by key, beside a static part, and is made from those."""

    split: Callable[[Any], tuple[dict[Any, Any], Static]]
    join: Callable[[type, Any, dict[Any, Any]], Any]
    # Whether a traced function is given the object itself. By default, if it holds no data.
    is_whole: Callable[[Any], bool] | None = None


class Static:
    """What is no leaf. A trace's guard looks inside, so the hash need not."""

    def __init__(self, value: Any) -> None:
        self.__wrapped__ = value

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: Any) -> bool:
        try:
            return isinstance(other, Static) and bool(self.__wrapped__ == other.__wrapped__)
        except ValueError:
            return False


_KINDS: dict[type, Kind] = {}


def register(cls: type, kind: Kind) -> None:
    _KINDS[cls] = kind
    _known_kinds.cache_clear()


def register_nest(
    cls: type, flatten: Callable[[Any], tuple[Any, Any]], unflatten: Callable[[Any, Any], Any]
) -> None:
    """Makes a class and its subclasses nests, as lists, dicts and dataclasses are.

    Args:
        cls: The container's class.
        flatten: Gives an instance's children, in a list or a dict, and whatever else it holds.
        unflatten: Makes an instance from that other part and new children, in this order.
    """

    def split(nest: Any) -> tuple[dict[Any, Any], Static]:
        children, rest = flatten(nest)
        is_keyed = isinstance(children, Mapping)
        return dict(children if is_keyed else enumerate(children)), Static((is_keyed, rest))

    def join(_: type, static: Any, children: dict[Any, Any]) -> Any:
        return unflatten(static[1], children if static[0] else list(children.values()))

    register(cls, Kind(split, join))


def attributes_of(instance: Any) -> dict[str, Any]:
    fields = getattr(instance, "__dataclass_fields__", ())
    slots = [name for name in fields if hasattr(getattr(type(instance), name, None), "__set__")]
    held = {name: getattr(instance, name) for name in slots if hasattr(instance, name)}
    return {**held, **getattr(instance, "__dict__", {})}


def _split_dataclass(nest: Any) -> tuple[dict[Any, Any], Static]:
    held = attributes_of(nest)
    fixed = [field.name for field in dataclasses.fields(nest) if field.metadata.get("static")]
    return held, Static({name: held.pop(name) for name in fixed})


def _join_dataclass(cls: type, static: Any, children: dict[Any, Any]) -> Any:
    made: Any = object.__new__(cls)
    for name, value in {**children, **static}.items():
        object.__setattr__(made, name, value)
    return made


def _find_kind(cls: type) -> Kind | None:
    """None for a leaf, a list, a tuple or a dict."""
    kind = next((_KINDS[base] for base in cls.__mro__ if base in _KINDS), None)
    if (
        kind
        or not dataclasses.is_dataclass(cls)
        or issubclass(cls, list | tuple | dict | enum.Enum)
    ):
        return kind
    is_ours = cls.__module__.partition(".")[0] == __package__
    return None if is_ours else Kind(_split_dataclass, _join_dataclass)


_known_kinds = functools.lru_cache(1024)(_find_kind)
kind_of: Callable[[Any], Kind | None] = _known_kinds


def flatten(nest: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    """`is_leaf` is asked about containers other than lists, tuples and dicts."""
    leaves: list[Any] = []
    return leaves, _take_apart(nest, leaves, is_leaf)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _put_together(structure, iter(leaves))


def outline(structure: Structure) -> Structure:
    """Without the static parts, which hold a module's frozen weights."""
    if structure is None:
        return None
    cls, extra, children = structure
    return cls, extra and (extra[0], None), tuple(map(outline, children))


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    leaves, structure = flatten(nest)
    return unflatten_like(structure, map(function, leaves), nest)


def map_batch(function: Callable[[Any], Any], nest: Any) -> Any:
    """For a dataset's nests, in which a list is one leaf and None stays."""
    if isinstance(nest, dict):
        return {key: map_batch(function, item) for key, item in nest.items()}
    if isinstance(nest, tuple):
        items = [map_batch(function, item) for item in nest]
        return type(nest)(*items) if hasattr(nest, "_fields") else tuple(items)
    return None if nest is None else function(nest)


def _keyed(structure: Structure) -> Iterable[tuple[Any, Structure]]:
    """The children of a container, each with its index or key."""
    _, extra, children = structure or (None, None, ())
    return enumerate(children) if extra is None else zip(extra[0], children, strict=True)


def _items(nest: Any) -> Any:
    """What a container's keys or indices look up."""
    kind = kind_of(type(nest))
    return kind.split(nest)[0] if kind else nest


def _nodes(structure: Structure, nest: Any, found: list[Any]) -> list[tuple[Any, Any]]:
    """Adds each container after its structure, outermost first."""
    if structure is not None:
        found.append((structure, nest))
        if any(structure[2]):
            items = _items(nest)
            for key, child in _keyed(structure):
                if child:
                    _nodes(child, items[key], found)
    return found


def containers(structure: Structure, nest: Any) -> list[Any]:
    """The parts of `nest` where `structure` has containers that can change, outermost first."""
    return [x for node, x in _nodes(structure, nest, []) if not issubclass(node[0], tuple)]


def attributes(structure: Structure, nest: Any) -> list[tuple[type, Any]]:
    """For each container of another class: that class, and what it holds beside its children."""
    return [
        (type(each), node[1][1] if kind_of(node[0]) else _beside_items(each))
        for node, each in _nodes(structure, nest, [])
        if node[0] not in (list, tuple, dict)
    ]


def unflatten_like(structure: Structure, leaves: Iterable[Any], nest: Any) -> Any:
    """A copy of `nest` with other leaves, whose containers keep their attributes."""
    copy = unflatten(structure, leaves)
    held = {
        at: _beside_items(each)
        for at, (node, each) in enumerate(_nodes(structure, nest, []))
        if node[0] not in (list, tuple, dict) and not kind_of(node[0])
    }
    for at, (_, each) in enumerate(_nodes(structure, copy, []) if held else ()):
        if held.get(at):
            vars(each).update(held[at])
    return copy


def _beside_items(container: Any) -> dict[str, Any]:
    # Some dicts mirror their items as attributes.
    items = container if isinstance(container, dict) else ()
    held = vars(container) if type(container).__dictoffset__ else {}
    return {name: value for name, value in held.items() if name not in items}


def paths(structure: Structure) -> list[tuple[Any, ...]]:
    """For each leaf, the indices and keys that lead to it."""
    if structure is None:
        return [()]
    return [(key, *path) for key, child in _keyed(structure) for path in paths(child)]


def flatten_like(
    structure: Structure, nest: Any, subject: str, may_lack: bool = False
) -> list[Any]:
    """The parts of `nest` where `structure` has leaves. `subject` names it if they differ.

    With `may_lack`, a parameter that a module has frozen since gives None.
    """
    if structure is None:
        return [nest]
    extra, count = structure[1], len(structure[2])
    if kind := kind_of(type(nest)):
        # A dict does as well for a module, and so does a list for its parameters.
        if extra is None and kind.is_whole and not isinstance(nest, tuple):
            raise InvalidArgumentError(f"{subject} is a module's, so give the module, not a list")
        nest = nest if extra is None else kind.split(nest)[0]
        if may_lack and kind.is_whole and extra and not nest.keys().isdisjoint(extra[0]):
            nest = {**dict.fromkeys(extra[0]), **nest}
    elif extra and issubclass(structure[0], tuple) and isinstance(nest, list | tuple):
        nest = dict(zip(extra[0], nest, strict=True)) if len(nest) == count else nest
    if extra is None and not (isinstance(nest, list | tuple) and len(nest) == count):
        raise InvalidArgumentError(f"{subject} needs a sequence of {count}, got {_summary(nest)}")
    if extra is not None and not (isinstance(nest, dict) and set(nest) == set(extra[0])):
        if kind and may_lack and (new := [key for key in nest if key not in extra[0]]):
            raise InvalidArgumentError(
                f"{subject} has {new}, which the optimiser was not given; make it after unfreezing"
            )
        needs = f"a dict with keys {list(extra[0])}"
        raise InvalidArgumentError(f"{subject} needs {needs}, got {_summary(nest)}")
    if not any(structure[2]):
        return list(nest) if extra is None else [nest[key] for key in extra[0]]
    keyed = _keyed(structure)
    return [x for key, child in keyed for x in flatten_like(child, nest[key], subject, may_lack)]


def _summary(nest: Any) -> str:
    if isinstance(nest, dict):
        return f"keys {list(nest)}"
    return f"{len(nest)}" if isinstance(nest, list | tuple) else f"a {type(nest).__name__}"


def _take_apart(nest: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] | None) -> Structure:
    if kind := kind_of(type(nest)):
        if not (is_leaf and is_leaf(nest)):
            items, static = kind.split(nest)
            children = [_take_apart(item, leaves, is_leaf) for item in items.values()]
            return type(nest), (tuple(items), static), tuple(children)
    elif isinstance(nest, list | tuple):
        return type(nest), None, tuple([_take_apart(item, leaves, is_leaf) for item in nest])
    elif isinstance(nest, dict):
        extra = (tuple(nest), nest.default_factory if isinstance(nest, defaultdict) else None)
        return type(nest), extra, tuple([_take_apart(x, leaves, is_leaf) for x in nest.values()])
    leaves.append(nest)
    return None


def _put_together(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, extra, children = structure
    items = [_put_together(child, leaves) for child in children]
    if extra is None:
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    pairs = zip(extra[0], items, strict=True)
    if registered := kind_of(kind):
        return registered.join(kind, extra[1].__wrapped__, dict(pairs))
    return kind(extra[1], pairs) if defaultdict in kind.__mro__ else kind(pairs)
