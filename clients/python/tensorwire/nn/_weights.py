"""Loads and lists the variables of a module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import _errors
from .._creation import asarray
from .._module_tree import Tree
from .._ops import all as all_of, isnan
from .._tensor import Tensor

MOST_LISTED = 20


class Unmatched(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Table(str):
    """Text that a prompt or a notebook shows as it is."""

    def __repr__(self) -> str:
        return self


def listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_LISTED
    return ", ".join(names[:MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def load(tree: Tree, given: Mapping[str, Any], strict: bool) -> Unmatched:
    state, numbers = dict(given), tree.numbers_by_name()
    for prefix, module in zip(tree.prefixes, tree.modules, strict=True):
        module._adapt(state, prefix)
    values: dict[int, tuple[str, Tensor]] = {}
    unfit = []
    for name in filter(numbers.__contains__, state):
        variable, value = tree.values[numbers[name]], asarray(state[name])
        if value.shape != variable.shape:
            unfit.append(f"{name} is {value.shape} and needs {variable.shape}")
        elif _kind(value) != _kind(variable):
            unfit.append(f"{name} is {value.dtype} and needs {variable.dtype}")
        else:
            first, other = values.setdefault(numbers[name], (name, value))
            if other is not value and not all_of((other == value) | (isnan(other) & isnan(value))):
                unfit.append(f"{name} is tied to {first} and has other values")
    found = {numbers.get(name) for name in state}
    missing = [name for at, name in enumerate(tree.names) if at not in found]
    unexpected = [str(name) for name in state if name not in numbers]
    if unfit or (strict and (missing or unexpected)):
        lists = {"missing": missing, "unexpected": unexpected, "misshapen": unfit}
        lines = "".join(f"\n  {kind}: {listed(names)}" for kind, names in lists.items() if names)
        raise _errors.InvalidArgumentError(f"load_state_dict changed nothing:{lines}")
    # Copies first, since a value may be another of these variables, or may have failed.
    fitted = {at: tree.values[at]._conform(value) for at, (_, value) in values.items()}
    for value in list(fitted.values())[:1]:
        value._spec.session.sync()
    for at, value in fitted.items():
        tree.values[at].assign(value)
    return Unmatched(missing, unexpected)


def _kind(x: Tensor) -> str:
    return x.dtype.host.kind.replace("u", "i")


def summary(tree: Tree) -> Table:
    rows = [("Name", "Module", "Shape", "Dtype", "Trained", "Count")]
    owners = {place.value: tree.modules[place.module] for place in reversed(tree.places)}
    for at, (name, x) in enumerate(zip(tree.names, tree.values, strict=True)):
        trained = "no" if at in tree.fixed else "yes"
        kind = type(owners[at]).__name__
        rows.append((name, kind, str(x.shape), x.dtype.name, trained, f"{x.size:,}"))
    *widths, last = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([*map(str.ljust, row, widths), row[-1].rjust(last)]) for row in rows]
    total, trained_count = (sum(x.size for x in xs) for xs in (tree.values, tree.leaves().values()))
    size = sum(
        x.size * (2 if x.dtype.name == "bfloat16" else x.dtype.host.itemsize) for x in tree.values
    )
    return Table(
        "\n".join([*lines, f"{total:,} numbers in {size:,} bytes; {trained_count:,} are trained"])
    )
