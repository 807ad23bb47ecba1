"""The back end of `torch.compile(model, backend="tensorwire")`."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

import tensorwire as tw
from tensorwire._tracing import Trace

from .._device import tensors
from .._device.dtypes import FROM_TORCH
from .._device.permuted import Permuted, permuted
from .._device.places import NAME, Place, place_at
from .._device.randomness import fresh_state
from .._eager.lowered import place_of, value_of
from .formulas import Formulas, axes_by_symbol, size_of
from .outputs import Outputs
from .tracing import Tracer

_log = logging.getLogger("tensorwire_torch")


def backend(module: torch.fx.GraphModule, example_inputs: Sequence[Any], **_: object) -> Any:
    """It ignores `mode` and `options`, which tune other back ends."""
    # A backward graph that was lowered later could add no guards.
    with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
        return aot_autograd(fw_compiler=_compile, partition_fn=_partition)(module, example_inputs)


def _draws(node: torch.fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _partition(joint: torch.fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Under gradient checkpointing, draws are kept and not made again."""
    for node in filter(_draws, joint.graph.nodes):
        for kept in node, *(node.users if isinstance(node.meta["val"], tuple) else ()):
            kept.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def _compile(module: torch.fx.GraphModule, _: object) -> Callable[[list[Any]], Any]:
    try:
        call: Any = Compiled(module)
    # The server refuses a few ops whose sizes it does not know.
    except (NotImplementedError, tw.InvalidArgumentError) as error:
        _log.info("a graph will run op by op, because %s", error)

        def call(args: list[Any]) -> Any:
            return module(*args)

    call._boxed_call = True
    return call  # type: ignore[no-any-return]


class Compiled:
    """A graph as one function on the server. Its parameters are the graph's tensors, then each
    symbol that is not a size of one of them, then a random state if it draws.
    """

    def __init__(self, module: torch.fx.GraphModule) -> None:
        self._module, graph = module, module.graph
        inputs = graph.find_nodes(op="placeholder")
        outputs: Any = graph.output_node().args[0]
        self._inputs = [node.meta.get("val") for node in inputs]
        self._tensors = [at for at, x in enumerate(self._inputs) if isinstance(x, torch.Tensor)]
        self._axes = axes_by_symbol(self._inputs)
        self._numbers = {
            x.node.expr: at
            for at, x in enumerate(self._inputs)
            if isinstance(x, torch.SymInt)
            and x.node.expr.is_Symbol
            and x.node.expr not in self._axes
        }
        self._draws = any(map(_draws, graph.nodes))
        positions = {node: at for at, node in enumerate(inputs)}
        convolutions = graph.find_nodes(op="call_function", target=tensors.aten.convolution.default)
        weights = [positions[x.args[1]] for x in convolutions if x.args[1] in positions]
        self._filters = [at for at in weights if not self._inputs[at].is_cpu]
        self._outputs = Outputs(outputs, positions, [*self._axes, *self._numbers])
        fakes = [node.meta.get("val") for node in graph.nodes]
        devices = {x.device for x in fakes if isinstance(x, torch.Tensor) and not x.is_cpu}
        if len(devices) > 1 or any(device.type != NAME for device in devices):
            raise NotImplementedError(f"it is on {' and '.join(map(str, devices))}")
        self._device = next(iter(devices), torch.device(NAME, 0))
        self._trace = self._traced(place_at(self._device.index))

    def _traced(self, place: Place) -> Trace:
        specs = [
            tw.TensorSpec([n if type(n) is int else None for n in x.shape], FROM_TORCH[x.dtype])
            for x in (self._inputs[at] for at in self._tensors)
        ]
        for symbol in self._numbers:
            specs.append(tw.TensorSpec((None, 0) if symbol.is_nonnegative else (), tw.int64))
        if self._draws:
            specs.append(tw.TensorSpec((2,), tw.uint64))

        def body(parameters: list[tw.Tensor]) -> list[tw.Tensor]:
            given = dict(zip(self._tensors, parameters, strict=False))
            symbols = {x: size_of(given[at], axis) for x, (at, axis) in self._axes.items()}
            for symbol, parameter in zip(self._numbers, parameters[len(given) :], strict=False):
                symbols[symbol] = size_of(parameter, 0) if symbol.is_nonnegative else parameter
            draws = itertools.count()
            tracer = Tracer(place, Formulas(symbols), lambda: parameters[-1] + next(draws))
            inputs = [given.get(at) for at in range(len(self._inputs))]
            made = tracer.run(self._module, inputs, self._outputs.computed)
            # A result is stored in the order that it was made in.
            self._orders = [x.axes if type(x) is Permuted else () for x in made]
            return [x.source if type(x) is Permuted else x for x in made]

        with torch.utils._python_dispatch._disable_current_modes():
            return place.queueing(Trace, place.session, specs, body)

    def __call__(self, args: list[Any]) -> list[Any]:
        place = place_of([args[at] for at in self._tensors], self._device)
        if self._trace.session is not place.session:
            self._trace = self._traced(place)
        return place.queueing(self._run, place, args)

    def _run(self, place: Place, args: list[Any]) -> list[Any]:
        for at in self._filters:
            tensors.keep_as_filters(args[at])
        operands = [value_of(args[at], place) for at in self._tensors]
        numbers = [args[at] for at in self._numbers.values()]
        for symbol, n in zip(self._numbers, numbers, strict=True):
            # An empty tensor lends its size, which is then known before the function runs.
            operands.append(tw.zeros((n, 0), dtype=tw.int64) if symbol.is_nonnegative else n)
        if self._draws:
            operands.append(fresh_state(place.session))
        sizes = [args[at].shape[axis] for at, axis in self._axes.values()]
        values = map(permuted, self._trace.call(operands), self._orders)
        outputs = self._outputs.made(place, args, [*sizes, *numbers], list(values))
        # The caller has handed its references over.
        args.clear()
        return outputs
