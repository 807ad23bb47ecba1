"""Makes a tensorwire function of a module, through `torch.export`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import tree_map_only

import tensorwire as tw
from tensorwire._tracing import Trace

from .._crossing import to_tensorwire
from .._device.dtypes import FROM_TORCH
from .._device.places import place_at
from .formulas import Expression, Formulas, axes_by_symbol, size_of
from .tracing import Tracer

_ASSIGNMENTS = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


class Converted(tw.Function[..., Any]):
    """What `convert` gives: a `tw.function` of the module's tensor arguments.

    `inputs` has a `TensorSpec` for each by name, and `variables` the parameters and buffers.
    """

    def __init__(
        self, trace: Trace, inputs: dict[str, tw.TensorSpec], variables: dict[str, tw.Variable]
    ) -> None:
        def forward(*args: tw.Tensor) -> Any:
            return trace.call(args)

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        forward.__signature__ = inspect.Signature([inspect.Parameter(x, kind) for x in inputs])  # type: ignore[attr-defined]
        super().__init__(forward, list(inputs.values()))
        self.inputs, self.variables = inputs, variables


def convert(
    module: torch.nn.Module,
    example_args: Sequence[Any] | torch.Tensor = (),
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
) -> Converted:
    """The module as a tensorwire function, with copies of its weights. Calls need no PyTorch.

    Args:
        module: On any device. Its mode, training or evaluation, is kept.
        example_args: Arguments that it takes. Those that are not tensors are fixed.
        example_kwargs: The same by keyword.
        dynamic_shapes: The sizes that may change, as for `torch.export.export`.
    """
    args = (example_args,) if isinstance(example_args, torch.Tensor) else tuple(example_args)
    # One tensor that is given twice would be exported as one argument.
    args, kwargs = tree_map_only(torch.Tensor, torch.clone, (args, dict(example_kwargs or {})))
    program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    return _Conversion(program.run_decompositions({})).result


class _Conversion:
    def __init__(self, program: torch.export.ExportedProgram) -> None:
        self._program, self._place = program, place_at(0)
        self._specs = program.graph_signature.input_specs
        fakes = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
        self._arguments: dict[str, Any] = {
            spec.arg.name: fake
            for spec, fake in zip(self._specs, fakes, strict=True)
            if spec.kind is InputKind.USER_INPUT and isinstance(fake, torch.Tensor)
        }
        self._axes = axes_by_symbol(list(self._arguments.values()))
        self._sizes = [n for x in self._arguments.values() for n in x.shape if type(n) is not int]
        self._variables = self._stored()
        inputs = {
            name: tw.TensorSpec(list(map(self._size, fake.shape)), FROM_TORCH[fake.dtype])
            for name, fake in self._arguments.items()
        }
        session = self._place.session
        trace = self._place.queueing(
            Trace, session, list(inputs.values()), self._body, list(inputs)
        )
        self.result = Converted(trace, inputs, self._variables)

    def _stored(self) -> dict[str, tw.Variable]:
        """Tied weights are one variable, under the first of their names."""
        tensors = {**self._program.state_dict, **self._program.constants}
        made: dict[object, tw.Variable] = {}
        variables, self._by_target = {}, {}
        for name in (spec.target for spec in self._specs if spec.target):
            x = tensors[name]
            key = (x.device, x.data_ptr(), x.shape, x.stride(), x.dtype)
            if key not in made or not x.numel():
                made[key] = variables[name] = tw.Variable(to_tensorwire(x))
            self._by_target[name] = made[key]
        return variables

    def _size(self, size: Any) -> int | str | None:
        if type(size) is int or not size.node.expr.is_Symbol:
            return size if type(size) is int else None
        symbol, shapes = size.node.expr, size.node.shape_env
        named = (
            shapes.source_name_to_debug_name.get(x.name) for x in shapes.var_to_sources[symbol]
        )
        name, greatest = next(filter(None, named), symbol.name), shapes.var_to_range[symbol].upper
        return f"{name}<={greatest}" if greatest.is_Integer and greatest < 2**31 else name

    def _body(self, parameters: list[tw.Tensor]) -> Any:
        given = dict(zip(self._arguments, parameters, strict=True))
        formulas = Formulas(
            {x: size_of(parameters[at], axis) for x, (at, axis) in self._axes.items()}
        )
        tracer = Tracer(self._place, formulas, lambda: None)
        inputs = [
            self._by_target[spec.target].read_value() if spec.target else given.get(spec.arg.name)
            for spec in self._specs
        ]
        values = tracer.run(
            self._program.graph_module, inputs, self._program.graph.output_node().args[0]
        )
        checks = list(self._checks(parameters, formulas, tracer.conditions))
        results = []
        for spec, value in zip(self._program.graph_signature.output_specs, values, strict=True):
            for holds, message in checks if value is not None else ():
                value = tw.raw.refuse_unless(value, holds, f"the sizes must satisfy {message}")
            if spec.kind in _ASSIGNMENTS:
                self._by_target[str(spec.target)].assign(value)
            elif spec.kind is not OutputKind.USER_OUTPUT:
                raise NotImplementedError(
                    f"convert: the module writes to its argument {spec.target}"
                )
            elif value is None and not hasattr(spec.arg, "value"):
                raise NotImplementedError("convert: the module gives a size, and not a tensor")
            else:
                results.append(getattr(spec.arg, "value", value))
        return _nested(self._program.call_spec.out_spec, iter(results))

    def _checks(
        self, parameters: list[tw.Tensor], formulas: Formulas, asserted: list[Any]
    ) -> Iterator[tuple[tw.Tensor, object]]:
        """What the trace assumed of its sizes, beyond what its specs say."""
        if not self._sizes:
            return
        shapes = self._sizes[0].node.shape_env
        for parameter, (name, fake) in zip(parameters, self._arguments.items(), strict=True):
            for axis, size in enumerate(fake.shape):
                if type(size) is int or size.node.expr.is_Symbol:
                    continue
                if size.node.expr.is_number or not size.node.expr.free_symbols <= set(self._axes):
                    raise NotImplementedError(
                        f"convert: axis {axis} of {name} cannot be dynamic, since an op of the "
                        "module needs it fixed, as recurrent layers and uneven adaptive pooling do"
                    )
                yield size_of(parameter, axis) == formulas(size), f"{name}.shape[{axis}] == {size}"
        conditions: list[Expression] = [guard.expr for guard in shapes.guards]
        conditions += [x.node.expr for x in asserted if not isinstance(x, bool)]
        # By default the guards themselves would count as known.
        open_ = [
            x for x in conditions if shapes._maybe_evaluate_static(x, axioms=()) is not sympy.true
        ]
        open_ += [x >= least for x in self._axes if (least := shapes.var_to_range[x].lower) > 2]
        arguments = list(self._arguments)
        names = {x.name: f"{arguments[at]}.shape[{axis}]" for x, (at, axis) in self._axes.items()}
        for condition in dict.fromkeys(map(shapes.replace, open_)):
            if condition.free_symbols and condition.free_symbols <= set(self._axes):
                yield (
                    formulas.of(condition),
                    re.sub(r"\w+", lambda x: names.get(x[0], x[0]), str(condition)),
                )


def _nested(spec: Any, leaves: Iterator[Any]) -> Any:
    """In plain containers, so that a caller needs none of the module's classes."""
    if spec.is_leaf():
        return next(leaves)
    children = [_nested(child, leaves) for child in spec.children()]
    if issubclass(spec.type, Mapping):
        return dict(zip(spec.context, children, strict=True))
    return children if spec.type is list else tuple(children)
