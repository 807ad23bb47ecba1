"""Optimisers over nests of variables. Their state and their steps are on the server."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .. import _dispatch, _errors, _nest
from .._creation import asarray
from .._dtypes import DType
from .._handle import Remote, ids_in
from .._ops import maximum, minimum
from .._sealed import Sealed
from .._tensor import Tensor, TensorLike, TracedNumber
from .._variable import Variable
from ._ops import clip_to_norm


class Optimizer(Sealed):
    """The state is made at once and held in variables, so `step` can be traced.

    It lives on its parameter's device. Half-precision parameters get float32 state.
    """

    def __init__(self, rule: str, params: Any, **settings: Any) -> None:
        self._params, self._structure = _nest.flatten(
            list(params) if isinstance(params, Iterator) else params
        )
        if not self._params or not all(isinstance(param, Variable) for param in self._params):
            raise _errors.DTypeError("an optimiser needs a nest of tw.Variable")
        session = self._session = _dispatch.session_of(self._params)
        first = session.channel.reserve_ids(2)
        self._remote = Remote(session, first)
        self._lr = Variable._wrap(self._params[0]._spec, first + 1)
        names = ["/".join(map(str, path)) or "0" for path in _nest.paths(self._structure)]
        named = list(zip(names, ids_in(self._session, self._params), strict=True))
        plain = {name: _dispatch.as_attr(value, rule) for name, value in settings.items()}
        made = session.channel.ask("optimizer", first, rule, named, plain)
        self._state = {entry["name"]: session.spec_from_wire(entry) for entry in made}
        self._lr._spec = self._state["lr"]
        self._checked: list[object] | None = None

    @property
    def lr(self) -> Variable:
        """The learning rate. Setting it also reaches functions that are already traced."""
        return self._lr

    @lr.setter
    def lr(self, value: TensorLike) -> None:
        self._lr.assign(value)

    def step(self, grads: Any) -> None:
        """Updates the parameters from gradients nested as they are. None leaves one unchanged."""
        parts = _nest.flatten_like(self._structure, grads, "step: grads")
        gradients = [
            None if part is None else self._as_tensor(part, param.dtype, param)
            for part, param in zip(parts, self._params, strict=True)
        ]
        channel = self._session.channel
        command = ("step", self._remote.id, ids_in(self._session, gradients))
        specs: list[object] = [None if each is None else each._spec for each in gradients]
        if specs == self._checked or self._session.deferred:
            channel.post(*command)
        else:
            channel.ask(*command, before=_dispatch.location(channel.local.lane))
            self._checked = specs

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the state, without the parameters. Its names hold their paths."""
        first = self._session.channel.reserve_ids(len(self._state))
        specs = enumerate(self._state.items(), first)
        snapshot = {name: _dispatch.new_handle(Tensor, spec, id) for id, (name, spec) in specs}
        self._session.channel.post("read_state", first, self._remote.id, list(self._state))
        return snapshot

    def load_state_dict(self, state: Mapping[str, TensorLike]) -> None:
        """Returns to a snapshot, of tensors or of arrays."""
        dtypes = {name: spec.dtype for name, spec in self._state.items()}
        values = [self._as_tensor(x, dtypes.get(name), self._lr) for name, x in state.items()]
        entries = list(zip(state, ids_in(self._session, values), strict=True))
        self._session.channel.ask("load_state", self._remote.id, entries)

    def _as_tensor(self, value: TensorLike, dtype: DType | None, beside: Tensor) -> Tensor:
        """`dtype` is for plain numbers, which the default float might round."""
        if isinstance(value, Tensor):
            return value.as_tensor(dtype) if isinstance(value, TracedNumber) else value
        wide = None if hasattr(value, "dtype") or not dtype or dtype.host.itemsize < 8 else dtype
        return _dispatch.upload_beside(Tensor, value, wide, self._session, None, (beside,))

    def _why_sealed(self, name: str) -> str:
        return f"{super()._why_sealed(name)}. Only `lr` can be set later"


def clip_by_global_norm(grads: Any, max_norm: TensorLike) -> tuple[Any, Tensor]:
    """Scales a nest of gradients to a joint norm of at most `max_norm`. Also gives the old norm."""
    leaves, structure = _nest.flatten(grads)
    *clipped, norm = clip_to_norm(max_norm, [asarray(leaf) for leaf in leaves if leaf is not None])
    results = (None if leaf is None else clipped.pop(0) for leaf in leaves)
    return _nest.unflatten(structure, results), norm


def clip_by_value(grads: Any, limit: float) -> Any:
    """Clips each element of a nest of gradients to the range `-limit` to `limit`."""
    if isinstance(limit, int | float) and not limit >= 0:
        raise _errors.InvalidArgumentError(f"clip_by_value: needs limit >= 0, got {limit}")
    return _nest.map_leaves(
        lambda g: None if g is None else minimum(maximum(g, -limit), limit), grads
    )
