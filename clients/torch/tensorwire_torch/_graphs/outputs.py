"""Makes a compiled graph's outputs, with the strides and the aliases that PyTorch expects."""

from __future__ import annotations

import collections
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

import tensorwire as tw

from .._device import tensors
from .._device.dtypes import FROM_TORCH
from .._device.places import Place
from .._table.rows import SYMBOLIC
from .formulas import Expression, evaluator


def _is_tensor(x: object) -> bool:
    return isinstance(x, Node) and isinstance(x.meta["val"], torch.Tensor)


def _base_of(node: Any) -> Any:
    """The node that made the storage which this one is a view of."""
    viewing = node.args[0] if node.target is operator.getitem else node
    return _base_of(viewing.args[0]) if getattr(viewing.target, "is_view", False) else node


def _described(x: Any) -> Any:
    """A tensor's view, or a number, as expressions."""
    x = x.meta["val"] if isinstance(x, Node) else x
    if isinstance(x, torch.Tensor):
        return (
            [*map(_described, x.shape)],
            [*map(_described, x.stride())],
            _described(x.storage_offset()),
        )
    return x.node.expr if isinstance(x, SYMBOLIC) else x


class Outputs:
    def __init__(
        self, outputs: Sequence[Any], inputs: Mapping[Node, int], symbols: list[Expression]
    ) -> None:
        self._outputs, self._inputs = outputs, inputs
        # An input that is kept for the backward pass needs no copy.
        bases = {x: _base_of(x) for x in outputs if _is_tensor(x) and x not in inputs}
        uses = collections.Counter(bases.values())
        # Outputs that alias each other, or are lazy conjugates, are views of one result.
        self._views = {
            x: base
            for x, base in bases.items()
            if base not in inputs and base is not x
            if uses[base] > 1 or x.meta["val"].is_conj() or x.meta["val"].is_neg()
        }
        self.computed: list[Node] = list(dict.fromkeys(self._views.get(x, x) for x in bases))
        described = [
            [_described(x) for x in self.computed],
            [None if x in inputs else _described(x) for x in outputs],
        ]
        if any(
            not getattr(x, "free_symbols", set()) <= set(symbols) for x in tree_leaves(described)
        ):
            raise NotImplementedError("a size of its results depends on values")
        self._sized = evaluator(symbols, described)

    def made(
        self, place: Place, args: list[Any], sizes: list[int], values: list[tw.Tensor]
    ) -> list[Any]:
        """`values` has one for each of `computed`, and `sizes` one for each symbol."""
        views, described = self._sized(*sizes)
        results: dict[Node, torch.Tensor] = {}
        for node, view, value in zip(self.computed, views, values, strict=True):
            fake = node.meta["val"]
            value = place.known(value, FROM_TORCH[fake.dtype], view[0], "a compiled graph")
            results[node] = tensors.allocate(place, view, fake.dtype, value)
        # Downloads come last, so that they wait for all the work at once.
        for node in self.computed:
            if node.meta["val"].is_cpu:
                storage = results[node].untyped_storage().cpu()
                results[node] = _over(
                    storage, tensors.view_of(results[node]), node.meta["val"].dtype
                )
        for node, view in zip(self._outputs, described, strict=True):
            if node in self._views:
                fake = node.meta["val"]
                results[node] = _over(
                    results[self._views[node]].untyped_storage(), view, fake.dtype
                )
                torch._C._set_conj(results[node], fake.is_conj())
                torch._C._set_neg(results[node], fake.is_neg())
        return [
            args[self._inputs[x]] if x in self._inputs else results.get(x, number)
            for x, number in zip(self._outputs, described, strict=True)
        ]


def _over(storage: Any, view: Any, dtype: torch.dtype) -> torch.Tensor:
    shape, steps, offset = view
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, shape, steps)
