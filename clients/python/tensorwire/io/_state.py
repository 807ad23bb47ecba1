"""What a `state_dict` gives, as named tensors and a JSON record of all else. Nothing is pickled."""

from __future__ import annotations

import base64
import collections
import functools
import io
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .. import _errors
from .._dtypes import BY_NAME
from .._tensor import Tensor

# A kind, its contents and, if the value's class is another than the kind's, that class's name.
Record: TypeAlias = "list[Any]"

_SCALARS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    type(None): (lambda x: x, lambda x: x),
    bool: (bool, bool),
    # Python limits the decimal digits that it converts.
    int: (hex, lambda text: int(text, 16)),
    float: (float.hex, float.fromhex),
    complex: (complex.__repr__, complex),
    str: (str.__str__, str),
    bytes: (bytes.hex, bytes.fromhex),
    bytearray: (bytearray.hex, bytearray.fromhex),
}
_COLLECTIONS: list[type] = [list, tuple, set, frozenset, collections.deque]
_MAPPINGS: list[type] = [
    collections.OrderedDict,
    collections.Counter,
    collections.defaultdict,
    dict,
]
_KINDS = {kind.__name__: kind for kind in [*_SCALARS, *_COLLECTIONS, *_MAPPINGS]}


def record_of(value: Any, name: str, tensors: list[tuple[str, Any]]) -> Record:
    """Adds the value's tensors and arrays to `tensors`."""
    if isinstance(value, Tensor):
        tensors.append((name, value))
        return ["tensor", name]
    if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        return _array_record(value, name, tensors)
    kind = next((x for x in _KINDS.values() if isinstance(value, x)), None)
    if kind in _SCALARS:
        contents = _SCALARS[kind][0](value)
    elif kind in _COLLECTIONS:
        items = [record_of(item, f"{name}/{at}", tensors) for at, item in enumerate(value)]
        contents = [items, getattr(value, "_fields", getattr(value, "maxlen", None))]
    elif isinstance(value, Mapping):
        kind, contents = kind or dict, _mapping_contents(value, name, tensors)
    else:
        raise _unsavable(name, f"a {type(value).__name__}")
    return [kind.__name__, contents] + ([] if type(value) is kind else [type(value).__name__])


def _unsavable(name: str, what: str) -> Exception:
    return _errors.DTypeError(
        f"save: {name!r} is {what}, which could not be restored; a state_dict may hold tensors, "
        "arrays, numbers, strings, bytes and None, in dicts, lists, tuples, sets and deques"
    )


def _array_record(value: Any, name: str, tensors: list[tuple[str, Any]]) -> Record:
    is_scalar = isinstance(value, np.generic)
    if value.dtype.isnative and value.dtype.name in BY_NAME:
        tensors.append((name, value))
        return ["array", [name, is_scalar]]
    if value.dtype.hasobject:
        raise _unsavable(name, f"an array of dtype {value.dtype}")
    file = io.BytesIO()
    np.save(file, value, allow_pickle=False)
    return ["npy", [base64.b64encode(file.getvalue()).decode(), is_scalar]]


def _mapping_contents(value: Mapping[Any, Any], name: str, tensors: list[tuple[str, Any]]) -> Any:
    pairs = []
    for at, (key, item) in enumerate(value.items()):
        path = f"{name}/{key}"
        pairs.append([record_of(key, f"{name}/.key{at}", tensors), record_of(item, path, tensors)])
        # So that other readers of the checkpoint see the likes of an epoch or a loss.
        if type(item) in (bool, float) or (type(item) is int and -(2**63) <= item < 2**63):
            tensors.append((path, np.asarray(item)))
    factory = getattr(value, "default_factory", None)
    return [pairs, next((name for name, kind in _KINDS.items() if kind is factory), None)]


def value_of(record: Record, like: Any, tensor: Callable[[str], Tensor]) -> Any:
    """`like` is what is in its place now, and lends the classes that a record cannot hold."""
    name, contents, *subclass = record
    if name == "tensor":
        return tensor(contents)
    if name in ("array", "npy"):
        source, is_scalar = contents
        if name == "array":
            array = np.array(tensor(source).numpy())
        else:
            array = np.load(io.BytesIO(base64.b64decode(source)), allow_pickle=False)
        return array[()] if is_scalar else array
    kind = _KINDS[name]
    made: Any = type(like) if subclass == [type(like).__name__] and isinstance(like, kind) else kind
    if kind in _SCALARS:
        value = _SCALARS[kind][1](contents)
        return value if made is kind else made(value)
    parts, extra = contents
    if kind in _MAPPINGS:
        known = like if isinstance(like, Mapping) else {}
        keyed = [(value_of(key, None, tensor), part) for key, part in parts]
        items = {key: value_of(part, known.get(key), tensor) for key, part in keyed}
        if kind is collections.defaultdict:
            return made(getattr(like, "default_factory", _KINDS.get(extra)), items)
        return made(items)
    others = [*like, None] if isinstance(like, list | tuple | collections.deque) else [None]
    values = [value_of(x, others[min(at, len(others) - 1)], tensor) for at, x in enumerate(parts)]
    if kind is collections.deque:
        return made(values, extra)
    if extra is None:
        return made(values)
    if getattr(made, "_fields", None) != tuple(extra):
        made = _namedtuple(subclass[0], tuple(extra))
    return made(*values)


@functools.lru_cache(maxsize=256)
def _namedtuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)


def unrecorded_value(name: str, like: Any, stored: list[str], read: Callable[[str], Any]) -> Any:
    """From a checkpoint of release 0.1.0, which has only names: `stored` has those under `name`."""
    if name in stored:
        return _leaf_like(like, read(name))
    known: dict[Any, Any] = {}
    if isinstance(like, Mapping | list | tuple):
        known = dict(like) if isinstance(like, Mapping) else dict(enumerate(like))
    keys = {str(key): key for key in known}
    is_flat = any("/" in key for key in keys)
    groups: dict[str, list[str]] = {}
    for each in stored:
        steps = each[len(name) + 1 :].split("/")
        # A key may have slashes of its own.
        starts = ("/".join(steps[:count]) for count in range(len(steps), 0, -1))
        new_key = "/".join(steps) if is_flat else steps[0]
        groups.setdefault(next((x for x in starts if x in keys), new_key), []).append(each)
    is_indexed = groups.keys() == set(map(str, range(len(groups))))
    if isinstance(like, Mapping) or not is_indexed:
        # What was empty left no name behind.
        empty = [x for x in keys if known[keys[x]] is None or _is_empty(known[keys[x]])]
        order = [x for x in {**keys, **groups} if x in groups or x in empty]
    else:
        order = list(map(str, range(len(groups))))
    items = {
        keys.get(x, x): unrecorded_value(f"{name}/{x}", known.get(keys.get(x)), groups[x], read)
        if x in groups
        else known[keys[x]]
        for x in order
    }
    if isinstance(like, collections.defaultdict):
        return type(like)(like.default_factory, items)
    if isinstance(like, Mapping) or not (is_indexed or isinstance(like, list | tuple)):
        return type(like)(items) if isinstance(like, dict) else items
    if hasattr(like, "_fields"):
        return type(like)(*items.values())
    return type(like)(items.values()) if isinstance(like, list | tuple) else list(items.values())


def _is_empty(nest: Any) -> bool:
    if not isinstance(nest, dict | list | tuple):
        return False
    return all(map(_is_empty, nest.values() if isinstance(nest, dict) else nest))


def _leaf_like(like: Any, stored: Any) -> Any:
    if isinstance(stored, bytes):
        return stored if isinstance(like, bytes) else stored.decode(errors="surrogateescape")
    if isinstance(stored, np.ndarray):
        is_text = isinstance(like, np.ndarray) and like.dtype.kind == "U"
        return np.char.decode(stored.astype("S"), "utf-8") if is_text else stored
    if isinstance(like, Tensor):
        return stored
    if isinstance(like, np.ndarray | np.generic) or stored.ndim > 0:
        return stored.numpy()
    return stored.numpy().item()
