"""Optimisers over nests of variables."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .. import _devices, _errors, _nest, raw
from .._creation import asarray
from .._dtypes import float32, float64
from .._ops import maximum, minimum, zeros
from .._tensor import Tensor, TensorLike
from .._variable import Variable
from ._ops import adam_step, adamw_step, clip_to_norm, sgd_step

_Assignments = Sequence[tuple[Variable, Tensor]]


def _slot_for(param: Variable) -> Variable:
    dtype = float64 if param.dtype is float64 else float32
    return Variable(zeros(param.shape, dtype=dtype, device=param.device))


def _assign_together(assignments: _Assignments, *witnesses: Tensor) -> None:
    """The outputs of one op fail together, so a spoiled gradient stops the whole step."""
    variables, values = zip(*assignments, strict=True)
    for variable, value in zip(variables, raw.identity_n([*values, *witnesses]), strict=False):
        variable.assign(value)


def _assign_across_devices(assignments: _Assignments, scalar: Tensor) -> None:
    """Only a scalar leaves each device, as a witness that the values there are sound."""
    groups: dict[str | None, list[tuple[Variable, Tensor]]] = {}
    for variable, value in assignments:
        groups.setdefault(variable.device, []).append((variable, value))
    witnesses = []
    for device, group in groups.items():
        with _devices.device(device):
            witnesses.append(raw.identity_n([scalar, *(value for _, value in group)])[0])
    for device, group in groups.items():
        with _devices.device(device):
            _assign_together(group, *witnesses)


class Optimizer(ABC):
    """The state is made at once and held in variables, so `step` can be traced.

    It lives on its parameter's device. Half-precision parameters get float32 state.
    """

    def __init__(self, params: Any, lr: float, slots: Sequence[str]) -> None:
        self._params, self._structure = _nest.flatten(
            list(params) if isinstance(params, Iterator) else params
        )
        if not self._params or not all(isinstance(param, Variable) for param in self._params):
            raise _errors.DTypeError("an optimiser needs a nest of tw.Variable")
        with _devices.device(self._params[0].device):
            self._lr = Variable(lr, dtype=float64)
            self._step = Variable(0)
        self._slots = {name: [_slot_for(param) for param in self._params] for name in slots}
        self._is_spread = len({param.device for param in self._params}) > 1

    @property
    def lr(self) -> Variable:
        """The learning rate. Setting it also reaches functions that are already traced."""
        return self._lr

    @lr.setter
    def lr(self, value: TensorLike) -> None:
        self._lr.assign(value)

    def step(self, grads: Any) -> None:
        """Updates the parameters from gradients nested as they are. None leaves one unchanged."""
        gradients = _nest.flatten_like(self._structure, grads, "step: grads")
        step, lr = self._step + 1, self._lr.read_value()
        # All are checked before any is assigned, so a wrong gradient changes nothing.
        assignments: list[tuple[Variable, Tensor]] = [(self._step, step)]
        for at, (param, gradient) in enumerate(zip(self._params, gradients, strict=True)):
            if gradient is not None:
                state = [variables[at] for variables in self._slots.values()]
                with _devices.if_given(param.device if self._is_spread else None):
                    updated = self._update(param, gradient, state, step, lr)
                assignments += zip([param, *state], updated, strict=False)
        if self._is_spread:
            _assign_across_devices(assignments, step)
        else:
            _assign_together(assignments)

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the state, without the parameters."""
        return {name: variable.read_value() for name, variable in self._variables().items()}

    def load_state_dict(self, state: Mapping[str, TensorLike]) -> None:
        """Returns to a snapshot, of tensors or of arrays."""
        variables = self._variables()
        if odd := sorted(variables.keys() ^ state.keys()):
            problem = "lacks" if odd[0] in variables else "has an unknown"
            raise _errors.InvalidArgumentError(f"load_state_dict: the state {problem} {odd[0]!r}")
        values = [variable._conform(state[name]) for name, variable in variables.items()]
        for variable, value in zip(variables.values(), values, strict=True):
            variable.assign(value)

    def _variables(self) -> dict[str, Variable]:
        slots = {
            f"{name}/{at}": v for name, each in self._slots.items() for at, v in enumerate(each)
        }
        return {"lr": self._lr, "step": self._step, **slots}

    @abstractmethod
    def _update(
        self, param: Tensor, gradient: TensorLike, state: list[Variable], step: Tensor, lr: Tensor
    ) -> tuple[Tensor, ...]:
        """The parameter's new value, then its new state."""


class SGD(Optimizer):
    """Gradient descent, with momentum if asked for."""

    def __init__(
        self,
        params: Any,
        lr: float,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr, ["velocity"] if momentum else [])
        self._options: dict[str, Any] = {
            "momentum": momentum,
            "nesterov": nesterov,
            "weight_decay": weight_decay,
        }

    def _update(
        self, param: Tensor, gradient: TensorLike, state: list[Variable], step: Tensor, lr: Tensor
    ) -> tuple[Tensor, ...]:
        velocity = (
            state[0] if state else zeros((), dtype=float64 if param.dtype is float64 else float32)
        )
        return sgd_step(param, gradient, velocity, lr, **self._options)


class Adam(Optimizer):
    """Adam. `weight_decay` is added to the gradient; see `AdamW` for the decoupled kind."""

    _op: Callable[..., tuple[Tensor, ...]] = staticmethod(adam_step)

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise _errors.InvalidArgumentError(
                f"betas must be two numbers from 0 up to 1, got {betas}"
            )
        super().__init__(params, lr, ["first_moment", "second_moment"])
        self._options = {
            "beta1": betas[0],
            "beta2": betas[1],
            "eps": eps,
            "weight_decay": weight_decay,
        }

    def _update(
        self, param: Tensor, gradient: TensorLike, state: list[Variable], step: Tensor, lr: Tensor
    ) -> tuple[Tensor, ...]:
        return self._op(param, gradient, state[0], state[1], step, lr, **self._options)


class AdamW(Adam):
    """Adam with decoupled weight decay."""

    _op = staticmethod(adamw_step)

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)


def clip_by_global_norm(grads: Any, max_norm: TensorLike) -> tuple[Any, Tensor]:
    """Scales a nest of gradients to a joint norm of at most `max_norm`. Also gives the old norm."""
    leaves, structure = _nest.flatten(grads)
    *clipped, norm = clip_to_norm(max_norm, [asarray(leaf) for leaf in leaves if leaf is not None])
    remaining = iter(clipped)
    return _nest.unflatten(
        structure, (None if leaf is None else next(remaining) for leaf in leaves)
    ), norm


def clip_by_value(grads: Any, limit: float) -> Any:
    """Clips each element of a nest of gradients to the range `-limit` to `limit`."""
    return _nest.map_leaves(
        lambda g: None if g is None else minimum(maximum(g, -limit), limit), grads
    )
