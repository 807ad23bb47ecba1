"""What a caller's code goes on to do with a value, which Python tells the value in no other way."""

from __future__ import annotations

import dis
import functools
import re
from types import CodeType
from typing import Any, NamedTuple


class _Step(NamedTuple):
    """An instruction, alike in every version of Python. A variable's are LOAD and STORE."""

    offset: int
    op: str
    value: Any
    pushes: int
    jumps: bool = False


@functools.lru_cache(256)
def _steps(code: CodeType) -> list[_Step]:
    steps: list[_Step] = []
    for x in dis.get_instructions(code):
        ops = re.findall("(LOAD|STORE)_(?:FAST|NAME)", x.opname)
        # Since Python 3.13, one instruction can do two of these.
        for op, name in zip(ops, x.argval if len(ops) > 1 else [x.argval], strict=False):
            steps.append(_Step(x.offset, op, name, 1 if op == "LOAD" else -1))
        if not ops and x.opname != "EXTENDED_ARG":
            op = "IS_NOT" if x.opname == "IS_OP" and x.arg else x.opname
            pushes, jumps = dis.stack_effect(x.opcode, x.arg), x.opcode in dis.hasjrel + dis.hasjabs
            steps.append(_Step(x.offset, op, x.argval, pushes, jumps))
    return steps


def _from(steps: list[_Step], offset: int) -> int:
    return sum(step.offset < offset for step in steps)


def _if_none(steps: list[_Step], at: int) -> list[int] | None:
    """If an `is None` starts here, where a None goes on."""
    ops = " ".join(step.op for step in steps[at : at + 3])
    if re.match(r"POP_JUMP\w+_NONE", ops):
        return [at + 1 if "NOT" in steps[at].op else _from(steps, steps[at].value)]
    if not re.match(r"LOAD\w* IS_", ops):
        return None
    if "POP_JUMP" not in ops:
        return []
    return [_from(steps, steps[at + 2].value) if ("NOT" in ops) != ("TRUE" in ops) else at + 3]


def _fate(steps: list[_Step], name: str, starts: list[int], is_none: bool = False) -> set[str]:
    """The ops that may follow while a variable keeps its value, and what may be done with that."""
    seen, found = set[int](), set[str]()
    while starts:
        if (at := starts.pop()) in seen:
            continue
        seen.add(at)
        _, op, value, _, jumps = steps[at]
        if op in ("LOAD", "STORE") and value == name:
            branch = _if_none(steps, at + 1) if is_none and op == "LOAD" else None
            found.add("replaced" if op == "STORE" else "read" if branch is None else "tested")
            starts += branch or []
            continue
        found.add(op)
        if jumps:
            starts.append(_from(steps, value))
        if not re.match("JUMP_[ABF]|RETURN_[CV]|RAISE|RERAISE", op):
            starts.append(at + 1)
    return found


def is_only_tested(code: CodeType, offset: int, position: int | None) -> bool:
    """Whether a None from this instruction, at `position` if it unpacks, meets only `is None`."""
    steps = _steps(code)
    at = _from(steps, offset + 1)
    _, op, count, *_ = steps[at - 1]
    # The count's low byte is the number of targets before any star.
    if op.startswith("UNPACK") and position is not None and position < count % 256:
        at += position
    elif not re.match("BINARY|FOR_ITER|LOAD_ATTR", op):
        return False
    # Through `zip` or `enumerate`, it may go to any of the loop's targets.
    is_zipped = op == "FOR_ITER" and steps[at].op == "UNPACK_SEQUENCE"
    targets = range(at + 1, at + 1 + steps[at].value) if is_zipped else [at]
    return any(_is_only_tested(code, steps, target) for target in targets)


def _is_only_tested(code: CodeType, steps: list[_Step], at: int) -> bool:
    _, op, name, *_ = steps[at]
    if op != "STORE" or name not in code.co_varnames:
        return op == "SET_ADD" or _if_none(steps, at) is not None
    return _fate(steps, name, [at + 1], True) & {"read", "tested"} == {"tested"}


def dropped_target(code: CodeType, offset: int, write: str) -> str | None:
    """The variable that this instruction writes into, if the code then drops it unread.

    It is "" if the target may have no name, and None if it may be read. It is a guess, to be
    checked against the frame.
    """
    steps = _steps(code)
    after = _from(steps, offset + 1)
    at, op = after - 1, steps[after - 1].op
    if wanted := {"STORE_SUBSCR": 1, "STORE_SLICE": 2}.get(op):
        # In `x[key] += y`, the key ends where it is copied.
        if re.match("SWAP|ROT", steps[at - 1].op):
            while at and not re.match("COPY|DUP", steps[at].op):
                at -= 1
            while at and re.match("COPY|DUP", steps[at - 1].op):
                at -= 1
        while at and wanted > 0:
            at -= 1
            wanted -= steps[at].pushes
        target = steps[at - 1]
    elif re.match("BINARY_OP|INPLACE", op) and steps[after].op == "STORE":
        target, after = steps[after], after + 1
    elif methods := [n for n in range(at) if write.startswith(f".{steps[n].value}(")]:
        target = steps[methods[-1] - 1]
    else:
        return None
    if target.op not in ("LOAD", "STORE"):
        return ""
    handlers = [n for n, step in enumerate(steps) if step.op == "PUSH_EXC_INFO"]
    handlers += [_from(steps, step.value) for step in steps if step.jumps and "SETUP" in step.op]
    fate = _fate(steps, name := target.value, [after, *handlers])
    if "read" in fate or {"locals", "vars", "eval"} & {*code.co_names}:
        return None
    if name in code.co_varnames:
        # A function that goes on may be showing that the parent is as it was, as the docs promise.
        is_dropped = "replaced" in fate or not any(re.match("CALL|YIELD", op) for op in fate)
        # Since Python 3.14, an argument may add no reference to the caller's.
        is_dropped &= name not in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    else:
        # Any call may read a global.
        is_dropped = (
            "replaced" in fate and "JUMP" in steps[after + (steps[after].op == "POP_TOP")].op
        )
    return name if is_dropped else None
