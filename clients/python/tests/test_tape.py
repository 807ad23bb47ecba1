import numpy as np
import pytest

import tensorwire as tw


@pytest.fixture(params=["eager", "traced"])
def run(request):
    """Runs a function of tensors either way, and gives its results as lists."""

    def plain(value):
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return value if value is None else value.tolist()

    def run(f, *args):
        f = tw.function(f) if request.param == "traced" else f
        return plain(f(*(tw.asarray(np.float64(arg)) for arg in args)))

    return run


def gradient_of(f, **options):
    def differentiate(*xs):
        with tw.GradientTape() as tape:
            tape.watch(xs)
            y = f(*xs)
        return tape.gradient(y, xs, **options)

    return differentiate


@pytest.mark.parametrize(
    ("product", "da", "db"),
    [
        (lambda a, b: a @ b, [[24, 15, 6]] * 3, [[12] * 3, [15] * 3, [18] * 3]),
        (lambda a, b: a @ b.T, [[18, 15, 12]] * 3, [[12, 15, 18]] * 3),
        (lambda a, b: a.T @ b, [[24] * 3, [15] * 3, [6] * 3], [[6] * 3, [15] * 3, [24] * 3]),
        (lambda a, b: a.T @ b.T, [[18] * 3, [15] * 3, [12] * 3], [[6, 15, 24]] * 3),
    ],
)
def test_matmul_matches_tensorflow(run, product, da, db):
    a = np.arange(1, 10).reshape(3, 3)
    assert run(gradient_of(product), a, 10 - a) == [da, db]


def test_awkward_points(run):
    assert run(gradient_of(tw.div_no_nan), 2, 0) == [0, 0]
    assert run(gradient_of(tw.nn.relu), [-1, 0, 1]) == [[0, 0, 1]]
    assert run(gradient_of(tw.abs), [-1, 0, 1]) == [[-1, 0, 1]]
    assert run(gradient_of(tw.max), [3, 1, 3]) == [[0.5, 0, 0.5]]
    assert run(gradient_of(tw.maximum), 1, 1) == [1, 0]


def test_targets_add_up_and_take_output_gradients(run):
    def two(x):
        return [x * x, 3 * x]

    assert run(gradient_of(two), [1, 2]) == [[5, 7]]
    assert run(gradient_of(two, output_gradients=[np.array([10, 100]), None]), [1, 2]) == [
        [23, 403]
    ]
    with pytest.raises(tw.Error, match=r"target's shape \[2\], got \[3\]"):
        run(gradient_of(tw.exp, output_gradients=np.ones(3)), [1, 2])


def test_unconnected_sources(run):
    def second(x, y):
        return tw.raw.identity_n([x, y])[1]

    assert run(gradient_of(second), 1, 1) == [None, 1]
    assert run(gradient_of(second, unconnected="zero"), [1, 2], 1) == [[0, 0], 1]
    assert run(gradient_of(lambda x: tw.stop_gradient(x) * 2), 1) == [None]
    assert run(gradient_of(lambda x: tw.astype(tw.astype(x, tw.int32), tw.float32)), 1) == [None]


def test_sources_may_be_intermediates_or_targets(run):
    def f(x):
        with tw.GradientTape() as tape:
            tape.watch(x)
            middle = x * x
            y = middle * 5
        return tape.gradient(y, [x, middle, y])

    assert run(f, 3) == [30, 5, 1]


def test_nested_tapes(run):
    cube = tw.grad(lambda x: x * x * x)
    assert run(lambda x: [cube(x), tw.grad(cube)(x), tw.grad(tw.grad(cube))(x)], 2) == [12, 12, 6]


def test_only_a_persistent_tape_gives_a_second_gradient():
    x = tw.Variable(3.0)
    with tw.GradientTape(persistent=True) as kept, tw.GradientTape() as once:
        y = x * x
        z = y * y
    assert [float(kept.gradient(target, x)) for target in (y, z, y)] == [6, 108, 6]
    assert float(once.gradient(z, x)) == 108
    with pytest.raises(RuntimeError, match="make it persistent"):
        once.gradient(y, x)


def test_gradients_keep_their_sources_nesting_and_dtypes():
    sources = {
        "w": [tw.Variable([1.0, 2.0])],
        "b": (tw.Variable(np.float64(3)),),
        "n": tw.Variable(1),
    }
    with tw.GradientTape() as tape:
        y = sources["w"][0] * sources["b"][0] * sources["n"]
    found = tape.gradient(y, sources)
    assert (found["w"][0].tolist(), found["w"][0].dtype) == ([3, 3], tw.float32)
    assert (found["b"][0].tolist(), found["b"][0].dtype) == (3, tw.float64)
    assert found["n"] is None


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_a_variable_is_differentiated_at_each_read_and_not_through_assignment(wrap):
    v, x = tw.Variable(2.0), tw.asarray(5.0)

    def f(x):
        before = v * v
        v.assign(x)
        return before + v * v

    with tw.GradientTape() as tape:
        tape.watch(x)
        y = wrap(f)(x)
    dv, dx = tape.gradient(y, [v, x])
    assert (float(y), float(dv), dx) == (29, 14, None)


def test_an_unknown_size_that_turns_out_to_be_one_broadcasts_back():
    vector = tw.TensorSpec([None, 2])
    f = tw.function(gradient_of(lambda x, y: x * y), [vector, vector])
    one, three = np.array([[1, 2]], "float32"), np.arange(6, dtype="float32").reshape(3, 2)
    assert [g.tolist() for g in f(one, three)] == [[[6, 9]], [[1, 2]] * 3]
    assert [g.tolist() for g in f(three, one)] == [[[1, 2]] * 3, [[6, 9]]]
    assert [g.tolist() for g in f(three, three)] == [three.tolist()] * 2
    assert f.trace_count == 1


def test_a_tape_holds_only_what_gradients_need(session):
    x = tw.asarray(np.ones(1000, "float32"))
    with tw.GradientTape() as tape:
        tape.watch(x)
        y = x
        for _ in range(50):
            y = y * 0.5 + 1
            tw.exp(y)
    assert session.stats().bytes_in_use == 2 * 4000
    np.testing.assert_array_equal(tape.gradient(y, x), np.full(1000, 0.5**50, "float32"))


def test_grad_counts_a_repeated_argument_once():
    x = tw.asarray(3.0)
    (value, aux), (first, second) = tw.value_and_grad(
        lambda a, b: (a * a * b, "aux"), (0, 1), True
    )(x, x)
    assert (float(value), aux, float(first), float(second)) == (27, "aux", 18, 9)


def test_the_checker_rejects_a_slightly_wrong_gradient():
    def nearly_exp(x):
        return 0.999 * tw.exp(x) + 0.001 * tw.stop_gradient(tw.exp(x))

    with pytest.raises(tw.GradientCheckError, match="order 1"):
        tw.check_gradients(nearly_exp, [np.array([0.3, 1.0])])

    def right_only_at_first_order(x):
        fixed = tw.stop_gradient(x)
        return tw.exp(fixed) * (1 + x - fixed)

    tw.check_gradients(right_only_at_first_order, [np.array([0.3, 1.0])])
    with pytest.raises(tw.GradientCheckError, match="order 2"):
        tw.check_gradients(right_only_at_first_order, [np.array([0.3, 1.0])], order=2)


def test_watching_late_does_not_reach_back(session):
    a, b = tw.asarray(2.0), tw.asarray(3.0)
    with tw.GradientTape() as tape:
        tape.watch(a)
        y = (a + 1) * b
        session.sync()
        tape.watch(b)
    da, db = tape.gradient(y, [a, b])
    assert (float(da), db) == (3, None)


def test_a_refused_output_gradient_does_not_spend_the_tape():
    v = tw.Variable([1.0, 2.0])
    with tw.GradientTape() as tape:
        pass
    with pytest.raises(ValueError, match="target's shape"):
        tape.gradient(v, v, np.ones(3))
    assert tape.gradient(v, v).tolist() == [1, 1]


def test_tapes_of_nearly_one_structure_each_get_their_own_gradient():
    def gradient(x, y, first, second, source, seed):
        tensors = {"x": tw.asarray(x), "y": tw.asarray(y)}
        with tw.GradientTape() as tape:
            tape.watch(tensors)
            z = tensors[first] * tensors[second]
        found = tape.gradient(z, tensors[source], seed)
        return None if found is None else float(found)

    for x, y in [(2.0, 3.0), (5.0, 7.0)]:
        assert gradient(x, y, "x", "y", "x", None) == y
        assert gradient(x, y, "x", "y", "y", None) == x
        assert gradient(x, y, "x", "x", "x", None) == 2 * x
        assert gradient(x, y, "x", "x", "y", None) is None
        assert gradient(x, y, "x", "y", "x", x) == x * y
