"""Gradients. The tape itself lives on the server."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _dispatch, _errors, _nest, _ties
from ._connect import default_session
from ._creation import asarray, copies
from ._handle import ids_in
from ._recorder import Recorder
from ._session import Session
from ._tensor import Tensor, to_tensor
from ._variable import Variable


class GradientTape(Recorder):
    """Records the ops that depend on watched tensors and on float variables.

    >>> x = tw.asarray(3.0)
    >>> with tw.GradientTape() as tape:
    ...     tape.watch(x)
    ...     y = x * x
    >>> float(tape.gradient(y, x))
    6.0

    Args:
        persistent: Allow more than one call of `gradient`.
        session: Where to record; by default, in the default session.
    """

    def __init__(self, persistent: bool = False, *, session: Session | None = None) -> None:
        super().__init__(session or default_session(), "tape", {"persistent": bool(persistent)})
        # The id that each watched tensor had then, by its address.
        self._watched: dict[int, tuple[weakref.ref[Tensor], int]] = {}
        self._reasons: dict[int, str | bool] = {}

    def watch(self, x: Any) -> None:
        """Watches a tensor, or nested lists, tuples and dicts of them."""
        leaves = _nest.flatten(x)[0]
        self._channel.post("watch", self._remote.id, *self._ids("watch", leaves))
        self._watched.update({id(leaf): (weakref.ref(leaf), leaf._id) for leaf in leaves})

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected: Literal["none", "zero", "zeros"] = "none",
    ) -> Any:
        """The gradient of the sum of `target` at each of `sources`, nested as they are.

        Args:
            target: A tensor, or a nest of them.
            sources: A watched tensor, an intermediate or a variable, or a nest of them.
            output_gradients: Weights nested like `target`; None stands for ones.
            unconnected: What a source gets if the target does not depend on it.
        """
        return self._gradient(target, sources, output_gradients, unconnected)

    def _gradient(
        self, target: Any, sources: Any, output_gradients: Any, unconnected: str, **more: object
    ) -> Any:
        targets, target_structure = _nest.flatten(target)
        targets = [self._read(t) if isinstance(t, Variable) else t for t in targets]
        target_ids = self._ids("gradient", targets)
        leaves, structure = _nest.flatten(sources)
        self._require_unchanged(leaves)
        seeds = self._seeds(output_gradients, targets, target_structure)
        options = {
            "unconnected": "zero" if unconnected == "zeros" else str(unconnected),
            "output_gradients": ids_in(self._remote.session, seeds),
            **more,
        }
        source_ids = self._ids("gradient", leaves)
        gradients, connected = self._derivatives(
            "gradient", leaves, target_ids, source_ids, options
        )
        self._reasons = {leaf._id: why for leaf, why in zip(leaves, connected, strict=True)}
        _ties.note(gradients, leaves, more.get("copies_of"))
        return _nest.unflatten(structure, gradients)

    def why_none(self, source: Tensor) -> str | None:
        """Why the latest `gradient` gave None for `source`, or None if it did not."""
        reason = self._reasons.get(source._id)
        return reason if isinstance(reason, str) else None

    def _require_unchanged(self, sources: Sequence[Tensor]) -> None:
        for source in sources:
            watched = self._watched.get(id(source))
            if watched and watched[0]() is source and watched[1] != source._id:
                raise _errors.FailedPreconditionError(
                    "gradient: a source was changed in place after the tape watched it, so it is "
                    "unclear which value is meant; write `x = x * 3` for `x *= 3`, or change a copy"
                )

    def _read(self, variable: Variable) -> Tensor:
        """A variable that is itself a target must be read where this tape sees it."""
        with contextlib.nullcontext() if self._open else self:
            return variable.read_value()

    def _seeds(
        self, given: Any, targets: Sequence[Tensor], structure: _nest.Structure
    ) -> list[Tensor | None]:
        if given is None:
            return [None] * len(targets)
        if structure is None and isinstance(given, list | tuple) and len(given) == 1:
            given = given[0] if isinstance(given[0], Tensor) else given
        parts = _nest.flatten_like(structure, given, "gradient: output_gradients")
        return [
            None if part is None else to_tensor(part, target.dtype, self._remote.session)
            for part, target in zip(parts, targets, strict=True)
        ]


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Makes a function that gives `f`'s scalar result and its gradient at the chosen arguments.

    With `has_aux`, `f` returns a pair, of which only the first is differentiated. An argument that
    the result does not depend on gets zeros.
    """
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(f)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        given = list(args)
        for position in positions:
            if not -len(given) <= position < len(given):
                raise _errors.InvalidArgumentError(
                    f"grad: argnums is {position}, of {len(given)} positional arguments"
                )
        originals = _nest.flatten([given[position] for position in positions])[0]
        # Copies, so that a tensor that is passed twice, or that `f` closes over, counts once.
        made = {at % len(given): _nest.map_leaves(_as_source, given[at]) for at in positions}
        sources = [made[position % len(given)] for position in positions]
        with GradientTape(session=_dispatch.session_of(_nest.flatten(sources)[0])) as tape:
            tape.watch(sources)
            for position, source in made.items():
                given[position] = copies(source)
            result = f(*given, **kwargs)
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise _errors.InvalidArgumentError(
                    "grad: with has_aux, the function must return a pair"
                )
            value = asarray(result[0] if has_aux else result)
        if value._spec.wait().shape not in ((), None):
            raise _errors.InvalidArgumentError(
                f"grad: the function must return a scalar, got shape {value.shape}"
            )
        variables = [x._id if isinstance(x, Variable) else None for x in originals]
        gradients = tape._gradient(value, sources, None, "zero", copies_of=variables)
        return result, gradients[0] if isinstance(argnums, int) else tuple(gradients)

    return differentiated


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `value_and_grad`, but gives only the gradient or, with `has_aux`, `(gradient, aux)`."""
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        result, gradient = both(*args, **kwargs)
        return (gradient, result[1]) if has_aux else gradient

    return differentiated


def _as_source(value: Any) -> Tensor:
    tensor = asarray(value, copy=True)
    if tensor.dtype.host.kind not in "fc":
        raise _errors.DTypeError(f"grad: needs floating-point arguments, got {tensor.dtype}")
    return tensor
