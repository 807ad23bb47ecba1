"""Nested lists, tuples and dicts, taken apart into leaves and put together again."""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from ._errors import InvalidArgumentError

# Hashable. None for a leaf; otherwise a container's type, its keys or factory, and its children.
Structure: TypeAlias = "tuple[Any, Any, tuple[Structure, ...]] | None"


def flatten(nest: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _take_apart(nest, leaves)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _put_together(structure, iter(leaves))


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


def containers(structure: Structure, nest: Any) -> list[Any]:
    """The parts of `nest` where `structure` has lists and dicts, outermost first."""
    inner = [x for key, child in _keyed(structure) for x in containers(child, nest[key])]
    return inner if structure is None or issubclass(structure[0], tuple) else [nest, *inner]


def attributes(structure: Structure, nest: Any) -> list[tuple[type, dict[str, Any]]]:
    """For each container of a subclass: its class, and what it holds beside its items."""
    return [(type(each), _beside_items(each)) for each in _of_subclasses(structure, nest)]


def unflatten_like(structure: Structure, leaves: Iterable[Any], nest: Any) -> Any:
    """A copy of `nest` with other leaves, whose containers keep their attributes."""
    copy = unflatten(structure, leaves)
    for old, new in zip(*(_of_subclasses(structure, x) for x in (nest, copy)), strict=True):
        if held := _beside_items(old):
            vars(new).update(held)
    return copy


def _beside_items(container: Any) -> dict[str, Any]:
    # Some dicts mirror their items as attributes.
    items = container if isinstance(container, dict) else ()
    held = vars(container) if type(container).__dictoffset__ else {}
    return {name: value for name, value in held.items() if name not in items}


def _of_subclasses(structure: Structure, nest: Any) -> list[Any]:
    return [functools.reduce(operator.getitem, path, nest) for path in _subclass_paths(structure)]


@functools.lru_cache(256)
def _subclass_paths(structure: Structure) -> list[tuple[Any, ...]]:
    inner = [(key, *path) for key, child in _keyed(structure) for path in _subclass_paths(child)]
    return inner if structure is None or structure[0] in (list, tuple, dict) else [(), *inner]


def paths(structure: Structure) -> list[tuple[Any, ...]]:
    """For each leaf, the indices and keys that lead to it."""
    if structure is None:
        return [()]
    return [(key, *path) for key, child in _keyed(structure) for path in paths(child)]


def flatten_like(structure: Structure, nest: Any, subject: str) -> list[Any]:
    """The parts of `nest` where `structure` has leaves. `subject` names it if they differ."""
    if structure is None:
        return [nest]
    extra, count = structure[1], len(structure[2])
    if extra is None and not (isinstance(nest, list | tuple) and len(nest) == count):
        raise InvalidArgumentError(f"{subject} needs a sequence of {count}, got {_summary(nest)}")
    if extra is not None and not (isinstance(nest, dict) and set(nest) == set(extra[0])):
        needs = f"a dict with keys {list(extra[0])}"
        raise InvalidArgumentError(f"{subject} needs {needs}, got {_summary(nest)}")
    return [x for key, child in _keyed(structure) for x in flatten_like(child, nest[key], subject)]


def _summary(nest: Any) -> str:
    if isinstance(nest, dict):
        return f"keys {list(nest)}"
    return f"{len(nest)}" if isinstance(nest, list | tuple) else f"a {type(nest).__name__}"


def _take_apart(nest: Any, leaves: list[Any]) -> Structure:
    if isinstance(nest, list | tuple):
        return type(nest), None, tuple([_take_apart(item, leaves) for item in nest])
    if isinstance(nest, dict):
        extra = (tuple(nest), nest.default_factory if isinstance(nest, defaultdict) else None)
        return type(nest), extra, tuple([_take_apart(item, leaves) for item in nest.values()])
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
    return kind(extra[1], pairs) if defaultdict in kind.__mro__ else kind(pairs)
