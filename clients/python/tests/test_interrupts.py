"""Ctrl-C, raised in turn at each point of the client where CPython takes signals."""

import contextlib
import dis
import functools
import gc
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import running_server

import tensorwire as tw
from tensorwire import _channel, _signatures

PACKAGE = os.path.dirname(tw.__file__)
FIRST, SECOND = "CPU:0", "CPU:1"
# No Python code can guard the start of `__exit__`, and `__del__` swallows what it raises.
# A generator that is dropped is entered only to be closed, with no look at signals.
UNGUARDED = ("__exit__", "__del__", "<genexpr>")


@pytest.fixture(autouse=True)
def forget_swallowed_interruptions(monkeypatch):
    """The callbacks of weak references swallow them, and pytest's hook would keep their frames."""
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)


@pytest.fixture(scope="module")
def server():
    with running_server("--cpu-devices", "2") as process:
        yield process


def is_ours(frame):
    return frame is not None and frame.f_code.co_filename.startswith(PACKAGE)


@functools.cache
def offsets_that_take_signals(code):
    """Those of each jump back, and of what follows a call under the same exception handler."""
    listing = dis.Bytecode(code)
    entries = getattr(listing, "exception_entries", ())

    def handler(at):
        return [entry.target for entry in entries if entry.start <= at.offset < entry.end]

    return {
        this.offset
        for before, this in itertools.pairwise(listing)
        if this.opname == "JUMP_BACKWARD"
        or (before.opname.startswith("CALL") and handler(before) == handler(this))
    }


def interruptions(program):
    """Runs `program` until no point is new, and yields after each interruption.

    CPython takes signals as a function begins, after a call and as a loop jumps back. A point is
    such a place together with its caller.
    """
    seen, raised = set(), []

    def interrupt(frame, event):
        caller = frame.f_back
        point = (event, frame.f_code, frame.f_lasti, caller.f_code, caller.f_lasti)
        if point not in seen and not raised:
            seen.add(point)
            raised.append(point)
            raise KeyboardInterrupt(f"{event} at {frame} from {caller}")

    def on_call(frame, event, function):
        begins = event == "call" and frame.f_code.co_name not in UNGUARDED
        # Only Python 3.14 takes a signal between a lock's `__enter__` and its `with`, by a fault.
        returns = event == "c_return" and function.__name__ != "__enter__"
        if (begins and is_ours(frame.f_back)) or ((begins or returns) and is_ours(frame)):
            interrupt(frame, event)

    def on_bytecode(frame, event, _):
        if not is_ours(frame):
            return None
        frame.f_trace_opcodes, frame.f_trace_lines = True, False
        if event == "opcode" and frame.f_lasti in offsets_that_take_signals(frame.f_code):
            interrupt(frame, event)
        return on_bytecode

    while True:
        raised.clear()
        try:
            sys.settrace(on_bytecode)
            sys.setprofile(on_call)
            program()
            if not raised:
                return
            continue
        except KeyboardInterrupt as interruption:
            where = str(interruption)
        finally:
            sys.setprofile(None)
            sys.settrace(None)
        yield where


def ops(x, weight):
    y = x * 2.0 + np.ones(4, "float32")
    y += tw.reshape(y, [4])
    assert y.tolist() == [6] * 4


def gradients(x, weight):
    with tw.GradientTape() as tape:
        loss = tw.sum(x * weight)
    weight.assign_sub(0 * tape.gradient(loss, weight))


def traces(x, weight):
    def double(state):
        state["x"] = state["x"] * 2

    state = {"x": x, "other": 1}
    try:
        tw.function(double)(state)
    finally:
        assert state.keys() == {"x", "other"}


def indexing(x, weight):
    y = x[[3, 2, 1, 0]]
    y[1:3] = 0
    assert [part.tolist() for part in tw.unstack(y)] == [1, 0, 0, 1]


def optimizers(x, weight):
    variable = tw.Variable(x)
    optimizer = tw.optim.SGD([variable], 0.5, momentum=0.5)
    optimizer.step([tw.random.uniform(4)])
    optimizer.load_state_dict(optimizer.state_dict())


def scopes(x, weight):
    with tw.device(SECOND):
        x + np.ones(4, "float32")
    with tw.distribute.ParallelDevice([FIRST, SECOND]):
        pass


def profiles(x, weight):
    with tw.profile():
        pass


def implicit_session(x, weight):
    tw.default_session().channel.last_heard -= _channel.QUIET_AFTER
    tw.default_session().channel.is_lost()


def can_take(lock):
    taken = lock.acquire(blocking=False)
    return taken and lock.release() is None


PROGRAMS = [ops, gradients, traces, indexing, optimizers, scopes, profiles, implicit_session]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.slow
def test_ctrl_c_may_land_anywhere(session, program):
    x, weight = tw.ones(4), tw.Variable(1.0)
    program(x, weight)
    live, where = session.stats().live_tensors, None
    with ThreadPoolExecutor(1) as other_thread:
        for where in interruptions(lambda: program(x, weight)):
            assert other_thread.submit(can_take, session.channel.lock).result(), where
            # Ctrl-C cancels queued work, and an assignment that was lost is reported once.
            with contextlib.suppress(tw.CancelledError):
                session.sync()
            total = tw.sum(x * weight)
            assert (float(total), total.device) == (4, session.default_device), where
            assert not session.channel.ask("is_followed", weight._id), where
            del total
            if session.stats().live_tensors != live:
                # A traceback's frames may hold tensors until the cycle collector runs.
                gc.collect()
            assert session.stats().live_tensors == live, where
    assert where is not None


def test_an_interrupted_iterator_loses_at_most_the_element_in_hand():
    elements, taken = iter(tw.data.from_tensor_slices(np.arange(5000))), []

    def program():
        for _ in range(20):
            taken.append(next(elements))

    count = sum(1 for _ in interruptions(program))
    values = [int(x) for x in taken]
    assert values == sorted(set(values))
    assert 0 <= values[-1] + 1 - len(values) <= count


def test_an_interrupted_claim_never_leaves_a_signature_in_a_slot_that_is_used_again():
    cache, on_server, keys = _signatures.SignatureCache(8), {}, iter(range(10_000))

    def prepare():
        for _ in range(20):
            key, claimant = (next(keys),), object()
            slot = cache.claim(claimant)
            on_server[slot] = key
            cache.keep(claimant, slot, key, slot)

    for where in interruptions(prepare):
        prepare()
        assert all(on_server[slot] == key for key, slot in cache.items()), where
