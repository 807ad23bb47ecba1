"""Moves values between NumPy and the server."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _dispatch, _errors, _tensor
from ._dtypes import DType, as_dtype, bfloat16, complex_of
from ._handle import Handle
from ._spec import PendingSpec

if TYPE_CHECKING:
    from ._session import Session
    from ._tensor import Tensor

# Smaller tensors ride in a batch, and so cost no round trip of their own.
MOST_INLINE_BYTES = 4 << 20


def to_tensor(value: Any, dtype: DType | None, session: Session) -> Tensor:
    """A tensor from an array, a number, or nested lists of them or of tensors."""
    leaf_types = _leaf_types(value)
    if any(issubclass(kind, Handle) for kind in leaf_types):
        return _stacked(value, dtype, session)
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value, np.float64 if dtype is bfloat16 else dtype and dtype.dtype)
    except OverflowError as error:
        raise _errors.ScalarOverflowError(f"asarray: {error}") from None
    except (ValueError, TypeError) as error:
        raise _errors.InvalidArgumentError(f"asarray: {error}") from None
    if array.dtype.kind in "OSUV":
        if leaf_types == {int}:
            raise _errors.ScalarOverflowError("asarray: an integer is outside the range of int64")
        kinds = ", ".join(sorted(kind.__name__ for kind in leaf_types))
        raise _errors.DTypeError(
            f"asarray: needs numbers or bools, got {kinds} of dtype {array.dtype}"
        )
    if dtype is None and array.dtype.kind == "f" and leaf_types <= {float, int, bool}:
        dtype = session.default_float
    if dtype is None and array.dtype.kind == "c" and leaf_types <= {complex, float, int, bool}:
        dtype = complex_of(session.default_float)
    return upload(array, dtype or as_dtype(array.dtype), session)


def _leaf_types(value: object) -> set[type]:
    if not isinstance(value, list | tuple):
        return {type(value)}
    kinds = set(map(type, value))
    if not any(issubclass(kind, list | tuple) for kind in kinds):
        return kinds
    return set().union(*map(_leaf_types, value))


def _stacked(value: Any, dtype: DType | None, session: Session) -> Tensor:
    """Joins on the server, so that gradients flow and nothing is downloaded."""
    if isinstance(value, Handle):
        return value if dtype is None else _dispatch.run("astype", (value,), (("dtype", dtype),))  # type: ignore[return-value,arg-type]
    return _dispatch.run("stack", [to_tensor(item, dtype, session) for item in value])


def upload(array: NDArray[Any], dtype: DType, session: Session) -> Tensor:
    if dtype is bfloat16:
        array = _rounded_to_bfloat16(array)
    with np.errstate(over="ignore"):
        array = np.asarray(array, dtype=_wire_dtype(dtype), order="C")
    channel = session.channel
    tensor = _tensor.Tensor._wrap(session.spec(dtype, array.shape), next(channel.ids))
    if array.nbytes <= MOST_INLINE_BYTES:
        fields = {"dtype": dtype.name, "shape": array.shape, "data": array.tobytes()}
        channel.post("tensor", tensor._id, fields, size=array.nbytes)
        return tensor
    path = (
        f"{channel.path}/tensors/{tensor._id}?dtype={dtype}&shape={','.join(map(str, array.shape))}"
    )
    # The id exists only if this very request was sent twice.
    with channel.lock, contextlib.suppress(_errors.AlreadyExistsError):
        channel.flush()
        channel.transport.request("PUT", path, _bytes_of(array), "application/octet-stream")
    return tensor


def download(tensor: Tensor) -> NDArray[Any]:
    channel = tensor._spec.session.channel
    if isinstance(tensor._spec, PendingSpec) and tensor._spec.outcome is None:
        # The size is not known yet. Most reads are small, and those take one round trip.
        with contextlib.suppress(_errors.ResourceExhaustedError):
            return _read_inline(tensor)
    spec = tensor._spec.wait()
    spec.known()
    sizes = [size or 0 for size in spec.shape or ()]
    if spec.session.traces or spec.dtype.dtype.itemsize * math.prod(sizes) <= MOST_INLINE_BYTES:
        return _read_inline(tensor)
    array = np.empty(sizes, _wire_dtype(spec.dtype))
    with channel.lock:
        channel.flush()
        try:
            channel.transport.request(
                "GET", f"{channel.path}/tensors/{tensor._id}", into=_bytes_of(array)
            )
        except _errors.Error as error:
            raise channel.raising(error) from None
    channel.raise_failed_step()
    return _from_wire(array, spec.dtype)


def _read_inline(tensor: Tensor) -> NDArray[Any]:
    channel = tensor._spec.session.channel
    fields = channel.ask("read", tensor._id)
    channel.raise_failed_step()
    dtype, shape = as_dtype(fields["dtype"]), [int(size) for size in fields["shape"]]
    return _from_wire(np.ndarray(shape, _wire_dtype(dtype), bytearray(fields["data"])), dtype)


def _wire_dtype(dtype: DType) -> np.dtype[Any]:
    return np.dtype("<u2") if dtype is bfloat16 else dtype.dtype.newbyteorder("<")


def _from_wire(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    if dtype is not bfloat16:
        return array
    return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)


def _rounded_to_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """The bits of the nearest bfloat16: the top half of a float32 with 8 significant bits."""
    wide = np.asarray(array, np.float64)
    last_bit = np.maximum(np.frexp(wide)[1], -125) - 8
    with np.errstate(over="ignore"):
        rounded = np.asarray(np.ldexp(np.rint(np.ldexp(wide, -last_bit)), last_bit), np.float32)
    return np.asarray(rounded.view(np.uint32) >> np.uint32(16))


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
