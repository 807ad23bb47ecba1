"""Forward-mode gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _dispatch, _errors, _nest
from ._creation import asarray
from ._ops import zeros_like
from ._recorder import Recorder
from ._tensor import to_tensor


class ForwardAccumulator(Recorder):
    """Computes, beside each op in its `with` block, the derivative along `tangents`.

    Args:
        primals: A float tensor or variable, or a nest of them.
        tangents: The direction, nested and shaped like `primals`.
    """

    def __init__(self, primals: Any, tangents: Any) -> None:
        super().__init__(_dispatch.session_of(_nest.flatten(primals)[0]), "accumulator")
        self.watch(primals, tangents)

    def watch(self, primals: Any, tangents: Any) -> None:
        """Adds to the tangents of `primals`."""
        leaves, structure = _nest.flatten(primals)
        self._ids("jvp", leaves)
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
        leaves, structure = _nest.flatten(outputs)
        tangents, _ = self._derivatives("tangents", leaves, self._ids("jvp", leaves))
        if unconnected != "none":
            tangents = [
                zeros_like(x) if t is None else t for x, t in zip(leaves, tangents, strict=True)
            ]
        return _nest.unflatten(structure, tangents)


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Gives `f(*primals)` and its derivative along `tangents`."""
    if not isinstance(primals, list | tuple):
        primals, tangents = (primals,), (tangents,)
    # Copies, so that a tensor that is passed twice, or that `f` closes over, counts once.
    copies = _nest.map_leaves(lambda primal: asarray(primal, copy=True), primals)
    with ForwardAccumulator(copies, tangents) as accumulator:
        result = _nest.map_leaves(lambda leaf: asarray(leaf, copy=True), f(*copies))
    return result, accumulator.jvp(result, unconnected="zero")
