"""Conversions, which may be no op at all."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _devices, _dispatch, _errors, _nest
from ._dtypes import DTypeLike, as_dtype
from ._hints import hinted
from ._tensor import Tensor, TracedNumber, run, to_tensor


@hinted
def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor from a NumPy array, a number or nested lists. The values are copied at the call.

    NumPy arrays keep their dtype. Python ints become int64, and floats the session's default float.
    A tensor is returned as it is, unless another dtype, another device or a copy is asked for.
    """
    wanted = None if dtype is None else as_dtype(dtype)
    if device is not None:
        with _devices.device(device):
            if not isinstance(obj, Tensor):
                return asarray(obj, dtype=dtype, copy=copy)
            moved = obj.to_device(device)
            if moved is obj or copy is not False:
                return asarray(moved, dtype=dtype, copy=copy if moved is obj else None)
        raise _errors.InvalidArgumentError(
            "asarray: copy=False, but the tensor is on another device"
        )
    if isinstance(obj, TracedNumber):
        return obj.as_tensor(wanted)
    if isinstance(obj, Tensor) and (wanted is None or wanted is obj.dtype):
        return run("identity", (obj,)) if copy else obj
    if copy is False:
        raise _errors.InvalidArgumentError("asarray: copy=False, but this conversion needs a copy")
    leaves = obj if isinstance(obj, list | tuple) else (obj,)
    return to_tensor(obj, wanted, _dispatch.session_of(leaves))


def array(obj: Any, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """`asarray`, but the result is always a new tensor."""
    return asarray(obj, dtype, device=device, copy=True)


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None) -> Tensor:
    """Converts to another dtype. Floats become integers by truncating and saturating; NaN is 0."""
    if device is not None:
        x = asarray(x, device=device)
    if not copy and isinstance(x, Tensor) and x.dtype is as_dtype(dtype):
        return x
    return run("astype", (x,), (("dtype", as_dtype(dtype)),), device)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor from any array in host memory that speaks DLPack. The values are copied."""
    if isinstance(x, Tensor):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise _errors.CopyNeededError("from_dlpack: copy=False, but a tensor lives on the server")
    return asarray(np.from_dlpack(x), device=device)


def copies(nest: Any) -> Any:
    """For a function's arguments, so that its `+=` changes neither the caller's nor each other."""
    return _nest.map_leaves(lambda leaf: leaf.__copy__() if type(leaf) is Tensor else leaf, nest)
