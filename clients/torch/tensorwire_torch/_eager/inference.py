"""Has PyTorch work out an op's results, and raise its errors, with nothing computed."""

from __future__ import annotations

import functools
import threading
from typing import Any, NamedTuple

import torch
from torch._prims_common import suggest_memory_format
from torch.utils._pytree import tree_map_only

from .._device import strides, tensors
from .._device.dtypes import FROM_TORCH
from .._device.places import Place
from .._device.strides import View
from .._table.rows import Out
from .variants import Op, has_kernel

# A structured op's kernel under this key checks it as the CPU's does, allocates its results, and
# calls its `out=` form.
_STRUCTURED = torch._C.DispatchKey.CompositeExplicitAutogradNonFunctional


class _Probe(threading.local):
    # While this is set, `out=` forms do nothing.
    is_running = False


probe = _Probe()


class Result(NamedTuple):
    out: Out
    view: View
    dtype: torch.dtype


def results_of(op: Op, place: Place, args: Any, kwargs: Any) -> Any:
    """A `Result` in place of each tensor that the op gives."""
    found = _probed(op, place, args, kwargs) if _is_structured(op) else _on_meta(op, args, kwargs)
    if torch.Tag.pointwise in op.tags:
        _try_dtypes(op, args, kwargs)
    if op is tensors.aten.convolution.default:
        # The meta device knows nothing of channels-last formats.
        formats = {suggest_memory_format(x) for x in args[:2]} - {torch.contiguous_format}
        found = found.contiguous(memory_format=formats.pop()) if formats else found
    return tree_map_only(torch.Tensor, _result, found)


@functools.cache
def _is_structured(op: Op) -> bool:
    is_general = has_kernel(op, _STRUCTURED.name) and not has_kernel(
        op, "CompositeExplicitAutograd"
    )
    return is_general and has_kernel(op, "CPU")


def _try_dtypes(op: Op, args: Any, kwargs: Any) -> None:
    """Only the kernel itself knows which dtypes it takes, so the CPU's runs on no elements."""

    def none_like(x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        return torch.ones((0,) if x.ndim else (), dtype=x.dtype, device="cpu")

    op(*map(none_like, args), **kwargs)


def _result(x: torch.Tensor) -> Result:
    shape = tuple(x.shape)
    return Result(Out(FROM_TORCH[x.dtype], shape), (shape, x.stride(), 0), x.dtype)


def _probed(op: Op, place: Place, args: Any, kwargs: Any) -> Any:
    def blank(x: torch.Tensor) -> torch.Tensor:
        if not tensors.is_remote(x):
            return x
        return tensors.allocate(place, (x.shape, x.stride(), 0), x.dtype)

    args, kwargs = tree_map_only(torch.Tensor, blank, (args, kwargs))
    try:
        probe.is_running = True
        return op._op_dk(_STRUCTURED, *args, **kwargs)
    finally:
        probe.is_running = False


def _on_meta(op: Op, args: Any, kwargs: Any) -> Any:
    try:
        return _on("meta", op, args, kwargs)
    except NotImplementedError:
        raise
    except Exception as error:
        if op.namespace != "aten":
            raise
        refusal = error
    # Many of these checks are written again in Python, with other types of exception.
    with torch.random.fork_rng(devices=[]):
        _on("cpu", op, args, kwargs)
    raise refusal


def _on(device: str, op: Op, args: Any, kwargs: Any) -> Any:
    def blank(x: torch.Tensor) -> torch.Tensor:
        if not tensors.is_remote(x):
            return x if x.ndim == 0 else x.to(device)
        view = x.shape, x.stride(), 0
        return torch.zeros(strides.extent(view), dtype=x.dtype, device=device).as_strided(*view)

    args, kwargs = tree_map_only(torch.Tensor, blank, (args, kwargs))
    if "device" in kwargs:
        kwargs["device"] = torch.device(device)
    if "generator" in kwargs:
        kwargs["generator"] = None
    return op(*args, **kwargs)
