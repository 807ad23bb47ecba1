"""Branches and loops that depend on tensors. Outside a trace they are Python's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from . import _dispatch, _errors, _nest
from ._creation import asarray, copies
from ._session import Session, Spec
from ._tensor import Tensor, TensorLike, TracedNumber, run_many
from ._tracing import Trace
from ._variable import Variable

R = TypeVar("R")


def cond(
    predicate: TensorLike, true_fn: Callable[..., R], false_fn: Callable[..., R], *operands: Any
) -> R:
    """`true_fn(*operands)` if the bool scalar `predicate` holds, or else `false_fn(*operands)`.

    In a traced function both are traced, and only the chosen one runs. They must give the same
    nesting, dtypes and shapes. They may close over tensors and assign variables.
    """
    session = _dispatch.session_of([predicate, *_nest.flatten(operands)[0]])
    if not session.traces or not isinstance(predicate, Tensor):
        chosen = true_fn if _holds("cond", predicate) else false_fn
        result: R = chosen(*copies(operands))
        # As from the server, a number is a tensor, and no result is one of the caller's objects.
        return copies(as_tensors(result)) if isinstance(predicate, Tensor) else copies(result)  # type: ignore[no-any-return]
    taken = Trace(session, [], lambda _: as_tensors(true_fn(*copies(operands))))
    otherwise = Trace(session, [], lambda _: as_tensors(false_fn(*copies(operands))))
    if taken.layout != otherwise.layout:
        raise _errors.InvalidArgumentError(
            "cond: both branches must return the same nesting of tensors"
        )
    attrs = (("if_true", taken.id), ("if_false", otherwise.id))
    result = taken.results(run_many("cond", [predicate], attrs, taken.result_count, session))
    return result


def while_loop(cond: Callable[..., TensorLike], body: Callable[..., Any], loop_vars: Any) -> Any:
    """Replaces `loop_vars` with `body(*loop_vars)` while `cond(*loop_vars)` holds, and gives them.

    `loop_vars` is a list or tuple of nests, or a lone tensor. In a traced function the loop runs on
    the server, and each value must keep its dtype and rank.
    A size that changes is unknown in the body.
    """
    lone = not isinstance(loop_vars, list | tuple)
    state, structure = _nest.flatten(as_tensors((loop_vars,) if lone else loop_vars))
    session = _dispatch.session_of(state)

    def test(values: list[Tensor]) -> TensorLike:
        return cond(*_nest.unflatten(structure, copies(values)))

    def advance(values: list[Tensor]) -> list[Tensor]:
        given = _nest.unflatten(structure, copies(values))
        result = body(*given)
        if len(given) == 1 and (lone or not isinstance(result, list | tuple)):
            result = (result,)
        leaves = _nest.flatten_like(structure, result, "while_loop: the body's result")
        return [next_value(new, old) for new, old in zip(leaves, values, strict=True)]

    if session.traces:
        state = _traced_loop(session, test, advance, state)
    else:
        while _holds("while_loop", test(state)):
            state = advance(state)
        state = copies(state)
    result = _nest.unflatten(structure, state)
    return result[0] if lone else result


def _traced_loop(
    session: Session,
    test: Callable[[list[Tensor]], TensorLike],
    advance: Callable[[list[Tensor]], list[Tensor]],
    state: list[Tensor],
) -> list[Tensor]:
    specs: list[Spec] = []
    wider = [session.spec(value.dtype, value._spec.wait().shape) for value in state]

    def turn(values: list[Tensor]) -> list[Tensor]:
        results = advance(values)
        wider[:] = map(_common, specs, results)
        return results

    # The body may have read a size that it then changes, so it is traced again without that size.
    while specs != wider:
        specs[:] = wider
        body = Trace(session, specs, turn)
    condition = Trace(session, specs, lambda values: asarray(test(values)))
    attrs = (("condition", condition.id), ("body", body.id))
    return run_many("while_loop", state, attrs, len(state), session)


def _common(spec: Spec, result: Tensor) -> Spec:
    before, after = spec.shape, result._spec.wait().shape
    if before is None or after is None or len(before) != len(after):
        return spec
    sizes = (a if a == b else None for a, b in zip(before, after, strict=True))
    return spec.session.spec(spec.dtype, tuple(sizes))


def next_value(new: Any, old: Tensor) -> Tensor:
    """For a loop's next turn. A number takes the dtype of what it replaces."""
    if isinstance(new, Tensor) and not isinstance(new, TracedNumber):
        return new.read_value() if isinstance(new, Variable) else new
    return asarray(new, dtype=old.dtype)


def as_tensors(nest: Any) -> Any:
    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Variable):
            return leaf.read_value()
        return asarray(leaf) if _dispatch.is_tensor_like(leaf) else leaf

    return _nest.map_leaves(convert, nest)


def _holds(op: str, predicate: TensorLike) -> bool:
    value = np.asarray(predicate)
    if value.dtype != bool or value.shape != ():
        raise _errors.DTypeError(
            f"{op}: the predicate must be a bool scalar, got {value.dtype} of shape {value.shape}"
        )
    return bool(value)
