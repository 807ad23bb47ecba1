"""Half floats in long computations. `test_ops_precision.py` tries each op alone."""

import pytest

import tensorwire as tw

# Past these, adding 1 to a half float changes nothing.
USES = {"bfloat16": 400, "float16": 2100}
MODES = pytest.mark.parametrize("mode", [lambda f: f, tw.function], ids=["eager", "traced"])


def ones(*shape, dtype=tw.bfloat16):
    return tw.ones(shape, dtype=dtype)


def added_up(x, uses=400):
    return sum(x for _ in range(uses))


def carried_through_a_loop(x):
    def body(turn, x, total):
        return turn + 1, x * 1, total + x

    return tw.while_loop(lambda turn, *_: turn < 400, body, (tw.asarray(0), x, x * 0))[2]


@MODES
def test_attention_with_scores_past_float16(mode):
    large, values = 40 * ones(2, 64, dtype=tw.float16), tw.asarray([[1], [3]], dtype=tw.float16)
    got = mode(tw.nn.scaled_dot_product_attention)(large, large, values, scale=1)
    assert (got.dtype, got.tolist()) == (tw.float16, [[2], [2]])


@MODES
def test_pooling_a_total_past_float16(mode):
    assert mode(tw.nn.avg_pool2d)(5000 * ones(1, 4, 4, 1, dtype=tw.float16), 4).item() == 5000


@MODES
@pytest.mark.parametrize("dtype", USES)
def test_the_gradients_of_a_variable_add_up(mode, dtype):
    w = tw.Variable(ones(dtype=dtype))

    @mode
    def gradient():
        with tw.GradientTape() as tape:
            total = added_up(w, USES[dtype])
        return tape.gradient(total, w)

    # The second walk is a replay of the first.
    for got in (gradient(), gradient()):
        assert (got.dtype, got.item()) == (w.dtype, USES[dtype])


@MODES
@pytest.mark.parametrize("f", [added_up, carried_through_a_loop])
def test_the_gradients_and_tangents_of_a_tensor_add_up(mode, f):
    for got in mode(lambda x: (tw.grad(f)(x), tw.jvp(f, [x], [x])[1]))(ones()):
        assert (got.dtype, got.item()) == (tw.bfloat16, 400)


def test_a_custom_gradient_is_given_its_own_dtype():
    doubled = tw.custom_gradient(lambda x: (x, lambda g: g * 2))
    assert tw.grad(lambda x: added_up(doubled(x)))(ones()).item() == 800


def test_an_integer_operand_is_not_rounded():
    assert (35_000 * ones(dtype=tw.float16) / tw.asarray(70_016)).item() == 0.5


def test_the_rank_of_a_large_identity():
    assert tw.linalg.matrix_rank(tw.eye(128, dtype=tw.bfloat16)).item() == 128
