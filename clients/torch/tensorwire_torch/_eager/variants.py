"""Finds the functional form of an in-place or `out=` op from their schemas."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import torch

Op: TypeAlias = Any

# A factory's `out=` form takes these from `out`.
OPTIONS = ("dtype", "layout", "device", "pin_memory")


def op_named(name: str) -> Op | None:
    """None for an op of a library that is not loaded, or of another version of PyTorch."""
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    found = getattr(getattr(torch.ops, namespace), packet, None)
    return found and getattr(found, overload or "default", None)


def has_kernel(op: Op, key: str) -> bool:
    """In the dispatcher itself. The op's own method also counts what only compilers see."""
    return torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)


def out_names(op: Op) -> list[str]:
    return [x.name for x in op._schema.arguments if x.is_out]


def is_in_place(op: Op) -> bool:
    first = op._schema.arguments[:1]
    return bool(first) and first[0].is_write and not first[0].is_out


def _parameters(op: Op, without: tuple[str, ...]) -> list[str]:
    return [str(x.type) for x in op._schema.arguments if not x.is_out and x.name not in without]


def _matching(op: Op, packet_name: str, in_place: bool) -> Op | None:
    packet = getattr(getattr(torch.ops, op.namespace), packet_name, None)
    overloads = [getattr(packet, name) for name in packet.overloads()] if packet else []
    candidates = [
        x
        for x in overloads
        if torch._C._dispatch_has_kernel(x.name())
        and not out_names(x)
        and is_in_place(x) == in_place
    ]
    for without in (), OPTIONS:
        for candidate in candidates:
            if _parameters(candidate, without) == _parameters(op, without):
                return candidate
    return None


@functools.cache
def functional_of(op: Op) -> Op | None:
    name = op._opname
    if not is_in_place(op):
        return _matching(op, name, False) if out_names(op) else None
    return _matching(op, name.replace("__i", "__") if name.endswith("__") else name[:-1], False)


def in_place_of(op: Op) -> Op | None:
    return _matching(op, f"{op._opname}_", True)
