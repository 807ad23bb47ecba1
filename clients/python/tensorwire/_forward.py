"""Forward-mode gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _dispatch, _errors, _nest
from ._creation import asarray
from ._ops import zeros_like
from ._remote import Remote
from ._sealed import Sealed
from ._tensor import Tensor, to_tensor


class ForwardAccumulator(Sealed):
    """Computes, beside each op in its `with` block, the derivative along `tangents`.

    Args:
        primals: A float tensor or variable, or a nest of them.
        tangents: The direction, nested and shaped like `primals`.
    """

    def __init__(self, primals: Any, tangents: Any) -> None:
        self._remote = Remote(_dispatch.session_of(_nest.flatten(primals)[0]))
        self._channel = self._remote.session.channel
        self._channel.post("accumulator", self._remote.id)
        self.watch(primals, tangents)

    def __enter__(self) -> ForwardAccumulator:
        self._lane = self._channel.local.lane
        self._lane.append(("enter", self._remote.id))
        self._lane.recorders += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._lane.recorders -= 1
        self._lane.append(("exit", self._remote.id))

    def watch(self, primals: Any, tangents: Any) -> None:
        """Adds to the tangents of `primals`."""
        leaves, structure = self._flatten(primals)
        directions = _nest.flatten_like(structure, tangents, "jvp: tangents")
        for primal, direction in zip(leaves, directions, strict=True):
            tangent = to_tensor(direction, primal.dtype, self._remote.session)
            self._channel.ask("watch_tangent", self._remote.id, primal._id, tangent._id)

    def jvp(self, outputs: Any, unconnected: Literal["none", "zero"] = "none") -> Any:
        """The derivative of each of `outputs`, nested as they are."""
        if unconnected not in ("none", "zero", "zeros"):
            raise _errors.InvalidArgumentError(
                f'jvp: unconnected must be "none" or "zero", got {unconnected!r}'
            )
        leaves, structure = self._flatten(outputs)
        first = self._channel.reserve_ids(len(leaves))
        found = self._channel.ask("tangents", first, self._remote.id, [leaf._id for leaf in leaves])
        missing = zeros_like if unconnected != "none" else lambda _: None
        tangents = [
            _dispatch.new_handle(Tensor, leaf._spec.wait(), first + at)
            if found[at]
            else missing(leaf)
            for at, leaf in enumerate(leaves)
        ]
        return _nest.unflatten(structure, tangents)

    def _flatten(self, nest: Any) -> tuple[list[Tensor], _nest.Structure]:
        leaves, structure = _nest.flatten(nest)
        for leaf in leaves:
            if not isinstance(leaf, Tensor):
                raise _errors.DTypeError(f"jvp: needs tensors, got a {type(leaf).__name__}")
            _dispatch.require_session(leaf, self._remote.session)
        return leaves, structure


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Gives `f(*primals)` and its derivative along `tangents`."""
    if not isinstance(primals, list | tuple):
        primals, tangents = (primals,), (tangents,)
    # Copies, so that a tensor that is passed twice, or that `f` closes over, counts once.
    copies = _nest.map_leaves(lambda primal: asarray(primal, copy=True), primals)
    with ForwardAccumulator(copies, tangents) as accumulator:
        result = _nest.map_leaves(lambda leaf: asarray(leaf, copy=True), f(*copies))
    return result, accumulator.jvp(result, unconnected="zero")
