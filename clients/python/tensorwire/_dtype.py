"""The class of the element types. `_dtypes` has one of each."""

from __future__ import annotations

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

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return self is other
        if isinstance(other, str):
            return self.name == other
        return isinstance(other, np.dtype | type) and self.name == np.dtype(other).name

    def __hash__(self) -> int:
        return hash(self.host)

    def __reduce__(self) -> tuple[object, ...]:
        return as_dtype, (self.name,)


class SharedDType(DType):
    """NumPy takes whatever has a `dtype` for that dtype, in comparisons too."""

    __slots__ = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.host


DTypeLike: TypeAlias = "DType | np.dtype[Any] | type | str"

BY_NAME: dict[str, DType] = {}


def as_dtype(value: DTypeLike) -> DType:
    if isinstance(value, DType):
        return value
    try:
        return BY_NAME[
            value if isinstance(value, str) and value in BY_NAME else np.dtype(value).name
        ]
    except (KeyError, TypeError):
        raise DTypeError(f"needs one of the dtypes {', '.join(BY_NAME)}, got {value}") from None
