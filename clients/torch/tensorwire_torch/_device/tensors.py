"""Makes `tw` tensors, and reads and writes their values.

They are plain PyTorch tensors with real sizes and strides, so PyTorch's own code makes their views.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

import tensorwire as tw

from . import strides
from .buffers import Buffer
from .dtypes import FROM_TORCH
from .permuted import filter_axes, reordered
from .places import NAME, Place
from .strides import View

aten = torch.ops.aten

# PyTorch and its libraries tell storages apart by address, so each has one of its own. They lie
# outside the address space of any process.
_next_address = 1 << 60


def on_cpu(op: Any) -> Callable[..., Any]:
    """The CPU's kernel, for an op that touches only sizes and strides."""
    return functools.partial(
        op._handle.redispatch_boxed, torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    )


point_at = on_cpu(aten.set_.source_Storage_storage_offset)


def storage_of(buffer: Buffer) -> torch.UntypedStorage:
    global _next_address
    nbytes = buffer.nbytes
    address, _next_address = nbytes and _next_address, _next_address + (nbytes + 63 & -64)
    storage: Any = torch._C._construct_storage_from_data_pointer(
        address, buffer.place.device, nbytes
    )
    storage.buffer = buffer
    return storage  # type: ignore[no-any-return]


class _Seed(torch.Tensor):
    __torch_dispatch__ = classmethod(NotImplementedError)  # type: ignore[assignment, var-annotated]


def _bare(dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if not device.index:
        return torch._C._acc.create_empty_tensor((0,), dtype)
    # That makes tensors only on the first device.
    seed = torch.Tensor._make_wrapper_subclass(_Seed, (0,), dtype=dtype, device=device)
    with torch._C._DisableTorchDispatch():
        return on_cpu(aten.as_strided.default)(seed, (0,), (1,), 0)  # type: ignore[no-any-return]


def over(buffer: Buffer, view: View, dtype: torch.dtype) -> torch.Tensor:
    tensor = _bare(dtype, buffer.place.device)
    point_at(tensor, storage_of(buffer), view[2], view[0], view[1])
    return tensor


def allocate(
    place: Place, view: View, dtype: torch.dtype, value: tw.Tensor | None = None
) -> torch.Tensor:
    total = strides.extent(view)
    buffer = Buffer(place, total * dtype.itemsize, dtype, view)
    if value is not None:
        buffer.write(view, dtype, value)
    return over(buffer, view, dtype)


def is_remote(tensor: torch.Tensor) -> bool:
    return tensor.device.type == NAME


def buffer_of(tensor: torch.Tensor) -> Buffer:
    return tensor.untyped_storage().buffer  # type: ignore[attr-defined, no-any-return]


def view_of(tensor: torch.Tensor) -> View:
    return tensor.shape, tensor.stride(), tensor.storage_offset()  # type: ignore[return-value]


def read(tensor: torch.Tensor) -> tw.Tensor:
    """Call it while queueing."""
    value = buffer_of(tensor).read(view_of(tensor), tensor.dtype)
    return _resolved(tensor, value) if tensor.is_conj() or tensor.is_neg() else value


def write(tensor: torch.Tensor, value: tw.Tensor) -> None:
    """`value` has the tensor's dtype and shape. Call it while queueing."""
    value = _resolved(tensor, value) if tensor.is_conj() or tensor.is_neg() else value
    buffer_of(tensor).write(view_of(tensor), tensor.dtype, value)


def keep_as_filters(tensor: torch.Tensor) -> None:
    """Has a convolution's weight stored in the order that it is read in. Call it while queueing."""
    buffer, view, axes = buffer_of(tensor), view_of(tensor), filter_axes(tensor.ndim)
    wanted = reordered(view[0], axes), reordered(view[1], axes), 0
    if buffer.view != wanted and strides.covers(view, buffer.nbytes // tensor.itemsize):
        filters = tw.raw.identity(buffer.read(wanted, tensor.dtype))
        filters = buffer.place.known(filters, FROM_TORCH[tensor.dtype], wanted[0], "a view")
        written_at = buffer.written_at
        buffer.reset(filters, wanted, tensor.dtype)
        buffer.written_at = written_at


def _resolved(tensor: torch.Tensor, value: tw.Tensor) -> tw.Tensor:
    """A view may be a lazy conjugate or negative of its storage."""
    value = tw.conj(value) if tensor.is_conj() else value
    value = -value if tensor.is_neg() else value
    return buffer_of(tensor).place.known(value, FROM_TORCH[tensor.dtype], tensor.shape, "a view")
