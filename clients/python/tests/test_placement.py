"""Placement, on a second CPU device, which has buffers, kernels and threads of its own."""

import threading
import warnings

import numpy as np
import pytest
from conftest import running_server

import tensorwire as tw

FIRST, SECOND = "/task:0/device:CPU:0", "/task:0/device:CPU:1"
M = np.float32([[1, 2], [3, 4]])


@pytest.fixture(scope="module")
def server():
    with running_server("--cpu-devices", "2") as process:
        yield process


def ran(work):
    """The devices that computed, and the transfers as (from, to, how often)."""
    with tw.profile() as profile:
        kept = work()
    del kept
    moves = [k for k in profile.kernels if k.name.startswith("transfer")]
    return (
        {k.device for k in profile.kernels if k not in moves},
        [(k.name.split()[-1], k.device, k.calls) for k in moves],
    )


def test_an_op_follows_its_argument_then_its_scope_then_its_inputs():
    assert tw.devices()[:2] == [FIRST, SECOND]
    x = tw.asarray(M)
    with tw.device("cpu:1"):
        y = x @ x
        assert (y.device, tw.asarray(M).device, tw.arange(3).device) == (SECOND,) * 3
        assert tw.zeros(2, device="CPU:0").device == FIRST
        with tw.device(None):
            assert (x + 1).device == FIRST
    assert [t.device for t in (x, x + 1.0, y + 1.0, x + y, y + M)] == [FIRST] * 2 + [SECOND] * 3
    assert y.numpy().tolist() == [[7, 10], [15, 22]]
    assert y.debug_info()["device"] == SECOND
    assert ran(lambda: tw.exp(y) + 1) == ({SECOND}, [])


def test_a_scope_belongs_to_its_thread():
    made = []
    with tw.device("CPU:1"):
        thread = threading.Thread(target=lambda: made.append(tw.ones(1)))
        thread.start()
        thread.join()
    assert made[0].device == FIRST


def test_moving_a_tensor():
    x = tw.asarray(M)
    big = np.arange(5 << 20, dtype=np.int32)
    for moved in (x.to_device("CPU:1"), tw.asarray(x, device=SECOND), tw.asarray(M, device=SECOND)):
        assert (moved.device, moved.debug_info()["device"]) == (SECOND, SECOND)
        np.testing.assert_array_equal(moved, M)
    assert tw.astype(x, tw.int8, device="CPU:1").device == SECOND
    np.testing.assert_array_equal(tw.asarray(big, device="CPU:1").to_device("CPU:0"), big)
    with pytest.raises(ValueError, match="copy=False"):
        tw.asarray(x, device="CPU:1", copy=False)
    with pytest.raises(tw.NotFoundError, match=r"no device 'CPU:2'; the server has CPU:0, CPU:1"):
        x.to_device("CPU:2")


def test_a_mirror_is_made_once_freed_with_its_tensor_and_never_stale(session):
    x = tw.ones(4096)

    def twice():
        with tw.device("CPU:1"):
            return float(tw.sum(x)), float(tw.max(x))

    assert ran(twice) == ({SECOND}, [("CPU:0", SECOND, 1)])
    assert (x.device, session.stats().bytes_in_use) == (FIRST, 2 * 16384)
    x += 1
    assert twice() == (8192, 2)
    x = None
    assert session.stats().bytes_in_use == 0


def test_variables_and_written_tensors_stay_on_their_device():
    v, t = tw.Variable(tw.asarray(M, device="CPU:1")), tw.asarray(M)
    with tw.device("CPU:0"):
        v.assign_add(1)
        tw.function(lambda: v.assign_add(1))()
    with tw.device("CPU:1"):
        t += 1
    assert [x.debug_info()["device"] for x in (v, t)] == [v.device, t.device] == [SECOND, FIRST]
    np.testing.assert_array_equal(v, M + 2)
    assert ran(lambda: v * 2) == ({SECOND}, [])


def test_a_function_runs_where_its_scope_or_its_inputs_say():
    f = tw.function(lambda x: x @ x + tw.ones(2, device=x.device))
    x, y = tw.asarray(M), tw.asarray(M, device="CPU:1")
    assert ran(lambda: f(x)) == ({FIRST}, [])
    assert ran(lambda: f(y)) == ({SECOND}, [])
    with tw.device("CPU:1"):
        assert ran(lambda: f(x)) == ({SECOND}, [("CPU:0", SECOND, 1)])
    assert (f(x).device, f(y).device) == (FIRST, SECOND)


def crossing(x, w):
    with tw.device("CPU:1"):
        h = tw.tanh(x @ w)
    return tw.sum(h.to_device("CPU:0") * x), h


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_scopes_inside_a_function_and_gradients_across_them(wrap):
    a, b = M / 8, M.T / 8
    x, w = tw.asarray(a), tw.asarray(b, device="CPU:1")
    assert [t.device for t in wrap(crossing)(x, w)] == [FIRST, SECOND]
    assert ran(lambda: wrap(crossing)(x, w))[0] == {FIRST, SECOND}
    inner = a * (1 - np.tanh(a @ b) ** 2)
    expected = np.tanh(a @ b) + inner @ b.T, a.T @ inner
    outside = tw.grad(wrap(crossing), argnums=(0, 1), has_aux=True)(x, w)[0]
    inside = wrap(tw.grad(crossing, argnums=(0, 1), has_aux=True))(x, w)[0]
    assert [g.debug_info()["device"] for g in outside] == [FIRST, SECOND]
    np.testing.assert_allclose([outside, inside], [expected] * 2, rtol=1e-5)
    tangent = tw.jvp(lambda x: wrap(crossing)(x, w)[0], [x], [tw.ones_like(x)])[1]
    np.testing.assert_allclose(tangent, expected[0].sum(), rtol=1e-5)


def test_loops_and_measured_ops_run_on_their_device():
    y = tw.asarray(M, device="CPU:1")
    doubled = tw.function(lambda x: tw.while_loop(lambda x: tw.sum(x) < 50, lambda x: x * 2, [x]))
    assert ran(lambda: (doubled(y), tw.nonzero(y))) == ({SECOND}, [])
    np.testing.assert_array_equal(doubled(y)[0], M * 8)


def test_copies_can_warn(server):
    with tw.connect(server.url, copies="warn"):
        x, y = tw.asarray(M), tw.asarray(M, device="CPU:1")
        with pytest.warns(RuntimeWarning, match="add: runs on CPU:1, but input 0 is on CPU:0") as w:
            total = x + y
        assert w[0].filename == __file__
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            np.testing.assert_array_equal(total + x.to_device("CPU:1"), 3 * M)


def test_copies_can_be_refused(server):
    with tw.connect(server.url, copies="refuse"):
        x, y = tw.asarray(M), tw.asarray(M, device="CPU:1")
        with pytest.raises(tw.InvalidArgumentError, match=r"input 0 is on CPU:0.*to_device"):
            x @ y
        np.testing.assert_array_equal(y * tw.sum(x) + M, 11 * M)
        gradient = tw.grad(lambda x: tw.sum(x.to_device("CPU:1") * y))(x)
        np.testing.assert_array_equal(gradient + x, 2 * M)


def test_the_server_sets_the_default_device(start_server):
    with tw.connect(start_server("--cpu-devices", "2", "--device", "cpu:1").url):
        assert (tw.ones(2).device, tw.asarray(M).debug_info()["device"]) == (SECOND, SECOND)
        assert (tw.asarray(M, device="CPU:0") + 1).device == FIRST


def test_a_scope_around_the_first_draw_does_not_move_later_ones():
    with tw.device("CPU:1"):
        first = tw.random.normal((3,))
    later = tw.random.normal((3,)), tw.nn.dropout(tw.ones(3), 0.5)
    assert [x.device for x in (first, *later)] == [SECOND, FIRST, FIRST]


def test_draws_and_assigned_lists_are_not_refused_as_copies(server):
    with tw.connect(server.url, copies="refuse"):
        tw.random.seed(0)
        x = tw.asarray(M, device="CPU:1")
        for drop in (tw.nn.dropout, tw.function(tw.nn.dropout)):
            np.testing.assert_array_equal(drop(x, 0.0), M)
        x[0] = [5, 6]
        np.testing.assert_array_equal(x, [[5, 6], [3, 4]])


@pytest.mark.parametrize("wrap", [lambda step: step, tw.function], ids=["eager", "traced"])
@pytest.mark.parametrize("devices", [("CPU:1", "CPU:1"), ("CPU:0", "CPU:1"), ("CPU:1", "CPU:0")])
def test_an_optimiser_keeps_its_state_beside_each_parameter(server, devices, wrap):
    with tw.connect(server.url, copies="refuse") as session:
        params = [tw.Variable(tw.asarray(M, device=device)) for device in devices]
        optimizer = tw.optim.SGD(params, lr=0.5, momentum=0.5)

        @wrap
        def step(rows):
            gradients = []
            for device, row in zip(devices, rows, strict=True):
                with tw.device(device):
                    gradients.append(tw.take(tw.ones((1, 2, 2)), row, axis=0))
            optimizer.step(gradients)

        for _ in range(2):
            step([tw.asarray(0), tw.asarray(0)])
        for rows in ([0, 9], [9, 0]):
            step([tw.asarray(row) for row in rows])
            with pytest.raises(tw.OutOfRangeError):
                session.sync()
        state = optimizer.state_dict()
        for at, param in enumerate(params):
            np.testing.assert_array_equal(param, M - 0.5 * (1 + 1.5))
            assert state[f"velocity/{at}"].device == param.device
