"""The base of layers and models."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import numpy as np

from .. import _closures, _errors, _nest
from .._dtypes import DTypeLike
from .._module_tree import Node, Parameters, Tree, is_node, tree_of
from .._tensor import Tensor
from .._variable import Variable, is_frozen, set_frozen
from . import _weights

M = TypeVar("M", bound="Module")

_DATA = (Tensor, np.ndarray, np.generic, int, float, complex)

_SPELLINGS = {
    "zero_grad": "nothing: gradients come from tw.value_and_grad(loss)(model), and are not kept",
    "requires_grad_": "freeze() or unfreeze()",
    "to": "astype(dtype), or make the model inside `with tw.device(...)`",
    "cuda": 'make the model inside `with tw.device("GPU:0")`',
    "half": "astype(tw.float16)",
    "register_parameter": "a tw.Variable as an attribute",
    "add_module": "setattr",
    "children": "modules()",
    "trainable_variables": "parameters()",
    "trainable_parameters": "parameters()",
    "load_weights": "load_state_dict(tw.io.load(uri))",
    "save_weights": "tw.io.save(uri, model)",
}


class _SignatureOfForward:
    """So that `publish` and `tw.function` know the arguments' names."""

    def __get__(self, module: Any, owner: Any) -> inspect.Signature | None:
        if module is None:
            return None
        is_plain = owner.__call__ is Module.__call__
        return inspect.signature(module.forward if is_plain else module.__call__)


class Module(Node):
    """Set variables and other modules as attributes, alone or in nests, and define `forward`.

    A module is a nest of its trainable variables, so `tw.grad` and optimisers take it.
    """

    __signature__ = _SignatureOfForward()

    def __init__(self) -> None:
        """A subclass need not call this."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __setattr__(self, name: str, value: Any) -> None:
        old = self.__dict__.get(name)
        is_data = isinstance(value, _DATA) and not isinstance(value, Variable)
        if name in self._buffers and isinstance(old, Variable) and is_data:
            value = old.assign(value)
        elif isinstance(old, Variable) and is_data:
            raise _errors.DTypeError(f"{name} is a variable, so write {name}.assign(value)")
        elif self._stand_ins is not None and name not in self._stand_ins and value is not old:
            raise _errors.FailedPreconditionError(
                f"this module is a copy, as tw.grad makes, so setting {name} would be lost; return "
                "the value, or keep it in a buffer"
            )
        super().__setattr__(name, value)

    def register_buffer(self, name: str, value: Any) -> None:
        """Adds a variable that is saved but not trained. Setting the attribute assigns it."""
        self._buffers |= {name}
        setattr(self, name, value if isinstance(value, Variable) else Variable(value))

    def parameters(self) -> Parameters:
        """The variables that are trained: no buffers, none that are frozen, and tied ones once."""
        parameters = Parameters.named(tree_of(self).leaves())
        parameters._module = weakref.ref(self)
        return parameters

    def named_parameters(self) -> list[tuple[str, Variable]]:
        return list(Tree(self).leaves().items())

    def modules(self) -> list[Module]:
        """Itself, and all that it holds at any depth."""
        return Tree(self).modules

    def named_modules(self) -> list[tuple[str, Module]]:
        tree = Tree(self)
        return [(name[:-1], x) for name, x in zip(tree.prefixes, tree.modules, strict=True)]

    def apply(self: M, function: Callable[[Any], object]) -> M:
        """Calls a function on each module, the inner ones first."""
        for module in reversed(Tree(self).modules):
            function(module)
        return self

    def replace(self: M, function: Callable[[str, Any], Any]) -> M:
        """Puts `function(name, module)` in the place of each module inside this one."""
        named = self.named_modules()
        new = {id(module): function(name, module) for name, module in named[1:]}
        return self._swap([module for _, module in named], new)

    def train(self: M, mode: bool = True) -> M:
        """Turns on dropout and the updates of running statistics, as they are at first."""
        for module in Tree(self).modules:
            vars(module)["training"] = bool(mode)
        return self

    def eval(self: M) -> M:
        return self.train(False)

    def freeze(self: M, *patterns: str) -> M:
        """Stops training all variables, or those whose names match one of `patterns`."""
        return self._mark("freeze", patterns, True)

    def unfreeze(self: M, *patterns: str) -> M:
        return self._mark("unfreeze", patterns, False)

    def _mark(self: M, verb: str, patterns: tuple[str, ...], frozen: bool) -> M:
        if self._stand_ins is not None:
            raise _errors.FailedPreconditionError(
                f"{verb}: this module is a copy, as tw.grad makes; {verb} the model itself"
            )
        tree = Tree(self)
        names = tree.numbers_by_name()
        for name in matching(verb, list(names), patterns):
            set_frozen(tree.values[names[name]], frozen)
        return self

    def astype(self: M, dtype: DTypeLike) -> M:
        """Replaces its float variables by others of this dtype. Make optimisers afterwards."""
        tree = Tree(self)
        floats = [x for x in tree.values if x.dtype.host.kind not in "biuc"]
        new = {id(x): set_frozen(Variable(x, dtype=dtype), is_frozen(x)) for x in floats}
        return self._swap(tree.modules, new)

    def _swap(self: M, modules: list[Module], new: dict[int, Any]) -> M:
        for attributes in map(vars, modules):
            for name, held in attributes.items():
                leaves, structure = _nest.flatten(held, is_node)
                fresh = [_closures.rebound(x, new) for x in leaves]
                if any(now is not old for now, old in zip(fresh, leaves, strict=True)):
                    attributes[name] = _nest.unflatten(structure, fresh)
        return self

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of all its variables, by dotted names. A tied one has its first name."""
        named = Tree(self).by_name().items()
        return {name: x.read_value() if isinstance(x, Variable) else x for name, x in named}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> _weights.Unmatched:
        """Assigns tensors or arrays by name. If any does not fit, it changes nothing.

        With `strict=False`, names may be missing or unexpected, and are returned.
        """
        return _weights.load(Tree(self), state, strict)

    def _adapt(self, state: dict[str, Any], prefix: str) -> None:
        """Renames what PyTorch keeps for this layer in another way."""

    def summary(self) -> _weights.Table:
        """A table of its modules' variables, with their counts and bytes."""
        return _weights.summary(Tree(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {_weights.listed(Tree(self).names) or 'no variables'}>"


def _spelt_otherwise(name: str, ours: str) -> property:
    def refuse(module: Module) -> Any:
        if name in vars(module):
            return vars(module)[name]
        raise AttributeError(f"a module has no {name}; in its place: {ours}")

    return property(refuse, lambda module, value: vars(module).__setitem__(name, value))


for _name, _ours in _SPELLINGS.items():
    setattr(Module, _name, _spelt_otherwise(_name, _ours))


def matching(verb: str, names: list[str], patterns: tuple[str, ...]) -> list[str]:
    """All names if there are no patterns. A misspelt pattern would quietly do nothing."""
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise _errors.DTypeError(
                f"{verb}: each pattern is a string, got a {type(pattern).__name__}; use *patterns"
            )
        if not any(fnmatchcase(name, pattern) for name in names):
            raise _errors.InvalidArgumentError(
                f"{verb}: {pattern!r} matches none of {_weights.listed(names)}"
            )
    return [name for name in names if any(fnmatchcase(name, x) for x in patterns or "*")]


class Sequential(Module):
    """Calls modules and functions in turn. They are named by their positions."""

    def __init__(self, *layers: Callable[..., Any]) -> None:
        for layer in layers:
            self.append(layer)

    def append(self, layer: Callable[..., Any]) -> None:
        if not callable(layer):
            raise _errors.DTypeError(
                f"Sequential: cannot call a {type(layer).__name__}; use *layers"
            )
        setattr(self, str(len(self)), layer)

    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x

    def __iter__(self) -> Iterator[Any]:
        return iter([layer for name, layer in vars(self).items() if name.isdigit()])

    def __len__(self) -> int:
        return sum(map(str.isdigit, vars(self)))

    def __getitem__(self, at: int | slice) -> Any:
        return Sequential(*list(self)[at]) if isinstance(at, slice) else list(self)[at]

    def __setitem__(self, at: int, layer: Callable[..., Any]) -> None:
        setattr(self, str(range(len(self))[at]), layer)
