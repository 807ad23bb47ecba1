"""`tw.function`: one trace for each signature, and one command for each call."""

from __future__ import annotations

import functools
import inspect
import reprlib
import types
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

import numpy as np

from . import _devices, _dispatch, _edits, _errors, _nest
from ._drawing import GraphPicture
from ._guard import Guard
from ._module_tree import is_node
from ._reach import PLAIN, Reach
from ._session import Session, Spec
from ._spec import TensorSpec
from ._tensor import Tensor, TracedNumber, run, to_tensor
from ._tracing import Trace
from ._variable import Variable

P = ParamSpec("P")
R = TypeVar("R")

MOST_TRACES = 128
# For one signature. They differ in the Python values that the function read.
MOST_VARIANTS = 8
WARN_AT_RETRACES = 10


class _Variant(NamedTuple):
    trace: Trace
    guard: Guard
    # The positions of the arguments that it changes in place.
    written: Sequence[int]


class _Call(NamedTuple):
    variant: _Variant
    operands: list[Any]
    # The caller's own arguments, in the order that the trace has them.
    arguments: tuple[_nest.Structure, Any]
    leaves: list[Any]


class _Identity:
    """Stands for an argument that cannot be hashed, and keeps its address from being reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _key_of(leaf: Any) -> object:
    """A spec or a type of number for an argument that is data; otherwise what selects the trace."""
    if isinstance(leaf, Tensor):
        if isinstance(leaf, Variable):
            return Variable, leaf._id
        if isinstance(leaf, TracedNumber):
            return leaf._kind
        return leaf._spec.known() or leaf._spec.wait()
    if isinstance(leaf, float):
        return float
    try:
        hash(leaf)
    except TypeError:
        return _Identity(leaf)
    return type(leaf), leaf


def is_whole(container: Any, seen: set[int] | None = None) -> bool:
    """A model, or a dataclass of settings, holds no data, so the function is given it as it is."""
    kind, met = _nest.kind_of(type(container)), seen or set()
    if not kind or id(container) in met:
        return not isinstance(container, Tensor | np.ndarray) or isinstance(container, Variable)
    if kind.is_whole:
        return kind.is_whole(container)
    met.add(id(container))
    leaves = _nest.flatten(kind.split(container)[0], lambda _: True)[0]
    return all(is_whole(leaf, met) for leaf in leaves)


def _as_leaf(leaf: Any, session: Session) -> Any:
    is_array = isinstance(leaf, np.ndarray | np.inexact)
    return to_tensor(leaf, None, session) if is_array else leaf


def _takes_any_keyword(f: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in _parameters(f))


def _parameters(f: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(f).parameters.values())
    except ValueError:
        return []


class Function(Generic[P, R]):
    """What `tw.function` returns.

    `trace_count` says how often it has been traced, and `retrace_reason` which value caused the
    latest trace after the first.
    """

    def __init__(self, f: Callable[P, R], input_signature: Sequence[Any] | None) -> None:
        # A copy of a module's attributes would go stale.
        functools.update_wrapper(self, f, updated=() if is_node(f) else functools.WRAPPER_UPDATES)
        self.trace_count = 0
        self.retrace_reason: str | None = None
        self._latest: dict[str, str] | None = None
        self._f = f
        self._sees_keyword_order = _takes_any_keyword(f)
        self._retraces_in_a_row = 0
        self._traces: OrderedDict[object, list[_Variant]] = OrderedDict()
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
        variant, operands, arguments, leaves = self._select(args, kwargs)
        _edits.require_distinct(variant.written, leaves)
        result, edits = variant.trace.call(operands)
        if edits:
            _edits.apply(edits, _nest.containers(*arguments), leaves)
        return result  # type: ignore[no-any-return]

    def _rewrapped(self, f: Callable[P, R]) -> Function[P, R]:
        made = Function(f, None)
        made._signature = self._signature
        return made

    def graph(self, *args: P.args, **kwargs: P.kwargs) -> GraphPicture:
        """The graph that these arguments select, traced if need be but not run."""
        trace = self._select(args, kwargs).variant.trace
        return GraphPicture(trace, trace.names)

    def source(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """The generated code of the kernels that a call with these arguments would run."""
        (trace, *_), operands, *_ = self._select(args, kwargs)
        tagged = [_dispatch.tagged(*_dispatch.split(x)) for x in operands]
        return str(trace.session.channel.ask("source", trace.id, tagged, _devices.scope.get()))

    def _repr_svg_(self) -> str | None:
        """The trace that was used last."""
        variants = next(reversed(self._traces.values()), None)
        if not variants or variants[0].trace.session.channel.closed:
            return None
        return GraphPicture(variants[0].trace, variants[0].trace.names).svg

    def _select(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], f: Callable[..., R] | None = None
    ) -> _Call:
        f = self._f if f is None else f
        if self._signature and kwargs:
            bound = inspect.signature(f).bind(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
        if not self._sees_keyword_order:
            kwargs = dict(sorted(kwargs.items()))
        if self._signature:
            specs, positional = self._signature
            subject = "the arguments do not match input_signature, which"
            others, by_keyword = _nest.flatten(kwargs, is_whole)
            given = [*_nest.flatten_like(positional, args, subject), *others]
            structure: _nest.Structure = (tuple, None, (positional, by_keyword))
        else:
            specs, (given, structure) = [], _nest.flatten((args, kwargs), is_whole)
        session = _dispatch.session_of(given)
        leaves = [as_argument(x, spec, session) for x, spec in zip(given, specs, strict=False)]
        keys = [
            _key_of(leaf) if isinstance(leaf, Variable) else session.spec(spec.dtype, spec._sizes)
            for leaf, spec in zip(leaves, specs, strict=True)
        ]
        leaves += [_as_leaf(leaf, session) for leaf in given[len(specs) :]]
        keys += map(_key_of, leaves[len(specs) :])
        data = [at for at, key in enumerate(keys) if isinstance(key, Spec | type)]
        objects = [
            at for at, x in enumerate(leaves) if type(x) not in PLAIN and not isinstance(x, Tensor)
        ]
        roots = [f, *(leaves[at] for at in objects)]
        # With a signature, the function is given the signature's containers.
        nest = None if self._signature else (args, kwargs)
        if nest and (attributes := _nest.attributes(structure, nest)):
            roots.append(attributes)

        scopes = _devices.scope.get(), session.channel.local.lane.autocast
        key = (session, session._rebindings, scopes, structure, *keys)
        variants = self._traces.pop(key, [])
        self._traces[key] = variants
        variant = next((each for each in variants if each.guard.changed(roots) is None), None)
        if variant is None:
            names = argument_names(f, structure)
            self._note_trace(
                names, leaves, keys, variants[0].guard.changed(roots) if variants else None
            )
            root_names = ["self", *(names[at] for at in objects), "a container's attribute"]
            del root_names[len(roots) :]
            reach = Reach(getattr(f, "__module__", None))
            Guard(roots, root_names, reach)
            own = Guard(roots, root_names, reach, enter_code=False)
            trace, written = self._trace(f, session, structure, nest, leaves, keys, data, names)
            variant = _Variant(trace, Guard(roots, root_names, reach), written)
            # If it has changed an object that it was given, only running it again can repeat that.
            if changed := own.changed(roots):
                self._note_change(f"the function changes {changed}")
            else:
                variants[:] = [variant, *variants[: MOST_VARIANTS - 1]]
            if len(self._traces) > MOST_TRACES:
                self._traces.popitem(last=False)
        else:
            self._retraces_in_a_row = 0
        arguments = (structure, (args, kwargs))
        return _Call(variant, [leaves[at] for at in data], arguments, given)

    def _trace(
        self,
        f: Callable[..., R],
        session: Session,
        structure: _nest.Structure,
        nest: Any,
        leaves: list[Any],
        keys: list[Any],
        data: list[int],
        names: list[str],
    ) -> tuple[Trace, list[int]]:
        written: list[int] = []

        def body(parameters: list[Tensor]) -> tuple[R, Any]:
            traced = list(leaves)
            for at, parameter in zip(data, parameters, strict=True):
                if isinstance(keys[at], type):
                    parameter.__class__ = TracedNumber
                traced[at] = parameter
            if nest is None:
                args, kwargs = _nest.unflatten(structure, traced)
            else:
                args, kwargs = _nest.unflatten_like(structure, traced, nest)
            watch = _edits.Watch(_nest.containers(structure, (args, kwargs)), traced)
            result, edits = f(*args, **kwargs), watch.edits()
            written.extend(edits[0] if edits else ())
            return result, edits

        declared = self._signature[0] if self._signature else []
        found = [TensorSpec((), key) if isinstance(key, type) else key for key in keys]
        specs = [declared[at] if at < len(declared) else found[at] for at in data]
        return Trace(session, specs, body, [names[at] for at in data]), written

    def _note_change(self, reason: str) -> None:
        self.retrace_reason = reason
        self._retraces_in_a_row += 1
        if self._retraces_in_a_row == WARN_AT_RETRACES:
            message = (
                f"a tw.function is traced again on every call, which is slow, because {reason}; "
                "pass that value as a tensor or a float, or keep it in a Variable"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def _note_trace(
        self, names: list[str], leaves: list[Any], keys: list[Any], changed: str | None
    ) -> None:
        before, now = self._latest, dict(zip(names, map(_describe, leaves, keys), strict=True))
        self.trace_count, self._latest = self.trace_count + 1, now
        if changed is not None:
            self._note_change(f"{changed} has changed")
        elif before is not None:
            changes = [
                f"{name} was {before.get(name, 'absent')} and is now {now.get(name, 'absent')}"
                for name in {**before, **now}
                if before.get(name) != now.get(name)
            ]
            self.retrace_reason = (
                "; ".join(changes)
                or "the session, a device, autocast, what is attached or a container's type changed"
            )


class _Method(Function[..., Any]):
    """Holds its instance only during a call, so that it does not keep it alive."""

    def _select(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], f: Callable[..., Any] | None = None
    ) -> _Call:
        return super()._select(args[1:], kwargs, types.MethodType(self._f, args[0]))


class _Bound:
    """A traced method of one instance."""

    def __init__(self, method: _Method, instance: object) -> None:
        self.__func__, self.__self__ = method, instance

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def _rewrapped(self, instance: object) -> Any:
        return self.__func__._rewrapped(types.MethodType(self.__func__._f, instance))

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "__func__"), name)
        return functools.partial(found, self.__self__) if name in ("graph", "source") else found


def _describe(leaf: Any, key: object) -> str:
    if isinstance(key, Spec):
        return f"a {key.dtype} tensor of shape {key.shape}"
    if isinstance(leaf, Variable):
        return f"variable #{leaf._id}"
    return f"a {key.__name__}" if isinstance(key, type) else reprlib.repr(leaf)


def argument_names(f: Callable[..., Any], structure: _nest.Structure) -> list[str]:
    """A name such as `params['w'][0]` for each leaf of `(args, kwargs)`."""
    named = {at: p.name for at, p in enumerate(_parameters(f)) if p.kind <= p.POSITIONAL_OR_KEYWORD}
    return [
        (head if by_keyword else named.get(head, f"argument {head}"))
        + "".join(f"[{key!r}]" for key in rest)
        for by_keyword, head, *rest in _nest.paths(structure)
    ]


def as_argument(value: Any, spec: TensorSpec, session: Session) -> Any:
    """Converts to the spec's dtype, unless that changes the kind, which the server then refuses."""
    if isinstance(value, Variable):
        # It is passed as itself, so the server never holds it against the spec.
        if value.dtype is not spec.dtype:
            raise _errors.DTypeError(f"call: the variable must be {spec.dtype}, got {value.dtype}")
        run("ensure_shape", (value,), (("shape", spec._sizes),))
    if isinstance(value, Tensor | int | float) and not isinstance(value, np.generic):
        return value
    array, wanted = np.asarray(value), spec.dtype.host
    if array.size and array.dtype.kind in "iu" and wanted.kind in "iu":
        # As Python ints, the extremes raise if they do not fit.
        to_tensor([int(array.min()), int(array.max())], spec.dtype, session)
    elif array.size and not np.can_cast(array.dtype, wanted, "same_kind"):
        return to_tensor(value, None, session)
    return to_tensor(array, spec.dtype, session)


@overload
def function(f: Callable[P, R], input_signature: Sequence[Any] | None = None) -> Function[P, R]: ...
@overload
def function(
    f: None = None, input_signature: Sequence[Any] | None = None
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def function(f: Any = None, input_signature: Sequence[Any] | None = None) -> Any:
    """Traces `f` into a graph on the server, so that each call is one command.

    Tensors, NumPy arrays and Python floats are data. Each new combination of their dtypes and
    shapes, and of the other arguments' values, is traced once. It is also traced again when an
    attribute, a closure or a global that it reads has changed. Variables are read and assigned on
    each call.

    Args:
        f: The function. Without it, this gives a decorator.
        input_signature: A `TensorSpec` for each argument. The function is then traced once, and
            serves all sizes that the specs leave unknown.
    """
    if f is None:
        return lambda f: Function(f, input_signature)
    return Function(f, input_signature)
