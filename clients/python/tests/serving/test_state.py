"""State that is kept for a caller, and streams of results."""

import json
import time
import urllib.request

import numpy as np
import pytest
from callers import ask, exchange, metric, request_bytes

import tensorwire as tw

NUMBER = tw.TensorSpec([], tw.int64)


def publish_history(name, length="seen<=3"):
    def remember(x, seen):
        seen = tw.concat([seen, x])
        return {"sum": tw.sum(seen), "seen": seen}

    specs = tw.TensorSpec([None]), tw.TensorSpec([length])
    tw.publish(name, remember, *specs, state="seen", overwrite=True)


def publish_collatz(name, **options):
    def step(n):
        n = tw.where(n % 2 == 0, n // 2, 3 * n + 1)
        return {"value": n, "n": n, "done": n == 1}

    tw.publish(name, step, NUMBER, state="n", **options)


def test_each_caller_has_its_own_state():
    publish_history("own")
    ours, theirs = tw.published("own"), tw.published("own")
    assert [ours([1]), theirs([10]), ours([2])] == [{"sum": 1}, {"sum": 10}, {"sum": 3}]
    assert ours([1], seen=[5, 5]) == {"sum": 11}
    ours.reset()
    assert [ours([4]), theirs([10])] == [{"sum": 4}, {"sum": 20}]


def test_a_state_is_bounded_and_survives_a_failed_call():
    publish_history("failing")
    history = tw.published("failing")
    history([1, 2])
    with pytest.raises(ValueError, match='seen: the size "seen" can be at most 3, got 4'):
        list(history.stream([1], steps=5))
    assert history([4]) == {"sum": 7}


def test_a_state_keeps_its_version():
    publish_history("moving")
    history = tw.published("moving")
    history([1])
    tw.publish("moving", lambda x: x, NUMBER, overwrite=True)
    assert history([2]) == {"sum": 3}


def test_a_nest_of_arguments_can_be_state():
    def step(pair):
        return {"out": pair["a"], "next": {"a": pair["b"] + 1, "b": pair["a"]}}

    tw.publish("nest", step, {"a": NUMBER, "b": NUMBER}, state={"pair": "next"})
    assert [each["out"] for each in tw.published("nest").stream(steps=5)] == [0, 1, 1, 2, 2]


def test_a_stream_is_server_sent_events(server):
    publish_collatz("collatz", until="done")
    assert [x["value"] for x in tw.published("collatz").stream(n=6)] == [3, 10, 5, 16, 8, 4, 2, 1]
    body = json.dumps({"inputs": {"n": 6}, "steps": 2}).encode()
    with urllib.request.urlopen(f"{server.url}/v1/functions/collatz/stream", body) as reply:
        assert reply.headers["Content-Type"] == "text/event-stream"
        events = [json.loads(each[6:]) for each in reply.read().split(b"\n\n")[:-1]]
    assert [event["outputs"]["value"]["data"] for event in events[:2]] == [[3], [10]]
    assert events[2:] == [{"version": 1}]


def test_a_stream_carries_every_kind_of_value():
    values = [
        np.array([np.nan, -np.inf, -0.0], "float32"),
        np.array([2**62 + 1]),
        np.array([[1 + 2j]], "complex64"),
        np.array(True),
    ]
    tw.publish("kinds", lambda: [tw.asarray(each) for each in values])
    [results] = tw.published("kinds").stream(steps=1)
    for result, value in zip(results, values, strict=True):
        np.testing.assert_array_equal(result, value, strict=True)


def test_hanging_up_ends_a_stream(server):
    publish_collatz("endless")
    assert "steps is needed" in ask(server, "/v1/functions/endless/stream", {})["body"]
    stream = tw.published("endless").stream(n=6, steps=10**12)
    assert next(stream)["value"] == 3
    stream.close()
    for _ in range(1000):
        if metric(server, "requests_in_progress") == 0:
            return
        time.sleep(0.02)
    pytest.fail("the stream went on")


@pytest.mark.slow
def test_states_are_counted_charged_and_their_tenants_own(start_server, tmp_path):
    ann, bob = "ann" * 20, "bob" * 20
    (tmp_path / "tokens").write_text(f"ann {ann}\nbob {bob}\n")
    flags = "--tokens-file", tmp_path / "tokens", "--storage", tmp_path, "--max-sessions", "2"
    server = start_server(*flags)
    with tw.connect(server.url, token=ann):
        spec = tw.TensorSpec([100_000])
        tw.publish("big", lambda kept: {"kept": kept + 1}, spec, state="kept", shared=True)
    path = "/v1/functions/ann:big"

    def call(state, token=bob):
        return ask(server, f"{path}/call", {"state": state}, token)

    first, second, third = (call("new") for _ in range(3))
    assert third["status"] == 429
    assert 800_000 <= metric(server, "tenant_memory_bytes", token=bob) < 900_000
    assert call(first["state"], ann)["status"] == 404
    again = request_bytes(f"{path}/call", {"state": first["state"]}, bob)
    assert [reply["status"] for reply in exchange(server, [again] * 2)] == [200, 409]
    for reply in first, second:
        assert ask(server, f"{path}/states/{reply['state']}", None, bob, "DELETE")["status"] == 200
    assert metric(server, "tenant_memory_bytes", token=bob) == 0
    assert call(first["state"])["status"] == 404


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": "m"}, 'state: there is no input "m"'),
        ({"state": "n"}, 'state: there is no result "n"'),
        ({"state": {"n": "half"}}, "must be int64"),
        ({"until": "half"}, "must be one bool"),
        ({"max_tokens": 3}, "need a tokenizer"),
    ],
)
def test_a_wrong_description_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tw.publish("wrong", lambda n: {"half": n / 2}, NUMBER, **options)
