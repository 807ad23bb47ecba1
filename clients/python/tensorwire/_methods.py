"""NumPy's methods whose arguments are not just those of an op. `_operators` has the rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, cast

from ._dtypes import DTypeLike, bfloat16
from ._handle import Handle
from ._hints import hinted
from ._lost_writes import require_kept
from ._operators import Operators, Result


def _spread(items: tuple[Any, ...]) -> Any:
    """`f(2, 3)` means `f((2, 3))`."""
    return items[0] if len(items) == 1 else items


class Methods(Operators[Result]):
    """Each is the namespace's function of the same name, unless it says otherwise."""

    __slots__ = ()

    @property
    def real(self) -> Result:
        return self._call("real")

    @property
    def imag(self) -> Result:
        return self._call("imag")

    @property
    def itemsize(self) -> int:
        dtype = self._spec.wait().dtype
        return 2 if dtype is bfloat16 else dtype.host.itemsize

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Result:
        return self._call("astype", dtype, copy=copy)

    @hinted
    def reshape(self, *shape: int | Handle | Sequence[int | Handle]) -> Result:
        return self._call("reshape", _spread(shape))

    @hinted
    def transpose(self, *axes: int | Sequence[int] | None) -> Result:
        """Reorders all the axes, by default in reverse. `swapaxes` swaps two."""
        return self._call("transpose", _spread(axes) if axes else None)

    def swapaxes(self, axis1: int, axis2: int) -> Result:
        return self._call("swapaxes", axis1, axis2)

    @hinted
    def squeeze(self, axis: int | Sequence[int] | None = None) -> Result:
        return self._call("squeeze", axis)

    @hinted
    def flatten(self) -> Result:
        """All the elements as a vector."""
        return self._call("ravel")

    ravel = flatten

    @hinted
    def clip(self, min: Any = None, max: Any = None) -> Result:
        return self._call("clip", min, max)

    def round(self, decimals: int = 0) -> Result:
        return self._call("round", decimals)

    def __round__(self, ndigits: int | None = None) -> Any:
        """Reads a tensor of one element, and rounds that number."""
        return round(cast(Any, self).item(), ndigits)

    @hinted
    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Result:
        return self._call("cumsum", axis, dtype)

    @hinted
    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Result:
        return self._call("cumprod", axis, dtype)

    @hinted
    def repeat(self, repeats: Any, axis: int | None = None) -> Result:
        """Repeats each element. `tw.tile` repeats the whole."""
        return self._call("repeat", repeats, axis)

    def take(self, indices: Any, axis: int | None = None) -> Result:
        """With no axis, it indexes the flattened tensor."""
        source = self if axis is not None else cast("Methods[Result]", self.flatten())
        return source._call("take", indices, axis)

    def nonzero(self) -> tuple[Result, ...]:
        return cast("tuple[Result, ...]", self._call("nonzero"))

    def searchsorted(self, v: Any, side: Literal["left", "right"] = "left") -> Result:
        return self._call("searchsorted", v, side)

    def dot(self, other: Any) -> Result:
        return self._call("dot", other)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Result:
        return self._call("diagonal", offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Result:
        return self._call("trace", offset, axis1, axis2)

    def conjugate(self) -> Result:
        return self.conj()

    @hinted
    def sort(self, axis: int = -1) -> None:
        """Sorts in place. `tw.sort` gives a sorted tensor."""
        if self._is_view:
            require_kept(self, ".sort()")
        self._replace(self._call("sort", axis))

    def fill(self, value: Any) -> None:
        """Sets every element, in place."""
        if self._is_view:
            require_kept(self, ".fill(0)")
        cast(Any, self)[...] = value

    def _replace(self, value: Any) -> None:
        raise NotImplementedError
