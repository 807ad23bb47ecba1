"""`vmap`, `scan`, `jacobian`, `checkpoint` and `autocast`, against NumPy and finite differences."""

import numpy as np
import pytest
from conftest import WHOLE_STEPS, running_server

import tensorwire as tw

RANDOM = np.random.default_rng(0)
MODES = pytest.mark.parametrize("mode", [lambda f: f, tw.function], ids=["eager", "traced"])

# Past the bound on unrolling, and in pieces of two levels with a short last one.
LONG = 1203


# Fusion changes no bit, and compiling a kernel for each case would take most of the time.
UNFUSED = ("--max-compiles", "1", "--threads", "1")


@pytest.fixture(scope="module")
def server(data_folder):
    with running_server(*UNFUSED) as process:
        yield process


def normal(*shape):
    return RANDOM.normal(size=shape)


def close(got, expected, tolerance=1e-10):
    np.testing.assert_allclose(np.asarray(got), expected, tolerance, tolerance, strict=True)


def slope(f, x, direction, step=1e-6):
    return (f(x + step * direction) - f(x - step * direction)) / (2 * step)


class TestVmap:
    @MODES
    def test_axes_in_nests(self, mode):
        a, b, c = normal(3, 4), normal(3), normal(4, 3)

        def f(pair, c, scale):
            return {"sum": pair["a"] + pair["b"] * c, "shared": pair["b"] * scale, "none": None}

        axes = {"sum": -1, "shared": None, "none": 0}
        mapped = mode(tw.vmap(f, in_axes=({"b": None, "a": -1}, 0), out_axes=axes))
        got = mapped({"a": tw.asarray(a), "b": tw.asarray(b)}, c, scale=2)
        close(got["sum"], a + b[:, None] * c.T)
        close(got["shared"], 2 * b)
        assert got["none"] is None

    def test_it_nests_and_repeats_what_is_shared(self):
        a, b = normal(4, 3), normal(2, 3)
        pairs = tw.vmap(tw.vmap(lambda x, y: (x @ y, y, 1), (None, 0)), (0, None))
        products, repeated, ones = pairs(tw.asarray(a), tw.asarray(b))
        close(products, a @ b.T)
        close(repeated, np.stack([b] * 4))
        assert ones.tolist() == [[1, 1]] * 4

    def test_an_empty_batch(self):
        mapped = tw.vmap(lambda x: tw.cond(x[0] > 0, lambda: tw.argmax(x), lambda: tw.argmin(x)))
        assert mapped(tw.zeros((0, 3))).shape == (0,)

    @MODES
    def test_the_gradient_of_each_example(self, mode):
        w, xs, ys = normal(3), normal(4, 3), normal(4)
        each = tw.vmap(tw.grad(lambda w, x, y: (tw.tanh(x @ w) - y) ** 2), (None, 0, 0))
        out = np.tanh(xs @ w)
        close(mode(each)(tw.Variable(w), xs, ys), (2 * (out - ys) * (1 - out**2))[:, None] * xs)

    def test_derivatives_through_it(self):
        tw.check_gradients(
            lambda w, xs: tw.vmap(lambda x: tw.tanh(x @ w))(xs),
            [tw.asarray(normal(3)), tw.asarray(normal(4, 3))],
            order=2,
        )
        x = normal(3)
        columns = tw.vmap(lambda v: tw.jvp(tw.tanh, [tw.asarray(x)], [v])[1])(np.eye(3))
        close(columns, np.diag(1 - np.tanh(x) ** 2))
        _, tangent = tw.jvp(tw.vmap(tw.tanh), [x], [np.ones(3)])
        close(tangent, 1 - np.tanh(x) ** 2)

    @MODES
    def test_closures_stay_fresh(self, mode):
        held, variable = {"scale": 1.0}, tw.Variable(np.float64(0))
        mapped = mode(tw.vmap(lambda x: x * held["scale"] + variable))
        for step in range(3):
            held["scale"] = step + 0.5
            variable.assign(step)
            close(mapped(np.ones(3)), np.full(3, 2 * step + 0.5))

    def test_one_trace_serves_any_batch(self):
        def f(x, y):
            return tw.concat([tw.reshape(x, (2, 2))[0], y]) + tw.random.normal((5,), stddev=0.0)

        specs = [tw.TensorSpec([None, 4], "float64"), tw.TensorSpec([None, 3], "float64")]
        mapped = tw.function(tw.vmap(f), specs)
        for count in (1, 4):
            x, y = normal(count, 4), normal(count, 3)
            close(mapped(x, y), np.concatenate([x[:, :2], y], 1))
        assert mapped.trace_count == 1
        with pytest.raises(tw.InvalidArgumentError, match=r"is 4 on axis 0.*but 1 on axis 0"):
            mapped(normal(4, 4), normal(1, 3))

    def test_a_shared_mask(self):
        x, mask = normal(4, 3), tw.asarray([True, False, True])
        close(tw.vmap(lambda row: tw.tanh(row[mask]))(x), np.tanh(x[:, [0, 2]]))

    def test_a_branch_guards_its_index_and_its_gradient(self):
        table, w = tw.asarray(normal(3)), tw.asarray(np.float64(2))
        looked_up = tw.vmap(lambda i: tw.cond(i < 3, lambda: table[i], lambda: table[0] * 0))
        close(looked_up(np.array([7, 1, 3])), [0, float(table[1]), 0])
        close(looked_up(np.array([7, 8, 3])), np.zeros(3))

        def root(w, x):
            return tw.cond(x > 0, lambda: w * tw.sqrt(x), lambda: x)

        xs = np.array([-1.0, 4.0, 0.0])
        total = tw.grad(lambda w, xs: tw.sum(tw.vmap(root, (None, 0))(w, xs)), (0, 1))(w, xs)
        each = tw.vmap(tw.grad(root, (0, 1)), (None, 0))(w, xs)
        for got, expected in zip(
            [*total, *each], [2.0, [1, 0.5, 1], [0, 2.0, 0], [1, 0.5, 1]], strict=True
        ):
            close(got, expected)

    def test_a_long_chain_of_branches(self):
        def chain(x, n, at=0):
            return x if at == 24 else tw.cond(n == at, lambda: x + at, lambda: chain(x, n, at + 1))

        close(tw.vmap(chain, (0, None))(np.zeros(3), tw.asarray(20)), np.full(3, 20.0))

    def test_the_filter_gradients_of_grey_images(self):
        xs, filters = normal(2, 1, 5, 4, 1), normal(3, 2, 1, 2)
        each = tw.grad(lambda f, x: tw.sum(tw.nn.conv2d(x, f, strides=(2, 1)) ** 2))
        close(tw.vmap(each, (None, 0))(filters, xs), np.stack([each(filters, x) for x in xs]))

    def test_each_example_takes_its_own_turns(self):
        def collatz(n):
            def turn(n, steps):
                return tw.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

            return tw.while_loop(lambda n, _: n != 1, turn, (n, 0))[1]

        assert tw.vmap(collatz)(np.array([1, 6, 7])).tolist() == [0, 8, 16]

    @MODES
    def test_each_example_draws_its_own_numbers(self, mode):
        def draw(x):
            def noise():
                return tw.random.uniform((3,), dtype="float64")

            return tw.stack([noise(), tw.cond(x > 0, noise, noise), tw.checkpoint(noise)()])

        mapped = mode(tw.vmap(draw))
        draws = [mapped(np.array([1.0, -1, 1, -1])).numpy() for _ in range(2)]
        assert len(np.unique(draws)) == 2 * 4 * 9

    def test_dropout_and_its_gradient_agree(self):
        def f(v):
            ones = tw.ones((3, 4), dtype="float64")
            return tw.sum(tw.nn.scaled_dot_product_attention(ones, ones, v, dropout=0.5))

        v = normal(3, 4)
        values, gradients = tw.vmap(lambda _: tw.value_and_grad(f)(v))(np.zeros(8))
        close(values, (gradients.numpy() * v).sum((1, 2)))
        assert len(np.unique(values)) > 4

    def test_a_shared_assignment_happens_once(self):
        calls = tw.Variable(0)
        tw.vmap(lambda x: (calls.assign_add(1), x)[1])(np.zeros(3))
        assert int(calls) == 1

    @pytest.mark.parametrize(
        ("f", "options", "message"),
        [
            (lambda x, y: x, {"in_axes": (0, 1)}, r"x has 3 on axis 0 .*, and y has 4 on axis 1"),
            (lambda x, y: x, {"in_axes": 2}, r"x has no axis 2"),
            (lambda x, y: x, {"in_axes": None}, "needs an argument to map over"),
            (lambda x, y: x, {"in_axes": (0,)}, "in_axes.* needs a sequence of 1, got 2"),
            (lambda x, y: x, {"out_axes": None}, "result 0 differs between examples"),
            (lambda x, y: x, {"out_axes": 2}, "result 0: axis 2 is out of range"),
            (lambda x, y: tw.sum(x[x > 0]), {}, "index: the size of its result depends on values"),
        ],
    )
    def test_bad_input(self, f, options, message):
        with pytest.raises(tw.InvalidArgumentError, match=f"^vmap: .*{message}"):
            tw.vmap(f, **options)(np.ones((3, 4)), np.ones((3, 4)))

    def test_a_variable_takes_no_batch(self):
        variable = tw.Variable(np.float64(5))
        with pytest.raises(tw.InvalidArgumentError, match="a variable cannot be assigned"):
            tw.vmap(lambda x: (variable.assign(x), x)[1])(np.ones(3))
        assert float(variable) == 5

    def test_a_collective_takes_no_batch(self):
        device = tw.distribute.ParallelDevice(["CPU:0", "CPU:0"])
        with pytest.raises(tw.InvalidArgumentError, match="all_reduce: cannot be mapped"):
            tw.vmap(device.all_reduce)(device.pack([np.ones(3), np.ones(3)]))


def recurrence(xp, w):
    return lambda state, x: (xp.tanh(state * w + x), state * x)


def scanned(w, start, xs, reverse=False):
    ys = [None] * len(xs)
    for at in range(len(xs))[:: -1 if reverse else 1]:
        start, ys[at] = recurrence(np, w)(start, xs[at])
    return start, np.stack(ys)


class TestScan:
    @pytest.mark.parametrize(
        ("length", "reverse"),
        [(4, False), (4, True), pytest.param(LONG, True, marks=pytest.mark.slow)],
    )
    def test_values_and_gradients(self, length, reverse):
        given = [normal(3) / 2, normal(3), normal(length, 3)]

        def total(w, start, xs):
            last, ys = tw.scan(recurrence(tw, w), start, xs, reverse=reverse)
            return tw.sum(last) + tw.sum(ys * ys), (last, ys)

        gradients, results = tw.grad(total, (0, 1, 2), has_aux=True)(*given)
        for got, expected in zip(results, scanned(*given, reverse), strict=True):
            close(got, expected)
        for at, gradient in enumerate(gradients):

            def moved(x, at=at):
                last, ys = scanned(*given[:at], x, *given[at + 1 :], reverse)
                return last.sum() + (ys * ys).sum()

            direction = normal(*gradient.shape)
            close((gradient.numpy() * direction).sum(), slope(moved, given[at], direction), 1e-5)

    @pytest.mark.slow
    def test_a_long_one_has_a_small_graph_and_serves_any_length(self):
        w, start = normal(3) / 2, normal(3)
        f = tw.function(
            lambda xs: tw.scan(recurrence(tw, tw.asarray(w)), start, xs)[1],
            [tw.TensorSpec([None, 3], "float64")],
        )
        for length in (4, LONG):
            xs = normal(length, 3)
            close(f(xs), scanned(w, start, xs)[1])
        assert f(normal(0, 3)).shape == (0, 3)
        fixed = tw.function(lambda xs: tw.scan(recurrence(tw, 0.5), start, xs))
        assert len(fixed.graph(normal(100_000, 3)).dot) < 5000

    @pytest.mark.parametrize("length", [4, LONG])
    def test_variables_and_draws(self, length):
        turns = tw.Variable(0)

        def turn(carry, _):
            turns.assign_add(1)
            return {"n": carry["n"] + 2}, tw.random.uniform((), dtype="float64")

        last, draws = tw.scan(turn, {"n": 0}, length=length)
        assert (int(last["n"]), int(turns)) == (2 * length, length)
        assert len(np.unique(draws)) == length

    @pytest.mark.slow
    def test_a_long_one_under_other_transforms(self):
        w, start, xs, direction = normal(3) / 2, normal(3), normal(2, LONG, 3), normal(3)

        def total(w, xs):
            return tw.sum(tw.scan(recurrence(tw, w), start, xs)[1])

        slopes = [slope(lambda w, x=x: scanned(w, start, x)[1].sum(), w, direction) for x in xs]
        close(tw.vmap(tw.grad(total), (None, 0))(w, xs).numpy() @ direction, slopes, 1e-5)
        close(tw.jvp(lambda w: total(w, xs[0]), [w], [direction])[1], slopes[0], 1e-5)

    @pytest.mark.parametrize(
        ("f", "xs", "message"),
        [
            (lambda c, x: (c, None), (np.ones(3), np.ones(4)), "one length, got 3 and 4"),
            (lambda c, x: (c, None), None, "needs tensors to scan over, or a length"),
            (lambda c, x: (c, None), np.float64(1), "xs has no axis 0"),
            (lambda c, x: c, np.ones(3), "must return a pair"),
            (lambda c, x: (c + x, None), np.ones((3, 2)), r"next carry 0 must be float64\[\]"),
        ],
    )
    def test_bad_input(self, f, xs, message):
        with pytest.raises(tw.InvalidArgumentError, match=f"^scan: .*{message}"):
            tw.scan(f, np.float64(0), xs)


class TestJacobian:
    @MODES
    def test_nests(self, mode):
        w, x = normal(2, 3), normal(3)

        def f(params, x):
            return {"y": params["w"] @ x, "twice": 2 * params["w"], "total": tw.sum(x)}

        got = mode(tw.jacobian(f, (0, 1)))({"w": w}, x)
        close(got["y"][0]["w"], np.einsum("ij,k->ijk", np.eye(2), x))
        close(got["y"][1], w)
        close(got["twice"][0]["w"], 2 * np.eye(6).reshape(2, 3, 2, 3))
        close(got["twice"][1], np.zeros((2, 3, 3)))
        close(got["total"][1], np.ones(3))

    def test_a_hessian(self):
        x = normal(3)
        p = np.exp(x) / np.exp(x).sum()
        close(tw.hessian(tw.nn.logsumexp)(x), np.diag(p) - np.outer(p, p))

    def test_all_rows_see_one_draw(self):
        ones, kept = np.ones(16), tw.Variable(np.zeros(16))

        @tw.checkpoint
        def dropped(x):
            y = tw.cumulative_sum(tw.nn.dropout(x, 0.5))
            kept.assign(y)
            return y

        close(tw.jacobian(dropped)(ones).numpy() @ ones, kept.numpy())

    def test_bad_input(self):
        with pytest.raises(tw.DTypeError, match=r"^jacobian: each argument must have"):
            tw.jacobian(lambda x: x * 1.5)(np.arange(3))
        with pytest.raises(tw.InvalidArgumentError, match="argnums is 1, of 1"):
            tw.jacobian(tw.tanh, 1)(np.ones(3))
        variable = tw.Variable(1.0)
        with pytest.raises(tw.InvalidArgumentError, match="reads a variable directly"):
            tw.jacobian(lambda _: variable * variable)(variable)


class TestCheckpoint:
    @MODES
    def test_it_draws_alike_and_assigns_once(self, mode):
        w, calls, x = tw.Variable(normal(16)), tw.Variable(0), normal(16)

        @tw.checkpoint
        def block(x):
            calls.assign_add(1)
            return tw.nn.dropout(x * w, 0.5)

        @mode
        def step(x):
            with tw.GradientTape() as tape:
                y = block(block(x))
            return y, tape.gradient(y, w)

        y, gradient = step(tw.asarray(x))
        close(gradient, 2 * y.numpy() / w.numpy())
        assert int(calls) == 2

    @MODES
    @pytest.mark.slow
    @pytest.mark.parametrize("saves", [True, False])
    def test_a_step_fits_where_the_plain_one_does_not(self, mode, saves, start_server):
        with tw.connect(start_server("--memory-limit", "10M", *WHOLE_STEPS, *UNFUSED).url):
            ws = [tw.eye(32) for _ in range(8)]

            def block(x, w):
                for _ in range(6):
                    x = tw.tanh(x @ w)
                return x

            def loss(ws, x):
                for w in ws:
                    x = (tw.checkpoint(block) if saves else block)(x, w)
                return tw.sum(x)

            def step():
                return mode(tw.grad(loss))(ws, tw.ones((2048, 32)))[0].numpy()

            if saves:
                assert np.isfinite(step()).all()
            else:
                with pytest.raises(tw.ResourceExhaustedError):
                    step()


def rounded(x):
    """To bfloat16, with ties to even."""
    bits = np.asarray(x, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


class TestAutocast:
    @MODES
    def test_it_holds_inside_and_not_outside(self, mode):
        x, w = (normal(4, 4).astype("float32") for _ in range(2))
        product, given = mode(lambda x, w: x @ w), (tw.asarray(x), tw.Variable(w))
        for _ in range(2):
            assert product(given[0], given[0]).dtype == product(*given).dtype == tw.float32
            with tw.autocast():
                assert product(given[0], given[0]).dtype == tw.bfloat16
                narrow = product(*given)
                with tw.autocast(enabled=False):
                    close(product(*given), x @ w, 1e-5)
                assert tw.sum(narrow).dtype == tw.nn.softmax(narrow).dtype == tw.float32
                assert tw.tanh(narrow).dtype == tw.bfloat16
                assert product(x.astype("float64"), given[1]).dtype == tw.float64
            exact = rounded(x).astype("float64") @ rounded(w)
            close(tw.astype(narrow, "float32"), rounded(exact), 0)

    def test_master_weights_get_float32_gradients(self):
        x, w = normal(4, 4).astype("float32"), tw.Variable(tw.ones((4, 4)))
        with tw.GradientTape() as tape, tw.autocast():
            total = tw.sum(tw.checkpoint(tw.vmap(lambda row: row @ w))(x))
        close(tape.gradient(total, w), rounded(x).T @ np.ones((4, 4), "float32"), 1e-2)

    def test_it_takes_only_half_floats(self):
        with (
            pytest.raises(tw.DTypeError, match="bfloat16 or float16, got int8"),
            tw.autocast("int8"),
        ):
            pass


def test_they_take_modules():
    model = tw.nn.Sequential(tw.nn.Linear(3, 4), tw.nn.LayerNorm(4), tw.tanh).astype(tw.float64)
    xs = tw.asarray(normal(4, 3))

    def loss(model, x):
        return tw.sum(model(x) ** 3)

    each = tw.vmap(tw.grad(loss), (None, 0))(model, xs)
    whole = tw.grad(loss)(model, xs)
    saving = tw.grad(lambda model: loss(tw.checkpoint(model), xs))(model)
    slopes = tw.jacobian(loss)(model, xs)
    close(tw.vmap(model)(xs), model(xs).numpy())
    for parts in zip(*(g.parameters() for g in (whole, each, saving, slopes)), strict=True):
        for got in (tw.sum(parts[1], axis=0), *parts[2:]):
            close(got, parts[0].numpy())
    with tw.autocast():
        assert tw.nn.Linear(3, 4)(tw.ones(3)).dtype == tw.bfloat16


def test_they_are_published_and_exported():
    import onnxruntime

    w = tw.asarray(normal(3, 3).astype("float32"))

    def model(batch):
        def each(x):
            return tw.scan(lambda c, _: (tw.tanh(c @ w), None), x, length=2)[0]

        return tw.vmap(tw.checkpoint(each))(batch)

    f, x = tw.function(model, [tw.TensorSpec([None, 3], "float32")]), normal(4, 3).astype("float32")
    expected = np.tanh(np.tanh(x @ w.numpy()) @ w.numpy())
    tw.publish("transformed", f)
    close(tw.published("transformed")(x), expected, 1e-5)
    exported = tw.onnx.export(f)
    [got] = onnxruntime.InferenceSession(exported).run(None, {"batch": x})
    close(got, expected, 1e-5)


def test_a_checkpoint_passes_on_what_it_puts_in_a_list_or_a_dict():
    def counted(x, state, *, cache):
        state["total"] = state["total"] + tw.sum(x)
        cache.append(x * x)
        return x

    x, state, cache = tw.asarray([1.0, 2.0]), {"total": tw.ones(())}, []
    with tw.GradientTape() as tape:
        tape.watch(x)
        tw.checkpoint(counted)(x, state, cache=cache)
    assert (float(state["total"]), [each.tolist() for each in cache]) == (4, [[1, 4]])
    assert tape.gradient(cache[0], x).tolist() == [2, 4]
