"""Tells PyTorch of the device and its kernels."""

from __future__ import annotations

import functools

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from .._device import module
from .._device.places import NAME
from .._table import TABLE
from . import autocast, memory, raw_memory
from .unlisted import dispatch
from .variants import Op, has_kernel, in_place_of, op_named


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
    torch.serialization.register_package(15, lambda _: None, raw_memory.restore)
    # Data loaders pin memory for whichever accelerator there is.
    _aten.impl("_pin_memory", lambda x, device=None: x.clone(), "CPU")
    _aten.impl("is_pinned", lambda x, device=None: False, "CPU")
    raw_memory.replace_readers()
    torch.set_autocast_dtype(NAME, torch.bfloat16)


def _is_only_composite(op: Op) -> bool:
    return has_kernel(op, "CompositeImplicitAutograd") and not has_kernel(op, "CPU")


def _register_rows() -> None:
    """Where PyTorch has a kernel for all devices, that would come before `dispatch`."""
    registered = set(memory.KERNELS)
    for name, row in TABLE.items():
        op = op_named(name) if name.startswith("aten::") else None
        if op is None or op.is_view:
            continue
        if _is_only_composite(op):
            # It has no gradient of its own, so autograd must see its parts.
            for key in "AutogradPrivateUse1", "PrivateUse1":
                _aten.impl(op, row[0], key)
            continue
        for form in filter(None, (op, in_place_of(op))):
            short = form.name().removeprefix("aten::")
            if short not in registered and not _is_only_composite(form):
                registered.add(short)
                _aten.impl(short, functools.partial(dispatch, form), "PrivateUse1")
