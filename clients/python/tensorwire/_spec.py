"""What the client knows of a tensor: what the server has told it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import index
from typing import TYPE_CHECKING, TypeAlias

from ._dtypes import DType, DTypeLike, as_dtype, float32
from ._errors import Error, InvalidArgumentError

if TYPE_CHECKING:
    from ._session import Session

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


class Spec:
    """A session makes one for each dtype, shape and device, so they compare by identity."""

    __slots__ = ("__weakref__", "device", "dtype", "freed", "session", "shape")

    def __init__(
        self, session: Session, dtype: DType, shape: PartialShape, device: str | None
    ) -> None:
        self.session = session
        self.freed = session.channel.freed
        self.dtype = dtype
        self.shape = shape
        self.device = device

    def known(self) -> Spec | None:
        """The spec, if it can be had without waiting."""
        return self

    def wait(self) -> Spec:
        return self


class PendingSpec(Spec):
    """The spec of an op's output, until the server has checked the op."""

    __slots__ = ("outcome",)

    def __init__(self, session: Session) -> None:
        self.session = session
        self.freed = session.channel.freed
        self.outcome: Spec | Error | None = None

    def known(self) -> Spec | None:
        return self.outcome if isinstance(self.outcome, Spec) else None

    def wait(self) -> Spec:
        while self.outcome is None:
            self.session.channel.flush()
        if isinstance(self.outcome, Error):
            raise self.session.channel.raising(self.outcome)
        return self.outcome


class LeakedSpec(Spec):
    """The spec of a traced tensor whose trace has ended."""

    __slots__ = ()

    def known(self) -> Spec:
        raise InvalidArgumentError(
            "this tensor was made while tracing a function, and has no value outside it; "
            "return it from the function, or assign it to a Variable"
        )
