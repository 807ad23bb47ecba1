"""One program on several devices: parallel devices, and collectives."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from enum import Enum
from types import CodeType
from typing import Any, Literal, TypeVar

import msgpack
import numpy as np

from . import _devices, _dispatch, _errors, _nest
from ._connect import default_session, devices as _all_devices
from ._creation import asarray
from ._sealed import Sealed
from ._tensor import Tensor, TensorLike, run, run_many

__all__ = ["Group", "ParallelDevice"]

Nest = TypeVar("Nest")

_LONGEST_ABORT = 10.0


def _sortable(key: object) -> tuple[str, int]:
    """A key as every process spells it. An object's own text may hold its address."""
    if isinstance(key, int):
        return "", key
    return (repr(key) if isinstance(key, str | bytes | float | tuple | Enum) else "object"), 0


@functools.lru_cache(maxsize=1024)
def _column_of(code: CodeType, instruction: int) -> int | None:
    if sys.version_info < (3, 11):
        return None
    return next(itertools.islice(code.co_positions(), instruction // 2, None))[2]


def _calling_column() -> int | None:
    """The server knows the user's line, but the branches of a `cond` often share one."""
    frame = _dispatch.user_frame()
    return _column_of(frame.f_code, frame.f_lasti) if frame else None


class _Members(Sealed):
    """Every member must make the same calls in the same order, gradients included.

    Calls meet only if they come from the same place in the program, or have the same `instance`.
    """

    size: int
    _key: str | None = None
    _device: str | None = None
    _timeout: float | None

    def all_reduce(
        self,
        tensors: Nest,
        reduction: Literal["sum", "prod", "min", "max", "mean"] = "sum",
        *,
        instance: int = 0,
    ) -> Nest:
        """Gives every member the reduction of all the members' tensors.

        `tensors` is a tensor or a nest, in which None stays None. Pass all of a model's gradients
        at once: they then meet once, and the small ones travel together.
        """
        return self._on_nest("all_reduce", tensors, instance, ("reduction", reduction))

    def all_gather(self, tensors: Nest, *, instance: int = 0) -> Nest:
        """Gives every member all the members' tensors, joined on axis 0 in the order of rank."""
        return self._on_nest("all_gather", tensors, instance)

    def broadcast(self, tensors: Nest, root: int = 0, *, instance: int = 0) -> Nest:
        """Gives every member the tensors of rank `root`. The others' give only dtype and shape."""
        return self._on_nest("broadcast", tensors, instance, ("root", root))

    def rank(self) -> Tensor:
        """Each member's position, from 0, as an int64 scalar."""
        return run("group_rank", (), self._attrs(), self._device)

    def _attrs(self) -> _dispatch.Attrs:
        attrs = (("size", self.size), ("group", self._key))
        return attrs if self._timeout is None else (*attrs, ("timeout", self._timeout))

    def _on_nest(self, op: str, nest: Nest, instance: int, *more: tuple[str, object]) -> Nest:
        leaves, structure = _nest.flatten(nest)
        # Members may have filled their dicts in different orders.
        paths = [tuple(map(_sortable, path)) for path in _nest.paths(structure)]
        order = sorted((at for at, x in enumerate(leaves) if x is not None), key=paths.__getitem__)
        names = tuple("/".join(text or str(index) for text, index in paths[at]) for at in order)
        site = (None if instance else _calling_column(), names)
        attrs = (*self._attrs(), ("instance", instance), ("site", site), *more)
        given = [leaves[at] for at in order]
        results = run_many(op, given, attrs, len(given), None, self._device)
        reduced = dict(zip(order, results, strict=True))
        whole: Nest = _nest.unflatten(structure, map(reduced.get, range(len(leaves))))
        return whole


class Group(_Members):
    """Members that meet by key: sessions of one tenant, on any tasks of a cluster.

    Args:
        key: Names the group. If a member's session ends, the others get `AbortedError`.
        size: How many members it has.
        timeout: Seconds to wait for the others; by default 120, and 0 waits for ever.
    """

    def __init__(self, key: str | int, size: int, *, timeout: float | None = None) -> None:
        self._key, self.size, self._timeout = str(key), size, timeout
        self._session = default_session()

    def abort(self, message: str = "no reason was given") -> None:
        """Fails the group's waiting and later collectives with `AbortedError`, in every session.

        Any thread may call it, while another waits.
        """
        channel = self._session.channel
        body = msgpack.packb({"group": self._key, "message": message})
        channel.transport.request_aside("POST", f"{channel.path}/abort", _LONGEST_ABORT, body)

    def __repr__(self) -> str:
        return f"Group({self._key!r}, {self.size})"


class ParallelDevice(_Members, _devices.Scope):
    """A device over several others, which runs each op on all of them at once.

    Its tensors have a component on each. Use `name` as any device's, or the object in a `with`.

    Args:
        components: Names of devices, on any tasks, or other parallel devices. By default, each
            task's default device.
        timeout: Seconds that a collective waits for the slowest component; by default 120.
    """

    name: str

    def __init__(
        self,
        components: Sequence[str | ParallelDevice] | None = None,
        *,
        timeout: float | None = None,
    ) -> None:
        session = default_session()
        if components is None:
            components = list(dict.fromkeys(name.split("/device:")[0] for name in _all_devices()))
        if isinstance(components, str) or not isinstance(components, Sequence) or not components:
            raise _errors.InvalidArgumentError(
                f'ParallelDevice: needs a list such as ["CPU:0", "CPU:1"], got {components!r}'
            )
        self._nested = [x if isinstance(x, ParallelDevice) else None for x in components]
        self.components = tuple(
            x.name if isinstance(x, ParallelDevice) else session.find_device(x) for x in components
        )
        if sum(map(_devices.is_parallel, self.components)) > sum(map(bool, self._nested)):
            raise _errors.InvalidArgumentError(
                "ParallelDevice: to nest one, pass the object and not its name"
            )
        self.name = session.find_device(f"parallel({','.join(self.components)})")
        self._device = self.name
        self._counts = [inner.size if inner else 1 for inner in self._nested]
        self.size, self._timeout = sum(self._counts), timeout

    def pack(self, components: Sequence[TensorLike]) -> Tensor:
        """A parallel tensor from one tensor, array or number for each component."""
        if len(components) != len(self.components):
            raise _errors.InvalidArgumentError(
                f"pack: needs {len(self.components)} components, got {len(components)}"
            )
        tensors = [
            x if isinstance(x, Tensor) else asarray(x, device=device)
            for x, device in zip(components, self.components, strict=True)
        ]
        return run("pack", tensors, (("parallel", self.name),))

    def unpack(self, x: Tensor) -> list[Tensor]:
        """The components of a parallel tensor, each on its own device."""
        if not isinstance(x, Tensor):
            raise _errors.DTypeError(f"unpack: needs a tensor, got a {type(x).__name__}")
        sizes = None
        if not x._spec.session.traces and None in x.shape:
            shapes = x._spec.session.channel.ask("describe", x._id).get("components", ())
            sizes = tuple(itertools.chain(*shapes))
        attrs = (("parallel", self.name), ("sizes", sizes))
        return run_many("unpack", (x,), attrs, len(self.components))

    def replicate(self, tensors: Any) -> Any:
        """The same values in every component. The gradient is the sum of the components'.

        `tensors` is a tensor, or a nest of them in tuples and dicts. A list is one tensor.
        """
        return self._spread("replicate", self._replicate, tensors)

    def shard(self, tensors: Any, axis: int = 0) -> Any:
        """Cuts an axis into a share for each component. The first take what is left over.

        `tensors` is a tensor, or a nest of them in tuples and dicts, as a dataset's batch is.
        """
        return self._spread("shard", lambda x: self._shard(x, axis), tensors)

    def _spread(self, name: str, spread: Callable[[TensorLike], Tensor], nest: Any) -> Any:
        def checked(x: TensorLike) -> Tensor:
            spec = x._spec.known() if isinstance(x, Tensor) else None
            if spec and spec.device == self.name:
                raise _errors.InvalidArgumentError(
                    f"{name}: the tensor is on the parallel device already; make it, or iterate "
                    "over its dataset, outside the device's scope"
                )
            return spread(x)

        return _nest.map_batch(checked, nest)

    def _replicate(self, x: TensorLike) -> Tensor:
        if not isinstance(x, Tensor):
            return asarray(x, device=self.name)
        copies = [inner._replicate(x) if inner else x for inner in self._nested]
        return run("pack", copies, (("parallel", self.name), ("equal", True)))

    def _shard(self, x: TensorLike, axis: int) -> Tensor:
        with _devices.device(None):
            whole = x if isinstance(x, Tensor | np.ndarray) else asarray(x)
        if not -whole.ndim <= axis < whole.ndim:
            raise _errors.AxisError(f"shard: axis {axis} is out of range for rank {whole.ndim}")
        if whole.shape[axis] is None:
            raise _errors.InvalidArgumentError(f"shard: the size of axis {axis} must be known")
        share, extra = divmod(whole.shape[axis], self.size)
        bounds = [n * share + min(n, extra) for n in itertools.accumulate(self._counts, initial=0)]
        before = (slice(None),) * (axis % whole.ndim)
        with _devices.device(None):
            shares = [whole[(*before, slice(*pair))] for pair in itertools.pairwise(bounds)]
        pairs = zip(shares, self._nested, strict=True)
        return self.pack([inner._shard(part, axis) if inner else part for part, inner in pairs])

    def _full_name(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"ParallelDevice({list(self.components)})"
