"""Datasets, which are shuffled, mapped, batched, read and written on the server."""

from __future__ import annotations

import collections
import itertools
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import _devices, _dispatch, _errors, _nest, _transfer
from ._connect import default_session
from ._creation import asarray
from ._handle import Remote, ids_in
from ._progress import on_server, showing
from ._sealed import Sealed
from ._session import as_shape
from ._spec import TensorSpec
from ._tensor import Tensor, to_tensor
from ._tracing import Trace
from .io._checkpoints import as_names
from .io._files import Uri, as_uri

__all__ = ["Dataset", "DatasetSpec", "from_sequences", "from_tensor_slices", "load"]

# Elements asked for at once. The server gives fewer if they are large.
_FIRST_GROUP, _LATER_GROUPS = 16, 256


@dataclass(frozen=True)
class DatasetSpec:
    """What is known of a dataset without its elements."""

    element_spec: Any


class Dataset(Sealed):
    """A sequence of elements, each a tensor or a nest of them. Every `for` is a new pass over it.

    `from_tensor_slices` and `load` make one. Its methods give new datasets, and leave it as it is.
    """

    def __init__(self, remote: Remote, layout: Any, facts: dict[str, Any]) -> None:
        """`layout` is nested as an element is, with the index of each tensor in its place."""
        self._remote, self._layout = remote, layout
        self._length = None if facts["length"] is None else int(facts["length"])
        self._is_endless = facts["endless"]
        self._components = [
            TensorSpec(as_shape(x["shape"]), x["dtype"]) for x in facts["components"]
        ]

    @property
    def element_spec(self) -> Any:
        """A `TensorSpec` for each tensor, nested as an element is."""
        return _nest.map_batch(self._components.__getitem__, self._layout)

    @property
    def spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)

    def shuffle(
        self,
        buffer_size: int | None = None,
        seed: int | None = None,
        *,
        reshuffle_each_iteration: bool = True,
    ) -> Dataset:
        """The elements in random order, which is another on each pass.

        Args:
            buffer_size: Draw each from only this many upcoming elements; by default, from all.
            seed: Fixes the order of every pass. By default it is drawn from `tw.random`.
            reshuffle_each_iteration: If false, every pass has the order of the first.
        """
        reshuffle = bool(reshuffle_each_iteration)
        return self._transformed("shuffle", buffer_size=buffer_size, seed=seed, reshuffle=reshuffle)

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Dataset:
        """Stacks runs of elements. The last batch may be smaller, unless it is dropped."""
        return self._transformed(
            "batch", batch_size=batch_size, drop_remainder=bool(drop_remainder)
        )

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = 0,
        drop_remainder: bool = False,
        *,
        pad_to_multiple_of: int = 1,
    ) -> Dataset:
        """`batch`, for elements whose sizes differ. Each is padded at its ends.

        `padded_shapes` and `padding_values` are nested as an element is. One value serves a whole
        part, and a dict may leave keys out.

        Args:
            padded_shapes: Lists of sizes. None is the greatest size in each batch.
            padding_values: The numbers to pad with.
            pad_to_multiple_of: Rounds those greatest sizes up, so that there are fewer shapes.
        """
        session, values = self._remote.session, []
        shapes = _per_component(self._layout, padded_shapes, "padded_shapes")
        given = _per_component(self._layout, padding_values, "padding_values")
        for value, spec in zip(given, self._components, strict=True):
            value = 0 if value is None else value
            array, _ = _transfer.to_array(value, {type(value)}, spec.dtype, session)
            if spec.dtype.host.kind in "iu" and not np.array_equal(array, value):
                raise _errors.DTypeError(f"padded_batch: cannot pad {spec.dtype} with {value}")
            values.append(_transfer.to_fields(array, spec.dtype))
        return self._transformed(
            "padded_batch",
            {"shapes": _dispatch.as_attr(shapes, "padded_batch"), "values": values},
            batch_size=batch_size,
            drop_remainder=bool(drop_remainder),
            multiple=pad_to_multiple_of,
        )

    def map(self, function: Callable[..., Any], *, seed: int | None = None) -> Dataset:
        """What `function` gives for each element. It is traced once, and runs on the server.

        A tuple's items are its arguments. It sees the values that its variables have now.

        Args:
            function: Takes an element, and gives a tensor or a nest of them.
            seed: Fixes the function's draws on every pass. By default it is drawn from `tw.random`.
        """
        trace, layout = self._traced(function)
        options = {"function": trace.id, "structure": _to_wire(layout)}
        made = self._transformed("map", options, seed=seed)
        made._layout = layout
        return made

    def filter(self, predicate: Callable[..., Any], *, seed: int | None = None) -> Dataset:
        """The elements for which `predicate` gives a true scalar. It runs as a `map` does."""
        trace, _ = self._traced(predicate)
        return self._transformed("filter", {"function": trace.id}, seed=seed)

    def shard(self, num_shards: int, index: int, drop_remainder: bool = False) -> Dataset:
        """Every `num_shards`th element from `index` on: one worker's share.

        With `drop_remainder`, all shards are equally long, as workers that step together need.
        """
        whole = bool(drop_remainder)
        return self._transformed("shard", num_shards=num_shards, index=index, drop_remainder=whole)

    def prefetch(self, buffer_size: int = 16) -> Dataset:
        """The same elements. The server makes this many ahead, while the loop does its work."""
        return self._transformed("prefetch", buffer_size=buffer_size)

    def repeat(self, count: int | None = None) -> Dataset:
        """`count` passes one after another; by default, without end."""
        return self._transformed("repeat", count=count)

    def take(self, count: int) -> Dataset:
        """The first `count` elements, or all if there are fewer.

        Of a shuffled dataset they are the same elements on every pass, in a new order, so `take`
        and `skip` split it.
        """
        return self._transformed("take", count=count)

    def skip(self, count: int) -> Dataset:
        """All but the elements that `take(count)` gives."""
        return self._transformed("skip", count=count)

    def save(self, uri: Uri, compression: Literal["GZIP", "SNAPPY"] | None = None) -> None:
        """Writes one pass to a folder in the server's storage, for `load` or for TensorFlow.

        A dataset that is already there is replaced all at once, or not at all.
        """
        session = self._remote.session
        session.sync()
        options = {"compression": str(compression).upper() if compression else None}
        with showing(f"saving {uri}", on_server(session)):
            session.channel.ask("save_dataset", self._remote.id, as_uri(uri), options)

    def __iter__(self) -> _Iterator:
        return _Iterator(self)

    def __len__(self) -> int:
        if self._length is None:
            why = "repeats without end" if self._is_endless else "is filtered as it is read"
            raise _errors.DTypeError(f"this dataset {why}, so it has no length")
        return self._length

    def __bool__(self) -> bool:
        return self._length != 0

    def __repr__(self) -> str:
        unknown = "endless" if self._is_endless else "uncounted"
        length = unknown if self._length is None else self._length
        return f"<dataset of {length} elements like {self.element_spec}>"

    def _traced(self, function: Callable[..., Any]) -> tuple[Trace, Any]:
        """Also gives the layout of its result."""
        layout = None

        def body(tensors: list[Tensor]) -> list[Tensor]:
            nonlocal layout
            element = _nest.map_batch(tensors.__getitem__, self._layout)
            result = function(*element) if type(element) is tuple else function(element)
            leaves, layout = _laid_out(tuple(result) if isinstance(result, list) else result)
            return [asarray(leaf) for leaf in leaves]

        return Trace(self._remote.session, self._components, body), layout

    def _transformed(self, name: str, others: Any = (), /, **options: Any) -> Dataset:
        for option, value in options.items():
            if value is not None and not hasattr(value, "__index__"):
                raise _errors.DTypeError(f"{option} must be an integer, got {value!r}")
        made, plain = (
            Remote(self._remote.session),
            dict(_dispatch.as_attr([*options.items()], name)),
        )
        facts = made.session.channel.ask(
            "transform_dataset", made.id, self._remote.id, name, {**plain, **dict(others)}
        )
        return Dataset(made, self._layout, facts)


class _Iterator:
    # Ids whose tensors may exist. After an interruption, asking again for the same is safe.
    _ids = range(0)
    _position = 0

    def __init__(self, dataset: Dataset) -> None:
        self._remote, self._dataset = Remote(dataset._remote.session), dataset
        self._device = _devices.scope.get()
        # The shapes of the elements that those ids stand for, once the server has answered.
        self._ready: collections.deque[list[Any]] = collections.deque()
        self._group: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._remote.session.channel.post("iterate", self._remote.id, dataset._remote.id)

    def __iter__(self) -> _Iterator:
        return self

    def __next__(self) -> Any:
        session, components = self._remote.session, self._dataset._components
        if session.traces:
            raise _errors.FailedPreconditionError(
                "a dataset cannot be iterated while tracing; pass its elements to the function"
            )
        with self._lock:
            if not self._ready and not self._group.get("done"):
                self._fetch(len(components))
            if not self._ready:
                raise StopIteration
            ids, self._ids = self._ids[: len(components)], self._ids[len(components) :]
            shapes, self._position = self._ready.popleft(), self._position + 1
            tensors = [
                Tensor._wrap(session.spec(spec.dtype, as_shape(shape), self._group["device"]), id)
                for spec, shape, id in zip(components, shapes, ids, strict=True)
            ]
        return _nest.map_batch(tensors.__getitem__, self._dataset._layout)

    def state_dict(self) -> dict[str, Any]:
        """Its place in the data, with its seeds, for a `CheckpointManager`."""
        order = self._remote.session.channel.ask("iterator_order", self._remote.id)
        return {"position": self._position, "order": order}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        with self._lock:
            remote = Remote(self._remote.session)
            remote.session.channel.ask("iterate", remote.id, self._dataset._remote.id, state)
            remote.session.channel.freed += self._ids
            self._remote, self._position, self._ids = remote, state["position"], range(0)
            self._ready, self._group = collections.deque(), {}

    def __del__(self) -> None:
        if self._ids:
            self._remote.session.channel.freed += self._ids

    def _fetch(self, width: int) -> None:
        channel = self._remote.session.channel
        if not self._ids:
            count = (_LATER_GROUPS if self._group else _FIRST_GROUP) * width
            self._ids = range(first := channel.reserve_ids(count), first + count)
        options = {"most": len(self._ids) // width, "device": self._device}
        group = channel.ask("next", self._ids[0], self._remote.id, options)
        ready, used = collections.deque(group["shapes"]), len(group["shapes"]) * width
        self._group, self._ready, self._ids = group, ready, self._ids[:used]


def from_tensor_slices(tensors: Any) -> Dataset:
    """A dataset whose element `i` has row `i` of each tensor, with the values that they have now.

    `tensors` is a tensor or array, or a nest of them in tuples, namedtuples and dicts with string
    keys. As in TensorFlow, a list is a tensor and not a nest.
    """
    return _slices(*_laid_out(tensors), [])


def from_sequences(sequences: Any) -> Dataset:
    """`from_tensor_slices` for rows of different lengths, such as the tokens of texts.

    A list of lists or arrays may differ in their first size, which `padded_batch` evens out.
    """
    leaves, layout = _laid_out(sequences)
    lengths: list[Any] = [None] * len(leaves)
    for at, rows in enumerate(leaves):
        if isinstance(rows, list) and rows and all(map(np.ndim, rows)):
            lengths[at] = np.array([len(row) for row in rows], np.int64)
            are_plain = all(isinstance(row, list | tuple) for row in rows)
            # An empty list would count as floats.
            filled = [row for row in rows if len(row)] or rows
            leaves[at] = [*itertools.chain(*rows)] if are_plain else np.concatenate(filled)
    return _slices(leaves, layout, lengths)


def _laid_out(nest: Any) -> tuple[list[Any], Any]:
    """Its leaves, and the nest with the index of each in its place."""
    leaves: list[Any] = []
    _nest.map_batch(leaves.append, nest)
    numbers = itertools.count()
    return leaves, _nest.map_batch(lambda _: next(numbers), nest)


def _slices(leaves: list[Any], layout: Any, lengths: list[Any]) -> Dataset:
    session = _dispatch.session_of(leaves)
    given = [x if isinstance(x, Tensor) else to_tensor(x, None, session) for x in leaves]
    counts = [x if x is None else to_tensor(x, None, session) for x in lengths]
    made = Remote(session)
    parts = ids_in(session, given), _to_wire(layout), ids_in(session, counts)
    return Dataset(made, layout, session.channel.ask("dataset", made.id, *parts))


def _per_component(layout: Any, given: Any, name: str) -> list[Any]:
    """What stands for each tensor, in the order of their indices."""

    def pairs(part: Any, value: Any) -> list[tuple[int, Any]]:
        if not isinstance(part, dict | tuple):
            return [] if part is None else [(part, value)]
        if isinstance(part, dict) and isinstance(value, dict) and value.keys() <= part.keys():
            return [pair for key, item in part.items() for pair in pairs(item, value.get(key))]
        if isinstance(part, tuple) and isinstance(value, tuple) and len(value) == len(part):
            return [pair for both in zip(part, value, strict=True) for pair in pairs(*both)]
        if isinstance(value, dict | tuple):
            raise _errors.InvalidArgumentError(
                f"{name} must be nested as an element is, got {given}"
            )
        items = part.values() if isinstance(part, dict) else part
        return [pair for item in items for pair in pairs(item, value)]

    return [value for _, value in sorted(pairs(layout, given), key=lambda pair: pair[0])]


def load(uri: Uri, *, exclude: Iterable[str] = ()) -> Dataset:
    """Opens a folder in the server's storage that `Dataset.save` or TensorFlow has written.

    The spec and the compression are found from the files. Elements are read as they are needed.

    Args:
        uri: The server's URI or path.
        exclude: Parts of an element to leave out, by their keys and indices joined with slashes.
            A part that no tensor can hold, such as a string, is an error unless it is left out.
    """
    made = Remote(default_session())
    options = {"exclude": as_names(exclude)}
    facts = made.session.channel.ask("load_dataset", made.id, as_uri(uri), options)
    return Dataset(made, _from_wire(facts["structure"]), facts)


def _to_wire(part: Any) -> Any:
    if isinstance(part, dict):
        if not all(isinstance(key, str) for key in part):
            raise _errors.DTypeError(f"a dataset's keys must be strings, got {list(part)}")
        return {"keys": list(part), "items": list(map(_to_wire, part.values()))}
    if hasattr(part, "_fields"):
        return {"name": type(part).__name__, **_to_wire(part._asdict())}
    return {"items": list(map(_to_wire, part))} if isinstance(part, tuple) else part


def _from_wire(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    items = list(map(_from_wire, part["items"]))
    if "name" not in part:
        return dict(zip(part["keys"], items, strict=True)) if "keys" in part else tuple(items)
    try:
        return collections.namedtuple(part["name"], part["keys"], rename=True)(*items)
    except ValueError:
        raise _errors.DataLossError(f"load: {part['name']!r} cannot name a namedtuple") from None
