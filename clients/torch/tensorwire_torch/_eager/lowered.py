"""The kernel of an op whose row lowers it."""

from __future__ import annotations

from typing import Any

import torch

import tensorwire as tw

from .._device import tensors
from .._device.buffers import upload
from .._device.dtypes import FROM_TORCH
from .._device.permuted import in_stored_order
from .._device.places import Place, place_at
from .._table.rows import Lowering
from .inference import Result, results_of
from .variants import Op, is_in_place

# For each op. Sizes that never repeat must not fill memory.
_MOST_REMEMBERED = 2048


class Kernel:
    """Runs `op`, which is the row's own op or its in-place form."""

    def __init__(self, op: Op, own: Op, row: Lowering) -> None:
        self._op, self._own, (self._lower, self._any_float) = op, own, row
        self._in_place = is_in_place(op)
        self._is_elementwise = torch.Tag.pointwise in own.tags
        self._convolves = op is tensors.aten.convolution.default
        self._results: dict[object, Any] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        found: list[torch.Tensor] = []
        key = (torch.get_default_dtype(), *self._key(args, found))
        if kwargs:
            key += (*kwargs, *self._key(kwargs.values(), found))
        place = place_of(found, kwargs.get("device"))
        results = self._results.get(key)
        if results is None:
            results = self._infer(key, place, args, kwargs, found)
        return place.queueing(self._run, place, results, args, kwargs)

    def _key(self, values: Any, found: list[torch.Tensor]) -> tuple[object, ...]:
        key: list[object] = []
        for x in values:
            kind = type(x)
            if isinstance(x, torch.Tensor):
                found.append(x)
                key += x.shape, x.stride(), x.dtype, x.device
            elif kind is list:
                key.append(self._key(x, found))
            elif kind is torch.Generator or (kind is float and self._any_float):
                key.append(kind)
            else:
                key += kind, x
        return tuple(key)

    def _infer(
        self, key: object, place: Place, args: Any, kwargs: Any, found: list[torch.Tensor]
    ) -> Any:
        for x in found:
            # As on CUDA, a number may come from the CPU.
            is_free = x.is_cpu and x.ndim == 0 and not (self._in_place and x is args[0])
            if x.device != place.device and not is_free:
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two "
                    f"devices, {place.device} and {x.device}!"
                )
        results = results_of(self._op, place, args, kwargs)
        if self._own is not self._op:
            # The result may be wider than the tensor that it is written to.
            wide = results_of(self._own, place, args, kwargs)
            if wide.out.shape != results.out.shape or not torch.can_cast(wide.dtype, results.dtype):
                raise RuntimeError(
                    f"a result of {wide.dtype} and shape {list(wide.out.shape)} can't be written "
                    f"to a tensor of {results.dtype} and shape {list(results.out.shape)}"
                )
            results = wide
        if len(self._results) >= _MOST_REMEMBERED:
            self._results.clear()
        self._results[key] = results
        return results

    def _run(self, place: Place, results: Any, args: Any, kwargs: Any) -> Any:
        is_single = type(results) is Result
        if is_single and 0 in results.out.shape:
            return args[0] if self._in_place else self._made(place, results, None)
        if self._convolves:
            tensors.keep_as_filters(args[1])
        outs = results.out if is_single else [each and each.out for each in results]
        given = [value_of(x, place) for x in args]
        options = {name: value_of(x, place) for name, x in kwargs.items()}
        if self._is_elementwise and is_single:
            values = in_stored_order(self._lower, outs, given, options)
        else:
            values = self._lower(outs, *given, **options)
        if self._in_place:
            target = args[0]
            value = place.known(values, results.out.dtype, results.out.shape, self._op)
            if results.dtype is not target.dtype:
                value = tw.astype(value, FROM_TORCH[target.dtype])
            tensors.write(target, value)
            return target
        if is_single:
            return self._made(place, results, values)
        return type(results)(
            None if value is None or each is None else self._made(place, each, value)
            for each, value in zip(results, values, strict=True)
        )

    def _made(self, place: Place, result: Result, value: tw.Tensor | None) -> torch.Tensor:
        if value is not None:
            value = place.known(value, *result.out, self._op)
        return tensors.allocate(place, result.view, result.dtype, value)


def place_of(found: list[torch.Tensor], device: torch.device | None) -> Place:
    for x in found:
        if not x.is_cpu and tensors.is_remote(x):
            place = tensors.buffer_of(x).place
            if device is None or device == place.device:
                return place
            return place_at(device.index, place.session)
    return place_at(device.index if device else 0)


def value_of(x: Any, place: Place) -> Any:
    if isinstance(x, torch.Tensor):
        return upload(x, place) if x.is_cpu else tensors.read(x)
    return [value_of(item, place) for item in x] if type(x) is list else x
