"""The client's end of something on the server: an id, and a promise to free it."""

from __future__ import annotations

from collections.abc import Iterable
from types import MethodType
from typing import Any, TypeVar

from . import _errors
from ._session import Session, Spec

H = TypeVar("H", bound="Handle")


class Owner:
    # Each has a finalizer of its own, which is C code: in Python code, Ctrl-C would be swallowed.
    __slots__ = ("__del__", "__weakref__")

    __del__: Any

    def __reduce__(self) -> Any:
        raise _errors.DTypeError("it lives in its session, and cannot be copied or pickled")


class Remote(Owner):
    """A tape, a function, an optimiser or a dataset."""

    def __init__(self, session: Session, id: int | None = None) -> None:
        self.session = session
        self.id = next(session.channel.ids) if id is None else id
        self.__del__ = MethodType(session.channel.freed.append, self.id)


class Handle(Owner):
    """A tensor or a variable. Make it before its command, so that nothing is ever unowned."""

    __slots__ = ("_id", "_is_view", "_spec")

    _id: int
    # Whether it would be a view in NumPy.
    _is_view: object
    _spec: Spec

    @classmethod
    def _wrap(cls: type[H], spec: Spec, id: int) -> H:
        return object.__new__(cls)._own(spec, id)

    def _own(self: H, spec: Spec, id: int) -> H:
        self._id, self._spec, self.__del__ = id, spec, MethodType(spec.free, id)
        self._is_view = False
        return self

    def _as_operand(self) -> tuple[object, object]:
        """Its part in an op's signature, and its part in the command."""
        return self._spec, self._id


def mark_traced(tensor: Handle) -> None:
    """If the tensor outlives the trace, using it will raise at once."""
    tensor._spec.session.traces[-1][id(tensor)] = tensor


def is_traced(tensor: Handle) -> bool:
    return any(id(tensor) in made for made in tensor._spec.session.traces)


def ids_in(session: Session, tensors: Iterable[Handle | None]) -> list[int | None]:
    """For a command of `session`. None stays."""
    return [None if tensor is None else require_session(tensor, session)._id for tensor in tensors]


def require_session(tensor: H, session: Session) -> H:
    """Also refuses a tensor whose trace has ended."""
    tensor._spec = tensor._spec.known() or tensor._spec
    if tensor._spec.session is not session:
        if lost := tensor._spec.session.channel.lost or session.channel.lost:
            raise type(lost)(str(lost))
        raise _errors.InvalidArgumentError(
            "tensors from different sessions cannot be mixed; copy one through NumPy"
        )
    return tensor
