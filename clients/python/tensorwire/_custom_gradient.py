"""Gradients written by the user."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from . import _dispatch, _errors, _nest
from ._creation import asarray, copies
from ._ops import zeros_like
from ._tensor import Tensor, run, run_many
from ._tracing import Trace


def custom_gradient(f: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """Gives a function a gradient of your own.

    `f` returns its result and a function. That one takes the gradient of each tensor of the result,
    and returns the gradient of each of `f`'s positional arguments, or None for zeros. It is traced,
    and may close over what `f` computed. Pass whatever needs a gradient as a positional
    argument: asking for that of a tensor or variable that `f` merely closes over raises.

    >>> @tw.custom_gradient
    ... def straight_through(x):
    ...     return tw.round(x), lambda upstream: upstream
    """

    @functools.wraps(f)
    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        sources, structure = _nest.flatten(_nest.map_leaves(_as_source, args))
        returned = f(*_nest.unflatten_like(structure, copies(sources), args), **kwargs)
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            raise _errors.InvalidArgumentError(
                "custom_gradient: the function must return its result and a gradient function"
            )
        results, result_structure = _nest.flatten(_nest.map_leaves(asarray, returned[0]))

        def backward(upstreams: list[Tensor]) -> list[Tensor]:
            given = returned[1](*upstreams)
            if len(args) == 1 and (
                isinstance(args[0], list | tuple) or not isinstance(given, list | tuple)
            ):
                given = (given,)
            gradients = _nest.flatten_like(
                structure, given, "custom_gradient: the gradient function's result"
            )
            pairs = zip(gradients, sources, strict=True)
            return [
                zeros_like(x) if gradient is None else asarray(gradient) for gradient, x in pairs
            ]

        session = _dispatch.session_of(results)
        trace = Trace(session, [result._spec.wait() for result in results], backward)
        attrs = (("results", len(results)), ("backward", trace.id))
        outputs = run_many("custom_gradient", [*results, *sources], attrs, len(results), session)
        return _nest.unflatten(result_structure, outputs)

    return with_gradient


def _as_source(value: Any) -> Tensor:
    return run("custom_gradient_argument", (asarray(value),))
