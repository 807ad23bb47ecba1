"""The element types."""

from __future__ import annotations

import builtins
from typing import Any, TypeAlias

import numpy as np

from ._errors import DTypeError


class DType:
    """An element type. It equals the NumPy dtype of the same name, if there is one.

    `host` is the dtype of the arrays that it is read into, which for bfloat16 is float32.
    """

    __slots__ = ("host", "name")

    def __init__(self, name: str, host: str | None = None) -> None:
        self.name = name
        self.host: np.dtype[Any] = np.dtype(host or name)
        BY_NAME[name] = self

    def __repr__(self) -> str:
        return f"tensorwire.{self.name}"

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType):
            return self is other
        if isinstance(other, str):
            return self.name == other
        return isinstance(other, np.dtype | type) and self.name == np.dtype(other).name

    def __hash__(self) -> int:
        return hash(self.host)

    def __reduce__(self) -> tuple[object, ...]:
        return as_dtype, (self.name,)


class _SharedDType(DType):
    """NumPy takes whatever has a `dtype` for that dtype, in comparisons too."""

    __slots__ = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.host


DTypeLike: TypeAlias = "DType | np.dtype[Any] | type | str"

BY_NAME: dict[str, DType] = {}

bool: DType = _SharedDType("bool")
int8: DType = _SharedDType("int8")
int16: DType = _SharedDType("int16")
int32: DType = _SharedDType("int32")
int64: DType = _SharedDType("int64")
uint8: DType = _SharedDType("uint8")
uint16: DType = _SharedDType("uint16")
uint32: DType = _SharedDType("uint32")
uint64: DType = _SharedDType("uint64")
float16: DType = _SharedDType("float16")
bfloat16 = DType("bfloat16", "float32")
float32: DType = _SharedDType("float32")
float64: DType = _SharedDType("float64")
complex64: DType = _SharedDType("complex64")
complex128: DType = _SharedDType("complex128")


def complex_of(dtype: DType) -> DType:
    """The narrowest complex dtype that holds a float one."""
    return complex128 if dtype is float64 else complex64


def as_dtype(value: DTypeLike) -> DType:
    if isinstance(value, DType):
        return value
    try:
        return BY_NAME[
            value if isinstance(value, str) and value in BY_NAME else np.dtype(value).name
        ]
    except (KeyError, TypeError):
        raise DTypeError(f"needs one of the dtypes {', '.join(BY_NAME)}, got {value}") from None
