"""Tensors: handles to values on the server, with Python's operators."""

from __future__ import annotations

import dis
import functools
import math
import sys
from collections.abc import Iterator, Sequence
from operator import index
from types import BuiltinFunctionType, CodeType, FrameType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _devices, _dispatch, _display, _errors, _index_key, _transfer, _unknown_sizes
from ._channel import FULL_AT_COMMANDS
from ._connect import default_session
from ._dispatch import Attrs, submit
from ._dtypes import DType, bool as bool_dtype, float64, int64
from ._handle import is_traced, mark_traced
from ._lost_writes import GATHERED, VIEWS, require_kept
from ._methods import Methods
from ._session import LeakedSpec, Session

TensorLike: TypeAlias = (
    "Tensor | NDArray[Any] | np.generic | bool | int | float | complex | Sequence[Any]"
)

# Each version of the standard keeps what the ones before it promised.
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

DLPACK_HOST = (1, 0)

_CALL_METHODS = {*dir(Methods), "amax", "amin", "around", "moveaxis", "rollaxis"}
_NO_ARRAY = np.empty(0)

_device_scope = _devices.scope.get
_allocate = object.__new__


def run(
    name: str, operands: Sequence[TensorLike], attrs: Attrs = (), device: str | None = None
) -> Tensor:
    result = submit(Tensor, name, operands, attrs, 1, None, device)[0]
    if name in VIEWS:
        result._is_view = True
    return result


def run_many(
    name: str,
    operands: Sequence[TensorLike],
    attrs: Attrs,
    count: int | None,
    session: Session | None = None,
    device: str | None = None,
) -> list[Tensor]:
    return submit(Tensor, name, operands, attrs, count, session, device)


def to_tensor(value: Any, dtype: DType | None, session: Session) -> Tensor:
    return _dispatch.convert(Tensor, value, dtype, session)


class Tensor(Methods["Tensor"]):
    """An array on the server. Make one with `asarray`, or with any op."""

    __slots__ = ()

    # Makes `ndarray + tensor` come here, where NumPy would download the tensor.
    __array_priority__ = 1000

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise _errors.DTypeError("make a tensor with tw.asarray, not with tw.Tensor")

    @property
    def dtype(self) -> DType:
        return self._spec.wait().dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes. One that a trace does not know shows as None, and ops take it as the size."""
        shape = self._spec.wait().shape
        if shape is None:
            raise _errors.InvalidArgumentError(
                "this traced tensor's rank is unknown; give it one with tw.ensure_shape"
            )
        if None in shape:
            return _unknown_sizes.OpenShape.of(shape, self, range(len(shape)))
        return shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        """The number of elements, which shows as None if a size is unknown."""
        return self._count()

    def _count(self) -> Any:
        shape = self._spec.wait().shape
        if shape is None or None in shape:
            return _unknown_sizes.size_for(sys._getframe(2), self, None)
        return math.prod(self.shape)

    def _unknown_size(self, axis: int | None) -> Tensor:
        sizes = run("shape", (self,))
        size = run("prod", (sizes,)) if axis is None else sizes[axis]
        size.__class__ = UnknownSize
        return size

    @property
    def nbytes(self) -> Any:
        count = self._count()
        return None if count is None else count * self.itemsize

    @property
    def device(self) -> str | None:
        """The full name. In a traced function it is None, unless a scope has placed the tensor."""
        return self._spec.wait().device

    @property
    def T(self) -> Tensor:
        """The transpose of a matrix."""
        # A hint is not worth waiting for a shape.
        shape = spec.shape if (spec := self._spec.known()) else None
        if shape is not None and len(shape) != 2:
            raise _errors.InvalidArgumentError(
                f".T needs a matrix, got shape {shape}; .mT swaps the last two axes, "
                "and .transpose() reverses them all"
            )
        return run("permute_dims", (self,), (("axes", (1, 0)),))

    @property
    def mT(self) -> Tensor:
        """The transpose of each matrix in a stack."""
        return run("matrix_transpose", (self,))

    def numpy(self) -> NDArray[Any]:
        """Waits for the tensor, and gives a writable copy."""
        return _transfer.download(self)

    def item(self) -> Any:
        """The only element, as a Python number."""
        array = self.numpy()
        if array.size != 1:
            raise _errors.DTypeError(f"needs a tensor with one element, got shape {array.shape}")
        return array.item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def debug_info(self) -> dict[str, Any]:
        """The server's view: dtype, shape, size, device, `layout`, `packed` and `quantization`."""
        return dict(self._spec.session.channel.ask("describe", self._id))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise _errors.InvalidArgumentError(
                "a tensor lives on the server, so NumPy needs a copy"
            )
        self._require_constant("NumPy, or an option of an op,")
        return np.asarray(self.numpy(), dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's functions work on a copy. Left alone, some would call our methods instead."""
        if not all(issubclass(kind, Tensor | np.ndarray) for kind in types):
            return NotImplemented
        if function.__name__ in _CALL_METHODS:
            args = [np.asarray(x) if isinstance(x, Tensor) else x for x in args]
            kwargs = {k: np.asarray(x) if k == "a" else x for k, x in kwargs.items()}
        return _NO_ARRAY.__array_function__(function, (np.ndarray,), tuple(args), kwargs)

    def _require_constant(self, user: str) -> None:
        channel = self._spec.session.channel
        if channel.local.lane.recorders and channel.ask("is_followed", self._id):
            raise _errors.DTypeError(
                f"{user} cannot take a tensor that is being differentiated, since its gradient "
                "would be lost; use tw's ops on it, or read it with .numpy() or float()"
            )

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            raise _errors.InvalidArgumentError(
                f"api_version must be one of {', '.join(API_VERSIONS)}, got {api_version!r}"
            )
        return sys.modules[__name__.rpartition(".")[0]]

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports a writable copy in host memory."""
        if copy is False:
            raise _errors.CopyNeededError("a tensor lives on the server, so DLPack needs a copy")
        asked: dict[str, Any] = {
            "stream": stream,
            "max_version": max_version,
            "dl_device": dl_device,
        }
        # NumPy before 2.1 takes only `stream`.
        return self.numpy().__dlpack__(**{k: v for k, v in asked.items() if v is not None})

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_HOST

    def to_device(self, device: str | None, /, *, stream: Any = None) -> Tensor:
        """The tensor on `device`, which is itself if it is already there."""
        if stream is not None:
            raise _errors.InvalidArgumentError("to_device: a session has no streams")
        if device is None or self._spec.session.find_device(device) == self.device:
            return self
        return run("identity", (self,), (), device)

    def __bool__(self) -> bool:
        if is_traced(self):
            raise _errors.DTypeError(
                "a traced tensor has no value, so `if`, `while`, `and` and `or` cannot test it; "
                "use tw.cond, tw.while_loop or tw.where, or return it from the function"
            )
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        # `math.exp(t)` comes here as `float(t)` does, and only the caller's code tells them apart.
        if self._spec.session.channel.local.lane.recorders and _calls_math(sys._getframe(1)):
            self._require_constant("the math module")
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        return index(self.item())

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec else str(self)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise _errors.DTypeError(f"a tensor of shape {self.shape} has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return _display.Glance(self, statistics=False).line()

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return _display.Glance(self, statistics=True).mime_bundle()

    def __copy__(self) -> Tensor:
        return run("identity", (self,))

    def copy(self) -> Tensor:
        """The same values, which a later write to either leaves alone in the other."""
        return self.__copy__()

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.__copy__()

    def __reduce__(self) -> Any:
        return unpickle, (type(self), self.numpy(), self.dtype)

    def __contains__(self, value: TensorLike) -> bool:
        return _dispatch.is_tensor_like(value) and bool((self == value).any())

    def __getitem__(self, key: Any) -> Tensor:
        text, indices = _index_key.spell(self, key)
        result = run("index", (self, *indices), (("key", text),))
        if not {int}.issuperset(map(type, indices)):
            result._is_view = GATHERED
        return result

    def __setitem__(self, key: Any, value: TensorLike) -> None:
        if self._is_view:
            require_kept(self, "[0] = 0")
        if isinstance(value, list | tuple | range):
            value = _dispatch.upload_beside(
                Tensor, value, self.dtype, self._spec.session, None, (self,)
            )
        text, indices = _index_key.spell(self, key, fills=np.ndim(value) == 0)
        changed = run("index_put", (self, _as_plain(value), *indices), (("key", text),))
        # A deferred session must hear of a bad key before the old value is gone.
        changed._spec.wait()
        self._replace(changed)

    def _replace(self, value: TensorLike) -> None:
        """Takes a new value of the same dtype and shape. Slices and tapes keep the old one."""
        _dispatch.require_writable(self)
        new = self._conform(value)
        self._id, new._id, self.__del__, new.__del__ = new._id, self._id, new.__del__, self.__del__
        if self._spec.session.traces:
            # The new value may show a size that the trace did not know.
            self._spec = new._spec
            mark_traced(self)

    def _conform(self, value: TensorLike) -> Tensor:
        spec = self._spec.wait()
        attrs = (("dtype", spec.dtype), ("shape", spec.shape))
        device = None if spec.session.traces else spec.device
        return run_many("conform", (_as_plain(value),), attrs, 1, spec.session, device)[0]

    def _call(self, function: str, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = getattr(self.__array_namespace__(), function)(self, *args, **kwargs)
        return result

    def _unary(self, op: str) -> Tensor:
        return run(op, (self,))

    def _binary(self, op: str, other: Any, reflected: bool) -> Tensor:
        """`run`, with the commonest cases inline: loops of small ops live on it."""
        kind = type(other)
        if kind is type(self) is Tensor:
            other_spec, other_value = other._spec, other._id
        elif kind is float and type(self) is Tensor:
            other_spec, other_value = float, other
        elif _dispatch.is_tensor_like(other):
            return run(op, (other, self) if reflected else (self, other))
        else:
            return NotImplemented  # type: ignore[no-any-return]
        spec = self._spec
        session = spec.session
        device = _device_scope()
        key = (
            (op, (), device, other_spec, spec) if reflected else (op, (), device, spec, other_spec)
        )
        prepared = session.signatures.get(key)
        channel = session.channel
        lane = channel.local.lane
        if prepared is None or prepared.located or lane.traces or lane.autocast:
            return run(op, (other, self) if reflected else (self, other))
        result = _allocate(Tensor)
        result._id = id = next(channel.ids)
        result._spec = prepared.outputs[0]
        result.__del__ = MethodType(spec.free, id)
        result._is_view = False
        lane.append(
            (prepared.slot, id, other_value, self._id)
            if reflected
            else (prepared.slot, id, self._id, other_value)
        )
        if len(channel.queue) >= FULL_AT_COMMANDS:
            channel.flush_full()
        return result

    def _in_place(self, op: str, other: Any) -> Tensor:
        if self._is_view:
            require_kept(self, " += 0")
        self._replace(run(op, (self, other)))
        return self


def unpickle(kind: type[Tensor], array: NDArray[Any], dtype: DType) -> Tensor:
    """Users' pickles name this function, so it must keep its name and its module."""
    tensor = to_tensor(array, dtype, default_session())
    return tensor if kind is Tensor else kind(tensor)


def _as_plain(value: TensorLike) -> TensorLike:
    """An assigned scalar that does not fit raises, as in NumPy."""
    return value.item() if isinstance(value, np.number) else value


def _calls_math(caller: FrameType) -> bool:
    """Whether the line that is running names `math` or one of its functions, and not `float`."""
    names = _names_by_line(caller.f_code).get(caller.f_lineno, set())
    if "float" in names:
        return False
    scope = {**caller.f_globals, **caller.f_locals}
    return any(
        x is math or (isinstance(x, BuiltinFunctionType) and x.__self__ is math)
        for x in map(scope.get, names)
    )


@functools.lru_cache(256)
def _names_by_line(code: CodeType) -> dict[int | None, set[str]]:
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end)}
    names: dict[int | None, set[str]] = {}
    for each in dis.get_instructions(code):
        if each.opname.startswith("LOAD_") and each.opname != "LOAD_CONST":
            # Since Python 3.13, one instruction can load two locals.
            loaded = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            names.setdefault(lines.get(each.offset), set()).update(map(str, loaded))
    return names


class TracedNumber(Tensor):
    """A Python float argument while its function is traced, or a number that is made from one.

    It acts as the number would: it takes the dtype of the tensors that it meets, and operators on
    plain numbers alone work in float64 or int64 and give another of its kind.
    """

    __slots__ = ()

    @property
    def _kind(self) -> type:
        return {bool_dtype: bool, int64: int}.get(self.dtype, float)

    def _as_operand(self) -> tuple[object, object]:
        return self._kind, [self._id]

    @staticmethod
    def result_of(name: str, operands: Sequence[TensorLike]) -> Tensor:
        kinds = {x._kind if isinstance(x, TracedNumber) else type(x) for x in operands}
        if not kinds <= {bool, int, float}:
            return run(name, operands)
        dtype = float64 if float in kinds or name == "divide" else int64
        if kinds == {bool} and name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
            dtype = bool_dtype
        precise = [x.as_tensor(dtype) if isinstance(x, TracedNumber) else x for x in operands]
        if name == "pow" and not isinstance(precise[1], Tensor):
            # A plain exponent could become multiplications, which round as Python's `**` does not.
            precise[1] = run("full", precise[1:], (("shape", ()), ("dtype", dtype)))
        result = run(name, precise)
        result.__class__ = TracedNumber
        return result

    def as_tensor(self, dtype: DType | None = None) -> Tensor:
        if dtype is None:
            dtype = self._spec.session.default_float if self._kind is float else self.dtype
        return run("full", (self,), (("shape", ()), ("dtype", dtype)))

    def _unary(self, op: str) -> Tensor:
        return self.result_of(op, (self,))

    def _binary(self, op: str, other: Any, reflected: bool) -> Tensor:
        if not _dispatch.is_tensor_like(other):
            return NotImplemented  # type: ignore[no-any-return]
        return self.result_of(op, (other, self) if reflected else (self, other))

    def _in_place(self, op: str, other: Any) -> Tensor:
        return self._binary(op, other, False)


class _Holding(TracedNumber):
    __slots__ = ()

    def __bool__(self) -> bool:
        return True


class _Failing(TracedNumber):
    __slots__ = ()

    def __bool__(self) -> bool:
        return False


class UnknownSize(_Failing):
    """Ops get its value. Python's `if` and `print`, which cannot wait for that, take it as None."""

    __slots__ = ()
    _is_unknown = True

    def __repr__(self) -> str:
        return "None"

    def _binary(self, op: str, other: Any, reflected: bool) -> Any:
        if op not in ("equal", "not_equal"):
            return super()._binary(op, other, reflected)
        holds = (other is None or type(other) is UnknownSize) == (op == "equal")
        if other is None or isinstance(self._spec, LeakedSpec):
            return holds
        result = super()._binary(op, other, reflected)
        if type(result) is TracedNumber and isinstance(other, int | UnknownSize):
            result.__class__ = _Holding if holds else _Failing
        return result
