"""Saving, loading, copying and printing, where PyTorch reaches past the dispatcher."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from .._device import strides, tensors
from .._device.buffers import Buffer
from .._device.places import NAME, place_at

# A larger tensor is printed from the few elements that are shown.
_MOST_DOWNLOADED_TO_PRINT = 1 << 18


def restore(loaded: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    """For `torch.load`. The bytes go up once a tensor is set to them, which tells their dtype."""
    if location.partition(":")[0] != NAME:
        return None
    place, view = place_at(torch.device(location).index), strides.contiguous((len(loaded),))
    storage = tensors.storage_of(Buffer(place, len(loaded), torch.uint8, view, None))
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
    printer: Any = torch._tensor_str._tensor_str

    # PyTorch's printer reads each element several times, and each read is a round trip.
    @functools.wraps(printer)
    def print_values(x: torch.Tensor, indent: int) -> str:
        is_small = tensors.is_remote(x) and x.numel() <= _MOST_DOWNLOADED_TO_PRINT
        return str(printer(x.cpu() if is_small else x, indent))

    torch._tensor_str._tensor_str = print_values
    return [print_values, *(getattr(torch.UntypedStorage, name) for name in _STORAGE_METHODS)]
