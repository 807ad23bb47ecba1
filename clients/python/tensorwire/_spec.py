"""The dtypes and shapes that a user declares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import index
from typing import Any, TypeAlias

from ._dtypes import DType, DTypeLike, as_dtype, float32

PartialShape: TypeAlias = tuple[int | None, ...] | None


def plain_sizes(shape: Sequence[Any]) -> list[Any]:
    """With None itself for each unknown size from `x.shape`."""
    return [None if size is None or hasattr(size, "_is_unknown") else size for size in shape]


@dataclass(frozen=True, init=False)
class TensorSpec:
    """A dtype and a shape, in which `None` is an unknown size or, in place of it all, rank.

    A name is an unknown size too. Among a function's arguments, sizes with one name must be equal.
    A name may end in a bound, as in `"tokens<=512"`, and a call past it is refused.
    """

    shape: tuple[int | str | None, ...] | None
    dtype: DType

    def __init__(
        self, shape: Sequence[int | str | None] | None, dtype: DTypeLike = float32
    ) -> None:
        if isinstance(shape, str):
            raise TypeError(f"a shape is a list of sizes, got {shape!r}")
        sizes = (
            None
            if shape is None
            else tuple(s if isinstance(s, str | None) else index(s) for s in plain_sizes(shape))
        )
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", as_dtype(dtype))

    @property
    def _sizes(self) -> PartialShape:
        if self.shape is None:
            return None
        return tuple(None if isinstance(s, str) else s for s in self.shape)
