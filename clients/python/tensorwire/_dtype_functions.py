"""Questions about dtypes. They need no server, except for the default float of a session."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from . import _dtypes, _errors
from ._connect import default_session
from ._dtypes import COMPLEX_OF, PROMOTED, DType, DTypeLike, as_dtype, bfloat16
from ._tensor import Tensor, TracedNumber

# NumPy's letters for the dtypes of each kind.
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(value: Any) -> DType:
    return as_dtype(value.dtype if isinstance(value, Tensor | np.ndarray | np.generic) else value)


def finfo(type: DTypeLike | Tensor, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of the parts of a complex one."""
    dtype = _dtype_of(type)
    if dtype.host.kind not in "fc":
        raise _errors.DTypeError(f"finfo: needs a floating-point or complex dtype, got {dtype}")
    if dtype is bfloat16:
        greatest = (2 - 2.0**-7) * 2.0**127
        return FloatInfo(16, 2.0**-7, greatest, -greatest, 2.0**-126, dtype)
    info = np.finfo(dtype.host)
    eps, greatest, normal = map(float, (info.eps, info.max, info.smallest_normal))
    return FloatInfo(info.bits, eps, greatest, -greatest, normal, as_dtype(info.dtype))


def iinfo(type: DTypeLike | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.host.kind not in "iu":
        raise _errors.DTypeError(f"iinfo: needs an integer dtype, got {dtype}")
    info = np.iinfo(dtype.host)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether `dtype` is `kind`: a dtype, a name such as "real floating", or one of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in _KINDS:
        names = ", ".join(map(repr, _KINDS))
        raise _errors.InvalidArgumentError(f"isdtype: needs one of the kinds {names}, got {kind!r}")
    return as_dtype(dtype).host.kind in _KINDS[kind]


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, /) -> bool:
    """Whether the conversion is safe, as NumPy counts it: int32 fits float64, but not float32."""
    source, target = _dtype_of(from_), as_dtype(to)
    if target is bfloat16:
        return source is bfloat16 or source.host.itemsize == 1
    return bool(np.can_cast(source.host, target.host))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that an op such as `add` gives for these tensors, dtypes and plain numbers."""
    given = [x._kind() if isinstance(x, TracedNumber) else x for x in arrays_and_dtypes]
    scalars = [x for x in given if isinstance(x, int | float | complex) and not hasattr(x, "dtype")]
    typed = [_dtype_of(x) for x in given if not any(x is s for s in scalars)]
    if not typed:
        raise _errors.InvalidArgumentError("result_type: needs at least one tensor or dtype")
    return reduce(_promote_scalar, scalars, reduce(lambda a, b: PROMOTED[a][b], typed))


def _promote_scalar(dtype: DType, scalar: object) -> DType:
    if isinstance(scalar, int):
        return _dtypes.int64 if dtype is _dtypes.bool and not isinstance(scalar, bool) else dtype
    inexact = dtype if dtype.host.kind in "fc" else default_session().default_float
    return COMPLEX_OF[inexact] if isinstance(scalar, complex) else inexact
