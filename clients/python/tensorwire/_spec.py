"""The dtypes and shapes that a user declares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import index
from typing import TypeAlias

from ._dtypes import DType, DTypeLike, as_dtype, float32

PartialShape: TypeAlias = tuple[int | None, ...] | None


@dataclass(frozen=True, init=False)
class TensorSpec:
    """A dtype and a shape, in which `None` is an unknown size or, in place of it all, rank."""

    shape: PartialShape
    dtype: DType

    def __init__(self, shape: Sequence[int | None] | None, dtype: DTypeLike = float32) -> None:
        sizes = None if shape is None else tuple(None if s is None else index(s) for s in shape)
        object.__setattr__(self, "shape", sizes)
        object.__setattr__(self, "dtype", as_dtype(dtype))
