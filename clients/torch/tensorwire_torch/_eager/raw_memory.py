"""Saving, loading, copying and printing, where PyTorch reaches past the dispatcher."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from .._device import strides, tensors
from .._device.buffers import Buffer
from .._device.places import NAME, Place, place_at

# A larger tensor is printed from the few elements that are shown.
_MOST_DOWNLOADED_TO_PRINT = 1 << 18


def _blank(place: Place, nbytes: int) -> torch.UntypedStorage:
    return tensors.storage_of(Buffer(place, nbytes, torch.uint8, strides.contiguous((nbytes,))))


def _new_storage(cls: Any, *args: Any, **kwargs: Any) -> Any:
    device = torch.device(kwargs.get("device") or "cpu")
    if device.type == NAME:
        return _blank(place_at(device.index), operator.index(args[0]) if args else 0)
    return torch._C.StorageBase.__new__(cls, *args, **kwargs)


def restore(loaded: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    """For `torch.load`. The bytes go up once a tensor is set to them, which tells their dtype."""
    if location.partition(":")[0] != NAME:
        return None
    storage = _blank(place_at(torch.device(location).index), len(loaded))
    vars(storage)["loaded"] = loaded
    return storage


def _on_host(buffer: Buffer) -> Any:
    return buffer.host_bytes().untyped_storage()


def _read_file(buffer: Buffer, *args: Any) -> None:
    host: Any = torch.UntypedStorage(buffer.nbytes)
    host._set_from_file(*args)
    buffer.load(host)


_STORAGE_METHODS: dict[str, Callable[..., Any]] = {
    "clone": lambda buffer: tensors.storage_of(buffer.copy()),
    "cpu": _on_host,
    "new": lambda buffer: _blank(buffer.place, 0),
    "_write_file": lambda buffer, *args: _on_host(buffer)._write_file(*args),
    "_set_from_file": _read_file,
}


def _replace_method(name: str, remote: Callable[..., Any]) -> None:
    own = getattr(torch.UntypedStorage, name)

    def method(storage: Any, *args: Any) -> Any:
        if storage.device.type != NAME:
            return own(storage, *args)
        if (loaded := vars(storage).get("loaded")) is None:
            return remote(storage.buffer, *args)
        result = own(loaded, *args)
        return restore(result, str(storage.device)) if name == "clone" else result

    setattr(torch.UntypedStorage, name, method)


def replace_readers() -> list[Callable[..., Any]]:
    """Gives the replacements."""
    for name, remote in _STORAGE_METHODS.items():
        _replace_method(name, remote)
    torch.UntypedStorage.__new__ = staticmethod(_new_storage)  # type: ignore[method-assign]
    printer: Any = torch._tensor_str._tensor_str

    # PyTorch's printer reads each element several times, and each read is a round trip.
    @functools.wraps(printer)
    def print_values(x: torch.Tensor, indent: int) -> str:
        is_small = tensors.is_remote(x) and x.numel() <= _MOST_DOWNLOADED_TO_PRINT
        return str(printer(x.cpu() if is_small else x, indent))

    torch._tensor_str._tensor_str = print_values
    return [print_values, *(getattr(torch.UntypedStorage, name) for name in _STORAGE_METHODS)]
