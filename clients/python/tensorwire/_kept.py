"""Tensors and variables that the server keeps under names, for any of a tenant's sessions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import _dispatch, _errors, _nest
from ._connect import default_session
from ._handle import ids_in
from ._module_tree import Node, Tree
from ._session import Session
from ._spec import TensorSpec
from ._tensor import Tensor, to_tensor
from ._variable import Variable
from .nn._weights import listed


class Kept(NamedTuple):
    """What is kept under a name. `tensors` has their specs by path."""

    name: str
    bytes: int
    tensors: dict[str, TensorSpec]


def keep(name: str, value: Any, overwrite: bool = False) -> None:
    """Keeps a tensor, a variable, a module or a nest of them on the server, for `attach`.

    Nothing is copied, so later assignments to the variables are kept too.
    """
    import json

    found: list[tuple[str, Any]] = []
    nesting = json.dumps(_nesting_of(value, (), found), allow_nan=False)
    session = _dispatch.session_of([x for _, x in found])
    tensors = [x if isinstance(x, Tensor) else to_tensor(x, None, session) for _, x in found]
    pairs = list(zip([path for path, _ in found], ids_in(session, tensors), strict=True))
    session.channel.ask("keep", name, pairs, {"nesting": nesting, "overwrite": bool(overwrite)})
    if any(isinstance(x, Variable) for x in tensors):
        session._share()


def kept() -> list[Kept]:
    """All that this tenant keeps, sorted by name."""
    session = default_session()

    def spec(fields: dict[str, Any]) -> TensorSpec:
        found = session.spec_from_wire(fields)
        return TensorSpec(found.shape, found.dtype)

    return [
        Kept(each["name"], int(each["bytes"]), {x["path"]: spec(x) for x in each["tensors"]})
        for each in session.channel.ask("kept")
    ]


def attach(name: str, model: Any = None) -> Any:
    """Gives what was kept, with no copy. A module comes back as a dict by dotted paths.

    With a `model`, that module's variables become the kept ones, and it is returned. If any does
    not fit, nothing changes. Make optimisers afterwards.
    """
    import json

    if model is not None and not isinstance(model, Node):
        raise _errors.DTypeError(f"attach: needs a tw.nn.Module, got a {type(model).__name__}")
    tree = None if model is None else Tree(model)
    session = _dispatch.session_of(tree.values if tree else [])
    if session.traces:
        raise _errors.FailedPreconditionError("attach: call it outside the traced function")
    [entry] = session.channel.ask("kept", name)
    tensors = _attached(session, name, entry["tensors"])
    if tree:
        _rebind(session, name, tree, tensors)
        return model
    return _nested(json.loads(entry["nesting"]), tensors) if entry["nesting"] else tensors


def forget(name: str) -> None:
    """Removes a name. Its memory is freed once no session is attached."""
    default_session().channel.ask("forget", name)


def _nesting_of(value: Any, path: tuple[Any, ...], found: list[tuple[str, Any]]) -> Any:
    """Adds the tensors to `found`. docs/protocol.md has the format."""
    name = ".".join(map(str, path))
    if isinstance(value, Tensor | np.ndarray | np.generic):
        found.append((name, value))
        return name
    if isinstance(value, Node):
        tree = Tree(value)
        value = {key: tree.values[at] for key, at in tree.numbers_by_name().items()}
    elif kind := _nest.kind_of(type(value)):
        value = kind.split(value)[0]
    if isinstance(value, list | tuple):
        items = [_nesting_of(x, (*path, at), found) for at, x in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict) and all(isinstance(key, str | int) for key in value):
        return {"dict": [[key, _nesting_of(x, (*path, key), found)] for key, x in value.items()]}
    if isinstance(value, str | int | float | None):
        return {"value": value}
    raise _errors.DTypeError(
        f"keep: {name or 'the value'} is a {type(value).__name__}; it takes tensors, modules and "
        "nests of them, with strings or integers as keys. Of an optimiser, keep its state_dict()"
    )


def _nested(nesting: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(nesting, str):
        return tensors[nesting]
    if isinstance(nesting, list):
        return [_nested(each, tensors) for each in nesting]
    if "dict" in nesting:
        return {key: _nested(each, tensors) for key, each in nesting["dict"]}
    return tuple(_nested(nesting["tuple"], tensors)) if "tuple" in nesting else nesting["value"]


def _attached(session: Session, name: str, listing: list[dict[str, Any]]) -> dict[str, Tensor]:
    """A tied variable is one object."""
    paths = [each["path"] for each in listing]
    first = session.channel.reserve_ids(len(paths))
    made = [Tensor._wrap(session.spec_from_wire(x), id) for id, x in enumerate(listing, first)]
    answers = session.channel.ask("attach", first, name, paths)
    for at, answer in enumerate(answers):
        made[at]._spec = session.spec_from_wire(answer)
        if answer["variable"]:
            made[at].__class__ = Variable
            made[at] = made[answer["first"]]
            session._share()
    return dict(zip(paths, made, strict=True))


def _rebind(session: Session, name: str, tree: Tree, tensors: dict[str, Tensor]) -> None:
    """The objects stay, so whatever else refers to them follows."""
    ids_in(session, tree.values)
    numbers, unfit = tree.numbers_by_name(), []
    chosen: dict[int, str] = {}
    takers: dict[int, str] = {}
    for path in filter(numbers.__contains__, tensors):
        own, new = tree.values[numbers[path]], tensors[path]
        first, taker = chosen.setdefault(numbers[path], path), takers.setdefault(id(new), path)
        if not (isinstance(new, Variable) and isinstance(own, Variable)):
            unfit.append(f"{path} is no variable")
        elif (new.dtype, new.shape) != (own.dtype, own.shape):
            unfit.append(f"{path} is {new.dtype} {new.shape} and needs {own.dtype} {own.shape}")
        elif tensors[first] is not new:
            unfit.append(f"{path} is tied to {first} only in the model")
        elif numbers[taker] != numbers[path]:
            unfit.append(f"{path} is tied to {taker}, but not in the model")
    lists = {
        "missing": [path for at, path in enumerate(tree.names) if at not in chosen],
        "unexpected": [path for path in tensors if path not in numbers],
        "misshapen": unfit,
    }
    if lines := "".join(f"\n  {kind}: {listed(paths)}" for kind, paths in lists.items() if paths):
        raise _errors.InvalidArgumentError(f"attaching {name!r} changed nothing:{lines}")
    session._rebindings += 1
    for own, new in [(tree.values[at], tensors[path]) for at, path in chosen.items()]:
        own._id, new._id, own.__del__, new.__del__ = new._id, own._id, new.__del__, own.__del__
        own._spec = new._spec
