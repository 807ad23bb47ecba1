"""Loads and saves named tensors."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _devices, _dispatch, _errors, _nest
from .._connect import default_session
from .._dtypes import BY_NAME, DType
from .._handle import require_session
from .._module_tree import Node, Tree
from .._progress import on_server, showing
from .._session import PendingSpec, Session
from .._tensor import Tensor, to_tensor
from ._files import Uri, as_uri


class CheckpointReader:
    """Lists a checkpoint of any format, and reads its tensors one by one.

    Attributes:
        uri: What was opened, in full. For a folder, that is its latest checkpoint.
        format: "tensorflow", "safetensors", "gguf", "npz" or "npy".
        metadata: The `__metadata__` of safetensors, or GGUF's, in which all but text is JSON.
    """

    def __init__(
        self, uri: Uri, *, _session: Session | None = None, _exclude: Iterable[str] = ()
    ) -> None:
        self._session = _session or default_session()
        found = self._session.channel.ask("inspect", as_uri(uri), {"exclude": list(_exclude)})
        self.uri: str = found["uri"]
        self.format: str = found["format"]
        self.metadata: dict[str, str] = found["metadata"]
        self._names_to_load: list[str] = found["names"]
        self._listing = found["listing"]
        self._stored = {fields["name"]: fields for fields in found["tensors"]}

    def __repr__(self) -> str:
        return f"<CheckpointReader of {len(self._stored)} tensors in {self.uri}>"

    def has_tensor(self, name: str) -> bool:
        return name in self._stored

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(map(int, fields["shape"])) for name, fields in self._stored.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType | str]:
        """A dtype that no tensor can have is given by its name, such as "string"."""
        return {name: BY_NAME.get(x["dtype"], x["dtype"]) for name, x in self._stored.items()}

    def get_tensor(self, name: str) -> Tensor | bytes | NDArray[np.object_]:
        """A tensor. A string comes as bytes, and several as a NumPy array of bytes."""
        if self._stored.get(name, {}).get("dtype") != "string":
            return self._load([name])[name]
        options = {"listing": self._listing}
        found = self._session.channel.ask("load_strings", self.uri, name, options)
        joined, ends = found["bytes"]["data"], itertools.accumulate(found["lengths"], initial=0)
        strings = [bytes(joined[start:end]) for start, end in itertools.pairwise(ends)]
        shape = list(map(int, found["shape"]))
        return np.array(strings, dtype=object).reshape(shape) if shape else strings[0]

    def _load(self, names: list[str]) -> dict[str, Tensor]:
        session = self._session
        options = {"listing": self._listing, "device": _devices.scope.get()}
        first = session.channel.reserve_ids(len(names))
        made = [Tensor._wrap(PendingSpec(session), first + at) for at in range(len(names))]
        with showing(f"loading {self.uri}", on_server(session)):
            specs = session.channel.ask("load", first, self.uri, names, options)
        for tensor, spec in zip(made, specs, strict=True):
            tensor._spec = session.spec_from_wire(spec)
        return dict(zip(names, made, strict=True))


def as_names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def load(
    uri: Uri, names: Iterable[str] | None = None, *, exclude: Iterable[str] = ()
) -> dict[str, Tensor]:
    """The tensors of a file, or of a TensorFlow checkpoint's prefix or folder, by name.

    Args:
        uri: The server's URI or path.
        names: The tensors to load; by default, all.
        exclude: Names to leave out. An entry that no tensor can hold, such as a string, is an
            error unless it is left out.
    """
    excluded = as_names(exclude)
    reader = CheckpointReader(uri, _exclude=excluded)
    if names is None:
        return reader._load(reader._names_to_load)
    return reader._load([name for name in as_names(names) if name not in excluded])


def named_leaves(nest: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """Keys and indices are joined with slashes. A lone leaf is named as NumPy would name it."""
    is_other_mapping = isinstance(nest, Mapping) and not isinstance(nest, dict)
    leaves, structure = _nest.flatten(dict(nest) if is_other_mapping else nest, _keeps_own_state)
    named = []
    for path, leaf in zip(_nest.paths(structure), leaves, strict=True):
        start = (prefix, *path) if prefix else path
        if isinstance(leaf, Node):
            named += [((*start, name), x) for name, x in Tree(leaf).by_name().items()]
        else:
            named.append((start or ("arr_0",), leaf))
    return [("/".join(map(str, path)), leaf) for path, leaf in named]


def _keeps_own_state(container: Any) -> bool:
    """A module has its frozen variables and its buffers saved too."""
    return hasattr(container, "load_state_dict")


def _as_saved(name: str, leaf: object, session: Session) -> Tensor | dict[str, object]:
    if isinstance(leaf, Tensor):
        return require_session(leaf, session)
    if isinstance(leaf, str | bytes):
        return {"shape": [], "strings": [leaf]}
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "SUOT":
        strings = leaf.ravel().tolist()
        if all(isinstance(item, str | bytes) for item in strings):
            return {"shape": leaf.shape, "strings": strings}
    # A Python float would be rounded to the default float.
    exact = np.asarray(leaf) if isinstance(leaf, float | complex) else leaf
    try:
        return to_tensor(exact, None, session)
    except _errors.InvalidArgumentError as error:
        raise type(error)(f"save: {name!r}: {error}") from None


def send(
    session: Session, head: tuple[Any, ...], leaves: list[tuple[str, Any]], **options: Any
) -> str:
    """Sends a command that saves. `head` is its name, its URI and anything before its tensors."""
    values = [(name, _as_saved(name, leaf, session)) for name, leaf in leaves]
    pairs = [(name, x._id if isinstance(x, Tensor) else x) for name, x in values]
    # A step that failed unnoticed must not replace a good checkpoint.
    session.sync()
    with showing(f"saving {head[1]}", on_server(session)):
        return str(session.channel.ask(*head, pairs, options))


def save(
    uri: Uri,
    tensors: Any,
    format: Literal["tensorflow", "safetensors", "npz", "npy"] | None = None,
    *,
    shard_bytes: int | None = None,
    metadata: Mapping[str, str] | None = None,
) -> str:
    """Saves all at once or not at all, and gives the URI in full.

    Args:
        uri: The server's URI or path; for "tensorflow", a prefix. A name that ends in
            `.safetensors.index.json` saves in shards.
        tensors: Tensors, variables or arrays, in nests whose keys are joined with slashes.
        format: By default, that of the extension: `.safetensors`, `.npz` or `.npy`.
        shard_bytes: The most in one shard, unless a tensor is larger; by default 4G.
        metadata: Text to keep in the `__metadata__` of safetensors, such as `{"format": "pt"}`.
    """
    leaves = named_leaves(tensors)
    head = ("save", as_uri(uri))
    notes = None if metadata is None else dict(metadata)
    if notes and not all(isinstance(text, str) for pair in notes.items() for text in pair):
        raise _errors.DTypeError(f"save: metadata must have only strings, got {notes}")
    options = {"format": format, "shard_bytes": shard_bytes, "metadata": notes}
    return send(_dispatch.session_of([leaf for _, leaf in leaves]), head, leaves, **options)
