"""Datasets, which are shuffled, batched, read and written on the server."""

from __future__ import annotations

import collections
import operator
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from . import _devices, _dispatch, _errors, _nest, random
from ._connect import default_session
from ._sealed import Sealed
from ._session import Session
from ._spec import PartialShape, TensorSpec
from ._tensor import Tensor, to_tensor
from .io._checkpoints import as_names
from .io._files import Uri, as_uri
from .io._progress import on_server, showing
from .io._splits import Shuffle, splits_of

__all__ = ["Dataset", "DatasetSpec", "from_tensor_slices", "load"]

# Elements asked for at once. The server gives fewer if they are large.
_FIRST_GROUP, _LATER_GROUPS = 16, 256


@dataclass(frozen=True)
class DatasetSpec:
    """What is known of a dataset without its elements."""

    element_spec: Any


class _Held:
    """Something on the server that is freed with this object."""

    def __init__(self, session: Session) -> None:
        self._session, self._id = session, next(session.channel.ids)

    def __del__(self) -> None:
        self._session.channel.freed.append(self._id)

    def __reduce__(self) -> Any:
        raise _errors.DTypeError("a dataset lives on the server, and cannot be copied or pickled")


class _Layout:
    """How an element nests its tensors. Its other places hold None."""

    def __init__(self, numbered: Any) -> None:
        self._numbers, self._structure = _nest.flatten(numbered)

    def fill(self, components: list[Any]) -> Any:
        leaves = [None if at is None else components[at] for at in self._numbers]
        return _nest.unflatten(self._structure, leaves)


class Dataset(Sealed):
    """A sequence of elements, each a tensor or a nest of them. Every `for` is a new pass over it.

    `from_tensor_slices` and `load` make one. Its methods give new datasets, and leave it as it is.
    """

    def __init__(self, held: _Held, layout: _Layout, facts: dict[str, Any]) -> None:
        self._held, self._layout = held, layout
        self._shuffles: tuple[Shuffle, ...] = ()
        self._is_repeated = False
        self._length = None if facts["length"] is None else int(facts["length"])
        self._components = [
            TensorSpec(_as_shape(each["shape"]), each["dtype"]) for each in facts["components"]
        ]

    @property
    def element_spec(self) -> Any:
        """A `TensorSpec` for each tensor, nested as an element is."""
        return self._layout.fill(self._components)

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
        is_drawn = seed is None
        if seed is None:
            # In a parallel device's scope, each component would draw its own.
            with _devices.device(None):
                limit = to_tensor(2**53, None, self._held._session)
                seed = int(random.integers((), limit))
        seed = _whole(seed, "seed") % 2**64
        shuffled = self._transformed(
            "shuffle",
            buffer_size=None if buffer_size is None else _whole(buffer_size, "buffer_size"),
            seed=seed,
            reshuffle=bool(reshuffle_each_iteration),
        )
        shuffled._shuffles += (Shuffle(seed, is_drawn),)
        return shuffled

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Dataset:
        """Stacks runs of elements. The last batch may be smaller, unless it is dropped."""
        return self._transformed(
            "batch",
            batch_size=_whole(batch_size, "batch_size"),
            drop_remainder=bool(drop_remainder),
        )

    def repeat(self, count: int | None = None) -> Dataset:
        """`count` passes one after another; by default, without end."""
        return self._transformed("repeat", count=None if count is None else _whole(count, "count"))

    def take(self, count: int) -> Dataset:
        """The first `count` elements, or all if there are fewer.

        Of a shuffled dataset they are the same elements on every pass, in a new order, so `take`
        and `skip` split it.
        """
        return self._transformed("take", count=_whole(count, "count"))

    def skip(self, count: int) -> Dataset:
        """All but the elements that `take(count)` gives."""
        rest = self._transformed("skip", count=_whole(count, "count"))
        if count and not self._is_repeated:
            splits_of(self._held._session).add(self._shuffles)
        return rest

    def save(self, uri: Uri, compression: Literal["GZIP", "SNAPPY"] | None = None) -> None:
        """Writes one pass to a folder in the server's storage, for `load` or for TensorFlow.

        A dataset that is already there is replaced all at once, or not at all.
        """
        session = self._held._session
        session.sync()
        options = {"compression": str(compression).upper() if compression else None}
        with showing(f"saving {uri}", on_server(session)):
            session.channel.ask("save_dataset", self._held._id, as_uri(uri), options)

    def __iter__(self) -> Iterator[Any]:
        return _Iterator(self)

    def __len__(self) -> int:
        if self._length is None:
            raise _errors.DTypeError("this dataset repeats without end, so it has no length")
        return self._length

    def __bool__(self) -> bool:
        return self._length != 0

    def __repr__(self) -> str:
        length = "endless" if self._length is None else self._length
        return f"<dataset of {length} elements like {self.element_spec}>"

    def _transformed(self, name: str, **options: object) -> Dataset:
        held = _Held(self._held._session)
        channel = held._session.channel
        facts = channel.ask("transform_dataset", held._id, self._held._id, name, options)
        made = Dataset(held, self._layout, facts)
        made._shuffles = self._shuffles
        made._is_repeated = self._is_repeated or (name == "repeat" and options["count"] != 1)
        return made


class _Iterator(_Held):
    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset._held._session)
        self._layout, self._shuffles = dataset._layout, dataset._shuffles
        self._dtypes = [spec.dtype for spec in dataset._components]
        self._device = _devices.scope.get()
        self._ready: collections.deque[list[Tensor]] = collections.deque()
        self._lock = threading.Lock()
        self._most = _FIRST_GROUP
        self._is_done = False
        # Ids whose tensors may exist. After an interruption, asking again for the same is safe.
        self._asked = range(0)
        self._session.channel.post("iterate", self._id, dataset._held._id)

    def __iter__(self) -> _Iterator:
        return self

    def __next__(self) -> Any:
        if self._session.traces:
            raise _errors.FailedPreconditionError(
                "a dataset cannot be iterated while tracing; pass its elements to the function"
            )
        with self._lock:
            if not self._ready and not self._is_done:
                self._fetch()
            if not self._ready:
                raise StopIteration
            return self._layout.fill(self._ready.popleft())

    def __del__(self) -> None:
        self._session.channel.freed.extend(self._asked)
        super().__del__()

    def _fetch(self) -> None:
        session, width = self._session, len(self._dtypes)
        if not self._asked:
            first = session.channel.reserve_ids(self._most * width)
            self._asked = range(first, first + self._most * width)
        options = {"most": len(self._asked) // width, "device": self._device}
        group = session.channel.ask("next", self._asked[0], self._id, options)
        # The tensors own the ids from here on, so an interruption must not have them asked again.
        ids, self._asked = iter(self._asked), range(0)
        specs, latest = [], None
        for shapes in group["shapes"]:
            if shapes != latest:
                pairs = zip(self._dtypes, map(_as_shape, shapes), strict=True)
                specs, latest = [session.spec(*pair, group["device"]) for pair in pairs], shapes
            self._ready.append([Tensor._wrap(spec, next(ids)) for spec in specs])
        self._most, self._is_done = _LATER_GROUPS, group["done"]


def from_tensor_slices(tensors: Any) -> Dataset:
    """A dataset whose element `i` has row `i` of each tensor, with the values that they have now.

    `tensors` is a tensor or array, or a nest of them in tuples, namedtuples and dicts with string
    keys. As in TensorFlow, a list is a tensor and not a nest.
    """
    leaves: list[Any] = []
    numbered = _numbered(tensors, leaves)
    session = _dispatch.session_of(leaves)
    given = [x if isinstance(x, Tensor) else to_tensor(x, None, session) for x in leaves]
    for tensor in given:
        _dispatch.require_session(tensor, session)
    held = _Held(session)
    ids = [tensor._id for tensor in given]
    facts = session.channel.ask("dataset", held._id, ids, _to_wire(numbered))
    return Dataset(held, _Layout(numbered), facts)


def load(uri: Uri, *, exclude: Iterable[str] = ()) -> Dataset:
    """Opens a folder in the server's storage that `Dataset.save` or TensorFlow has written.

    The spec and the compression are found from the files. Elements are read as they are needed.

    Args:
        uri: The server's URI or path.
        exclude: Parts of an element to leave out, by their keys and indices joined with slashes.
            A part that no tensor can hold, such as a string, is an error unless it is left out.
    """
    held = _Held(default_session())
    options = {"exclude": as_names(exclude)}
    facts = held._session.channel.ask("load_dataset", held._id, as_uri(uri), options)
    return Dataset(held, _Layout(_from_wire(facts["structure"])), facts)


def _numbered(nest: Any, leaves: list[Any]) -> Any:
    """`nest` with each leaf moved to `leaves`, and its index there in its place."""

    def check_keys(part: dict[Any, Any]) -> None:
        if not all(isinstance(key, str) for key in part):
            raise _errors.DTypeError(f"a dataset's keys must be strings, got {list(part)}")

    def number(leaf: Any) -> int:
        leaves.append(leaf)
        return len(leaves) - 1

    return _nest.map_batch(number, nest, check_keys)


def _to_wire(part: Any) -> Any:
    if isinstance(part, dict):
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


def _as_shape(sizes: list[Any] | None) -> PartialShape:
    return None if sizes is None else tuple(None if size is None else int(size) for size in sizes)


def _whole(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise _errors.DTypeError(f"{name} must be an integer, got {value!r}") from None
