"""Runs a Python function once on traced tensors, which makes a function on the server."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _dispatch, _errors, _nest, _transfer
from ._remote import Remote
from ._session import Session
from ._spec import LeakedSpec, Spec
from ._tensor import Tensor, TensorLike, TracedFloat
from ._variable import Variable

_TENSOR = object()


class Trace(Remote):
    """A function on the server, and the shape of what its Python source returned."""

    def __init__(
        self,
        session: Session,
        parameters: Sequence[Spec],
        body: Callable[[list[Tensor]], Any],
        names: Sequence[str] = (),
    ) -> None:
        super().__init__(session)
        self.names = names
        channel = session.channel
        first = channel.reserve_ids(len(parameters))
        lane = channel.local.lane
        specs = [{"dtype": spec.dtype.name, "shape": spec.shape} for spec in parameters]
        try:
            channel.ask("trace", first, specs, surely=True)
        except BaseException as error:
            # Unless the server refused it, the trace has begun or will.
            if not isinstance(error, _errors.InvalidArgumentError | _errors.ResourceExhaustedError):
                lane.append(("abandon_trace",))
            raise
        lane.traces.append(weakref.WeakValueDictionary())
        lane.trace_starts.append(first)
        end: tuple[object, ...] = ("abandon_trace",)
        try:
            returned = body(
                [
                    _dispatch.new_tensor(session.spec(spec.dtype, spec.shape), first + at)
                    for at, spec in enumerate(parameters)
                ]
            )
            leaves, self._structure = _nest.flatten(returned)
            leaves = [_as_result(leaf, session) for leaf in leaves]
            results = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
            self._constants = [_TENSOR if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            self.result_count = len(results)
            self.layout = (self._structure, self._constants)
            end = ("end_trace", self.id, [result._id for result in results])
        finally:
            lane.append(end)
            lane.trace_starts.pop()
            for tensor in list(lane.traces.pop().values()):
                tensor._spec = _leaked(tensor._spec)

    def call(self, operands: Sequence[TensorLike]) -> Any:
        attrs = (("function", self.id),)
        return self.results(
            _dispatch.run_many("call", operands, attrs, self.result_count, self.session)
        )

    def results(self, tensors: Sequence[object]) -> Any:
        """Nests the tensors as the function's own results were."""
        outputs = iter(tensors)
        leaves = [next(outputs) if leaf is _TENSOR else leaf for leaf in self._constants]
        return _nest.unflatten(self._structure, leaves)


def _as_result(leaf: Any, session: Session) -> Any:
    if isinstance(leaf, Variable):
        leaf = leaf.read_value()
    elif isinstance(leaf, TracedFloat):
        leaf = leaf.as_tensor(session.default_float)
    elif isinstance(leaf, np.ndarray):
        leaf = _transfer.to_tensor(leaf, None, session)
    if isinstance(leaf, Tensor):
        _dispatch.require_session(leaf, session)
    return leaf


def _leaked(spec: Spec) -> Spec:
    known = spec if isinstance(spec, LeakedSpec) else spec.known()
    return LeakedSpec(spec.session, known.dtype, known.shape, known.device) if known else spec
