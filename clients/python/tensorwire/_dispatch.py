"""Runs ops. The client has no shape rules: it asks the server once for each signature."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable, Sequence
from operator import index
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _devices, _errors, _tensor, _transfer
from ._channel import FULL_AT_COMMANDS
from ._dtypes import DType, as_dtype
from ._handle import Handle
from ._lanes import Command
from ._session import Session, default_session
from ._signatures import Key, Prepared
from ._spec import PendingSpec, Spec

if TYPE_CHECKING:
    from ._tensor import Tensor, TensorLike

Attrs: TypeAlias = tuple[tuple[str, object], ...]

_KINDS: dict[type[Any], str] = {bool: "bool", int: "int", float: "float", complex: "complex"}
_COMMON_EXPONENTS = {-2, -1, -0.5, 0.5, 1, 2, 3, 4}
_device_scope = _devices.scope.get
_PACKAGE = os.path.dirname(__file__) + os.sep

# Ids for outputs whose number only the server knows, far from those that are counted one by one.
_FIRST_OPEN_ENDED_ID = 1 << 40
_open_ended_ids = itertools.count(_FIRST_OPEN_ENDED_ID, 1 << 20)


def run(
    name: str, operands: Sequence[TensorLike], attrs: Attrs = (), device: str | None = None
) -> Tensor:
    return run_many(name, operands, attrs, 1, None, device)[0]


def run_many(
    name: str,
    operands: Sequence[TensorLike],
    attrs: Attrs,
    count: int | None,
    session: Session | None = None,
    device: str | None = None,
) -> list[Tensor]:
    """`count` is the number of outputs, or None if it depends on the signature."""
    session = session or session_of(operands)
    device = _device_scope() if device is None else session.find_device(device)
    # Tensors made here from arrays must stay alive until their op is in the queue.
    given = [_as_operand(x, session, device, operands) for x in operands]
    kinds, values = zip(*map(split, given), strict=True) if given else ((), ())
    # In a trace, the server's answer leaves the device to the call.
    lane = session.channel.local.lane
    place = (device,) if lane.traces else device
    key: Key = (name, attrs, place, *kinds)
    try:
        prepared = session.signatures.get(key)
    except TypeError:
        if (
            session.traces
            and (sized := _run_with_traced_sizes(name, given, dict(attrs))) is not None
        ):
            return [sized]
        key = (name, as_attr(attrs, name), place, *kinds)
        prepared = session.signatures.get(key)
    if prepared is None or not all(
        _within(values[at], low, high) for at, low, high in prepared.ranges
    ):
        return _run_unprepared(session, key, values, count, device)
    channel = session.channel
    first = channel.reserve_ids(len(prepared.outputs))
    command = (prepared.slot, first, *values)
    if prepared.located:
        channel.queue.extend((*location(), lane.tagged(command)))
    else:
        lane.append(command)
    outputs = [new_tensor(spec, first + at) for at, spec in enumerate(prepared.outputs)]
    if len(channel.queue) >= FULL_AT_COMMANDS:
        channel.flush_full()
    return outputs


def binary_operator(name: str, reflected: bool = False) -> Callable[[Tensor, TensorLike], Tensor]:
    """`run` for an operator, with the commonest cases inline: loops of small ops live on it."""
    new = object.__new__

    def operator(self: Tensor, other: Any) -> Tensor:
        kind = type(other)
        if kind is type(self) is _tensor.Tensor:
            other_spec, other_value = other._spec, other._id
        elif kind is float and type(self) is _tensor.Tensor:
            other_spec, other_value = float, other
        elif is_tensor_like(other):
            return run(name, (other, self) if reflected else (self, other))
        else:
            return NotImplemented  # type: ignore[no-any-return]
        spec = self._spec
        session = spec.session
        device = _device_scope()
        key = (
            (name, (), device, other_spec, spec)
            if reflected
            else (name, (), device, spec, other_spec)
        )
        prepared = session.signatures.get(key)
        channel = session.channel
        lane = channel.local.lane
        if prepared is None or prepared.located or lane.traces:
            return run(name, (other, self) if reflected else (self, other))
        result = new(_tensor.Tensor)
        result._id = id = next(channel.ids)
        result._spec = prepared.outputs[0]
        lane.append(
            (prepared.slot, id, other_value, self._id)
            if reflected
            else (prepared.slot, id, self._id, other_value)
        )
        if len(channel.queue) >= FULL_AT_COMMANDS:
            channel.flush_full()
        return result

    return operator


def power(base: TensorLike, exponent: TensorLike) -> Tensor:
    """A common exponent goes into the signature. Others stay data, so that they can vary freely."""
    kind = type(exponent)
    if kind in (int, float) and exponent in _COMMON_EXPONENTS:
        return run("pow_by", (base,), (("exponent", exponent), ("kind", _KINDS[kind])))
    return run("pow", (base, exponent))


def is_tensor_like(value: object) -> bool:
    return isinstance(
        value, Handle | int | float | complex | np.ndarray | np.generic | list | tuple
    )


def session_of(values: Sequence[object]) -> Session:
    """The session of the first tensor among `values`, or else the default one."""
    for value in values:
        if isinstance(value, Handle):
            return value._spec.session
    return default_session()


def require_session(tensor: Handle, session: Session) -> None:
    """Also refuses a tensor whose trace has ended."""
    tensor._spec = tensor._spec.known() or tensor._spec
    if tensor._spec.session is not session:
        if lost := tensor._spec.session.channel.lost or session.channel.lost:
            raise type(lost)(str(lost))
        raise _errors.InvalidArgumentError(
            "tensors from different sessions cannot be mixed; copy one through NumPy"
        )


def new_tensor(spec: Spec, id: int) -> Tensor:
    tensor = _tensor.Tensor._wrap(spec, id)
    if spec.session.channel.local.lane.traces:
        mark_traced(tensor)
    return tensor


def mark_traced(tensor: Tensor) -> None:
    """If the tensor outlives the trace, using it will raise at once."""
    tensor._spec.session.traces[-1][id(tensor)] = tensor


def is_traced(tensor: Tensor) -> bool:
    return any(id(tensor) in made for made in tensor._spec.session.traces)


def require_writable(tensor: Tensor) -> None:
    """A trace runs once, so a write to a tensor from outside it could not mean what it says."""
    session = tensor._spec.session
    if not session.traces or id(tensor) in session.traces[-1]:
        return
    if not session.channel.local.lane.trace_starts[-1] <= tensor._id < _FIRST_OPEN_ENDED_ID:
        raise _errors.FailedPreconditionError(
            "a traced function or branch cannot write to a tensor from outside it; "
            "write to a copy, `tw.asarray(t, copy=True)`, or make it a Variable"
        )


def user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame


def location() -> tuple[Command, ...]:
    """A command that tells the server the user's line."""
    frame = user_frame()
    if frame is None:
        return ()
    return (
        ("at", f"{frame.f_code.co_filename}:{frame.f_lineno}".encode(errors="replace").decode()),
    )


def _run_with_traced_sizes(
    name: str, operands: Sequence[TensorLike], attrs: dict[str, Any]
) -> Tensor | None:
    """Hands the op to the first size from `tw.shape` in its `shape` attr, if there is one."""
    shape = attrs.get("shape")
    for size in shape if isinstance(shape, list | tuple) else (shape,):
        if run_sized := getattr(size, "_run_sized", None):
            return run_sized(name, operands, attrs)  # type: ignore[no-any-return]
    return None


def _as_operand(value: Any, session: Session, device: str | None, beside: Sequence[object]) -> Any:
    if isinstance(value, Handle):
        require_session(value, session)
        return value
    if type(value) in _KINDS:
        return value
    # A NumPy scalar has a dtype, as an array does, though it may also be a Python float.
    if not isinstance(value, np.generic):
        for kind in _KINDS:
            if isinstance(value, kind):
                return kind(value)
    return upload_beside(value, None, session, device, beside)


def upload_beside(
    value: Any, dtype: DType | None, session: Session, device: str | None, beside: Sequence[object]
) -> Tensor:
    """An array goes straight to where its op will run."""
    known = (x._spec.known() for x in beside if isinstance(x, Handle))
    device = device or _device_scope() or next((spec.device for spec in known if spec), None)
    token = _devices.scope.set(device)
    try:
        return _transfer.to_tensor(value, dtype, session)
    finally:
        _devices.scope.reset(token)


def split(operand: Any) -> tuple[object, object]:
    """An operand's part in the signature, and its part in the command."""
    if isinstance(operand, _tensor.TracedNumber):
        return operand._kind, [operand._id]
    if isinstance(operand, Handle):
        return operand._spec, operand._id
    if type(operand) is int and not -(2**63) <= operand < 2**64:
        return int, str(operand)
    if type(operand) is complex:
        return complex, (operand.real, operand.imag)
    return type(operand), operand


def tagged(kind: object, value: object) -> object:
    """The parts that `split` gave, as an operand of an op that is not prepared."""
    return {_KINDS[kind]: value} if isinstance(kind, type) else value


def _within(value: Any, low: int, high: int) -> bool:
    return isinstance(value, list) or (not isinstance(value, str) and low <= value <= high)


def as_attr(value: Any, op: str) -> Any:
    """An attr as a hashable value that msgpack takes."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(as_attr(item, op) for item in value)
    if isinstance(value, DType | np.dtype | type):
        return as_dtype(value).name
    if isinstance(value, _tensor.Tensor):
        if is_traced(value):
            raise _errors.DTypeError(
                f"{op}: an option must be known while tracing, but got a traced tensor or a "
                "float argument; pass an int, or let the function close over the value"
            )
        return as_attr(np.asarray(value), op)
    if value is None or isinstance(value, bool | float | str | bytes):
        return value
    try:
        whole = index(value)
    except TypeError:
        raise _errors.DTypeError(f"{op}: an attr cannot be a {type(value).__name__}") from None
    return whole if abs(whole) < 2**63 else str(whole)


def _run_unprepared(
    session: Session, key: Key, values: Sequence[object], count: int | None, device: str | None
) -> list[Tensor]:
    name, attrs, place, *kinds = key
    channel = session.channel
    first = next(_open_ended_ids) if count is None else channel.reserve_ids(count)
    operands = list(map(tagged, kinds, values))
    options: dict[str, Any] = {"attrs": dict(as_attr(attrs, str(name))), "outputs": count}
    if device is not None:
        options["device"] = device

    if session.traces and name == "reshape" and None in np.atleast_1d(options["attrs"]["shape"]):
        raise _errors.InvalidArgumentError(
            "reshape: a size is None, as it is unknown while tracing; take it from tw.shape(x)"
        )

    def learn(answer: dict[str, Any]) -> tuple[Spec, ...]:
        outputs = tuple(map(session.spec_from_wire, answer["outputs"]))
        ranges = tuple((at, int(low), int(high)) for at, low, high in answer["ranges"])
        settled = (kind.known() if isinstance(kind, Spec) else kind for kind in kinds)
        if answer["reusable"]:
            session.signatures.keep(
                options,
                (name, attrs, place, *settled),
                Prepared(slot, outputs, ranges, answer["located"]),
            )
        return outputs

    with channel.lock:
        options["prepare"] = slot = session.signatures.claim(options)
        command = ("op", first, name, operands, options)
        if count is None or not session.deferred:
            try:
                specs = learn(channel.ask(*command, before=location()))
            except BaseException:
                channel.freed.extend(range(first, first + (count or 1)))
                raise
            return [new_tensor(spec, first + at) for at, spec in enumerate(specs)]

        pending = [PendingSpec(session) for _ in range(count)]

        def settle(answer: dict[str, Any] | _errors.Error) -> None:
            specs = () if isinstance(answer, _errors.Error) else learn(answer)
            for at, spec in enumerate(pending):
                spec.outcome = answer if isinstance(answer, _errors.Error) else specs[at]

        channel.listen(command, settle)
        channel.queue.extend((*location(), channel.local.lane.tagged(command)))
        outputs = [new_tensor(spec, first + at) for at, spec in enumerate(pending)]
        if len(channel.queue) >= FULL_AT_COMMANDS:
            channel.flush_full()
        return outputs
