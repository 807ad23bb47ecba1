"""A traced function does what the plain one would, when what it reads or writes is Python's."""

import dataclasses
import enum
import functools
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import tensorwire as tw

GAIN = 2


def test_keywords_beside_a_signature_reach_the_function():
    f = tw.function(lambda x, *, scale=1: x * scale, [tw.TensorSpec([None])])
    assert [f([2], scale=10).item(), f([2]).item(), f(x=[2], scale=0.5).item()] == [20, 2, 1]
    skipping = tw.function(lambda x, a=1, b=2: x * a + b, [tw.TensorSpec([None])])
    assert skipping([2], b=5).item() == 7


def test_keywords_keep_their_order():
    f = tw.function(lambda **parts: tw.stack(list(parts.values())))
    assert f(b=tw.asarray(1), a=tw.asarray(2)).tolist() == [1, 2]


@dataclasses.dataclass
class Data:
    gain: object


class Slotted:
    __slots__ = ("gain",)


class Hidden:
    def __init__(self):
        self._values = {}

    gain = property(lambda self: self._values["g"], lambda self, g: self._values.update(g=g))


class Defaulted:
    gain = 2


@pytest.mark.parametrize("make", [SimpleNamespace, lambda: Data(0), Slotted, Hidden, Defaulted])
@pytest.mark.parametrize("wrap", [int, float, np.array, np.float32, tw.asarray])
def test_an_argument_s_attribute_may_change(make, wrap):
    f, s, x = tw.function(lambda x, s: x * s.gain), make(), tw.asarray(1.0)
    if make is not Defaulted:
        s.gain = wrap(2)
    assert [float(f(x, s)), float(f(x, s)), f.trace_count] == [2, 2, 1]
    s.gain = wrap(7)
    assert float(f(x, s)) == 7
    assert f.retrace_reason.startswith("s")


def test_what_changes_in_place_is_seen():
    s = SimpleNamespace(inner=Data([np.ones(1), tw.ones(1), {1}]))
    f = tw.function(lambda s: s.inner.gain[1] * s.inner.gain[0] * len(s.inner.gain[2]))
    results = [f(s).item()]
    s.inner.gain[0][0] = 2
    results.append(f(s).item())
    s.inner.gain[1] *= 3
    results.append(f(s).item())
    s.inner.gain[2].add(2)
    assert [*results, f(s).item()] == [1, 2, 6, 12]


def test_closures_and_globals_may_change(monkeypatch):
    offset = 0

    def helper(x):
        return x * GAIN + offset

    f, x = tw.function(tw.value_and_grad(functools.partial(helper))), tw.asarray(1.0)
    results = [float(f(x)[0])]
    offset = 10
    results.append(float(f(x)[0]))
    monkeypatch.setitem(globals(), "GAIN", 7)
    assert [*results, float(f(x)[0])] == [2, 12, 17]


Mode = enum.Enum("Mode", "TRAIN EVAL")


class Model:
    def __init__(self):
        self.mode, self.losses, self.step = Mode.TRAIN, [], 0
        self.w = tw.Variable(1.0)
        self.optimizer = tw.optim.SGD([self.w], 0.0)
        self.activation = self.scaled

    def scaled(self, x):
        return x * {Mode.TRAIN: 2, Mode.EVAL: 3}[self.mode]

    @tw.function
    def run(self, x):
        self.optimizer.step([x])
        return self.activation(x) * self.w


def test_a_method_is_traced_once_for_each_state_that_it_reads():
    model, x = Model(), tw.asarray(1.0)
    for model.mode in [Mode.TRAIN, Mode.EVAL] * 3:
        model.losses.append(float(model.run(x)))
        model.step += 1
    assert (model.losses, model.run.trace_count) == ([2, 3] * 3, 2)
    model.w = tw.Variable(5.0)
    assert float(model.run(x)) == 15
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_a_function_that_changes_an_object_runs_each_time():
    @tw.function
    def f(x, s):
        s.gain *= 2
        return x * s.gain

    s = Data(1)
    with pytest.warns(RuntimeWarning, match=r"changes s\.gain"):
        assert [int(f(tw.asarray(1), s)) for _ in range(12)] == [2**n for n in range(1, 13)]


def test_changes_to_arguments_reach_the_caller():
    @tw.function
    def f(x, state):
        x *= 3
        state["total"] = state["total"] + x
        state["seen"][:] = [state["seen"][1], x + 1]

    x, w = tw.asarray(1), tw.Variable(0)
    state = {"total": tw.asarray(0), "w": w, "seen": [tw.asarray(0), tw.asarray(0)]}
    f(x, state)
    f(x, state)
    assert [int(t) for t in (x, state["total"], *state["seen"])] == [9, 12, 4, 10]
    assert state["w"] is w
    assert f.trace_count == 1
    with pytest.raises(ValueError, match="passed twice"):
        f(x, {**state, "total": x})


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: x * (y > 0.1),
        lambda x, y: x * (y <= 0.1),
        lambda x, y: x * (y == 0.1),
        lambda x, y: x * ((y != 0.1) & (y < 1)),
        lambda x, y: x * ((y > 0) + (y > 0.1)),
        lambda x, y: x * ((y > 0.1) * 0.3),
        lambda x, y: x * ((y > 0) / 3),
        lambda x, y: tw.where(y > 0.1, x, -x),
    ],
)
@pytest.mark.parametrize("dtype", [tw.float16, tw.float32, tw.float64])
def test_float_arguments_keep_python_s_arithmetic(f, dtype):
    x = tw.ones((), dtype=dtype)
    got, expected = tw.function(f)(x, 0.1000000001), f(x, 0.1000000001)
    assert (got.item(), got.dtype) == (expected.item(), expected.dtype)
