"""Runs a graph of PyTorch's inside a trace of the server's.

Each of the graph's tensors is a _fake_, which has a dtype and sizes but no values. The tracer pairs
it with a traced tensor.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

import tensorwire as tw
from tensorwire._session import Spec

from .._device import randomness, strides, views
from .._device.buffers import upload
from .._device.dtypes import FROM_TORCH
from .._device.permuted import Permuted, in_stored_order, inverse, reordered
from .._device.places import Place
from .._eager.unlisted import DEEPEST_REENTRY
from .._eager.variants import Op, functional_of, has_kernel, is_in_place
from .._table import TABLE
from .._table.rows import Decomposition, Lowering, Out, formula_of, surely
from .formulas import Formulas

aten = torch.ops.aten

_FOR_ALL_DEVICES = (
    torch._C.DispatchKey.CompositeExplicitAutograd,
    torch._C.DispatchKey.CompositeExplicitAutogradNonFunctional,
)
_NEEDS_VALUES = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    GuardOnDataDependentSymNode,
)
# They ask about sizes, or check what the graph's guards already hold.
_PASSIVE = {
    *("sym_size", "sym_numel", "sym_stride", "sym_storage_offset", "sym_is_contiguous", "device"),
    *("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size", "layout"),
}


def _lacking(op: object) -> NotImplementedError:
    name = op.name() if isinstance(op, torch._ops.OpOverload) else op
    return NotImplementedError(f"{name} cannot be part of a function on the server")


def _out(fake: torch.Tensor) -> Out:
    return Out(FROM_TORCH[fake.dtype], tuple(fake.shape))


def _line_of(node: torch.fx.Node) -> str | None:
    """The innermost of the node's frames that is not PyTorch's."""
    lines = (node.meta.get("stack_trace") or "").splitlines()
    frames = [line.split('"')[1:] for line in lines if line.lstrip().startswith('File "')]
    ours = [each for each in frames if not each[0].startswith(torch.__path__[0])]
    return f"{ours[-1][0]}:{ours[-1][1].split(',')[1].split()[1]}" if ours else None


class Tracer(TorchDispatchMode):
    """Call `run` while queueing, inside a trace."""

    def __init__(
        self, place: Place, formulas: Formulas, states: Callable[[], tw.Tensor | None]
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._place, self._formulas, self._states = place, formulas, states
        self._values: dict[int, tuple[torch.Tensor, tw.Tensor]] = {}
        # How many of the fakes lie in each storage.
        self._aliases: collections.Counter[int] = collections.Counter()
        self._given: set[int] = set()
        self._decomposing: list[Op] = []
        self._line: str | None = None
        # What the graph asserts of its sizes.
        self.conditions: list[Any] = []

    def run(
        self, module: torch.fx.GraphModule, inputs: Sequence[tw.Tensor | None], results: Any
    ) -> list[Any]:
        """Gives the value of each node of `results`. For a number, that and an input are None."""
        given = iter(inputs)
        found: dict[torch.fx.Node, Any] = {}
        with self._active():
            for node in module.graph.nodes:
                self._line = _line_of(node)
                args, kwargs = torch.fx.map_arg((node.args, node.kwargs), found.__getitem__)
                if node.op == "output":
                    break
                if node.op == "placeholder":
                    found[node], value = node.meta.get("val"), next(given)
                    if value is not None:
                        self._pair(found[node], value)
                        self._given.add(_storage(found[node]))
                elif node.op == "get_attr":
                    found[node] = operator.attrgetter(node.target)(module)
                else:
                    found[node] = self._call(node, args, kwargs)
            fakes = [found.get(x) for x in results]
            return [self._value(x) if isinstance(x, torch.Tensor) else None for x in fakes]

    @contextlib.contextmanager
    def _active(self) -> Iterator[None]:
        lane = self._place.session.channel.local.lane
        outer, lane.caller = lane.caller, lambda: self._line
        formulas, states = formula_of.set(self._formulas), randomness.traced.set(self._states)
        try:
            with (
                torch.no_grad(),
                torch._C._DisableAutocast(),
                torch.backends.mkldnn.flags(False, None, None, None),
            ):
                yield
        finally:
            lane.caller = outer
            formula_of.reset(formulas)
            randomness.traced.reset(states)

    def _call(self, node: torch.fx.Node, args: Any, kwargs: Any) -> Any:
        op, fakes = node.target, node.meta.get("val")
        if op is operator.getitem:
            return args[0][args[1]]
        if op is aten._assert_scalar.default:
            self.conditions.append(args[0])
            return None
        if isinstance(op, torch._ops.HigherOrderOperator):
            raise _lacking(op)
        if not isinstance(op, torch._ops.OpOverload) or op._opname in _PASSIVE:
            return fakes
        if isinstance(row := TABLE.get(op.name()), Lowering) and not op._schema.is_mutable:
            return self._lowered(op, row, fakes, args, kwargs)
        mode = next(
            (
                x.fake_mode
                for x in tree_leaves((fakes, args))
                if isinstance(x, fake_tensor.FakeTensor)
            ),
            None,
        )
        try:
            with (
                mode or contextlib.nullcontext(),
                enable_python_dispatcher(),
            ):
                return self.__torch_dispatch__(op, (), args, kwargs)
        except _NEEDS_VALUES:
            raise _lacking(op) from None

    def __torch_dispatch__(self, op: Op, types: object, args: Any = (), kwargs: Any = None) -> Any:
        """The ops of decompositions come here too."""
        kwargs, row = kwargs or {}, TABLE.get(op.name())
        if op._opname in _PASSIVE:
            return op(*args, **kwargs)
        if op._schema.is_mutable:
            return self._mutated(op, args, kwargs)
        if isinstance(row, Lowering):
            return self._lowered(op, row, op(*args, **kwargs), args, kwargs)
        if op is aten.as_strided.default:
            # Where an input lies in its storage may change from call to call.
            if len(args) > 3 and not self._decomposing and _storage(args[0]) in self._given:
                raise _lacking(op)
            return self._strided(args[0], op(*args, **kwargs))
        decompose = _decomposition(op, row)
        if decompose is None or self._decomposing.count(op) >= DEEPEST_REENTRY:
            raise _lacking(op)
        self._decomposing.append(op)
        try:
            with self:
                result = decompose(*args, **kwargs)
        finally:
            self._decomposing.pop()
        if result is NotImplemented:
            raise _lacking(op)
        return result

    def _lowered(self, op: Op, row: Lowering, fakes: Any, args: Any, kwargs: Any) -> Any:
        is_single = isinstance(fakes, torch.Tensor)
        outs = _out(fakes) if is_single else [None if x is None else _out(x) for x in fakes]
        with _disable_current_modes():
            if is_single and any(surely(size == 0) for size in fakes.shape):
                values = _out(fakes).full(0)
            else:
                args, kwargs = tree_map_only(torch.Tensor, self._value, (args, kwargs))
                if torch.Tag.pointwise in op.tags and is_single:
                    values = in_stored_order(row.lower, outs, args, kwargs)
                else:
                    values = row.lower(outs, *args, **kwargs)
        for fake, value in [(fakes, values)] if is_single else zip(fakes, values, strict=True):
            if fake is not None and value is not None:
                self._pair(fake, value)
        return fakes

    def _mutated(self, op: Op, args: Any, kwargs: Any) -> torch.Tensor:
        """A decomposition may write to a tensor that it has made, if it has no view of that."""
        target, functional = args[0], functional_of(op)
        is_own = is_in_place(op) and self._decomposing and self._aliases[_storage(target)] == 1
        if not (is_own and functional):
            raise _lacking(op)
        with self:
            result = functional(*args, **kwargs).to(target.dtype)
        self._values[id(target)] = target, self._value(result)
        return target  # type: ignore[no-any-return]

    def _strided(self, x: torch.Tensor, fake: torch.Tensor) -> torch.Tensor:
        base, view = (
            (
                tuple(map(int, each.shape)),
                tuple(map(int, each.stride())),
                int(each.storage_offset() - x.storage_offset()),
            )
            for each in (x, fake)
        )
        total = int(x.numel())
        if not strides.covers(base, total) or view[2] < 0 or strides.extent(view) > total:
            raise _lacking(aten.as_strided.default)
        self._pair(
            fake, views.read(self._value(x), base, view) if 0 not in view[0] else _out(fake).full(0)
        )
        return fake

    def _pair(self, fake: torch.Tensor, value: tw.Tensor) -> None:
        # The spec is this tensor's alone, so no op is prepared for what the server may not know.
        stored, (dtype, shape) = value, _out(fake)
        if type(value) is Permuted:
            stored, shape = value.source, reordered(shape, inverse(value.axes))
        stored._spec = Spec(self._place.session, dtype, shape, None)
        self._aliases[_storage(fake)] += id(fake) not in self._values
        self._values[id(fake)] = fake, value

    def _value(self, x: torch.Tensor) -> tw.Tensor:
        if id(x) not in self._values:
            if fake_tensor.is_fake(x):
                raise _lacking("a gradient that was not asked for")
            with _disable_current_modes():
                self._pair(x, tw.raw.identity(upload(x.cpu(), self._place)))
        return self._values[id(x)][1]


def _storage(x: torch.Tensor) -> int:
    return int(x.untyped_storage()._cdata)


def _decomposition(op: Op, row: Decomposition | Lowering | None) -> Callable[..., Any] | None:
    if isinstance(row, Decomposition):
        return None if row.reads else row.decompose
    if op._can_decompose():
        return op.decompose  # type: ignore[no-any-return]
    if op.namespace == "prims":
        return getattr(op, "impl_aten", None)
    if op in decomposition_table:
        return decomposition_table[op]
    keys = [key for key in _FOR_ALL_DEVICES if has_kernel(op, key.name)]
    return functools.partial(_native, op, keys[0]) if keys and not has_kernel(op, "CPU") else None


def _native(op: Op, key: torch._C.DispatchKey, /, *args: Any, **kwargs: Any) -> Any:
    """The graph has been checked, so an error means that the C++ code needs sizes or values."""
    try:
        return op._op_dk(key, *args, **kwargs)
    except RuntimeError:
        return NotImplemented
