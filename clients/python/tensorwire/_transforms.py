"""Transforms of functions. Each traces its function when it is called; the server does the rest."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar, cast

from . import _dispatch, _edits, _nest
from ._connect import default_session
from ._control import as_tensors, next_value
from ._creation import asarray, copies
from ._dtypes import DTypeLike, as_dtype
from ._errors import DTypeError, InvalidArgumentError
from ._function import argument_names, is_whole
from ._session import Session, Spec
from ._tensor import Tensor, run_many
from ._tracing import Trace

P = ParamSpec("P")
R = TypeVar("R")


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Makes a function of one example into a function of a batch.

    >>> tw.vmap(lambda a, b: a @ b, in_axes=(0, None))(tw.eye(2), tw.arange(2.0)).tolist()
    [0.0, 1.0]

    Args:
        f: It is traced. Each example draws its own random numbers.
        in_axes: The axis of the examples, or None for what they share: one for all positional
            arguments, or a nest of them. Keyword arguments are shared.
        out_axes: The same for the results.
    """

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = _nest.flatten((args, {}))
        axes = _axis_of_each(in_axes, args, "vmap: for in_axes, the call")
        names = argument_names(f, structure)
        chosen = [at for at, x in enumerate(leaves) if axes[at] is not None and x is not None]
        session = _dispatch.session_of(leaves)
        operands = [asarray(leaves[at]) for at in chosen]
        specs = [
            _without(x, axes[at], f"vmap: {names[at]}")
            for x, at in zip(operands, chosen, strict=True)
        ]
        result_axes: list[Any] = []

        def body(examples: list[Tensor]) -> Any:
            given = dict(zip(chosen, examples, strict=True))
            result = as_tensors(f(*_replaced(args, given), **kwargs))
            each = _axis_of_each(out_axes, result, "vmap: for out_axes, the result")
            pairs = zip(each, _nest.flatten(result)[0], strict=True)
            result_axes.extend(axis for axis, y in pairs if isinstance(y, Tensor))
            return result

        trace = Trace(session, specs, body)
        attrs = {"in_axes": [axes[at] for at in chosen], "names": [names[at] for at in chosen]}
        return trace.results(_run("vmap", trace, operands, out_axes=result_axes, **attrs))

    return mapped


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each `x` along the first axis of `xs`, on the server.

    It gives the last carry, and the `y`s stacked. Each may be a nest, and `y` may be None. With no
    `xs`, `length` is the number of turns. With `reverse`, it starts from the end.

    >>> total, totals = tw.scan(lambda c, x: (c + x, c + x), 0, tw.arange(4))
    >>> totals.tolist()
    [0, 1, 3, 6]
    """
    given = as_tensors((init, xs))
    (carry, carried), (leaves, _) = _nest.flatten(given[0]), _nest.flatten(given)
    chosen = [at for at, x in enumerate(leaves) if isinstance(x, Tensor)]
    count = sum(at < len(carry) for at in chosen)
    operands = [leaves[at] for at in chosen]
    specs = [_without(x, None if at < count else 0, "scan: xs") for at, x in enumerate(operands)]

    def turn(values: list[Tensor]) -> Any:
        result = f(*_replaced(given, dict(zip(chosen, values, strict=True))))
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise InvalidArgumentError("scan: the function must return a pair: a carry, and y")
        fresh = _nest.flatten_like(carried, result[0], "scan: the next carry")
        pairs = zip(fresh, carry, strict=True)
        fresh = [next_value(new, old) if isinstance(old, Tensor) else old for new, old in pairs]
        return _nest.unflatten(carried, fresh), as_tensors(result[1])

    trace = Trace(_dispatch.session_of(operands), specs, turn)
    counts = {
        "carried": count,
        "sliced": len(chosen) - count,
        "stacked": trace.result_count - count,
    }
    last, ys = trace.results(
        _run("scan", trace, operands, length=length, reverse=reverse, **counts)
    )
    return last, ys


def jacobian(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """Makes a function that gives the derivatives of all of `f`'s results at the chosen arguments.

    In the place of each result it has a nest like those arguments, whose tensors have the result's
    axes and then the argument's.

    >>> tw.jacobian(lambda x: x * x)(tw.asarray([1.0, 2.0])).tolist()
    [[2.0, 0.0], [0.0, 4.0]]
    """

    @functools.wraps(f, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        positions = [argnums] if isinstance(argnums, int) else argnums
        if not all(-len(args) <= at < len(args) for at in positions):
            raise InvalidArgumentError(f"jacobian: argnums is {argnums}, of {len(args)} arguments")
        chosen = {at % len(args): args[at] for at in positions}
        leaves, structure = _nest.flatten(chosen)
        sources = [asarray(x) for x in leaves]

        def body(values: list[Tensor]) -> Any:
            given = _nest.unflatten_like(structure, copies(values), chosen)
            return as_tensors(f(*(given.get(at, x) for at, x in enumerate(args)), **kwargs))

        trace = Trace(_dispatch.session_of(sources), [_without(x) for x in sources], body)
        results, width = trace.result_count, len(sources)
        blocks = iter(_run("jacobian", trace, sources, width, sources=width, results=results))
        rows = [_nest.unflatten(structure, itertools.islice(blocks, width)) for _ in range(results)]
        picked = [tuple(row[at % len(args)] for at in positions) for row in rows]
        return trace.results([row[0] for row in picked] if isinstance(argnums, int) else picked)

    return differentiated


def hessian(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """Makes a function that gives `f`'s second derivatives: the Jacobian of its Jacobian."""
    return jacobian(jacobian(f, argnums), argnums)


def checkpoint(f: Callable[P, R]) -> Callable[P, R]:
    """The same function, of which a tape keeps only the inputs. The backward pass runs it again.

    It is traced. Random numbers are the same on the second run, and variables are assigned once.
    """

    @functools.wraps(f, updated=())
    def recomputed(*args: P.args, **kwargs: P.kwargs) -> R:
        nest = (args, kwargs)
        leaves, structure = _nest.flatten(nest, is_whole)

        def body(_: list[Tensor]) -> Any:
            own = [copies(x) if type(x) is Tensor else x for x in leaves]
            given = _nest.unflatten_like(structure, own, nest)
            watch = _edits.Watch(_nest.containers(structure, given), [])
            return f(*given[0], **given[1]), watch.edits()

        trace = Trace(_dispatch.session_of(_nest.flatten(args)[0]), [], body)
        result, edits = trace.results(_run("checkpoint", trace, []))
        if edits:
            _edits.apply(edits, _nest.containers(structure, nest), [])
        return cast(R, result)

    return recomputed


@contextlib.contextmanager
def autocast(
    dtype: DTypeLike = "bfloat16", *, enabled: bool = True, session: Session | None = None
) -> Iterator[None]:
    """Runs products, convolutions and attention in `dtype`, and norms, sums and losses in float32.

    It holds for this thread, in a `with` or as a decorator. Variables keep their dtype, and so do
    their gradients. `enabled=False` switches it off inside another.
    """
    name = as_dtype(dtype).name
    if name not in ("bfloat16", "float16"):
        raise DTypeError(f"autocast: needs bfloat16 or float16, got {name}")
    lane = (session or default_session()).channel.local.lane
    outer = lane.autocast
    try:
        lane.autocast = name if enabled else None
        yield
    finally:
        lane.autocast = outer


def _run(op: str, trace: Trace, args: list[Tensor], each: int = 1, /, **attrs: Any) -> list[Tensor]:
    given = _dispatch.as_attr([("function", trace.id), *attrs.items()], op)
    return run_many(op, args, given, trace.result_count * each, trace.session)


def _axis_of_each(axes: Any, nest: Any, subject: str) -> list[Any]:
    """For each leaf of `nest`. One of `axes` may stand for a whole part of it."""
    given, structure = _nest.flatten(axes)
    _nest.flatten_like(structure, nest, subject)
    by_path = dict(zip(_nest.paths(structure), given, strict=True))
    return [
        next(by_path[path[:end]] for end in range(len(path) + 1) if path[:end] in by_path)
        for path in _nest.paths(_nest.flatten(nest)[1])
    ]


def _without(x: Tensor, axis: int | None = None, name: str = "") -> Spec:
    """The spec of one slice."""
    spec = x._spec.wait()
    sizes = None if spec.shape is None else list(spec.shape)
    if axis is not None and sizes is not None:
        if not isinstance(axis, int) or not -len(sizes) <= axis < len(sizes):
            raise InvalidArgumentError(f"{name} has no axis {axis!r}; its shape is {spec.shape}")
        del sizes[axis]
    return spec.session.spec(spec.dtype, None if sizes is None else tuple(sizes))


def _replaced(args: Sequence[Any], fresh: dict[int, Any]) -> list[Any]:
    """With other leaves at some positions. An argument that has none of them stays itself."""
    result, first = [], 0
    for arg in args:
        leaves, structure = _nest.flatten(arg)
        given = [fresh.get(at, x) for at, x in enumerate(leaves, first)]
        is_same = all(new is old for new, old in zip(given, leaves, strict=True))
        result.append(arg if is_same else _nest.unflatten_like(structure, given, arg))
        first += len(leaves)
    return result
