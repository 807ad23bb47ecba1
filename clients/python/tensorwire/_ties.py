"""Which gradients belong to a variable that a nest lists twice, so that it is clipped once."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import _nest
from ._creation import asarray
from ._ops import zeros_like
from ._tensor import Tensor
from ._variable import Variable


class _Tie(NamedTuple):
    # Equal for one variable's gradients from one call.
    key: tuple[object, int]
    # A tape gives the whole gradient at each place, and `grad` each place's share.
    is_whole: bool


# By the gradient's address.
_ties: dict[int, _Tie] = {}


def _mark(gradient: Tensor, tie: _Tie) -> None:
    _ties[id(gradient)] = tie
    weakref.finalize(gradient, _ties.pop, id(gradient), None)


def note(gradients: Sequence[Tensor | None], sources: Sequence[Tensor], copies_of: Any) -> None:
    """`copies_of` has the id of the variable, or None, that each source stands for."""
    owners = copies_of or [x._id if isinstance(x, Variable) else None for x in sources]
    if len(set(owners)) < len(owners):
        counts, call = Counter(owners), object()
        for owner, gradient in zip(owners, gradients, strict=True):
            if owner is not None and gradient is not None and counts[owner] > 1:
                _mark(gradient, _Tie((call, owner), not copies_of))


def whole_gradients(grads: Any) -> tuple[list[Tensor], Callable[[Sequence[Tensor]], Any]]:
    """One gradient for each variable, and a function that nests others in their places."""
    leaves, structure = _nest.flatten(grads)
    places: dict[Any, list[int]] = {}
    for at, leaf in enumerate(leaves):
        if leaf is not None:
            places.setdefault(_ties.get(id(leaf), at), []).append(at)
    wholes = []
    for tie, (first, *others) in places.items():
        shares = [leaves[at] for at in others if not tie.is_whole]
        wholes.append(sum(shares, asarray(leaves[first])))

    def nested(values: Sequence[Tensor]) -> Any:
        made: list[Tensor | None] = [None] * len(leaves)
        for (tie, (first, *others)), value in zip(places.items(), values, strict=True):
            parts = [
                asarray(value, copy=True) if tie.is_whole else zeros_like(value) for _ in others
            ]
            for at, part in zip((first, *others), (value, *parts), strict=True):
                made[at] = part
                if others:
                    _mark(part, tie)
        return _nest.unflatten(structure, made)

    return wholes, nested
