"""Concurrent calls share a run only where that changes no caller's results."""

import random

import numpy as np
import pytest
from callers import ask, at_once, connected, exchange, metric, request_bytes, runs_saved

import tensorwire as tw

RANDOM = np.random.default_rng(0)
W = RANDOM.normal(size=(4, 4)).astype("float32")
FILTERS = RANDOM.normal(size=(2, 2, 1, 2)).astype("float32")
SPEC = tw.TensorSpec([None, 3, 4])
# Three rows, as the second axis has, would hide a mix-up of the two.
CALLS = [RANDOM.normal(size=(rows, 3, 4)).astype("float32") for rows in (1, 3, 2, 1)]


def rows(x):
    return tw.shape(x)[0]


def heads(x):
    split = tw.permute_dims(tw.reshape(x, (rows(x), 3, 2, 2)), (0, 2, 1, 3))
    return tw.nn.scaled_dot_product_attention(split, split, split, causal=True)


def across_rows(x, **options):
    sequence = tw.permute_dims(x, (1, 0, 2))
    mixed = tw.nn.scaled_dot_product_attention(sequence, sequence, sequence, **options)
    return tw.permute_dims(mixed, (1, 0, 2))


def noisy(x):
    state = tw.asarray([1, 0], dtype=tw.uint64)
    return x + tw.raw.random_unit(state, x, dtype=tw.float32)[0]


def flat(x, indices):
    return tw.take(tw.reshape(x, (-1,)), indices(tw.arange(rows(x))[:, None]))


INDEPENDENT = {
    "layers": lambda x: tw.nn.softmax(tw.nn.gelu(tw.nn.layer_norm(x @ W))),
    "attention": heads,
    "flattened": lambda x: tw.reshape(tw.reshape(x, (-1, 4)) @ W, (rows(x), -1)),
    "merged": lambda x: tw.reshape(tw.reshape(x, (rows(x) * 3, 4)) @ W, (-1, 12)),
    "time_major": lambda x: tw.mean(tw.permute_dims(x, (1, 0, 2)), axis=0),
    "class_token": lambda x: tw.concat([tw.broadcast_to(W[:1], (rows(x), 1, 4)), x], axis=1),
    "convolution": lambda x: tw.nn.max_pool2d(tw.nn.conv2d(x[..., None], FILTERS), 2),
    "average": lambda x: tw.nn.avg_pool2d(x[..., None], 2),
    "lookup": lambda x: tw.take(tw.asarray(W), tw.argmax(x, axis=-1), axis=0),
    "picked": lambda x: tw.where(x > 0, x, 0.0)[:, 0, 1:],
    "own_row": lambda x: x[tw.arange(rows(x))[:, None], tw.arange(3)],
    "own_entries": lambda x: flat(x, lambda row: row * 12 + tw.arange(12)),
    "resized": lambda x: tw.nn.resize(x[..., None], (5, 6)),
    "sorted": lambda x: tw.cumulative_sum(tw.sort(x), axis=1),
    "stacked": lambda x: tw.stack([x, -x], axis=1),
    "other_size": lambda x: x / tw.astype(tw.shape(x)[1], tw.float32),
    "einsum": lambda x: tw.einsum("bij,bkj->bik", x, x),
    "constant": lambda x: tw.asarray(W) * 2,
    "called": lambda x: tw.function(lambda y: tw.linalg.vector_norm(y, axis=-1))(x),
}

DEPENDENT = {
    "centred": lambda x: x - tw.mean(x, axis=0),
    "scaled_by_all": lambda x: tw.round(x / tw.max(tw.abs(x)) * 127),
    "softmax": lambda x: tw.nn.softmax(x, axis=0),
    "count": lambda x: x * tw.astype(rows(x), tw.float32),
    "count_as_range": lambda x: x * tw.astype(tw.arange(rows(x), rows(x) + 1), tw.float32),
    "count_as_size": lambda x: x + tw.sum(tw.ones((rows(x),))),
    "count_as_bound": lambda x: x[:, : rows(x)],
    "position": lambda x: x + tw.astype(tw.arange(rows(x)), tw.float32)[:, None, None],
    "row_number": lambda x: tw.arange(rows(x)),
    "row_lookup": lambda x: tw.take(tw.arange(99.0), tw.arange(rows(x))),
    "row_as_column": lambda x: tw.take(tw.tile(x, (1, 3, 1))[:, :, 0], tw.arange(rows(x)), axis=1),
    "earlier_row": lambda x: flat(x, lambda row: row * 12 + tw.arange(-1, 11)),
    "other_stride": lambda x: flat(x, lambda row: row * 6 + tw.arange(6)),
    "flipped": lambda x: tw.flip(x, axis=0),
    "reversed": lambda x: x[::-1],
    "first": lambda x: x + x[0],
    "few": lambda x: x[:3],
    "rolled": lambda x: tw.roll(x, 1, axis=0),
    "rolled_flat": lambda x: tw.roll(x, 1),
    "running": lambda x: tw.cumulative_sum(x, axis=0),
    "sorted": lambda x: tw.sort(x, axis=0),
    "doubled": lambda x: tw.concat([x, x]),
    "pairs": lambda x: x[:, 0] @ x[:, 0].mT,
    "gram": lambda x: x @ (x[:, 0].mT @ x[:, 0]),
    "scrambled": lambda x: tw.reshape(tw.permute_dims(x, (1, 0, 2)), (rows(x), 3, 4)),
    "regrouped": lambda x: tw.permute_dims(tw.reshape(x, (3, -1, 4)), (1, 0, 2)),
    "attention": across_rows,
    "causal": lambda x: across_rows(x, causal=True),
    "einsum": lambda x: tw.einsum("bij,cij->bi", x, x),
    "noise": noisy,
    "branch": lambda x: tw.cond(tw.sum(x) > 0, lambda: x, lambda: -x),
    "masked": lambda x: x[x > 0],
}


def calls_of(name, arrays=CALLS):
    return [request_bytes(f"/v1/functions/{name}/call", {"inputs": [x.tolist()]}) for x in arrays]


def as_array(tensor):
    return np.array(tensor["data"], float).reshape(tensor["shape"])


def is_batched(server, name, f):
    """Also checks that each caller gets what it would have got alone."""
    tw.publish(name, f, SPEC, overwrite=True)
    alone = [tw.published(name)(x) for x in CALLS]
    replies, shared = at_once(server, name, calls_of(name))
    for reply, expected in zip(replies, alone, strict=True):
        assert reply["outputs"]["shape"] == list(expected.shape)
        np.testing.assert_allclose(as_array(reply["outputs"]), expected, atol=1e-5, rtol=1e-5)
    return shared


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_share_a_run(server, name):
    assert is_batched(server, f"independent_{name}", INDEPENDENT[name])


@pytest.mark.parametrize("name", DEPENDENT)
def test_rows_that_affect_each_other_do_not(server, name):
    assert not is_batched(server, f"dependent_{name}", DEPENDENT[name])


def random_step(pick, x):
    axis, other = pick(range(3)), pick(range(3))
    size = tw.shape(x)
    steps = [
        lambda: tw.moveaxis(x, axis, other),
        lambda: tw.reshape(x, (size[other], -1, 1)),
        lambda: tw.reshape(x, (size[0] * size[1], 1, -1)),
        lambda: x - tw.max(x, axis=axis, keepdims=True),
        lambda: tw.concat([x, x * 2], axis=axis),
        lambda: tw.flip(x, axis=axis),
        lambda: tw.tanh(x @ x.mT),
        lambda: tw.tile(x, (1, 1, size[axis])),
    ]
    return pick(steps)()


@pytest.mark.slow
def test_random_programs_give_each_caller_its_own_results(server):
    def program(seed):
        def f(x):
            pick, y = random.Random(seed).choice, x
            for _ in range(3):
                y = random_step(pick, y)
            return y

        return f

    verdicts = [is_batched(server, "random", program(seed)) for seed in range(40)]
    assert 3 < sum(verdicts) < 37


def test_a_bad_call_fails_alone(server):
    table = tw.asarray(W)
    tw.publish("lookup", lambda ids: tw.nn.embedding(table, ids), tw.TensorSpec([None], tw.int64))
    good = [np.array([0, 1]), np.array([3])]
    assert at_once(server, "lookup", calls_of("lookup", good))[1]
    first, bad, last = exchange(server, calls_of("lookup", [good[0], np.array([9]), good[1]]))
    assert bad["status"] == 400 and "9" in bad["error"]["message"]
    np.testing.assert_array_equal(as_array(first["outputs"]), W[[0, 1]])
    np.testing.assert_array_equal(as_array(last["outputs"]), W[[3]])


def test_calls_are_grouped_by_shape_and_by_their_other_inputs(server):
    specs = tw.TensorSpec([None, None]), tw.TensorSpec([])
    tw.publish("grouped", lambda x, scale: tw.sum(x, axis=1) * scale, *specs)
    calls = [([[n] * width], scale) for n in (1, 2) for width in (2, 3) for scale in (1, 10)]
    requests = [request_bytes("/v1/functions/grouped/call", {"inputs": call}) for call in calls]
    replies, shared = at_once(server, "grouped", requests)
    assert shared
    assert [r["outputs"]["data"] for r in replies] == [[sum(x[0]) * scale] for x, scale in calls]


def test_the_inference_protocol_shares_runs_too(server):
    tw.publish("kserve", lambda x: x * 2, tw.TensorSpec([None]))
    inputs = [{"name": "x", "datatype": "FP32", "shape": [1], "data": [n]} for n in range(4)]
    requests = [request_bytes("/v2/models/kserve/infer", {"inputs": [each]}) for each in inputs]
    replies, shared = at_once(server, "kserve", requests)
    assert shared
    assert [reply["outputs"][0]["data"] for reply in replies] == [[0], [2], [4], [6]]


def test_a_caller_who_hangs_up_takes_no_other_along(server):
    tw.publish("left", lambda x: x @ W, SPEC)
    for _ in range(10):
        with connected(server) as gone:
            gone.sendall(b"".join(calls_of("left")))
        for reply, x in zip(exchange(server, calls_of("left")), CALLS, strict=True):
            np.testing.assert_allclose(as_array(reply["outputs"]), x @ W, atol=1e-5)


def test_a_call_past_a_bound_is_refused_by_the_inputs_name(server):
    spec = tw.TensorSpec(["batch<=2", "length<=3"])
    tw.publish("bounded", lambda samples: samples + 1, spec)
    bounded = tw.published("bounded")
    assert bounded.inputs == {"samples": spec}
    assert bounded(np.zeros((2, 3))).shape == (2, 3)
    with pytest.raises(ValueError, match='samples: the size "length" can be at most 3, got 4'):
        bounded(np.zeros((1, 4)))
    replies, shared = at_once(server, "bounded", calls_of("bounded", [np.ones((1, 1))] * 5))
    assert shared and [reply["outputs"]["data"] for reply in replies] == [[2]] * 5
    assert runs_saved(server, "bounded") <= 2

    traced = tw.function(lambda x, y: x + y, [tw.TensorSpec(["n <= 2"]), tw.TensorSpec(["n"])])
    with pytest.raises(ValueError, match="at most 2, got 3"):
        traced(tw.ones(3), tw.ones(3))
    with pytest.raises(ValueError, match='the size "n" is 2'):
        traced(tw.ones(2), tw.ones(1))
    with pytest.raises(ValueError, match="a bound is written as"):
        tw.publish("unclear", lambda x: x, tw.TensorSpec(["n<5"]))


@pytest.mark.slow
def test_tenants_share_no_run_and_see_their_own_metrics(start_server, tmp_path):
    tokens = {name: name * 20 for name in ("ann", "bob")}
    (tmp_path / "tokens").write_text("".join(f"{name} {token}\n" for name, token in tokens.items()))
    flags = "--tokens-file", tmp_path / "tokens", "--storage", tmp_path, "--max-requests", "2"
    server = start_server(*flags)
    with tw.connect(server.url, token=tokens["ann"]):
        tw.publish("twice", lambda x: x * 2, tw.TensorSpec([None]), shared=True)

    def call(name):
        return request_bytes("/v1/functions/ann:twice/call", {"inputs": [[1]]}, tokens[name])

    for _ in range(3):
        assert [each["status"] for each in exchange(server, [call("ann"), call("bob")])] == [
            200
        ] * 2
    for token in tokens.values():
        assert runs_saved(server, "ann:twice", token) == 0
        for name in "seconds", "queue_seconds", "batch_size":
            assert metric(server, f"function_{name}_count", token=token) == 3
    assert "bob" not in ask(server, "/metrics", token=tokens["ann"], method="GET")["body"]

    replies = exchange(server, [call("bob")] * 3 + [call("ann")])
    assert [reply["status"] for reply in replies] == [200, 200, 429, 200]
    assert replies[2]["headers"]["Retry-After"] == "1"
