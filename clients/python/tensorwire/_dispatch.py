"""Queues ops. The client has no shape rules: it asks the server once for each signature.

It works on handles, and its callers say which class the outputs have.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from operator import index
from types import FrameType
from typing import Any, TypeAlias, cast

import numpy as np

from . import _devices, _errors, _transfer
from ._channel import FULL_AT_COMMANDS
from ._connect import default_session
from ._dtypes import DType, as_dtype
from ._handle import H, Handle, is_traced, mark_traced, require_session
from ._lanes import Command, Lane
from ._session import PendingSpec, Prepared, Session, Spec
from ._signatures import Key

Attrs: TypeAlias = tuple[tuple[str, object], ...]

_KINDS: dict[type[Any], str] = {bool: "bool", int: "int", float: "float", complex: "complex"}
_device_scope = _devices.scope.get
_PACKAGE = os.path.dirname(__file__) + os.sep

# Ids for outputs whose number only the server knows, far from those that are counted one by one.
_FIRST_OPEN_ENDED_ID = 1 << 40
open_ended_ids = itertools.count(_FIRST_OPEN_ENDED_ID, 1 << 20).__next__


def submit(
    cls: type[H],
    name: str,
    operands: Sequence[object],
    attrs: Attrs,
    count: int | None,
    session: Session | None = None,
    device: str | None = None,
) -> list[H]:
    """`count` is the number of outputs, or None if it depends on the signature."""
    session = session or session_of(operands)
    device = _device_scope() if device is None else session.find_device(device)
    # Tensors made here from arrays must stay alive until their op is in the queue.
    made, kinds, values = [], [], []
    for x in operands:
        if type(x) is cls and type(x._spec) is Spec and x._spec.session is session:
            parts: tuple[object, Any] = x._spec, x._id
        else:
            made.append(_as_operand(x, session, device, operands))
            parts = split(made[-1])
        kinds.append(parts[0])
        values.append(parts[1])
    # In a trace, the server's answer leaves the device to the call.
    lane = session.channel.local.lane
    place: object = device
    if lane.traces or lane.autocast:
        place = (device, bool(lane.traces), _autocast(lane))
    key: Key = (name, attrs, place, *kinds)
    try:
        prepared = session.signatures.get(key)
    except TypeError:
        key = (name, as_attr(attrs, name), place, *kinds)
        prepared = session.signatures.get(key)
    if prepared is None or (prepared.ranges and not _within(values, prepared.ranges)):
        return _run_unprepared(cls, session, key, values, count, device)
    channel = session.channel
    first = channel.reserve_ids(len(prepared.outputs))
    outputs = [new_handle(cls, spec, id) for id, spec in enumerate(prepared.outputs, first)]
    command = lane.tagged((prepared.slot, first, *values))
    channel.queue += (*location(lane), command) if prepared.located else (command,)
    if len(channel.queue) >= FULL_AT_COMMANDS:
        channel.flush_full()
    return outputs


def _autocast(lane: Lane) -> str | None:
    """Another framework has settled the dtypes of its ops already."""
    return None if lane.caller else lane.autocast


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


def new_handle(cls: type[H], spec: Spec, id: int) -> H:
    tensor = cls._wrap(spec, id)
    if spec.session.channel.local.lane.traces:
        mark_traced(tensor)
    return tensor


def require_writable(tensor: Handle) -> None:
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


def location(lane: Lane) -> tuple[Command, ...]:
    """A command that tells the server the user's line."""
    if lane.caller:
        line = lane.caller()
    else:
        frame = user_frame()
        line = frame and f"{frame.f_code.co_filename}:{frame.f_lineno}"
    return (("at", line.encode(errors="replace").decode()),) if line else ()


def _as_operand(value: Any, session: Session, device: str | None, beside: Sequence[object]) -> Any:
    if isinstance(value, Handle):
        return require_session(value, session)
    if type(value) in _KINDS:
        return value
    # A NumPy scalar has a dtype, as an array does, though it may also be a Python float.
    if not isinstance(value, np.generic):
        for kind in _KINDS:
            if isinstance(value, kind):
                return kind(value)
    return upload_beside(Handle, value, None, session, device, beside)


def upload_beside(
    cls: type[H],
    value: Any,
    dtype: DType | None,
    session: Session,
    device: str | None,
    beside: Sequence[object],
) -> H:
    """An array goes straight to where its op will run."""
    known = (x._spec.known() for x in beside if isinstance(x, Handle))
    device = device or _device_scope() or next((spec.device for spec in known if spec), None)
    outer = _device_scope()
    try:
        _devices.scope.set(device)
        return convert(cls, value, dtype, session)
    finally:
        _devices.scope.set(outer)


def convert(cls: type[H], value: Any, dtype: DType | None, session: Session) -> H:
    """A tensor from an array, a number, or nested lists of them or of tensors."""
    leaf_types = _transfer.leaf_types_of(value)
    if not any(issubclass(kind, Handle) for kind in leaf_types):
        array, uploaded = _transfer.to_array(value, leaf_types, dtype, session)
        value = _transfer.upload(cls, array, uploaded, session)
        dtype = None if dtype is uploaded else dtype
    if isinstance(value, Handle):
        return (
            submit(cls, "astype", (value,), (("dtype", dtype),), 1)[0] if dtype else cast(H, value)
        )
    # The server joins them, so that gradients flow and nothing is downloaded.
    # Plain numbers stay plain, and so take the dtype of the tensors beside them.
    rows = [
        x if dtype is None and type(x) in _KINDS else convert(cls, x, dtype, session) for x in value
    ]
    return submit(cls, "stack", rows, (), 1, session)[0]


def split(operand: Any) -> tuple[object, object]:
    """An operand's part in the signature, and its part in the command."""
    if isinstance(operand, Handle):
        return operand._as_operand()
    if type(operand) is int and not -(2**63) <= operand < 2**64:
        return int, str(operand)
    if type(operand) is complex:
        return complex, (operand.real, operand.imag)
    return type(operand), operand


def tagged(kind: object, value: object) -> object:
    """The parts that `split` gave, as an operand of an op that is not prepared."""
    return {_KINDS[kind]: value} if isinstance(kind, type) else value


def _within(values: Sequence[Any], ranges: Sequence[tuple[int, int, int]]) -> bool:
    return all(
        isinstance(x := values[at], list) or (not isinstance(x, str) and low <= x <= high)
        for at, low, high in ranges
    )


def as_attr(value: Any, op: str) -> Any:
    """An attr as a hashable value that msgpack takes."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(as_attr(item, op) for item in value)
    if isinstance(value, DType | np.dtype | type):
        return as_dtype(value).name
    if isinstance(value, Handle):
        return f"${value._id}" if is_traced(value) else as_attr(np.asarray(value), op)
    if value is None or isinstance(value, bool | float | str | bytes):
        return value
    try:
        whole = index(value)
    except TypeError:
        raise _errors.DTypeError(f"{op}: an attr cannot be a {type(value).__name__}") from None
    return whole if abs(whole) < 2**63 else str(whole)


@dataclass(slots=True)
class _Unanswered:
    """No closure: a deferred step has thousands, whose cells would set off full collections."""

    session: Session
    key: Key
    options: dict[str, Any]
    pending: list[PendingSpec]

    def learn(self, answer: dict[str, Any]) -> tuple[Spec, ...]:
        signatures, slot = self.session.signatures, self.options.get("prepare")
        outputs = tuple(map(self.session.spec_from_wire, answer["outputs"]))
        ranges = tuple((at, int(low), int(high)) for at, low, high in answer["ranges"])
        key = tuple(part.known() if isinstance(part, Spec) else part for part in self.key)
        known, prepared = signatures.get(key), None
        if slot is not None and answer["reusable"] and not (known and known.ranges == ranges):
            prepared = Prepared(slot, outputs, ranges, answer["located"])
        signatures.keep(self.options, slot, key, prepared)
        return outputs

    def __call__(self, answer: dict[str, Any] | _errors.Error) -> None:
        specs = () if isinstance(answer, _errors.Error) else self.learn(answer)
        for at, spec in enumerate(self.pending):
            spec.outcome = answer if isinstance(answer, _errors.Error) else specs[at]


def _run_unprepared(
    cls: type[H],
    session: Session,
    key: Key,
    values: Sequence[object],
    count: int | None,
    device: str | None,
) -> list[H]:
    name, attrs, _, *kinds = key
    channel = session.channel
    lane = channel.local.lane
    first = open_ended_ids() if count is None else channel.reserve_ids(count)
    operands = tuple(map(tagged, kinds, values))
    options: dict[str, Any] = {"attrs": dict(as_attr(attrs, str(name))), "outputs": count}
    if device is not None:
        options["device"] = device
    if half := _autocast(lane):
        options["autocast"] = half
    pending = [PendingSpec(session) for _ in range(1 if count is None else count)]
    outputs = [new_handle(cls, spec, id) for id, spec in enumerate(pending, first)]
    unanswered = _Unanswered(session, key, options, pending)
    with channel.lock:
        if (slot := session.signatures.claim(options)) is not None:
            options["prepare"] = slot
        command = ("op", first, name, operands, options)
        if count is None or not (session.deferred or lane.caller):
            specs = unanswered.learn(channel.ask(*command, before=location(lane)))
            for tensor, spec in zip(outputs, specs, strict=False):
                tensor._spec = spec
            more = enumerate(specs[len(outputs) :], first + len(outputs))
            return outputs[: len(specs)] + [new_handle(cls, spec, id) for id, spec in more]
        channel.listen(command, unanswered)
        channel.queue += (*location(lane), lane.tagged(command))
        if len(channel.queue) >= FULL_AT_COMMANDS:
            channel.flush_full()
        return outputs
