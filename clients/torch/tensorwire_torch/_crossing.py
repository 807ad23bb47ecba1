"""Passes values between PyTorch's tensors and tensorwire's. They stay on the server."""

from __future__ import annotations

import torch
from torch._compile import _disable_dynamo

import tensorwire as tw

from ._device import strides, tensors
from ._device.dtypes import FROM_TORCH, TO_TORCH
from ._device.places import device_names, place_at
from ._eager.memory import value_in


@_disable_dynamo
def to_tensorwire(tensor: torch.Tensor) -> tw.Tensor:
    """The values that `tensor` has now. One that is not on the `tw` device is uploaded."""
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"to_tensorwire: needs a torch.Tensor, got a {type(tensor).__name__}")
    place = tensors.buffer_of(tensor).place if tensors.is_remote(tensor) else place_at(0)
    # A handle of its own, since `+=` on a tensorwire tensor changes which value that stands for.
    value = place.queueing(lambda: tw.raw.identity(value_in(place, tensor, tensor.dtype)))
    return place.known(value, FROM_TORCH[tensor.dtype], tensor.shape, "to_tensorwire")


@_disable_dynamo
def from_tensorwire(tensor: tw.Tensor) -> torch.Tensor:
    """A PyTorch tensor with the values that a tensor or a variable has now, on its device."""
    if not isinstance(tensor, tw.Tensor):
        raise TypeError(f"from_tensorwire: needs a tw.Tensor, got a {type(tensor).__name__}")
    session, name = tensor._spec.session, tensor.device
    names = [name] if name == session.default_device else device_names(session)
    if session.traces or name not in names:
        raise tw.InvalidArgumentError(
            "from_tensorwire: needs a tensor on one of the server's own devices, outside any trace"
        )
    place = place_at(names.index(name), session)
    view, dtype = strides.contiguous(tensor.shape), TO_TORCH[tensor.dtype]
    return place.queueing(lambda: tensors.allocate(place, view, dtype, tw.raw.identity(tensor)))
