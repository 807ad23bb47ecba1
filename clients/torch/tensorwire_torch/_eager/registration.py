"""Tells PyTorch of the device and its kernels."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from .._device import guard, module
from .._device.places import NAME
from .._table import TABLE
from . import autocast, memory, raw_memory
from .unlisted import dispatch
from .variants import Op, has_kernel, in_place_of, op_named

# A registration lasts as long as its library.
_aten = torch.library.Library("aten", "IMPL")
_all = torch.library.Library("_", "IMPL")


def _hide_from_dynamo(*functions: Callable[..., Any]) -> None:
    """Between its graphs, `torch.compile` would compile any Python that runs, a kernel's too."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    for function in functions:
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def _unseen(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    # A subclass or a mode has had its say, above the dispatcher.
    with torch._C.DisableTorchFunction():
        return kernel(*args, **kwargs)


def _implement(op: Op | str, kernel: Callable[..., Any], key: str) -> None:
    # A view's kernel is native, and has no frame to hide.
    is_native = op in memory.NATIVE
    _aten.impl(op, kernel if is_native else functools.partial(_unseen, kernel), key)


def register() -> None:
    own = [f for f in vars(module).values() if inspect.isfunction(f) and f is not module.device]
    _hide_from_dynamo(_unseen, *own)
    _setup_privateuseone_for_python_backend(NAME, module, device_guard=guard.Guard())
    guard.raise_what_is_set_aside()
    _all.fallback(functools.partial(_unseen, dispatch), "PrivateUse1")
    _all.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for name, kernel in memory.KERNELS.items():
        _implement(name, kernel, "PrivateUse1")
    _implement("_has_compatible_shallow_copy_type", memory.can_take_data, "AutogradPrivateUse1")
    for name, kernel in autocast.kernels():
        _implement(name, kernel, "AutocastPrivateUse1")
    _register_rows()
    torch.serialization.register_package(15, lambda _: None, raw_memory.restore)  # type: ignore[arg-type]
    # Data loaders pin memory for whichever accelerator there is.
    _implement("_pin_memory", lambda x, device=None: x.clone(), "CPU")
    _implement("is_pinned", lambda x, device=None: False, "CPU")
    _hide_from_dynamo(*raw_memory.replace_readers())
    # `torch.accelerator` asks this before it uses the allocator, which a Python device lacks.
    torch._C._accelerator_isAllocatorInitialized = lambda: False
    torch._C._accelerator_synchronizeDevice = lambda device_index: module.synchronize()
    # By default `transformers` swaps in native kernels, and refuses a device that has none.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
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
                _implement(op, row[0], key)
            continue
        for form in filter(None, (op, in_place_of(op))):
            short = form.name().removeprefix("aten::")
            if short not in registered and not _is_only_composite(form):
                registered.add(short)
                _implement(short, functools.partial(dispatch, form), "PrivateUse1")
