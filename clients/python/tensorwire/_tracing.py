"""Runs a Python function once on traced tensors, which makes a function on the server."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from . import _dispatch, _nest
from ._handle import Remote, require_session
from ._session import LeakedSpec, Session, Spec
from ._spec import TensorSpec
from ._tensor import Tensor, TensorLike, TracedNumber, run_many, to_tensor
from ._variable import Variable

_TENSOR = object()


class Trace(Remote):
    """A function on the server, and the shape of what its Python source returned."""

    def __init__(
        self,
        session: Session,
        parameters: Sequence[Spec | TensorSpec],
        body: Callable[[list[Tensor]], Any],
        names: Sequence[str] = (),
    ) -> None:
        super().__init__(session)
        self.names = names
        channel = session.channel
        first = channel.reserve_ids(len(parameters))
        lane = channel.local.lane
        specs = [{"dtype": spec.dtype.name, "shape": spec.shape} for spec in parameters]
        made: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
        depth = len(lane.traces)
        # It names its trace, so it is harmless if that has not begun, or has ended.
        abandon = lane.tagged(("abandon_trace", first))
        try:
            lane.traces.append(made)
            lane.trace_starts.append(first)
            sizes = [s._sizes if isinstance(s, TensorSpec) else s.shape for s in parameters]
            plain = map(session.spec, [s.dtype for s in parameters], sizes)
            given = [_dispatch.new_handle(Tensor, s, at) for at, s in enumerate(plain, first)]
            (channel.post if lane.caller else channel.ask)("trace", first, specs)
            returned = body(given)
            leaves, self._structure = _nest.flatten(returned)
            leaves = [_as_result(leaf, session) for leaf in leaves]
            results = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
            self._constants = [_TENSOR if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            self.result_count = len(results)
            self.layout = (self._structure, self._constants)
            send = channel.post if session.deferred else channel.ask
            send("end_trace", self.id, [result._id for result in results])
        finally:
            # Python takes Ctrl-C at calls, so none comes before the trace has been ended.
            del lane.traces[depth:], lane.trace_starts[depth:]
            channel.queue += (abandon,)
            for tensor in cast("list[Tensor]", list(made.values())):
                tensor._spec = _leaked(tensor._spec)

    def call(self, operands: Sequence[TensorLike]) -> Any:
        attrs = (("function", self.id),)
        return self.results(run_many("call", operands, attrs, self.result_count, self.session))

    def results(self, tensors: Sequence[object]) -> Any:
        """Nests the tensors as the function's own results were."""
        outputs = iter(tensors)
        leaves = [next(outputs) if leaf is _TENSOR else leaf for leaf in self._constants]
        return _nest.unflatten(self._structure, leaves)


def _as_result(leaf: Any, session: Session) -> Any:
    if isinstance(leaf, Variable):
        leaf = leaf.read_value()
    elif isinstance(leaf, TracedNumber):
        leaf = leaf.as_tensor()
    elif isinstance(leaf, np.ndarray):
        leaf = to_tensor(leaf, None, session)
    return require_session(leaf, session) if isinstance(leaf, Tensor) else leaf


def _leaked(spec: Spec) -> Spec:
    known = spec if isinstance(spec, LeakedSpec) else spec.known()
    return LeakedSpec(spec.session, known.dtype, known.shape, known.device) if known else spec
