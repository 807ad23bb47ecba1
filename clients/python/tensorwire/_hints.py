"""Turns the errors that other libraries' habits meet into ones that give our spelling."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from . import _errors
from ._handle import Handle

P = ParamSpec("P")
R = TypeVar("R")

# For another library's keyword, those of ours that may stand for it.
_KEYWORDS = {
    "a_max": "max",
    "a_min": "min",
    "axis": "axes",
    "dilation": "dilations",
    "dim": "axis axes",
    "dims": "axis axes repetitions",
    "diagonal": "k",
    "eps": "epsilon",
    "attn_mask": "mask",
    "dropout_p": "dropout",
    "is_causal": "causal",
    "keep_dims": "keepdims",
    "keepdim": "keepdims",
    "kernel_size": "window",
    "loc": "mean",
    "maxval": "high",
    "minval": "low",
    "negative_slope": "alpha",
    "newshape": "shape",
    "p": "ord rate",
    "perm": "axes",
    "scale": "stddev",
    "shifts": "shift",
    "size": "shape",
    "std": "stddev",
    "steps": "num",
    "stride": "strides",
    "unbiased": "correction",
}

_DRAWS = ("integers", "normal", "uniform")

_NO_KEYWORD = {
    "out": "assign the result, as in y[...] = result",
    "requires_grad": "make a tw.Variable, or use tw.grad",
    "trainable": "leave it out of the optimiser, or use a tensor",
    "name": "keep it under a key or an attribute",
    "inplace": "use the result",
    "start_dim": "use x.reshape(len(x), -1)",
    "reps": "give them by position",
    "initial": "use tw.maximum or tw.minimum on the result",
    "seed": "call tw.random.seed first",
    "where": "use tw.where first",
    "dtype": "use .astype",
}


def _keyword_hint(function: Callable[..., Any], given: dict[str, Any]) -> str | None:
    code = function.__code__
    taken = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    hints = []
    for name in (name for name in given if name not in taken):
        if ours := [each for each in _KEYWORDS.get(name, "").split() if each in taken]:
            hints.append(f"write {ours[0]}= for {name}=")
        elif name in _NO_KEYWORD:
            hints.append(f"in place of {name}=, {_NO_KEYWORD[name]}")
    return "; ".join(hints)


def _argument_hint(name: str, args: tuple[Any, ...]) -> str | None:
    if name in ("zeros", "ones", "empty") and len(args) > 1 and type(args[1]) is int:
        return f"give the sizes as a tuple: tw.{name}({args})"
    if name in _DRAWS and len(args) > 1 and not isinstance(args[0], tuple | list):
        return f"the shape comes first, as a tuple: tw.random.{name}((2, 3), 0, 1)"
    if name in ("max", "min") and len(args) > 1 and isinstance(args[1], Handle | float):
        return f"the second argument is an axis; to compare two tensors, use tw.{name}imum"
    if name == "repeat" and len(args) > 2:
        return "it repeats each element along one axis; to repeat the whole, use tw.tile"
    if name == "transpose" and len(args) == 3:
        return "it takes the order of all the axes; to swap two, use swapaxes"
    if name in ("flatten", "ravel") and len(args) > 1:
        return "it flattens every axis; to keep the first, use x.reshape(len(x), -1)"
    return None


def shape_first(draw: Callable[P, R]) -> Callable[P, R]:
    """NumPy's `normal(0, 1, 100)` would otherwise quietly give no numbers."""

    @functools.wraps(draw)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if len(args) > 1 and type(args[0]) in (int, float) and args[0] == 0 and _is_bound(args[1]):
            raise _errors.InvalidArgumentError(
                f"{draw.__name__}: {_argument_hint(draw.__name__, args)}; for no numbers, give (0,)"
            )
        return draw(*args, **kwargs)

    return call


def _is_bound(value: object) -> bool:
    return isinstance(value, int | float) and value > 0


def hinted(function: Callable[P, R]) -> Callable[P, R]:
    """When a call is refused, and looks like one of another library, adds what to write."""
    is_extremum = function.__name__ in ("max", "min")

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            if is_extremum and len(args) > 1 and isinstance(args[1], Handle):
                # A vector of small integers would otherwise pass for a list of axes.
                raise _errors.DTypeError(f"{function.__name__}: the axis cannot be a tensor")
            return function(*args, **kwargs)
        except (TypeError, _errors.InvalidArgumentError) as error:
            hint = _keyword_hint(function, kwargs) or _argument_hint(function.__name__, args)
            if hint and hint not in str(error):
                error.args = (f"{error}; {hint}",)
            raise

    return call
