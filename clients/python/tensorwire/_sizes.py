"""`tw.shape`, and its sizes inside the shapes that ops are given while tracing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import raw
from ._dtypes import bool as bool_dtype
from ._handle import mark_traced
from ._ops import zeros
from ._tensor import Tensor, TensorLike, run


def shape(x: TensorLike, /) -> Tensor:
    """The sizes of `x`, as an int64 vector.

    While tracing, its entries may be unknown. They, and what `+`, `-`, `*` and `//` make of them,
    can still be sizes in `reshape`, `broadcast_to`, `zeros`, `ones` and `full`.
    """
    sizes = run("shape", (x,))
    if not (sizes._spec.session.traces and isinstance(x, Tensor)):
        return sizes
    return _Shape.standing_for(sizes, lambda: x)


class _Traced(Tensor):
    """A tensor that also remembers where its value comes from."""

    __slots__ = ("_source",)

    # Called only on need: arithmetic on sizes need not give a size.
    _source: Callable[[], Tensor]

    @classmethod
    def standing_for(cls, value: Tensor, source: Callable[[], Tensor]) -> Tensor:
        made = cls._wrap(value._spec, next(value._spec.session.channel.ids))
        made._id, value._id, made._source = value._id, made._id, source
        mark_traced(made)
        return made

    def _run_sized(
        self, name: str, operands: Sequence[TensorLike], attrs: dict[str, Any]
    ) -> Tensor | None:
        given = attrs["shape"]
        sizes = [given] if isinstance(given, _Size) else list(given)
        template = [None if isinstance(size, _Size) else size for size in sizes]
        extents = [size._source() for size in sizes if isinstance(size, _Size)]
        if name == "reshape":
            return raw.reshape_to_extents(operands[0], extents, template)
        if name not in ("broadcast_to", "zeros", "ones", "full"):
            return None
        value = (
            operands[0]
            if name == "broadcast_to"
            else run(name, operands, tuple({**attrs, "shape": ()}.items()))
        )
        return raw.broadcast_like(value, raw.zeros_of_extents(extents, template))


class _Shape(_Traced):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Tensor:
        value = super().__getitem__(key)
        if type(key) is not int:
            return value
        return _Size.standing_for(value, lambda: raw.extent(self._source(), key))

    def __iter__(self) -> Iterator[Tensor]:
        return (self[axis] for axis in range(len(self)))


def _size_operator(name: Any, reflected: bool = False) -> Any:
    def extent(size: Any) -> Tensor:
        return size._source() if isinstance(size, _Size) else zeros(size, dtype=bool_dtype)

    def operator(self: Tensor, other: Any) -> Tensor:
        first, second = (other, self) if reflected else (self, other)
        value = run(name, (first, second))
        if not isinstance(other, _Size | int):
            return value
        return _Size.standing_for(
            value, lambda: raw.combine_extents(extent(first), extent(second), name)
        )

    return operator


class _Size(_Traced):
    __slots__ = ()

    __add__, __radd__ = _size_operator("add"), _size_operator("add", True)
    __sub__, __rsub__ = _size_operator("subtract"), _size_operator("subtract", True)
    __mul__, __rmul__ = _size_operator("multiply"), _size_operator("multiply", True)
    __floordiv__ = _size_operator("floor_divide")
