"""The array API's way to ask a namespace what it offers."""

from __future__ import annotations

from typing import Any

from . import _connect
from ._dtype_functions import isdtype
from ._dtypes import BY_NAME, COMPLEX_OF, DType, int64

MOST_AXES = 32


class Info:
    """Describes the default session."""

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MOST_AXES,
        }

    def default_device(self) -> str:
        return _connect.default_session().default_device

    def devices(self) -> tuple[str, ...]:
        return tuple(_connect.devices())

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        _require_device(device)
        default_float = _connect.default_session().default_float
        return {
            "real floating": default_float,
            "complex floating": COMPLEX_OF[default_float],
            "integral": int64,
            "indexing": int64,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The dtypes that the standard names, which the half floats are not among."""
        _require_device(device)
        return {
            name: dtype
            for name, dtype in BY_NAME.items()
            if not name.endswith("float16") and (kind is None or isdtype(dtype, kind))
        }


def _require_device(device: str | None) -> None:
    if device is not None:
        _connect.default_session().find_device(device)


def __array_namespace_info__() -> Info:
    return Info()
