"""`tw.function`: one trace for each signature, and one command for each call."""

from __future__ import annotations

import functools
import inspect
import reprlib
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from . import _devices, _dispatch, _errors, _nest, _transfer
from ._drawing import GraphPicture
from ._dtypes import float64
from ._session import Session
from ._spec import Spec, TensorSpec
from ._tensor import Tensor, TracedFloat
from ._tracing import Trace
from ._variable import Variable

P = ParamSpec("P")
R = TypeVar("R")

MOST_TRACES = 128


class _Identity:
    """Stands for an argument that cannot be hashed, and keeps its address from being reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _key_of(leaf: Any) -> object:
    """A spec or `float` for an argument that is data; otherwise what selects the trace."""
    if isinstance(leaf, Variable):
        return Variable, leaf._id
    if isinstance(leaf, float | TracedFloat):
        return float
    if isinstance(leaf, Tensor):
        return leaf._spec.known() or leaf._spec.wait()
    try:
        hash(leaf)
    except TypeError:
        return _Identity(leaf)
    return type(leaf), leaf


def _as_leaf(leaf: Any, session: Session) -> Any:
    if isinstance(leaf, np.ndarray):
        return _transfer.to_tensor(leaf, None, session)
    return leaf.item() if isinstance(leaf, np.generic) else leaf


class Function(Generic[P, R]):
    """What `tw.function` returns.

    `trace_count` says how often it has been traced, and `retrace_reason` which argument caused the
    latest trace after the first.
    """

    def __init__(self, f: Callable[P, R], input_signature: Sequence[Any] | None) -> None:
        functools.update_wrapper(self, f)
        self.trace_count = 0
        self.retrace_reason: str | None = None
        self._latest: dict[str, str] | None = None
        self._f = f
        self._traces: OrderedDict[object, Trace] = OrderedDict()
        self._methods: dict[int, _Method] = {}
        if isinstance(input_signature, TensorSpec):
            input_signature = [input_signature]
        self._signature = None if input_signature is None else _nest.flatten(tuple(input_signature))
        if self._signature and not all(isinstance(spec, TensorSpec) for spec in self._signature[0]):
            raise _errors.DTypeError("input_signature must hold a tw.TensorSpec for each argument")

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]:
        if instance is None:
            return self
        # Each instance has traces of its own, which go when it goes and are not copied with it.
        method = self._methods.get(id(instance))
        if method is None:
            weakref.finalize(instance, self._methods.pop, id(instance), None)
            method = self._methods[id(instance)] = _Method(self._f, None)
            method._signature = self._signature
        return _Bound(method, instance)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        trace, operands = self._select(args, kwargs)
        return trace.call(operands)  # type: ignore[no-any-return]

    def graph(self, *args: P.args, **kwargs: P.kwargs) -> GraphPicture:
        """The graph that these arguments select, traced if need be but not run."""
        trace, _ = self._select(args, kwargs)
        return GraphPicture(trace)

    def source(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """The generated code of the kernels that a call with these arguments would run."""
        trace, operands = self._select(args, kwargs)
        tagged = [_dispatch.tagged(*_dispatch.split(x)) for x in operands]
        return str(trace.session.channel.ask("source", trace.id, tagged, _devices.scope.get()))

    def _repr_svg_(self) -> str | None:
        """The trace that was used last."""
        trace = next(reversed(self._traces.values()), None)
        if trace is None or trace.session.channel.closed:
            return None
        return GraphPicture(trace).svg

    def _select(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], f: Callable[..., R] | None = None
    ) -> tuple[Trace, list[Any]]:
        f = self._f if f is None else f
        leaves, structure = _nest.flatten((args, dict(sorted(kwargs.items()))))
        session = _dispatch.session_of(leaves)
        if self._signature:
            specs, argument_structure = self._signature
            leaves = self._conform(f, args, kwargs, session)
            structure = (tuple, None, (argument_structure, _nest.flatten({})[1]))
            keys = [
                _key_of(leaf)
                if isinstance(leaf, Variable)
                else session.spec(spec.dtype, spec.shape)
                for leaf, spec in zip(leaves, specs, strict=True)
            ]
        else:
            leaves = [_as_leaf(leaf, session) for leaf in leaves]
            keys = [_key_of(leaf) for leaf in leaves]
        data = [at for at, key in enumerate(keys) if key is float or isinstance(key, Spec)]
        key = (session, _devices.scope.get(), structure, *keys)
        trace = self._traces.get(key)
        if trace is None:
            trace = self._traces[key] = self._trace(f, session, structure, leaves, keys, data)
            if len(self._traces) > MOST_TRACES:
                self._traces.popitem(last=False)
        self._traces.move_to_end(key)
        return trace, [leaves[at] for at in data]

    def _trace(
        self,
        f: Callable[..., R],
        session: Session,
        structure: _nest.Structure,
        leaves: list[Any],
        keys: list[Any],
        data: list[int],
    ) -> Trace:
        def body(parameters: list[Tensor]) -> R:
            traced = list(leaves)
            for at, parameter in zip(data, parameters, strict=True):
                if keys[at] is float:
                    parameter.__class__ = TracedFloat
                traced[at] = parameter
            args, kwargs = _nest.unflatten(structure, traced)
            return f(*args, **kwargs)

        names = argument_names(f, structure)
        self._note_trace(names, leaves, keys)
        specs = [session.spec(float64, ()) if keys[at] is float else keys[at] for at in data]
        return Trace(session, specs, body, [names[at] for at in data])

    def _note_trace(self, names: list[str], leaves: list[Any], keys: list[Any]) -> None:
        before, now = self._latest, dict(zip(names, map(_describe, leaves, keys), strict=True))
        self.trace_count, self._latest = self.trace_count + 1, now
        if before is not None:
            changes = [
                f"{name} was {before.get(name, 'absent')} and is now {now.get(name, 'absent')}"
                for name in {**before, **now}
                if before.get(name) != now.get(name)
            ]
            self.retrace_reason = (
                "; ".join(changes) or "the session, a device or a container's type changed"
            )

    def _conform(
        self, f: Callable[..., R], args: tuple[Any, ...], kwargs: dict[str, Any], session: Session
    ) -> list[Any]:
        """One operand for each spec of the signature. Plain values take the spec's dtype."""
        specs, structure = self._signature or ([], None)
        if kwargs:
            args = inspect.signature(f).bind(*args, **kwargs).args
        parts = _nest.flatten_like(
            structure, args, "the arguments do not match input_signature, which"
        )
        return [_as_argument(part, spec, session) for part, spec in zip(parts, specs, strict=True)]


class _Method(Function[..., Any]):
    """Holds its instance only during a call, so that it does not keep it alive."""

    def _select(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], f: Callable[..., Any] | None = None
    ) -> tuple[Trace, list[Any]]:
        return super()._select(args[1:], kwargs, types.MethodType(self._f, args[0]))


class _Bound:
    """A traced method of one instance."""

    def __init__(self, method: _Method, instance: object) -> None:
        self.__func__, self.__self__ = method, instance

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "__func__"), name)
        return functools.partial(found, self.__self__) if name in ("graph", "source") else found


def _describe(leaf: Any, key: object) -> str:
    if isinstance(key, Spec):
        return f"a {key.dtype} tensor of shape {key.shape}"
    if isinstance(leaf, Variable):
        return f"variable #{leaf._id}"
    return "a float" if key is float else reprlib.repr(leaf)


def argument_names(f: Callable[..., Any], structure: _nest.Structure) -> list[str]:
    """A name such as `params['w'][0]` for each leaf of `(args, kwargs)`."""
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:
        parameters = []
    named = {at: p.name for at, p in enumerate(parameters) if p.kind <= p.POSITIONAL_OR_KEYWORD}
    return [
        (head if by_keyword else named.get(head, f"argument {head}"))
        + "".join(f"[{key!r}]" for key in rest)
        for by_keyword, head, *rest in _nest.paths(structure)
    ]


def _as_argument(value: Any, spec: TensorSpec, session: Session) -> Any:
    """Converts to the spec's dtype, unless that changes the kind, which the server then refuses."""
    if isinstance(value, Variable):
        # It is passed as itself, so the server never holds it against the spec.
        if value.dtype is not spec.dtype:
            raise _errors.DTypeError(f"call: the variable must be {spec.dtype}, got {value.dtype}")
        _dispatch.run("ensure_shape", (value,), (("shape", spec.shape),))
    if isinstance(value, Tensor | int | float):
        return value
    array, wanted = np.asarray(value), spec.dtype.dtype
    if array.size and array.dtype.kind in "iu" and wanted.kind in "iu":
        # As Python ints, the extremes raise if they do not fit.
        _transfer.to_tensor([int(array.min()), int(array.max())], spec.dtype, session)
    elif array.size and not np.can_cast(array.dtype, wanted, "same_kind"):
        return _transfer.to_tensor(value, None, session)
    return _transfer.to_tensor(array, spec.dtype, session)


@overload
def function(f: Callable[P, R], input_signature: Sequence[Any] | None = None) -> Function[P, R]: ...
@overload
def function(
    f: None = None, input_signature: Sequence[Any] | None = None
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def function(f: Any = None, input_signature: Sequence[Any] | None = None) -> Any:
    """Traces `f` into a graph on the server, so that each call is one command.

    Tensors, NumPy arrays and Python floats are data. Each new combination of their dtypes and
    shapes, and of the other arguments' values, is traced once. Tensors that `f` closes over are
    frozen at tracing, while variables are read and assigned on each call.

    Args:
        f: The function. Without it, this gives a decorator.
        input_signature: A `TensorSpec` for each argument. The function is then traced once, and
            serves all sizes that the specs leave unknown.
    """
    if f is None:
        return lambda f: Function(f, input_signature)
    return Function(f, input_signature)
