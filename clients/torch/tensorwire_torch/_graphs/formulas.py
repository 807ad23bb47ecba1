"""PyTorch's symbolic sizes as traced tensors, which the server follows as formulas over shapes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.printers import PythonPrinter

import tensorwire as tw

Expression: TypeAlias = Any


def _real(x: Any) -> Any:
    return tw.astype(x, tw.float64) if isinstance(x, tw.Tensor) else float(x)


def _whole(rounding: Callable[[tw.Tensor], tw.Tensor]) -> Callable[[Any], tw.Tensor]:
    return lambda x: tw.astype(rounding(x), tw.int64)


def _power(base: Any, exponent: Any) -> Any:
    is_product = isinstance(exponent, int) and exponent > 0
    return (
        functools.reduce(operator.mul, [base] * exponent) if is_product else _real(base) ** exponent
    )


# By the names of SymPy's and PyTorch's classes.
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Max": tw.maximum,
    "Min": tw.minimum,
    "And": tw.logical_and,
    "Or": tw.logical_or,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), _power),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), lambda a, b: _real(a) / _real(b)),
    "ToFloat": _real,
    "OpaqueUnaryFn_sqrt": lambda x: tw.sqrt(_real(x)),
    "FloorToInt": _whole(tw.floor),
    "CeilToInt": _whole(tw.ceil),
    "TruncToInt": _whole(tw.trunc),
    "Identity": lambda x: x,
    "Not": tw.logical_not,
    "Equality": tw.equal,
    "Unequality": tw.not_equal,
    "LessThan": tw.less_equal,
    "StrictLessThan": tw.less,
    "GreaterThan": tw.greater_equal,
    "StrictGreaterThan": tw.greater,
}


def number(constant: Expression) -> bool | int | float:
    if constant.is_Boolean:
        return bool(constant)
    return int(constant) if constant.is_Integer else float(constant)


def evaluator(symbols: list[Expression], nest: Any) -> Callable[..., Any]:
    """From the symbols' values to `nest` with numbers for its expressions.

    It runs at every call, where SymPy's own substitution would take a millisecond.
    """
    leaves = {x for x in tree_leaves(nest) if isinstance(x, sympy.Basic)}
    codes = {x: compile(PythonPrinter().doprint(x), "<size>", "eval") for x in leaves}

    def filled(part: Any, numbers: dict[Expression, Any]) -> Any:
        if isinstance(part, list | tuple):
            return tuple([x if type(x) is int else filled(x, numbers) for x in part])
        return numbers[part] if isinstance(part, sympy.Basic) else part

    @functools.lru_cache(1)
    def evaluate(*values: int) -> Any:
        scope: dict[str, Any] = {
            symbol.name: value for symbol, value in zip(symbols, values, strict=True)
        }
        scope |= {"math": math, "torch": torch}
        return filled(nest, {x: eval(code, scope) for x, code in codes.items()})

    return evaluate


def size_of(x: tw.Tensor, axis: int) -> tw.Tensor:
    return tw.raw.index(tw.shape(x), str(axis), ())


def axes_by_symbol(fakes: list[Any]) -> dict[Expression, tuple[int, int]]:
    """For each symbol that is itself a size: which of the tensors has it, and on which axis."""
    return {
        size.node.expr: (at, axis)
        for at, fake in reversed(list(enumerate(fakes)))
        for axis, size in enumerate(getattr(fake, "shape", ()))
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol
    }


class Formulas:
    def __init__(self, symbols: dict[Expression, tw.Tensor]) -> None:
        self._known: dict[Expression, Any] = dict(symbols)

    def __call__(self, symbolic: Any) -> Any:
        """A value that has no formula is fixed, under a guard."""
        try:
            return self.of(symbolic.node.expr)
        except KeyError:
            return guard_scalar(symbolic)

    def of(self, expression: Expression) -> Any:
        if not expression.free_symbols:
            return number(expression)
        if expression not in self._known:
            name, parts = type(expression).__name__, map(self.of, expression.args)
            self._known[expression] = (
                functools.reduce(_FOLDS[name], parts)
                if name in _FOLDS
                else _FUNCTIONS[name](*parts)
            )
        return self._known[expression]
