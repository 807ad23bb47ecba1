"""The remote contents of a storage. Tensors that alias each other share one buffer."""

from __future__ import annotations

import math

import numpy as np
import torch

import tensorwire as tw
from tensorwire import _transfer

from . import strides, views
from .dtypes import FROM_TORCH
from .guard import shield_from_signals
from .permuted import Permuted, inverse, reordered
from .places import Place
from .strides import View


def upload(source: torch.Tensor, place: Place) -> tw.Tensor:
    shield_from_signals()
    source = source.detach().resolve_conj().resolve_neg().contiguous()
    dtype = FROM_TORCH[source.dtype]
    array = (source.view(torch.uint16) if dtype is tw.bfloat16 else source).numpy()
    return place.queueing(_transfer.upload_bits, tw.Tensor, array, dtype, place.session)


def download(value: tw.Tensor, dtype: torch.dtype, place: Place) -> torch.Tensor:
    if type(value) is Permuted:
        return download(value.source, dtype, place).permute(value.axes)
    array = place.waiting(value.numpy)
    place.check_promises()
    # NumPy gives an empty array strides that PyTorch does not.
    return (
        torch.from_numpy(array if array.size else np.empty(0, array.dtype))
        .to(dtype)
        .view(array.shape)
    )


class Buffer:
    """`value` has the elements of `view`, which covers the storage. It is None until written.

    Values never change, so a write replaces it. A fault, such as an index out of range, is found
    later and spoils what follows from it, which must not cost a model its weights. So a value that
    has been uploaded, or has outlasted a read, is replaced through a variable: that keeps its old
    value if the new one is spoiled, and is updated in place if not.
    """

    __slots__ = (
        "__weakref__",
        "_kept",
        "_value",
        "_variable",
        "dtype",
        "nbytes",
        "place",
        "view",
        "written_at",
    )

    def __init__(self, place: Place, nbytes: int, dtype: torch.dtype, view: View) -> None:
        self.place, self.nbytes = place, nbytes
        self.reset(None, view, dtype)

    def reset(self, value: tw.Tensor | None, view: View, dtype: torch.dtype) -> None:
        self._value, self.view, self.dtype = value, view, dtype
        self._variable: tw.Tensor | None = None
        # Until `commit`: the value to fall back on, and its view.
        self._kept: tuple[tw.Tensor, View] | None = None
        # The place's count of reads then, or -1 for an upload.
        self.written_at = self.place.reads

    @property
    def value(self) -> tw.Tensor | None:
        if self._value is None and self._variable is not None:
            value = self.place.queueing(tw.raw.identity, self._variable)
            self._value = self.place.known(value, FROM_TORCH[self.dtype], self.view[0], "a read")
        return self._value

    def commit(self) -> None:
        if self._kept is None:
            return
        old, view = self._kept
        new = self.read(view, self.dtype)
        variable = old if isinstance(old, tw.Variable) else tw.Variable(old)
        self.place.session.channel.post("assign", variable._id, new._id)
        self._kept, self._variable, self._value, self.view = None, variable, None, view

    def _replace(self, value: tw.Tensor, view: View, dtype: torch.dtype) -> None:
        old = self._value if self._variable is None else self._variable
        is_settled = old is not None and self.written_at < self.place.reads
        if dtype is not self.dtype or not (self._kept or is_settled):
            return self.reset(value, view, dtype)
        if old is not None and not self._kept:
            self._kept = old, self.view
        self.place.overwritten.add(self)
        self._value, self.view = value, view

    def copy(self) -> Buffer:
        copy = Buffer(self.place, self.nbytes, self.dtype, self.view)
        copy._value, copy.written_at = self.value, self.written_at
        return copy

    def read(self, view: View, dtype: torch.dtype) -> tw.Tensor:
        value = self.value
        if value is not None and view == self.view and dtype is self.dtype:
            return value
        if value is None or 0 in view[0]:
            value = tw.zeros(tuple(view[0]), dtype=FROM_TORCH[dtype])
        else:
            value = views.read(*self._as(dtype), view)
        return self.place.known(value, FROM_TORCH[dtype], view[0], "a view")

    def write(self, view: View, dtype: torch.dtype, new: tw.Tensor) -> None:
        if 0 in view[0]:
            return
        if 0 in view[1]:
            new, view = views.without_repeats(new, view)
        # Threads may write to parts of one storage.
        with self.place.session.channel.lock:
            if not strides.covers(view, self.nbytes // dtype.itemsize):
                new, view = views.write(*self._as(dtype), view, new)
            if type(new) is Permuted:
                back, new = inverse(new.axes), new.source
                view = reordered(view[0], back), reordered(view[1], back), 0
            new = self.place.known(new, FROM_TORCH[dtype], view[0], "a write to a view")
            self._replace(new, view, dtype)

    def grow(self, nbytes: int) -> None:
        total, flat = nbytes // self.dtype.itemsize, None
        if self.value is not None:
            spare = total - math.prod(self.view[0])
            flat = tw.raw.pad(views.flattened(self.value, self.view), False, 0, spare)
            flat = self.place.known(flat, FROM_TORCH[self.dtype], (total,), "resize_")
        self.nbytes = nbytes
        self.reset(flat, strides.contiguous((total,)), self.dtype)

    def can_be_read_as(self, dtype: torch.dtype) -> bool:
        """The server does not reinterpret the bits of a float."""
        if self.value is None:
            return True
        if _is_whole(dtype) and _is_whole(self.dtype):
            return dtype.itemsize == self.dtype.itemsize
        return dtype.to_real() is self.dtype.to_real()

    def host_bytes(self) -> torch.Tensor:
        if self.value is None:
            return torch.zeros(self.nbytes, dtype=torch.uint8)
        flat = self.place.queueing(views.flattened, self.value, self.view)
        flat = self.place.known(flat, FROM_TORCH[self.dtype], (math.prod(self.view[0]),), "a view")
        return download(flat, self.dtype, self.place).view(torch.uint8)

    def load(self, source: torch.UntypedStorage) -> None:
        """Takes the bytes of a storage on the CPU."""
        values = torch.empty(0, dtype=self.dtype, device="cpu").set_(source, 0, *self.view[:2])
        self.reset(upload(values, self.place), self.view, self.dtype)
        self.written_at = -1

    def _as(self, dtype: torch.dtype) -> tuple[tw.Tensor, View]:
        """The storage as elements of `dtype`."""
        if self.value is not None and dtype is self.dtype:
            return self.value, self.view
        flat = strides.contiguous((self.nbytes // dtype.itemsize,))
        if self.value is None:
            return tw.zeros(flat[0], dtype=FROM_TORCH[dtype]), flat
        if not self.can_be_read_as(dtype):
            raise NotImplementedError(
                f"aten::view.dtype: the tw device cannot view {self.dtype} as {dtype}"
            )
        value = views.flattened(self.value, self.view)
        if self.dtype.is_complex:
            return tw.reshape(tw.stack([tw.real(value), tw.imag(value)], axis=1), flat[0]), flat
        if dtype.is_complex:
            stop = 2 * flat[0][0]
            return tw.raw.complex(*(tw.raw.slice(value, 0, at, stop, 2) for at in (0, 1))), flat
        return tw.astype(value, FROM_TORCH[dtype]), flat


def _is_whole(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)
