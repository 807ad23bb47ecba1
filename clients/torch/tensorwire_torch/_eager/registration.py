"""Tells PyTorch of the device and its kernels."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from .._device import module
from .._device.places import NAME
from .._device.tensors import is_remote, storage_of
from .._table import TABLE
from . import autocast, memory
from .unlisted import dispatch
from .variants import has_kernel, in_place_of, op_named

_IMPLICIT = "CompositeImplicitAutograd"
# A larger tensor is printed from the few elements that are shown.
_MOST_DOWNLOADED_TO_PRINT = 1 << 18

# A registration lasts as long as its library.
_aten = torch.library.Library("aten", "IMPL")
_all = torch.library.Library("_", "IMPL")


def register() -> None:
    _setup_privateuseone_for_python_backend(NAME, module)
    _all.fallback(dispatch, "PrivateUse1")
    _all.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for name, kernel in memory.KERNELS.items():
        _aten.impl(name, kernel, "PrivateUse1")
    _aten.impl("_has_compatible_shallow_copy_type", memory.can_take_data, "AutogradPrivateUse1")
    for name, kernel in autocast.kernels():
        _aten.impl(name, kernel, "AutocastPrivateUse1")
    _register_rows()
    torch.serialization.register_package(15, lambda _: None, memory.restore)
    # Data loaders pin memory for whichever accelerator there is.
    _aten.impl("_pin_memory", lambda x, device=None: x.clone(), "CPU")
    _aten.impl("is_pinned", lambda x, device=None: False, "CPU")
    _copy_storages_by_buffer()
    _print_from_one_download()
    torch.set_autocast_dtype(NAME, torch.bfloat16)


def _register_rows() -> None:
    """Where PyTorch has a kernel for all devices, that would come before `dispatch`."""
    registered = set(memory.KERNELS)
    for name, row in TABLE.items():
        op = op_named(name) if name.startswith("aten::") else None
        if op is None or op.is_view:
            continue
        if has_kernel(op, _IMPLICIT):
            # It has no gradient of its own, so autograd must see its parts.
            for key in "AutogradPrivateUse1", "PrivateUse1":
                _aten.impl(op, row[0], key)
            continue
        for form in filter(None, (op, in_place_of(op))):
            short = form.name().removeprefix("aten::")
            if short not in registered and not has_kernel(form, _IMPLICIT):
                registered.add(short)
                _aten.impl(short, functools.partial(dispatch, form), "PrivateUse1")


def _copy_storages_by_buffer() -> None:
    """`deepcopy` and `torch.save` would allocate or read raw memory, which this device lacks."""
    storage: Any = torch.UntypedStorage
    clone, cpu = storage.clone, storage.cpu
    storage.clone = lambda x: storage_of(x.buffer.copy()) if x.device.type == NAME else clone(x)
    storage.cpu = lambda x: (
        x.buffer.host_bytes().untyped_storage() if x.device.type == NAME else cpu(x)
    )


def _print_from_one_download() -> None:
    """PyTorch's printer reads each element several times, and each read is a round trip."""
    printer = torch._tensor_str._tensor_str

    @functools.wraps(printer)
    def print_values(x: torch.Tensor, indent: int) -> str:
        is_small = is_remote(x) and x.numel() <= _MOST_DOWNLOADED_TO_PRINT
        return str(printer(x.cpu() if is_small else x, indent))

    torch._tensor_str._tensor_str = print_values
