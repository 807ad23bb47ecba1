"""Variables: the only mutable state."""

from __future__ import annotations

import weakref
from typing import Any

from . import _devices, _errors
from ._creation import asarray
from ._dtypes import DTypeLike
from ._hints import hinted
from ._tensor import Tensor, TensorLike, run

# What modules do not train, by address. A slot would keep a tensor from becoming a variable.
_frozen: weakref.WeakValueDictionary[int, Variable] = weakref.WeakValueDictionary()
# Its item is replaced whenever that changes.
last_freezing = [object()]


def is_frozen(x: object) -> bool:
    return id(x) in _frozen


def set_frozen(variable: Variable, frozen: bool) -> Variable:
    if frozen:
        _frozen[id(variable)] = variable
    else:
        _frozen.pop(id(variable), None)
    last_freezing[0] = object()
    return variable


class Variable(Tensor):
    """A tensor that can be assigned, keeping its dtype and shape.

    Ops read its value at the point where they run, in a traced function too. Gradient tapes watch
    float variables by themselves.
    """

    __slots__ = ()

    @hinted
    def __init__(self, value: TensorLike, *, dtype: DTypeLike | None = None) -> None:
        initial = asarray(value, dtype=dtype)
        if isinstance(initial, Variable):
            initial = initial.read_value()
        if initial._spec.session.traces:
            raise _errors.FailedPreconditionError(
                "a Variable cannot be made while tracing; make it outside the function"
            )
        spec = initial._spec.known() or initial._spec.wait()
        self._own(spec, next(spec.session.channel.ids))
        spec.session.channel.post("variable", self._id, initial._id)

    def read_value(self) -> Tensor:
        """The current value, which later assignments do not change."""
        return run("identity", (self,))

    def assign(self, value: TensorLike) -> Variable:
        """Sets the value. A scalar fills the whole shape."""
        self._replace(value)
        return self

    def assign_add(self, delta: TensorLike) -> Variable:
        """No other thread's `assign_add` or `assign_sub` comes between its read and its write."""
        with self._spec.session.channel.lock:
            return self.assign(self + delta)

    def assign_sub(self, delta: TensorLike) -> Variable:
        with self._spec.session.channel.lock:
            return self.assign(self - delta)

    def __copy__(self) -> Variable:
        return Variable(self)

    def __deepcopy__(self, memo: object) -> Variable:
        return set_frozen(Variable(self), is_frozen(self))

    def __reduce__(self) -> Any:
        return *super().__reduce__(), {"frozen": is_frozen(self)}

    def __setstate__(self, state: dict[str, bool]) -> None:
        set_frozen(self, state["frozen"])

    def copy(self) -> Variable:
        """A new variable, which starts from this one's value. For a tensor, use `read_value`."""
        return self.__copy__()

    def _conform(self, value: TensorLike) -> Tensor:
        if not _devices.is_parallel(self._spec.device) or not isinstance(value, Tensor):
            return super()._conform(value)
        # Ops on a parallel device refuse plain tensors, but an assignment replicates one.
        attrs = (("dtype", self.dtype), ("shape", self.shape))
        with _devices.device(None):
            return run("conform", (value,), attrs)

    def _replace(self, value: TensorLike) -> None:
        new = self._conform(value)
        self._spec.session.channel.post("assign", self._id, new._id)
