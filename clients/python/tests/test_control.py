import numpy as np
import pytest

import tensorwire as tw

BOTH_WAYS = pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])


@BOTH_WAYS
def test_only_the_chosen_branch_runs(wrap):
    evens, odds, table = tw.Variable(0), tw.Variable(10), tw.asarray([5, 6])

    def even(i):
        evens.assign_add(1)
        return {"value": tw.take(table, i)}

    def odd(i):
        odds.assign_add(evens)
        return {"value": -1}

    f = wrap(lambda i: tw.cond(i < 2, even, odd, i))
    assert [int(f(tw.asarray(i))["value"]) for i in (1, 0, 9)] == [6, 5, -1]
    assert (int(evens), int(odds)) == (2, 12)


@BOTH_WAYS
def test_nested_loops_carry_values_and_variables(wrap):
    visits = tw.Variable(0)

    def inner(j, total):
        visits.assign_add(1)
        return j + 1, total + j

    def outer(i, total):
        return i + 1, tw.while_loop(lambda j, _: j < i, inner, (0, total))[1]

    f = wrap(lambda n: tw.while_loop(lambda i, _: i < n, outer, (0, 0))[1])
    assert [int(f(tw.asarray(n))) for n in (5, 0)] == [sum(sum(range(i)) for i in range(5)), 0]
    assert int(visits) == 10


@BOTH_WAYS
def test_a_loop_is_differentiated_to_any_order_and_forwards(wrap, session):
    def fifth_power(x):
        return tw.while_loop(lambda i, _: i < 4, lambda i, y: (i + 1, y * x), (0, x))[1]

    derivative, found = fifth_power, []
    for _ in range(3):
        derivative = tw.grad(derivative)
        found.append(float(wrap(derivative)(tw.asarray(2.0))))
    assert found == [80, 160, 240]
    assert float(tw.jvp(wrap(fifth_power), [2.0], [3.0])[1]) == 240
    assert session.stats().bytes_in_use == 0


def test_a_fault_in_a_loop_names_its_op_and_spares_the_variables():
    count, table = tw.Variable(0), tw.asarray([1, 1, 1])

    def body(i):
        count.assign_add(1)
        return i + tw.take(table, i)

    with pytest.raises(IndexError, match=r"^take: index 3 .*test_control.py"):
        int(tw.function(lambda: tw.while_loop(lambda i: i < 9, body, 0))())
    assert int(count) == 0


def test_an_endless_loop_leaves_the_server_serving(server):
    other = tw.connect(server.url, timeout=2)
    tw.function(lambda: tw.while_loop(lambda i: i >= 0, lambda i: i * 1, 0))()
    with pytest.raises(TimeoutError):
        other.sync()
    with tw.connect(server.url, timeout=30):
        assert int(tw.add(1, 2)) == 3
    other.close()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (
            lambda x: tw.cond(x[0] > 0, lambda: x, lambda: x[0]),
            r"must be float32\[2\], got float32\[\]",
        ),
        (lambda x: tw.cond(x[0] > 0, lambda: x, lambda: (x, x)), "same nesting"),
        (lambda x: tw.cond(x > 0, lambda: x, lambda: x), "predicate must have rank 0"),
        (
            lambda x: tw.while_loop(lambda x: tw.all(x > 0), lambda x: tw.stack([x, x]), x),
            "loop value 0",
        ),
        (lambda x: x if x[0] > 0 else -x, "use tw.cond, tw.while_loop or tw.where"),
    ],
)
def test_misuse_is_named(f, message):
    with pytest.raises(tw.Error, match=message):
        tw.function(f)(tw.ones(2))


def test_forward_tangents_add_up_and_nest():
    x, unrelated = tw.asarray(1.0), tw.asarray(2.0)
    with tw.ForwardAccumulator(x, 3.0) as accumulator:
        accumulator.watch(x, 10.0)
        accumulator.watch(x, 11.0)
        y, z = 3 * x, unrelated * 2
    assert [float(accumulator.jvp(x)), float(accumulator.jvp(y)), accumulator.jvp(z)] == [
        24,
        72,
        None,
    ]
    second = tw.jvp(lambda x: tw.jvp(lambda x: x * x * x, [x], [1.0])[1], [2.0], [1.0])
    assert list(map(float, second)) == [12, 12]
    with pytest.raises(ValueError, match=r"tangent must be float32\[\]"):
        tw.ForwardAccumulator(x, [1.0, 2.0])


@BOTH_WAYS
def test_forward_over_reverse_gives_a_hessian_product(wrap):
    a = np.array([[1.0, 2.0], [3.0, 4.0]])
    f = wrap(lambda x, v: tw.jvp(tw.grad(lambda x: x @ a @ x), [x], [v])[1])
    assert (
        f(tw.asarray(np.ones(2)), tw.asarray(np.array([1.0, -2.0]))).tolist()
        == ((a + a.T) @ [1, -2]).tolist()
    )


@BOTH_WAYS
def test_a_custom_gradient_replaces_the_true_one(wrap):
    @tw.custom_gradient
    def passing(x, scale):
        return tw.exp(x) * scale, lambda upstream: (upstream, None)

    value, (dx, dscale) = wrap(tw.value_and_grad(passing, (0, 1)))(tw.asarray(0.0), tw.asarray(5.0))
    assert (float(value), float(dx), float(dscale)) == (5, 1, 0)
    wrong = tw.custom_gradient(lambda x: (x, lambda upstream: tw.ones(3)))
    with pytest.raises(ValueError, match=r"custom_gradient: gradient 0 must be float32\[\]"):
        wrap(wrong)(tw.asarray(0.0))


def test_a_null_gradient_says_why():
    unwatched, idle, whole = tw.asarray(1.0), tw.Variable(1.0), tw.Variable(1)
    blocked, aside, used = tw.Variable([1.0, 2.0]), tw.Variable(1.0), tw.Variable(1.0)
    with tw.GradientTape() as tape:
        _ = aside * 2
        y = used * unwatched * whole * tw.argmax(blocked * 2)
    sources = [unwatched, idle, whole, blocked, aside, used]
    tape.gradient(y, sources)
    no_path = "no recorded op leads from it to the target"
    assert [tape.why_none(source) for source in sources] == [
        "the tape was not watching it",
        "it was not read while the tape was recording",
        "its dtype, int64, has no gradients",
        f"{no_path}; it flows into argmax, which passes no gradient",
        no_path,
        None,
    ]


def test_a_retrace_names_its_cause():
    f = tw.function(lambda params, training: params["w"][0])
    f({"w": [tw.ones(2)]}, True)
    assert f.retrace_reason is None
    f({"w": [tw.ones(2)]}, False)
    assert f.retrace_reason == "training was True and is now False"
    f({"w": [tw.ones(3)]}, False)
    assert f.retrace_reason.startswith("params['w'][0] was a float32 tensor of shape (2,) and")


@BOTH_WAYS
def test_in_place_operators_stay_inside_a_body_or_branch(wrap):
    def body(i, total):
        i += 1
        total += 10
        return i, total

    def f(z):
        return (
            *tw.while_loop(lambda i, _: i < 3, body, (z, z)),
            *tw.cond(z == 0, body, body, z, z),
            z,
        )

    assert list(map(int, wrap(f)(tw.asarray(0)))) == [3, 30, 1, 10, 0]


def test_a_branch_can_guard_against_an_empty_batch():
    @tw.function(input_signature=tw.TensorSpec([None]))
    def greatest(x):
        return tw.cond(tw.shape(x)[0] > 0, lambda: tw.max(x), lambda: -1.0)

    assert [float(greatest(x)) for x in ([], [2, 5])] == [-1, 5]


def test_gradients_pass_through_a_function_with_a_mask():
    f = tw.function(lambda x: tw.sum(x[x > 0] ** 2))
    assert tw.grad(f)(np.array([3.0, -2.0, 1.0])).tolist() == [6, 0, 2]
    assert float(tw.jvp(f, [np.array([1.0, -2.0])], [np.ones(2)])[1]) == 2
