"""Moves values between NumPy and the server."""

from __future__ import annotations

import contextlib
import math
from typing import Any
from urllib.parse import urlencode

import numpy as np
from numpy.typing import NDArray

from . import _devices, _errors
from ._dtypes import COMPLEX_OF, DType, as_dtype, bfloat16
from ._handle import H, Handle, is_traced
from ._progress import on_wire, showing
from ._session import PendingSpec, Session

# Smaller tensors ride in a batch, and so cost no round trip of their own.
MOST_INLINE_BYTES = 4 << 20

_PLAIN = {bool, int, float, complex}


def to_array(
    value: Any, leaf_types: set[type], dtype: DType | None, session: Session
) -> tuple[NDArray[Any], DType]:
    """An array, a number or nested lists of them, and the dtype to upload it as."""
    if leaf_types <= _PLAIN:
        dtype = dtype or _default_dtype(leaf_types, session)
        return _as_array(value, dtype), dtype
    array = _as_array(value, None)
    if array.dtype.kind not in "biufc":
        kinds = ", ".join(sorted(kind.__name__ for kind in leaf_types))
        raise _errors.DTypeError(
            f"asarray: needs numbers or bools, got {kinds} of dtype {array.dtype}"
        )
    dtype = dtype or as_dtype(array.dtype)
    if array.dtype.kind == "c" and dtype.host.kind not in "bc":
        raise _errors.DTypeError(f"asarray: a complex number cannot become {dtype}")
    if array.dtype.kind == "f" and dtype.host.kind in "iu":
        # NumPy leaves NaN and overflow undefined here, where `astype` saturates.
        return array, as_dtype("float64")
    return array, dtype


def _default_dtype(leaf_types: set[type], session: Session) -> DType:
    if complex in leaf_types:
        return COMPLEX_OF[session.default_float]
    if float in leaf_types or not leaf_types:
        return session.default_float
    return as_dtype("int64" if int in leaf_types else "bool")


def _as_array(value: Any, dtype: DType | None) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            return np.asarray(
                value, np.float64 if dtype is bfloat16 else dtype.host if dtype else None
            )
    except OverflowError:
        raise _errors.ScalarOverflowError(
            f"asarray: a number is outside the range of {dtype}"
        ) from None
    except TypeError as error:
        raise _errors.DTypeError(f"asarray: {error}") from None
    except ValueError as error:
        raise _errors.InvalidArgumentError(f"asarray: {error}") from None


def leaf_types_of(value: object) -> set[type]:
    if not isinstance(value, list | tuple):
        return {type(value)}
    kinds = set(map(type, value))
    if not any(issubclass(kind, list | tuple) for kind in kinds):
        return kinds
    return set().union(*map(leaf_types_of, value))


def _for_wire(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    if dtype is bfloat16:
        array = _rounded_to_bfloat16(array)
    with np.errstate(over="ignore"):
        return np.asarray(array, dtype=_wire_dtype(dtype), order="C")


def to_fields(array: NDArray[Any], dtype: DType) -> dict[str, Any]:
    return {"dtype": dtype.name, "shape": array.shape, "data": _for_wire(array, dtype).tobytes()}


def upload(cls: type[H], array: NDArray[Any], dtype: DType, session: Session) -> H:
    return upload_bits(cls, _for_wire(array, dtype), dtype, session)


def upload_bits(cls: type[H], array: NDArray[Any], dtype: DType, session: Session) -> H:
    """For an array that lies as it will be sent."""
    channel = session.channel
    device = _devices.scope.get() or session.default_device
    tensor = cls._wrap(session.spec(dtype, array.shape, device), next(channel.ids))
    if array.nbytes <= MOST_INLINE_BYTES:
        fields = {"dtype": dtype.name, "shape": array.shape, "data": array.tobytes()}
        channel.post("tensor", tensor._id, fields, device, size=array.nbytes)
        return tensor
    query = urlencode({"dtype": dtype, "shape": ",".join(map(str, array.shape)), "device": device})
    path = f"{channel.path}/tensors/{tensor._id}?{query}"
    # The id exists only if this very request was sent twice.
    with contextlib.suppress(_errors.AlreadyExistsError), showing("uploading", on_wire(session)):
        channel.transfer("PUT", path, _bytes_of(array), "application/octet-stream")
    return tensor


def download(tensor: Handle) -> NDArray[Any]:
    if is_traced(tensor):
        raise _errors.DTypeError(
            "a traced tensor has no value for Python or NumPy to use while its function is traced; "
            "use tw's ops on it, or return it from the function"
        )
    channel = tensor._spec.session.channel
    if isinstance(tensor._spec, PendingSpec) and tensor._spec.outcome is None:
        # The size is not known yet. Most reads are small, and those take one round trip.
        with contextlib.suppress(_errors.ResourceExhaustedError):
            return _read_inline(tensor)
    spec = tensor._spec.wait()
    spec.known()
    sizes = [size or 0 for size in spec.shape or ()]
    if spec.session.traces or spec.dtype.host.itemsize * math.prod(sizes) <= MOST_INLINE_BYTES:
        return _read_inline(tensor)
    array = np.empty(sizes, _wire_dtype(spec.dtype))
    try:
        with showing("downloading", on_wire(spec.session)):
            channel.transfer("GET", f"{channel.path}/tensors/{tensor._id}", into=_bytes_of(array))
    except _errors.Error as error:
        raise channel.raising(error) from None
    channel.raise_failed_step()
    return _from_wire(array, spec.dtype)


def _read_inline(tensor: Handle) -> NDArray[Any]:
    channel = tensor._spec.session.channel
    fields = channel.ask("read", tensor._id)
    channel.raise_failed_step()
    return from_fields(fields)


def from_fields(fields: dict[str, Any]) -> NDArray[Any]:
    dtype, shape = as_dtype(fields["dtype"]), [int(size) for size in fields["shape"]]
    return _from_wire(np.ndarray(shape, _wire_dtype(dtype), bytearray(fields["data"])), dtype)


def _wire_dtype(dtype: DType) -> np.dtype[Any]:
    return np.dtype("<u2") if dtype is bfloat16 else dtype.host.newbyteorder("<")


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
