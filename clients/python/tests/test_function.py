import collections
import copy

import numpy as np
import pytest

import tensorwire as tw
from tensorwire import _function


def test_one_trace_for_each_signature():
    f = tw.function(lambda x, scale, times=1: x * scale * times)
    x = tw.asarray([1.0, 2.0])
    assert [f(x, scale).tolist() for scale in (1.0, 0.5)] == [[1, 2], [0.5, 1]]
    assert f(np.ones(2, "float32"), 2.0).tolist() == [2, 2]
    assert f.trace_count == 1
    f(x, 1.0, times=2), f(x, 1.0, times=3), f(x[:1], 1.0), f(x, 1.0, times=2)
    assert f.trace_count == 4


def test_the_trace_cache_is_bounded(session, monkeypatch):
    monkeypatch.setattr(_function, "MOST_TRACES", 4)
    f = tw.function(lambda n: tw.asarray(np.zeros(n, "uint8")) + 1)
    for n in range(100, 120):
        assert f(n).shape == (n,)
    assert session.stats().bytes_in_use == 116 + 117 + 118 + 119


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_float_argument_acts_as_it_does_eagerly(dtype):
    def f(x, rate):
        return x * (1 - rate / 3) + rate

    x = np.array([1, 3, 7], dtype)
    np.testing.assert_array_equal(tw.function(f)(x, 0.1).numpy(), f(x, 0.1), strict=True)


def test_a_changed_capture_traces_again_and_a_variable_does_not():
    captured, v = tw.asarray(1.0), tw.Variable(10.0)
    f = tw.function(lambda: captured + v)
    assert float(f()) == 11
    v.assign(20.0)
    assert (float(f()), f.trace_count) == (21, 1)
    captured += 1
    assert (float(f()), f.retrace_reason) == (22, "captured has changed")


def test_variables_change_in_program_order_through_nested_calls():
    v = tw.Variable(1.0)
    double = tw.function(lambda: v.assign(v * 2))

    @tw.function
    def f(x):
        seen = [v.read_value()]
        v.assign_add(x)
        double()
        seen.append(v.read_value())
        v.assign_sub(1)
        return seen, double()

    for expected in ([1, 8, 14], [14, 34, 66]):
        seen, last = f(tw.asarray(3.0))
        assert [*map(float, seen), float(last)] == expected
    assert float(v) == 66


def test_an_inner_function_captures_from_the_outer_trace():
    outer = tw.function(lambda x: tw.function(lambda y: x * y)(x + 1))
    assert [float(outer(tw.asarray(x))) for x in (2.0, 3.0)] == [6, 12]
    assert float(tw.grad(outer)(3.0)) == 7


def test_results_keep_their_structure():
    Pair = collections.namedtuple("Pair", "left right")
    f = tw.function(lambda tree: {"pair": Pair(tree["x"], tree["x"]), "none": None, "name": "text"})
    result = f({"x": tw.asarray(2)})
    assert (int(result["pair"].left), int(result["pair"].right)) == (2, 2)
    assert (result["none"], result["name"]) == (None, "text")


def test_methods_trace_for_each_instance():
    class Scaler:
        def __init__(self, factor):
            self.factor = tw.Variable(factor)

        @tw.function
        def __call__(self, x):
            return x * self.factor

    assert [float(Scaler(factor)(tw.asarray(2.0))) for factor in (3.0, 4.0)] == [6, 8]


@pytest.mark.parametrize("shape", [(), (2, 4), (2, None), None])
def test_parameter_shapes_read_back_unchanged(shape):
    seen = []

    def f(x):
        seen.append(repr(x))
        return x + 1

    x = np.ones([size or 3 for size in shape or ()], "float32")
    np.testing.assert_array_equal(tw.function(f, [tw.TensorSpec(shape)])(x), x + 1)
    assert seen == [f"Tensor(shape={shape}, dtype=float32)"]


def test_input_signature_checks_each_call():
    f = tw.function(lambda x, y: x[1:] @ y, [tw.TensorSpec([None, None]), tw.TensorSpec([None])])
    assert f([[1, 2], [3, 4]], y=[1, 1]).tolist() == [7]
    with pytest.raises(ValueError, match=r"argument 1 must be float32\[\?\], got float32\[\]"):
        f([[1, 2]], 1)
    with pytest.raises(ValueError, match=r"matmul: .* \[0, 2\] and \[3\]"):
        f([[1, 2]], [1, 2, 3])
    assert f.trace_count == 1


def test_misuse_while_tracing_says_what_to_do():
    x, leaked = tw.asarray(1.0), []
    with pytest.raises(tw.Error, match="make it outside the function"):
        tw.function(lambda x: tw.Variable(x))(x)
    with pytest.raises(tw.Error, match="return it from the function"):
        tw.function(lambda x: x if x > 0 else -x)(x)
    tw.function(lambda x: leaked.append(x + x))(x)
    with pytest.raises(tw.Error, match="return it from the function"):
        leaked[0] + x
    assert float(x + x) == 2


def test_a_failed_step_leaves_its_variables():
    table, steps = tw.Variable([1.0, 2.0]), tw.Variable(0)

    @tw.function
    def step(index):
        steps.assign_add(1)
        table.assign_add(tw.take(table, index))

    step(np.array([1, 0]))
    step(np.array([0, 5]))
    with pytest.raises(
        IndexError, match=r"take: index 5 .*test_function.py:\d+.*left as they were"
    ):
        float(tw.asarray(0.0))
    assert (table.tolist(), int(steps)) == ([3, 3], 1)


def test_unknown_sizes_can_be_used_in_shapes():
    @tw.function(input_signature=[tw.TensorSpec([None, None, 4])])
    def f(x):
        batch, length, _ = tw.shape(x)
        rows = tw.reshape(x, (batch * length, 2, -1))
        return rows, tw.full((length + 1, batch), 7) * (batch - 9), tw.zeros(tw.shape(x))

    for shape in [(2, 3, 4), (1, 5, 4)]:
        x = np.arange(np.prod(shape), dtype="float32").reshape(shape)
        rows, filled, zeros = f(x)
        np.testing.assert_array_equal(rows, x.reshape(-1, 2, 2))
        np.testing.assert_array_equal(filled, np.full((shape[1] + 1, shape[0]), 7 * (shape[0] - 9)))
        assert zeros.shape == shape
    assert f.trace_count == 1


def test_a_copied_model_uses_its_own_weights_and_frees_its_traces(session):
    class Model:
        @tw.function
        def __call__(self, x):
            return x * self.w

    original = Model()
    original.w = tw.Variable(2.0)
    assert float(original(1.0)) == 2
    for duplicate in (copy.copy(original), copy.deepcopy(original)):
        duplicate.w = tw.Variable(5.0)
        assert float(duplicate(1.0)) == 5
    del original, duplicate
    assert session.stats().live_tensors == 0


def test_a_variable_stays_itself_under_an_input_signature():
    v = tw.Variable([1.0, 2.0])
    f = tw.function(lambda x: x.assign_add(1.0), [tw.TensorSpec([None])])
    f(v)
    assert v.tolist() == [2, 3]
    with pytest.raises(ValueError, match="shapes must agree"):
        f(tw.Variable(1.0))


def test_integer_arguments_must_fit_their_spec():
    f = tw.function(lambda x: x, [tw.TensorSpec([1], tw.uint8)])
    assert f([3]).tolist() == [3]
    with pytest.raises(OverflowError):
        f(np.array([256]))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x, outer: outer.__iadd__(1), "cannot write to a tensor from outside"),
        (lambda x, _: float(tw.sum(x)), "while its function is traced"),
        (lambda x, _: tw.sum(x, axis=tw.shape(x)), "^sum: axis: this option must be known"),
        (lambda x, _: tw.reshape(x, (None, -1)), r"take it from tw.shape"),
    ],
)
def test_what_tracing_cannot_do_is_named(f, message):
    outer = tw.asarray(1.0)
    with pytest.raises(tw.Error, match=message):
        tw.function(lambda x: f(x, outer), [tw.TensorSpec([None])])([1.0])
    assert float(outer) == 1
