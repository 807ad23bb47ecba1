"""Errors. Each also derives from the built-in that a Python user would catch."""

from typing import Any

import numpy as np


class Error(Exception):
    """The base of all tensorwire errors. `code` is a TensorFlow status code."""

    code: str = "UNKNOWN"


class InvalidArgumentError(Error, ValueError):
    code = "INVALID_ARGUMENT"


class DTypeError(InvalidArgumentError, TypeError):
    """An operand has a dtype or type that the op does not take."""


class ScalarOverflowError(InvalidArgumentError, OverflowError):
    """A plain number does not fit the dtype that it must take."""


class AxisError(InvalidArgumentError, IndexError):
    """An axis is outside the tensor's rank."""


class CopyNeededError(InvalidArgumentError, BufferError):
    """DLPack was asked to share memory, which a client and a server do not have in common."""


class LinAlgError(InvalidArgumentError, np.linalg.LinAlgError):
    """A matrix is singular, or not positive definite."""


class OutOfRangeError(Error, IndexError):
    code = "OUT_OF_RANGE"


class NotFoundError(Error, LookupError):
    code = "NOT_FOUND"


class SessionLost(NotFoundError, ConnectionError):
    """The session and its tensors are gone. Open a new one with `connect`."""


class SessionExpired(SessionLost):
    """The server heard nothing from this process for a whole lease."""


class ServerRestarted(SessionLost):
    """The server is not the one that the session was opened on."""


class AlreadyExistsError(Error, ValueError):
    code = "ALREADY_EXISTS"


class ResourceExhaustedError(Error, MemoryError):
    code = "RESOURCE_EXHAUSTED"


class FailedPreconditionError(Error, RuntimeError):
    code = "FAILED_PRECONDITION"


class AbortedError(Error, RuntimeError):
    """The collective's group was aborted, or one of its members was cancelled."""

    code = "ABORTED"


class UnimplementedError(Error, NotImplementedError):
    code = "UNIMPLEMENTED"


class CancelledError(Error, RuntimeError):
    code = "CANCELLED"


class DeadlineExceededError(Error, TimeoutError):
    code = "DEADLINE_EXCEEDED"


class UnavailableError(Error, ConnectionError):
    code = "UNAVAILABLE"


class UnauthenticatedError(Error, PermissionError):
    code = "UNAUTHENTICATED"


class PermissionDeniedError(Error, PermissionError):
    code = "PERMISSION_DENIED"


class DataLossError(Error, OSError):
    """A file is cut short or corrupt."""

    code = "DATA_LOSS"


class InternalError(Error, RuntimeError):
    code = "INTERNAL"


_BY_CODE: dict[str, type[Error]] = {kind.code: kind for kind in Error.__subclasses__()}
_BY_REASON: dict[str, type[Error]] = {
    "dtype": DTypeError,
    "overflow": ScalarOverflowError,
    "axis": AxisError,
    "linalg": LinAlgError,
    "session_lost": SessionLost,
}
_BY_ENDING: dict[str, type[Error]] = {"expired": SessionExpired, "restarted": ServerRestarted}


def from_wire(fields: dict[str, Any]) -> Error:
    kind = (
        _BY_ENDING.get(fields.get("ending", ""))
        or _BY_REASON.get(fields.get("reason", ""))
        or _BY_CODE.get(fields["code"], Error)
    )
    error = kind(fields["message"])
    error.code = fields["code"]
    return error
