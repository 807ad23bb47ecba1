"""The kernel of every op that has no row: another form of one, a decomposition, or the fallback."""

from __future__ import annotations

import collections
import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._pytree import tree_leaves, tree_map_only

from .._device import tensors
from .._table.rows import TABLE, Decomposition, Lowering
from .inference import probe
from .lowered import Kernel
from .variants import OPTIONS, Op, functional_of, is_in_place, out_names

# Some of PyTorch's decompositions come back to their own op with simpler arguments, and others
# come back for ever.
DEEPEST_REENTRY = 3


class Fallback:
    """What `allow_fallback` gives. `counts` has how often each op has run on the client."""

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        _allowed.append(self)

    def __enter__(self) -> Fallback:
        return self

    def __exit__(self, *_: object) -> None:
        _allowed.remove(self)


_allowed: list[Fallback] = []


def allow_fallback() -> Fallback:
    """Runs ops that the server lacks on this machine's CPU, with a download and an upload each.

    It holds from now on or, in a `with`, until that ends.
    """
    return Fallback()


class _Running(threading.local):
    def __init__(self) -> None:
        self.ops: list[Op] = []


_running = _Running()


def dispatch(op: Op, *args: Any, **kwargs: Any) -> Any:
    if probe.is_running:
        return _written(op, args, kwargs)
    try:
        return kernel_of(op)(*args, **kwargs)
    except NotImplementedError:
        # The op that is counted is the one that the program called.
        if not _allowed or _running.ops:
            raise
    return _on_client(op, args, kwargs)


@functools.cache
def kernel_of(op: Op) -> Callable[..., Any]:
    row, functional = TABLE.get(op.name()), functional_of(op)
    if isinstance(row, Lowering):
        return Kernel(op, op, row)
    if isinstance(row, Decomposition):
        return functools.partial(_decomposed, op, row.decompose)
    if functional and is_in_place(op):
        if isinstance(row := TABLE.get(functional.name()), Lowering):
            return Kernel(op, functional, row)
        if row or op not in decomposition_table:
            return functools.partial(_in_place, functional)
    elif functional:
        return functools.partial(_into, op, functional)
    return functools.partial(_decomposed, op, decomposition_table.get(op))


def _decomposed(op: Op, decompose: Callable[..., Any] | None, /, *args: Any, **kwargs: Any) -> Any:
    result = NotImplemented
    if decompose and _running.ops.count(op) < DEEPEST_REENTRY:
        _running.ops.append(op)
        try:
            result = decompose(*args, **kwargs)
        finally:
            _running.ops.pop()
    if result is NotImplemented:
        raise NotImplementedError(
            f"{op.name()} is not implemented for the tw device; "
            "tensorwire_torch.allow_fallback() runs such ops on this machine"
        )
    return _as_fresh(result, (args, kwargs)) if _gives_new(op) else result


@functools.cache
def _gives_new(op: Op) -> bool:
    return not any(each.alias_info for each in op._schema.returns)


def _as_fresh(result: Any, given: Any) -> Any:
    """A decomposition is written for graphs, where it may give an argument or a view."""
    seen = {id(tensors.buffer_of(x)) for x in tree_leaves(given) if _is_remote(x)}

    def fresh(x: torch.Tensor) -> torch.Tensor:
        if not tensors.is_remote(x):
            return x
        buffer = tensors.buffer_of(x)
        is_whole = buffer.nbytes == x.numel() * x.itemsize and not (x.is_conj() or x.is_neg())
        if id(buffer) in seen or not is_whole or 0 in x.stride():
            return x.clone()
        seen.add(id(buffer))
        return tensors.over(buffer, tensors.view_of(x), x.dtype) if x._is_view() else x

    return tree_map_only(torch.Tensor, fresh, result)


def _is_remote(x: object) -> bool:
    return isinstance(x, torch.Tensor) and tensors.is_remote(x)


def _require_fit(result: torch.Tensor, target: torch.Tensor) -> None:
    if not torch.can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"result type {result.dtype} can't be cast to the desired output type {target.dtype}"
        )


def _in_place(functional: Op, target: torch.Tensor, /, *args: Any, **kwargs: Any) -> torch.Tensor:
    result = kernel_of(functional)(target, *args, **kwargs)
    _require_fit(result, target)
    return target.copy_(result)


def _into(op: Op, functional: Op, /, *args: Any, **kwargs: Any) -> Any:
    targets = [kwargs.pop(name) for name in out_names(op)]
    if (names := {x.name for x in functional._schema.arguments}) >= set(OPTIONS):
        kwargs |= {"dtype": targets[0].dtype, "device": targets[0].device}
    elif (
        "dtype" in names
        and len(targets) == 1
        and op._opname in ("sum", "prod", "cumsum", "cumprod")
    ):
        kwargs["dtype"] = kwargs.get("dtype") or targets[0].dtype
    results = kernel_of(functional)(*args, **kwargs)
    for target, result in zip(tree_leaves(targets), tree_leaves(results), strict=True):
        if target is None or result is None:
            continue
        _require_fit(result, target)
        if target.shape != result.shape:
            if target.numel():
                warnings.warn(f"An output of shape {list(target.shape)} was resized", stacklevel=2)
            target.resize_(result.shape)
        target.copy_(result)
    return _written(op, args, dict(zip(out_names(op), targets, strict=True)))


def _written(op: Op, args: Any, kwargs: Any) -> Any:
    """What an op gives that gives the arguments which it writes to."""
    written = [kwargs[name] for name in out_names(op)] or [args[0]]
    return (None, written[0], tuple(written))[min(len(op._schema.returns), 2)]


def _on_client(op: Op, args: Any, kwargs: Any) -> Any:
    remote = {id(x): x for x in tree_leaves((args, kwargs)) if _is_remote(x)}
    device = next((x.device for x in remote.values()), kwargs.get("device"))
    copies = {address: x.cpu() for address, x in remote.items()}
    on_host, options = tree_map_only(torch.Tensor, lambda x: copies.get(id(x), x), (args, kwargs))
    result = op(*on_host, **(options | {"device": "cpu"} if "device" in options else options))
    given = dict(zip((x.name for x in op._schema.arguments), args, strict=False)) | kwargs
    for parameter in op._schema.arguments:
        for x in tree_leaves(given.get(parameter.name)) if parameter.is_write else ():
            if _is_remote(x):
                x.resize_(copies[id(x)].shape).copy_(copies[id(x)])
    for fallback in _allowed:
        fallback.counts[(functional_of(op) or op).name()] += 1
    originals = {id(copy): remote[address] for address, copy in copies.items()}
    return tree_map_only(
        torch.Tensor, lambda x: originals[id(x)] if id(x) in originals else x.to(device), result
    )
