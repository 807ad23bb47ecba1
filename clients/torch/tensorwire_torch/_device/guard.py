"""The device guard, which PyTorch asks for the device's type from C++ code that must not throw.

If that call fails, the process aborts. With PyTorch's own guard for Python devices it fails in two
ways: Ctrl-C raises in it, and Python refuses any result while an exception is pending, as one is
when a backward hook has raised. So this one sets such an exception aside, and puts signals off. It
is made of native callables, because a signal may be handled in any Python frame.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import functools
import itertools
import operator
import signal
import sys
from collections.abc import Callable
from typing import Any

import torch

_SIGNALS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, x)]

# It prints and clears a pending exception, and leaves it in `sys.last_value`.
_set_aside = ctypes.PYFUNCTYPE(None)(("PyErr_Print", ctypes.pythonapi))
# From the lookup of `type_` to its call, this has what the call is to do.
_owed: dict[str, Callable[[], object]] = {}


def _native(*steps: Any, result: object) -> Any:
    """A callable that advances each of the endless iterators, and gives `result`."""
    results = map(operator.itemgetter(-1), zip(*steps, itertools.repeat(result), strict=False))
    return functools.partial(next, results)


def _calling(f: Callable[..., Any], *args: object) -> Any:
    return itertools.starmap(f, itertools.repeat(args))


_answer = _native(
    map(operator.methodcaller("__call__"), _calling(_owed.pop, "call", tuple)),
    result=torch._C._autograd.DeviceType.PrivateUse1,
)


class Guard(torch._C._acc.DeviceGuard):
    type_: Any = property(
        _native(_calling(_set_aside), _calling(_owed.__setitem__, "call", tuple), result=_answer)
    )


def _handle(handler: Callable[..., object], number: int, frame: object) -> None:
    if _owed:
        _owed["call"] = functools.partial(_thread.interrupt_main, signal.Signals(number))
    else:
        handler(number, frame)


def shield_from_signals() -> None:
    """Call it often, since a notebook sets its handler again for each cell."""
    for number in _SIGNALS:
        handler = signal.getsignal(number)
        if callable(handler) and getattr(handler, "func", None) is not _handle:
            # Only the main thread may set a handler.
            with contextlib.suppress(ValueError):
                signal.signal(number, functools.partial(_handle, handler))


def raise_what_is_set_aside() -> None:
    """A backward pass whose exception was cleared ends in a `SystemError`."""
    autograd: Any = torch.autograd
    run_backward = autograd._engine_run_backward

    @functools.wraps(run_backward)
    def run(*args: Any, **kwargs: Any) -> Any:
        before = getattr(sys, "last_value", None)
        try:
            return run_backward(*args, **kwargs)
        except SystemError:
            if (raised := getattr(sys, "last_value", None)) is None or raised is before:
                raise
        raise raised

    autograd._engine_run_backward = run
