"""Sizes that a trace does not know: from `tw.shape`, by name, from values, and in loops."""

import copy
import pickle

import numpy as np
import pytest
from einops import array_api as einops

import tensorwire as tw

ROWS = tw.TensorSpec(["batch", "length"])
TABLE = np.arange(24, dtype="float32").reshape(12, 2)


def sample(*shape):
    return np.random.default_rng(0).standard_normal(shape, dtype="float32")


# Each takes the array library, the input, and its two sizes.
USES = {
    "arange": lambda xp, x, b, n: xp.arange(n),
    "arange between": lambda xp, x, b, n: xp.arange(b, 2 * n + 1, 2),
    "arange of floats": lambda xp, x, b, n: xp.arange(0.5, n),
    "slice of a table": lambda xp, x, b, n: xp.asarray(TABLE)[:n] * x[0, :, None],
    "slice from the end": lambda xp, x, b, n: x[..., -(n // 2) :],
    "slice backwards": lambda xp, x, b, n: x[:, n - 2 :: -1],
    "slice and mask": lambda xp, x, b, n: x[x[:, 0] > 0, : n - 1],
    "pad to a multiple": lambda xp, x, b, n: xp.pad(x, ((0, 0), (b, -n % 4))),
    "pad by reflection": lambda xp, x, b, n: xp.pad(x, n, mode="wrap"),
    "tile": lambda xp, x, b, n: xp.tile(x, (n, 2)),
    "eye": lambda xp, x, b, n: xp.eye(n, b, k=b - n),
    "tril": lambda xp, x, b, n: xp.tril(xp.ones((b, n)), k=n - b - 1),
    "triu": lambda xp, x, b, n: xp.triu(x, k=xp.minimum(b, n) - 1),
    "linspace": lambda xp, x, b, n: xp.linspace(0, 1, n),
    "reshape": lambda xp, x, b, n: xp.reshape(x, (n, -1, b)),
    "broadcast": lambda xp, x, b, n: xp.broadcast_to(x, (xp.maximum(b, 2), b, n)),
    "full": lambda xp, x, b, n: xp.full((b * n,), 7.0),
    "a whole shape": lambda xp, x, b, n: xp.ones(xp.shape(x)[::-1]),
    "a product": lambda xp, x, b, n: xp.reshape(x, (xp.prod(xp.shape(x)),)),
    "a count of values": lambda xp, x, b, n: xp.arange(xp.sum(x > 0) + n),
    "a slice by values": lambda xp, x, b, n: x[:, : xp.argmax(x[0]) + 1],
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_size_works_as_it_does_in_numpy(use):
    def f(x):
        return use(tw, x, *tw.shape(x))

    traced = tw.function(f, [ROWS])
    for shape in (2, 5), (3, 7), (4, 9), (1, 2):
        x = sample(*shape)
        expected = use(np, x, *shape)
        for each in traced, f, tw.function(f):
            np.testing.assert_allclose(each(tw.asarray(x)).numpy(), expected, rtol=1e-6)
    assert traced.trace_count == 1


def test_sizes_that_are_known_stay_known_in_the_trace():
    def f(x):
        batch, length, width = tw.shape(x)
        assert tw.reshape(x, (batch, length, 2, width // 2)).shape == (None, None, 2, 3)
        assert x[:, : length - 1, 1:].shape == (None, None, 5)
        assert tw.arange(width).shape == (6,)
        return x

    tw.function(f, [tw.TensorSpec([None, None, 6])])(sample(2, 3, 6))


def test_sizes_from_shapes_leave_a_function_one_plan():
    f = tw.function(lambda x: x[:, : tw.shape(x)[1] - 1] + tw.arange(tw.shape(x)[1])[1:], [ROWS])
    assert "kernel" in f.source(sample(2, 5))


@pytest.mark.parametrize("draw", ["uniform", "normal", "integers", "permutation"])
def test_draws_of_a_traced_size_are_the_eager_ones(draw):
    def f(x):
        size = tw.shape(x)[1]
        args = {"integers": ((size, 2), 9), "permutation": (size,)}.get(draw, ((size, 2),))
        return getattr(tw.random, draw)(*args)

    traced, drawn = tw.function(f, [ROWS]), []
    for each in f, traced:
        tw.random.seed(1)
        drawn.append([each(tw.zeros((2, length))).tolist() for length in (3, 5, 5)])
    assert drawn[0] == drawn[1]
    assert drawn[1][1] != drawn[1][2]


def test_assigning_to_a_slice_of_a_traced_size():
    def f(x):
        y = tw.zeros_like(x)
        y[:, : tw.shape(x)[1] // 2] = 1
        return y

    assert tw.function(f, [ROWS])(sample(1, 5)).tolist() == [[1, 1, 0, 0, 0]]


@pytest.mark.parametrize("tape", ["inside", "outside"])
def test_gradients_pass_through_traced_sizes(tape):
    def loss(x):
        n = tw.shape(x)[1]
        return tw.sum(tw.tile(tw.pad(x[:, : n - 1], ((0, 0), (n, 0))), (n, 1)) ** 2)

    inside = tape == "inside"
    slope = tw.function(tw.grad(loss), [ROWS]) if inside else tw.grad(tw.function(loss, [ROWS]))
    for n in 3, 5, 6:
        x = sample(2, n)
        expected = 2 * n * x * (np.arange(n) < n - 1)
        np.testing.assert_allclose(slope(tw.asarray(x)).numpy(), expected, rtol=1e-5)
    assert not inside or "kernel" in slope.source(x)


def test_a_size_reaches_into_a_loop_and_a_branch():
    def f(x):
        n = tw.shape(x)[1]

        def turn(i, total):
            return i + 1, total + tw.sum(x[:, :i]) + tw.sum(tw.ones(n))

        _, total = tw.while_loop(lambda i, _: i < n, turn, (0, 0.0))
        return tw.cond(total > 0, lambda: tw.full((n,), total), lambda: tw.zeros(n))

    assert tw.function(f, [ROWS])(np.ones((1, 3), "float32")).tolist() == [12] * 3


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x, n: tw.sum(x, axis=n), "axis: this option must be known while tracing"),
        (lambda x, n: x[::n], "step must be known"),
        (lambda x, n: x[: tw.shape(x)], "bound must have rank 0"),
        (lambda x, n: tw.zeros(n / 2), "shape: this option must be known while tracing"),
        (lambda x, n: tw.zeros(n - 9), "non-negative"),
        (lambda x, n: tw.zeros(n // (n - 5)), "has no value: it is floor_divide of 5 and 0"),
        (lambda x, n: tw.arange(n * 2**40 * 2**20 // 2**50), "a size overflows"),
        (lambda x, n: tw.zeros((n * 2**30, 2**30)), "at most 2\\^48 elements"),
    ],
)
def test_only_sizes_may_be_unknown(use, message):
    with pytest.raises(tw.Error, match=message):
        tw.function(lambda x: use(x, tw.shape(x)[1]), [ROWS])(sample(2, 5))


def test_a_name_ties_sizes():
    specs = [ROWS, tw.TensorSpec(["length", None])]
    f = tw.function(lambda x, y: tw.sum(x) + tw.sum(y), specs)
    assert float(f(np.ones((2, 3)), np.ones((3, 4)))) == 18
    message = 'the size "length" is 3 on axis 1 of argument 0, but 4 on axis 0 of argument 1'
    with pytest.raises(tw.InvalidArgumentError, match=message):
        f(np.ones((2, 3)), np.ones((4, 3)))
    with pytest.raises(tw.InvalidArgumentError, match=r'"length" is 3: add: .*\[2, 3\] and'):
        tw.function(lambda x: x + tw.ones(4), [ROWS])(np.ones((2, 3)))
    with pytest.raises(tw.InvalidArgumentError, match=r'must begin with a letter.*got "3"'):
        tw.function(lambda x: x, [tw.TensorSpec(["3"])])(np.ones(3))


OPEN_RESULTS = {
    "nonzero": lambda xp, x: xp.nonzero(x > 0)[1],
    "a mask": lambda xp, x: x[x > 0] * 2,
    "unique": lambda xp, x: xp.sort(xp.unique_values(xp.round(x))),
    "a size of one": lambda xp, x: xp.ones(xp.shape(x[x > 0])[0] + 1),
}


@pytest.mark.parametrize("use", OPEN_RESULTS.values(), ids=OPEN_RESULTS)
def test_a_function_returns_a_size_that_depends_on_values(use):
    for f in tw.function(lambda x: use(tw, x)), tw.function(lambda x: use(tw, x), [ROWS]):
        for x in sample(2, 5), -sample(2, 5), -np.ones((2, 5), "float32"):
            result = f(x)
            assert result.shape == use(np, x).shape
            np.testing.assert_array_equal(result.numpy(), use(np, x))


def test_such_a_function_assigns_and_has_gradients():
    calls, weight = tw.Variable(0), tw.Variable(3.0)

    @tw.function
    def positive(x):
        calls.assign(calls + 1)
        return x[x > 0] * weight

    x = tw.asarray([1.0, -2.0, 4.0])
    with tw.GradientTape() as tape:
        tape.watch(x)
        loss = tw.sum(positive(x))
    slopes = tape.gradient(loss, [x, weight])
    assert [slopes[0].tolist(), float(slopes[1]), int(calls)] == [[3, 0, 3], 5, 1]


def test_a_branch_may_give_a_size_that_depends_on_values():
    f = tw.function(lambda x: tw.cond(x[0] > 0, lambda: x[x > 0], lambda: x))
    assert f(np.float32([1, -1, 2])).tolist() == [1, 2]
    assert f(np.float32([-1, -1, 2])).tolist() == [-1, -1, 2]


def powers(x, count):
    def turn(i, found):
        return i + 1, tw.concat([found, found[-1:] * x])

    return tw.while_loop(lambda i, _: i < count, turn, (0, tw.ones(1)))[1]


def test_a_loop_value_may_grow():
    traced, x = tw.function(powers), tw.asarray(2.0)
    for count in 0, 1, 6:
        assert traced(x, tw.asarray(count)).tolist() == [2**n for n in range(count + 1)]
    assert traced.trace_count == 1

    def total(x):
        return tw.sum(powers(x, 3))

    for slope in tw.grad(tw.function(total)), tw.function(tw.grad(total)):
        assert float(slope(x)) == 1 + 2 * 2 + 3 * 4


def test_a_size_that_grows_is_not_read_as_its_first():
    def f(x):
        def turn(grown, follower):
            return tw.concat([grown, grown]), tw.ones(tw.shape(grown)[0])

        return tw.while_loop(lambda grown, _: tw.shape(grown)[0] < 8, turn, (x, x))

    assert [each.shape for each in tw.function(f)(tw.ones(2))] == [(8,), (4,)]


def test_branches_may_differ_in_a_size_that_the_trace_left_open():
    def fitted(x):
        length = tw.shape(x)[0]
        return tw.cond(length > 5, lambda: x[:5], lambda: tw.pad(x, (0, 5 - length))[:length])

    f = tw.function(fitted, [tw.TensorSpec([None])])
    for length in (3, 5, 8):
        x = np.arange(1, length + 1, dtype="float32")
        np.testing.assert_array_equal(f(x), x[:5], strict=True)
        np.testing.assert_array_equal(tw.grad(lambda x: tw.sum(f(x)))(x), x <= 5)


def test_a_huge_constant_bounds_a_size_but_never_wraps_one():
    def zeros(size):
        return tw.function(lambda x: tw.zeros(size(tw.shape(x)[0])), [ROWS])(np.ones((4, 1)))

    assert zeros(lambda n: tw.minimum(n, 2**63 - 1)).shape == (4,)
    with pytest.raises(OverflowError, match="zeros: a size overflows"):
        zeros(lambda n: n * 2**62 + 2)


def test_a_change_in_place_may_settle_an_unknown_size():
    factors = tw.asarray([1.0, 2.0, 3.0])

    def f(x):
        y = x * 1
        for _ in range(2):
            y *= factors
            y[0] = 5.0
        return y * (x * factors)

    traced = tw.function(f, [tw.TensorSpec([None], tw.float32)])
    assert traced(tw.ones(3)).tolist() == [5, 8, 27]


def filled(xp, x):
    table = xp.asarray(TABLE.copy())
    table[: x.shape[1]] = 0
    return table


def unless_given(xp, x, n=None):
    if n is None:
        _, n = x.shape
    return xp.asarray(TABLE)[None, :n, ..., None]


def asked_elsewhere(xp, x):
    sizes = [xp.shape(x)[at] if n is None else n for at, n in enumerate(list(x.shape))]
    return xp.ones(sizes)[: x.shape[0] or xp.shape(x)[0]]


def asked_and_used(xp, x):
    n = x.shape[1]
    if n is not None:
        xp.zeros(n)
    return xp.asarray(TABLE)[:n]


def asked_first(xp, x):
    n = x.shape[1]
    if n is None:
        return xp.sum(x, axis=1)
    return sum(x[:, at] for at in range(n))


# In each, None would mean something else.
FROM_SHAPE = {
    "an index": lambda xp, x: xp.asarray(TABLE)[x.shape[0]],
    "a slice": lambda xp, x: xp.asarray(TABLE)[slice(*x.shape), 0],
    "a written slice": filled,
    "a default": unless_given,
    "a test elsewhere": asked_elsewhere,
    "a test and a use": asked_and_used,
    "a use only if known": asked_first,
    "eye": lambda xp, x: xp.eye(3, x.shape[-1]),
    "clip": lambda xp, x: xp.clip(x * 9, 0, x.shape[1:][0]),
    "arange": lambda xp, x: xp.arange(1, ((1,) + x.shape + (1,))[2]),  # noqa: RUF005
    "size": lambda xp, x: xp.arange(99)[x.size : x.nbytes],
    "whole shapes": lambda xp, x: xp.zeros(x.shape).size + xp.zeros(x.mT.shape),
    "a narrow dtype": lambda xp, x: x.astype("int8") + x.shape[0],
    "a comparison": lambda xp, x: xp.where(x.shape[0] == 2, x, xp.arange(1) != x.shape[1]),
}


@pytest.mark.parametrize("use", FROM_SHAPE.values(), ids=FROM_SHAPE)
def test_an_unknown_size_from_shape_is_the_size(use):
    traced = tw.function(lambda x: use(tw, x), [ROWS])
    for x in sample(2, 5), sample(3, 4):
        np.testing.assert_allclose(traced(x), use(np, x), rtol=1e-6)
        assert traced(x).dtype.name == use(np, x).dtype.name.replace("float64", "float32")


def test_an_option_that_must_be_known_takes_no_unknown_size_for_its_default():
    for use in tw.fft.fft, tw.sum, lambda x, n: tw.nonzero(x, size=n):
        with pytest.raises(tw.Error, match="must be known while tracing"):
            tw.function(lambda x, use=use: use(x, x.shape[0]), [ROWS])(sample(2, 3))


def test_an_unknown_size_is_none_for_code_that_asks():
    seen = []

    def f(x):
        rows, width = x.shape
        assert rows is None
        first, *_ = x.shape
        assert first is None
        assert copy.deepcopy(x.shape) == pickle.loads(pickle.dumps(x.shape)) == (None, 3)
        assert x.shape[0] is None
        assert x.size is None
        assert [n is None for n in x.shape] == [True, False]
        assert all(n is None or n == given for n, given in zip(x.shape, (2, 3), strict=True))
        assert [at for at, n in enumerate(x.shape) if n is None] == [0]
        assert {shape[0] for shape in (x.shape, (1,))} == {None, 1}
        assert x.shape == tuple(x.shape) == (None, width)
        assert x.shape[0] == (x + 1).shape[0]
        assert f"{x.shape} {x.shape[0]}" == "(None, 3) None"
        assert tw.TensorSpec(list(x.shape)) == tw.TensorSpec([None, 3])
        assert tw.broadcast_shapes(list(x.shape), (1,)) == (None, 3)
        seen.extend([x.shape, x.shape[0]])
        first = tw.function(lambda x, n: x[: n - 1])(x, x.shape[0])
        return tw.ensure_shape(x, (x.shape[0], 3)), first

    traced = tw.function(f, [tw.TensorSpec([None, 3])])
    assert [each.shape for each in traced(sample(2, 3))] == [(2, 3), (1, 3)]
    assert traced(sample(4, 3))[1].shape == (3, 3)
    assert seen == [(None, 3), None]


def test_einops_caches_no_unknown_size_for_another_tensor():
    def f(*tensors):
        flat = [einops.rearrange(x, "a b -> (b a)") for x in tensors]
        return [*flat, einops.reduce(tensors[0], "a b -> b", "sum")]

    x, y = sample(2, 5), sample(3, 4)
    for got, wanted in zip(
        tw.function(f, [tw.TensorSpec([None, None])] * 2)(x, y), f(x, y), strict=True
    ):
        np.testing.assert_allclose(got, wanted, rtol=1e-6)


def test_arithmetic_on_a_shape_leaves_a_function_one_plan():
    f = tw.function(lambda x: x.reshape(x.shape[0] * x.shape[1])[: x.size - 1] * 2, [ROWS])
    assert f(sample(2, 5)).shape == (9,)
    assert "kernel" in f.source(sample(2, 5))


def test_slices_that_mean_a_whole_axis_still_work_beside_unknown_sizes():
    def cut(x, xp, limit=None):
        x = x[:limit] + 0
        count = 2 if x.shape[0] != 1 else 1
        x[:count] += 1
        x[:, 1:] *= 2
        x[1:] = x[:-1]
        key = (slice(None), slice(None, count))
        return x[key][np.newaxis, slice(None), ::-1][:, None, : 1 if xp else None][..., :count]

    traced = tw.function(lambda x: cut(x, tw), [ROWS])
    np.testing.assert_array_equal(traced(sample(2, 3)), cut(sample(2, 3), np))
