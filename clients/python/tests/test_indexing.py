"""`tensor[key]` and item assignment, against NumPy."""

import numpy as np
import pytest

import tensorwire as tw

SHAPE = (4, 3, 5, 2)
X = np.random.default_rng(0).uniform(-1, 1, SHAPE)
ROWS = np.array([3, -1, 0, 3])
COLUMNS = np.array([[1], [-2], [0]], "int32")

KEYS = [
    (),
    -1,
    np.s_[1:, None, ::-2, ..., 0],
    np.s_[3:1, 10**30 :: -(10**30)],
    np.s_[..., None],
    np.array(2),
    ROWS,
    [],
    np.s_[ROWS, COLUMNS],
    np.s_[::2, COLUMNS, ROWS, 1:],
    np.s_[ROWS, 1, ROWS],
    np.s_[ROWS, :2, ROWS],
    np.s_[1, :, ROWS],
    np.s_[:, COLUMNS, None, ROWS],
    np.s_[:, COLUMNS, ROWS, ..., 1],
    X > 0,
    X > 9,
    X[:, 0, 0, 0] > 0,
    np.s_[1:, X[0, :, :, 0] > 0, ::-1],
    np.s_[2, :, X[0, 0] > 0],
    np.s_[np.array([True, False, False, True]), :, np.array([4, 1])],
    np.s_[np.eye(4, 3, dtype=bool), np.array([4, 1, 1]), 0],
    np.s_[np.array([True, False, False, True]), :, np.arange(5) % 3 == 1],
    np.s_[np.arange(4) == 2, np.array([True, False, True])],
    np.s_[np.arange(4) == 2, np.zeros(3, bool)],
    np.s_[X[:, :, 0, 0] > 0, 1:4],
    np.s_[None, ..., 1:9:2, -1:],
    True,
    np.s_[:, np.array(False), 1],
]

keys = pytest.mark.parametrize("key", KEYS, ids=map(str, range(len(KEYS))))
modes = pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])


def on_server(key):
    items = key if isinstance(key, tuple) else (key,)
    return tuple(tw.asarray(item) if isinstance(item, np.ndarray) else item for item in items)


def assigned(x, key, value):
    result = x.copy() if isinstance(x, np.ndarray) else tw.asarray(x, copy=True)
    result[key] = value
    return result


def assert_equal(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


@keys
def test_reads_as_numpy_does(key):
    x = tw.asarray(X)
    assert_equal(x[on_server(key)], X[key])
    assert_equal(tw.function(lambda x: x[key])(x), X[key])
    for_any_size = tw.function(lambda x: x[key], [tw.TensorSpec([None] * 4, tw.float64)])
    assert_equal(for_any_size(x), X[key])


@keys
@modes
def test_assigns_as_numpy_does(key, wrap):
    x, whole = tw.asarray(X), np.arange(X[key].size, dtype="float64").reshape(X[key].shape)
    assign = wrap(lambda x, value: assigned(x, on_server(key), value))
    last_axis = whole[(0,) * (whole.ndim - 1)] if whole.size else np.ones(1)
    for value in [whole, last_axis, 0.1]:
        given = value if isinstance(value, float) else tw.asarray(value)
        assert_equal(assign(x, given), assigned(X, key, value))


@pytest.mark.parametrize("key", [KEYS[2], KEYS[9], KEYS[11], KEYS[18]], ids=range(4))
def test_gradients(key):
    x, key = tw.asarray(X), on_server(key)
    tw.check_gradients(lambda x: x[key], [x], order=2)
    for value in [x[key] * 2, x[0, 0, 0, 0]]:
        tw.check_gradients(lambda x, value: assigned(x, key, value), [x, value], order=2)


def test_a_mask_reads_inside_a_trace():
    total = tw.function(lambda x: tw.sum(x[x > 0]))
    for x in [X, -X]:
        assert float(total(tw.asarray(x))) == pytest.approx(x[x > 0].sum())


def test_aliases_see_an_assignment_and_slices_do_not():
    x = tw.zeros((2, 2), dtype=tw.int32)
    alias, row = x, x[0]
    x[0, 1] = 7.9
    x[1] += 2
    assert_equal(alias, np.array([[0, 7], [2, 2]], "int32"))
    assert_equal(row, np.zeros(2, "int32"))


@modes
def test_a_variable_is_assigned(wrap):
    variable = tw.Variable(np.zeros(3))

    def bump(at):
        variable[at] += 1

    for at in [0, 2, 2]:
        wrap(bump)(tw.asarray(at))
    assert_equal(variable, np.array([1.0, 0, 2]))


def test_moving_indices_cost_no_round_trips(session):
    x = tw.zeros((50, 4))

    def step(at):
        x[at, 1:] = x[at + 1 : at + 4, 0] + 1
        x[at : at + 2] = at

    step(0)
    before = session.stats().round_trips
    for at in range(1, 20):
        step(at)
    assert session.stats().round_trips - before <= 1


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (4, "index 4 is out of range for an axis of size 4"),
        (np.s_[ROWS, ROWS], "index 3 is out of range for an axis of size 3"),
        (np.s_[..., 0, ...], "only one ellipsis"),
        ((0,) * 5, "at most 4 indices, got 5"),
        (np.ones(3, "bool"), r"a mask of shape \[3\] cannot index"),
        (1.0, "got float"),
        ("a", "got str"),
    ],
)
def test_bad_keys_raise_index_errors(key, message):
    with pytest.raises(IndexError, match=message):
        tw.asarray(X)[on_server(key)].numpy()
    with pytest.raises(IndexError, match=message):
        assigned(tw.asarray(X), key, 0).numpy()


def test_a_refused_assignment_changes_nothing():
    x = tw.asarray(X)
    with pytest.raises(ValueError, match=r"\[3\] must broadcast to \[3, 5, 2\]"):
        x[0] = [1, 2, 3]
    with pytest.raises(IndexError, match="index 9 is out of range"):
        x[[0, 9]] = 1
    assert_equal(x, X)


def test_ints_and_lists_fail_at_the_call_once_the_op_is_prepared():
    x = tw.asarray(X)
    for good, bad in [(0, -5), (0, 10**30), ([0, 1], [0, 4]), (np.s_[..., 1], np.s_[..., 2])]:
        x[good] = x[good]
        with pytest.raises(IndexError, match="out of range"):
            x[bad]
        with pytest.raises(IndexError, match="out of range"):
            x[bad] = x[good]
    assert_equal(x, X)


def test_a_deferred_session_keeps_a_tensor_whose_assignment_is_refused(session):
    with tw.connect(session.url, check="deferred"):
        x = tw.asarray(X) + 0
        with pytest.raises(IndexError, match="index 4 is out of range"):
            x[4] = 1
        assert_equal(x, X)


def test_masks_must_pick_equally_many():
    x, key = tw.asarray(X), (np.arange(4) < 2, np.ones(3, bool))
    for given in key, on_server(key):
        with pytest.raises(ValueError, match=r"same number|broadcast together"):
            x[given]


def test_an_assigned_list_keeps_its_precision():
    assert_equal(assigned(tw.asarray(X), 0, [0.1, 0.2]), assigned(X, 0, [0.1, 0.2]))


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_assigning_a_few_elements_along_several_axes(wrap):
    random, array = np.random.default_rng(0), np.arange(3 * 5 * 9 * 8.0).reshape(3, 5, 9, 8)
    items = [0, -2, slice(None), slice(1, 2), slice(None, None, -4), slice(2, 2), None]
    for _ in range(25):
        key = tuple(items[at] for at in random.integers(0, len(items), random.integers(2, 5)))
        value = random.standard_normal(array[key].shape)

        def assigned(x, value, key=key):
            x = tw.asarray(x, copy=True)
            x[key] = value
            return x

        expected = array.copy()
        expected[key] = value
        np.testing.assert_array_equal(wrap(assigned)(array, value), expected, str(key))
        gradient = tw.grad(lambda value, f=assigned: tw.sum(f(array, value) * array))(value)
        np.testing.assert_array_equal(gradient, array[key], str(key))
