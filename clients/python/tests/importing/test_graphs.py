"""Whole graphs: control flow, shape arithmetic, spelled-out layers, and nodes that are put off."""

import re

import numpy as np
import pytest
from models import assert_agrees, expected, model, normal

import tensorwire as tw


def ops_in(loaded):
    """From the drawing of the model's function."""
    return set(re.findall(r'label="(\w+)', loaded.graph().dot))


ENCODER = """g (float[batch, length, 8] x, float[batch, length] mask)
    => (float[batch, length, 8] y) {
    mean = ReduceMean<axes=[-1]>(x)
    centred = Sub(x, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes=[-1]>(squares)
    floored = Add(variance, epsilon)
    root = Sqrt(floored)
    normal = Div(centred, root)
    shape = Shape(x)
    leading = Slice(shape, zero, pair)
    by_head = Concat<axis=0>(leading, heads)
    projected = MatMul(normal, w)
    split = Reshape(projected, by_head)
    q = Transpose<perm=[0,2,1,3]>(split)
    k = Transpose<perm=[0,2,3,1]>(split)
    products = MatMul(q, k)
    scores = Div(products, two)
    spread = Unsqueeze(mask, middle)
    masked = Add(scores, spread)
    weights = Softmax<axis=-1>(masked)
    heard = MatMul(weights, q)
    turned = Transpose<perm=[0,2,1,3]>(heard)
    joined = Reshape(turned, shape)
    scaled = Div(joined, root2)
    curve = Erf(scaled)
    gate = Add(curve, one)
    gated = Mul(joined, gate)
    y = Mul(gated, half)
}"""


def encoder(**changed):
    numbers = {"two": 2, "epsilon": 1e-5, "root2": 2**0.5, "one": 1, "half": 0.5} | changed
    sizes = {"zero": [0], "pair": [2], "heads": [2, 4], "middle": [1, 2]}
    floats = {name: np.float32(value) for name, value in numbers.items()}
    return model(ENCODER, 17, w=normal(8, 8) / 2, **floats, **sizes)


def texts():
    for batch, length in [(1, 1), (2, 5), (3, 17)]:
        mask = np.zeros((batch, length), "float32")
        # The last item sees nothing, and so everything equally.
        mask[1:, 3:] = mask[2:] = np.finfo("float32").min
        yield normal(batch, length, 8), mask


def test_spelled_out_layers_become_ours_and_shape_arithmetic_goes():
    loaded = assert_agrees(encoder(), *texts())
    assert {"standardize", "scaled_dot_product_attention", "gelu"} <= ops_in(loaded)
    assert not {"softmax", "erf", "mean", "shape", "concat", "onnx_graph"} & ops_in(loaded)
    assert loaded.inputs["x"] == tw.TensorSpec(["batch", "length", 8])
    assert loaded.outputs == {"y": tw.TensorSpec(["batch", "length", 8])}


@pytest.mark.parametrize("changed", [{"root2": 1.5}, {"one": 1.01}, {"half": 0.6}])
def test_a_formula_that_is_nearly_gelu_stays_as_written(changed):
    assert "gelu" not in ops_in(assert_agrees(encoder(**changed), *texts()))


def convolution():
    statistics = {name: normal(20) for name in ("scale", "offset", "mean")}
    return model(
        """g (float[N, 3, H, W] x) => (float[] y) {
            sums = Conv<pads=[1,1,1,1]>(x, w, bias)
            y = BatchNormalization(sums, scale, offset, mean, variance)
        }""",
        w=normal(20, 3, 3, 3),
        bias=normal(20),
        variance=normal(20) ** 2 + 0.1,
        **statistics,
    )


def test_batch_norm_is_folded_into_its_convolution(session):
    loaded = assert_agrees(
        convolution(), [normal(2, 3, 5, 6)], [normal(1, 3, 9, 4)], tolerance=1e-4
    )
    assert not {"multiply", "subtract", "divide"} & ops_in(loaded)
    assert session.stats().bytes_in_use == 4 * (20 * 27 + 20)


def test_a_trainable_model_has_the_gradients_of_its_file():
    proto, x = convolution(), normal(2, 3, 4, 4)
    loaded = tw.onnx.load(proto, trainable=True)
    assert set(loaded.variables) == {"w", "bias", "scale", "offset"}
    seed = normal(2, 20, 4, 4)
    with tw.GradientTape() as tape:
        loss = tw.sum(loaded(x)["y"] * seed)
    gradients = tape.gradient(loss, loaded.variables)
    # The result is linear in each weight, so a step of any length gives the slope.
    for weight in proto.graph.initializer:
        if weight.name not in gradients:
            continue
        before, old = expected(proto, x)[0], np.frombuffer(weight.raw_data, "float32")
        step = normal(old.size)
        weight.raw_data = (old + step).tobytes()
        change = np.sum((expected(proto, x)[0] - before) * seed)
        weight.raw_data = old.tobytes()
        np.testing.assert_allclose(np.vdot(gradients[weight.name], step), change, rtol=1e-3)
    loaded.variables["scale"].assign(0)
    loaded.variables["offset"].assign(2)
    np.testing.assert_array_equal(loaded(x)["y"], np.full((2, 20, 4, 4), 2))


BRANCH = """g (float[N, 6] x, bool flag) => (float[] y) {{
    doubled = Add(x, x)
    y = If(flag) <
        then_branch = yes () => (float[] a) {{ a = MatMul(doubled, w) }},
        else_branch = no () => (float[] b) {{ b = {} }}
    >
}}"""


@pytest.mark.parametrize(
    ("otherwise", "op"),
    [
        ("MatMul(x, w)", "cond"),
        ("Neg(x)", "onnx_graph"),
        ("ReduceSum<keepdims=0>(x)", "onnx_graph"),
    ],
)
def test_branches_may_differ_in_size_and_in_rank(otherwise, op):
    calls = [[normal(rows, 6), np.array(flag)] for rows in (2, 3) for flag in (True, False)]
    assert op in ops_in(assert_agrees(model(BRANCH.format(otherwise), w=normal(6, 4)), *calls))


def test_a_loop_grows_its_state_and_stops_on_a_value():
    proto = model("""g (int64 most, float[N] x, float limit) => (float[] grown, float[] totals) {
        go = Constant<value = bool {1}>()
        grown, totals = Loop(most, go, x) <
            body = turn (int64 i, bool c, float[] state) => (bool on, float[] next, float[] part) {
                top = ReduceMax(state)
                more = Add(top, top)
                next = Concat<axis=0>(state, more)
                part = Mul(x, more)
                on = Less(more, limit)
            }
        >
    }""")
    calls = [
        [np.int64(n), np.ones(size, "float32"), np.float32(99)] for n, size in [(3, 2), (50, 4)]
    ]
    assert "while_loop" in ops_in(assert_agrees(proto, *([*map(np.asarray, c)] for c in calls)))


def test_a_loop_fills_a_sequence():
    proto = model("""g (int64 most, float[N] x) => (float[] y, int64[] turns) {
        empty = SequenceEmpty()
        list, turns = Loop(most, "", empty) <
            body = turn (int64 i, bool c, seq(float[]) old)
                => (bool on, seq(float[]) new, int64[] at) {
                factor = Cast<to=1>(i)
                row = Mul(x, factor)
                new = SequenceInsert(old, row)
                at = Identity(i)
                on = Identity(c)
            }
        >
        y = ConcatFromSequence<axis=1, new_axis=1>(list)
    }""")
    assert_agrees(proto, [np.array(3), normal(2)], [np.array(5), normal(4)])


def test_a_long_scan_runs_backward_and_has_a_gradient():
    proto = model("""g (float[B] start, float[B, T] x) => (float[] last, float[] y) {
        last, y = Scan<
            num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1],
            body = step (float[] total, float[] part) => (float[] next, float[] seen) {
                next = Add(total, part)
                seen = Identity(next)
            }
        >(start, x)
    }""")
    loaded = assert_agrees(proto, [normal(2), normal(2, 30)], [normal(3), normal(3, 1)])
    gradient = tw.grad(lambda x: tw.sum(loaded(normal(2), x)["y"]))(normal(2, 20))
    np.testing.assert_array_equal(gradient, np.tile(np.arange(1, 21), (2, 1)))


def test_axes_that_are_an_input_are_traced_at_the_call_and_can_be_published():
    proto = model(
        """g (float[N, 20] x, int64[1] axes) => (float[] y) {
            parts = SplitToSequence<axis=1>(x, lengths)
            summed = ReduceSum(w, axes)
            whole = ConcatFromSequence<axis=1>(parts)
            y = MatMul(whole, summed)
        }""",
        w=normal(1, 20, 3),
        lengths=[5, 15],
    )
    calls = [[normal(rows, 20), np.array([axis])] for rows in (2, 3) for axis in (0, 2, 0)]
    loaded = assert_agrees(proto, *calls)
    gradient = tw.grad(lambda x: tw.sum(loaded(x, [2])["y"]))(calls[0][0])
    weight = np.frombuffer(proto.graph.initializer[0].raw_data, "float32").reshape(20, 3)
    np.testing.assert_allclose(gradient, np.tile(weight.sum(1), (2, 1)), rtol=1e-5)
    tw.publish("summed", loaded, overwrite=True)
    got = tw.published("summed")(*calls[1])["y"]
    np.testing.assert_allclose(got, expected(proto, *calls[1])[0], rtol=1e-5, atol=1e-5)


def test_functions_are_inlined_with_their_attributes():
    proto = model("""g (float[N] x) => (float[N] y) {
        t = local.Twice<slope=0.5>(x)
        y = local.Twice<slope=3.0>(t)
    }
    <domain: "local", opset_import: ["": 21]>
    Twice<slope>(a) => (c) {
        t = LeakyRelu<alpha: float = @slope>(a)
        c = Mish(t)
    }""")
    assert_agrees(proto, [normal(9)])


def test_nodes_may_come_in_any_order():
    proto = encoder()
    inputs = next(texts())
    wanted = expected(proto, *inputs)[0]
    proto.graph.node.reverse()
    np.testing.assert_allclose(tw.onnx.load(proto)(*inputs)["y"], wanted, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("inner", ["Where(causal, scores, least)", "Add(scores, bias)"])
def test_masks_that_are_stacked_hide_in_their_order(inner):
    least, causal = np.finfo("float32").min, np.tri(4, dtype=bool)
    proto = model(
        f"""g (float[1, 4, 3] x, bool[4] real) => (float[] y) {{
            keys = Transpose<perm=[0,2,1]>(x)
            scores = MatMul(x, keys)
            first = {inner}
            second = Where(real, first, least)
            weights = Softmax(second)
            y = MatMul(weights, x)
        }}""",
        least=least,
        causal=causal,
        bias=np.where(causal, 0, least),
    )
    loaded = assert_agrees(proto, [normal(1, 4, 3), np.arange(4) > 1])
    assert "scaled_dot_product_attention" in ops_in(loaded)


@pytest.mark.parametrize("halvings", [2, 3, 7])
def test_a_size_may_be_divided_again_and_again(halvings):
    steps = (f"m{at} = Sub(n{at}, one) n{at + 1} = Div(m{at}, two)" for at in range(halvings))
    proto = model(
        f"""g (float[N] x) => (float[] y) {{
            n0 = Shape(x) {" ".join(steps)}
            head = Slice(x, zero, n{halvings})
            y = Reshape(head, n{halvings})
        }}""",
        zero=[0],
        one=[1],
        two=[2],
    )
    loaded = assert_agrees(proto, [normal(700)], [normal(1001)], [normal(1)])
    assert halvings > 2 or "onnx_graph" not in ops_in(loaded)
