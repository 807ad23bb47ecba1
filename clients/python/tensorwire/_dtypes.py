"""The element types."""

from __future__ import annotations

import builtins
from typing import Any, TypeAlias

import numpy as np

from ._errors import DTypeError


class DType:
    """An element type. It equals the NumPy dtype of the same name, and NumPy accepts it as one.

    NumPy has no bfloat16, so float32 stands for it in arrays.
    """

    __slots__ = ("dtype", "name")

    def __init__(self, name: str) -> None:
        self.name = name
        self.dtype: np.dtype[Any] = np.dtype("float32" if name == "bfloat16" else name)
        BY_NAME[name] = self

    def __repr__(self) -> str:
        return f"tensorwire.{self.name}"

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType):
            return self is other
        return isinstance(other, np.dtype | type) and self.name == np.dtype(other).name

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __reduce__(self) -> tuple[object, ...]:
        return as_dtype, (self.name,)


DTypeLike: TypeAlias = "DType | np.dtype[Any] | type | str"

BY_NAME: dict[str, DType] = {}

bool = DType("bool")
int8 = DType("int8")
int16 = DType("int16")
int32 = DType("int32")
int64 = DType("int64")
uint8 = DType("uint8")
uint16 = DType("uint16")
uint32 = DType("uint32")
uint64 = DType("uint64")
float16 = DType("float16")
bfloat16 = DType("bfloat16")
float32 = DType("float32")
float64 = DType("float64")
complex64 = DType("complex64")
complex128 = DType("complex128")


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
