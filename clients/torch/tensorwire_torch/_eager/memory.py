"""The ops that allocate, copy and read, which every device of PyTorch's must have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

import tensorwire as tw

from .._device import strides, tensors
from .._device.buffers import Buffer, download, upload
from .._device.dtypes import FROM_TORCH
from .._device.places import NAME, Place, place_at
from .._device.tensors import aten, buffer_of, is_remote
from .._table.rows import F, cast

# They touch only sizes and strides, so the CPU's kernels serve.
NATIVE = "as_strided view _reshape_alias unfold view_as_real view_as_complex is_set_to".split()  # noqa: SIM905

KERNELS = {name: tensors.on_cpu(getattr(aten, name).default) for name in NATIVE}


def _kernel(name: str) -> Callable[[F], F]:
    def add(kernel: F) -> F:
        KERNELS[name] = kernel
        return kernel

    return add


def _new(
    view: strides.View, dtype: torch.dtype | None, device: torch.device | None
) -> torch.Tensor:
    dtype = dtype or torch.get_default_dtype()
    if min(view[0], default=0) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension: {list(view[0])}")
    # It raises for a dtype that the server lacks.
    FROM_TORCH[dtype]
    return tensors.allocate(place_at(device.index if device else 0), view, dtype)


def _laid_out(size: Sequence[int], memory_format: torch.memory_format | None) -> strides.View:
    if memory_format in (None, torch.contiguous_format):
        return strides.contiguous(size)
    return tuple(size), torch.empty(size, device="meta", memory_format=memory_format).stride(), 0


@_kernel("empty.memory_format")
def empty(
    size: Sequence[int],
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | None = None,
    memory_format: torch.memory_format | None = None,
    **_: object,
) -> torch.Tensor:
    return _new(_laid_out(size, memory_format), dtype, device)


KERNELS["_efficientzerotensor"] = empty


@_kernel("empty_strided")
def empty_strided(
    size: Sequence[int],
    stride: Sequence[int],
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | None = None,
    **_: object,
) -> torch.Tensor:
    return _new((tuple(size), tuple(stride), 0), dtype, device)


def _point(x: torch.Tensor, storage: Any, view: strides.View) -> torch.Tensor:
    """A storage cannot grow, so a longer one takes its place, over the same buffer."""
    buffer: Buffer = storage.buffer
    needed = strides.extent(view) * x.itemsize
    if needed > buffer.nbytes:
        buffer.place.queueing(buffer.grow, needed)
    if needed > storage.nbytes():
        storage = tensors.storage_of(buffer)
    if (loaded := vars(storage).pop("loaded", None)) is not None:
        total = len(loaded) // x.itemsize
        buffer.view = view if strides.covers(view, total) else strides.contiguous((total,))
        buffer.dtype = x.dtype
        buffer.load(loaded)
    tensors.point_at(x, storage, view[2], view[0], view[1])
    return x


@_kernel("resize_")
def resize_(
    x: torch.Tensor, size: Sequence[int], *, memory_format: torch.memory_format | None = None
) -> torch.Tensor:
    if list(x.shape) == size and memory_format is None:
        return x
    return _point(
        x, x.untyped_storage(), (*_laid_out(size, memory_format)[:2], int(x.storage_offset()))
    )


@_kernel("set_.source_Storage_storage_offset")
def set_(
    x: torch.Tensor, storage: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()
) -> torch.Tensor:
    storage = getattr(storage, "_untyped_storage", storage)
    if storage.device != x.device:
        raise RuntimeError(f"a tensor on {x.device} cannot be set to a storage on {storage.device}")
    return _point(x, storage, (tuple(size), tuple(stride) or strides.contiguous(size)[1], offset))


@_kernel("set_.source_Storage")
def set_to_storage(x: torch.Tensor, storage: Any) -> torch.Tensor:
    return set_(x, storage, 0, (storage.nbytes() // x.itemsize,))


@_kernel("set_.source_Tensor")
def set_to_tensor(x: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    shape, stride, offset = tensors.view_of(source)
    return set_(x, source.untyped_storage(), offset, shape, stride)


@_kernel("set_")
def set_to_nothing(x: torch.Tensor) -> torch.Tensor:
    return set_to_tensor(x, x.new_empty(0))


def to_host(x: torch.Tensor) -> torch.Tensor:
    buffer = buffer_of(x)
    if buffer.can_be_read_as(x.dtype):
        return download(buffer.place.queueing(tensors.read, x), x.dtype, buffer.place)
    return buffer.host_bytes().view(x.dtype).as_strided(*tensors.view_of(x))


@_kernel("_local_scalar_dense")
def item(x: torch.Tensor) -> Any:
    return to_host(x).item()


def value_in(place: Place, source: torch.Tensor, dtype: torch.dtype) -> tw.Tensor:
    """The values of a tensor that may be anywhere. Call it while queueing."""
    if is_remote(source) and buffer_of(source).place.session is place.session:
        value = buffer_of(source).place.queueing(tensors.read, source)
        if buffer_of(source).place is not place:
            value = place.known(tw.raw.identity(value), value.dtype, value.shape, "copy_")
    else:
        source = source.cpu()
        # Of the two dtypes, the narrower crosses the wire.
        is_narrowed = dtype.itemsize <= source.itemsize or source.dtype not in FROM_TORCH
        value = upload(source.to(dtype) if is_narrowed else source, place)
    return cast(value, FROM_TORCH[dtype])


@_kernel("copy_")
def copy_(target: torch.Tensor, source: Any, non_blocking: bool = False) -> torch.Tensor:
    if not isinstance(source, torch.Tensor):
        return target.fill_(source)
    if not is_remote(target):
        return target if target.is_meta else target.copy_(to_host(source))
    if source.shape != target.shape:
        source.expand(target.shape)
    if any(size > 1 and not step for size, step in zip(target.shape, target.stride(), strict=True)):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )
    if target.numel():
        place = buffer_of(target).place
        place.queueing(_overwrite, place, target, source)
    return target


def _overwrite(place: Place, target: torch.Tensor, source: torch.Tensor) -> None:
    value = value_in(place, source, target.dtype)
    if source.shape != target.shape:
        value = tw.broadcast_to(value, tuple(target.shape))
    buffer = buffer_of(target)
    was_blank = buffer.value is None
    tensors.write(target, value)
    if was_blank and source.is_cpu:
        buffer.written_at = -1


@_kernel("_to_copy")
def to_copy(
    x: torch.Tensor,
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | None = None,
    memory_format: torch.memory_format | None = None,
    **_: object,
) -> torch.Tensor:
    # A lazy module's parameter hides its shape.
    x, dtype, device = x.detach(), dtype or x.dtype, device or x.device
    if x.is_contiguous() and memory_format in (None, torch.preserve_format):
        view = (x.shape, x.stride(), 0)
    else:
        like = torch.empty_strided(x.shape, x.stride(), device="meta")
        view = (x.shape, torch.empty_like(like, memory_format=memory_format).stride(), 0)
    if device.type == NAME:
        return copy_(_new(view, dtype, device), x)
    if device.type == "cpu" and (values := to_host(x).to(dtype)).stride() == view[1]:
        return values
    target = torch.empty_strided(*view[:2], dtype=dtype, device=device)
    return target.copy_(values) if target.is_cpu else copy_(target, x)


@_kernel("_has_compatible_shallow_copy_type")
def can_take_data(x: torch.Tensor, other: torch.Tensor) -> bool:
    """With this, `Module.to` keeps its parameters, so tied ones stay tied."""
    return all(
        (each.is_cpu or each.is_cuda or is_remote(each))
        and each.layout is torch.strided
        and not torch._C._dispatch_keys(each).has(torch._C.DispatchKey.Python)
        for each in (x, other)
    ) or torch._C._dispatch_keys(x) == torch._C._dispatch_keys(other)


@_kernel("record_stream")
def record_stream(x: torch.Tensor, stream: object) -> None:
    """A session has one queue."""
