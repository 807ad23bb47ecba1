"""A traced function does what the plain one would, when what it reads or writes is Python's."""

import array
import collections
import configparser
import contextvars
import dataclasses
import enum
import functools
import gc
import operator
import sys
import weakref
from types import MappingProxyType, ModuleType, SimpleNamespace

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
    is_data = isinstance(s, Data) and wrap in (np.array, tw.asarray)
    assert f.trace_count == 1 if is_data else f.retrace_reason.startswith("s")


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


def assert_follows(f, change, *args):
    """`f` multiplies by 2 before `change`, and by 7 after it."""
    traced, x = tw.function(f), tw.asarray(1.0)
    assert [float(traced(x, *args)), float(traced(x, *args)), traced.trace_count] == [2, 2, 1]
    change()
    assert float(traced(x, *args)) == 7


class Layers(list):
    gain = 1

    def apply(self, x):
        return x * self.gain


class Options(dict):
    gain = 1
    apply = Layers.apply


class Dotted(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize("kind", [Layers, Options])
def test_a_container_s_subclass_keeps_its_attributes(kind):
    held = kind()
    for f, args in [(lambda x: held.apply(x), ()), (lambda x, given: given.apply(x), (held,))]:
        held.gain = 2
        assert_follows(f, lambda: setattr(held, "gain", 7), *args)
    assert float(tw.grad(lambda pair: pair[0].apply(pair[1]))((held, 1.0))[1]) == 7


def test_a_namedtuple_s_method_reads_a_global(monkeypatch):
    class Pair(collections.namedtuple("Pair", "a")):
        def apply(self, x):
            return x * GAIN

    assert_follows(
        lambda x, pair: pair.apply(x), lambda: monkeypatch.setitem(globals(), "GAIN", 7), Pair(0)
    )


def test_a_dict_whose_items_are_attributes_is_an_argument():
    options = Dotted(gain=2)
    assert_follows(lambda x, given: x * given.gain, lambda: options.update(gain=7), options)


@pytest.mark.parametrize(
    "held",
    [
        collections.UserDict({0: 2}),
        collections.UserList([2]),
        collections.ChainMap({0: 2}),
        array.array("f", [2]),
        np.ma.array([2.0, 3.0], mask=[False, True]),
    ],
    ids=lambda held: type(held).__name__,
)
def test_a_library_s_container_may_change(held):
    assert_follows(lambda x: x * float(held[0]), lambda: operator.setitem(held, 0, 7))


@pytest.mark.parametrize(
    "view, read",
    [
        (MappingProxyType, lambda view: view["gain"]),
        (dict.values, sum),
        (dict.items, lambda view: dict(view)["gain"]),
        (lambda held: held.get, lambda get: get("gain")),
    ],
)
def test_a_view_of_a_dict_may_change(view, read):
    held = {"gain": 2}
    seen = view(held)
    assert_follows(lambda x: x * read(seen), lambda: held.update(gain=7))


def test_settings_of_the_standard_library_may_change():
    parser, gain = configparser.ConfigParser(), contextvars.ContextVar("gain")
    parser["model"] = {"gain": "2"}
    gain.set(2)
    assert_follows(
        lambda x: x * parser.getint("model", "gain"), lambda: parser.set("model", "gain", "7")
    )
    assert_follows(lambda x: x * gain.get(), lambda: gain.set(7))


@pytest.mark.parametrize(
    "read",
    [
        lambda s: getattr(s, "gain", 2),
        lambda s: 7 if hasattr(s, "gain") else 2,
        lambda s: vars(s).get("gain", 2),
    ],
)
def test_an_attribute_may_appear(read):
    s = SimpleNamespace()
    assert_follows(lambda x: x * read(s), lambda: setattr(s, "gain", 7))


def test_a_subclass_may_come_to_hide_an_attribute():
    class Child(Defaulted):
        pass

    s = Child()
    assert_follows(lambda x: x * s.gain, lambda: setattr(Child, "gain", 7))


def test_a_function_s_attribute_may_change():
    def f(x):
        return x * f.gain

    f.gain = 2
    assert_follows(f, lambda: setattr(f, "gain", 7))


def test_a_module_that_the_function_imports_may_change(monkeypatch):
    def f(x):
        from my_settings import gain

        return x * gain

    settings = ModuleType("my_settings")
    settings.gain = 2
    monkeypatch.setitem(sys.modules, "my_settings", settings)
    assert_follows(f, lambda: setattr(settings, "gain", 7))


def test_getattr_of_a_spelt_name_leaves_the_other_attributes_free():
    s = SimpleNamespace(inner=SimpleNamespace(gain=2), history=[])
    f = tw.function(lambda x: x * getattr(s.inner, "gain") + getattr(s, "bias", 0))  # noqa: B009
    for _ in range(3):
        s.history.append(float(f(tw.asarray(1.0))))
    assert (s.history, f.trace_count) == ([2, 2, 2], 1)
    s.inner.gain, s.bias = 7, 1
    assert float(f(tw.asarray(1.0))) == 8


@pytest.mark.parametrize(
    "read",
    [
        lambda s, end: getattr(s, "ga" + end),
        lambda s, end: getattr(s, "ga" + end, 0),
        lambda s, end: getattr(s, "ga{}".format(end)),  # noqa: UP032
        lambda s, end: getattr({"s": s}.get("s", s), f"ga{end}"),
    ],
)
def test_getattr_of_a_computed_name_may_read_any_attribute(read):
    s = SimpleNamespace(gain=2)
    assert_follows(lambda x: x * read(s, "in"), lambda: setattr(s, "gain", 7))
