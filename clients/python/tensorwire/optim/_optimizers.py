"""Optimisers over nests of variables. Their state and their steps are on the server."""

from __future__ import annotations

import contextlib
import operator
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from .. import _dispatch, _errors, _nest, _ties
from .._dtypes import DType
from .._handle import Remote, ids_in
from .._module_tree import Node, Tree, owners
from .._ops import maximum, minimum, where
from .._sealed import Sealed
from .._tensor import Tensor, TensorLike, TracedNumber
from .._variable import Variable
from ._ops import clip_to_norm
from ._schedules import Schedule, on_wire


class Optimizer(Sealed):
    """The state is made at once and held in variables, so `step` can be traced.

    It lives on its parameter's device. Half-precision parameters get float32 state.

    Args:
        params: A module, or any nest of variables.
        groups: Other settings for some parameters, by patterns for their names, as in
            `{"*.bias": {"weight_decay": 0}}`. They may include `lr`, `lr_scale` and `rule`.
        clip_norm: The greatest joint norm of a step's gradients.
        accumulate: How many calls of `step` make one step, on the mean of their gradients.
        average: Keep an average of the weights, of which each step keeps this much.
        shard: On a parallel device, each component keeps and updates only its share of the state.
    """

    def __init__(
        self,
        rule: str,
        params: Any,
        *,
        groups: Mapping[str | tuple[str, ...], Mapping[str, Any]] | None = None,
        clip_norm: float | None = None,
        accumulate: int = 1,
        average: float | Literal["uniform"] | None = None,
        shard: bool = False,
        **settings: Any,
    ) -> None:
        self._params, structure = _nest.flatten(
            list(params) if isinstance(params, Iterator) else params
        )
        self._structure = _nest.outline(structure)
        if not isinstance(groups or {}, Mapping) or any(
            isinstance(leaf, int | float) for leaf in self._params
        ):
            raise _errors.DTypeError(
                'groups go by names, as in `AdamW(model, groups={"*.bias": {"weight_decay": 0}})`'
            )
        if not self._params or not all(isinstance(param, Variable) for param in self._params):
            raise _errors.DTypeError(
                "an optimiser needs a nest of tw.Variable, or a module that is not all frozen"
            )
        session = self._session = _dispatch.session_of(self._params)
        first = session.channel.reserve_ids(2)
        self._remote = Remote(session, first)
        self._lr = Variable._wrap(self._params[0]._spec, first + 1)
        names = ["/".join(map(str, path)) or "0" for path in _nest.paths(self._structure)]
        self._ids = ids_in(session, self._params)
        named = list(zip(names, self._ids, strict=True))
        self._names, self._is_scheduled = names, isinstance(settings["lr"], Schedule)
        settings.update(clip_norm=clip_norm, accumulate=accumulate, average=average, shard=shard)
        settings["groups"] = [{**own, "match": match} for match, own in (groups or {}).items()]
        made = session.channel.ask("optimizer", first, rule, named, on_wire(settings))
        self._state = {entry["name"]: session.spec_from_wire(entry) for entry in made}
        self._lr._spec = self._state["lr"]
        self._checked: list[object] | None = None
        # A tree holds all the model's parts, so it goes when the model does.
        trees = self._trees = list[Tree]()
        self._modules = [weakref.ref(module, lambda _: trees.clear()) for module in owners(params)]
        self._follow([Tree.kept(module) for module in owners(params)])
        self._at_first = self._trained

    @property
    def lr(self) -> Variable:
        """The next step's rate. Setting it also reaches functions that are already traced."""
        return self._lr

    @lr.setter
    def lr(self, value: TensorLike) -> None:
        if self._is_scheduled or isinstance(value, Schedule):
            raise AttributeError("a schedule is given when the optimiser is made, and then sets lr")
        self._lr.assign(value)

    def step(self, grads: Any) -> None:
        """Updates the parameters from gradients nested as they are. None leaves one unchanged."""
        if self._session._rebindings and self._ids != [param._id for param in self._params]:
            raise _errors.FailedPreconditionError(
                "step: tw.attach has replaced this optimiser's variables; make it after attaching"
            )
        parts = _nest.flatten_like(self._structure, grads, "step: grads", may_lack=True)
        if isinstance(grads, Node) and all(map(operator.is_, parts, self._params)):
            raise _errors.InvalidArgumentError("step: needs the model's gradient, got the model")
        parts = self._still_trained(parts)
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

    def _follow(self, trees: list[Tree]) -> None:
        """Notes whether each parameter is still trained, or None if no module holds it."""
        trained: dict[int, bool] = {}
        for tree in trees:
            for at, variable in enumerate(tree.values):
                trained[id(variable)] = trained.get(id(variable), False) or at not in tree.fixed
        self._trained = [trained.get(id(param)) for param in self._params]
        self._trees[:] = trees

    def _still_trained(self, parts: list[Any]) -> list[Any]:
        """Without the gradients of what has been frozen since."""
        trees = [Tree.kept(module) for ref in self._modules if (module := ref()) is not None]
        if len(trees) < len(self._modules):
            # What went with its module has not been replaced.
            self._at_first = [None] * len(parts)
        if trees != self._trees:
            self._follow(trees)
        if self._trained == self._at_first and False not in self._trained:
            return parts
        for at, part in enumerate(parts):
            if part is not None and self._trained[at] is None and self._at_first[at] is not None:
                raise _errors.FailedPreconditionError(
                    f"step: the model's {self._names[at]} has been replaced, as by astype or a new "
                    "layer, so it would not be trained; make the optimiser after that change"
                )
        pairs = zip(self._trained, parts, strict=True)
        return [None if trained is False else part for trained, part in pairs]

    def __reduce__(self) -> Any:
        raise _errors.DTypeError(
            "an optimiser cannot be copied or pickled; make another, and load this one's state_dict"
        )

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside this block, the parameters hold their averages."""
        names = [f"average/{name}" for name in self._names]
        if names[0] not in self._state:
            raise _errors.FailedPreconditionError("averaged: make the optimiser with `average=`")
        steps, *averages = self._read(["step", *names])
        trained = [param.read_value() for param in self._params]
        try:
            for param, average, own in zip(self._params, averages, trained, strict=True):
                param.assign(where(steps > 0, average, own))
            yield
        finally:
            for param, own in zip(self._params, trained, strict=True):
                param.assign(own)

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the state, without the parameters. Its names hold their paths."""
        return dict(zip(self._state, self._read(list(self._state)), strict=True))

    def _read(self, names: list[str]) -> list[Tensor]:
        first = self._session.channel.reserve_ids(len(names))
        made = [
            _dispatch.new_handle(Tensor, self._state[x], id) for id, x in enumerate(names, first)
        ]
        self._session.channel.post("read_state", first, self._remote.id, names)
        return made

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

    def zero_grad(self) -> None:
        raise AttributeError("no gradients are kept, so leave out zero_grad; give them to `step`")

    def _why_sealed(self, name: str) -> str:
        return f"{super()._why_sealed(name)}. Only `lr` can be set later"


def clip_by_global_norm(grads: Any, max_norm: TensorLike) -> tuple[Any, Tensor]:
    """Scales a nest of gradients to a joint norm of at most `max_norm`. Also gives the old norm."""
    wholes, nested = _ties.whole_gradients(grads)
    *clipped, norm = clip_to_norm(max_norm, wholes)
    return nested(clipped), norm


def clip_by_value(grads: Any, limit: float) -> Any:
    """Clips each element of a nest of gradients to the range `-limit` to `limit`."""
    if isinstance(limit, int | float) and not limit >= 0:
        raise _errors.InvalidArgumentError(f"clip_by_value: needs limit >= 0, got {limit}")
    wholes, nested = _ties.whole_gradients(grads)
    return nested([minimum(maximum(each, -limit), limit) for each in wholes])
