"""The table that maps PyTorch's ops to the server's, and what its rows are written with.

A row _lowers_ an op to the server's, or _decomposes_ it into other ops of PyTorch's. The device and
the graph compiler read the same rows. Only an op's functional form needs one, and an op with no row
takes PyTorch's own decomposition.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch

import tensorwire as tw
from tensorwire._dispatch import new_handle

from .._device.dtypes import FROM_TORCH, TO_TORCH
from .._device.permuted import Permuted, permuted

F = TypeVar("F", bound=Callable[..., Any])

Tensor: TypeAlias = tw.Tensor
Number: TypeAlias = bool | int | float | complex
Operand: TypeAlias = Tensor | Number
# In a graph, a size may be a `torch.SymInt`. Arithmetic keeps it so, and `sized` makes it an attr.
# Any other use fixes its value, under a guard.
Sizes: TypeAlias = Sequence[int]
Axes: TypeAlias = tuple[int, ...]

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
HALVES = (tw.float16, tw.bfloat16)

# While a graph is traced, it gives the tensor that has a symbolic number's value.
formula_of: ContextVar[Callable[[Any], Tensor | int]] = ContextVar("formulas")


class Out(NamedTuple):
    """What PyTorch has worked out that a result will be. A lowering must give exactly that."""

    dtype: tw.DType
    shape: tuple[int, ...]

    def fit(self, x: Tensor) -> Tensor:
        return reshape(tw.astype(x, self.dtype), self.shape)

    def spread(self, x: Tensor) -> Tensor:
        return tw.broadcast_to(x, sized_all(self.shape))

    def full(self, value: Operand) -> Tensor:
        if isinstance(value := operand(value, self.dtype), Tensor):
            return self.spread(value)
        return tw.full(sized_all(self.shape), value, dtype=self.dtype)


class Lowering(NamedTuple):
    """`lower` takes an `Out`, or one for each result, and then the op's arguments.

    Tensor arguments know their dtypes and shapes. Asking those of any other tensor would wait.
    """

    lower: Callable[..., Any]
    # No result's dtype or shape depends on the value of a float argument.
    any_float: bool


class Decomposition(NamedTuple):
    decompose: Callable[..., Any]
    # It reads values, so it cannot be part of a graph.
    reads: bool


TABLE: dict[str, Lowering | Decomposition] = {}


def _adding(names: str, row: Callable[[F], Lowering | Decomposition]) -> Callable[[F], F]:
    def add(f: F) -> F:
        for name in names.split():
            full = name if "::" in name else f"aten::{name}"
            assert full not in TABLE, f"{full} has two rows"
            TABLE[full] = row(f)
        return f

    return add


def lowers(names: str, any_float: bool = False) -> Callable[[F], F]:
    return _adding(names, lambda f: Lowering(f, any_float))


def decomposes(names: str, reads: bool = False) -> Callable[[F], F]:
    return _adding(names, lambda f: Decomposition(f, reads))


def sized(size: Any) -> Any:
    return formula_of.get()(size) if isinstance(size, SYMBOLIC) else size


def sized_all(sizes: Sizes) -> tuple[Any, ...]:
    return tuple([size if type(size) is int else sized(size) for size in sizes])


def surely(condition: Any) -> bool:
    """Whether a condition on sizes holds for all that a graph serves. It adds no guard."""
    return condition if type(condition) is bool else condition.node.statically_known_true("", 0)


def reshape(x: Tensor, shape: Sizes) -> Tensor:
    return tw.reshape(x, sized_all(shape))


def cast(x: Tensor, dtype: tw.DType) -> Tensor:
    """For an argument, whose dtype is known."""
    if x.dtype is dtype:
        return x
    if type(x) is Permuted:
        return permuted(cast(x.source, dtype), x.axes)
    if is_complex(x.dtype) and not is_complex(dtype) and dtype is not tw.bool:
        x = tw.real(x)
    elif is_float(x.dtype) and is_whole(dtype) and dtype.host.itemsize < 4 and dtype is not tw.bool:
        # The server saturates, where PyTorch wraps.
        x = tw.astype(x, tw.int64)
    return tw.astype(x, dtype)


def is_float(dtype: tw.DType) -> bool:
    return dtype.host.kind == "f"


def is_complex(dtype: tw.DType) -> bool:
    return dtype.host.kind == "c"


def is_whole(dtype: tw.DType) -> bool:
    return dtype.host.kind in "biu"


def working(dtype: tw.DType) -> tw.DType:
    """PyTorch computes on half floats in float32, and rounds once."""
    return tw.float32 if dtype in HALVES else dtype


def widened(x: Tensor) -> Tensor:
    return cast(x, working(x.dtype))


def narrowed(x: Tensor, dtype: tw.DType) -> Tensor:
    """For a result that is in `working(dtype)`."""
    return tw.astype(x, dtype) if dtype in HALVES else x


def operand(x: Any, dtype: tw.DType) -> Any:
    """A tensor or a number in `dtype`. Anything else stays as it is."""
    if isinstance(x, Tensor):
        return cast(x, dtype)
    if isinstance(x, SYMBOLIC):
        x = sized(x)
        return tw.astype(x, dtype) if isinstance(x, Tensor) else operand(x, dtype)
    if not isinstance(x, int | float | complex):
        return x
    kind = dtype.host.kind
    if kind in "fc":
        return float(x.real) if kind == "f" else complex(x)
    if kind == "b":
        return bool(x)
    span = 1 << 8 * dtype.host.itemsize
    least = 0 if kind == "u" else -span // 2
    return (int(x.real) - least) % span + least


def common_dtype(a: Operand, b: Operand) -> tw.DType:
    return _promoted(
        *((x.dtype, x.ndim > 0) if isinstance(x, Tensor) else _kind(x) for x in (a, b))
    )


def _kind(number: object) -> type:
    return dict(zip(SYMBOLIC, (int, float, bool), strict=True)).get(type(number), type(number))


@functools.cache
def _promoted(*operands: tuple[tw.DType, bool] | type) -> tw.DType:
    a, b = (
        x(1) if isinstance(x, type) else torch.empty([1] * x[1], dtype=TO_TORCH[x[0]], device="cpu")
        for x in operands
    )
    return FROM_TORCH[torch.result_type(a, b)]


def require_one_dtype(op: str, *tensors: Tensor | None) -> None:
    """PyTorch checks this only as the op runs, and the server would promote."""
    dtypes = [TO_TORCH[x.dtype] for x in tensors if x is not None]
    if len(set(dtypes)) > 1:
        raise RuntimeError(f"{op}: expected one dtype, but got {' and '.join(map(str, dtypes))}")


def require_floats(op: str, x: Tensor) -> None:
    if not is_float(x.dtype):
        raise NotImplementedError(f"{op} is not implemented for {TO_TORCH[x.dtype]}")


def axis_of(x: Tensor, dim: int) -> int:
    return dim % max(x.ndim, 1)


def axes_of(x: Tensor, dims: int | Sizes | None) -> Axes:
    """As in PyTorch, none means all, and a tensor of rank 0 may be reduced over axis 0."""
    dims = [dims] if isinstance(dims, int) else dims
    return tuple(sorted(dim % x.ndim for dim in dims) if dims and x.ndim else range(x.ndim))


def at_least_1d(x: Tensor) -> Tensor:
    return x if x.ndim else tw.reshape(x, (1,))


def channels_last(x: Tensor, ndim: int) -> Tensor:
    return permuted(x, (0, *range(2, ndim), 1))


def channels_first(x: Tensor, ndim: int) -> Tensor:
    return permuted(x, (0, ndim - 1, *range(1, ndim - 1)))


def pull_back(
    f: Callable[..., Tensor], sources: Sequence[Tensor], upstream: Tensor
) -> list[Tensor]:
    """The gradients of `f` by the server's own rules, asked for without waiting."""
    session = upstream._spec.session
    copies = [tw.raw.identity(x) for x in sources]
    for copy, source in zip(copies, sources, strict=True):
        copy._spec = source._spec
    with tw.GradientTape(session=session) as tape:
        tape.watch(copies)
        target = tw.raw.identity(f(*copies))
    first = session.channel.reserve_ids(len(copies))
    gradients = [new_handle(Tensor, x._spec, first + at) for at, x in enumerate(copies)]
    options = {"unconnected": "zero", "output_gradients": [upstream._id]}
    ids = [x._id for x in copies]
    session.channel.post("gradient", first, tape._remote.id, [target._id], ids, options)
    return gradients


_library = torch.library.Library("tensorwire", "FRAGMENT")


def defines(schema: str, fake: Callable[..., Any], any_float: bool = False) -> Callable[[F], F]:
    """Adds an op of our own, for decompositions. `fake` makes empty tensors like its results."""
    name = f"tensorwire::{_library.define(schema)}"
    torch.library.register_fake(name, fake, lib=_library)
    return lowers(name, any_float)


@defines(
    "refuse_unless(Tensor x, Tensor condition, str message) -> Tensor",
    lambda x, *_: torch.empty_like(x),
)
def refuse_unless(out: Out, x: Tensor, condition: Tensor, message: str) -> Tensor:
    return tw.raw.refuse_unless(x, condition, message)
